import type { Conditions } from '../../data/src/conditions.js';
import type { RowOf, TopicDefinition } from '../../data/src/definition.js';
import type { WireErrorCode } from './protocol.js';

export type Untyped = Record<string, unknown>;

/** Conditions on columns, which must all hold. `undefined` is refused. */
export type Where<Row = Untyped> = Conditions<Row>;

type Sort<Row> = (keyof Row & string) | { readonly [Name in keyof Row]?: 'asc' | 'desc' };

/** Nulls are last when ascending and first when descending, as in Postgres. */
export type OrderBy<Row = Untyped> = Sort<Row> | readonly Sort<Row>[];

export interface ClientError extends Error {
  readonly code: WireErrorCode | 'INVALID_OPTION' | 'UNKNOWN_COLUMN' | 'NOT_CONNECTED' | 'CLOSED';
}

export type ClientState = 'connecting' | 'open' | 'reconnecting' | 'closed';

export interface ClientSnapshot {
  readonly state: ClientState;
  /** Why it is trying again, to connect or to subscribe. */
  readonly error: ClientError | undefined;
}

/** `'error'` and `'closed'` are final. */
export type SubscriptionState = 'connecting' | 'live' | 'reconnecting' | 'error' | 'closed';

/** The browser's `WebSocket`, or a class like it. */
export type WebSocketClass = new (url: string) => { send(data: string): void; close(): void };

/** A `Socket` of socket.io-client. */
export interface SocketIoSocket {
  readonly connected: boolean;
  connect(): unknown;
  disconnect(): unknown;
}

export interface ConnectOptions {
  /**
   * What the gateway's `authorize` gets: a JSON value, or a function that gives one or a promise of one. A function is
   * called afresh whenever there are subscribes to send. `expired` says that a grant has just ended, and so a cached
   * token will not do. If it throws, they are tried again later.
   */
  readonly credentials?: ((why: { readonly expired: boolean }) => unknown) | NonNullable<unknown> | null;
  /** The bounds of the wait before trying again, in milliseconds. Default 250 and 30,000. */
  readonly backoff?: { readonly min?: number; readonly max?: number };
  /** Default: the global one or, in a Node that has none, that of the `ws` package. */
  readonly WebSocket?: WebSocketClass;
}

export interface LiveOptions<Row = Untyped> {
  readonly where?: Where<Row>;
  /** Default: the view's ORDER BY, or else the order of arrival. */
  readonly orderBy?: OrderBy<Row>;
  /** Shows the first so many rows or, of an append-only topic without `orderBy`, the last. */
  readonly limit?: number;
}

export interface LiveSnapshot<Row = Untyped> {
  /** Never half a commit. A change makes a new array, in which unchanged rows are the same objects. */
  readonly rows: readonly Row[];
  readonly state: SubscriptionState;
  /** Why the state is `'error'`. */
  readonly error: ClientError | undefined;
  /** How many rows of an append-only topic the server has left out because this client was behind. */
  readonly missed: number;
}

/** A topic's rows, kept current. They stay while it reconnects and after `close`, and an error clears them. */
export interface Live<Row = Untyped> extends LiveSnapshot<Row> {
  /** Calls the listener after each change to the snapshot, until the function that it returns is called. */
  readonly subscribe: (listener: () => void) => () => void;
  /** The same object until something in it changes. */
  readonly getSnapshot: () => LiveSnapshot<Row>;
  readonly close: () => void;
}

export interface StreamOptions<Row = Untyped> {
  readonly where?: Where<Row>;
  /** The most rows in a snapshot of an append-only topic. */
  readonly history?: number;
  /** An earlier stream's `position`. If the server no longer holds it, `reset` and a snapshot come instead. */
  readonly position?: string;
  readonly format?: 'objects' | 'arrow';
  /** Hears of the error that ends it. Default: `console.error`. */
  readonly onError?: (error: ClientError) => void;
}

export interface StreamChange<Row = Untyped> {
  readonly type: 'snapshot' | 'insert' | 'update' | 'delete';
  /** An append-only topic has none. */
  readonly key: string | undefined;
  readonly row: Row;
}

type Signal =
  | { readonly type: 'reset' }
  | { readonly type: 'ready' }
  | { readonly type: 'lagged'; readonly missed: number };

/** With `more`, the changes may end inside a commit. */
export type StreamMessage<Row = Untyped> =
  | Signal
  | { readonly type: 'changes'; readonly changes: readonly StreamChange<Row>[]; readonly more: boolean };

/** `arrow` is an Arrow IPC stream. Its last columns are the change's type and, if the topic is keyed, its key. */
export type ArrowMessage =
  Signal | { readonly type: 'changes'; readonly arrow: Uint8Array; readonly more: boolean };

export interface Stream {
  readonly state: SubscriptionState;
  readonly error: ClientError | undefined;
  /** Resumes after the last message that the listener got. There is none during a snapshot. */
  readonly position: string | undefined;
  readonly close: () => void;
}

type Name = string | { readonly name: string; readonly kind?: undefined };
type RowFor<T> = T extends TopicDefinition ? RowOf<T> : T;
type AsObjects<Row> = StreamOptions<Row> & { readonly format?: 'objects' };
type AsArrow<Row> = StreamOptions<Row> & { readonly format: 'arrow' };

/** One connection, which its subscriptions share. With a topic's name, `T` is its definition's type or its row's. */
export interface Client extends ClientSnapshot {
  /** Calls the listener after each change to the snapshot, until the function that it returns is called. */
  readonly subscribe: (listener: () => void) => () => void;
  readonly getSnapshot: () => ClientSnapshot;

  live<T extends TopicDefinition>(topic: T, options?: LiveOptions<NoInfer<RowOf<T>>>): Live<RowOf<T>>;
  live<T extends object = Untyped>(topic: Name, options?: LiveOptions<NoInfer<RowFor<T>>>): Live<RowFor<T>>;

  stream<T extends TopicDefinition>(
    topic: T,
    listener: (message: StreamMessage<NoInfer<RowOf<T>>>) => void,
    options?: AsObjects<NoInfer<RowOf<T>>>,
  ): Stream;
  stream<T extends object = Untyped>(
    topic: Name,
    listener: (message: StreamMessage<NoInfer<RowFor<T>>>) => void,
    options?: AsObjects<NoInfer<RowFor<T>>>,
  ): Stream;
  stream<T extends TopicDefinition>(
    topic: T,
    listener: (message: ArrowMessage) => void,
    options: AsArrow<NoInfer<RowOf<T>>>,
  ): Stream;
  stream<T extends object = Untyped>(
    topic: Name,
    listener: (message: ArrowMessage) => void,
    options: AsArrow<NoInfer<RowFor<T>>>,
  ): Stream;

  /** Closes every subscription and the connection. A socket.io socket is left open. */
  close(): void;
}
