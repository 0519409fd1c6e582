import type { Filter } from '../../sql/src/index.js';
import type { Cursor } from './cursor.js';
import { Express } from './express.js';
import { FeedIndex } from './feed-index.js';
import type { Feed } from './feed.js';
import { FilteredFeed } from './filtered-feed.js';
import { EVENT_BITS, RELOADS, type Interest } from './interest.js';
import { CHUNK_ROWS, type Log } from './log.js';
import { Matcher } from './matcher.js';
import { NO_ROWS, relocate, Walker, type Segment } from './segment.js';

/** Rows matched between looks at the clock, shared out among the feeds that scan. */
export const STRIDE = 1024;

/**
 * Keeps a topic's filtered feeds up with its log. It works outside of writes, in slices, unless someone needs to know
 * now. Nothing that it does for each change depends on how many feeds there are, apart from those that scan.
 */
export class Router {
  /** The log's totals up to which the feeds are complete. */
  sequence: number;
  offset: number;
  readonly index = new FeedIndex();
  /**
   * Every blocking cursor has room for `rowGuard` changes and half of `maxBytes`, unless its feed is `tight`. So the
   * room for writers is known without a look at the rest.
   */
  readonly tight = new Set<FilteredFeed>();
  rowGuard: number;
  /** The feeds that may have a subscriber to warn of. */
  readonly suspects = new Set<FilteredFeed>();
  private readonly log: Log;
  private readonly walker: Walker<Log>;
  private readonly matcher: Matcher;
  /** The chunks that a sweep has made. */
  private readonly copies = new WeakSet<object>();
  private readonly express: Express;
  /** A predicate may be running. */
  routing = false;
  /** No change that it has not routed is older than this. */
  time = -Infinity;
  private sweepAtOffset = 0;
  private sweepAtBytes = 0;

  constructor(private readonly feed: Feed) {
    const { log } = feed;
    this.log = log;
    this.sequence = log.sequence;
    this.offset = log.offset;
    this.rowGuard = feed.settings.capacity;
    this.walker = new Walker(log, log.tail, log.tail.end);
    this.matcher = new Matcher(feed, ({ cursors }, error) => {
      for (const cursor of cursors) cursor.reader.filterFailed?.(cursor, error, 1);
    });
    this.express = new Express(feed.changes, (...match) => this.matcher.append(...match));
  }

  get behind(): boolean {
    return this.offset < this.log.offset;
  }

  /** The log's offset from which it still needs the segments. */
  get needed(): number {
    return this.walker.offset;
  }

  /** What has not been routed may all be for the cursor with the least room. */
  get unrouted(): { readonly rows: number; readonly bytes: number } {
    return { rows: this.log.sequence - this.sequence, bytes: this.log.bytes - this.walker.bytes };
  }

  /** Gives the feed, and the segment at which a cursor that starts at the log's `offset` begins. */
  join(
    filter: Filter,
    interest: Interest,
    offset: number,
  ): { trail: FilteredFeed; segment: Segment; failures: unknown[] } {
    this.catchUp();
    const create = (): FilteredFeed => new FilteredFeed(this, filter.program, filter.args, interest);
    const past = offset < this.offset ? create() : undefined;
    const first = past?.tail;
    const failures: unknown[] = [];
    if (past) {
      const matcher = new Matcher(this.feed, (_feed, error) => failures.push(error));
      const from = this.log.segmentAt(offset);
      new Walker(this.log, from, from.start + (offset - from.offset)).pass(Infinity, (segment, start, end) =>
        matcher.matchOne(past, segment, start, end),
      );
    }
    let trail = this.index.find(filter, interest);
    if (!trail) this.index.add((trail = create()), (interest & (EVENT_BITS.watermark | RELOADS)) !== 0);
    if (past && first) trail.splice(past, first);
    return { trail, segment: first ?? trail.seal(), failures };
  }

  leave(trail: FilteredFeed, cursor: Cursor): void {
    trail.remove(cursor);
    if (trail.first) return;
    this.index.remove(trail);
    this.tight.delete(trail);
    this.suspects.delete(trail);
  }

  /** Routes one stride, and may call callbacks. So it must not be called within a write. */
  takeTurn(): void {
    const { express, feed } = this;
    for (let left = this.stride; left > 0 && this.behind && feed.router === this;) {
      left -= this.match(left, express);
      const called = express.deliver();
      this.endStride();
      if (called && feed.scheduler.isOverdue()) return;
    }
  }

  /** Routes until `enough` says so, or all is done. */
  routeUntil(enough: () => boolean): void {
    // A predicate may itself write.
    if (this.routing) return;
    // So may a callback in the middle of a stride.
    this.endStride();
    while (this.behind && !enough()) {
      this.match(this.stride, undefined);
      this.endStride();
    }
  }

  catchUp(): void {
    if (this.behind) this.feed.scheduler.detached(() => this.routeUntil(() => false));
  }

  /** Takes note of a cursor's bounds. */
  watchOver(trail: FilteredFeed, cursor: Cursor): void {
    const { maxBytes } = this.feed.settings;
    const room = cursor.rowRoom();
    if (room < Infinity) this.rowGuard = Math.min(this.rowGuard, Math.ceil(cursor.policy.bufferSize / 2));
    const tight = room < this.rowGuard || cursor.byteRoom() < maxBytes * 0.75;
    if (tight) this.tight.add(trail);
    if (cursor.farBehind) this.suspects.add(trail);
    const headroom = Math.min(cursor.headroom, tight ? Infinity : room - this.rowGuard + 1);
    trail.reviewAtCount = Math.min(trail.reviewAtCount, trail.count + headroom);
  }

  review(trail: FilteredFeed): void {
    const { capacity, maxBytes } = this.feed.settings;
    this.tight.delete(trail);
    trail.reviewAtCount = trail.count + capacity;
    trail.reviewAtBytes = trail.bytes + Math.floor(maxBytes / 4);
    for (const cursor of trail.cursors) {
      cursor.shed();
      this.watchOver(trail, cursor);
    }
  }

  /** Now and then, makes the feeds let go of the chunks that the log has. One waiting row must not keep 8,192. */
  sweep(): void {
    const { log, feed } = this;
    if (log.offset < this.sweepAtOffset && log.bytes < this.sweepAtBytes) return;
    const { capacity, maxBytes } = feed.settings;
    this.sweepAtOffset = log.offset + Math.max(capacity, CHUNK_ROWS, this.index.size * 16);
    this.sweepAtBytes = log.bytes + maxBytes;
    // The cursor that made it small may have gone.
    this.rowGuard = capacity;
    for (const trail of this.index.all()) {
      this.review(trail);
      const { cursors } = trail;
      if (!cursors.some((cursor) => cursor.advance())) trail.tail.chunk = NO_ROWS;
      // Cursors that stand together, as most do, need one look between them.
      else
        for (const segment of new Set(cursors.map((cursor) => cursor.segment)))
          this.copyOut(segment, cursors);
    }
  }

  private copyOut(from: Segment, cursors: readonly Cursor[]): void {
    const { firstOffset } = this.log;
    const old: Segment[] = [];
    let copy = NO_ROWS;
    for (let at: Segment | undefined = from; at && at.offset < firstOffset; at = at.next) {
      if (at.chunk === copy || at.chunk === NO_ROWS) continue;
      if (at.chunk !== old.at(-1)?.chunk && this.copies.has(at.chunk)) copy = at.chunk;
      else old.push(at);
    }
    if (old.length > 0) this.copies.add(relocate(this.feed.changes.schema.changes, old, cursors));
  }

  private get stride(): number {
    return Math.ceil(STRIDE / (1 + this.index.scanning.size / 16));
  }

  /** Matches up to `max` rows of one segment, and gives their number. */
  private match(max: number, express: Express | undefined): number {
    const { walker, matcher, index } = this;
    if (!walker.advance()) return 0;
    const { segment, at } = walker;
    const end = Math.min(segment.end, at + max);
    this.routing = true;
    try {
      matcher.matchAll(index, segment, at, end, express);
    } finally {
      this.routing = false;
    }
    walker.at = end;
    if (segment.kind === 'changes') this.time = segment.timestamp;
    return end - at;
  }

  /** Makes the feeds complete as far as it has matched. */
  endStride(): void {
    const { walker, matcher } = this;
    if (this.routing) return;
    this.express.spill();
    this.sequence = walker.sequence;
    this.offset = walker.offset;
    const { grown } = matcher;
    if (grown.length === 0) return;
    matcher.grown = [];
    for (const trail of grown) {
      trail.grown = false;
      if (trail.count >= trail.reviewAtCount || trail.bytes >= trail.reviewAtBytes) this.review(trail);
      for (let cursor = trail.first; cursor; cursor = cursor.nextOnFeed) cursor.reader.wake();
    }
  }
}
