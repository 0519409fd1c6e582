import {
  COMMIT_END,
  KIND_MASK,
  sliceRun,
  WATERMARK_BYTES,
  type Chunk,
  type Layout,
  type Rows,
  type Run,
} from '../../data/src/index.js';

/** `loaded` rows came in a silent commit, and have no sequences. */
export type SegmentKind = 'changes' | 'loaded' | 'watermark';

/** One stretch of a log. Only the last one grows. A watermark is a segment of length 1 with no rows. */
export class Segment implements Run {
  readonly snapshot = false;
  readonly ordinal: number | undefined;
  end: number;
  bytes = 0;

  constructor(
    readonly kind: SegmentKind,
    readonly number: number,
    public chunk: Chunk,
    readonly start: number,
    readonly timestamp: number,
    /** The log's totals before this segment. */
    readonly sequence: number,
    readonly offset: number,
    readonly bytesBefore: number,
  ) {
    this.end = start;
    this.ordinal = kind === 'loaded' ? offset : undefined;
  }
}

export interface LogBounds {
  readonly capacity: number;
  readonly maxBytes: number;
}

// A chunk is freed whole, so these bound how far a log overshoots what it must hold.
const CHUNK_ROWS = 8192;
const CHUNK_BYTES = 2 ** 20;
const NO_ROWS: Chunk = [new Uint8Array(0)];

/**
 * A topic's recent history. Rows are copied in once and never change, so every reader shares them. It keeps the
 * last `capacity` changes or `maxBytes`, and whatever older a cursor still needs.
 */
export class Log {
  /** Totals since the start. `offset` counts changes, loaded rows and watermarks. */
  sequence: number;
  offset = 0;
  bytes = 0;
  timestamp = 0;
  watermark = -Infinity;
  tail: Segment;
  /** The chunk being filled. Small commits share it. */
  chunk = NO_ROWS;
  private used = 0;
  private room = 0;
  /** The value of `bytes` at which the chunk counts as full. */
  private fullAt = 0;
  private segments: Segment[];
  private lent?: Segment;

  constructor(
    private readonly layout: Layout,
    private readonly bounds: LogBounds,
    sequence = 0,
  ) {
    this.sequence = sequence;
    this.tail = new Segment('changes', 0, NO_ROWS, 0, 0, sequence, 0, 0);
    this.segments = [this.tail];
  }

  after(segment: Segment): Segment | undefined {
    return segment === this.tail ? undefined : this.segments[segment.number + 1 - this.segments[0].number];
  }

  /** The index in `chunk` at which the next row is to be written. Read `chunk` after calling this. */
  claim(wanted = 1): number {
    if (this.used === this.room || this.bytes >= this.fullAt) {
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
      this.publish(count, count * rowBytes, time, kind);
      at += count;
    }
  }

  /** Sets or clears the mark on the last row. */
  markCommitEnd(ends: boolean): void {
    if (this.used === 0) return;
    const kinds = this.chunk[0];
    kinds[this.used - 1] = (kinds[this.used - 1] & KIND_MASK) | (ends ? COMMIT_END : 0);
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

  keepLoan(): void {
    const { lent } = this;
    if (!lent) return;
    const copy = this.layout.allocate(lent.end);
    this.layout.copy(lent.chunk, lent.start, lent.end - lent.start, copy, lent.start);
    lent.chunk = copy;
    this.lent = undefined;
  }

  /** Ends a loan that every cursor has passed. What came before goes too, since a log has no holes. */
  forget(): void {
    if (!this.lent) return;
    // Cursors still stand at its end, so it stays, empty.
    this.lent.chunk = NO_ROWS;
    this.segments = [this.lent];
    this.lent = undefined;
  }

  /** Whether enough lies beyond the bounds to be worth a look at the cursors. */
  get overfull(): boolean {
    const [oldest] = this.segments;
    return (
      this.offset - oldest.offset > this.bounds.capacity + CHUNK_ROWS ||
      this.bytes - oldest.bytesBefore > this.bounds.maxBytes
    );
  }

  /** Drops what lies beyond the bounds, short of the segment numbered `needed`. */
  evict(needed: number): void {
    const { segments, bounds } = this;
    let count = 0;
    while (segments[count].number < needed) {
      const beyond =
        this.offset - segments[count + 1].offset >= bounds.capacity ||
        this.bytes - segments[count].bytesBefore > bounds.maxBytes;
      if (!beyond) break;
      count++;
    }
    segments.splice(0, count);
  }

  /** The rows within the bounds, oldest first: an append-only topic's snapshot. */
  held(): Run[] {
    this.keepLoan();
    const runs: Run[] = [];
    const oldest = this.offset - this.bounds.capacity;
    for (const segment of this.segments) {
      const start = segment.start + Math.max(0, oldest - segment.offset);
      const beyond = this.bytes - segment.bytesBefore > this.bounds.maxBytes && segment !== this.tail;
      if (segment.chunk !== NO_ROWS && start < segment.end && !beyond) {
        runs.push(sliceRun(segment, start, segment.end, true));
      }
    }
    return runs;
  }

  private open(kind: SegmentKind, chunk: Chunk, start: number, timestamp: number): Segment {
    const { tail, sequence, offset, bytes } = this;
    this.tail = new Segment(kind, tail.number + 1, chunk, start, timestamp, sequence, offset, bytes);
    this.segments.push(this.tail);
    return this.tail;
  }

  private grow(segment: Segment, count: number, bytes: number): void {
    segment.end += count;
    segment.bytes += bytes;
    if (segment.kind === 'changes') this.sequence += count;
    this.offset += count;
    this.bytes += bytes;
  }
}
