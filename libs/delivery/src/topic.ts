import {
  BatchSource,
  ChangeBuilder,
  Stager,
  type ArrowEncoder,
  type Rows,
  type Schema,
} from '../../data/src/index.js';
import type { Filter } from '../../sql/src/index.js';
import { Feed } from './feed.js';
import { Log } from './log.js';
import type { Scheduler } from './scheduler.js';
import type { DeliverySettings, Logger } from './settings.js';
import { snapshotOf, type Snapshot } from './snapshot.js';
import { Table } from './table.js';

export interface History {
  readonly epoch: string;
  readonly sequence: number;
}

/** The types whose values a filter and a table both take as keys just as they are. */
const PLAIN_KEYS = ['smallint', 'int', 'bigint', 'text', 'uuid'];

/** A topic on the thread that delivers it: its log, its table if it has a key, and its feed. Writes here never wait. */
export class Topic {
  readonly name: string;
  readonly startedAt: number;
  readonly log: Log;
  readonly feed: Feed;
  readonly stager: Stager;
  /** Made on first write, so that a quiet topic costs little. */
  private table?: Table;
  /** The last snapshot taken, for as long as anyone reads it. */
  private shared?: { readonly offset: number; readonly snapshot: WeakRef<Snapshot> };

  constructor(
    readonly schema: Schema,
    readonly settings: DeliverySettings,
    history: History,
    private readonly scheduler: Scheduler,
    logger: Logger,
    /** Needed only if a subscriber takes batches. */
    encodeArrow: ArrowEncoder | undefined,
  ) {
    this.name = schema.name;
    this.startedAt = scheduler.clock.now();
    this.stager = new Stager(schema);
    this.log = new Log(schema.changes, settings, history.sequence);
    const batches = new BatchSource(new ChangeBuilder(schema, history.epoch), encodeArrow);
    this.feed = new Feed(this.log, batches, settings, scheduler, logger, (filter) => this.snapshot(filter));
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
    if (this.schema.keyed) this.ownTable.apply(rows, this.log, time);
    else this.log.append(this.schema.rows, rows, time);
    this.feed.grew();
  }

  /** A silent write. */
  load(rows: Rows, time: number): void {
    if (this.schema.keyed) this.ownTable.apply(rows, undefined, time);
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
    if (this.schema.keyed || feed.size === 0 || feed.router) return false;
    for (const cursor of feed.unfiltered) if (!cursor.reader.borrows || !cursor.caughtUp) return false;
    log.borrow(rows, this.scheduler.now());
    const { offset } = log;
    for (const { reader } of feed.unfiltered) if (reader.borrows) reader.run();
    // A callback may have written, paused another or subscribed.
    let passed = log.offset === offset;
    for (const cursor of feed.unfiltered) passed &&= cursor.caughtUp;
    if (passed) log.forget();
    else feed.keepLoan();
    feed.moved();
    return true;
  }

  private get ownTable(): Table {
    return (this.table ??= new Table(this.feed.rowOperations));
  }

  private snapshot(filter: Filter | undefined): Snapshot {
    const { log, table, schema } = this;
    const byKey = schema.key.length === 1 && PLAIN_KEYS.includes(schema.key[0].type.name);
    const equality = byKey && filter?.program.equalities.find(({ column }) => column === schema.key[0]);
    if (table && filter && equality)
      return snapshotOf(table.lookUp(equality.keysOf(filter.args), log.sequence, log.timestamp));
    this.feed.keepLoan();
    let snapshot = this.shared?.offset === log.offset ? this.shared.snapshot.deref() : undefined;
    snapshot ??= snapshotOf(schema.keyed ? (table?.snapshot(log.sequence, log.timestamp) ?? []) : log.held());
    this.shared = { offset: log.offset, snapshot: new WeakRef(snapshot) };
    return snapshot;
  }
}
