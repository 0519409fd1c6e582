import type { RecordBatch } from 'apache-arrow';
import type { NumberArray } from './definition.js';

/** What the writer said about a commit, such as a trace id. It is frozen throughout. */
export type CommitMetadata = Readonly<Record<string, unknown>>;

/** Milliseconds on the clock of `process.hrtime`, which all threads share. Only their differences mean anything. */
export interface Profile {
  /** The write was called, on whichever thread. */
  readonly written: number;
  /** The app's thread began to commit it to the source. */
  readonly committed: number;
  /** For a view's change: the views' thread began on the commit, and had worked out all its changes. */
  readonly viewStarted?: number;
  readonly viewFinished?: number;
  /** For a view's change: the app's thread began to commit it to the view. */
  readonly viewCommitted?: number;
  /** The change, or its batch, was taken for this subscriber. */
  readonly delivered: number;
}

interface ChangeFields<T> {
  readonly row: T;
  readonly topic: string;
  /** Starts at 1 and has no gaps. A keyed topic's snapshot rows all carry the sequence at which it was taken. */
  readonly sequence: number;
  /** Commit time in epoch milliseconds. It never decreases within a topic. */
  readonly timestamp: number;
  /** An opaque string that identifies the row across updates. */
  readonly key: string;
  /** An opaque string that names the place just after this change. */
  readonly position: string;
  /** That of the commit that made it, or that it derives from. Snapshot rows have none. */
  readonly metadata?: CommitMetadata;
  /** There if the source's `profile` setting picked that commit. */
  readonly profile?: Profile;
}

export interface Insert<T> extends ChangeFields<T> {
  readonly type: 'insert';
}
export interface Update<T> extends ChangeFields<T> {
  readonly type: 'update';
  readonly before: T;
}
/** `row` is the whole row that was removed. */
export interface Delete<T> extends ChangeFields<T> {
  readonly type: 'delete';
}
export interface SnapshotRow<T> extends ChangeFields<T> {
  readonly type: 'snapshot';
}

/**
 * The subscriber's own copy or, where 64 callbacks or more listen to one topic, a frozen one. `key`, `position`,
 * `metadata` and `profile` are getters, so a spread leaves them out. Its JSON has only the first two.
 */
export type Change<T = Record<string, unknown>> = Insert<T> | Update<T> | Delete<T> | SnapshotRow<T>;

/** `reset`: forget what you hold, a snapshot follows. `ready`: the snapshot is complete. */
export type Signal = { readonly topic: string } & (
  | { readonly type: 'watermark'; readonly timestamp: number }
  | { readonly type: 'lagged'; readonly missed: number }
  | { readonly type: 'reset' }
  | { readonly type: 'ready' }
);

export type ChangeEvent<T = Record<string, unknown>> = Change<T> | Signal;
export type EventType = ChangeEvent['type'];

/** A typed array for a column of numbers or bigints that is not nullable, else a plain array. */
export type ColumnValues<Value> = [Value] extends [number]
  ? NumberArray
  : [Value] extends [bigint]
    ? BigInt64Array
    : unknown extends Value
      ? ArrayLike<unknown> & Iterable<unknown>
      : Value[];

/**
 * Events that were waiting, in order. It is the subscriber's own copy, to keep or to change.
 * With `unsafeZeroCopy` neither holds. One whose `events` list signals is a `ChangeBatch<T, ChangeEvent<T>>`.
 */
export interface ChangeBatch<T = Record<string, unknown>, Event = Change<T>> extends Iterable<Event> {
  /** The number of events, signals included. */
  readonly length: number;
  /** The place just after the last event. */
  readonly position: string;
  /** The row of each change. Signals have none. */
  rows(): T[];
  column<Name extends keyof T & string>(name: Name): ColumnValues<T[Name]>;
  /** The same rows in Arrow. `typeColumn` names an extra text column for each change's type. */
  toArrow(options?: { readonly typeColumn?: string }): RecordBatch;
}

export type AnyBatch = ChangeBatch<Record<string, unknown>, ChangeEvent>;
