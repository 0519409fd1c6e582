import type { Clock } from './clock.js';
import type { Cursor } from './cursor.js';
import type { Inbox } from './inbox.js';
import type { Plan } from './plan.js';

/** Says when a subscriber may be given something, and how much: by its demand, its `throttle` and its `maxDelay`. */
export class Pacer {
  /** Events that it has asked for and not had. */
  credit: number;
  /** Something waits, and only a timer keeps it back. */
  holding = false;
  readonly onDemand: boolean;
  private readonly throttle: number;
  private readonly maxDelay: number;
  private readonly maxSize: number;
  private stopCooling?: () => void;
  private stopDelay?: () => void;
  /** The oldest waiting change has waited for `maxDelay`. */
  private due = false;
  private hurried = false;
  private routing: 'awaited' | 'done' | undefined;

  static isNeededFor({ options: { backpressure, throttle, batch } }: Plan): boolean {
    return (
      backpressure === 'demand' || throttle !== undefined || (typeof batch === 'object' && !!batch.maxDelay)
    );
  }

  constructor(
    { options: { backpressure, throttle = 0, batch }, batchSize }: Plan,
    public inbox: Inbox,
    private readonly clock: Clock,
    private readonly wake: () => void,
  ) {
    this.onDemand = backpressure === 'demand';
    this.credit = this.onDemand ? 0 : Infinity;
    this.throttle = throttle;
    this.maxDelay = typeof batch === 'object' ? (batch.maxDelay ?? 0) : 0;
    this.maxSize = batchSize;
  }

  /** A change has come. Its delay runs from now, even if the subscriber is busy. */
  notice(): void {
    if (this.maxDelay === 0 || this.due || this.hurried || this.stopDelay) return;
    if (this.inbox.cursors.every((cursor) => cursor.caughtUp)) return;
    this.stopDelay = this.clock.after(this.maxDelay, () => {
      this.stopDelay = undefined;
      this.due = true;
      this.wake();
    });
  }

  /** How many events may be taken now. */
  allowance(): number {
    const { inbox } = this;
    this.holding = false;
    if (this.credit === 0) return 0;
    if (this.maxDelay > 0 && (this.throttle === 0 || inbox.idle) && !this.batchIsReady()) return 0;
    if (this.throttle > 0 && inbox.idle) this.startRound();
    return this.credit;
  }

  took(events: number): void {
    this.credit -= events;
    if (this.maxDelay > 0 && this.inbox.cursors.every((cursor) => cursor.caughtUp)) this.clearDelay();
  }

  /** Stops its timers, and waits for none again. */
  hurry(): void {
    this.hurried = true;
    this.clearDelay();
    this.stopCooling?.();
    this.stopCooling = undefined;
  }

  private startRound(): void {
    const { cursors } = this.inbox;
    if (this.stopCooling) return void (this.holding = true);
    if (!this.isRouted()) return;
    const started = cursors.filter((cursor) => cursor.startRound()).length > 0;
    if (!started || this.hurried) return;
    this.stopCooling = this.clock.after(this.throttle, () => {
      this.stopCooling = undefined;
      this.wake();
    });
  }

  /** A round takes all that has been written, so it waits once for routers that are behind. */
  private isRouted(): boolean {
    const behind = this.inbox.cursors.filter(({ trail, feed }) => trail.filtered && feed.router?.behind);
    if (behind.length === 0 || this.routing === 'done') {
      this.routing = undefined;
      return true;
    }
    if (this.routing === 'awaited') return false;
    this.routing = 'awaited';
    void Promise.all(behind.map(({ feed }) => feed.routed())).then(() => {
      this.routing &&= 'done';
      this.wake();
    });
    return false;
  }

  private batchIsReady(): boolean {
    const { cursors } = this.inbox;
    // Seeking folds what can be folded, and passes what is not wanted.
    for (const cursor of cursors) cursor.seek();
    if (cursors.every((cursor) => cursor.caughtUp)) this.clearDelay();
    else if (this.due || this.hurried || cursors.some(cannotWait)) return true;
    else if (
      cursors.reduce((sum, { lag, policy }) => sum + lag / policy.sample, 0) >=
      Math.min(this.maxSize, this.credit)
    )
      return true;
    else {
      this.notice();
      this.holding = true;
    }
    return false;
  }

  private clearDelay(): void {
    this.stopDelay?.();
    this.stopDelay = undefined;
    this.due = false;
  }
}

/** A snapshot's rows are all there, and a buffer that is full, or half full of bytes, may take no more. */
function cannotWait(cursor: Cursor): boolean {
  const full = cursor.policy.overflow !== 'conflate' && cursor.behind >= cursor.allowance;
  return (
    full || cursor.inSnapshot || cursor.bytesBehind >= cursor.feed.settings.maxBytes / 2 || !cursor.flowing
  );
}
