import type { Chunk } from '../../../data/src/index.js';
import type { Field, Horizon as Plan } from '../../../sql/src/runtime.js';
import type { Time } from '../operator.js';
import { SlotHeap } from '../state/slot-heap.js';

/** Sums of fractional times round, so a time must be this many milliseconds behind to count as passed. */
const SLACK = 0.5;

/** Slots that an operator may forget once a watermark has passed their time. */
export class Horizon {
  readonly slots = new SlotHeap();
  private readonly field: Field;
  private readonly watermark: () => number;

  /** `nullTime` is the time that NULL counts as. */
  constructor(
    { column, progress }: Plan,
    fields: readonly Field[],
    time: Time,
    private readonly nullTime: number,
  ) {
    this.field = fields[column];
    this.watermark = time.watermark(progress);
  }

  /** Gives the slot the time of this row. */
  set(slot: number, chunk: Chunk, at: number): void {
    const { lane, nullLane } = this.field;
    const isNull = nullLane > 0 && chunk[nullLane][at] !== 0;
    this.slots.set(slot, isNull ? this.nullTime : (chunk[lane] as Float64Array)[at]);
  }

  /** A slot whose time has passed, or -1. */
  passed(): number {
    return this.slots.firstTime + SLACK < this.watermark() ? this.slots.firstSlot : -1;
  }
}
