import {
  BatchSource,
  ChangeBuilder,
  Stager,
  type ArrowEncoder,
  type Chunk,
  type Rows,
  type Run,
  type Schema,
  type Tag,
} from '../../data/src/index.js';
import type { Filter } from '../../sql/src/index.js';
import type { SortKey } from '../../sql/src/runtime.js';
import { Feed } from './feed.js';
import { Log, type LogTotals } from './log.js';
import type { Replication } from './replication.js';
import type { Scheduler } from './scheduler.js';
import type { Segment } from './segment.js';
import type { DeliverySettings, Logger } from './settings.js';
import { snapshotOf, sortRuns, type RowOrder, type Snapshot } from './snapshot.js';
import { Table } from './table.js';

/** What came before a topic's log. */
export interface History extends Partial<LogTotals> {
  readonly epoch: string;
  readonly sequence: number;
  /** When the epoch began, if not just now. */
  readonly startedAt?: number;
}

/** A view's ORDER BY. */
export interface TopicOrder {
  /** Of its stored columns. They end in its key. */
  readonly keys: readonly SortKey[];
  /** How many of them the query wrote. The rest only break ties. */
  readonly written: number;
  readonly compare: RowOrder;
}

/** The types whose values a filter and a table both take as keys just as they are. */
const PLAIN_KEYS = ['smallint', 'int', 'bigint', 'text', 'uuid'];

/** The rows that a log has gained since its last segment was `tail`, which then ended at `end` and held `bytes`. */
function rowsAfter(tail: Segment, end: number, bytes: number): Rows[] {
  const runs: Rows[] =
    tail.end > end
      ? [{ chunk: tail.chunk, start: end, end: tail.end, bytes: tail.bytes - bytes, borrowed: false }]
      : [];
  for (let next = tail.next; next; next = next.next)
    runs.push({ chunk: next.chunk, start: next.start, end: next.end, bytes: next.bytes, borrowed: false });
  return runs;
}

/** A topic on the thread that delivers it: its log, its table if it has a key, and its feed. Writes here never wait. */
export class Topic {
  readonly name: string;
  readonly startedAt: number;
  readonly log: Log;
  readonly feed: Feed;
  readonly stager: Stager;
  /** The order of a keyed topic's snapshots, if they have one. */
  order: TopicOrder | undefined = undefined;
  /** The topic whose table serves its snapshots. One that mirrors another keeps no table of its own. */
  original: Topic = this;
  /** Picks its own lanes from a chunk of its `original`'s rows, if that has other columns. */
  project: ((chunk: Chunk) => Chunk) | undefined = undefined;
  replication: Replication | undefined = undefined;
  /** Live writes wait, because its bootstrap has not ended. */
  held = false;
  /** Shared by those that have taken each other's place, so that an old one keeps none alive but the latest. */
  private line: { latest: Topic } | undefined = undefined;
  /** Made on first write, so that a quiet topic costs little. */
  private table?: Table;
  /** The last snapshots taken, unsorted and sorted, for as long as anyone reads them. */
  private readonly shared: { readonly offset: number; readonly snapshot: WeakRef<Snapshot> }[] = [];

  constructor(
    readonly schema: Schema,
    readonly settings: DeliverySettings,
    history: History,
    private readonly scheduler: Scheduler,
    private readonly logger: Logger,
    /** Needed only if a subscriber takes batches. */
    private readonly encodeArrow: ArrowEncoder | undefined,
  ) {
    this.name = schema.name;
    this.startedAt = history.startedAt ?? scheduler.clock.now();
    this.stager = new Stager(schema);
    this.log = new Log(schema.changes, settings, history);
    const batches = new BatchSource(new ChangeBuilder(schema, history.epoch), encodeArrow);
    this.feed = new Feed(this.log, batches, settings, scheduler, logger, this.snapshot.bind(this));
  }

  get latest(): Topic {
    return this.line?.latest ?? this;
  }

  get tableRows(): number {
    return this.countedTable?.size ?? 0;
  }

  get tableBytes(): number {
    return this.countedTable?.bytes ?? 0;
  }

  get stateIsFull(): boolean {
    const { table } = this.original;
    return table !== undefined && table.bytes >= this.settings.maxStateBytes;
  }

  giveWayTo(next: Topic): void {
    next.line = this.line ??= { latest: next };
    next.line.latest = next;
  }

  /** One like it that is never written to, for a cursor that must wait. */
  blank(epoch: string): Topic {
    return new Topic(
      this.schema,
      this.settings,
      { epoch, sequence: 0 },
      this.scheduler,
      this.logger,
      this.encodeArrow,
    );
  }

  /** Checks one row and commits it. An append-only topic's row is encoded straight into the log. */
  writeRow(row: unknown): void {
    if (this.schema.keyed) return this.write(this.stager.row(row), this.scheduler.now());
    const { log, feed } = this;
    const at = log.claim();
    const bytes = this.stager.encode(row, 0, at, log.chunk);
    log.publish(1, bytes, this.scheduler.now());
    if (feed.followers.length > 0)
      this.tell([{ chunk: log.chunk, start: at, end: at + 1, bytes, borrowed: false }], false);
    feed.grew();
  }

  write(rows: Rows, time: number, tag?: Tag): void {
    const { log, feed } = this;
    const { tail, sequence } = log;
    const { end, bytes } = tail;
    if (this.schema.keyed) this.ownTable.apply(rows, log, time);
    else log.append(this.schema.rows, rows, time);
    if (tag && feed.tag(sequence, tag)) log.charge(tag.bytes);
    if (feed.followers.length > 0) this.tell(rowsAfter(tail, end, bytes), false, tag);
    feed.grew();
  }

  /** A silent write. */
  load(rows: Rows, time: number): void {
    const { log, feed, schema } = this;
    // The topic's own log gets the rows as they were written, but followers need the changes that they make.
    const changes = schema.keyed ? new Log(schema.changes, this.settings) : log;
    const { tail } = changes;
    const { end, bytes } = tail;
    if (schema.keyed) this.ownTable.apply(rows, changes, time);
    log.append(schema.rows, rows, time, 'loaded');
    if (feed.followers.length > 0) this.tell(rowsAfter(tail, end, bytes), true);
    feed.grew();
  }

  /** The writes that delete each of the table's rows whose key is not among these. */
  deletesOfAllBut(kept: readonly Rows[]): Rows {
    return this.ownTable.deletesOfAllBut(kept);
  }

  /** The table's rows as they are now, for one who starts from them. Later writes do not change them. */
  currentRows(): Rows[] {
    const runs = this.projected(this.original.table?.snapshot(0, 0));
    const rowBytes = this.tableBytes / this.tableRows;
    return runs.map(({ chunk, start, end }) => {
      return { chunk, start, end, bytes: Math.ceil((end - start) * rowBytes), borrowed: false };
    });
  }

  /** Appends changes that another thread has already worked out and numbered. */
  mirror(changes: Rows, time: number, tag?: Tag): void {
    const { sequence } = this.log;
    this.log.append(this.schema.changes, changes, time);
    if (tag && this.feed.tag(sequence, tag)) this.log.charge(tag.bytes);
    this.feed.grew();
  }

  /** Appends changes of its `original`, without copying them. Their bytes include the tag's. */
  share(changes: Rows, time: number, silent: boolean, tag?: Tag): void {
    const { sequence } = this.log;
    this.log.share(changes, time, silent ? 'loaded' : 'changes');
    if (tag) this.feed.tag(sequence, tag);
    this.feed.grew();
  }

  advanceWatermark(time: number, tag?: Tag): void {
    if (time > this.log.watermark)
      for (const follower of this.feed.followers) follower.watermarked(time, tag);
    this.log.appendWatermark(time);
    this.feed.grew();
  }

  /**
   * Delivers rows from where they lie, if every subscriber takes them that way and is ready. The log keeps no copy
   * of them then. It runs callbacks, so it must not be called from a write.
   */
  lend(rows: Rows): boolean {
    const { feed, log } = this;
    if (this.schema.keyed || feed.size === 0 || feed.router || feed.followers.length > 0) return false;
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

  /** A sink's rows count towards its view. */
  private get countedTable(): Table | undefined {
    return this.schema.spec.kind === 'sink' ? undefined : this.original.table;
  }

  private projected(runs: Run[] = []): Run[] {
    const { project } = this;
    return project ? runs.map((run) => ({ ...run, chunk: project(run.chunk) })) : runs;
  }

  private tell(changes: readonly Rows[], silent: boolean, tag?: Tag): void {
    if (changes.length === 0) return;
    for (const follower of this.feed.followers) follower.changed(changes, this.log.timestamp, silent, tag);
  }

  private snapshot(filter?: Filter, sorted = true): Snapshot {
    const { log, schema } = this;
    const { table } = this.original;
    const order = sorted ? this.original.order?.compare : undefined;
    const [key] = schema.key;
    const byKey = !order && schema.key.length === 1 && PLAIN_KEYS.includes(key.type.name);
    const equality = byKey && filter?.program.equalities.find(({ column }) => column === key);
    if (table && filter && equality)
      return snapshotOf(
        this.projected(table.lookUp(equality.keysOf(filter.args), log.sequence, log.timestamp)),
      );
    this.feed.keepLoan();
    const last = this.shared.at(order ? 1 : 0);
    let snapshot = last?.offset === log.offset ? last.snapshot.deref() : undefined;
    if (!snapshot) {
      const runs = schema.keyed ? this.projected(table?.snapshot(log.sequence, log.timestamp)) : log.held();
      snapshot = snapshotOf(order ? sortRuns(runs, schema.rows, order) : runs);
    }
    this.shared[order ? 1 : 0] = { offset: log.offset, snapshot: new WeakRef(snapshot) };
    return snapshot;
  }
}
