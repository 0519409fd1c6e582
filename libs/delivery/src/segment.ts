import type { Chunk, Layout, Run } from '../../data/src/index.js';

/** `loaded` rows came in a silent commit, and have no sequences. */
export type SegmentKind = 'changes' | 'loaded' | 'watermark';

export const NO_ROWS: Chunk = [new Uint8Array(0)];

/** One stretch of a trail. Only the last one grows. A watermark is a segment of length 1 with no rows. */
export class Segment implements Run {
  end: number;
  bytes = 0;
  next: Segment | undefined = undefined;

  constructor(
    public kind: SegmentKind,
    public chunk: Chunk,
    public start: number,
    public timestamp: number,
    /** The log's totals before this segment. `offset` counts changes, loaded rows and watermarks. */
    public sequence: number,
    public offset: number,
    /** The trail's totals before this segment. `count` is of changes. */
    public count: number,
    public bytesBefore: number,
  ) {
    this.end = start;
  }

  /** Makes a last segment that nobody needs any more into a new one. */
  reset(
    kind: SegmentKind,
    chunk: Chunk,
    start: number,
    timestamp: number,
    sequence: number,
    offset: number,
    count: number,
    bytesBefore: number,
  ): void {
    this.kind = kind;
    this.chunk = chunk;
    this.start = this.end = start;
    this.timestamp = timestamp;
    this.sequence = sequence;
    this.offset = offset;
    this.count = count;
    this.bytesBefore = bytesBefore;
    this.bytes = 0;
  }

  get snapshot(): boolean {
    return false;
  }

  get ordinal(): number | undefined {
    return this.kind === 'loaded' ? this.offset : undefined;
  }
}

/** Segments in order: a log, or the part of one that passes a filter. */
export interface Trail {
  readonly tail: Segment;
  readonly count: number;
  readonly bytes: number;
  /** How far into the log it is known. */
  readonly frontier: { readonly sequence: number; readonly offset: number };
  /** Whether a segment is of no more use once a walker has left it. */
  readonly unshared: boolean;
}

/** As the `max` of `pass`: the rest of one segment, whatever it holds. */
export const NEXT_SEGMENT = -1;

/** A place on a trail. */
export class Walker<T extends Trail = Trail> {
  /** Rows from `at` to here can be read without a second look. Whatever moves the walker resets it. */
  stop = 0;

  constructor(
    readonly trail: T,
    public segment: Segment,
    public at: number,
  ) {}

  /** The trail's changes before this place. */
  get count(): number {
    const { segment } = this;
    return segment.kind === 'changes' ? segment.count + (this.at - segment.start) : segment.count;
  }

  /** The trail's bytes before this place, taking a segment's rows to be of one size. */
  get bytes(): number {
    const { start, end, bytes, bytesBefore } = this.segment;
    return this.at === end ? bytesBefore + bytes : bytesBefore + (bytes * (this.at - start)) / (end - start);
  }

  /** The log's sequence just before whatever comes next. */
  get sequence(): number {
    if (!this.advance()) return this.trail.frontier.sequence;
    const { kind, sequence, start } = this.segment;
    return kind === 'changes' ? sequence + (this.at - start) : sequence;
  }

  /** The log's offset of whatever comes next. */
  get offset(): number {
    return this.advance() ? this.segment.offset + (this.at - this.segment.start) : this.trail.frontier.offset;
  }

  /** Leaves the segments that it has finished, and answers whether anything lies ahead. */
  advance(): boolean {
    while (this.at === this.segment.end) {
      const { segment } = this;
      const { next } = segment;
      if (!next) return false;
      // A dead segment in the old generation would keep all those after it alive through every scavenge.
      if (this.trail.unshared) segment.next = undefined;
      this.segment = next;
      this.at = next.start;
      this.stop = 0;
    }
    return true;
  }

  /** Moves over up to `max` changes and what lies among them, and shows `visit` each stretch. */
  pass(max: number, visit: (segment: Segment, start: number, end: number) => void): void {
    this.stop = 0;
    for (let left = max === NEXT_SEGMENT ? Infinity : max; left > 0 && this.advance();) {
      const { segment, at } = this;
      const end = segment.kind === 'changes' ? Math.min(segment.end, at + left) : segment.end;
      if (segment.kind === 'changes') left -= end - at;
      this.at = end;
      visit(segment, at, end);
      if (max === NEXT_SEGMENT) return;
    }
  }
}

/** Copies the segments' rows into one new chunk, so that they let go of theirs. Those who stand on them move along. */
export function relocate(layout: Layout, segments: readonly Segment[], walkers: Iterable<Walker>): Chunk {
  const places = Array.from(walkers, (walker) => ({ walker, nth: walker.at - walker.segment.start }));
  const chunk = layout.allocate(segments.reduce((sum, { start, end }) => sum + end - start, 0));
  let used = 0;
  for (const segment of segments) {
    const rows = segment.end - segment.start;
    layout.copy(segment.chunk, segment.start, rows, chunk, used);
    segment.chunk = chunk;
    segment.start = used;
    segment.end = used += rows;
  }
  for (const { walker, nth } of places) {
    walker.at = walker.segment.start + nth;
    walker.stop = 0;
  }
  return chunk;
}
