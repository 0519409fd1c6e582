import type { Chunk } from '../../../../data/src/index.js';
import type { Field } from '../../../../sql/src/runtime.js';
import type { KeyTable, Probe } from '../../state/key-table.js';
import { Treaps, LEFT, RIGHT, type Side } from '../store/treaps.js';
import type { Cell, SlotStore } from '../store/slot-store.js';
import type { Workspace } from '../store/workspace.js';

/**
 * The rows of open sessions, in order of time within each partition, for inputs that can retract them. A row is known
 * by its slot in the table + 1, and 0 is none.
 */
export class SessionRows {
  /** It is keyed by every column, which makes its keys a chunk in the input's layout. */
  readonly table: KeyTable;
  private readonly probe: Probe;
  private readonly nodes: SlotStore;
  private readonly treaps: Treaps;
  private readonly times: Cell;
  private readonly roots: Cell;

  constructor(
    space: Workspace,
    fields: readonly Field[],
    private readonly partitions: SlotStore,
  ) {
    this.table = space.table(fields);
    this.probe = this.table.probe(fields);
    this.nodes = space.store();
    this.treaps = new Treaps(this.nodes);
    this.times = this.nodes.float();
    this.roots = partitions.int();
  }

  add(partition: number, chunk: Chunk, at: number, time: number): void {
    const row = this.probe.add(chunk, at) + 1;
    this.nodes.open(row);
    this.nodes.setFloat(this.times, row, time);
    const root = this.treaps.insertAfter(this.rootOf(partition), this.floor(partition, time), row);
    this.partitions.setInt(this.roots, partition, root);
  }

  find(chunk: Chunk, at: number): number {
    return this.probe.find(chunk, at) + 1;
  }

  remove(partition: number, row: number): void {
    this.partitions.setInt(this.roots, partition, this.treaps.detach(this.rootOf(partition), row));
    this.nodes.close(row);
    this.table.remove(row - 1);
  }

  /** NaN for none, which is then within no bounds. */
  timeOf(row: number): number {
    return row === 0 ? NaN : this.nodes.getFloat(this.times, row);
  }

  /** The last row at or before `time`. */
  floor(partition: number, time: number): number {
    return this.treaps.floor(this.rootOf(partition), this.times, time);
  }

  after(partition: number, floor: number): number {
    return this.treaps.after(this.rootOf(partition), floor);
  }

  /** Visits the rows from `start` to `last`, both included. `visit` may remove its row. */
  each(partition: number, start: number, last: number, visit: (row: number) => void): void {
    for (let row = this.floor(partition, last); this.timeOf(row) >= start;) {
      const before = this.treaps.beside(row, LEFT);
      visit(row);
      row = before;
    }
  }

  /** Which are fewer: the rows from `start` to `before`, or those from `after` to `last`. It counts only that far. */
  smallerSide(start: number, before: number, after: number, last: number): Side {
    for (let left = before, right = after; ;) {
      right = this.treaps.beside(right, RIGHT);
      if (!(this.timeOf(right) <= last)) return RIGHT;
      left = this.treaps.beside(left, LEFT);
      if (!(this.timeOf(left) >= start)) return LEFT;
    }
  }

  private rootOf(partition: number): number {
    return this.partitions.getInt(this.roots, partition);
  }
}
