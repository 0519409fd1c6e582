import { Batch } from '../../data/src/index.js';
import { isThenable, Subscriber, type Item, type SubscriberSetup } from './subscriber.js';

/** How many events a callback gets before the others have their turn. */
const QUANTUM = 256;

/** Calls a function with each item, and awaits what it returns before the next. */
export class CallbackSubscriber extends Subscriber {
  readonly shares: boolean;
  /** A call has returned a promise that has not settled. */
  private busy = false;
  /** The log's offset before which every call has finished. */
  private finished = this.cursor.passed;

  constructor(
    setup: SubscriberSetup,
    private readonly callback: (item: Item) => unknown,
    mayShare: boolean,
  ) {
    super(setup);
    this.shares = mayShare && !setup.options.batch;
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

  /** Answers whether more may be waiting. */
  private deliverEvents(): boolean {
    const { cursor, callback, pace, shares } = this;
    for (let count = 0; count < QUANTUM; count++) {
      const event = cursor.next(shares);
      if (event === undefined) return false;
      try {
        const result = callback(event);
        if (result !== undefined && isThenable(result)) {
          this.finished = Math.max(this.finished, cursor.passed - 1);
          this.await(result);
          return false;
        }
      } catch (thrown) {
        this.fail(thrown);
      }
      if (pace.spend()) break;
    }
    return true;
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
