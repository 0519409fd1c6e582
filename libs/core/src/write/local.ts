import type { Commit, Stager } from '../../../data/src/index.js';
import type { DeliverySettings, Scheduler, Stall, Topic } from '../../../delivery/src/index.js';
import { stateFull, type Destination, type Sequencer } from './destination.js';

/** A source on the app's thread. Writes go straight to its log: there is no ring where there is no thread between. */
export class LocalDestination implements Destination {
  readonly stager: Stager;
  readonly settings: DeliverySettings;
  /** There once it takes no more writes. */
  refusal: (() => Error) | undefined = undefined;

  constructor(readonly topic: Topic) {
    this.stager = topic.stager;
    this.settings = topic.settings;
  }

  tryRow(row: unknown): boolean {
    const { topic } = this;
    if (this.refusal || topic.stateIsFull || !topic.feed.hasRoom()) {
      this.stager.row(row);
      this.assertOpen(true);
      return false;
    }
    topic.writeRow(row);
    return true;
  }

  hasRoom(): boolean {
    return this.topic.feed.hasRoom();
  }

  hasReserve(): boolean {
    if (this.hasRoom()) return true;
    const { rows, bytes } = this.topic.feed.room();
    return rows > -this.settings.capacity && bytes > -this.settings.maxBytes;
  }

  assertOpen(adds: boolean): void {
    if (this.refusal) throw this.refusal();
    if (adds && this.topic.stateIsFull) throw stateFull(this.topic.name, this.settings.maxStateBytes);
  }

  watch(watcher: () => void): () => void {
    return this.topic.feed.watch(watcher);
  }

  nextTurn(): Promise<void> {
    return this.topic.feed.writersTurn();
  }

  stall(): Stall | undefined {
    return this.topic.feed.stall();
  }
}

/** Orders commits by their arrival on the app's thread, and numbers their changes there. */
export class LocalSequencer implements Sequencer<LocalDestination> {
  /** While it makes a commit of several parts, a number that no other has. Else 0. */
  transaction = 0;
  private transactions = 0;

  constructor(private readonly scheduler: Scheduler) {}

  commit({ parts, silent }: Commit<LocalDestination>): undefined {
    const time = this.scheduler.now();
    const starts = parts.length > 1 ? new Map<Topic, number>() : undefined;
    if (starts) this.transaction = ++this.transactions;
    for (const part of parts) {
      const { topic } = part.topic;
      if (!part.rows) topic.advanceWatermark(part.watermark);
      else if (silent) topic.load(part.rows, time);
      else {
        // Each part was staged as if it were the last of its topic.
        if (!starts?.has(topic)) starts?.set(topic, topic.log.sequence);
        else if (starts.get(topic) !== topic.log.sequence) topic.log.markCommitEnd(false);
        topic.write(part.rows, time);
      }
    }
    this.transaction = 0;
  }

  /** As `commit`, for the dispatcher: being outside any write, it may deliver rows from where they lie in a ring. */
  commitFromRing(commit: Commit<LocalDestination>): void {
    const [part] = commit.parts;
    const lent = commit.parts.length === 1 && !commit.silent && part.rows && part.topic.topic.lend(part.rows);
    if (!lent) this.commit(commit);
  }
}
