import {
  isAhead,
  placeOf,
  type Cursor,
  type Entry,
  type Subscriber,
  type Topic,
} from '../../../core/src/replicating.js';
import type { ParsedPosition } from '../../../data/src/index.js';
import type { Context } from '../context.js';
import { isPosition, type Bookmark } from '../format/group-record.js';
import type { Place } from '../format/place.js';
import type { Fold } from '../reading/fold.js';
import type { Mirror } from '../reading/mirror.js';
import { controllerUnder, pause } from '../waiting.js';
import { cursorOn, NOWHERE, park } from './parking.js';
import { Replay } from './replay.js';

/** How often a group's progress is looked at. */
export const LOOK = 50;
/** A group that is far behind at so many looks in a row gets a reader of its own. */
const PATIENCE = 6;
const MAX_MARKS = 1024;

/** A topic's sequence once an entry had been applied. */
interface Mark extends Place {
  readonly epoch: string;
  readonly sequence: number;
  /** The offset after the rows that were loaded since that change, or 0. */
  readonly loadedTo: number;
}

/** The end of one of the app's topics at some moment. */
export interface End {
  readonly topic: Topic;
  readonly offset: number;
}

/**
 * Gives a group one topic's changes, while it has its lease. One that keeps up reads the app's own topic. One that is
 * behind reads a replay from Redis at its own pace, and so holds up nobody else on this replica.
 */
export class GroupReader {
  /** Whether it reads the app's own topic. */
  private isLive = false;
  private hasBegun = false;
  private source: { readonly fold: Fold; readonly topic: () => Topic | undefined } | undefined = undefined;
  private marks: Mark[] = [];

  /** Its subscriber's cursor is put at the bookmark, since another topic's calls may begin before this one's. */
  constructor(
    readonly entry: Entry,
    private bookmark: Bookmark,
    private readonly subscriber: Subscriber,
    private readonly mirror: Mirror,
    private readonly context: Context,
  ) {
    const nowhere = { topic: entry.name, epoch: NOWHERE, sequence: 0, loadedTo: undefined };
    park(subscriber, entry, isPosition(bookmark.from) ? bookmark.from : nowhere);
  }

  /** The changes of the app's topic that its cursor does not know of, whatever its filter. */
  get unread(): number {
    const { feed, parkedAt } = this.cursor;
    const { log, feed: live } = this.entry.topic;
    if (feed.changes.epoch !== live.changes.epoch) return log.sequence;
    const known = parkedAt === undefined ? feed.log.sequence : parseInt(`${parkedAt}`) || 0;
    return Math.max(0, log.sequence - known);
  }

  /** Whether its subscriber has all that there is for now, and so it is the reader that must get on. */
  private get isFetching(): boolean {
    return !this.isLive && this.cursor.caughtUp;
  }

  private get cursor(): Cursor {
    return cursorOn(this.subscriber, this.entry);
  }

  /** Ends only when the signal is aborted, and leaves the cursor where it is then. */
  async run(signal: AbortSignal): Promise<void> {
    const { entry, mirror } = this;
    if (isAhead(entry.topic, this.place) && !mirror.blockedBy) await entry.topic.replication?.caughtUp();
    while (!signal.aborted) {
      await (this.canGoLive(this.place) ? this.readLive(signal) : this.readReplay(signal));
      if (!signal.aborted) park(this.subscriber, entry);
    }
  }

  /** Whether `settled()` has no need to wait for it. Offsets are the same in a replay. */
  hasPassed({ topic, offset }: End): boolean {
    const { cursor, subscriber } = this;
    const { latest } = topic;
    // A channel or one without credit is not waited for, but what it would take next must be there.
    if (subscriber.hasPassed(cursor, Infinity)) return !this.isFetching;
    if (cursor.parkedAt !== undefined || cursor.feed.changes.epoch !== latest.feed.changes.epoch)
      return false;
    return subscriber.hasPassed(cursor, latest === topic ? offset : latest.log.offset);
  }

  /** Where to go on, given the place before which the subscriber has finished with everything. */
  bookmarkAt(finished: ParsedPosition): Bookmark {
    const { epoch, sequence = -1, loadedTo = 0 } = finished;
    if (epoch === NOWHERE) return this.bookmark;
    this.mark();
    const isPassed = (mark: Mark): boolean =>
      mark.sequence < sequence || (mark.sequence === sequence && mark.loadedTo <= loadedTo);
    const index = this.marks.findLastIndex((mark) => mark.epoch === epoch && isPassed(mark));
    const { stream, id } = this.marks[index] ?? this.bookmark;
    this.marks = this.marks.slice(index + 1);
    return (this.bookmark = { stream, id, from: finished });
  }

  /** Where its cursor is to read on. */
  private get place(): Bookmark['from'] {
    return this.hasBegun ? placeOf(this.cursor) : this.bookmark.from;
  }

  private mark(): void {
    const { source, marks } = this;
    const { feed } = this.cursor;
    if (source?.topic()?.feed !== feed || marks.at(-1)?.id === source.fold.applied) return;
    if (marks.length === MAX_MARKS) this.marks = marks.filter((_, n) => n % 2 === 0);
    const { sequence, loadedAt } = feed.log;
    const loadedTo = loadedAt === sequence ? feed.log.loadedTo : 0;
    this.marks.push({ ...source.fold.place, epoch: feed.changes.epoch, sequence, loadedTo });
  }

  private canGoLive(from: Bookmark['from']): boolean {
    if (!isPosition(from)) return from === 'snapshot';
    const { topic, settings } = this.entry;
    const { log, feed, schema } = topic;
    const { epoch, sequence, loadedTo = 0 } = from;
    // A new snapshot of an append-only topic is only its last rows, and would skip those before.
    if (sequence === undefined) return schema.keyed;
    if (!schema.keyed && sequence <= log.loadedAt && loadedTo < Math.min(log.loadedTo, log.firstOffset))
      return false;
    if (epoch !== feed.changes.epoch || isAhead(topic, from) || sequence < log.earliest) return false;
    const isNear = log.sequence - sequence <= this.cursor.allowance / 2;
    return isNear && bytesFrom(topic, Math.max(log.offsetAfter(sequence), loadedTo)) <= settings.maxBytes / 2;
  }

  private async readLive(signal: AbortSignal): Promise<void> {
    const { entry, subscriber, mirror, place } = this;
    const from = isPosition(place) && place.sequence === undefined ? 'snapshot' : place;
    this.context.registry.mover.resume(subscriber, this.cursor, entry.topic, from);
    this.source = { fold: mirror.fold, topic: () => mirror.faces.get(entry)?.topic };
    this.hasBegun = this.isLive = true;
    for (let looks = 0; looks < PATIENCE && !signal.aborted; looks = this.holdsUp() ? looks + 1 : 0)
      await pause(LOOK, signal);
    this.isLive = false;
    if (signal.aborted || !this.cursor.inSnapshot) return;
    subscriber.stepAside(this.cursor, entry.topic);
    while (!signal.aborted && this.cursor.inSnapshot) await pause(LOOK, signal);
  }

  /** Whether the app's topic waits for it, or soon will. */
  private holdsUp(): boolean {
    const { cursor, entry } = this;
    if (cursor.inSnapshot && cursor.policy.throttled) return false;
    // It has yet to finish the last epoch.
    if (cursor.feed !== entry.topic.feed) return cursor.byteRoom() < Infinity;
    return cursor.rowRoom() < cursor.allowance / 5 || cursor.byteRoom() < entry.settings.maxBytes / 5;
  }

  private async readReplay(signal: AbortSignal): Promise<void> {
    const { entry, subscriber, mirror, context } = this;
    const controller = controllerUnder(signal);
    const begin = (replay: Replay, heldFrom: number): void => {
      context.registry.mover.resume(subscriber, this.cursor, replay.topic, this.place, heldFrom);
      this.source = { fold: replay.fold, topic: () => replay.topic };
      this.hasBegun = true;
      this.mark();
    };
    const bookmark = { ...this.bookmark, from: this.place };
    const owner = { begin, applied: () => this.mark() };
    const replay = async (): Promise<void> => {
      await Replay.run(entry, bookmark, mirror.fold.ledger, owner, context, controller.signal);
      await pause(LOOK, controller.signal);
    };
    const watch = async (): Promise<void> => {
      do await pause(LOOK, controller.signal);
      while (!controller.signal.aborted && !this.isNearEnd());
    };
    await Promise.race([replay(), watch()]).finally(() => controller.abort());
  }

  private isNearEnd(): boolean {
    const { place, cursor } = this;
    return isPosition(place) && place.sequence !== undefined && !cursor.inSnapshot && this.canGoLive(place);
  }
}

/** About how much of a log lies after this offset. */
function bytesFrom({ log }: Topic, at: number): number {
  const { bytesBefore, bytes, offset, start, end } = log.segmentAt(at);
  return log.bytes - bytesBefore - (bytes * (at - offset)) / Math.max(1, end - start);
}
