import { Batch, isRun, type ChangeLoop } from '../../data/src/index.js';
import { isThenable, Subscriber, type Item, type SubscriberSetup } from './subscriber.js';

/** How many events a callback gets before the others have their turn. */
const QUANTUM = 256;
/** A callback gets compiled code of its own once it has had so many changes. */
const HOT = 256;

/** Calls a function with each item, and awaits what it returns before the next. */
export class CallbackSubscriber extends Subscriber {
  /** A call has returned a promise that has not settled. */
  private busy = false;
  /** What its compiled loops are kept under. */
  private kind = '';
  private ownLoop: ChangeLoop | undefined;
  private sharingLoop: ChangeLoop | undefined;
  private readonly shares: boolean;
  /** The log's offset before which every call has finished. */
  private finished = this.cursor.passed;

  constructor(
    setup: SubscriberSetup,
    private readonly callback: (item: Item) => unknown,
    /** The name of the decorated method, if it is one. A handler always gets objects of its own. */
    private readonly handler?: string,
  ) {
    super(setup);
    this.shares = handler === undefined && !setup.options.batch;
    if (this.shares) this.feed.loops.sharers++;
  }

  get borrows(): boolean {
    return this.options.unsafeZeroCopy === true && !this.busy && this.cursor.flowing;
  }

  get draining(): boolean {
    return this.busy || !this.hasPassed(this.feed.log.offset);
  }

  protected override get unfinished(): boolean {
    return this.busy;
  }

  hasPassed(offset: number): boolean {
    return this.finished >= offset || !this.cursor.flowing;
  }

  wake(): void {
    if (!this.busy) this.feed.scheduler.schedule(this);
  }

  run(): void {
    if (this.busy) return;
    const more = this.options.batch ? this.deliverBatch() : this.deliverEvents();
    if (!this.busy) this.finished = this.cursor.passed;
    this.feed.moved();
    if (more) this.wake();
  }

  protected override leave(): void {
    if (this.shares && this.state !== 'cancelled') this.feed.loops.sharers--;
    super.leave();
  }

  /** Answers whether more may be waiting. */
  private deliverEvents(): boolean {
    const { cursor, callback, pace } = this;
    for (let left = QUANTUM; left > 0;) {
      const entry = cursor.ready ? undefined : cursor.seek(1);
      if (!entry && !cursor.ready) return false;
      const { delivered } = cursor;
      try {
        let result: unknown;
        if (entry) result = callback(isRun(entry) ? this.feed.changes.at(entry, entry.start) : entry);
        else result = this.loop(pace.left)(cursor, cursor.segment, pace.left, callback);
        if (isThenable(result)) {
          this.finished = Math.max(this.finished, cursor.passed - 1);
          this.await(result);
          return false;
        }
      } catch (thrown) {
        this.fail(thrown);
      }
      const steps = Math.max(1, cursor.delivered - delivered);
      if (pace.spend(steps)) break;
      left -= steps;
    }
    return true;
  }

  /** The loop for the cursor's next `max` changes. */
  private loop(max: number): ChangeLoop {
    const { cursor, feed } = this;
    if (this.kind === '' && cursor.delivered >= HOT) {
      // Closures of one function have one source text, and V8 can inline any of them at the same call.
      this.kind = this.handler ?? Function.prototype.toString.call(this.callback);
      this.ownLoop = this.sharingLoop = undefined;
    }
    return this.shares && feed.loops.share(cursor.segment, cursor.at, Math.min(cursor.stop, cursor.at + max))
      ? (this.sharingLoop ??= feed.loops.sharingLoop(this.kind))
      : (this.ownLoop ??= feed.loops.ownLoop(this.kind));
  }

  private deliverBatch(): boolean {
    const { callback } = this;
    const batch = this.nextBatch();
    if (!batch) return false;
    try {
      const result = callback(batch);
      if (isThenable(result)) this.await(result);
    } catch (thrown) {
      this.fail(thrown);
    }
    if (this.options.unsafeZeroCopy) Batch.expire(batch);
    this.pace.spend(batch.length);
    return !this.cursor.caughtUp;
  }

  private await(result: PromiseLike<unknown>): void {
    this.busy = true;
    this.feed.scheduler.expectMicrotasks();
    Promise.resolve(result).then(this.resumeCalls, this.failAndResume);
  }

  private readonly resumeCalls = (): void => {
    this.busy = false;
    if (this.pace.spend() || this.feed.scheduler.overdue) this.wake();
    else this.run();
  };

  private readonly failAndResume = (thrown: unknown): void => {
    this.fail(thrown);
    this.resumeCalls();
  };

  private fail(thrown: unknown): void {
    this.failed++;
    this.report(thrown);
  }
}
