import { COMMIT_END, isRun, RingsideError, type Run, type Signal } from '../../data/src/index.js';
import {
  lossless,
  Pace,
  type Cursor,
  type Feed,
  type History,
  type Reader as FeedReader,
  type Task,
  type Topic,
} from '../../delivery/src/index.js';
import { DataRingWriter, Doorbell, NotificationWriter, Slot } from '../../ring/src/index.js';
import {
  allocateLink,
  allocateRing,
  ENDS_COMMIT,
  LinkWriter,
  type Link,
  type Receiver,
  type Sending,
} from '../../threads/src/index.js';

const MAX_READERS = 64;
/** The most rows taken from the log at a time. */
const STRIDE = 4096;

interface Reader {
  /** It joins once everything up to this sequence has been sent to the others. */
  readonly sequence: number;
  readonly onJoined: (link: Link, history: History) => void;
  joined?: { readonly cursor: number; readonly receiver: Receiver };
}

/**
 * Sends a topic's changes to the threads that read it. It is one blocking subscription and one data ring however
 * many they are, so the slowest of them sets the pace, and slows the topic's writers as any subscriber does.
 */
export class Publisher implements FeedReader, Task {
  readonly borrows = false;
  readonly name: string;
  queued = false;
  private readonly feed: Feed;
  private readonly cursor: Cursor;
  private readonly pace: Pace;
  private readonly writer: LinkWriter;
  private readonly doorbell = new Doorbell();
  private readonly readers = new Set<Reader>();
  private sending?: Sending;
  private midCommit = false;
  private asleep = false;

  constructor(
    topic: Topic,
    private readonly onGone: () => void,
  ) {
    this.name = `workers that read ${topic.name}`;
    this.feed = topic.feed;
    this.cursor = topic.feed.open(lossless(topic), 'flowing', this);
    this.pace = new Pace(topic.feed.scheduler);
    const layout = topic.schema.changes;
    this.writer = new LinkWriter(
      new DataRingWriter(allocateRing(layout, topic.settings, MAX_READERS)),
      layout,
      false,
    );
  }

  get draining(): boolean {
    return this.sending !== undefined || !this.cursor.caughtUp;
  }

  get progress(): number {
    return this.cursor.progress;
  }

  hasPassed(): boolean {
    return true;
  }

  /** Adds a reader of every later change. Call the result once that reader has stopped reading. */
  join(onJoined: Reader['onJoined']): () => void {
    if (this.readers.size === MAX_READERS) {
      const { topic } = this.feed.changes;
      const message = `Topic "${topic}" already has ${MAX_READERS} subscriptions on worker threads.`;
      throw new RingsideError('TOO_MANY_SUBSCRIBERS', message, { topic });
    }
    const reader: Reader = { sequence: this.feed.log.sequence, onJoined };
    this.readers.add(reader);
    this.wake();
    return () => this.remove(reader);
  }

  wake(): void {
    this.feed.scheduler.schedule(this);
  }

  run(): void {
    if (this.readers.size === 0) return;
    this.feed.moved();
    if (!this.sending) {
      const alike = this.feed.tags?.alikeAfter(this.cursor.sequence) ?? Infinity;
      const entry = this.cursor.take(Math.min(STRIDE, alike, this.admitReaders()));
      if (!entry) return;
      this.sending = this.send(entry);
    }
    if (!this.sending.next().done) {
      this.doorbell.arm();
      if (!this.sending.next().done) return this.sleep();
    }
    this.sending = undefined;
    this.pace.spend(STRIDE);
    this.wake();
  }

  private sleep(): void {
    if (this.asleep) return;
    this.asleep = true;
    void this.doorbell.wait().then(() => {
      this.asleep = false;
      this.wake();
    });
  }

  /** Lets in the readers whose place has come, and gives how many changes may be sent before the next one's. */
  private admitReaders(): number {
    const { writer, cursor } = this;
    for (const reader of this.readers) {
      if (reader.joined) continue;
      if (reader.sequence > cursor.sequence) return reader.sequence - cursor.sequence;
      const place = writer.data.join();
      const link = allocateLink([{ ring: writer.data.ring, reader: place }], this.doorbell.buffer);
      const receiver = {
        notifications: new NotificationWriter(link.notifications),
        slot: new Slot(link.slots, 0),
      };
      writer.receivers.push(receiver);
      reader.joined = { cursor: place, receiver };
      reader.onJoined(link, { epoch: this.feed.changes.epoch, sequence: cursor.sequence });
    }
    return Infinity;
  }

  private remove(reader: Reader): void {
    const { writer } = this;
    if (!this.readers.delete(reader)) return;
    if (reader.joined) writer.data.leave(reader.joined.cursor);
    writer.receivers = writer.receivers.filter((receiver) => receiver !== reader.joined?.receiver);
    this.doorbell.ring();
    if (this.readers.size > 0) return;
    this.feed.remove(this.cursor);
    this.onGone();
  }

  private *send(entry: Run | Signal): Sending {
    if (!isRun(entry)) {
      yield* this.awaitCredit();
      if (entry.type === 'watermark')
        yield* this.writer.sendWatermark(entry.timestamp, this.midCommit ? 0 : ENDS_COMMIT);
      return;
    }
    const { chunk, start, end, timestamp } = entry;
    const tag = entry.snapshot ? undefined : this.feed.tags?.find(entry.sequence + 1);
    let whole = end;
    while (whole > start && (chunk[0][whole - 1] & COMMIT_END) === 0) whole--;
    if (whole > start) {
      yield* this.awaitCredit();
      yield* this.writer.sendRows({ chunk, start, end: whole }, tag ? 0 : ENDS_COMMIT, timestamp);
      if (tag) yield* this.writer.sendPostscript(JSON.stringify(tag), ENDS_COMMIT);
      this.midCommit = false;
    }
    if (whole < end) {
      yield* this.awaitCredit();
      this.midCommit = true;
      yield* this.writer.sendRows({ chunk, start: whole, end }, 0, timestamp);
    }
  }

  /** Credit admits whole commits: a reader gives none for a commit until it has seen the end of it. */
  private *awaitCredit(): Sending {
    while (!this.midCommit && !this.writer.receivers.every(({ slot }) => slot.hasCredit())) yield;
  }
}
