import {
  BatchSource,
  ChangeBuilder,
  Stager,
  type ArrowEncoder,
  type Rows,
  type Run,
  type Schema,
} from '../../data/src/index.js';
import { Feed } from './feed.js';
import { Log } from './log.js';
import type { Scheduler } from './scheduler.js';
import type { DeliverySettings } from './settings.js';
import { Table } from './table.js';

export interface History {
  readonly epoch: string;
  readonly sequence: number;
}

/** A topic on the thread that delivers it: its log, its table if it has a key, and its feed. Writes here never wait. */
export class Topic {
  readonly name: string;
  readonly log: Log;
  readonly feed: Feed;
  readonly stager: Stager;
  /** Made on first write, so that a quiet topic costs little. */
  private table?: Table;

  constructor(
    readonly schema: Schema,
    readonly settings: DeliverySettings,
    history: History,
    private readonly scheduler: Scheduler,
    /** Needed only if a subscriber takes batches. */
    encodeArrow: ArrowEncoder | undefined,
  ) {
    this.name = schema.name;
    this.stager = new Stager(schema);
    this.log = new Log(schema.changes, settings, history.sequence);
    const batches = new BatchSource(new ChangeBuilder(schema, history.epoch), encodeArrow);
    this.feed = new Feed(this.log, batches, settings, scheduler, () => this.snapshot());
  }

  get tableRows(): number {
    return this.table?.size ?? 0;
  }

  get tableBytes(): number {
    return this.table?.bytes ?? 0;
  }

  get stateIsFull(): boolean {
    return this.table !== undefined && this.table.bytes >= this.settings.maxStateBytes;
  }

  /** Checks one row and commits it. An append-only topic's row is encoded straight into the log. */
  writeRow(row: unknown): void {
    if (this.schema.keyed) return this.write(this.stager.row(row), this.scheduler.now());
    const { log } = this;
    const at = log.claim();
    const bytes = this.stager.encode(row, 0, at, log.chunk);
    log.publish(1, bytes, this.scheduler.now());
    this.feed.grew();
  }

  write(rows: Rows, time: number): void {
    if (this.schema.keyed) (this.table ??= new Table(this.schema)).apply(rows, this.log, time);
    else this.log.append(this.schema.rows, rows, time);
    this.feed.grew();
  }

  /** A silent write. */
  load(rows: Rows, time: number): void {
    if (this.schema.keyed) (this.table ??= new Table(this.schema)).apply(rows, undefined, time);
    this.log.append(this.schema.rows, rows, time, 'loaded');
    this.feed.grew();
  }

  /** Appends changes that another thread has already worked out and numbered. */
  mirror(changes: Rows, time: number): void {
    this.log.append(this.schema.changes, changes, time);
    this.feed.grew();
  }

  advanceWatermark(time: number): void {
    this.log.appendWatermark(time);
    this.feed.grew();
  }

  /**
   * Delivers rows from where they lie, if every subscriber takes them that way and is ready. The log keeps no copy
   * of them then. It runs callbacks, so it must not be called from a write.
   */
  lend(rows: Rows): boolean {
    const { feed, log } = this;
    if (this.schema.keyed || feed.readers.size === 0) return false;
    for (const reader of feed.readers) if (!reader.borrows || !reader.cursor.caughtUp) return false;
    log.borrow(rows, this.scheduler.now());
    const { offset } = log;
    for (const reader of feed.readers) if (reader.borrows) reader.run();
    // A callback may have written, paused another or subscribed.
    let passed = log.offset === offset;
    for (const reader of feed.readers) passed &&= reader.cursor.caughtUp;
    if (passed) log.forget();
    else log.keepLoan();
    feed.moved();
    return true;
  }

  snapshot(): Run[] {
    const { log } = this;
    return this.schema.keyed ? (this.table?.snapshot(log.sequence, log.timestamp) ?? []) : log.held();
  }
}
