import type { Untyped } from './api.js';
import { compareTexts, type Compare } from './ordering.js';
import type { RowSet } from './row-set.js';
import { amend, FEW, placeOf } from './sorted-list.js';
import { sameRow } from './values.js';

interface Entry {
  readonly key: string;
  readonly row: Untyped;
  /** Its place when nothing else sorts the rows. An update keeps it. */
  rank: number;
}

/** It holds every row, whatever the limit, since a delete can bring any of them into view. */
export class KeyedRows implements RowSet {
  private readonly entries = new Map<string, Entry>();
  private readonly staged = new Map<string, Untyped | null>();
  private readonly compare: Compare<Entry>;
  private sorted: Entry[] = [];
  /** The rows of `sorted`, if they are known. Copying this is many times faster than visiting each entry. */
  private rows: Untyped[] | undefined;
  private nextRank = 0;

  /** Rows of the snapshot that are unchanged since `previous`, which has the same columns, stay the same objects. */
  constructor(
    private readonly order: Compare<Untyped> | undefined,
    private readonly limit: number | undefined,
    private previous: KeyedRows | undefined,
  ) {
    this.compare = order
      ? (a, b) => order(a.row, b.row) || compareTexts(a.key, b.key)
      : (a, b) => a.rank - b.rank;
  }

  stage(key: string, row: Untyped | null): void {
    const known = (this.previous ?? this).entries.get(key)?.row;
    if (row || known) this.staged.set(key, row && known && sameRow(known, row) ? known : row);
    else this.staged.delete(key);
  }

  /** Whether these are the keys that it has, each once, with what is staged. */
  hasJust(keys: readonly string[]): boolean {
    const { entries, staged } = this;
    let { size } = entries;
    for (const [key, row] of staged) size += Number(row !== null) - Number(entries.has(key));
    const has = (key: string): boolean => (staged.has(key) ? staged.get(key) !== null : entries.has(key));
    return keys.length === size && keys.every(has) && new Set(keys).size === size;
  }

  commit(order?: readonly string[]): void {
    const removed: Entry[] = [];
    const added: Entry[] = [];
    for (const [key, row] of this.staged) {
      const old = this.entries.get(key);
      if (old?.row === row) continue;
      if (old) removed.push(old);
      if (row) {
        const entry = { key, row, rank: old?.rank ?? this.nextRank++ };
        this.entries.set(key, entry);
        added.push(entry);
      } else {
        this.entries.delete(key);
      }
    }
    this.discard();
    this.previous = undefined;
    if (order && !this.order) {
      this.sorted = order.map((key) => this.entries.get(key)!);
      for (const entry of this.sorted) entry.rank = this.nextRank++;
      this.rows = undefined;
    } else if (this.rows && removed.length + added.length <= FEW) {
      for (const entry of removed) this.splice(entry, 1);
      for (const entry of added) this.splice(entry, 0, entry);
    } else {
      this.sorted = amend(this.sorted, removed, added, this.compare);
      this.rows = undefined;
    }
  }

  discard(): void {
    this.staged.clear();
  }

  read(): Untyped[] {
    if (this.limit !== undefined) return this.sorted.slice(0, this.limit).map(({ row }) => row);
    return (this.rows ??= this.sorted.map(({ row }) => row)).slice();
  }

  private splice(at: Entry, count: number, ...entries: Entry[]): void {
    const place = placeOf(this.sorted, at, this.compare);
    this.sorted.splice(place, count, ...entries);
    this.rows?.splice(place, count, ...entries.map(({ row }) => row));
  }
}
