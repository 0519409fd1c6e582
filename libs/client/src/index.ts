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
  Stream,
  StreamChange,
  StreamMessage,
  StreamOptions,
  SubscriptionState,
  Untyped,
} from './api.js';

/** Connects to a `RingsideGateway`, and reconnects until it is closed. It can be used at once. */
export function connect(target: Target, options?: ConnectOptions): Client {
  return openClient(target, options);
}
