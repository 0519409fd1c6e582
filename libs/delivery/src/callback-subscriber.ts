import { Batch, isThenable, type Change, type ChangeLoop } from '../../data/src/index.js';
import type { Cursor, Start } from './cursor.js';
import type { ExpressReader } from './filtered-feed.js';
import type { Item } from './inbox.js';
import { STRIDE } from './router.js';
import { Subscriber, type SubscriberSetup } from './subscriber.js';
import type { Topic } from './topic.js';

/** How many events a callback gets before the others have their turn. */
export const QUANTUM = 256;
/** A callback gets compiled code of its own once it has had so many changes. */
const HOT = 256;

/** Calls a function with each item of one topic as soon as it can, and awaits what it returns before the next. */
export class CallbackSubscriber extends Subscriber implements ExpressReader {
  declare inbox: Cursor;
  /** While a call's promise is pending, the log's offset before which every call has finished. */
  private finished: number | undefined = undefined;
  /** What its compiled loops are kept under. */
  private kind = '';
  private ownLoop: ChangeLoop | undefined = undefined;
  private sharingLoop: ChangeLoop | undefined = undefined;
  private readonly isHandler: boolean;
  /** Whether it takes frozen changes where a crowd does. A handler always gets objects of its own. */
  private readonly shares: boolean;

  constructor(
    setup: SubscriberSetup,
    private readonly callback: (item: Item) => unknown,
  ) {
    super(setup);
    const { trail, policy, feed } = this.inbox;
    this.isHandler = setup.held;
    this.shares = !setup.held && this.batchSize === 0 && !trail.filtered && policy.sample === 1;
    if (this.shares) feed.loops.sharers++;
  }

  get calling(): boolean {
    return this.finished !== undefined;
  }

  override get borrows(): boolean {
    return this.particulars.zeroCopy === true && !this.calling && this.inbox.flowing;
  }

  hasPassed(cursor: Cursor, offset: number): boolean {
    return !cursor.flowing || (this.finished ?? cursor.passed) >= offset;
  }

  wake(): void {
    if (this.finished === undefined) this.host.scheduler.schedule(this);
  }

  run(): void {
    if (this.finished !== undefined) return;
    const more = this.batchSize > 0 ? this.deliverBatch() : this.deliverEvents();
    this.inbox.moved();
    if (more) this.wake();
    else if (this.inbox.trail.filtered) this.offerExpress();
  }

  override move(cursor: Cursor, topic: Topic, start: Start): Cursor {
    if (this.shares) {
      cursor.feed.loops.sharers--;
      topic.feed.loops.sharers++;
    }
    this.ownLoop = this.sharingLoop = undefined;
    // An offset of the old log means nothing in the new.
    if (this.calling) this.finished = -1;
    return super.move(cursor, topic, start);
  }

  returned(result: unknown, change: Change, offset: number): void {
    if (!isThenable(result)) return;
    this.leaveExpress();
    this.await(result, offset, () => change);
  }

  threw(thrown: unknown, change: Change): void {
    this.fail(thrown, change);
  }

  slowed(): void {
    this.leaveExpress();
    this.pace.reset();
  }

  protected override leave(): void {
    if (this.shares) this.inbox.feed.loops.sharers--;
    super.leave();
  }

  private leaveExpress(): void {
    const { trail } = this.inbox;
    if (trail.filtered && trail.expressReader === this) trail.endExpress();
  }

  /** Only where no strategy could have had a say about one stride of the router's. */
  private offerExpress(): void {
    const { inbox: cursor } = this;
    const { trail, policy } = cursor;
    if (!trail.filtered || !trail.unshared || this.batchSize > 0 || this.calling || !this.pace.brisk) return;
    const plain =
      policy.overflow === 'block' || (policy.overflow !== 'conflate' && policy.bufferSize >= STRIDE);
    if (!plain || policy.sample > 1 || !cursor.flowing || !cursor.caughtUp) return;
    trail.express = this.callback;
    trail.expressReader = this;
  }

  /** Answers whether more may be waiting. */
  private deliverEvents(): boolean {
    const { inbox: cursor, pace } = this;
    for (let left = QUANTUM; left > 0;) {
      if (!cursor.ready && !cursor.seek()) return !cursor.idle;
      const { delivered } = cursor;
      if (cursor.at < cursor.stop) this.callWithChanges();
      else this.callWith(cursor.passed, cursor.nextOwed());
      if (this.calling) return false;
      const steps = Math.max(1, cursor.delivered - delivered);
      if (pace.spend(steps)) break;
      if (cursor.caughtUp) return false;
      left -= steps;
    }
    return true;
  }

  private callWith(passed: number, item: Item): void {
    const { callback } = this;
    try {
      const result = callback(item);
      if (isThenable(result)) this.await(result, passed, () => item);
    } catch (thrown) {
      this.fail(thrown, item);
    }
  }

  private callWithChanges(): void {
    const { inbox: cursor, callback, pace } = this;
    // A call may move the cursor, and even its segment's rows.
    const { at: first, delivered, segment } = cursor;
    const { chunk, start, sequence, offset, timestamp } = segment;
    let result: unknown;
    let failure: { thrown: unknown } | undefined;
    try {
      result = this.loop(pace.left)(cursor, segment, pace.left, callback);
      if (!isThenable(result)) return;
    } catch (thrown) {
      failure = { thrown };
    }
    // The loop keeps no change, so the last is built again for whoever is told of a failure.
    const at = first + (cursor.delivered - delivered) - 1;
    const last = (): Change => cursor.feed.changes.liveIn(chunk, at, sequence + (at - start) + 1, timestamp);
    if (failure) this.fail(failure.thrown, last());
    else this.await(result as PromiseLike<unknown>, offset + (at - start), last);
  }

  /** The loop for the cursor's next `max` changes. */
  private loop(max: number): ChangeLoop {
    const { inbox: cursor } = this;
    const { loops, tags } = cursor.feed;
    if (tags?.anyAmong(cursor.sequence, Math.min(max, cursor.stop - cursor.at))) return loops.taggedLoop;
    if (this.kind === '' && cursor.delivered >= HOT) {
      // Closures of one function have one source text, and V8 can inline any of them at the same call.
      this.kind = this.isHandler ? this.name : Function.prototype.toString.call(this.callback);
      this.ownLoop = this.sharingLoop = undefined;
    }
    return this.shares && loops.share(cursor.segment, cursor.at, Math.min(cursor.stop, cursor.at + max))
      ? (this.sharingLoop ??= loops.sharingLoop(this.kind))
      : (this.ownLoop ??= loops.ownLoop(this.kind));
  }

  private deliverBatch(): boolean {
    const { inbox } = this;
    const { passed } = inbox;
    const batch = this.take() as Batch | undefined;
    if (!batch) return !inbox.idle;
    this.callWith(passed, batch);
    if (this.particulars.zeroCopy) Batch.expire(batch);
    this.pace.spend(batch.length);
    return !inbox.idle;
  }

  private await(result: PromiseLike<unknown>, finished: number, item: () => Item): void {
    this.finished = finished;
    this.host.scheduler.expectMicrotasks();
    Promise.resolve(result).then(
      () => this.resumeCalls(),
      (thrown) => {
        this.fail(thrown, item());
        this.resumeCalls();
      },
    );
  }

  private resumeCalls(): void {
    this.finished = undefined;
    if (this.pace.spend() || this.host.scheduler.overdue) this.wake();
    else this.run();
  }
}
