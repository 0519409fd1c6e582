import type { ChangeBatch, ChangeEvent, Duration, EventType, RowOf } from '../../data/src/index.js';

export type ChangeType = 'insert' | 'update' | 'delete' | 'snapshot';

export interface SubscribeOptions<Type extends EventType = EventType, Batched extends boolean = boolean> {
  /** `'snapshot'` gives the current rows first, then every later change. Default `'now'`. */
  readonly from?: 'now' | 'snapshot';
  /** Default: insert, update, delete and snapshot. */
  readonly events?: readonly Type[];
  /**
   * What happens `bufferSize` changes behind. `'block'` makes writers wait. `'drop-oldest'` skips ahead and says how
   * many were missed: by a `lagged` event if `events` lists it, else through `onError`. Default: by `dispatchMode`.
   */
  readonly backpressure?: 'block' | 'drop-oldest';
  /** Default: the topic's `capacity`. */
  readonly bufferSize?: number;
  /** Delivers what is waiting as one `ChangeBatch`. */
  readonly batch?: Batched;
  /** With `batch`, gives views on shared memory. Never write to them. A callback's batch is valid only in the call. */
  readonly unsafeZeroCopy?: boolean;
  /** A label for logs, errors and metrics. */
  readonly name?: string;
  /** Cancels the subscription. */
  readonly signal?: AbortSignal;
  /** Gets what a callback throws, and errors with the codes `LAGGED` and `UNDELIVERED`. Default: they are logged. */
  readonly onError?: (error: Error) => unknown;
  /** Called when the app's close ends the subscription. Not called on `cancel()`. */
  readonly onComplete?: () => unknown;
}

type EventOf<Topic, Type> = Extract<ChangeEvent<RowOf<Topic>>, { readonly type: Type }>;

/** What a subscriber is handed, given its `events` and `batch`. */
export type ItemOf<Topic, Type, Batched> = Batched extends true
  ? ChangeBatch<RowOf<Topic>, EventOf<Topic, Type>>
  : EventOf<Topic, Type>;

export type SubscriptionState = 'active' | 'paused' | 'cancelled';

export interface SubscriptionMetrics {
  /** Changes and snapshot rows handed to the subscriber. */
  readonly delivered: number;
  /** Changes that it missed. */
  readonly dropped: number;
  /** Changes and snapshot rows that wait for it. */
  readonly lag: number;
  /** Errors that its callback threw. */
  readonly failed: number;
  /** Milliseconds since it was made. */
  readonly age: number;
}

export interface Subscription extends AsyncDisposable {
  readonly id: number;
  readonly name: string;
  readonly topic: string;
  readonly state: SubscriptionState;
  /** The place just after the last event handed over. */
  readonly position: string;
  /** Keeps the place, and slows no writer. Past the topic's `capacity` the oldest changes are missed, and reported. */
  pause(): void;
  resume(): void;
  /** Ends it at once. What was waiting is discarded. */
  cancel(): void;
  metrics(): SubscriptionMetrics;
}

/** A subscription that its owner reads from. After the app closes it gives what was waiting, then ends. */
export interface Channel<Item> extends Subscription, AsyncIterable<Item> {
  /** The next item, or `undefined` if none waits. */
  poll(): Item | undefined;
  /** The next item, or `undefined` at the time-out or the end. */
  recv(options?: { readonly timeout?: Duration }): Promise<Item | undefined>;
  /** Waits for an item, then gives up to `max` of those waiting. Empty at the end. */
  recvBatch(max: number): Promise<Item[]>;
}
