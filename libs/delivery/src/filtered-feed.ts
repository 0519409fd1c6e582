import type { Chunk } from '../../data/src/index.js';
import type { Arguments, Filter, Program } from '../../sql/src/index.js';
import type { Cursor } from './cursor.js';
import type { Interest } from './interest.js';
import { NO_ROWS, Segment, type Trail } from './segment.js';

/**
 * The part of a log that passes one filter, shared by all who have that filter. Its segments point at the log's rows.
 * There may be one for each subscriber, so it is kept small, and is its own `Filter`.
 */
export class FilteredFeed implements Trail, Filter {
  tail: Segment;
  count = 0;
  bytes = 0;
  cursors: Cursor[] = [];
  /** Its cursors' bounds need no look before its totals reach these. */
  reviewAtCount = 0;
  reviewAtBytes = 0;
  /** It has grown, and its cursors have not been woken. */
  grown = false;

  constructor(
    readonly frontier: Trail['frontier'],
    readonly program: Program,
    readonly args: Arguments,
    readonly interest: Interest,
  ) {
    this.tail = this.emptySegment();
  }

  get filtered(): true {
    return true;
  }

  get filter(): Filter | undefined {
    return this.program === EVERY_ROW.program ? undefined : this;
  }

  get unshared(): boolean {
    return this.cursors.length === 1;
  }

  add(cursor: Cursor): void {
    cursor.slot = this.cursors.length;
    // The first `push` would make room for 16 more.
    if (cursor.slot === 0) this.cursors = [cursor];
    else this.cursors.push(cursor);
  }

  remove({ slot }: Cursor): void {
    const last = this.cursors.pop() as Cursor;
    if (slot < this.cursors.length) (this.cursors[slot] = last).slot = slot;
  }

  /** Whether it has been given the log's row at this offset. */
  has(offset: number): boolean {
    const { tail } = this;
    return tail.offset + (tail.end - tail.start) > offset;
  }

  /** Adds row `at` of one of the log's segments, as it is seen in `chunk`. */
  append(from: Segment, chunk: Chunk, at: number, bytes: number): void {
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
      tail = new Segment(kind, chunk, at, timestamp, sequence, from.offset + skipped, this.count, this.bytes);
      this.tail = this.tail.next = tail;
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
  program: { test: () => true, find: (_chunk, at) => at, equality: undefined },
  args: [],
};
