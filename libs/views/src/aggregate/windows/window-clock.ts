import { DELETE, RingsideError, type Chunk } from '../../../../data/src/index.js';
import type { Window } from '../../../../sql/src/runtime.js';
import type { Context } from '../../operator.js';
import { SlotHeap } from '../../state/slot-heap.js';
import type { Workspace } from '../store/workspace.js';
import { LateChanges } from './late-changes.js';

/** Half a microsecond, by which a fractional watermark less a lag may miss the time that it equals. */
const ROUNDING = 0.0005;

class Watermark {
  readonly bytes = 0;

  constructor(public time = -Infinity) {}

  save(): number {
    return this.time;
  }
}

/** Decides when windows close, and accounts for the rows that get into none. */
export class WindowClock {
  /** The groups of open windows, by end. It stays empty if windows never close. */
  readonly queue: SlotHeap;
  /** Holds the operator's own watermark, up to which windows have closed. */
  readonly closed: Watermark;
  readonly late: LateChanges;
  private readonly watermark: () => number;
  private readonly presumed: () => number;
  private readonly expiries: readonly (() => number)[];
  /** Each is made once, as a stack trace for every row would cost more than all else. */
  private readonly nullTime: RingsideError;
  private readonly distantTime: RingsideError;

  constructor(
    space: Workspace,
    private readonly window: Window,
    private readonly context: Context,
  ) {
    const [input] = context.inputs;
    const { progress, expiry = [] } = window;
    this.queue = space.hold((saved) => new SlotHeap(saved));
    this.closed = space.hold((saved) => new Watermark(saved as number | undefined));
    this.late = new LateChanges(input);
    this.watermark = progress ? context.time.watermark(progress) : () => -Infinity;
    this.presumed = progress ? context.time.presumed(progress) : () => -Infinity;
    this.expiries = expiry.map((each) => context.time.watermark(each));
    this.nullTime = new RingsideError('EXPRESSION_FAILED', 'a row whose time is NULL belongs to no window.');
    this.distantTime = new RingsideError('EXPRESSION_FAILED', 'timestamp out of range for a window.');
  }

  get due(): number {
    const { progress } = this.window;
    const { firstTime } = this.queue;
    return progress && firstTime < Infinity ? this.context.time.whenPresumed(progress, firstTime) : Infinity;
  }

  /** Whether the input's retention has deleted its rows of this time, which the windows are to keep. */
  hasExpired(time: number): boolean {
    for (const reached of this.expiries) if (time <= reached() + ROUNDING) return true;
    return false;
  }

  /** For a row whose time is NULL, or so far off that its window would leave the range of a timestamp. */
  refuse(chunk: Chunk, at: number, isNull: boolean): void {
    if ((chunk[0][at] & DELETE) === 0) this.context.failed(isNull ? this.nullTime : this.distantTime);
  }

  /** Ends the step. `close` gets each group whose window closes, in order of end, and takes it off the queue. */
  advance(close: (slot: number) => void): void {
    const { queue } = this;
    const late = this.late.take();
    if (late > 0) this.context.late(late);
    const sure = Math.max(this.closed.time, this.watermark());
    const reach = Math.max(sure, this.presumed());
    let closed = sure;
    for (let end = queue.firstTime; end <= reach && end < Infinity; end = queue.firstTime) {
      closed = Math.max(closed, end);
      close(queue.firstSlot);
    }
    // Presumed time counts only as far as the last window that was open.
    this.closed.time = queue.firstTime < Infinity ? reach : closed;
  }
}
