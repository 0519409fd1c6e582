import type { AnyBatch, ChangeEvent, Run, Signal } from '../../data/src/index.js';
import type { Cursor } from './cursor.js';

export type Item = ChangeEvent | AnyBatch;

/** What a subscriber reads from: one cursor, or a merge of several. */
export interface Inbox {
  readonly cursors: readonly Cursor[];
  /** Whether a read is sure to give nothing. A read may give nothing all the same, and then needs another turn. */
  readonly idle: boolean;
  readonly position: string;
  /** Tells the feeds that there may be room, or that someone may have settled. */
  moved(): void;
  next(): ChangeEvent | undefined;
  /** The next signal, or up to `max` adjacent rows. */
  take(max: number): Run | Signal | undefined;
  /** Makes a batch of what has just been taken. */
  pack(entries: readonly (Run | Signal)[], length: number, zeroCopy: boolean): AnyBatch;
}
