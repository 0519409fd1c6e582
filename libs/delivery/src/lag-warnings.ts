import type { Clock } from './clock.js';
import type { Cursor, Reader } from './cursor.js';
import type { Logger } from './settings.js';

const WINDOW = 60_000;
const MAX_IN_WINDOW = 10;
/** How long a subscriber that is working through a burst is left in peace. */
const GRACE = 1000;

const CONSEQUENCES = {
  block: 'writers wait for it',
  'drop-oldest': 'it misses the oldest',
  'drop-newest': 'it misses the newest',
  disconnect: 'it is disconnected',
  conflate: 'they are folded as they come',
};

/** Warns of one topic's subscribers that are far behind: of each once a minute, and of ten at most in that time. */
export class LagWarnings {
  private warned = new WeakSet<Reader>();
  private count = 0;
  private windowEnd = -Infinity;

  constructor(
    private readonly logger: Logger,
    private readonly clock: Clock,
  ) {}

  /** Answers `false` if it is too early to say. */
  consider(cursor: Cursor): boolean {
    if (!cursor.farBehind || cursor.reader.remote) return true;
    const { reader, feed, policy } = cursor;
    const now = this.clock.now();
    cursor.advance();
    if (reader.queued && now - cursor.segment.timestamp < GRACE) return false;
    if (now >= this.windowEnd) [this.warned, this.count, this.windowEnd] = [new WeakSet(), 0, now + WINDOW];
    if (this.count === MAX_IN_WINDOW || this.warned.has(reader)) return true;
    this.warned.add(reader);
    this.count++;
    const overflow = policy.overflow === 'block' && !cursor.flowing ? 'drop-oldest' : policy.overflow;
    this.logger.warn(
      `${reader.name}, on topic "${feed.changes.topic}": it is ${cursor.flowing ? '' : 'paused, and '}` +
        `${cursor.behind} changes behind. Past ${cursor.allowance}, ${CONSEQUENCES[overflow]}.`,
    );
    return true;
  }
}
