import { rowsIn, type Point, type Run, type Signal } from '../../../data/src/index.js';
import type { Filter } from '../../../sql/src/index.js';
import type { SubscriptionMetrics } from '../api.js';
import type { Cursor } from '../cursor.js';
import type { Plan } from '../plan.js';
import { Subscriber, type SubscriberSetup } from '../subscriber.js';
import type { Topic } from '../topic.js';
import type { Audience, SharedChanges } from './audience.js';
import type { Ending, Frame, Outlet } from './outlet.js';
import { fromPoint, RemoteCursor, remotePolicy } from './remote-cursor.js';
import { RemoteSnapshot } from './remote-snapshot.js';

/** Of rows as they are stored. A larger row goes alone. */
const FRAME_BYTES = 32 * 1024;
const FRAMES_A_TURN = 8;

export interface RemoteRequest<F extends Frame> {
  readonly name: string;
  readonly topic: Topic;
  readonly filter: Filter | undefined;
  /** Where the client stands, in the topic's present epoch. */
  readonly point: Point | undefined;
  /** The most rows in a snapshot of an append-only topic. */
  readonly history: number | undefined;
  readonly audience: Audience<F>;
  readonly outlet: Outlet<F>;
}

export function remotePlan({ name, topic, filter, point }: RemoteRequest<Frame>): Plan {
  const from = point === undefined ? 'now' : fromPoint(topic, point);
  const inputs = [{ topic, policy: remotePolicy(topic), filter, from }];
  return { owner: name, options: { name }, inputs, batchSize: 0 };
}

const countRows = (runs: readonly Run[]): number => runs.reduce((sum, run) => sum + rowsIn(run), 0);
const sequenceAfter = (runs: readonly Run[]): number =>
  runs[runs.length - 1].sequence + countRows(runs.slice(-1));

/** Sends a snapshot and then changes to a client outside the process, as fast as it takes them. It slows no writer. */
export class RemoteSubscriber<F extends Frame> extends Subscriber {
  declare inbox: Cursor;
  readonly remote = true;
  /** It goes on from the client's position, with no snapshot. */
  readonly resumed: boolean;
  private readonly place: RemoteCursor;
  private snapshot: RemoteSnapshot | undefined = undefined;
  /** It had to skip during its last snapshot, so during the next it conflates, lest it start again for ever. */
  private overrun = false;
  /** The client waits to hear that a commit has ended. */
  private more: boolean;
  /** An offset of the log at which a commit ends. Frames are cut there, so that even a client that is behind sees some. */
  private goal = 0;
  /** The log's offset after the last change sent. */
  private sentTo: number;
  private unordered: boolean;
  private lastOrder: F | undefined = undefined;
  private waits = false;
  private ending: Ending | undefined = undefined;
  private ended = false;
  private frames = 0;
  private delivered = 0;
  private snapshotRows = 0;
  private dropped = 0;
  private readonly firstSequence: number;

  constructor(
    setup: SubscriberSetup,
    private readonly client: RemoteRequest<F>,
  ) {
    super(setup);
    const { topic, filter, point, audience } = client;
    const [start] = setup.starts;
    this.resumed = this.more = point !== undefined && !start.snapshot;
    this.unordered = this.resumed && audience.ranked;
    this.place = new RemoteCursor(topic, filter, this.inbox, this);
    this.place.stale = !this.resumed;
    this.sentTo = start.offset;
    this.firstSequence = topic.log.sequenceAt(start.offset);
    audience.join();
  }

  get calling(): boolean {
    return false;
  }

  override get progress(): number {
    return this.frames;
  }

  override get position(): string {
    return this.inbox.feed.changes.positionAfter(
      this.snapshot || this.place.stale ? 'snapshot' : this.place.point,
    );
  }

  hasPassed(): boolean {
    return true;
  }

  override owes(cursor: Cursor, offset: number): boolean {
    return cursor.flowing && (this.isBehind || cursor.passed < offset || !this.client.outlet.flushed);
  }

  override open(): void {
    this.wake();
  }

  wake(): void {
    this.host.scheduler.schedule(this);
  }

  run(): void {
    if (this.ended) return;
    const hasRoom = this.client.outlet.hasRoom();
    if (!hasRoom || this.snapshot) this.place.shed();
    this.overrun ||= this.snapshot !== undefined && this.place.skipped > 0;
    if (!hasRoom || this.state === 'paused') return;
    if (this.step()) this.wake();
    else if (this.ending && !this.waits) this.finish(this.ending);
    this.pace.spend();
  }

  /** Gives a client whose filter has long matched nothing a position that the log will hold for longer. */
  refreshPosition(): void {
    const { log, settings } = this.client.topic;
    if (this.isBehind || !this.inbox.idle || this.sentTo > log.offset - settings.capacity / 4) return;
    this.more = true;
    this.wake();
  }

  override cancel(): void {
    super.cancel();
    this.finish('cancelled');
  }

  /** What was waiting is still sent. */
  override complete(dropped?: string): void {
    if (this.state === 'cancelled') return;
    this.ending = dropped === undefined ? 'closed' : 'dropped';
    this.regainPlace();
    this.inbox.reckon();
    this.close(true);
    if (dropped === undefined) this.client.outlet.closing();
    this.wake();
  }

  override metrics(): SubscriptionMetrics {
    const { place, delivered, dropped, snapshotRows, firstSequence } = this;
    const metrics = super.metrics();
    const folded = place.folded + (place.conflates ? metrics.folded : 0);
    const lag = metrics.lag + place.skipped;
    const rest = this.client.topic.log.sequence - firstSequence - delivered - folded - dropped - lag;
    const filtered = this.client.filter ? Math.max(0, rest) : 0;
    return { ...metrics, delivered: delivered + snapshotRows, filtered, folded, dropped, lag };
  }

  private get isBehind(): boolean {
    return this.snapshot !== undefined || this.place.stale || this.place.skipped > 0;
  }

  /** Answers whether it needs another turn. */
  private step(): boolean {
    const { place } = this;
    if (!this.snapshot && !this.ending) this.regainPlace();
    if (this.snapshot) return this.sendSnapshot(this.snapshot);
    if (place.stale) return false;
    if (!this.inbox.seek()) return !this.inbox.idle || this.caughtUp();
    if (place.conflates || this.ending) this.sendOwed();
    else if (!place.seekChange()) this.heed(this.inbox.takeFound(1) as Signal);
    else if (!this.sendShared() && !this.sendChanges()) return false;
    return !this.inbox.idle || this.isBehind || this.caughtUp();
  }

  private regainPlace(): void {
    const { place } = this;
    const { topic, filter, audience, history } = this.client;
    if (place.skipped > 0) this.miss(place.rewind());
    if (!place.stale) return void (this.overrun = false);
    place.restart(this.overrun && topic.schema.keyed);
    this.snapshot = this.takeSnapshot(filter, audience.ranked);
    if (history !== undefined && !topic.schema.keyed) this.snapshot.keepLast(history);
    this.overrun = this.more = this.unordered = false;
    this.lastOrder = undefined;
    this.sentTo = topic.log.offset;
  }

  private takeSnapshot(filter: Filter | undefined, sorted: boolean): RemoteSnapshot {
    const onFailure = (error: unknown, rows: number): void => this.filterFailed(this.inbox, error, rows);
    return new RemoteSnapshot(this.inbox.feed, filter, sorted, onFailure);
  }

  private sendSnapshot(reader: RemoteSnapshot): true {
    const { outlet, audience } = this.client;
    const { snapshot, place } = reader;
    if (!reader.begun) outlet.reset();
    reader.begun = true;
    let shared = audience.rowsAt(snapshot, place);
    if (!shared) {
      const runs = reader.take(FRAME_BYTES);
      if (runs.length > 0) {
        const frame = audience.encoding.changes(runs, undefined, false);
        audience.keepRows(snapshot, place, (shared = { frame, rows: countRows(runs), end: reader.place }));
      }
    }
    if (shared) {
      reader.place = shared.end;
      this.snapshotRows += shared.rows;
      this.send(shared.frame);
    }
    if (reader.done) {
      this.snapshot = undefined;
      outlet.ready(reader.point);
    }
    return true;
  }

  /** One that has followed others' frames makes none in the same turn, or each client would cut a small one. */
  private sendShared(): boolean {
    const { audience, outlet } = this.client;
    let count = 0;
    do {
      const shared = audience.changesAt(this.inbox.offset);
      if (!shared) break;
      this.delivered += this.place.passChanges(shared.end);
      this.deliver(shared);
      const order = audience.orderAfter(shared.end);
      if (order) this.sendOrder(order);
    } while (++count < FRAMES_A_TURN && !this.ended && this.place.seekChange() && outlet.hasRoom());
    return count > 0;
  }

  private sendChanges(): boolean {
    const { inbox: cursor } = this;
    const { audience, topic } = this.client;
    const start = cursor.offset;
    if (this.goal <= start) this.goal = topic.log.offset;
    if (!this.isRouted(this.goal)) return false;
    const limit = Math.min(this.goal, audience.nextStartAfter(start));
    const { runs, end } = this.place.takeChanges(limit, FRAME_BYTES);
    const more = audience.ranked || cursor.passed < this.goal;
    const shared = { frame: audience.encoding.changes(runs, sequenceAfter(runs), more), end, more };
    audience.keepChanges(start, shared);
    this.delivered += countRows(runs);
    this.deliver(shared);
    return true;
  }

  private sendOwed(): void {
    const { inbox: cursor, place } = this;
    const { audience, topic } = this.client;
    const { runs, signal } = place.takeOwed(FRAME_BYTES);
    if (runs.length > 0) {
      // A client that never catches up is never at the end of a commit, and is shown each key's latest all the same.
      const hasLapped = place.conflates && !cursor.idle && cursor.passed >= this.goal;
      if (hasLapped) this.goal = topic.log.offset;
      const more = audience.ranked || !hasLapped;
      // No place in the log matches a part of the net changes.
      const point = place.conflates ? undefined : sequenceAfter(runs);
      this.delivered += countRows(runs);
      this.deliver({ frame: audience.encoding.changes(runs, point, more), end: topic.log.offset, more });
      this.more ||= more;
    }
    if (signal) this.heed(signal);
  }

  /** Nothing waits on its trail. Answers whether it needs another turn. */
  private caughtUp(): boolean {
    const { place } = this;
    const { audience, topic } = this.client;
    if (this.ended || this.state === 'paused' || !(this.more || this.unordered || place.conflates))
      return false;
    if (!this.ending) this.inbox.sync();
    if (!this.inbox.idle) return true;
    if (place.conflates && !this.ending) place.moveTo(topic.log.offset);
    if (this.unordered) return this.sort();
    if (!this.more) return false;
    const point = this.ending ? undefined : place.point;
    this.sentTo = topic.log.offset;
    this.deliver(
      { frame: audience.encoding.changes([], point, false), end: this.sentTo, more: false },
      false,
    );
    return false;
  }

  private sort(): false {
    const { audience, filter } = this.client;
    const { sortDelay } = audience;
    let order = audience.orderAfter(this.sentTo);
    if (!order && (sortDelay < 1 || this.ending))
      order = audience.sort(this.sentTo, () => this.takeSnapshot(filter, true).take(Infinity));
    if (order) this.sendOrder(order);
    else this.wakeAfter(() => new Promise((resolve) => setTimeout(resolve, sortDelay).unref()));
    return false;
  }

  private sendOrder(order: F): void {
    if (this.more || order !== this.lastOrder) this.send(order);
    this.lastOrder = order;
    this.more = this.unordered = false;
  }

  /** Whether its filter has seen the log up to this offset. If not, it is woken when it has. */
  private isRouted(offset: number): boolean {
    const { trail, feed } = this.inbox;
    if (trail.frontier.offset < offset) this.wakeAfter(() => feed.routed());
    return trail.frontier.offset >= offset;
  }

  private wakeAfter(wait: () => Promise<unknown>): void {
    if (this.waits) return;
    this.waits = true;
    void wait().then(() => {
      this.waits = false;
      this.wake();
    });
  }

  private deliver({ frame, end, more }: SharedChanges<F>, mayReorder = true): void {
    this.unordered ||= mayReorder && this.client.audience.ranked;
    if (this.client.audience.ranked) this.sentTo = end;
    // Even an empty message would tell the client that something hidden from it has changed.
    if (frame.empty && (more || !this.more)) return;
    this.sentTo = end;
    this.more = more;
    this.send(frame);
  }

  private send(frame: F): void {
    this.frames++;
    if (!this.ended) this.client.outlet.send(frame);
  }

  private heed(signal: Signal): void {
    if (signal.type === 'lagged' && !this.client.topic.schema.keyed) return this.miss(signal.missed);
    if (signal.type === 'lagged') this.place.folded += signal.missed;
    this.place.stale = true;
  }

  private miss(missed: number): void {
    this.dropped += missed;
    if (missed > 0) this.client.outlet.lagged(missed);
  }

  private finish(reason: Ending): void {
    if (this.ended) return;
    this.ended = true;
    this.snapshot = undefined;
    this.client.audience.leave();
    this.client.outlet.end(reason);
  }
}
