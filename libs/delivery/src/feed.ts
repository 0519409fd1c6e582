import { performance } from 'node:perf_hooks';
import type { BatchSource, ChangeBuilder, Run } from '../../data/src/index.js';
import { ChangeLoops } from './change-loops.js';
import type { Log } from './log.js';
import type { Scheduler, Task } from './scheduler.js';
import type { DeliverySettings } from './settings.js';

/** What a feed asks of each subscription on it. */
export interface FeedReader {
  readonly name: string;
  readonly cursor: FeedCursor;
  /** Takes rows straight from a ring, during a call of `run`. */
  readonly borrows: boolean;
  /** Whether `settled()` has no need to wait for it to get past this offset of the log. */
  hasPassed(offset: number): boolean;
  wake(): void;
  run(): void;
}

export interface FeedCursor {
  readonly segmentNumber: number;
  readonly caughtUp: boolean;
  readonly held: boolean;
  /** Grows whenever the cursor moves. */
  readonly progress: number;
  rowRoom(): number;
  byteRoom(): number;
  shed(): void;
}

export interface Room {
  readonly rows: number;
  readonly bytes: number;
}

/** The subscriber for which writers wait, and when it last moved, on the clock of `performance.now()`. */
export interface Stall {
  readonly reader: FeedReader;
  readonly since: number;
}

const TRIM_ROWS = 4096;
const TRIM_BYTES = 2 ** 20;

/** A log as its subscribers share it: it wakes them, frees what they have read, and says how much room they leave. */
export class Feed implements Task {
  queued = false;
  readonly readers = new Set<FeedReader>();
  readonly changes: ChangeBuilder;
  readonly loops: ChangeLoops;
  private readonly watchers = new Set<() => void>();
  private wokenAt = 0;
  private deferred = false;
  private trimAtOffset = 0;
  private trimAtBytes = 0;
  /** Room is known to last until the log's totals reach these, which spares a write a walk over the cursors. */
  private sequenceLimit = 0;
  private byteLimit = 0;
  private lastStall?: Stall & { readonly progress: number };

  constructor(
    readonly log: Log,
    readonly batches: BatchSource,
    readonly settings: DeliverySettings,
    readonly scheduler: Scheduler,
    readonly snapshot: () => Run[],
  ) {
    this.changes = batches.changes;
    this.loops = new ChangeLoops(this.changes);
  }

  add(reader: FeedReader): void {
    this.readers.add(reader);
    this.roomMayShrink();
  }

  remove(reader: FeedReader): void {
    this.readers.delete(reader);
    if (this.lastStall?.reader === reader) this.lastStall = undefined;
    this.moved();
  }

  /** Has `watcher` called, outside of any write, after the log grows or a cursor moves. */
  watch(watcher: () => void): () => void {
    this.watchers.add(watcher);
    return () => void this.watchers.delete(watcher);
  }

  grew(): void {
    const { log } = this;
    if (!this.queued) this.scheduler.schedule(this);
    // Here too, because a writer in a tight loop lets no task run.
    if (log.offset >= this.trimAtOffset || log.bytes >= this.trimAtBytes) this.trim();
  }

  moved(): void {
    if (!this.queued) this.scheduler.schedule(this);
  }

  roomMayShrink(): void {
    this.sequenceLimit = 0;
    this.moved();
  }

  run(): void {
    if (this.wokenAt !== this.log.offset) {
      this.wokenAt = this.log.offset;
      for (const reader of this.readers) reader.wake();
      // The rest can wait until they have had the change.
      if (!this.deferred) {
        this.deferred = true;
        return this.moved();
      }
    }
    this.deferred = false;
    if (this.log.overfull) this.trim();
    for (const watcher of this.watchers) watcher();
  }

  hasRoom(): boolean {
    if (this.log.sequence < this.sequenceLimit && this.log.bytes < this.byteLimit) return true;
    const { rows, bytes } = this.room();
    return rows > 0 && bytes > 0;
  }

  /** How much can be written before a blocking subscriber is too far behind. Negative after an overshoot. */
  room(): Room {
    let rows = this.settings.capacity;
    let bytes = this.settings.maxBytes;
    let slowest: FeedReader | undefined;
    for (const reader of this.readers) {
      const rowRoom = reader.cursor.rowRoom();
      const byteRoom = reader.cursor.byteRoom();
      if ((rowRoom <= 0 && rowRoom < rows) || (byteRoom <= 0 && byteRoom < bytes)) slowest = reader;
      rows = Math.min(rows, rowRoom);
      bytes = Math.min(bytes, byteRoom);
    }
    this.sequenceLimit = this.log.sequence + rows;
    this.byteLimit = this.log.bytes + bytes;
    const last = this.lastStall;
    if (!slowest) this.lastStall = undefined;
    else if (last?.reader !== slowest || last.progress !== slowest.cursor.progress) {
      this.lastStall = { reader: slowest, progress: slowest.cursor.progress, since: performance.now() };
    }
    return { rows, bytes };
  }

  stall(): Stall | undefined {
    this.room();
    return this.lastStall;
  }

  private trim(): void {
    const { log } = this;
    this.trimAtOffset = log.offset + TRIM_ROWS;
    this.trimAtBytes = log.bytes + TRIM_BYTES;
    let needed = log.tail.number;
    for (const { cursor } of this.readers) {
      cursor.shed();
      needed = Math.min(needed, cursor.segmentNumber);
    }
    log.evict(needed);
  }
}
