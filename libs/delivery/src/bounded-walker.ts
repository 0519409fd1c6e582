import { ownEntries, rowsIn, sliceRun, type Chunk, type Layout, type Run } from '../../data/src/index.js';
import { Backlog, type Mark } from './backlog.js';
import { Conflater, type ConflationCounts } from './conflater.js';
import type { Feed } from './feed.js';
import { EVENT_BITS, LOADED_ROWS, RELOADS, RESUMES, type Interest } from './interest.js';
import type { Flow, Overflow, Policy } from './policy.js';
import { NEXT_SEGMENT, Walker, type Segment, type Trail } from './segment.js';
import { SnapshotReader } from './snapshot.js';

/** The share of its bound at which a subscriber counts as far behind. */
const FAR_BEHIND = 0.8;

/** The same runs, with those copied that would keep a chunk alive for less than a quarter of its rows. */
function compact(layout: Layout, runs: readonly Run[]): Run[] {
  const used = new Map<Chunk, number>();
  for (const run of runs) used.set(run.chunk, (used.get(run.chunk) ?? 0) + rowsIn(run));
  const isSparse = ({ chunk }: Run): boolean => (used.get(chunk) ?? 0) * 4 < chunk[0].length;
  const copies = ownEntries(layout, runs.filter(isSparse)).reverse();
  return runs.map((run) => (isSparse(run) ? (copies.pop() as Run) : run));
}

/**
 * The half of a cursor that keeps it within its bounds. Overflow is dealt with late, before each read and now and
 * then as the log grows. The result is as if it were done at each write, because only a read makes room.
 */
export abstract class BoundedWalker<T extends Trail> extends Walker<T> implements ConflationCounts {
  dropped = 0;
  folded = 0;
  protected backlog: Backlog | undefined = undefined;
  /** What waited at the start, or when it ceased to block, does not count as falling behind. */
  protected sparedCount = this.trail.count;
  protected sparedBytes = this.trail.bytes;

  constructor(
    readonly feed: Feed,
    trail: T,
    segment: Segment,
    at: number,
    readonly policy: Policy,
    protected flow: Flow,
  ) {
    super(trail, segment, at);
  }

  abstract filterOut(): void;
  protected abstract disconnect(): void;

  /** The changes that count against `allowance`. */
  get behind(): number {
    return this.trail.count - this.count + (this.backlog?.keptRows ?? 0);
  }

  get bytesBehind(): number {
    return this.trail.bytes - this.bytes + (this.backlog?.keptBytes ?? 0);
  }

  /** How far it may fall behind. */
  get allowance(): number {
    const { bufferSize, overflow } = this.policy;
    return overflow === 'block' && this.drops
      ? Math.max(bufferSize, this.feed.settings.capacity)
      : bufferSize;
  }

  get inSnapshot(): boolean {
    return this.backlog?.stocks[0] instanceof SnapshotReader;
  }

  get farBehind(): boolean {
    return this.flow !== 'held' && this.flow !== 'closed' && this.behind >= this.allowance * FAR_BEHIND;
  }

  /** How many more changes may come, if it reads none, before it is far behind or must be disconnected. */
  get headroom(): number {
    const { allowance, behind } = this;
    if (behind < allowance * FAR_BEHIND) return Math.ceil(allowance * FAR_BEHIND) - behind;
    return this.policy.overflow === 'disconnect' ? Math.max(1, allowance + 1 - behind) : allowance;
  }

  rowRoom(): number {
    return this.flow === 'flowing' && !this.drops ? this.policy.bufferSize - this.behind : Infinity;
  }

  byteRoom(): number {
    if (this.drops || this.flow === 'closed') return Infinity;
    return this.feed.settings.maxBytes - this.bytesBehind;
  }

  /** Applies its strategy, if it is too far behind. It may be called within a write, so it runs no user's code. */
  shed(): void {
    if (!this.drops) return;
    const { trail, backlog, allowance, overflow } = this;
    const { maxBytes } = this.feed.settings;
    const kept = overflow === 'drop-newest' || overflow === 'disconnect' ? backlog : undefined;
    const room = allowance - (kept?.keptRows ?? 0);
    const byteRoom = maxBytes - (kept?.keptBytes ?? 0);
    const overrun =
      trail.count - Math.max(this.count, this.sparedCount) > Math.max(0, room) ||
      trail.bytes - Math.max(this.bytes, this.sparedBytes) > Math.max(0, byteRoom);
    if (!overrun) return;
    if (overflow === 'disconnect') return this.disconnect();
    if (overflow === 'drop-newest') {
      this.keep(Math.max(0, room), byteRoom);
      return this.drop(Infinity);
    }
    const pass = (max: number): void => (overflow === 'conflate' ? this.fold(max) : this.drop(max));
    pass(Math.max(0, trail.count - this.count - allowance));
    // The last segment stays, however large.
    while (trail.bytes - this.bytes > maxBytes && this.advance() && this.segment.next) pass(NEXT_SEGMENT);
  }

  protected get drops(): boolean {
    return this.flow === 'paused' || (this.flow === 'flowing' && this.policy.overflow !== 'block');
  }

  /** Whether each read folds all that waits. One that was overrun in its snapshot does so until it has caught up. */
  protected get conflates(): boolean {
    return this.policy.overflow === 'conflate' || (this.drops && this.backlog?.open instanceof Conflater);
  }

  get mark(): Mark {
    const { offset } = this;
    return { point: this.feed.log.pointAt(this.sequence, offset), offset };
  }

  protected get owed(): Backlog {
    return (this.backlog ??= new Backlog());
  }

  protected wants(bits: Interest): boolean {
    return (this.policy.interest & bits) !== 0;
  }

  /** Skips changes, and owes the subscriber their number. */
  protected drop(max: number): void {
    this.owe(max, (_segment, start, end, from) => this.miss(end - start, from));
  }

  /** Moves changes into the backlog, until it has `maxBytes` more. */
  protected keep(max: number, maxBytes: number): void {
    const { changes } = this.feed.changes.schema;
    this.feed.keepLoan();
    let bytesLeft = maxBytes;
    const kept: { run: Run; from: Mark; bytes: number }[] = [];
    const flush = (): void => {
      if (kept.length === 0) return;
      const owned = compact(
        changes,
        kept.map(({ run }) => run),
      );
      kept.splice(0).forEach(({ from, bytes }, n) => this.owed.add(owned[n], from, bytes));
    };
    const visit = (segment: Segment, start: number, end: number, from: Mark): void => {
      const rowBytes = segment.bytes / (segment.end - segment.start);
      const rows = Math.max(0, Math.min(end - start, Math.ceil(bytesLeft / rowBytes)));
      const run = sliceRun(segment, start, start + rows, segment.kind === 'loaded');
      if (rows > 0) kept.push({ run, from, bytes: rows * rowBytes });
      bytesLeft -= rows * rowBytes;
      if (start + rows === end) return;
      flush();
      const point = segment.kind === 'loaded' ? 'snapshot' : run.sequence + rows;
      this.miss(end - start - rows, { point, offset: from.offset + rows });
    };
    this.owe(max, visit, flush);
    flush();
  }

  protected fold(max: number): void {
    const fold = (segment: Segment, start: number, end: number, from: Mark): void => {
      let conflater = this.backlog?.open;
      if (!(conflater instanceof Conflater))
        this.owed.add((conflater = new Conflater(this.feed.rowOperations, this.policy.interest, this)), from);
      // The subscriber may hold any earlier version of the keys in the history that it resumes with.
      const sureFrom = this.wants(RESUMES) ? segment.start + (this.sparedCount - segment.count) : 0;
      (conflater as Conflater).fold(segment, start, end, sureFrom);
    };
    this.owe(max, fold, undefined, fold);
  }

  /** Passes a silent commit's rows, which matter only to one whose snapshot they have made out of date. */
  protected passLoad(): void {
    const from = this.mark;
    const { segment, at } = this;
    this.at = segment.end;
    if (this.wants(RELOADS)) this.oweReload(from);
    else if (this.wants(LOADED_ROWS)) this.owed.add(sliceRun(segment, at, segment.end, true), from);
  }

  protected passWatermark(): void {
    this.drop(NEXT_SEGMENT);
  }

  private get overflow(): Overflow {
    const { overflow } = this.policy;
    // Dropping would leave it on the wrong rows, and a new snapshot might be overrun again, for ever.
    return (this.inSnapshot && this.feed.changes.schema.keyed) || this.conflates
      ? 'conflate'
      : overflow === 'block'
        ? 'drop-oldest'
        : overflow;
  }

  /** Moves over up to `max` changes. It shows `rows` those that the subscriber wants, and owes it the signals. */
  private owe(max: number, rows: Visit, beforeSignal?: () => void, watermark?: Visit): void {
    const { log, changes } = this.feed;
    this.pass(max, (segment, start, end) => {
      const { kind, timestamp } = segment;
      const offset = segment.offset + (start - segment.start);
      const sequence = segment.sequence + (kind === 'changes' ? start - segment.start : 0);
      const from = { point: log.pointAt(sequence, offset), offset };
      if (kind === 'changes' || (kind === 'loaded' && this.wants(LOADED_ROWS)))
        return rows(segment, start, end, from);
      if (!this.wants(kind === 'loaded' ? RELOADS : EVENT_BITS.watermark)) return;
      beforeSignal?.();
      if (kind === 'loaded') this.oweReload(from);
      else if (watermark) watermark(segment, start, end, from);
      else this.owed.addSignal({ type: 'watermark', topic: changes.topic, timestamp }, from);
    });
  }

  /** In a backlog a bare `reset` stands for a snapshot that is still to be taken. */
  private oweReload(from: Mark): void {
    if (!this.backlog?.reloads) this.owed.addSignal({ type: 'reset', topic: this.feed.changes.topic }, from);
  }

  miss(missed: number, from: Mark): void {
    this.dropped += missed;
    this.owed.addSignal({ type: 'lagged', topic: this.feed.changes.topic, missed }, from);
  }
}

type Visit = (segment: Segment, start: number, end: number, from: Mark) => void;
