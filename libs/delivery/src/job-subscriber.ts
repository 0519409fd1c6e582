import { Batch, isThenable, joinPositions, RingsideError, toError } from '../../data/src/index.js';
import type { SubscriptionMetrics } from './api.js';
import { QUANTUM } from './callback-subscriber.js';
import type { Cursor } from './cursor.js';
import type { Item } from './inbox.js';
import { Jobs, type Job } from './jobs.js';
import { Pacer } from './pacer.js';
import type { Options } from './subscribe-options.js';
import { Subscriber, type SubscriberSetup } from './subscriber.js';

/** For each call that may run, how many single events are taken ahead in search of other keys. */
const LOOKAHEAD = 32;
const DEFAULT_BACKOFF = 100;
/** A backoff doubles no further. */
const MAX_BACKOFF = 30_000;

function supervises({ concurrency = 1, timeout, retry, onFailure }: Options): boolean {
  return concurrency > 1 || timeout !== undefined || retry !== undefined || onFailure === 'stop';
}

/** A callback that needs more than `CallbackSubscriber` does: it keeps a record of each call. */
export class JobSubscriber extends Subscriber {
  private readonly options: Options;
  private readonly concurrency: number;
  private jobs: Jobs;
  /** Its position stays before a call that has not finished. */
  private readonly supervises: boolean;
  private suspended = false;
  /** Jobs that are in a call, and those that wait to be tried again. Both take up a place. */
  private running = 0;
  private backingOff = 0;
  private retried = 0;
  private ended = 0;

  static isNeededFor({ plan, grouped }: SubscriberSetup): boolean {
    return grouped || plan.inputs.length > 1 || Pacer.isNeededFor(plan) || supervises(plan.options);
  }

  constructor(
    setup: SubscriberSetup,
    private readonly callback: (item: Item) => unknown,
  ) {
    super(setup);
    const { options, inputs, batchSize } = setup.plan;
    const { concurrency = 1 } = options;
    this.options = options;
    this.supervises = setup.grouped || supervises(options);
    this.concurrency = concurrency;
    const ahead = Math.min(
      concurrency * (batchSize > 0 ? 2 : LOOKAHEAD),
      ...inputs.map(({ policy }) => policy.bufferSize),
    );
    this.jobs = new Jobs(concurrency === 1 ? 1 : Math.max(concurrency, ahead));
  }

  get calling(): boolean {
    return this.running > 0;
  }

  get resting(): boolean {
    return this.running === 0 && !this.queued && (this.backingOff > 0 || this.pacer?.holding === true);
  }

  override get position(): string {
    for (const cursor of this.inbox.cursors) cursor.sync();
    return this.resumePosition;
  }

  override get progress(): number {
    return super.progress + this.retried + this.ended;
  }

  hasPassed(cursor: Cursor, offset: number): boolean {
    if (!cursor.flowing) return true;
    if (this.host.scheduler.clock.manual && this.resting && !cursor.feed.router?.behind) return true;
    const { oldest } = this.jobs;
    const before = oldest?.before[this.inbox.cursors.indexOf(cursor)];
    if (before) return before.changes === cursor.feed.changes && before.passed >= offset;
    return this.pacer?.credit === 0 || cursor.passed >= offset;
  }

  override metrics(): SubscriptionMetrics {
    const metrics = super.metrics();
    const ahead = this.rowsOf((job) => job.attempts === 0);
    const lag = metrics.lag + (this.state === 'cancelled' ? 0 : ahead);
    const dropped = metrics.dropped + (this.error && !this.particulars.resumes ? ahead : 0);
    return { ...metrics, delivered: metrics.delivered - ahead, lag, dropped, retried: this.retried };
  }

  override suspend(): void {
    this.suspended = true;
  }

  override forgetTaken(): void {
    for (const job of this.jobs.all()) job.stopTimer?.();
    this.jobs = new Jobs(this.jobs.window);
    this.backingOff = 0;
    this.suspended = false;
  }

  wake(): void {
    if (this.state !== 'cancelled') this.pacer?.notice();
    this.host.scheduler.schedule(this);
  }

  run(): void {
    if (this.startCalls()) this.host.scheduler.schedule(this);
    this.inbox.moved();
  }

  protected override get resumePosition(): string {
    const { inbox } = this;
    const oldest = this.supervises ? this.jobs.oldest : undefined;
    if (!oldest) return inbox.position;
    return joinPositions(oldest.before.map(({ changes, point }) => changes.positionAfter(point)));
  }

  protected override get undelivered(): number {
    return super.undelivered + this.rowsOf((job) => !job.inCall);
  }

  protected override leave(): void {
    for (const job of this.jobs.all()) {
      job.stopTimer?.();
      // Its retry will never come, so this was its last attempt.
      if (job.failure) this.fail(job.failure.thrown, job.item);
    }
    super.leave();
  }

  private rowsOf(counts: (job: Job) => boolean): number {
    return this.jobs.all().reduce((sum, job) => sum + (counts(job) ? job.rows : 0), 0);
  }

  /** Answers whether it needs another turn. */
  private startCalls(): boolean {
    const { jobs } = this;
    if (this.state === 'cancelled') return this.sayLastWord();
    for (let left = QUANTUM; left > 0;) {
      if (
        this.suspended ||
        !this.inbox.cursors[0].flowing ||
        this.running + this.backingOff >= this.concurrency
      )
        return false;
      const job = jobs.nextReady();
      if (job) this.call(job);
      else if (jobs.full) return false;
      else if (!this.takeJob()) return this.hasMore;
      left--;
      if (job && this.pace.spend(job.rows || 1)) break;
    }
    return true;
  }

  /** A disconnected subscriber may be owed a `lagged` event, which follows its last call. */
  private sayLastWord(): boolean {
    const item = this.running === 0 ? this.take() : undefined;
    if (item) this.call({ item, rows: 0, before: [], attempts: 0, inCall: false });
    return item !== undefined;
  }

  private takeJob(): boolean {
    const { cursors } = this.inbox;
    const delivered = (): number => cursors.reduce((sum, cursor) => sum + cursor.delivered, 0);
    const before = cursors.map(({ feed: { changes }, point, passed }) => ({ changes, point, passed }));
    const earlier = delivered();
    const item = this.take();
    if (item && this.state === 'cancelled')
      this.call({ item, rows: 0, before: [], attempts: 0, inCall: false });
    else if (item) this.jobs.add({ item, rows: delivered() - earlier, before, attempts: 0, inCall: false });
    return item !== undefined;
  }

  private call(job: Job): void {
    const { callback } = this;
    if (job.attempts++ > 0) this.retried++;
    job.inCall = true;
    job.failure = undefined;
    this.running++;
    try {
      const result = callback(job.item);
      if (isThenable(result)) this.await(job, result);
      else this.settle(job);
    } catch (thrown) {
      this.settle(job, { thrown });
    }
    if (this.particulars.zeroCopy) Batch.expire(job.item as Batch);
  }

  private await(job: Job, result: PromiseLike<unknown>): void {
    const { scheduler } = this.host;
    const { timeout } = this.options;
    let over = false;
    const settle = (failure?: { thrown: unknown }): void => {
      if (over) return;
      over = true;
      job.stopTimer?.();
      this.settle(job, failure);
      if (this.pace.spend() || scheduler.overdue) scheduler.schedule(this);
      else this.run();
    };
    if (timeout !== undefined && this.state !== 'cancelled') {
      const message = `A call had not finished after ${timeout} ms, and is no longer waited for.`;
      job.stopTimer = scheduler.clock.after(timeout, () =>
        settle({ thrown: new RingsideError('TIMEOUT', message, { topic: this.topic, timeout }) }),
      );
    }
    scheduler.expectMicrotasks();
    Promise.resolve(result).then(
      () => settle(),
      (thrown: unknown) => settle({ thrown }),
    );
  }

  private settle(job: Job, failure?: { thrown: unknown }): void {
    const { retry, onFailure } = this.options;
    const cancelled = this.state === 'cancelled';
    job.inCall = false;
    this.running--;
    this.ended++;
    if (failure && !cancelled && job.attempts < (retry?.attempts ?? 1)) return this.backOff(job, failure);
    // The position stays before a job that was not given up on.
    const kept = failure && (onFailure === 'stop' || job.attempts < (retry?.attempts ?? 1));
    // As its group is being handed over, a call may well fail only because it was told to stop.
    const isDone = !kept && !(failure && this.suspended);
    if (isDone && job.before.length > 0) this.jobs.finish(job);
    if (failure && isDone) this.member?.gaveUp(job.item, toError(failure.thrown), job.attempts);
    if (failure) this.fail(failure.thrown, job.item, kept && !cancelled);
    if (kept && !cancelled)
      this.abort('STOPPED', `It stopped after a failure, as \`onFailure: 'stop'\` asks`);
  }

  private backOff(job: Job, failure: Job['failure']): void {
    job.failure = failure;
    const { backoff = DEFAULT_BACKOFF } = this.options.retry ?? {};
    const delay = Math.min(backoff * 2 ** Math.min(job.attempts - 1, 64), Math.max(backoff, MAX_BACKOFF));
    if (delay === 0) return this.jobs.again(job);
    this.backingOff++;
    job.stopTimer = this.host.scheduler.clock.after(delay, () => {
      this.backingOff--;
      this.jobs.again(job);
      this.host.scheduler.schedule(this);
    });
  }
}
