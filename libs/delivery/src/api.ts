import type { Conditions } from '../../data/src/conditions.js';
import type { ChangeBatch, ChangeEvent, Duration, EventType, RowOf, TopicRef } from '../../data/src/index.js';

export type ChangeType = 'insert' | 'update' | 'delete' | 'snapshot';

/** One topic, or several to be merged by commit time. */
export type Topics = TopicRef | readonly TopicRef[];

type Untyped = Record<string, unknown>;

/** A SQL condition, conditions on columns that must all hold, or a predicate. */
export type Where<Row = Untyped> = string | Conditions<Row> | ((row: Row) => boolean);

export interface FilterOptions<Row = Untyped> {
  /** A row updated into the filter arrives as an insert, and one updated out of it as a delete. */
  readonly where?: Where<Row>;
  /** The values of `$1`, `$2`... in a SQL condition. */
  readonly params?: readonly unknown[];
}

export interface BatchOptions {
  /** The most events in a batch. Default 16,384. */
  readonly maxSize?: number;
  /** How long a change may wait for its batch to fill. Default: it does not wait. */
  readonly maxDelay?: Duration;
}

export type Batching = boolean | BatchOptions;

export type Backpressure =
  | 'block'
  | 'drop-oldest'
  | 'drop-newest'
  | 'disconnect'
  | 'conflate'
  | 'demand'
  | { readonly sample: number };

/** Not a `ChangeBatch`, whose `column` would keep options for any row from fitting a topic's own. */
interface FailedBatch<Row> extends Iterable<ChangeEvent<Row>> {
  readonly length: number;
  readonly position: string;
  rows(): Row[];
}

type Failed<Row, Batched> = Batched extends false ? ChangeEvent<Row> : FailedBatch<Row>;

/** The options of every style. To keep some in a variable, give `Type` and `Batched` as its `events` and `batch` are. */
export interface SubscribeOptions<
  Row = Untyped,
  Type extends EventType = ChangeType,
  Batched extends Batching = false,
> extends FilterOptions<Row> {
  /**
   * Default `'now'`. `'snapshot'` gives the current rows first. The others start in the log. If it no longer holds
   * that place, a subscriber whose `events` list `reset` gets a snapshot, and any other `POSITION_EXPIRED`.
   */
  readonly from?:
    | 'now'
    | 'snapshot'
    | 'earliest'
    | { readonly position: string }
    | { readonly timestamp: number | Date | string };
  /** Default: insert, update, delete and snapshot. */
  readonly events?: readonly Type[];
  /**
   * What happens `bufferSize` changes behind. With `'block'` and `'demand'` writers wait. Whoever misses changes is
   * told how many: by a `lagged` event if `events` lists it, else through `onError`. Default: by `dispatchMode`.
   */
  readonly backpressure?: Backpressure;
  /** Default: the topic's `capacity`. */
  readonly bufferSize?: number;
  /** Delivers what is waiting as one `ChangeBatch`. */
  readonly batch?: Batched;
  /** At most one delivery a period, of all that waits. On a keyed topic that is one net change for each key. */
  readonly throttle?: Duration;
  /** With `batch`, gives views on shared memory. Never write to them. A callback's batch is valid only in the call. */
  readonly unsafeZeroCopy?: boolean;
  /** Once per cluster, and durable. Without a cluster it is neither, and a warning says so. */
  readonly group?: string;
  /** A label for logs, errors and metrics. */
  readonly name?: string;
  /** Cancels the subscription. */
  readonly signal?: AbortSignal;
  /** Gets what a callback throws, with the item, and hears of whatever is not delivered. Default: it is logged. */
  readonly onError?: (error: Error, item?: Failed<Row, Batched>) => unknown;
  /** Called when the app's close, or a DROP of the topic, ends the subscription. Not called on `cancel()`. */
  readonly onComplete?: () => unknown;
}

/** The options of a callback or an `@OnChange` method. */
export interface CallbackOptions<
  Row = Untyped,
  Type extends EventType = ChangeType,
  Batched extends Batching = false,
> extends SubscribeOptions<Row, Type, Batched> {
  /** How many calls may run at once. Those for one key keep their order. Default 1. */
  readonly concurrency?: number;
  /** A call that takes longer has failed. It cannot be stopped, and is no longer waited for. */
  readonly timeout?: Duration;
  /** `attempts` counts the first call. `backoff`, 100 ms by default, doubles with each retry. */
  readonly retry?: { readonly attempts: number; readonly backoff?: Duration };
  /** After the last attempt: go on to the next change (the default), or end the subscription before this one. */
  readonly onFailure?: 'skip' | 'stop';
}

type NameOf<Topic> = Topic extends { readonly name: infer Name } ? Name : string;

/** A row of any of the topics. */
export type AnyRowOf<T> = T extends readonly (infer Topic)[] ? RowOf<Topic> : RowOf<T>;

/** Among several topics, `topic` tells the events apart. */
type NamedEventOf<Topic> = Topic extends unknown
  ? ChangeEvent<RowOf<Topic>> & { readonly topic: NameOf<Topic> }
  : never;

type EventOf<T, Type> = Extract<
  T extends readonly (infer Topic)[] ? NamedEventOf<Topic> : ChangeEvent<RowOf<T>>,
  { readonly type: Type }
>;

/** A change of a topic, or of any of several, which its `topic` tells apart. */
export type ChangeOf<T> = EventOf<T, ChangeType>;

/** What a subscriber is handed, given its `events` and `batch`. */
export type ItemOf<T, Type, Batched> = Batched extends false
  ? EventOf<T, Type>
  : ChangeBatch<AnyRowOf<T>, EventOf<T, Type>>;

export type SubscriptionState = 'active' | 'paused' | 'cancelled';

/** Each change since the subscription's start counts in just one of the first five. */
export interface SubscriptionMetrics {
  /** Changes and snapshot rows handed to the subscriber. */
  readonly delivered: number;
  /** Changes that `where` or `events` left out. */
  readonly filtered: number;
  /** Changes that a later one, or a new snapshot, took the place of. */
  readonly folded: number;
  /** Changes that it missed. */
  readonly dropped: number;
  /** Changes and snapshot rows that wait for it. */
  readonly lag: number;
  /** Events or batches on which its callback failed for good. */
  readonly failed: number;
  /** Calls made again after a failure. */
  readonly retried: number;
  /** Milliseconds since it was made. */
  readonly age: number;
}

export interface Subscription extends AsyncDisposable {
  readonly id: number;
  readonly name: string;
  /** Several are joined by commas. */
  readonly topic: string;
  readonly state: SubscriptionState;
  /**
   * Where to resume: just after the last event handed over. With `concurrency`, `timeout`, `retry` or `onFailure`,
   * just before the oldest that is still being worked on.
   */
  readonly position: string;
  /** Keeps the place, and slows no writer. Past the topic's `capacity` the oldest changes are missed, and reported. */
  pause(): void;
  resume(): void;
  /** Ends it at once. What was waiting is discarded. */
  cancel(): void;
  /** With `backpressure: 'demand'`, lets so many more events be delivered. */
  request(events: number): void;
  metrics(): SubscriptionMetrics;
}

/**
 * A subscription that its owner reads from. After the app closes it gives what was waiting, then ends. After a
 * `'disconnect'` every read throws.
 */
export interface Channel<Item> extends Subscription, AsyncIterable<Item> {
  /** The next item, or `undefined` if none waits. */
  poll(): Item | undefined;
  /** The next item, or `undefined` at the time-out or the end. */
  recv(options?: { readonly timeout?: Duration }): Promise<Item | undefined>;
  /** Waits for an item, then gives up to `max` of those waiting. Empty at the end. */
  recvBatch(max: number): Promise<Item[]>;
}
