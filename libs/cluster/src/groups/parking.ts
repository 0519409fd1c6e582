// A group's subscriber stands still, on a topic that is never written to, whenever no reader gives it changes.
import { placeOf, type Cursor, type Entry, type Subscriber } from '../../../core/src/replicating.js';
import type { ParsedPosition } from '../../../data/src/index.js';

/** The epoch of a group that has no position yet. */
export const NOWHERE = '0'.repeat(14);

export function cursorOn({ inbox }: Subscriber, { name }: Entry): Cursor {
  return inbox.cursors.find(({ feed }) => feed.changes.topic === name) as Cursor;
}

/** Has a subscriber stand at this place, or else where it is, and get no more of this topic. */
export function park(subscriber: Subscriber, entry: Entry, place?: ParsedPosition): void {
  const cursor = cursorOn(subscriber, entry);
  if (subscriber.state !== 'cancelled') subscriber.park(cursor, entry.topic, place ?? placeOf(cursor));
}
