export interface Logger {
  error(message: string, stack?: string): void;
  warn(message: string): void;
  log?(message: string): void;
}

/** What delivery needs to know of a topic, resolved. */
export interface DeliverySettings {
  readonly dispatchMode: 'channel' | 'broadcast';
  readonly capacity: number;
  readonly maxBytes: number;
  readonly maxStateBytes: number;
  readonly slowSubscriberTimeout: number;
  readonly maxSubscribers: number;
  readonly priorityQueueCapacity: number;
  /** One commit in so many is profiled. With 0 none is. */
  readonly profile: number;
}
