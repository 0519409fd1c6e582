import { isAhead, placeOf, type Cursor, type Entry, type Subscriber } from '../../../core/src/replicating.js';
import type { ParsedPosition } from '../../../data/src/index.js';
import type { Context } from '../context.js';
import type { Bookmark } from '../format/group-record.js';
import type { Place } from '../ledger.js';
import type { Fold } from '../reading/fold.js';
import type { Mirror } from '../reading/mirror.js';
import { controllerUnder, pause } from '../waiting.js';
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
}

/**
 * Gives a group one topic's changes, while it has its lease. One that keeps up reads the app's own topic. One that is
 * behind reads a replay from Redis at its own pace, and so holds up nobody else on this replica.
 */
export class GroupReader {
  /** Whether it reads the app's own topic. */
  isLive = false;
  private hasBegun = false;
  private source: { readonly fold: Fold; readonly cursorIsOn: () => boolean } | undefined = undefined;
  private marks: Mark[] = [];

  constructor(
    readonly entry: Entry,
    private bookmark: Bookmark,
    private readonly subscriber: Subscriber,
    private readonly mirror: Mirror,
    private readonly context: Context,
  ) {}

  private get cursor(): Cursor {
    return cursorOn(this.subscriber, this.entry);
  }

  /** Ends only when the signal is aborted, and leaves the cursor where it is then. */
  async run(signal: AbortSignal): Promise<void> {
    let { from } = this.bookmark;
    if (typeof from === 'object' && isAhead(this.entry.topic, from) && !this.mirror.blockedBy)
      await this.entry.topic.replication?.caughtUp();
    while (!signal.aborted) {
      if (this.canGoLive(from)) await this.readLive(from, signal);
      else await this.readReplay(from, signal);
      if (this.hasBegun && !signal.aborted) from = placeOf(this.cursor);
    }
  }

  /** Where to go on, given the place before which the subscriber has finished with everything. */
  bookmarkAt(finished: ParsedPosition): Bookmark {
    if (!this.hasBegun) return this.bookmark;
    this.sample();
    const { epoch, sequence = -1 } = finished;
    const index = this.marks.findLastIndex((mark) => mark.epoch === epoch && mark.sequence <= sequence);
    const { stream, id } = this.marks[index] ?? this.bookmark;
    this.marks = this.marks.slice(index + 1);
    return (this.bookmark = { stream, id, from: finished });
  }

  private sample(): void {
    const { source, marks } = this;
    if (!source?.cursorIsOn()) return;
    const { log, changes } = this.cursor.feed;
    if (marks.at(-1)?.id === source.fold.applied) return;
    if (marks.length === MAX_MARKS) this.marks = marks.filter((_, n) => n % 2 === 0);
    this.marks.push({ ...source.fold.place, epoch: changes.epoch, sequence: log.sequence });
  }

  private canGoLive(from: Bookmark['from']): boolean {
    const { topic } = this.entry;
    if (typeof from === 'string' || 'time' in from) return from === 'snapshot';
    if (from.sequence === undefined) return true;
    const { log, feed } = topic;
    const isHeld =
      from.epoch === feed.changes.epoch && !isAhead(topic, from) && from.sequence >= log.earliest;
    return isHeld && log.sequence - from.sequence <= this.cursor.allowance / 2;
  }

  private async readLive(from: Bookmark['from'], signal: AbortSignal): Promise<void> {
    const { entry, subscriber, mirror } = this;
    const isMidSnapshot = typeof from === 'object' && 'epoch' in from && from.sequence === undefined;
    this.context.registry.mover.resume(
      subscriber,
      this.cursor,
      entry.topic,
      isMidSnapshot ? 'snapshot' : from,
    );
    this.source = {
      fold: mirror.fold,
      cursorIsOn: () => mirror.faces.get(entry)?.topic.feed === this.cursor.feed,
    };
    this.hasBegun = this.isLive = true;
    for (let looks = 0; looks < PATIENCE && !signal.aborted;) {
      await pause(LOOK, signal);
      const { cursor } = this;
      const holdsUp =
        cursor.rowRoom() < cursor.allowance / 5 || cursor.byteRoom() < entry.settings.maxBytes / 5;
      looks = holdsUp && !cursor.inSnapshot ? looks + 1 : 0;
    }
    this.isLive = false;
    if (!signal.aborted) park(subscriber, entry);
  }

  private async readReplay(from: Bookmark['from'], signal: AbortSignal): Promise<void> {
    const { entry, subscriber, mirror, context } = this;
    const controller = controllerUnder(signal);
    const begin = (replay: Replay, heldFrom: number): void => {
      const place = this.hasBegun ? placeOf(this.cursor) : from;
      context.registry.mover.resume(subscriber, this.cursor, replay.topic, place, heldFrom);
      this.source = { fold: replay.fold, cursorIsOn: () => replay.topic.feed === this.cursor.feed };
      this.hasBegun = true;
    };
    const replaying = Replay.run(
      entry,
      { ...this.bookmark, from },
      mirror.fold.ledger,
      begin,
      context,
      controller.signal,
    );
    const watching = async (): Promise<void> => {
      do await pause(LOOK, controller.signal);
      while (
        !controller.signal.aborted &&
        !(this.hasBegun && this.cursor.parkedAt === undefined && this.isNearEnd())
      );
    };
    await Promise.race([replaying, watching()]).finally(() => controller.abort());
    if (!signal.aborted) park(subscriber, entry);
  }

  private isNearEnd(): boolean {
    const place = placeOf(this.cursor);
    return place.sequence !== undefined && !this.cursor.inSnapshot && this.canGoLive(place);
  }
}

export function cursorOn({ inbox }: Subscriber, { name }: Entry): Cursor {
  return inbox.cursors.find(({ feed }) => feed.changes.topic === name) as Cursor;
}

/** Has a subscriber stand where it is, and get no more of this topic. */
export function park(subscriber: Subscriber, entry: Entry): void {
  const cursor = cursorOn(subscriber, entry);
  if (subscriber.state !== 'cancelled' && cursor.parkedAt === undefined)
    subscriber.park(cursor, entry.topic, placeOf(cursor));
}
