import type { Change, Chunk } from '../../data/src/index.js';
import type { Arguments, Equality, Filter, Program } from '../../sql/src/index.js';
import type { Cursor } from './cursor.js';
import type { Interest } from './interest.js';
import { NO_ROWS, Segment, type Trail } from './segment.js';

/** Hears what came of a call that was made for it. */
export interface ExpressReader {
  /** `offset` is the change's place in the log. */
  returned(result: unknown, change: Change, offset: number): void;
  threw(thrown: unknown, change: Change): void;
  /** Its calls may have become slow. */
  slowed(): void;
}

/**
 * The part of a log that passes one filter, shared by all who have that filter. Its segments point at the log's rows.
 * There may be one for each subscriber, so it is kept small, and is its own `Filter`.
 */
export class FilteredFeed implements Trail, Filter {
  // The first five fields are all that an express delivery reads, and lie together to share a cache line.

  /** Set while its one subscriber can be called without a trip along the trail. Nothing waits for it then. */
  express: ((change: Change) => unknown) | undefined = undefined;
  expressReader: ExpressReader | undefined = undefined;
  /** Such calls that its cursor has not counted yet. */
  expressed = 0;
  readonly interest: Interest = 0;
  /** The one by which the index has it. */
  equality: Equality | undefined = undefined;
  readonly frontier: Trail['frontier'];
  readonly program: Program;
  readonly args: Arguments;
  tail: Segment;
  count = 0;
  bytes = 0;
  /** Its cursors are a linked list, which spares a feed with one of them an array. */
  first: Cursor | undefined = undefined;
  /** Its cursors' bounds need no look before its totals reach these. */
  reviewAtCount = 0;
  reviewAtBytes = 0;
  /** It has grown, and its cursors have not been woken. */
  grown = false;

  constructor(frontier: Trail['frontier'], program: Program, args: Arguments, interest: Interest) {
    this.interest = interest;
    this.frontier = frontier;
    this.program = program;
    this.args = args;
    this.tail = this.emptySegment();
  }

  get filtered(): true {
    return true;
  }

  get filter(): Filter | undefined {
    return this.program === EVERY_ROW.program ? undefined : this;
  }

  get unshared(): boolean {
    return this.first?.nextOnFeed === undefined;
  }

  get cursors(): Cursor[] {
    const cursors = [];
    for (let cursor = this.first; cursor; cursor = cursor.nextOnFeed) cursors.push(cursor);
    return cursors;
  }

  countExpressed(): void {
    this.first?.countDelivered(this.expressed);
    this.expressed = 0;
  }

  endExpress(): void {
    if (!this.express) return;
    this.countExpressed();
    this.express = this.expressReader = undefined;
  }

  add(cursor: Cursor): void {
    this.endExpress();
    if (this.first) this.first.previousOnFeed = cursor;
    cursor.nextOnFeed = this.first;
    this.first = cursor;
  }

  remove(cursor: Cursor): void {
    const { previousOnFeed: previous, nextOnFeed: next } = cursor;
    if (previous) previous.nextOnFeed = next;
    else this.first = next;
    if (next) next.previousOnFeed = previous;
    cursor.previousOnFeed = cursor.nextOnFeed = undefined;
  }

  /** Adds row `at` of one of the log's segments, as it is seen in `chunk`. */
  append(from: Segment, chunk: Chunk, at: number, bytes: number): void {
    this.endExpress();
    let { tail } = this;
    const { kind, timestamp } = from;
    if (
      tail.end !== at ||
      tail.chunk !== chunk ||
      tail.timestamp !== timestamp ||
      tail.kind !== kind ||
      chunk === NO_ROWS
    ) {
      const skipped = at - from.start;
      const sequence = kind === 'changes' ? from.sequence + skipped : from.sequence;
      const offset = from.offset + skipped;
      const { first } = this;
      if (first?.segment === tail && first.at === tail.end && !first.nextOnFeed) {
        // With thousands of feeds, a new segment for each change would outlive the young generation.
        tail.reset(kind, chunk, at, timestamp, sequence, offset, this.count, this.bytes);
        first.at = at;
        first.stop = 0;
      } else {
        tail = new Segment(kind, chunk, at, timestamp, sequence, offset, this.count, this.bytes);
        this.tail = this.tail.next = tail;
      }
    }
    tail.end++;
    tail.bytes += bytes;
    this.bytes += bytes;
    if (kind === 'changes') this.count++;
  }

  /** Gives a segment from which a cursor reads only what is added later. */
  seal(): Segment {
    if (this.tail.end > this.tail.start) this.tail = this.tail.next = this.emptySegment();
    return this.tail;
  }

  /** Makes all of `past`, from `first` on, lead into this feed's present end. */
  splice(past: FilteredFeed, first: Segment): void {
    for (let segment: Segment | undefined = first; segment; segment = segment.next) {
      segment.count += this.count - past.count;
      segment.bytesBefore += this.bytes - past.bytes;
    }
    past.tail.next = this.seal();
  }

  private emptySegment(): Segment {
    return new Segment('changes', NO_ROWS, 0, 0, 0, 0, this.count, this.bytes);
  }
}

/** The filter of a subscriber that only leaves out some types of change. */
export const EVERY_ROW: Filter = {
  program: { test: () => true, find: (_chunk, at) => at, equalities: [] },
  args: [],
};
