import {
  COMMIT_END,
  DELETE,
  INSERT,
  KIND_MASK,
  UPDATE,
  type Chunk,
  type Key,
  type RowCopier,
  type Rows,
  type Run,
  type Schema,
} from '../../data/src/index.js';
import { KeyIndex } from './key-index.js';
import type { Log } from './log.js';
import type { RowOperations } from './row-operations.js';

const PAGE_BITS = 10;
const PAGE_ROWS = 2 ** PAGE_BITS;
const INDEX_BYTES_PER_ROW = 40;

/**
 * The current rows of a keyed topic. It turns writes into changes, and serves snapshots.
 *
 * Rows lie densely in pages. A snapshot takes the pages as they are, and a page that a snapshot has seen is copied
 * before it is next written. So a snapshot costs one step a page, and any number of them share their rows.
 */
export class Table {
  size = 0;
  bytes = 0;
  private readonly pages: Chunk[] = [];
  /** For each page, whether a snapshot has seen it. */
  private readonly seen: boolean[] = [];
  private readonly index = new KeyIndex<number>();
  private readonly keyAt: (chunk: Chunk, at: number) => Key;
  private readonly same: RowOperations['same'];
  private readonly copyRow: RowCopier;
  private readonly copyBefore: RowCopier;
  private readonly schema: Schema;

  constructor({ schema, keyAt, same, copyRow, copyBefore }: RowOperations) {
    this.schema = schema;
    this.keyAt = keyAt;
    this.same = same;
    this.copyRow = copyRow;
    this.copyBefore = copyBefore;
  }

  /** Folds writes in, and appends what they changed to the log. Without a log it is silent. */
  apply({ chunk, start, end }: Rows, log: Log | undefined, time: number): void {
    const kinds = chunk[0];
    for (let at = start; at < end; at++) {
      if ((kinds[at] & KIND_MASK) === DELETE) this.remove(chunk, at, log, time);
      else this.put(chunk, at, log, time);
      if (kinds[at] & COMMIT_END) log?.markCommitEnd(true);
    }
  }

  snapshot(sequence: number, timestamp: number): Run[] {
    this.seen.fill(true);
    return this.pages.slice(0, Math.ceil(this.size / PAGE_ROWS)).map((chunk, page) => {
      const ordinal = page * PAGE_ROWS;
      const end = Math.min(PAGE_ROWS, this.size - ordinal);
      return { chunk, start: 0, end, sequence, timestamp, snapshot: true, ordinal };
    });
  }

  /** As `snapshot`, of the rows with these keys alone. They are copied, so it costs later writes nothing. */
  lookUp(keys: readonly Key[], sequence: number, timestamp: number): Run[] {
    const rows = keys.flatMap((key) => this.index.shardOf(key).get(key) ?? []);
    const chunk = this.schema.rows.allocate(rows.length);
    rows.forEach((row, at) => this.copyRow(this.pages[row >> PAGE_BITS], row & (PAGE_ROWS - 1), chunk, at));
    chunk[0].fill(INSERT);
    const run = { chunk, start: 0, end: rows.length, sequence, timestamp, snapshot: true, ordinal: 0 };
    return rows.length > 0 ? [run] : [];
  }

  deletesOfAllBut(kept: readonly Rows[]): Rows {
    const stays = new Uint8Array(this.size);
    for (const { chunk, start, end } of kept) {
      for (let at = start; at < end; at++) {
        const key = this.keyAt(chunk, at);
        const row = this.index.shardOf(key).get(key);
        if (row !== undefined) stays[row] = 1;
      }
    }
    const chunk = this.schema.rows.allocate(stays.reduce((sum, flag) => sum - flag, this.size));
    let end = 0;
    for (let row = 0; row < this.size; row++)
      if (!stays[row]) this.copyRow(this.pages[row >> PAGE_BITS], row & (PAGE_ROWS - 1), chunk, end++);
    chunk[0].fill(DELETE).fill(DELETE | COMMIT_END, -1);
    return { chunk, start: 0, end, bytes: end * this.schema.rows.rowBytes, borrowed: false };
  }

  private put(chunk: Chunk, at: number, log: Log | undefined, time: number): void {
    const key = this.keyAt(chunk, at);
    const shard = this.index.shardOf(key);
    let row = shard.get(key);
    const bytes = this.schema.rows.sizeOf(chunk, at);
    if (row === undefined) {
      shard.set(key, (row = this.size++));
      this.bytes += bytes + INDEX_BYTES_PER_ROW;
      if (log) {
        this.stage(log, INSERT, chunk, at);
        log.publish(1, bytes, time);
      }
    } else {
      const page = this.pages[row >> PAGE_BITS];
      const line = row & (PAGE_ROWS - 1);
      if (this.same(page, line, chunk, at)) return;
      const oldBytes = this.schema.rows.sizeOf(page, line);
      this.bytes += bytes - oldBytes;
      if (log) {
        const index = this.stage(log, UPDATE, chunk, at);
        this.copyBefore(page, line, log.chunk, index);
        log.publish(1, bytes + oldBytes, time);
      }
    }
    this.copyRow(chunk, at, this.writablePage(row), row & (PAGE_ROWS - 1));
  }

  private remove(chunk: Chunk, at: number, log: Log | undefined, time: number): void {
    const key = this.keyAt(chunk, at);
    const shard = this.index.shardOf(key);
    const row = shard.get(key);
    if (row === undefined) return;
    shard.delete(key);
    const page = this.writablePage(row);
    const line = row & (PAGE_ROWS - 1);
    const bytes = this.schema.rows.sizeOf(page, line);
    this.bytes -= bytes + INDEX_BYTES_PER_ROW;
    if (log) {
      this.stage(log, DELETE, page, line);
      log.publish(1, bytes, time);
    }
    // The last row fills the hole.
    const last = --this.size;
    const lastPage = this.writablePage(last);
    const lastLine = last & (PAGE_ROWS - 1);
    if (last !== row) {
      this.copyRow(lastPage, lastLine, page, line);
      const moved = this.keyAt(page, line);
      this.index.shardOf(moved).set(moved, row);
    }
    this.schema.rows.clear(lastPage, lastLine, lastLine + 1);
    // One empty page stays, so that a table whose size hovers at a page's edge does not allocate on every write.
    if (lastLine === 0) this.pages.length = this.seen.length = (last >> PAGE_BITS) + 1;
  }

  private stage(log: Log, kind: number, chunk: Chunk, at: number): number {
    const index = log.claim();
    log.chunk[0][index] = kind;
    this.copyRow(chunk, at, log.chunk, index);
    return index;
  }

  private writablePage(row: number): Chunk {
    const page = row >> PAGE_BITS;
    const { rows } = this.schema;
    if (page === this.pages.length) {
      this.pages.push(rows.allocate(PAGE_ROWS));
      this.pages[page][0].fill(INSERT);
    } else if (this.seen[page]) this.pages[page] = rows.slice(this.pages[page], 0, PAGE_ROWS);
    this.seen[page] = false;
    return this.pages[page];
  }
}
