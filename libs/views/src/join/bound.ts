import type { JoinBound } from '../../../sql/src/runtime.js';
import type { Time } from '../operator.js';
import { SlotHeap } from '../state/slot-heap.js';

/** Sums of fractional times round, so a bound is taken to reach this many milliseconds further than it does. */
const SLACK = 0.5;

/** Event time on one side of a time-bounded join. */
export class Bound {
  /** A change before it is late. It moves only as a step ends, and never back. */
  watermark = -Infinity;
  /** The side's rows, by their time. */
  readonly rows = new SlotHeap();
  /** No row matches one of the other side that is more than this much later. */
  readonly reach: number;
  private readonly actual: () => number;
  private readonly presumed: () => number;

  constructor(
    private readonly plan: JoinBound,
    private readonly time: Time,
    private readonly retracts: boolean,
  ) {
    this.reach = plan.reach + SLACK;
    this.actual = time.watermark(plan.progress);
    this.presumed = time.presumed(plan.progress);
  }

  /** A quiet side keeps up with the other, but is not presumed to be ahead of it. */
  advance(other: Bound): void {
    this.watermark = Math.max(this.watermark, this.actual(), Math.min(this.presumed(), other.actual()));
  }

  /** The `now` at which it catches up with the other side, if it stays quiet. */
  due(other: Bound): number {
    const goal = other.actual();
    return this.watermark < goal ? this.time.whenPresumed(this.plan.progress, goal) : Infinity;
  }

  /** The slot of a row that nothing can match any more, and that can no longer be retracted, or -1. */
  expired(other: Bound): number {
    const { firstTime, firstSlot } = this.rows;
    const mayBeRetracted = this.retracts && firstTime >= this.watermark;
    return firstTime + this.reach < other.watermark && !mayBeRetracted ? firstSlot : -1;
  }
}
