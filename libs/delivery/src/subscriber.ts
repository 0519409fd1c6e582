import { performance } from 'node:perf_hooks';
import {
  pointOf,
  preview,
  RingsideError,
  rowsIn,
  toError,
  type AnyBatch,
  type ParsedPosition,
  type Run,
  type Signal,
} from '../../data/src/index.js';
import type { Subscription, SubscriptionMetrics, SubscriptionState } from './api.js';
import type { Cursor, Reader, Start } from './cursor.js';
import type { Inbox, Item } from './inbox.js';
import { Merge } from './merge.js';
import { Pacer } from './pacer.js';
import type { Plan } from './plan.js';
import type { GroupMember } from './replication.js';
import { Reporter } from './reporter.js';
import { Pace, type Scheduler, type Task } from './scheduler.js';
import type { Logger } from './settings.js';
import type { Topic } from './topic.js';

/** What a subscriber needs of its registry. */
export interface Host {
  readonly logger: Logger;
  readonly scheduler: Scheduler;
  /** Hears of each failure of a callback or a filter. */
  readonly onFailure: ((error: Error) => void) | undefined;
  forget(subscriber: Subscriber): void;
}

/** What most subscribers have none of, kept apart so that they can share one empty object. */
export interface Particulars {
  readonly name?: string;
  readonly signal?: AbortSignal;
  readonly zeroCopy?: boolean;
  readonly onError?: (error: Error, item?: Item) => unknown;
  readonly onComplete?: () => unknown;
  /** Called once it has ended, with the error if one ended it. */
  readonly onGone?: (error?: Error) => void;
  /** If an error ends it, its owner logs that and goes on from its position, so what was waiting is not dropped. */
  readonly resumes?: boolean;
}

export interface SubscriberSetup {
  readonly id: number;
  readonly host: Host;
  readonly plan: Plan;
  /** One for each of the plan's inputs. */
  readonly starts: readonly Start[];
  readonly particulars: Particulars;
  /** It gets nothing until `release`. */
  readonly held: boolean;
  /** A cluster stores how far it has come. */
  readonly grouped: boolean;
}

/** What only a subscriber that has had trouble needs. */
interface Troubles {
  readonly reporter: Reporter;
  failed: number;
  /** What has ended it. */
  error?: Error;
}

/** What every style of subscription has in common: an inbox, a state, and someone to tell. */
export abstract class Subscriber implements Subscription, Reader, Task {
  queued = false;
  state: SubscriptionState = 'active';
  readonly id: number;
  inbox: Inbox;
  /** There if a cluster runs its group. */
  declare member?: GroupMember;
  protected readonly host: Host;
  protected readonly particulars: Particulars;
  protected readonly batchSize: number;
  protected readonly pace: Pace;
  protected readonly pacer: Pacer | undefined;
  private troubles: Troubles | undefined = undefined;
  private readonly createdAt = performance.now();

  constructor({ id, host, plan, starts, particulars, held }: SubscriberSetup) {
    this.id = id;
    this.host = host;
    this.particulars = particulars;
    this.batchSize = plan.batchSize;
    this.pace = new Pace(host.scheduler);
    const cursors = plan.inputs.map(({ topic, policy, filter }, n) =>
      topic.feed.open({ policy, filter, start: starts[n] }, held ? 'held' : 'flowing', this),
    );
    this.inbox = cursors.length === 1 ? cursors[0] : new Merge(cursors);
    const needed = Pacer.isNeededFor(plan);
    this.pacer = needed ? new Pacer(plan, this.inbox, host.scheduler.clock, () => this.wake()) : undefined;
  }

  abstract wake(): void;
  abstract run(): void;
  abstract hasPassed(cursor: Cursor, offset: number): boolean;

  /** Whether a user's callback has been called, and has not finished. */
  abstract get calling(): boolean;

  get borrows(): boolean {
    return false;
  }

  get heldBackBy(): Reader['heldBackBy'] {
    return this.pacer?.credit === 0
      ? 'demand'
      : this.inbox.cursors[0].policy.throttled
        ? 'throttle'
        : undefined;
  }

  get name(): string {
    return this.particulars.name ?? `subscription ${this.id}`;
  }

  get topic(): string {
    return this.inbox.cursors.map(({ feed }) => feed.changes.topic).join();
  }

  get position(): string {
    for (const cursor of this.inbox.cursors) cursor.sync();
    return this.inbox.position;
  }

  /** The position before which its owner has finished with everything. */
  get finishedPosition(): string {
    return this.position;
  }

  /** In a group: whether the body of a `for await` loop has an item. */
  get looping(): boolean {
    return false;
  }

  get progress(): number {
    return this.inbox.cursors.reduce((sum, cursor) => sum + cursor.progress, 0);
  }

  /** Whether closing should wait for it to get past this offset of the cursor's log. */
  owes(cursor: Cursor, offset: number): boolean {
    return cursor.flowing ? !this.hasPassed(cursor, offset) : this.calling;
  }

  /** Apart from the constructor, because it uses fields that subclasses set. */
  open(): void {
    const { signal } = this.particulars;
    if (!this.inbox.cursors.every((cursor) => cursor.caughtUp)) this.wake();
    if (signal?.aborted) this.cancel();
    else signal?.addEventListener('abort', this);
  }

  /** The listener for `signal`. */
  handleEvent(): void {
    this.cancel();
  }

  release(): void {
    if (this.inbox.cursors[0].held) this.setFlow(this.state === 'paused' ? 'paused' : 'flowing');
  }

  pause(): void {
    if (this.state !== 'active') return;
    this.state = 'paused';
    if (!this.inbox.cursors[0].held) this.setFlow('paused');
  }

  resume(): void {
    if (this.state !== 'paused') return;
    this.state = 'active';
    if (!this.inbox.cursors[0].held) this.setFlow('flowing');
  }

  cancel(): void {
    // Its last position must be after a change that the router is handing it just now.
    for (const { feed } of this.inbox.cursors) feed.router?.endStride();
    this.close(false);
  }

  request(events: number): void {
    const { pacer } = this;
    const refuse = (reason: string): never => {
      throw new RingsideError('INVALID_OPTION', `${this.name}: request() ${reason}`);
    };
    if (!pacer?.onDemand) return refuse(`needs \`backpressure: 'demand'\`.`);
    if (!(events >= 1) || !(Number.isInteger(events) || events === Infinity))
      refuse(`takes a whole number from 1, or Infinity, not ${preview(events)}.`);
    pacer.credit += events;
    this.wake();
  }

  /** Whether one of its cursors has given all that its feed has, now that nothing more will come. */
  canLeave(cursor: Cursor): boolean {
    return cursor.caughtUp;
  }

  /** One of its topics has been replaced. `move` takes it there. */
  follow(move: () => void): void {
    move();
  }

  /** Puts a cursor on this topic in the place of one of its own. What waited for the old one is dropped, untold. */
  move(cursor: Cursor, { feed }: Topic, start: Start): Cursor {
    return this.replace(cursor, cursor.reopenOn(feed, start));
  }

  /** Has one of its cursors stand at this place and get nothing, until it is moved. */
  park(cursor: Cursor, topic: Topic, place: ParsedPosition): Cursor {
    const parked = this.move(cursor, topic.blank(place.epoch), { offset: 0 });
    parked.parkedAt = pointOf(place);
    return parked;
  }

  /** Parks one of its cursors after the snapshot that it is giving, so that the topic need not wait for the rest of that. */
  stepAside(cursor: Cursor, topic: Topic): void {
    const { point } = cursor.mark;
    const { feed } = topic.blank(cursor.feed.changes.epoch);
    this.replace(cursor, cursor.reopenOn(feed, { offset: 0 }, true)).parkedAt = point;
  }

  /** Starts no call for what it has already taken, until `forgetTaken`. */
  suspend(): void {}

  /** Drops what it has taken and not finished, which its group will be given again. No call may be running. */
  forgetTaken(): void {}

  /** Tells its `onError`, or else the log. */
  report(error: Error): void {
    this.host.scheduler.defer(() => this.reporter.report(error));
  }

  /** Ends it with an error. */
  failWith(error: Error): void {
    this.trouble().error = error;
    this.report(error);
    this.close(false);
  }

  /** The app is closing, so nothing is to wait for `throttle` or `maxDelay`. */
  hurry(): void {
    if (!this.pacer) return;
    this.pacer.hurry();
    this.wake();
  }

  /** Takes no later change. A channel can still be read to its end. */
  end(): void {
    this.close(false);
  }

  /** Tells its `onError`, if it has one, of something that has been logged once for all. */
  warn(error: Error, item?: Item): void {
    if (this.particulars.onError) this.reporter.report(error, item);
  }

  /** The app is closing, or the topic `dropped` has been. Says what will not be delivered, and ends. */
  complete(dropped?: string): void {
    for (const cursor of this.inbox.cursors) cursor.reckon();
    if (this.state === 'cancelled') return;
    const { undelivered, calling, topic } = this;
    const { onComplete } = this.particulars;
    const { delivered } = this.metrics();
    this.end();
    // While the app runs, a channel's owner will read what is left in it. Its end has served the reads that waited.
    const kept = dropped === undefined ? 0 : this.undelivered + this.metrics().delivered - delivered;
    const isLost = undelivered > kept;
    if (isLost || calling) {
      const when = dropped === undefined ? 'the app closed' : `"${dropped}" was dropped`;
      const message = `${undelivered} changes were undelivered when ${when}${calling ? ', and a call was still running' : ''}.`;
      this.reporter.report(new RingsideError('UNDELIVERED', message, { topic, undelivered }));
    }
    if (onComplete) this.reporter.guard('onComplete', onComplete);
  }

  metrics(): SubscriptionMetrics {
    const { cursors } = this.inbox;
    for (const cursor of cursors) cursor.reckon();
    const sum = (name: 'delivered' | 'filtered' | 'folded' | 'dropped' | 'lag'): number =>
      cursors.reduce((total, cursor) => total + cursor[name], 0);
    return {
      delivered: sum('delivered'),
      filtered: sum('filtered'),
      folded: sum('folded'),
      dropped: sum('dropped'),
      lag: sum('lag') + (this.member?.unread ?? 0),
      failed: this.troubles?.failed ?? 0,
      retried: 0,
      age: performance.now() - this.createdAt,
    };
  }

  toJSON(): object {
    const { id, name, topic, state, position } = this;
    return { id, name, topic, state, position, ...this.metrics() };
  }

  [Symbol.asyncDispose](): Promise<void> {
    this.cancel();
    return Promise.resolve();
  }

  missed({ feed, policy }: Cursor, count: number): void {
    // What it has missed by its end is reported as undelivered.
    if (this.state !== 'cancelled') this.reporter.missed(feed.changes.topic, count, policy.sample > 1);
  }

  filterFailed({ feed }: Cursor, error: unknown, rows: number): void {
    this.host.onFailure?.(toError(error));
    this.reporter.filterFailed(feed.changes.topic, error, rows);
  }

  disconnect({ allowance, feed }: Cursor): void {
    const bounds = `${allowance} changes or ${feed.settings.maxBytes} bytes`;
    this.abort('DISCONNECTED', `It fell more than ${bounds} behind, and was disconnected`);
  }

  /** What ended it, if that was an error. */
  protected get error(): Error | undefined {
    return this.troubles?.error;
  }

  protected get undelivered(): number {
    return this.inbox.cursors.reduce((sum, cursor) => sum + cursor.undelivered, 0);
  }

  /** Whether another turn might give it something. */
  protected get hasMore(): boolean {
    return this.pacer?.allowance() !== 0 && !this.inbox.idle;
  }

  protected take(): Item | undefined {
    const { pacer, batchSize } = this;
    const max = pacer && this.state !== 'cancelled' ? pacer.allowance() : Infinity;
    if (max === 0) return undefined;
    const item = batchSize > 0 ? this.takeBatch(Math.min(max, batchSize)) : this.inbox.next();
    if (item) pacer?.took(batchSize > 0 ? (item as AnyBatch).length : 1);
    return item;
  }

  /** `stops` says that the failure ends it. */
  protected fail(thrown: unknown, item: Item, stops = false): void {
    const error = toError(thrown);
    this.trouble().failed++;
    this.host.onFailure?.(error);
    if (stops && this.particulars.resumes) this.warn(error, item);
    else this.reporter.report(error, item);
  }

  /** Ends it with an error that says where to resume. That may be within a write, so the rest waits for a turn. */
  protected abort(code: 'DISCONNECTED' | 'SINK_FULL' | 'STOPPED', reason: string): void {
    if (this.state === 'cancelled') return;
    const { inbox, undelivered: missed, resumePosition: position, topic } = this;
    const message = `${reason}, with ${missed} changes undelivered. It stood at position ${position}`;
    const error = new RingsideError(code, message, { topic, missed, position });
    this.trouble().error = error;
    this.state = 'cancelled';
    this.member?.wants(false);
    for (const cursor of inbox.cursors) {
      const { lag, undelivered } = cursor;
      cursor.close(false);
      if (!this.particulars.resumes) cursor.dropped += lag;
      if (code === 'DISCONNECTED') cursor.reportLast(undelivered);
    }
    this.host.scheduler.defer(() => {
      this.run();
      if (this.particulars.resumes) this.warn(error);
      else this.reporter.report(error);
      this.leave();
    });
  }

  /** As `position`, without a look at what has been written. */
  protected get resumePosition(): string {
    return this.inbox.position;
  }

  /** With `keep`, what was waiting can still be read. */
  protected close(keep: boolean): void {
    const ended = this.state === 'cancelled';
    this.state = 'cancelled';
    if (!ended) this.member?.wants(false);
    for (const cursor of this.inbox.cursors) cursor.close(keep && (ended || cursor.flowing));
    if (!ended) this.leave();
  }

  protected leave(): void {
    const { signal, onGone } = this.particulars;
    signal?.removeEventListener('abort', this);
    this.pacer?.hurry();
    for (const cursor of this.inbox.cursors) cursor.feed.remove(cursor);
    this.host.forget(this);
    this.troubles?.reporter.flush();
    onGone?.(this.error);
  }

  private get reporter(): Reporter {
    return this.trouble().reporter;
  }

  private trouble(): Troubles {
    const { logger, scheduler } = this.host;
    return (this.troubles ??= {
      reporter: new Reporter(this, this.particulars.onError, logger, scheduler),
      failed: 0,
    });
  }

  private replace(cursor: Cursor, next: Cursor): Cursor {
    const cursors = this.inbox.cursors.map((each) => (each === cursor ? next : each));
    this.inbox = cursors.length === 1 ? next : new Merge(cursors, this.member !== undefined);
    if (this.pacer) this.pacer.inbox = this.inbox;
    this.wake();
    return next;
  }

  private setFlow(flow: 'flowing' | 'paused'): void {
    this.member?.wants(flow === 'flowing');
    for (const cursor of this.inbox.cursors) cursor.setFlow(flow);
    this.wake();
  }

  private takeBatch(max: number): AnyBatch | undefined {
    const { inbox } = this;
    const zeroCopy = this.particulars.zeroCopy === true;
    const entries: (Run | Signal)[] = [];
    let length = 0;
    while (length < max) {
      const entry = inbox.take(max - length);
      if (!entry) break;
      entries.push(entry);
      length += rowsIn(entry) || 1;
      // Two runs could only be given as one column by copying them.
      if (zeroCopy && rowsIn(entry) > 0) break;
    }
    return length > 0 ? inbox.pack(entries, length, zeroCopy) : undefined;
  }
}
