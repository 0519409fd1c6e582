import { performance } from 'node:perf_hooks';
import {
  parsePositions,
  pointOf,
  RingsideError,
  toError,
  type ParsedPosition,
} from '../../data/src/index.js';
import type { Cursor, Start } from './cursor.js';
import type { Room } from './feed.js';
import { EVENT_BITS } from './interest.js';
import { Subscriber } from './subscriber.js';
import { isAhead, startOf, type From } from './start.js';
import type { Topic } from './topic.js';

/** Where a cursor is to begin, once its topic has come that far. */
interface Wish {
  readonly owner: string;
  readonly from: From;
}

export function placeOf({ position }: Cursor): ParsedPosition {
  return (parsePositions(position) as ParsedPosition[])[0];
}

/**
 * Takes subscribers from one history of a topic to another. A replica's topic is replaced when it first reaches its
 * cluster, when it has fallen behind what the cluster keeps, and at each new epoch.
 */
export class Mover {
  private readonly wishes = new WeakMap<Cursor, Wish>();
  /** For a topic that subscribers have yet to come to from an earlier one: which of them blocks writers, if any does. */
  private readonly awaited = new WeakMap<Topic, () => Cursor | undefined>();

  /** Whether the place at which one asks to begin cannot be looked for yet. */
  static mustWait(topic: Topic, from: From): boolean {
    const { replication } = topic;
    return replication !== undefined && (replication.secret === undefined || isAhead(topic, from));
  }

  /** For a new subscriber that `mustWait`. Its cursor has been opened at the end of the log. */
  await(subscriber: Subscriber, cursor: Cursor, topic: Topic, wish: Wish): void {
    if (topic.replication?.secret === undefined) return void this.wishes.set(cursor, wish);
    const parked = subscriber.park(cursor, topic, wish.from as ParsedPosition);
    void topic.replication.caughtUp().then(() => this.grant(subscriber, parked, topic.latest, wish));
  }

  /** `next` takes the place of `old`, which gets no more changes. Each subscriber follows once it has had the last. */
  succeed(old: Topic, next: Topic): void {
    const { awaited } = this;
    const { feed } = old;
    const { sequence, bytes } = next.log;
    old.giveWayTo(next);
    let staying: Cursor[] = [];
    let last = { progress: -1, since: 0 };
    const blocker = (): Cursor | undefined =>
      awaited.get(old)?.() ?? staying.find((cursor) => cursor.byteRoom() < Infinity);
    awaited.set(next, blocker);
    const room = (): Room =>
      blocker()
        ? {
            rows: next.settings.capacity / 2 - (next.log.sequence - sequence),
            bytes: next.settings.maxBytes / 2 - (next.log.bytes - bytes),
          }
        : { rows: Infinity, bytes: Infinity };
    const moveIdle = (): void => {
      feed.router?.catchUp();
      staying = feed.cursors().filter((cursor) => !this.follow(cursor, next));
      const progress = blocker()?.reader.progress ?? -1;
      if (progress !== last.progress) last = { progress, since: performance.now() };
      next.feed.moved();
      if (staying.length > 0 || awaited.has(old)) return;
      awaited.delete(next);
      unwatch();
      unfollow();
    };
    const unwatch = feed.watch(moveIdle);
    // Those who block writers go on doing so, or the new log would let go of changes before they got to it.
    const unfollow = next.feed.follow({
      changed: () => undefined,
      watermarked: () => undefined,
      room,
      stall: () => {
        const [cursor, left] = [blocker(), room()];
        return cursor && (left.rows <= 0 || left.bytes <= 0) ? { cursor, since: last.since } : undefined;
      },
    });
    moveIdle();
  }

  /**
   * Has a subscriber go on in `topic`. If its place is gone it gets a `reset`, or is told and goes on from the earliest
   * change. `heldFrom` is an offset from which the log has been kept, whatever its bounds.
   */
  resume(subscriber: Subscriber, cursor: Cursor, topic: Topic, from: From, heldFrom?: number): Cursor {
    const { interest } = cursor.policy;
    const startAt = (place: From): Start => startOf(subscriber.name, topic, place, interest, heldFrom);
    try {
      return subscriber.move(cursor, topic, startAt(from));
    } catch (error) {
      if (!(error instanceof RingsideError) || typeof from === 'string') throw error;
    }
    const tell = (reason: string): void => {
      const advice = 'List "reset" and "snapshot" in `events` to get the current rows whenever this happens.';
      subscriber.report(new RingsideError('POSITION_EXPIRED', `${reason} ${advice}`, { topic: topic.name }));
    };
    const earliest = startAt('earliest');
    if ('time' in from) {
      tell(`The cluster no longer has "${topic.name}" from that time. It begins with the oldest change.`);
      return subscriber.move(cursor, topic, earliest);
    }
    const isSameEpoch = from.epoch === topic.feed.changes.epoch;
    const missed = topic.log.sequenceAt(earliest.offset) - ((isSameEpoch && from.sequence) || 0);
    if (isAhead(topic, from)) tell(`The position is beyond all that the cluster has of "${topic.name}".`);
    // Part of a snapshot has no place in the log, and rows that were loaded are only in the table.
    if (from.sequence === undefined || (isSameEpoch && missed <= 0))
      return this.resume(subscriber, cursor, topic.latest, 'snapshot', heldFrom);
    if (!isSameEpoch)
      tell(
        `"${topic.name}" has begun a new epoch, because Redis may have lost writes or the topic was defined anew. ` +
          'It goes on there.',
      );
    const moved = subscriber.move(cursor, topic, earliest);
    // Its position stays before the gap until it has been told.
    if (missed > 0) moved.miss(missed, { point: isSameEpoch ? pointOf(from) : 0, offset: -1 });
    return moved;
  }

  /** Answers whether it has no more business with its feed. `next` may have been replaced too. */
  private follow(cursor: Cursor, next: Topic): boolean {
    const { reader, policy } = cursor;
    if (!(reader instanceof Subscriber)) return true;
    const wish = this.wishes.get(cursor);
    if (!wish && !reader.canLeave(cursor)) return false;
    // A snapshot is always of the latest rows, so only one who takes none goes through each topic in turn.
    const topic = wish || policy.interest & EVENT_BITS.reset ? next.latest : next;
    if (!wish) reader.follow(() => this.resume(reader, cursor, topic, placeOf(cursor)));
    else if (!Mover.mustWait(topic, wish.from)) this.grant(reader, cursor, topic, wish);
    else this.await(reader, cursor, topic, wish);
    return true;
  }

  private grant(subscriber: Subscriber, cursor: Cursor, topic: Topic, { owner, from }: Wish): void {
    if (subscriber.state === 'cancelled') return;
    try {
      subscriber.move(cursor, topic, startOf(owner, topic, from, cursor.policy.interest));
    } catch (error) {
      subscriber.failWith(toError(error));
    }
  }
}
