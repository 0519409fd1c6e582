import type { Client, ConnectOptions } from './api.js';
import { openClient, type Target } from './client.js';

export type {
  ArrowMessage,
  Client,
  ClientError,
  ClientSnapshot,
  ClientState,
  ConnectOptions,
  Live,
  LiveOptions,
  LiveSnapshot,
  OrderBy,
  Stream,
  StreamChange,
  StreamMessage,
  StreamOptions,
  SubscriptionState,
  Where,
} from './api.js';

/** Connects to a `RingsideGateway`, and reconnects until it is closed. It can be used at once. */
export function connect(target: Target, options?: ConnectOptions): Client {
  return openClient(target, options);
}
