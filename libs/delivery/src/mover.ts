import { performance } from 'node:perf_hooks';
import {
  parsePositions,
  pointOf,
  RingsideError,
  toError,
  type ParsedPosition,
} from '../../data/src/index.js';
import type { Cursor, Start } from './cursor.js';
import type { Feed, Room } from './feed.js';
import { EVENT_BITS } from './interest.js';
import { Subscriber } from './subscriber.js';
import { isAhead, startOf, type From } from './start.js';
import type { Topic } from './topic.js';

/**
 * How many ended logs of a topic are kept for a subscriber that has yet to read them. At that, one who blocks writers
 * holds up the topic. Past it, any other loses what it has not read of the oldest.
 */
const MAX_ENDED_LOGS = 4;

/** The ended log, or logs, from which subscribers have yet to come to a topic. */
interface Earlier {
  /** The first of them that blocks writers, if any does. */
  blocker(): Cursor | undefined;
  /** Has them looked at again. */
  wake(): void;
}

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
  private readonly awaited = new WeakMap<Topic, Earlier>();
  /** How many of a topic's feeds came before this one. */
  private readonly ordinals = new WeakMap<Feed, number>();
  /** What a cursor has missed of earlier epochs, which it has yet to be told while its `progress` is still this. */
  private readonly untold = new WeakMap<Cursor, { readonly missed: number; readonly progress: number }>();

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
    this.ordinals.set(next.feed, (this.ordinals.get(feed) ?? 0) + 1);
    let staying: Cursor[] = [];
    let last = { progress: -1, since: 0 };
    const blocker = (): Cursor | undefined =>
      awaited.get(old)?.blocker() ?? staying.find((cursor) => cursor.byteRoom() < Infinity);
    const wake = (): void => {
      awaited.get(old)?.wake();
      feed.moved();
    };
    awaited.set(next, { blocker, wake });
    awaited.get(old)?.wake();
    const room = (): Room => {
      const cursor = blocker();
      if (!cursor) return { rows: Infinity, bytes: Infinity };
      if (this.logsBetween(cursor.feed, next) >= MAX_ENDED_LOGS) return { rows: 0, bytes: 0 };
      return {
        rows: next.settings.capacity / 2 - (next.log.sequence - sequence),
        bytes: next.settings.maxBytes / 2 - (next.log.bytes - bytes),
      };
    };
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
    const isDone = wish !== undefined || reader.canLeave(cursor);
    const isOverdue =
      this.logsBetween(cursor.feed, next.latest) > MAX_ENDED_LOGS && cursor.byteRoom() === Infinity;
    if (!isDone && (!isOverdue || reader.state === 'cancelled')) return false;
    // A snapshot is always of the latest rows, so only one who takes none goes through each topic in turn.
    const topic = wish || policy.interest & EVENT_BITS.reset ? next.latest : next;
    if (!isDone) this.cutShort(reader, cursor, topic);
    else if (!wish) reader.follow(() => this.resume(reader, cursor, topic, placeOf(cursor)));
    else if (!Mover.mustWait(topic, wish.from)) this.grant(reader, cursor, topic, wish);
    else this.await(reader, cursor, topic, wish);
    return true;
  }

  private logsBetween(from: Feed, to: Topic): number {
    return (this.ordinals.get(to.feed) ?? 0) - (this.ordinals.get(from) ?? 0);
  }

  /** Moves one that has not read its log to the end. It is told how many changes that costs it. */
  private cutShort(subscriber: Subscriber, cursor: Cursor, topic: Topic): void {
    cursor.reckon();
    if (subscriber.state === 'cancelled') return;
    const { undelivered, lag, progress, feed, policy } = cursor;
    const earlier = this.untold.get(cursor);
    const carried = earlier?.progress === progress ? earlier.missed : 0;
    // Within an epoch, its position shows `resume` what it has missed of that.
    const isSameEpoch = feed.changes.epoch === topic.feed.changes.epoch;
    const missed = isSameEpoch ? carried : undelivered;
    const moved = this.resume(subscriber, cursor, topic, placeOf(cursor));
    // A keyed topic's new snapshot makes up for all.
    if (missed === 0 || (policy.interest & EVENT_BITS.reset && topic.schema.keyed)) return;
    const { dropped: counted } = moved;
    moved.miss(missed, { point: moved.mark.point, offset: -1 });
    // All but its lag had been counted when it was dropped.
    moved.dropped = isSameEpoch ? counted : counted + lag;
    this.untold.set(moved, { missed, progress });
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
