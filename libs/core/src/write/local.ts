import { Tag, type Commit, type Note, type Part, type Stager } from '../../../data/src/index.js';
import {
  stamp,
  type DeliverySettings,
  type Scheduler,
  type Stall,
  type Topic,
} from '../../../delivery/src/index.js';
import { stateFull, type Sequencer, type SourceDestination } from './destination.js';

/** A source on the app's thread. Writes go straight to its log: there is no ring where there is no thread between. */
export class LocalDestination implements SourceDestination {
  readonly stager: Stager;
  readonly settings: DeliverySettings;
  refusal: (() => Error) | undefined = undefined;
  onWait: (() => void) | undefined = undefined;

  constructor(
    readonly topic: Topic,
    private readonly isBootstrap = false,
  ) {
    this.stager = topic.stager;
    this.settings = topic.settings;
  }

  tryRow(row: unknown): boolean {
    const { topic } = this;
    if (this.refusal || topic.stateIsFull || topic.held || !topic.feed.hasRoom()) {
      this.stager.row(row);
      this.assertOpen(true);
      return false;
    }
    topic.writeRow(row);
    return true;
  }

  hasRoom(): boolean {
    return (this.isBootstrap || !this.topic.held) && this.topic.feed.hasRoom();
  }

  hasReserve(): boolean {
    if (this.hasRoom()) return true;
    if (this.topic.held) return false;
    const { rows, bytes } = this.topic.feed.room();
    return rows > -this.settings.capacity && bytes > -this.settings.maxBytes;
  }

  assertOpen(adds: boolean): void {
    if (this.refusal) throw this.refusal();
    if (adds && this.topic.stateIsFull) throw stateFull(this.topic.name, this.settings.maxStateBytes);
  }

  watch(watcher: () => void): () => void {
    this.onWait?.();
    return this.topic.feed.watch(watcher);
  }

  nextTurn(): Promise<void> {
    return this.topic.feed.writersTurn();
  }

  stall(): Stall | undefined {
    return this.topic.feed.stall();
  }
}

/** Puts first the deletes of all that these sources hold and the parts do not write. */
function withRemovals(
  parts: readonly Part<LocalDestination>[],
  replaced: readonly string[],
): Part<LocalDestination>[] {
  const removals = [...new Set(parts.map(({ topic }) => topic))]
    .filter(({ topic }) => replaced.includes(topic.name))
    .map((destination) => {
      const kept = parts.flatMap(({ topic, rows }) => (topic === destination && rows ? rows : []));
      return { topic: destination, rows: destination.topic.deletesOfAllBut(kept) };
    });
  return [...removals.filter(({ rows }) => rows.end > 0), ...parts];
}

function tagFor({ metadata, written }: Note): Tag | undefined {
  if (written !== undefined) return new Tag(metadata, { written, committed: stamp() });
  return metadata === undefined ? undefined : new Tag(metadata, undefined);
}

/** Orders commits by their arrival on the app's thread, and numbers their changes there. */
export class LocalSequencer implements Sequencer<LocalDestination> {
  /** While it makes a commit of several parts, a number that no other has. Else 0. */
  transaction = 0;
  private transactions = 0;

  constructor(private readonly scheduler: Pick<Scheduler, 'now'>) {}

  commit(commit: Commit<LocalDestination>): undefined {
    const { silent, note } = commit;
    const tag = note && tagFor(note);
    const parts = note?.replaced ? withRemovals(commit.parts, note.replaced) : commit.parts;
    const time = this.scheduler.now();
    const starts = parts.length > 1 ? new Map<Topic, number>() : undefined;
    if (starts) this.transaction = ++this.transactions;
    for (const part of parts) {
      const { topic } = part.topic;
      if (!part.rows) topic.advanceWatermark(part.watermark, tag);
      else if (silent) topic.load(part.rows, time);
      else {
        // Each part was staged as if it were the last of its topic.
        if (!starts?.has(topic)) starts?.set(topic, topic.log.sequence);
        else if (starts.get(topic) !== topic.log.sequence) topic.log.markCommitEnd(false);
        topic.write(part.rows, time, tag);
      }
    }
    this.transaction = 0;
  }

  /** As `commit`, for the dispatcher: being outside any write, it may deliver rows from where they lie in a ring. */
  commitFromRing(commit: Commit<LocalDestination>): void {
    const [part] = commit.parts;
    const { silent, note } = commit;
    const isPlain = !silent && note?.metadata === undefined && note?.written === undefined;
    const lent = commit.parts.length === 1 && isPlain && part.rows && part.topic.topic.lend(part.rows);
    if (!lent) this.commit(commit);
  }
}
