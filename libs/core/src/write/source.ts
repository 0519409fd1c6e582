import type { RecordBatch, Table } from 'apache-arrow';
import type { ColumnsOf, InputOf, KeyOf, SourceRef } from '../../../data/src/index.js';

export interface WriteOptions {
  /**
   * `false` is for a handler that writes to a source it subscribes to, which would otherwise wait for itself. The
   * write goes ahead of those that wait, into a reserve as large as `capacity`, and rejects when that is full too.
   */
  readonly wait?: boolean;
  /** Reaches handlers as `change.metadata`, through views and sinks too. Up to 4,096 characters as JSON. */
  readonly metadata?: object;
}

/**
 * Writes to one source. Each call is one commit, checked whole before any of it is written, and copied, so the
 * caller may reuse what it passed. A promise waits while there is no room, and resolves once the commit is made.
 * Calls that are not awaited keep their order. Handlers never run inside a write, and never fail it.
 */
export abstract class Source<T extends SourceRef = string> {
  abstract readonly name: string;

  /** On a keyed source it inserts or replaces by key, and an identical row changes nothing. */
  abstract push(rows: InputOf<T> | readonly InputOf<T>[], options?: WriteOptions): Promise<void>;

  /** Answers at once: `false` means full, and nothing was written. A bad row throws. */
  abstract tryPush(row: InputOf<T>, options?: Pick<WriteOptions, 'metadata'>): boolean;

  abstract pushColumns(columns: ColumnsOf<T>, options?: WriteOptions): Promise<void>;

  abstract pushArrow(data: RecordBatch | Table, options?: WriteOptions): Promise<void>;

  /** Keyed sources only. A missing key changes nothing. */
  abstract delete(keys: KeyOf<T> | readonly KeyOf<T>[], options?: WriteOptions): Promise<void>;

  /** Says that event time has reached `time`. One that does not advance changes nothing. */
  abstract advanceWatermark(time: number | Date | string, options?: WriteOptions): Promise<void>;
}
