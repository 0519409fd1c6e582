import {
  Batch,
  isRun,
  ownEntries,
  rowsIn,
  sliceRun,
  type ChangeEvent,
  type Place,
  type Point,
  type Run,
  type Signal,
} from '../../data/src/index.js';
import { Backlog } from './backlog.js';
import { BoundedWalker } from './bounded-walker.js';
import type { Feed } from './feed.js';
import type { FilteredFeed } from './filtered-feed.js';
import type { Inbox } from './inbox.js';
import { CHANGES, EVENT_BITS } from './interest.js';
import type { Log } from './log.js';
import type { Flow, Policy } from './policy.js';
import { NO_ROWS, Segment } from './segment.js';
import { NO_SNAPSHOT, SnapshotReader } from './snapshot.js';

/** Whoever reads through a cursor. Only `run` may call a user's code: the rest may be called within a write. */
export interface Reader {
  readonly name: string;
  /** Takes rows straight from a ring, during a call of `run`. */
  readonly borrows: boolean;
  /** It is waiting for its turn, and not for anything of the user's. */
  readonly queued: boolean;
  /** It feeds a client outside the process, for which falling behind is nothing unusual. */
  readonly remote?: boolean;
  /** It is waiting for a timer of its own, which is no stall. */
  readonly resting?: boolean;
  /** Whether a user's callback has been called, and has not finished. */
  readonly calling?: boolean;
  /** The option that keeps it from taking what waits. */
  readonly heldBackBy?: 'demand' | 'throttle';
  /** Changes whenever it gets anywhere. */
  readonly progress: number;
  wake(): void;
  run(): void;
  /** Whether `settled()` has no need to wait for it to get past this offset of the cursor's log. */
  hasPassed(cursor: Cursor, offset: number): boolean;
  /** Called in a read, for one that takes no `lagged` events. */
  missed?(cursor: Cursor, count: number): void;
  filterFailed?(cursor: Cursor, error: unknown, rows: number): void;
  disconnect?(cursor: Cursor): void;
}

/** Where a cursor begins. */
export interface Start {
  /** Of the log. */
  readonly offset: number;
  /** `'empty'` is for a start before anything was written. */
  readonly snapshot?: 'current' | 'empty';
}

/** One subscription's place on a feed. It holds no changes of its own until it falls behind. */
export class Cursor extends BoundedWalker<Log | FilteredFeed> implements Inbox, Place {
  delivered = 0;
  /** Where it waits to go on, while it is on a topic that is never written to. */
  declare parkedAt?: Point;
  private signals = 0;
  nextOnFeed: Cursor | undefined = undefined;
  previousOnFeed: Cursor | undefined = undefined;
  /** Once the trail's count passes this, the rows before `stop` need a second look. With -1 they never do. */
  private lookAgainAt = 0;
  /** Samples are counted from here. */
  private readonly origin = this.count;
  /** What the feed had filtered out before this cursor's start, less what the cursor has filtered out itself. */
  private filteredBefore: number;
  private closed: { readonly point: Point; readonly filtered: number } | undefined = undefined;

  constructor(
    feed: Feed,
    trail: Log | FilteredFeed,
    segment: Segment,
    start: Start,
    policy: Policy,
    flow: Flow,
    readonly reader: Reader,
  ) {
    super(
      feed,
      trail,
      segment,
      trail.filtered ? segment.start : segment.start + (start.offset - segment.offset),
      policy,
      flow,
    );
    this.filteredBefore = feed.log.sequenceAt(start.offset) - this.count;
    if (start.snapshot) this.startSnapshot(start.snapshot === 'empty');
  }

  get cursors(): readonly Cursor[] {
    return [this];
  }

  get flowing(): boolean {
    return this.flow === 'flowing';
  }

  get held(): boolean {
    return this.flow === 'held';
  }

  /** Changes and snapshot rows that wait. */
  get lag(): number {
    return (this.closed ? 0 : this.trail.count - this.count) + (this.backlog?.rows ?? 0);
  }

  /** All that it would never give if it ended now, and has not reported. */
  get undelivered(): number {
    const { backlog } = this;
    const [stock] = backlog?.stocks ?? [];
    return (
      this.lag + (backlog?.missed ?? 0) + (stock instanceof SnapshotReader ? stock.count() - stock.rows : 0)
    );
  }

  get filtered(): number {
    return this.closed?.filtered ?? this.trail.frontier.sequence - this.trail.count - this.filteredBefore;
  }

  get point(): Point {
    return this.backlog?.point ?? this.closed?.point ?? this.parkedAt ?? this.mark.point;
  }

  get position(): string {
    return this.feed.changes.positionAfter(this.point);
  }

  /** The log's offset before which everything has been given out. */
  get passed(): number {
    return this.backlog ? this.backlog.passed : this.closed ? Infinity : this.offset;
  }

  get caughtUp(): boolean {
    return !this.backlog && this.at === this.segment.end && !this.advance();
  }

  get idle(): boolean {
    if (this.at < this.stop) return false;
    if (this.flow !== 'flowing') return !this.closed || !this.backlog;
    return this.policy.throttled ? !this.backlog?.released : this.caughtUp;
  }

  /** Grows whenever the subscriber takes anything. */
  get progress(): number {
    return this.delivered + this.signals + (this.trail.filtered ? this.trail.expressed : 0);
  }

  /** Whether changes can be read from `at` to `stop` as things stand. */
  get ready(): boolean {
    return this.at < this.stop && (this.lookAgainAt < 0 || this.trail.count <= this.lookAgainAt);
  }

  /** The commit time of what `seek` has found. Anything but a live change comes before all times. */
  get time(): number {
    return this.backlog ? this.backlog.time : this.segment.timestamp;
  }

  moved(): void {
    this.feed.moved();
  }

  /** Counts changes that were delivered without ever being on its trail. */
  countDelivered(changes: number): void {
    this.delivered += changes;
    this.filteredBefore += changes;
  }

  /**
   * Opens a cursor that reads another feed as this one does its own, and takes over its counts. This one is closed.
   * With `keep`, the new one first gives what this one owed.
   */
  reopenOn(feed: Feed, start: Start, keep = false): Cursor {
    const { trail, policy, flow, reader, backlog } = this;
    if (trail.filtered) trail.countExpressed();
    this.close(false);
    this.feed.remove(this);
    const next = feed.open(
      { policy, filter: trail.filtered ? trail.filter : undefined, start },
      flow,
      reader,
    );
    const { delivered, signals, dropped, folded } = this;
    next.filteredBefore -= this.filtered;
    if (keep) next.backlog = backlog;
    return Object.assign(next, { delivered, signals, dropped, folded });
  }

  filterOut(): void {
    this.filteredBefore--;
  }

  /** Takes in all that has been written. */
  sync(): void {
    if (this.trail.filtered && !this.closed) {
      this.feed.router?.catchUp();
      this.trail.countExpressed();
    }
    this.shed();
  }

  /** As `sync`, and makes `lag` the number of changes that will be delivered. */
  reckon(): void {
    this.sync();
    if (this.drops && this.conflates) this.fold(Infinity);
  }

  setFlow(flow: Flow): void {
    this.reckon();
    if (this.closed) return;
    if (this.trail.filtered) this.trail.endExpress();
    if (!this.drops) {
      this.sparedCount = this.trail.count;
      this.sparedBytes = this.trail.bytes;
    }
    this.flow = flow;
    this.stop = 0;
    this.feed.watchOver(this);
  }

  /** Leaves its trail. With `keep`, what was waiting can still be read. */
  close(keep: boolean): void {
    if (this.trail.filtered && !this.closed) this.trail.endExpress();
    const { delivered } = this;
    const rest = new Backlog();
    if (keep && this.closed) return;
    if (keep && this.policy.throttled) this.startRound();
    while (keep && !this.idle) {
      const from = { point: this.point, offset: 0 };
      // A snapshot may be long to search, so it is handed on as it is.
      const { backlog } = this;
      if (backlog?.next instanceof SnapshotReader) {
        rest.add(backlog.next, from);
        backlog.shift();
        if (backlog.empty) this.backlog = undefined;
        continue;
      }
      const entry = this.take(Infinity);
      if (entry && isRun(entry)) rest.add(entry, from);
      else if (entry) rest.addSignal(entry, from, false);
    }
    this.closed = { point: this.point, filtered: this.filtered };
    this.delivered = delivered;
    this.backlog = rest.empty ? undefined : rest;
    this.flow = 'closed';
    // Whoever keeps the subscription must not keep the log alive with it.
    this.segment = new Segment('changes', NO_ROWS, 0, 0, 0, Infinity, 0, 0);
    this.at = this.stop = 0;
  }

  /** Gives a closed cursor one last event, if it takes `lagged` ones. */
  reportLast(missed: number): void {
    if (missed === 0 || !this.wants(EVENT_BITS.lagged)) return;
    const from = { point: this.point, offset: 0 };
    this.owed.addSignal({ type: 'lagged', topic: this.feed.changes.topic, missed }, from);
  }

  /** Lets a throttled cursor give all that waits now, and answers whether that is anything. */
  startRound(): boolean {
    this.shed();
    if (!this.flowing) return false;
    if (this.conflates) this.fold(Infinity);
    else this.keep(Infinity, Infinity);
    this.backlog?.release();
    return this.seek() || !this.idle;
  }

  next(): ChangeEvent | undefined {
    if (!this.ready && !this.seek()) return undefined;
    if (this.at < this.stop) {
      this.delivered++;
      return this.feed.changes.live(this.segment, this.at++);
    }
    return this.nextOwed();
  }

  /** The event that `seek` has just found, if that is not on the trail. */
  nextOwed(): ChangeEvent {
    const entry = this.takeOwed(1);
    return isRun(entry) ? this.feed.changes.at(entry, entry.start) : entry;
  }

  take(max: number): Run | Signal | undefined {
    return this.seek() ? this.takeFound(max) : undefined;
  }

  /** Takes what `seek` has just found. */
  takeFound(max: number): Run | Signal {
    if (this.at >= this.stop) return this.takeOwed(max);
    const run = sliceRun(this.segment, this.at, Math.min(this.stop, this.at + max));
    this.delivered += run.end - run.start;
    this.at = run.end;
    return run;
  }

  pack(entries: readonly (Run | Signal)[], length: number, zeroCopy: boolean): Batch {
    const { batches, changes } = this.feed;
    const { schema } = changes;
    return new Batch(
      batches,
      zeroCopy ? entries : ownEntries(schema.changes, entries, schema.rows),
      length,
      this.point,
    );
  }

  /**
   * Answers whether an event can be taken. Where live changes come next, it sets `stop` past them. A cursor that
   * finds none, yet is not idle, is searching a snapshot and needs another turn.
   */
  seek(): boolean {
    const { throttled, overflow } = this.policy;
    this.stop = 0;
    if (overflow === 'block' && !throttled && this.flow === 'flowing' && !this.backlog) {
      // The usual case, which a filtered feed has for almost every change.
      if (!this.advance()) return false;
      if (this.segment.kind === 'changes') {
        this.stop = this.segment.end;
        this.lookAgainAt = -1;
        return true;
      }
    }
    for (;;) {
      if (this.flow === 'closed') return this.seekLeftover();
      if (this.flow !== 'flowing') return false;
      this.shed();
      if (!throttled && this.conflates && !this.isAlone()) this.fold(Infinity);
      const { backlog } = this;
      if (this.closed) continue;
      if (throttled && !backlog?.released) return false;
      if (backlog) {
        const { next } = backlog;
        if (this.seekOwed(backlog)) return true;
        if (this.backlog?.next === next) return false;
      } else if (!this.advance()) return false;
      else if (this.seekOnTrail()) return true;
    }
  }

  protected disconnect(): void {
    this.reader.disconnect?.(this);
  }

  /** Whether one change at most waits, and can go out unfolded. */
  private isAlone(): boolean {
    const wantsAll = (this.policy.interest & CHANGES) === CHANGES;
    return !this.backlog && wantsAll && this.trail.count - this.count <= 1;
  }

  private seekLeftover(): boolean {
    while (this.backlog && !this.backlog.prepare()) if (this.backlog.empty) this.backlog = undefined;
    return this.backlog !== undefined;
  }

  private seekOwed(backlog: Backlog): boolean {
    const { signal } = backlog;
    if (signal?.type === 'reset') this.reload(backlog);
    else if (signal?.type === 'lagged' && !this.wants(EVENT_BITS.lagged)) {
      this.takeOwed(1);
      this.reader.missed?.(this, signal.missed);
    } else if (backlog.prepare()) return true;
    else if (backlog.empty) this.backlog = undefined;
    return false;
  }

  private seekOnTrail(): boolean {
    const { segment, policy } = this;
    if (segment.kind === 'loaded') this.passLoad();
    else if (segment.kind === 'watermark') this.passWatermark();
    else {
      const { sample } = policy;
      const unsampled = sample === 1 ? 0 : sample - 1 - ((this.count - this.origin) % sample);
      if (unsampled > 0) {
        this.drop(unsampled);
        return false;
      }
      this.stop = sample === 1 ? segment.end : this.at + 1;
      if (!this.drops) this.lookAgainAt = -1;
      else if (policy.overflow === 'conflate') this.lookAgainAt = this.trail.count;
      else this.lookAgainAt = Math.max(this.count, this.sparedCount) + this.allowance;
      return true;
    }
    return false;
  }

  private takeOwed(max: number): Run | Signal {
    const backlog = this.backlog as Backlog;
    const entry = backlog.take(max);
    if (backlog.empty) this.backlog = undefined;
    if (isRun(entry)) this.delivered += rowsIn(entry);
    else this.signals++;
    return entry;
  }

  /** A new snapshot takes the place of all that waits. */
  private reload(backlog: Backlog): void {
    const { feed } = this;
    if (this.trail.filtered) feed.router?.catchUp();
    const from = { point: 'snapshot' as const, offset: this.passed };
    const { lag } = this;
    // An append-only topic's snapshot is only its last rows, so it may not have all that it replaces.
    const heldAfter = feed.changes.schema.keyed ? -1 : (feed.snapshot().runs.at(0)?.sequence ?? Infinity);
    let lost = heldAfter < 0 ? 0 : backlog.keptRows;
    this.backlog = undefined;
    this.pass(Infinity, ({ kind, sequence, start: first }, start, end) => {
      if (kind === 'changes') lost += Math.max(0, Math.min(end, first + (heldAfter - sequence)) - start);
    });
    this.folded += lag - lost;
    this.dropped += lost;
    const missed = backlog.missed + lost;
    if (missed > 0) this.owed.addSignal({ type: 'lagged', topic: this.feed.changes.topic, missed }, from);
    this.startSnapshot(false, from.offset);
    if (this.policy.throttled) this.owed.release();
  }

  private startSnapshot(empty: boolean, passed = -1): void {
    const { feed, trail, reader } = this;
    const { topic } = feed.changes;
    const { watermark } = feed.log;
    const wanted = (...signals: Signal[]): Signal[] =>
      signals.filter(({ type }) => this.wants(EVENT_BITS[type]));
    const closing = wanted({ type: 'ready', topic });
    if (!empty && watermark > -Infinity)
      closing.push(...wanted({ type: 'watermark', topic, timestamp: watermark }));
    const filter = trail.filtered ? trail.filter : undefined;
    const snapshot = empty || !this.wants(EVENT_BITS.snapshot) ? NO_SNAPSHOT : feed.snapshot(filter);
    const stock = new SnapshotReader(
      snapshot,
      wanted({ type: 'reset', topic }),
      closing,
      filter && {
        select: feed.selector.join(filter),
        onFailure: (error, rows) => reader.filterFailed?.(this, error, rows),
        scheduler: feed.scheduler,
      },
    );
    if (!stock.done) this.owed.add(stock, { point: this.mark.point, offset: passed });
  }
}
