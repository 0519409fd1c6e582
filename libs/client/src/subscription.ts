import type { ClientError, SubscriptionState } from './api.js';
import type { Received } from './link.js';
import type { SubscribeMessage } from './protocol.js';

export type Request = Omit<SubscribeMessage, 'v' | 'id' | 'credentials'>;

/** What a connection needs of a `live` or a `stream`. */
export interface Subscription {
  /** What to send now, with the position to resume from. */
  request(): Request;
  /** What it throws ends the subscription, as its error. */
  receive(message: Received): void;
  /** It gets nothing more, or nothing until it has been sent again. */
  interrupt(state: Exclude<SubscriptionState, 'connecting' | 'live'>, error?: ClientError): void;
}
