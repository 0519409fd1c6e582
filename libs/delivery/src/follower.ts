import type { Rows, Tag } from '../../data/src/index.js';
import type { Room, Stall } from './feed.js';

/**
 * What is built on a topic: views, or a sink. Unlike a cursor it is told of each write within that write, so it knows
 * the order of commits across topics, and what a silent commit replaced. It must run no user's code.
 */
export interface Follower {
  /** The changes of one write, in the topic's `changes` layout. They may be kept, and nothing writes over them. */
  changed(changes: readonly Rows[], time: number, silent: boolean, tag: Tag | undefined): void;
  watermarked(time: number, tag: Tag | undefined): void;
  /** How much more it will let the topic's writers write. */
  room?(): Room;
  /** The subscriber, further downstream, for which it has no room. */
  stall?(): Stall | undefined;
}
