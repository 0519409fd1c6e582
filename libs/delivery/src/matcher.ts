import {
  DELETE,
  KIND_MASK,
  UPDATE,
  WATERMARK_BYTES,
  type Chunk,
  type Key,
  type Layout,
} from '../../data/src/index.js';
import type { Bucket, ColumnIndex, FeedIndex } from './feed-index.js';
import type { Express } from './express.js';
import type { Feed } from './feed.js';
import type { FilteredFeed } from './filtered-feed.js';
import { EVENT_BITS, LOADED_ROWS, RELOADS } from './interest.js';
import { NO_ROWS, type Segment } from './segment.js';
import { sidesOf, type Sides } from './sides.js';

const isExact = ({ equality }: FilteredFeed): boolean => equality?.exact === true;

/** So many feeds no longer stay in a core's own cache from one change to their next. */
const COLD_FEEDS = 512;

/**
 * Reads each feed, and then each one's callback. In loops this short the processor has many such reads under way at
 * once, where matching would wait for them one by one. With 10,000 feeds it saves a quarter of a change's time.
 */
function prefetch(found: readonly (Bucket | undefined)[]): number {
  let sum = 0;
  for (let n = 0; n < found.length; n++) {
    const feed = found[n];
    if (feed !== undefined && !Array.isArray(feed)) sum += feed.expressed + feed.interest;
  }
  for (let n = 0; n < found.length; n++) {
    const feed = found[n];
    if (feed !== undefined && !Array.isArray(feed) && typeof feed.express === 'function') sum++;
  }
  return sum;
}

/** Adds stretches of a log to the filtered feeds that they match. */
export class Matcher {
  /** The feeds that have grown since this was last emptied. */
  grown: FilteredFeed[] = [];
  private readonly layout: Layout;
  private readonly keyed: boolean;
  private sides?: Sides;
  /** Keeps V8 from leaving out the reads of `prefetch`. */
  fetched = 0;
  /** Where matches go for feeds that can take them at once, while that is allowed. */
  private express?: Express;

  constructor(
    private readonly feed: Feed,
    private readonly onFailure: (feed: FilteredFeed, error: unknown) => void,
  ) {
    this.layout = feed.changes.schema.rows;
    this.keyed = feed.changes.schema.keyed;
  }

  matchAll(index: FeedIndex, segment: Segment, start: number, end: number, express?: Express): void {
    this.express = segment.kind === 'changes' ? express : undefined;
    if (segment.kind !== 'changes') for (const feed of index.signalled) this.signal(feed, segment, start);
    if (segment.kind === 'watermark') return;
    for (const column of index.columns.values()) this.lookUp(column, segment, start, end);
    // A predicate could end a feed's express between two of its matches, and so put them out of order.
    this.express = undefined;
    for (const feed of index.scanning) this.scan(feed, segment, start, end);
  }

  matchOne(feed: FilteredFeed, segment: Segment, start: number, end: number): void {
    if (segment.kind !== 'changes') this.signal(feed, segment, start);
    if (segment.kind !== 'watermark') this.scan(feed, segment, start, end);
  }

  append(feed: FilteredFeed, segment: Segment, chunk: Chunk, at: number): void {
    const { layout } = this;
    let bytes = chunk === NO_ROWS ? WATERMARK_BYTES : layout.sizeOf(chunk, at);
    if ((chunk[0][at] & KIND_MASK) === UPDATE) bytes += layout.sizeOf(this.sidesOf(chunk).left, at);
    feed.append(segment, chunk, at, bytes);
    if (feed.grown) return;
    feed.grown = true;
    this.grown.push(feed);
  }

  private signal(feed: FilteredFeed, segment: Segment, at: number): void {
    // A silent commit may have replaced a row that matched by one that does not, so any of them calls for a reset.
    if (feed.interest & (segment.kind === 'loaded' ? RELOADS : EVENT_BITS.watermark))
      this.append(feed, segment, NO_ROWS, at);
  }

  private lookUp({ keyAt, buckets }: ColumnIndex, segment: Segment, start: number, end: number): void {
    const { chunk } = segment;
    const found = new Array<Bucket | undefined>(end - start);
    for (let at = start; at < end; at++) found[at - start] = buckets.get(keyAt(chunk, at) as Key);
    if (buckets.size >= COLD_FEEDS) this.fetched = prefetch(found);
    for (let at = start; at < end; at++) {
      const bucket = found[at - start];
      if (Array.isArray(bucket)) for (const feed of bucket) this.offer(feed, segment, at, isExact(feed));
      else if (bucket) this.offer(bucket, segment, at, isExact(bucket));
      if ((chunk[0][at] & KIND_MASK) !== UPDATE) continue;
      const old = buckets.get(keyAt(this.sidesOf(chunk).left, at) as Key);
      if (old === undefined || old === bucket) continue;
      // An IN list may hold both an update's values.
      const offered = new Set([bucket].flat());
      for (const feed of [old].flat()) if (!offered.has(feed)) this.offer(feed, segment, at, false);
    }
  }

  private scan(feed: FilteredFeed, segment: Segment, start: number, end: number): void {
    const { program, args } = feed;
    const { chunk } = segment;
    const kinds = chunk[0];
    for (let at = start; at < end;) {
      // An update is offered whatever its row, since the one that it replaced may match.
      let update = this.keyed ? at : end;
      while (update < end && (kinds[update] & KIND_MASK) !== UPDATE) update++;
      for (; (at = at < update ? program.find(chunk, at, update, args) : at) < update; at++)
        this.offer(feed, segment, at, false);
      if (at < end) this.offer(feed, segment, at++, false);
    }
  }

  private offer(feed: FilteredFeed, segment: Segment, at: number, isMatch: boolean): void {
    const loaded = segment.kind === 'loaded';
    if (loaded && !(feed.interest & LOADED_ROWS)) return;
    let { chunk } = segment;
    let kind = chunk[0][at] & KIND_MASK;
    const matches = isMatch || this.test(feed, chunk, at, kind !== DELETE);
    if (kind === UPDATE) {
      const { entered, left } = this.sidesOf(chunk);
      const matched = this.test(feed, left, at, false);
      if (!matched && !matches) return;
      if (matched !== matches) chunk = matches ? entered : left;
      kind = chunk[0][at] & KIND_MASK;
    } else if (!matches) return;
    if (!loaded && !(feed.interest & (1 << kind))) return;
    if (feed.express && this.express) this.express.add(feed, segment, chunk, at);
    else this.append(feed, segment, chunk, at);
  }

  /** A row on which the filter fails does not match. That is told once, when the row is new. */
  private test(feed: FilteredFeed, chunk: Chunk, at: number, isNew: boolean): boolean {
    try {
      return feed.program.test(chunk, at, feed.args);
    } catch (error) {
      if (isNew) this.onFailure(feed, error);
      return false;
    }
  }

  private sidesOf(chunk: Chunk): Sides {
    const { sides } = this;
    return sides?.chunk === chunk ? sides : (this.sides = sidesOf(this.feed.rowOperations, chunk));
  }
}
