import { rowsIn, type Point, type Run } from '../../../data/src/index.js';
import type { SubscriptionMetrics } from '../api.js';
import type { Cursor } from '../cursor.js';
import { Subscriber, type SubscriberSetup } from '../subscriber.js';
import type { SharedChanges } from './audience.js';
import type { Lane } from './lane.js';
import { OrderDebt } from './order-debt.js';
import type { Ending, Frame } from './outlet.js';
import { countRows, RemoteCursor } from './remote-cursor.js';
import { resumeOffset, type RemoteRequest } from './remote-request.js';
import { RemoteSnapshot } from './remote-snapshot.js';
import { Sieve } from './sieve.js';

/** Of rows as they are stored. A larger row goes alone. */
const FRAME_BYTES = 32 * 1024;
const FRAMES_A_TURN = 8;

function sequenceAfter(runs: readonly Run[]): number | undefined {
  const last = runs.at(-1);
  return last && last.sequence + rowsIn(last);
}

/** Sends a snapshot and then changes to a client outside the process, as fast as it takes them. It slows no writer. */
export class RemoteSubscriber<F extends Frame> extends Subscriber {
  declare inbox: Cursor;
  readonly remote = true;
  /** It goes on from the client's position, with no snapshot. */
  readonly resumed: boolean;
  private readonly place: RemoteCursor;
  private readonly sieve: Sieve | undefined;
  private snapshot: RemoteSnapshot | undefined = undefined;
  /** It had to skip during its last snapshot, so during the next it conflates, lest it start again for ever. */
  private overrun = false;
  /** The client waits to hear that a commit has ended. */
  private more: boolean;
  /** An offset of the log at which a commit ends. Frames are cut there, so that even a client that is behind sees some. */
  private goal = 0;
  /** The log's offset after the last change sent. */
  private sentTo: number;
  /** There if the audience is ranked. */
  private readonly order: OrderDebt<F> | undefined;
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
    private readonly lane: Lane,
  ) {
    super(setup);
    const { topic, filters, audience } = client;
    const offset = resumeOffset(client);
    this.place = new RemoteCursor(topic, filters.routed, this.inbox, this);
    this.sieve =
      filters.sieved && new Sieve(filters.sieved, topic.feed.rowOperations, this.failed.bind(this));
    this.resumed = this.more = offset !== undefined;
    if (offset === undefined) this.place.stale = true;
    else this.place.resumeAt(offset);
    this.order = audience.ranked ? new OrderDebt() : undefined;
    if (this.resumed) this.order?.add(0);
    this.sentTo = offset ?? topic.log.offset;
    this.firstSequence = topic.log.sequenceAt(this.sentTo);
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
    this.lane.schedule(this);
  }

  run(): void {
    if (this.ended) return;
    const hasRoom = this.client.outlet.hasRoom();
    if (!hasRoom || this.snapshot) this.place.shed();
    this.overrun ||= this.snapshot !== undefined && this.place.replays;
    if (!hasRoom || this.ended || this.state === 'paused') return;
    if (this.step()) this.wake();
    else if (this.ending && !this.waits) this.finish(this.ending);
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

  override canLeave(): boolean {
    return true;
  }

  /** Its grant, its seal and its audience all belong to the old topic, so its client must ask again. */
  override follow(): void {
    super.cancel();
    this.finish('replaced');
  }

  override complete(dropped?: string): void {
    this.windUp(dropped === undefined ? 'closed' : 'dropped');
  }

  /** Ends it once what was waiting has been sent. */
  windUp(reason: Ending): void {
    if (this.state === 'cancelled') return;
    this.ending = reason;
    this.place.close();
    this.close(false);
    if (reason === 'closed') this.client.outlet.closing();
    this.wake();
  }

  override metrics(): SubscriptionMetrics {
    const { place, delivered, dropped, snapshotRows, firstSequence } = this;
    const metrics = super.metrics();
    const folded = place.folded + (place.conflates ? metrics.folded : 0);
    const lag = metrics.lag + place.skipped;
    const rest = this.client.topic.log.sequence - firstSequence - delivered - folded - dropped - lag;
    const filtered = this.client.filters.whole ? Math.max(0, rest) : 0;
    return { ...metrics, delivered: delivered + snapshotRows, filtered, folded, dropped, lag };
  }

  private get isBehind(): boolean {
    return this.snapshot !== undefined || this.place.stale || this.place.replays;
  }

  /** Answers whether it needs another turn. */
  private step(): boolean {
    const { place } = this;
    if (!this.snapshot && place.stale) this.restart();
    if (this.snapshot) return this.sendSnapshot(this.snapshot);
    const found = place.seek();
    if (place.stale) return true;
    this.overrun = false;
    this.reportMissed();
    if (!found) return !place.idle || this.caughtUp();
    if (place.conflates) this.sendConflated();
    else if (!this.sendShared() && !this.sendChanges()) return false;
    if (place.idle) return this.caughtUp();
    // The order can be told only at the end of the log, which this client may never reach.
    place.stale ||= (this.order?.changes ?? 0) > 2 * place.worthOfSnapshot;
    return true;
  }

  private restart(): void {
    const { topic, audience, history } = this.client;
    const { keyed } = topic.schema;
    this.place.restart(this.overrun && keyed);
    this.snapshot = this.takeSnapshot(audience.ranked, keyed ? undefined : history);
    this.overrun = this.more = false;
    this.order?.settle();
    this.sentTo = topic.log.offset;
  }

  private takeSnapshot(sorted: boolean, last?: number): RemoteSnapshot {
    return new RemoteSnapshot(
      this.inbox.feed,
      this.client.filters.whole,
      sorted,
      last,
      this.failed.bind(this),
    );
  }

  private sendSnapshot(reader: RemoteSnapshot): true {
    const { outlet, audience } = this.client;
    if (!reader.begun) outlet.reset();
    reader.begun = true;
    if (!reader.findStart()) return true;
    const shared = reader.nextFor(audience, FRAME_BYTES);
    if (shared) {
      this.snapshotRows += shared.rows;
      this.send(shared.frame);
    }
    if (reader.done) {
      this.snapshot = undefined;
      this.goal = this.client.topic.log.offset;
      outlet.ready(reader.point);
    }
    return true;
  }

  /** One that has followed others' frames makes none in the same turn, or each client would cut a small one. */
  private sendShared(): boolean {
    const { place } = this;
    const { audience, outlet } = this.client;
    let count = 0;
    do {
      const shared = audience.changesAt(place.offset);
      if (!shared || !place.reaches(shared.end)) break;
      place.pass(shared.end, shared.routed);
      this.deliver(shared);
      const order = audience.orderAfter(shared.end);
      if (order) this.sendOrder(order);
    } while (++count < FRAMES_A_TURN && !this.ended && place.seek() && outlet.hasRoom());
    return count > 0;
  }

  private sendChanges(): boolean {
    const { place } = this;
    const { audience, topic } = this.client;
    const start = place.offset;
    if (this.goal <= start) this.goal = topic.log.offset;
    if (!place.replays && !this.isRouted(this.goal)) return false;
    const { runs, end } = place.take(Math.min(this.goal, audience.nextStartAfter(start)), FRAME_BYTES);
    const shared = this.encode(runs, end, sequenceAfter(runs), audience.ranked || place.offset < this.goal);
    audience.keepChanges(start, shared);
    this.deliver(shared);
    return true;
  }

  private sendConflated(): void {
    const { place } = this;
    const { audience, topic } = this.client;
    const runs = place.takeConflated(FRAME_BYTES);
    // A client that never catches up is never at the end of a commit, and is shown each key's latest all the same.
    const hasLapped = !place.idle && place.offset >= this.goal;
    if (hasLapped) this.goal = topic.log.offset;
    // No place in the log matches a part of the net changes, so they have no position.
    this.deliver(this.encode(runs, topic.log.offset, undefined, audience.ranked || !hasLapped));
    this.more ||= !hasLapped;
  }

  private encode(
    routed: readonly Run[],
    end: number,
    point: Point | undefined,
    more: boolean,
  ): SharedChanges<F> {
    const runs = this.sieve?.pass(routed) ?? routed;
    const frame = this.client.audience.encoding.changes(runs, point, more);
    return { frame, end, more, routed: countRows(routed), rows: countRows(runs) };
  }

  /** Nothing waits for it. Answers whether it needs another turn. */
  private caughtUp(): boolean {
    const { place } = this;
    const { topic, history } = this.client;
    // An append-only topic's live rows go first, since a snapshot may not have them all.
    const reloads = place.missesLoad && (topic.schema.keyed || history !== 0);
    if (this.ended || !(this.more || this.order?.isDue || place.conflates || reloads)) return false;
    this.inbox.sync();
    if (!place.idle || (place.stale ||= reloads)) return true;
    if (place.conflates) place.restart(false);
    if (this.order?.isDue) return this.sort();
    if (this.more)
      this.deliver(this.encode([], topic.log.offset, this.ending ? undefined : place.point, false));
    return false;
  }

  private sort(): false {
    const { audience } = this.client;
    const { sortDelay } = audience;
    let order = audience.orderAfter(this.sentTo);
    if (!order && (sortDelay < 1 || this.ending))
      order = audience.sort(this.sentTo, () => this.takeSnapshot(true).take(Infinity));
    if (order) this.sendOrder(order);
    else this.wakeAfter(() => new Promise((resolve) => setTimeout(resolve, sortDelay).unref()));
    return false;
  }

  private sendOrder(order: F): void {
    if (this.order?.settle(order) || this.more) this.send(order);
    this.more = false;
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

  private deliver({ frame, end, more, rows }: SharedChanges<F>): void {
    this.delivered += rows;
    if (this.order && more) {
      this.order.add(rows);
      this.sentTo = end;
    }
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

  private reportMissed(): void {
    const { missed } = this.place;
    if (missed === 0) return;
    this.place.missed = 0;
    this.dropped += missed;
    this.client.outlet.lagged(missed);
  }

  private failed(error: unknown, rows: number): void {
    this.filterFailed(this.inbox, error, rows);
  }

  private finish(reason: Ending): void {
    if (this.ended) return;
    this.ended = true;
    this.snapshot = undefined;
    this.client.audience.leave();
    this.client.outlet.end(reason);
  }
}
