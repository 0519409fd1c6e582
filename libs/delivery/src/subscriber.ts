import { performance } from 'node:perf_hooks';
import {
  Batch,
  isRun,
  ownEntries,
  RingsideError,
  toError,
  type ChangeEvent,
  type Run,
  type Signal,
} from '../../data/src/index.js';
import type { Subscription, SubscriptionMetrics, SubscriptionState } from './api.js';
import { Cursor } from './cursor.js';
import type { Feed, FeedReader } from './feed.js';
import { Pace, type Task } from './scheduler.js';
import type { Logger } from './settings.js';
import type { ResolvedOptions } from './subscribe-options.js';

export type Item = ChangeEvent | Batch;

export interface SubscriberSetup {
  readonly id: number;
  readonly feed: Feed;
  readonly options: ResolvedOptions;
  readonly logger: Logger;
  /** Makes it start where this cursor stands, and wait for `release`. */
  readonly heldAt?: Cursor | 'now';
  readonly onGone: () => void;
}

/** Bounds the work of one batch, so that a large backlog or snapshot does not hold up the event loop. */
const MAX_BATCH = 16_384;

export function isThenable(value: unknown): value is PromiseLike<unknown> {
  return typeof (value as PromiseLike<unknown> | null | undefined)?.then === 'function';
}

/** What every style of subscription has in common: a cursor, a state, and someone to tell. */
export abstract class Subscriber implements Subscription, FeedReader, Task {
  queued = false;
  state: SubscriptionState = 'active';
  readonly id: number;
  readonly name: string;
  readonly topic: string;
  readonly cursor: Cursor;
  abstract readonly borrows: boolean;
  protected readonly readsAfterClose: boolean = false;
  protected failed = 0;
  protected readonly feed: Feed;
  protected readonly options: ResolvedOptions;
  protected readonly pace: Pace;
  private held: boolean;
  private readonly logger: Logger;
  private readonly onGone: () => void;
  private readonly createdAt = performance.now();

  constructor({ id, feed, options, logger, heldAt, onGone }: SubscriberSetup) {
    this.id = id;
    this.name = options.name ?? `subscription ${id}`;
    this.topic = feed.changes.topic;
    this.feed = feed;
    this.options = options;
    this.logger = logger;
    this.onGone = onGone;
    this.held = heldAt !== undefined;
    this.pace = new Pace(feed.scheduler);
    const start = heldAt === 'now' ? undefined : heldAt;
    this.cursor = new Cursor(
      feed,
      options,
      this.held ? 'held' : 'flowing',
      (count) => this.missed(count),
      start,
    );
  }

  abstract wake(): void;
  abstract run(): void;
  abstract hasPassed(offset: number): boolean;

  /** Whether closing should wait for it. */
  abstract get draining(): boolean;

  get position(): string {
    return this.feed.changes.positionAfter(this.cursor.place);
  }

  /** Joins the feed. Apart from the constructor, because the feed reads fields that subclasses set. */
  open(): void {
    this.feed.add(this);
    this.wake();
    const { signal } = this.options;
    if (signal?.aborted) this.cancel();
    else signal?.addEventListener('abort', this);
  }

  /** The listener for `options.signal`. */
  handleEvent(): void {
    this.cancel();
  }

  release(): void {
    this.held = false;
    if (this.state === 'active') this.flow();
  }

  pause(): void {
    if (this.state !== 'active') return;
    this.state = 'paused';
    if (!this.held) this.cursor.setFlow('paused');
  }

  resume(): void {
    if (this.state !== 'paused') return;
    this.state = 'active';
    if (!this.held) this.flow();
  }

  cancel(): void {
    this.cursor.close(false);
    this.leave();
  }

  /** Takes no later change. A channel can still be read to its end. */
  end(): void {
    this.cursor.close(this.cursor.flowing && this.readsAfterClose);
    this.leave();
  }

  /** The app is closing. Says what was not delivered, and ends. */
  complete(): void {
    if (this.state === 'cancelled') return;
    this.cursor.shed();
    const { lag, unreported } = this.cursor;
    const undelivered = lag + unreported;
    const unfinished = this.unfinished;
    this.end();
    if (undelivered > 0 || unfinished) {
      const call = unfinished ? ', and a call was still running' : '';
      const message = `${undelivered} changes were undelivered when the app closed${call}.`;
      this.report(new RingsideError('UNDELIVERED', message, { topic: this.topic, undelivered }));
    }
    this.guard('onComplete', () => this.options.onComplete?.());
  }

  metrics(): SubscriptionMetrics {
    const { cursor, failed } = this;
    cursor.shed();
    const { delivered, dropped, lag } = cursor;
    return { delivered, dropped, lag, failed, age: performance.now() - this.createdAt };
  }

  toJSON(): object {
    const { id, name, topic, state, position } = this;
    return { id, name, topic, state, position, ...this.metrics() };
  }

  [Symbol.asyncDispose](): Promise<void> {
    this.cancel();
    return Promise.resolve();
  }

  /** Whether the subscriber is in the middle of handling an item. */
  protected get unfinished(): boolean {
    return false;
  }

  protected leave(): void {
    if (this.state === 'cancelled') return;
    this.state = 'cancelled';
    this.options.signal?.removeEventListener('abort', this);
    this.feed.remove(this);
    this.onGone();
  }

  protected nextBatch(): Batch | undefined {
    const { cursor } = this;
    const zeroCopy = this.options.unsafeZeroCopy === true;
    const entries: (Run | Signal)[] = [];
    let length = 0;
    while (length < MAX_BATCH) {
      const entry = cursor.take(MAX_BATCH - length);
      if (!entry) break;
      entries.push(entry);
      length += isRun(entry) ? entry.end - entry.start : 1;
      // Two runs could only be given as one column by copying them.
      if (zeroCopy && isRun(entry)) break;
    }
    if (length === 0) return undefined;
    const { batches, changes } = this.feed;
    return new Batch(batches, zeroCopy ? entries : ownEntries(changes.schema, entries), length, cursor.place);
  }

  protected report(thrown: unknown): void {
    const error = toError(thrown);
    const { onError } = this.options;
    if (onError) this.guard('onError', () => onError(error));
    else this.log(this.name, error);
  }

  private flow(): void {
    this.cursor.setFlow('flowing');
    this.wake();
  }

  private missed(missed: number): void {
    const message =
      `${missed} changes were missed, because the subscriber fell too far behind. ` +
      `To lose none, use backpressure 'block' and do not stay paused.`;
    this.report(new RingsideError('LAGGED', message, { topic: this.topic, missed }));
  }

  /** Whatever a user's hook throws must not reach other subscribers. */
  private guard(hook: string, call: () => unknown): void {
    const fail = (thrown: unknown): void => this.log(`${hook} of ${this.name}`, toError(thrown));
    try {
      const result = call();
      if (isThenable(result)) result.then(undefined, fail);
    } catch (thrown) {
      fail(thrown);
    }
  }

  private log(who: string, error: Error): void {
    const ours = error instanceof RingsideError && (error.code === 'LAGGED' || error.code === 'UNDELIVERED');
    this.logger.error(`${who}, on topic "${this.topic}": ${error.message}`, ours ? undefined : error.stack);
  }
}
