import { isRun, parsePositions, rowsIn, type Point, type Run, type Signal } from '../../../data/src/index.js';
import type { Filter } from '../../../sql/src/index.js';
import type { Cursor, Reader } from '../cursor.js';
import { CHANGES, EVENT_BITS, RELOADS } from '../interest.js';
import type { Policy } from '../policy.js';
import { startOf, type From } from '../start.js';
import type { Topic } from '../topic.js';

const INTEREST = CHANGES | EVENT_BITS.lagged | EVENT_BITS.reset | RELOADS;
/** What may wait for a client that has no room. A filter's trail costs about 170 bytes for each change. */
const MAX_WAITING_ROWS = 1024;
const MAX_WAITING_BYTES = 256 * 1024;

export function remotePolicy({ settings }: Topic, conflates = false): Policy {
  return {
    interest: INTEREST,
    overflow: conflates ? 'conflate' : 'drop-oldest',
    bufferSize: conflates ? MAX_WAITING_ROWS : settings.capacity,
    sample: 1,
    throttled: false,
  };
}

export function fromPoint({ feed }: Topic, point: Point): From {
  return parsePositions(feed.changes.positionAfter(point))?.[0] as From;
}

/**
 * A remote client's place on a feed. While the client has no room the cursor runs on ahead and only counts, so that
 * nothing is held, folded or encoded for it. Later it goes back to where the client stands, if the log still has that.
 */
export class RemoteCursor {
  /** The changes between the client's place and the cursor's. */
  skipped = 0;
  folded = 0;
  /** The client's rows cannot be put right by changes alone. */
  stale = false;
  private skippedFrom: Point = 0;

  constructor(
    private readonly topic: Topic,
    private readonly filter: Filter | undefined,
    public cursor: Cursor,
    private readonly reader: Reader & { inbox: Cursor },
  ) {}

  get conflates(): boolean {
    return this.cursor.policy.overflow === 'conflate';
  }

  get point(): Point {
    return this.skipped > 0 ? this.skippedFrom : this.cursor.point;
  }

  /** The client can take no changes just now. */
  shed(): void {
    const { cursor } = this;
    if (this.conflates || !cursor.flowing) return;
    const most = Math.min(MAX_WAITING_ROWS, cursor.allowance / 2);
    if (this.skipped > 0 || cursor.behind > most || cursor.bytesBehind > MAX_WAITING_BYTES) this.skip();
  }

  /** Goes back to the client's place, or as near as it can. Gives the number of rows that are lost. */
  rewind(): number {
    const { topic } = this;
    const { log, schema } = topic;
    this.cursor.sync();
    this.skip();
    const { skipped, skippedFrom } = this;
    const start = startOf(this.reader.name, topic, fromPoint(topic, skippedFrom), INTEREST);
    // A snapshot is the shorter way to the same rows.
    if (schema.keyed) this.stale ||= skipped > Math.max(topic.original.tableRows, 2 * MAX_WAITING_ROWS);
    const hasExpired = parseInt(String(skippedFrom)) < log.earliest;
    if (start.snapshot) this.stale ||= schema.keyed || !hasExpired;
    if (this.stale) return 0;
    this.moveTo(start.snapshot ? log.offsetAfter(log.earliest) : start.offset);
    return Math.max(0, skipped - this.cursor.lag);
  }

  /** Moves to the end of the log, because a snapshot takes the place of all that waits. */
  restart(conflates: boolean): void {
    this.cursor.sync();
    this.folded += this.skipped + this.cursor.lag;
    this.stale = false;
    this.moveTo(this.topic.log.offset, conflates);
  }

  moveTo(offset: number, conflates = false): void {
    const { topic, filter, reader, cursor: old } = this;
    const reading = { policy: remotePolicy(topic, conflates), filter, start: { offset } };
    // The new one first, so that a feed that only they share lives on.
    reader.inbox = this.cursor = topic.feed.open(reading, old.flowing ? 'flowing' : 'paused', reader);
    if (old.policy.overflow === 'conflate') this.folded += old.folded;
    old.close(false);
    topic.feed.remove(old);
    this.skipped = 0;
  }

  /** Whether a live change comes next. */
  seekChange(): boolean {
    const { cursor } = this;
    return cursor.seek() && cursor.at < cursor.stop;
  }

  /** Takes the live changes before the log's offset `limit`, until they have `maxBytes`. `end` is the offset after them. */
  takeChanges(limit: number, maxBytes: number): { runs: Run[]; end: number } {
    const { cursor } = this;
    const layout = this.topic.schema.rows;
    const runs: Run[] = [];
    let end = 0;
    for (let bytes = 0; this.seekChange() && bytes < maxBytes && cursor.offset < limit;) {
      const { segment, at, offset } = cursor;
      const most = Math.min(cursor.stop - at, limit - offset);
      let count = 0;
      while (count < most && bytes < maxBytes) bytes += layout.sizeOf(segment.chunk, at + count++);
      runs.push(cursor.takeFound(count) as Run);
      end = offset + count;
    }
    return { runs, end };
  }

  /** Passes the live changes before the log's offset `end`, and gives their number. */
  passChanges(end: number): number {
    const { cursor } = this;
    let rows = 0;
    while (this.seekChange() && cursor.offset < end) rows += rowsIn(cursor.takeFound(end - cursor.offset));
    return rows;
  }

  /** Takes net changes, or what was left at the end, up to `maxBytes` or a signal. */
  takeOwed(maxBytes: number): { runs: Run[]; signal?: Signal } {
    const layout = this.topic.schema.rows;
    const runs: Run[] = [];
    for (let bytes = 0; bytes < maxBytes;) {
      const entry = this.cursor.take(1);
      if (!entry || !isRun(entry)) return { runs, signal: entry };
      runs.push(entry);
      bytes += layout.sizeOf(entry.chunk, entry.start);
    }
    return { runs };
  }

  private skip(): void {
    const { cursor } = this;
    if (this.skipped === 0) this.skippedFrom = cursor.point;
    for (let entry; (entry = cursor.take(Infinity));) {
      if (isRun(entry)) this.skipped += rowsIn(entry);
      else if (entry.type === 'lagged') this.skipped += entry.missed;
      else this.stale = true;
    }
  }
}
