import type { RecordBatch, Schema } from 'apache-arrow';
import type { Columns } from '../../../data/src/index.js';
import type { BatchOptions, Channel, SubscribeOptions } from '../../../delivery/src/index.js';
import type { WaitStrategy } from '../../../threads/src/index.js';

export interface SinkOptions {
  /** The columns that its batches are to have, by name or with their types. A difference is `SCHEMA_MISMATCH`. */
  readonly columns?: Columns | readonly string[];
  /** How many changes each reader may fall behind. Default: the sink's `buffer_size`. */
  readonly bufferSize?: number;
  /** How the dispatcher waits for the view's thread, for as long as this handle has a reader. */
  readonly waitStrategy?: WaitStrategy;
}

export interface SinkSubscribeOptions extends Pick<
  SubscribeOptions,
  'from' | 'where' | 'params' | 'backpressure' | 'name' | 'signal' | 'onComplete'
> {
  readonly batch?: BatchOptions;
  /** Hears of whatever is not delivered. Default: it is logged. */
  readonly onError?: (error: Error) => unknown;
}

/** A sink's Arrow face. Those of a keyed view end in a text column, `_change`: insert, update, delete or snapshot. */
export interface Sink {
  readonly name: string;
  readonly sourceView: string;
  readonly schema: Schema;
  /** `'spsc'` with up to one subscriber, `'broadcast'` with more. */
  readonly mode: 'spsc' | 'broadcast';
  /** Through any handle, or any other style of subscription. */
  readonly subscriberCount: number;
  /**
   * Each batch is the reader's own. With `backpressure: 'disconnect'`, a reader that falls `bufferSize` behind gets
   * `SINK_FULL`. Reading ends when the sink is dropped or the app closes, and subscribing is then `SINK_CLOSED`.
   */
  subscribe(options?: SinkSubscribeOptions): Channel<RecordBatch>;
}
