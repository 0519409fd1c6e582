import {
  COMMIT_END,
  DELETE,
  INSERT,
  type Cell,
  type Chunk,
  type Key,
  type RowCopier,
  type Rows,
  type Run,
  type Schema,
} from '../../data/src/index.js';
import type { Log } from './log.js';
import { RowIndex } from './row-index.js';
import type { RowOperations } from './row-operations.js';
import { compileTable, PAGE_BITS, PAGE_ROWS, type TableCode, type TableState } from './table-code.js';

const INDEX_BYTES_PER_ROW = 40;

/**
 * The current rows of a keyed topic. It turns writes into changes, and serves snapshots.
 *
 * Rows lie densely in pages. A snapshot takes the pages as they are, and a page that a snapshot has seen is copied
 * before it is next written. So a snapshot costs one step a page, and any number of them share their rows.
 */
export class Table implements TableState {
  size = 0;
  rowBytes = 0;
  readonly pages: Chunk[] = [];
  /** For each page, whether a snapshot has seen it. */
  readonly seen: boolean[] = [];
  readonly index = new RowIndex();
  private readonly code: TableCode;
  private readonly copyRow: RowCopier;
  private readonly schema: Schema;

  constructor({ schema, copyRow }: RowOperations) {
    this.schema = schema;
    this.copyRow = copyRow;
    this.code = compileTable(schema, this);
  }

  get bytes(): number {
    return this.rowBytes + this.size * INDEX_BYTES_PER_ROW;
  }

  /** Folds writes in, and appends what they changed to the log. */
  apply({ chunk, start, end }: Rows, log: Log, time: number): void {
    this.code.apply(chunk, start, end, log, time);
  }

  snapshot(sequence: number, timestamp: number): Run[] {
    this.seen.fill(true);
    return this.pages.slice(0, Math.ceil(this.size / PAGE_ROWS)).map((chunk, page) => {
      const ordinal = page * PAGE_ROWS;
      const end = Math.min(PAGE_ROWS, this.size - ordinal);
      return { chunk, start: 0, end, sequence, timestamp, snapshot: true, ordinal };
    });
  }

  /** As `snapshot`, of the rows with these values of its one key column. They are copied, so it costs later writes nothing. */
  lookUp(keys: readonly Key[], sequence: number, timestamp: number): Run[] {
    const chunk = this.schema.rows.allocate(keys.length);
    const [{ lane, nullLane }] = this.schema.key;
    const cells = chunk[lane] as Cell[];
    let end = 0;
    for (const key of keys) {
      cells[end] = key;
      if (nullLane > 0) chunk[nullLane][end] = 0;
      // A typed array would wrap a value that its column cannot hold.
      const row = cells[end] === key ? this.code.find(chunk, end) : -1;
      if (row >= 0) this.copyRow(this.pages[row >> PAGE_BITS], row & (PAGE_ROWS - 1), chunk, end++);
    }
    chunk[0].fill(INSERT);
    return end > 0 ? [{ chunk, start: 0, end, sequence, timestamp, snapshot: true, ordinal: 0 }] : [];
  }

  deletesOfAllBut(kept: readonly Rows[]): Rows {
    const stays = new Uint8Array(this.size);
    for (const { chunk, start, end } of kept) {
      for (let at = start; at < end; at++) {
        const row = this.code.find(chunk, at);
        if (row >= 0) stays[row] = 1;
      }
    }
    const chunk = this.schema.rows.allocate(stays.reduce((sum, flag) => sum - flag, this.size));
    let end = 0;
    for (let row = 0; row < this.size; row++)
      if (!stays[row]) this.copyRow(this.pages[row >> PAGE_BITS], row & (PAGE_ROWS - 1), chunk, end++);
    chunk[0].fill(DELETE).fill(DELETE | COMMIT_END, -1);
    return { chunk, start: 0, end, bytes: end * this.schema.rows.rowBytes, borrowed: false };
  }

  append(hash: number): number {
    this.index.add(hash, this.size);
    return this.size++;
  }

  remove(hash: number, row: number): void {
    this.index.remove(hash, row);
    // The last row fills the hole.
    const last = --this.size;
    const lastPage = this.writablePage(last);
    const lastLine = last & (PAGE_ROWS - 1);
    if (last !== row) {
      this.copyRow(lastPage, lastLine, this.writablePage(row), row & (PAGE_ROWS - 1));
      this.index.move(this.code.hash(lastPage, lastLine), last, row);
    }
    for (const lane of this.schema.rows.objectLanes) (lastPage[lane] as Cell[])[lastLine] = null;
    // One empty page stays, so that a table whose size hovers at a page's edge does not allocate on every write.
    if (lastLine === 0) this.pages.length = this.seen.length = (last >> PAGE_BITS) + 1;
  }

  writablePage(row: number): Chunk {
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
