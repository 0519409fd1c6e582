import { isAhead, StartupHold, type Entry, type Topic } from '../../../core/src/replicating.js';
import { RingsideError } from '../../../data/src/index.js';
import type { Context } from '../context.js';
import { fits } from '../deploying/columns.js';
import { isPosition, type Bookmark } from '../format/group-record.js';
import type { StoredTopic } from '../format/manifest.js';
import type { Ledger } from '../ledger.js';
import { baseOf, Face, specOf } from '../reading/face.js';
import { Fold, type FoldOwner } from '../reading/fold.js';
import type { TopicFold } from '../reading/topic-fold.js';
import { movementOf } from '../waiting.js';

/** The keeper may delete a checkpoint that is being read, in favour of one that serves as well. */
const ATTEMPTS = 3;

export interface ReplayOwner {
  /** It is called again if the topic's life ends, and the subscriber is to go on in the next. */
  begin(replay: Replay, heldFrom: number): void;
  /** It has had another entry, since `begin`. */
  applied(): void;
}

/** `ended`: its subscriber has had all of a life that has ended. */
type Outcome = 'ended' | 'not found' | 'lost its way';

/** A topic of one group's own, made again from a checkpoint and the entries after it. */
export class Replay implements FoldOwner {
  readonly fold: Fold;
  private face: Face | undefined = undefined;
  /** Its topic's life has ended, and it gets no more changes. */
  private hasEnded = false;
  private hasBegun = false;
  /** The last epoch's topic, which its subscriber leaves once it has had all of it. */
  private previous: Topic | undefined = undefined;
  private hold: StartupHold | undefined = undefined;

  /** With `life`, it takes no other. */
  private constructor(
    private readonly entry: Entry,
    ledger: Ledger,
    private readonly life: string | undefined,
    private readonly context: Context,
    private readonly signal: AbortSignal,
  ) {
    this.fold = new Fold(ledger, this, context, signal);
  }

  /**
   * Looks for a bookmark's place, calls `begin`, and feeds the topic as its subscriber makes room. Where the place is gone
   * it begins with the oldest that Redis has of the present topic. It resolves if it has lost its way.
   */
  static async run(
    entry: Entry,
    bookmark: Bookmark,
    home: Ledger,
    owner: ReplayOwner,
    context: Context,
    signal: AbortSignal,
  ): Promise<void> {
    const { stream, id, from } = bookmark;
    for (let left = isPosition(from) ? ATTEMPTS : 0; left > 0; left--) {
      const exact = new Replay(entry, context.ledger(stream), undefined, context, signal);
      if ((await exact.attempt(id, from, owner)) !== 'lost its way') break;
      if (exact.hasBegun) return;
    }
    const { life } = home.latest.manifest.topics.get(baseOf(entry).name) ?? {};
    await new Replay(entry, home.latest, life, context, signal).attempt(0, from, owner);
  }

  get topic(): Topic {
    return (this.face as Face).topic;
  }

  wants({ spec, life }: StoredTopic): boolean {
    return (
      spec.name === baseOf(this.entry).name &&
      !this.hasBegun &&
      life === (this.life ?? life) &&
      fits(specOf(this.entry), spec)
    );
  }

  began(topic: TopicFold): void {
    const face = (this.face = new Face(
      this.entry,
      { secret: topic.stored.secret, caughtUp: () => Promise.resolve() },
      this.context,
    ));
    face.onRenewed = (old) => {
      if (!this.hasBegun) return this.keepFromHere();
      this.previous = old;
      this.context.registry.mover.succeed(old, face.topic);
    };
    this.hasEnded = false;
    topic.add(face);
    this.keepFromHere();
  }

  ended(faces: readonly Face[]): void {
    this.hasEnded ||= faces.length > 0;
  }

  private async attempt(id: number, from: Bookmark['from'], owner: ReplayOwner): Promise<Outcome> {
    try {
      await this.fold.restore((all) => all.findLast(({ to }) => to <= id));
      if (!(await this.seek(from))) return 'not found';
      this.signal.throwIfAborted();
      const hold = this.hold as StartupHold;
      this.hasBegun = true;
      owner.begin(this, hold.cursor.offset);
      hold.release();
      await this.feed(owner);
      return 'ended';
    } catch (error) {
      if (error instanceof RingsideError && error.code === 'POSITION_EXPIRED') return 'lost its way';
      throw error;
    }
  }

  /** Applies entries until the place is in the log, or just behind it. Answers `false` if its epoch never comes. */
  private async seek(from: Bookmark['from']): Promise<boolean> {
    const { fold } = this;
    let wasInEpoch = false;
    for (;;) {
      const topic = this.face?.topic;
      const isAtEnd = fold.applied >= fold.ledger.head;
      if (typeof from === 'string' || 'time' in from) {
        if (topic && (typeof from === 'string' || topic.log.timestamp >= from.time || isAtEnd)) return true;
      } else {
        const isInEpoch = topic?.feed.changes.epoch === from.epoch;
        // An epoch that ended short of the place has lost its last changes with Redis's data.
        if (isInEpoch ? !isAhead(topic, from) : wasInEpoch) return true;
        // With a life, it is the last resort.
        if (this.life !== undefined && topic && (isAtEnd || !isInEpoch)) return true;
        if (this.life === undefined && isAtEnd) return false;
        wasInEpoch = isInEpoch;
      }
      if (topic) this.keepFromHere();
      await fold.step();
    }
  }

  /** One entry may be larger than the log, and the place may lie in the middle of it. */
  private keepFromHere(): void {
    this.hold?.release();
    this.hold = new StartupHold(this.topic);
  }

  private async feed(owner: ReplayOwner): Promise<void> {
    const { fold, signal } = this;
    const until = async (holds: () => boolean): Promise<void> => {
      while (!holds() && !signal.aborted) await movementOf(this.topic, signal);
      signal.throwIfAborted();
    };
    // One that may drop changes is given them no faster than it takes them, or a replay would drop nearly all.
    const isTaken = (most: number): boolean =>
      !this.previous?.feed.size &&
      this.topic.feed.cursors().every((cursor) => cursor.lag <= most * cursor.allowance);
    while (!this.hasEnded) {
      const entry = await fold.next();
      await until(() => this.topic.feed.hasRoom() && isTaken(0.5));
      this.previous = undefined;
      await fold.apply(entry);
      this.topic.feed.router?.catchUp();
      owner.applied();
    }
    await until(() => isTaken(0));
  }
}
