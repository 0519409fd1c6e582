import type { Interest } from './interest.js';

/** What becomes of a cursor that is further behind than it may be. */
export type Overflow = 'block' | 'drop-oldest' | 'drop-newest' | 'disconnect' | 'conflate';

/** How a cursor reads one topic. Cursors with equal options share one. */
export interface Policy {
  readonly interest: Interest;
  readonly overflow: Overflow;
  readonly bufferSize: number;
  /** Every nth change is delivered. */
  readonly sample: number;
  /** It gives only what `startRound` has released. */
  readonly throttled: boolean;
}

/**
 * - `flowing`: it reads, and if it blocks, writers wait for it.
 * - `paused`: it keeps its place for as long as the log's bounds allow, and slows no writer.
 * - `held`: the app is starting. It loses nothing, and only `maxBytes` bounds what waits for it.
 * - `closed`: it has left its trail.
 */
export type Flow = 'flowing' | 'paused' | 'held' | 'closed';
