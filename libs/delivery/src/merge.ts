import {
  isRun,
  joinPositions,
  MergedBatch,
  mergedChange,
  type ChangeEvent,
  type MergedRun,
  type Point,
  type Run,
  type Signal,
} from '../../data/src/index.js';
import type { Cursor } from './cursor.js';
import type { Inbox } from './inbox.js';

function isUnrouted({ trail, feed, flowing, policy }: Cursor): boolean {
  return flowing && trail.filtered && !policy.throttled && feed.router?.behind === true;
}

/** Reads several topics as one: of what waits, the oldest commit first, and on a tie the topic first by name. */
export class Merge implements Inbox {
  readonly cursors: readonly Cursor[];

  /** In a group a change has its own topic's position alone, since the others stand elsewhere when it is given again. */
  constructor(
    cursors: readonly Cursor[],
    private readonly grouped = false,
  ) {
    this.cursors = cursors.toSorted((a, b) => (a.feed.changes.topic < b.feed.changes.topic ? -1 : 1));
  }

  get idle(): boolean {
    return this.cursors.every((cursor) => cursor.idle);
  }

  get position(): string {
    return joinPositions(this.cursors.map((cursor) => cursor.position));
  }

  moved(): void {
    for (const cursor of this.cursors) cursor.moved();
  }

  next(): ChangeEvent | undefined {
    const entry = this.take(1);
    return entry && isRun(entry) ? mergedChange(entry, entry.start) : entry;
  }

  take(max: number): MergedRun | Signal | undefined {
    const oldest = this.oldest();
    // Seeking calls `onError`, which may have paused or cancelled the subscription.
    if (!oldest?.seek()) return undefined;
    const entry = oldest.takeFound(max);
    if (!isRun(entry)) return entry;
    const cursors = this.grouped ? [oldest] : this.cursors;
    const points = cursors.map((cursor) => cursor.point);
    const positionAfter = (point: Point): string =>
      joinPositions(
        cursors.map((cursor, n) => cursor.feed.changes.positionAfter(cursor === oldest ? point : points[n])),
      );
    const { chunk, start, end, sequence, timestamp, snapshot, ordinal } = entry;
    return {
      chunk,
      start,
      end,
      sequence,
      timestamp,
      snapshot,
      ordinal,
      source: oldest.feed.batches,
      positionAfter,
    };
  }

  pack(entries: readonly (Run | Signal)[], length: number): MergedBatch {
    const sources = this.cursors.map((cursor) => cursor.feed.batches);
    return new MergedBatch(sources, entries as (MergedRun | Signal)[], length, this.position);
  }

  private oldest(): Cursor | undefined {
    let oldest: Cursor | undefined;
    let time = Infinity;
    // What a router has not looked at may be older than what the other topics have.
    let unknownFrom = Infinity;
    for (const cursor of this.cursors) {
      if (cursor.seek()) {
        if (cursor.time < time) [oldest, time] = [cursor, cursor.time];
      } else if (!cursor.idle) return undefined;
      else if (isUnrouted(cursor)) unknownFrom = Math.min(unknownFrom, cursor.feed.router?.time ?? Infinity);
    }
    return time < unknownFrom || time === -Infinity ? oldest : undefined;
  }
}
