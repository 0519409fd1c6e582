import { isRun, rowsIn, sliceRun, type Point, type Run } from '../../../data/src/index.js';
import type { Filter } from '../../../sql/src/index.js';
import type { Cursor, Reader } from '../cursor.js';
import { CHANGES, EVENT_BITS, RELOADS } from '../interest.js';
import type { Policy } from '../policy.js';
import type { Segment } from '../segment.js';
import type { Topic } from '../topic.js';
import { Sieve } from './sieve.js';

/** What may wait for a client that takes none. A filter's trail costs about 170 bytes for each change. */
const MAX_WAITING_ROWS = 1024;
const MAX_WAITING_BYTES = 256 * 1024;
const MAX_CONFLATED_KEYS = 16_384;

/** Changes that have been taken. `end` is the log's offset after them. */
interface Taken {
  readonly runs: readonly Run[];
  readonly end: number;
}

export const countRows = (runs: readonly Run[]): number => runs.reduce((sum, run) => sum + rowsIn(run), 0);

export function remotePolicy({ settings }: Topic, conflates = false): Policy {
  return {
    interest: CHANGES | EVENT_BITS.lagged | EVENT_BITS.reset | RELOADS,
    overflow: conflates ? 'conflate' : 'drop-oldest',
    bufferSize: settings.capacity,
    sample: 1,
    throttled: false,
  };
}

/**
 * A remote client's place in a topic. One that keeps up reads through its cursor. For one that does not, the cursor
 * runs on ahead and only counts, so that nothing is held for it, and the client replays the log until the two meet.
 */
export class RemoteCursor {
  /** The changes between the client's place and the cursor's. */
  skipped = 0;
  folded = 0;
  /** Rows of an append-only topic that the log has let go of, and that the client has not been told of. */
  missed = 0;
  /** The client's rows cannot be put right by changes alone. */
  stale = false;
  /** The client's place in the log, while that is not the cursor's. */
  private replayAt: number | undefined = undefined;
  /** What lies before this offset is not yet counted in `skipped`. */
  private uncountedTo = 0;
  /** Where the replay ends, once the cursor has closed. */
  private last: number | undefined = undefined;
  private loadedTo: number;
  private readonly sieve: Sieve | undefined;

  constructor(
    private readonly topic: Topic,
    private readonly filter: Filter | undefined,
    private cursor: Cursor,
    private readonly reader: Reader & { inbox: Cursor },
  ) {
    this.loadedTo = topic.log.loadedTo;
    // The router has reported any failure already.
    this.sieve = filter && new Sieve(filter, topic.feed.rowOperations, () => undefined);
  }

  get conflates(): boolean {
    return this.cursor.policy.overflow === 'conflate';
  }

  get replays(): boolean {
    return this.replayAt !== undefined;
  }

  get idle(): boolean {
    return !this.replays && this.cursor.idle;
  }

  /** The log's offset before which the client has had everything. */
  get offset(): number {
    return this.replayAt ?? this.cursor.passed;
  }

  get point(): Point {
    const { replayAt, topic } = this;
    if (replayAt === undefined) return this.cursor.point;
    return replayAt < topic.log.firstOffset
      ? 'snapshot'
      : topic.log.pointAt(topic.log.sequenceAt(replayAt), replayAt);
  }

  /** Whether there has been a silent commit since the client's snapshot. */
  get missesLoad(): boolean {
    return this.topic.log.loadedTo > this.loadedTo;
  }

  resumeAt(offset: number): void {
    const { log } = this.topic;
    if (offset >= log.offset) return;
    this.replayAt = offset;
    if (this.sieve) this.uncountedTo = log.offset;
    else this.skipped = log.sequence - log.sequenceAt(offset);
  }

  /** The client can take no changes just now. */
  shed(): void {
    const { cursor } = this;
    if (!cursor.flowing) return;
    if (!this.conflates) {
      const most = Math.min(MAX_WAITING_ROWS, cursor.allowance / 2);
      if (this.replays || cursor.behind > most || cursor.bytesBehind > MAX_WAITING_BYTES) this.skip();
      return;
    }
    // Folding here, in the client's own turn, keeps it out of writes.
    if (cursor.behind <= MAX_CONFLATED_KEYS) cursor.reckon();
    if (cursor.lag > MAX_CONFLATED_KEYS) this.giveUp();
  }

  /** Answers whether changes can be taken. If not, it is stale, or idle, or needs another turn. */
  seek(): boolean {
    const { cursor, topic } = this;
    const { log, schema } = topic;
    if ((this.stale ||= schema.keyed && this.missesLoad)) return false;
    if (!this.replays && !cursor.seek()) return false;
    if (!this.replays && (this.conflates || cursor.at < cursor.stop)) return true;
    this.skip();
    const limit = this.last ?? cursor.passed;
    const hasExpired = this.offset < log.firstOffset;
    // A snapshot may be the shorter way to the same rows.
    if (schema.keyed) this.stale = hasExpired || this.skipped > this.worthOfSnapshot;
    else if (hasExpired && !this.stale) {
      this.replayAt = Math.min(limit, log.offsetAfter(log.earliest));
      const held = this.count(this.replayAt, limit);
      this.missed += Math.max(0, this.skipped - held);
      this.skipped = held;
    }
    if (this.stale) return false;
    if (this.offset < limit) return true;
    this.replayAt = undefined;
    this.skipped = 0;
    return false;
  }

  /** So many changes of a keyed topic take about as long to send as its rows. */
  get worthOfSnapshot(): number {
    return Math.max(this.topic.original.tableRows, 2 * MAX_WAITING_ROWS);
  }

  /** Takes the changes that `seek` has found, before the log's offset `limit`, until it has looked at `maxBytes`. */
  take(limit: number, maxBytes: number): Taken {
    if (this.replayAt !== undefined) {
      const taken = this.read(this.replayAt, Math.min(limit, this.last ?? this.cursor.passed), maxBytes);
      this.pass(taken.end, countRows(taken.runs));
      return taken;
    }
    const { cursor } = this;
    const layout = this.topic.schema.rows;
    const runs: Run[] = [];
    let end = 0;
    for (let bytes = 0; this.seekOnTrail() && bytes < maxBytes && cursor.offset < limit;) {
      const { segment, at, offset } = cursor;
      const most = Math.min(cursor.stop - at, limit - offset);
      let count = 0;
      while (count < most && bytes < maxBytes) bytes += layout.sizeOf(segment.chunk, at + count++);
      runs.push(cursor.takeFound(count) as Run);
      end = offset + count;
    }
    return { runs, end };
  }

  /** Whether it can move to this offset by `pass`. */
  reaches(end: number): boolean {
    return end <= (this.last ?? (this.replays ? this.cursor.passed : this.cursor.trail.frontier.offset));
  }

  /** Moves to the log's offset `end`, over so many changes. */
  pass(end: number, rows: number): void {
    const { cursor } = this;
    let left = rows;
    if (!this.replays) {
      while (this.seekOnTrail() && cursor.offset < end) left -= rowsIn(cursor.takeFound(end - cursor.offset));
      if (cursor.passed >= end) return;
      // A silent commit lies among them.
      this.skip();
    }
    [this.replayAt, this.skipped] = [end, Math.max(0, this.skipped - left)];
  }

  takeConflated(maxBytes: number): Run[] {
    const layout = this.topic.schema.rows;
    const runs: Run[] = [];
    for (let bytes = 0, entry; bytes < maxBytes && (entry = this.cursor.take(1)) && isRun(entry);) {
      runs.push(entry);
      bytes += layout.sizeOf(entry.chunk, entry.start);
    }
    return runs;
  }

  /** Moves to the end of the log, where a snapshot takes the place of all that waits, or a conflation has ended. */
  restart(conflates: boolean): void {
    const { topic, filter, reader, cursor: old } = this;
    const { log, feed } = topic;
    old.sync();
    this.folded += this.skipped + old.lag + (this.conflates ? old.folded : 0);
    this.skipped = this.uncountedTo = 0;
    this.replayAt = undefined;
    this.stale = false;
    this.loadedTo = log.loadedTo;
    if (this.last !== undefined) return;
    // The new one first, so that a feed that only they share lives on.
    const reading = { policy: remotePolicy(topic, conflates), filter, start: { offset: log.offset } };
    reader.inbox = this.cursor = feed.open(reading, old.flowing ? 'flowing' : 'paused', reader);
    old.close(false);
    feed.remove(old);
  }

  /** The cursor is about to close. What has been written by now can still be replayed. */
  close(): void {
    if (this.conflates) this.giveUp();
    this.cursor.sync();
    this.skip();
    this.last = this.topic.log.offset;
  }

  private giveUp(): void {
    this.restart(false);
    this.stale = true;
  }

  private seekOnTrail(): boolean {
    const { cursor } = this;
    return cursor.seek() && cursor.at < cursor.stop;
  }

  private skip(): void {
    const { cursor, topic } = this;
    const from = (this.replayAt ??= cursor.passed);
    if (this.uncountedTo > 0 && !topic.schema.keyed) {
      if (from < topic.log.firstOffset) this.stale = true;
      else this.skipped += this.count(from, this.uncountedTo);
    }
    this.uncountedTo = 0;
    for (let entry; (entry = cursor.take(Infinity));)
      this.skipped += isRun(entry) ? rowsIn(entry) : entry.type === 'lagged' ? entry.missed : 0;
    // What a silent commit made the cursor pass over.
    this.skipped += cursor.folded;
    cursor.folded = 0;
  }

  private count(from: number, to: number): number {
    const { log } = this.topic;
    return this.sieve
      ? countRows(this.read(from, to, Infinity).runs)
      : log.sequenceAt(to) - log.sequenceAt(from);
  }

  private read(from: number, limit: number, maxBytes: number): Taken {
    const { log, schema } = this.topic;
    const runs: Run[] = [];
    let end = from;
    for (
      let bytes = 0, segment = log.segmentAt(from);
      end < limit && bytes < maxBytes;
      segment = segment.next as Segment
    ) {
      const start = segment.start + (end - segment.offset);
      const most = Math.min(segment.end, start + (limit - end));
      let at = segment.kind === 'changes' && maxBytes < Infinity ? start : most;
      while (at < most && bytes < maxBytes) bytes += schema.rows.sizeOf(segment.chunk, at++);
      if (segment.kind === 'changes' && at > start) runs.push(sliceRun(segment, start, at));
      end += at - start;
    }
    return { runs: this.sieve?.pass(runs) ?? runs, end };
  }
}
