// The messages between a gateway and its clients. docs/wire.md describes them for those who write a client.

export const WIRE_VERSION = 1;

export const SUBSCRIBE_EVENT = 'ringside:subscribe';
export const UNSUBSCRIBE_EVENT = 'ringside:unsubscribe';
/** The event of all that the server sends. */
export const SERVER_EVENT = 'ringside';

export const MAX_MESSAGE_BYTES = 64 * 1024;
export const MAX_SUBSCRIPTIONS = 256;
/** A connection may send so many subscribes at once, and earns `SUBSCRIBES_A_SECOND` more. Past that it is closed. */
export const SUBSCRIBE_BURST = 1024;
export const SUBSCRIBES_A_SECOND = 100;

export type Format = 'objects' | 'arrays' | 'arrow';

export interface SubscribeMessage {
  readonly v: typeof WIRE_VERSION;
  /** A whole number, greater than any before it on this connection. */
  readonly id: number;
  readonly topic: string;
  readonly credentials?: unknown;
  /** The object form of a filter, with values as the wire writes them. */
  readonly where?: object;
  /** The last one received, to resume from. */
  readonly position?: string;
  /** The most rows in a snapshot of an append-only topic: the last that match. A keyed topic ignores it. */
  readonly history?: number;
  /** Asks for `order` messages if the topic is sorted by columns that this client does not get. */
  readonly ordered?: boolean;
  /** Default `'objects'`. */
  readonly format?: Format;
}

/**
 * In JSON a `bigint` is a string of digits, `numeric` a decimal string and `bytes` base64. `real`, `double`,
 * `timestamp` and `date` are numbers, or one of the strings "NaN", "Infinity" and "-Infinity".
 */
export type WireType =
  | 'boolean'
  | 'smallint'
  | 'int'
  | 'bigint'
  | 'real'
  | 'double'
  | 'numeric'
  | 'text'
  | 'uuid'
  | 'bytes'
  | 'json'
  | 'timestamp'
  | 'date';

export interface WireColumn {
  readonly name: string;
  readonly type: WireType;
  readonly nullable: boolean;
}

export interface WireSortKey {
  readonly column: string;
  readonly descending: boolean;
  readonly nullsFirst: boolean;
}

/** The first answer to a subscribe that is granted. Unless it is `resumed`, `reset` follows. */
export interface Subscribed {
  readonly type: 'subscribed';
  readonly v: typeof WIRE_VERSION;
  readonly topic: string;
  readonly keyed: boolean;
  readonly columns: readonly WireColumn[];
  /**
   * The topic's ORDER BY, which is empty if it has none. With `'server'`, a snapshot's rows come in order, and every
   * `changes` has `more` and is closed by an `order`.
   */
  readonly order: readonly WireSortKey[] | 'server';
  readonly resumed: boolean;
  /** The server sends something at least this often, in milliseconds. */
  readonly heartbeat: number;
}

/** Forget the rows and the position. A snapshot follows. */
export interface Reset {
  readonly type: 'reset';
}

/** The snapshot is complete. */
export interface Ready {
  readonly type: 'ready';
  readonly position: string;
}

/** An append-only topic's changes have no key. */
export interface ObjectChange {
  readonly type: 'snapshot' | 'insert' | 'update' | 'delete';
  readonly key?: string;
  readonly row: Record<string, unknown>;
}

/** The type's first letter, the key or `null`, then a value for each column. */
export type ArrayChange = readonly ['s' | 'i' | 'u' | 'd', string | null, ...unknown[]];

/** With `'arrow'` it has no `changes`: a line feed and an Arrow IPC stream follow the JSON. */
export interface Changes<Change = ObjectChange | ArrayChange> {
  readonly type: 'changes';
  /** Where to resume after them. A snapshot's rows have none. */
  readonly position?: string;
  /** They may end inside a commit, so the rows should not be shown before a message without this. */
  readonly more?: true;
  /** It may be empty. */
  readonly changes?: readonly Change[];
}

/** The keys of all the rows, in the topic's order. */
export interface Order {
  readonly type: 'order';
  readonly keys: readonly string[];
}

/** So many rows of an append-only topic are left out here. */
export interface Lagged {
  readonly type: 'lagged';
  readonly missed: number;
}

export type WireErrorCode =
  | 'INVALID_MESSAGE'
  | 'UNSUPPORTED_VERSION'
  | 'UNKNOWN_TOPIC'
  | 'INVALID_FILTER'
  | 'LIMIT_EXCEEDED'
  | 'EXPIRED'
  | 'REVOKED'
  | 'UNAVAILABLE';

/** Ends its subscription. Without an `id` it is about a message that named none. */
export interface Failure {
  readonly type: 'error';
  readonly code: WireErrorCode;
  readonly message: string;
  /** Whether the same subscribe, with fresh credentials and its last position, is worth sending again. */
  readonly retry: boolean;
}

export interface Heartbeat {
  readonly type: 'heartbeat';
}

export type SubscriptionMessage = Subscribed | Reset | Changes | Ready | Order | Lagged | Failure;

/**
 * On a plain WebSocket it is the `data` of `{ "event": "ringside", "data": ... }`. On socket.io it is the argument of
 * that event, as JSON in a string or in bytes. A client ignores types and fields that it does not know.
 */
export type ServerMessage =
  (SubscriptionMessage & { readonly id: number }) | (Failure & { readonly id?: undefined }) | Heartbeat;
