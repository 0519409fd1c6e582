import { performance } from 'node:perf_hooks';
import type { ChangeBuilder, Chunk } from '../../data/src/index.js';
import type { FilteredFeed } from './filtered-feed.js';
import type { Segment } from './segment.js';

/** Calls between looks at the clock, and the milliseconds after which the rest take the ordinary way. */
const STRIDE = 8;
const BUDGET = 1;

/**
 * Hands one segment's matches straight to callbacks that are quick, idle and alone on their feeds. Among thousands of
 * subscribers each change finds its own cold, and the ordinary way, by trail, cursor and scheduler, then costs three
 * times as much in cache misses as the feed and the callback do.
 */
export class Express {
  private readonly feeds: (FilteredFeed | undefined)[] = [];
  private readonly chunks: (Chunk | undefined)[] = [];
  private readonly rows: number[] = [];
  private segment?: Segment;
  private next = 0;
  private end = 0;

  constructor(
    private readonly changes: ChangeBuilder,
    /** The ordinary way. */
    private readonly append: (feed: FilteredFeed, segment: Segment, chunk: Chunk, at: number) => void,
  ) {}

  add(feed: FilteredFeed, segment: Segment, chunk: Chunk, at: number): void {
    const n = this.end++;
    this.segment = segment;
    this.feeds[n] = feed;
    this.chunks[n] = chunk;
    this.rows[n] = at;
  }

  /** Answers whether it had anything. A callback may need the feeds to be complete, and so bring about a `spill`. */
  deliver(): boolean {
    const { segment, changes, feeds, chunks, rows } = this;
    if (!segment) return false;
    const { timestamp, sequence, offset, start } = segment;
    const deadline = performance.now() + BUDGET;
    while (this.next < this.end) {
      const n = this.next++;
      const feed = feeds[n] as FilteredFeed;
      const chunk = chunks[n] as Chunk;
      const at = rows[n];
      const callback = feed.express;
      if (!callback) {
        this.append(feed, segment, chunk, at);
        continue;
      }
      const reader = feed.expressReader;
      feed.expressed++;
      const change = changes.liveIn(chunk, at, sequence + (at - start) + 1, timestamp);
      try {
        const result = callback(change);
        if (result !== undefined) reader?.returned(result, change, offset + (at - start));
      } catch (thrown) {
        reader?.threw(thrown, change);
      }
      if ((this.next % STRIDE !== 0 && this.next < this.end) || performance.now() <= deadline) continue;
      for (const late of feeds.slice(Math.max(0, n + 1 - STRIDE), n + 1)) late?.expressReader?.slowed();
      break;
    }
    return true;
  }

  /** Sends what is left the ordinary way. */
  spill(): void {
    const { segment, feeds, chunks, rows, end } = this;
    if (!segment) return;
    for (let n = this.next; n < end; n++)
      this.append(feeds[n] as FilteredFeed, segment, chunks[n] as Chunk, rows[n]);
    feeds.fill(undefined, 0, end);
    chunks.fill(undefined, 0, end);
    this.segment = undefined;
    this.next = this.end = 0;
  }
}
