import type { Untyped } from './api.js';
import type { Compare } from './ordering.js';
import type { RowSet } from './row-set.js';
import { amend } from './sorted-list.js';

/** How many of an append-only topic's latest rows are kept when there is no limit. */
export const DEFAULT_HISTORY = 10_000;

interface Entry {
  readonly row: Untyped;
  readonly arrival: number;
}

/** With both an order and a limit it keeps the best rows, and otherwise the latest. */
export class AppendedRows implements RowSet {
  private readonly compare: Compare<Entry>;
  private readonly bound: number;
  private readonly keepsBest: boolean;
  private sorted: Entry[] = [];
  private staged: Entry[] = [];
  private committed = 0;
  private arrivals = 0;

  constructor(
    private readonly order: Compare<Untyped> | undefined,
    limit: number | undefined,
  ) {
    this.compare = (a, b) => order?.(a.row, b.row) || a.arrival - b.arrival;
    this.bound = limit ?? DEFAULT_HISTORY;
    this.keepsBest = order !== undefined && limit !== undefined;
  }

  stage(_key: null, row: Untyped): void {
    this.staged.push({ row, arrival: this.arrivals++ });
    // A commit of any size takes bounded memory.
    if (this.staged.length > 2 * this.bound) this.staged = this.trim(this.staged.sort(this.compare));
  }

  commit(): void {
    this.sorted = this.trim(amend(this.sorted, [], this.staged, this.compare));
    this.committed = this.arrivals;
    this.discard();
  }

  discard(): void {
    this.staged = [];
    this.arrivals = this.committed;
  }

  read(): Untyped[] {
    return this.sorted.map(({ row }) => row);
  }

  private trim(sorted: Entry[]): Entry[] {
    if (this.keepsBest) return sorted.slice(0, this.bound);
    if (this.order) return sorted.filter(({ arrival }) => arrival >= this.arrivals - this.bound);
    sorted.splice(0, sorted.length - this.bound);
    return sorted;
  }
}
