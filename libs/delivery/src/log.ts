import {
  COMMIT_END,
  KIND_MASK,
  sliceRun,
  WATERMARK_BYTES,
  type Chunk,
  type Layout,
  type Point,
  type Rows,
  type Run,
} from '../../data/src/index.js';
import { NO_ROWS, relocate, Segment, type SegmentKind, type Trail, type Walker } from './segment.js';

export interface LogBounds {
  readonly capacity: number;
  readonly maxBytes: number;
}

/** A log's totals at some moment. */
export type LogTotals = Pick<
  Log,
  'sequence' | 'offset' | 'timestamp' | 'watermark' | 'loadedAt' | 'loadedTo'
>;

// A chunk is freed whole, so these bound how far a log overshoots what it must hold.
export const CHUNK_ROWS = 8192;
const CHUNK_BYTES = 2 ** 20;

/**
 * A topic's recent history. Rows are copied in once and never change, so every reader shares them. It keeps the
 * last `capacity` changes or `maxBytes`, and whatever older a cursor still needs.
 */
export class Log implements Trail {
  readonly unshared = false;
  readonly filtered = false;
  /** Totals since the start. `offset` counts changes, loaded rows and watermarks. */
  sequence = 0;
  offset = 0;
  bytes = 0;
  timestamp = 0;
  watermark = -Infinity;
  /** The sequence and the offset at the end of the last silent commit. */
  loadedAt = -1;
  loadedTo = 0;
  tail: Segment;
  /** The chunk being filled. Small commits share it. */
  chunk = NO_ROWS;
  private used = 0;
  private room = 0;
  /** The kinds of the chunk before, up to its last row. */
  private lastKinds = NO_ROWS[0];
  /** The value of `bytes` at which the chunk counts as full. */
  private fullAt = 0;
  private segments: Segment[];
  private lent?: Segment;
  /** The commit time of the last change that has been let go. */
  private forgottenAt = -Infinity;

  constructor(
    private readonly layout: Layout,
    private readonly bounds: LogBounds,
    before: Partial<LogTotals> = {},
  ) {
    const {
      sequence = 0,
      offset = 0,
      timestamp = 0,
      watermark = -Infinity,
      loadedAt = -1,
      loadedTo = 0,
    } = before;
    Object.assign(this, { sequence, offset, timestamp, watermark, loadedAt, loadedTo });
    if (sequence > 0) this.forgottenAt = timestamp;
    this.tail = new Segment('changes', NO_ROWS, 0, timestamp, sequence, offset, sequence, 0);
    this.segments = [this.tail];
  }

  get count(): number {
    return this.sequence;
  }

  get frontier(): this {
    return this;
  }

  get head(): Segment {
    return this.segments[0];
  }

  /** What lies before this offset has been let go. */
  get firstOffset(): number {
    return this.segments[0].offset;
  }

  /** The earliest sequence after which a subscriber can start. */
  get earliest(): number {
    return Math.max(this.segments[0].sequence, this.sequence - this.bounds.capacity);
  }

  pointAt(sequence: number, offset: number): Point {
    return sequence === this.loadedAt && offset >= this.loadedTo ? `${sequence}+${this.loadedTo}` : sequence;
  }

  // These search from the end, which costs less than reading from what they find.

  segmentAt(offset: number): Segment {
    return this.segments.findLast((segment) => segment.offset <= offset) as Segment;
  }

  sequenceAt(offset: number): number {
    const segment = this.segmentAt(offset);
    return segment.sequence + (segment.kind === 'changes' ? offset - segment.offset : 0);
  }

  /** The offset just after a change, from `earliest` on. */
  offsetAfter(sequence: number): number {
    const segment = this.segments.findLast((each) => each.sequence < sequence);
    return segment ? segment.offset + (sequence - segment.sequence) : this.firstOffset;
  }

  /** The sequence of the last change before this time, or -1 if it cannot be known any more. */
  sequenceBefore(time: number): number {
    const segment = this.segments.findLast(({ kind, timestamp }) => kind === 'changes' && timestamp < time);
    if (segment) return segment.sequence + (segment.end - segment.start);
    return this.forgottenAt < time ? this.segments[0].sequence : -1;
  }

  /** The index in `chunk` at which the next row is to be written. Read `chunk` after calling this. */
  claim(wanted = 1): number {
    if (this.used === this.room || this.bytes >= this.fullAt) {
      if (this.used > 0) this.lastKinds = this.chunk[0].subarray(0, this.used);
      this.room = Math.min(CHUNK_ROWS, Math.max(16, wanted, this.used * 2));
      this.chunk = this.layout.allocate(this.room);
      this.used = 0;
      this.fullAt = this.bytes + CHUNK_BYTES;
    }
    return this.used;
  }

  /** Makes claimed rows visible. */
  publish(count: number, bytes: number, time: number, kind: 'changes' | 'loaded' = 'changes'): void {
    let { tail } = this;
    if (time > this.timestamp || tail.chunk !== this.chunk || tail.kind !== kind) {
      if (time > this.timestamp) this.timestamp = time;
      tail = this.open(kind, this.chunk, this.used, this.timestamp);
    }
    this.used += count;
    this.grow(tail, count, bytes);
  }

  /** `layout` has the lanes that `rows` brings. */
  append(
    layout: Layout,
    { chunk, start, end, bytes }: Rows,
    time: number,
    kind?: 'changes' | 'loaded',
  ): void {
    const rowBytes = bytes / (end - start);
    for (let at = start; at < end;) {
      const wanted = Math.min(end - at, Math.ceil(CHUNK_BYTES / rowBytes));
      const index = this.claim(wanted);
      const count = Math.min(wanted, this.room - index);
      layout.copy(chunk, at, count, this.chunk, index);
      this.publish(count, Math.ceil(count * rowBytes), time, kind);
      at += count;
    }
  }

  /** Appends rows that another log holds, where they lie. */
  share({ chunk, start, end, bytes }: Rows, time: number, kind: 'changes' | 'loaded'): void {
    const { tail } = this;
    const follows =
      tail.chunk === chunk && tail.end === start && tail.kind === kind && time <= this.timestamp;
    this.timestamp = Math.max(this.timestamp, time);
    this.grow(follows ? tail : this.open(kind, chunk, start, this.timestamp), end - start, bytes);
  }

  /** Counts something that the last change keeps alive towards the bounds in bytes. */
  charge(bytes: number): void {
    this.grow(this.tail, 0, bytes);
  }

  /** Sets or clears the mark on the last row. */
  markCommitEnd(ends: boolean): void {
    const kinds = this.used > 0 ? this.chunk[0] : this.lastKinds;
    const last = (this.used || kinds.length) - 1;
    if (last >= 0) kinds[last] = (kinds[last] & KIND_MASK) | (ends ? COMMIT_END : 0);
  }

  appendWatermark(time: number): void {
    if (time <= this.watermark) return;
    this.watermark = time;
    this.grow(this.open('watermark', NO_ROWS, 0, time), 1, WATERMARK_BYTES);
  }

  /** Appends rows where they lie, uncopied. `keepLoan` or `forget` must follow before they are written over. */
  borrow({ chunk, start, end, bytes }: Rows, time: number): void {
    this.timestamp = Math.max(this.timestamp, time);
    this.lent = this.open('changes', chunk, start, this.timestamp);
    this.grow(this.lent, end - start, bytes);
  }

  keepLoan(walkers: Iterable<Walker>): void {
    if (this.lent) relocate(this.layout, [this.lent], walkers);
    this.lent = undefined;
  }

  /** Ends a loan that every cursor has passed. What came before goes too, since a log has no holes. */
  forget(): void {
    const { lent } = this;
    if (!lent) return;
    // Cursors still stand at its end, so it stays, empty.
    lent.chunk = NO_ROWS;
    lent.start = lent.end;
    lent.sequence = lent.count = this.sequence;
    lent.offset = this.offset;
    this.forgottenAt = lent.timestamp;
    this.segments = [lent];
    this.lent = undefined;
  }

  /** Whether enough lies beyond the bounds to be worth a look at the cursors. */
  get overfull(): boolean {
    const [oldest] = this.segments;
    return (
      this.sequence - oldest.sequence > this.bounds.capacity + CHUNK_ROWS ||
      this.bytes - oldest.bytesBefore > this.bounds.maxBytes
    );
  }

  /** Drops what lies beyond the bounds, short of the offset `needed`. */
  evict(needed: number): void {
    const { segments, bounds } = this;
    let count = 0;
    for (
      let [segment] = segments;
      segment.next && segment.next.offset <= needed;
      segment = segments[++count]
    ) {
      // Watermarks and silent commits take no change's place.
      const later =
        segment.kind === 'changes' && segment.end > segment.start
          ? this.sequence - segment.next.sequence
          : this.offset - segment.next.offset;
      if (later < bounds.capacity && this.bytes - segment.bytesBefore <= bounds.maxBytes) break;
      if (segment.kind === 'changes' && segment.chunk !== NO_ROWS) this.forgottenAt = segment.timestamp;
      segment.next = undefined;
    }
    segments.splice(0, count);
  }

  /** The rows within the bounds, oldest first: an append-only topic's snapshot. */
  held(): Run[] {
    const runs: Run[] = [];
    let left = this.bounds.capacity;
    for (let n = this.segments.length - 1; n >= 0 && left > 0; n--) {
      const segment = this.segments[n];
      if (this.bytes - segment.bytesBefore > this.bounds.maxBytes && runs.length > 0) break;
      if (segment.chunk === NO_ROWS) continue;
      const start = Math.max(segment.start, segment.end - left);
      runs.push(sliceRun(segment, start, segment.end, true));
      left -= segment.end - start;
    }
    return runs.reverse();
  }

  private open(kind: SegmentKind, chunk: Chunk, start: number, timestamp: number): Segment {
    const { tail, sequence, offset, bytes } = this;
    this.tail = tail.next = new Segment(kind, chunk, start, timestamp, sequence, offset, sequence, bytes);
    this.segments.push(this.tail);
    return this.tail;
  }

  private grow(segment: Segment, count: number, bytes: number): void {
    segment.end += count;
    segment.bytes += bytes;
    if (segment.kind === 'changes') this.sequence += count;
    this.offset += count;
    this.bytes += bytes;
    if (segment.kind !== 'loaded') return;
    this.loadedAt = this.sequence;
    this.loadedTo = this.offset;
  }
}
