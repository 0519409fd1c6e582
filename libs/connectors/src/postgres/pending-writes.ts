import type { Transaction } from '../../../core/src/public.js';
import type { Mapping } from './mapping.js';
import { blame, type Row } from './rows.js';

const BATCH = 1024;

/** Gathers one source's writes into few calls. Deletes go first, unless one is of a row that waits to be pushed. */
export class PendingWrites {
  private rows: Row[] = [];
  private keys: Row[] = [];
  /** The keys of the first `indexed` rows. It is filled only when a delete follows them. */
  private readonly pushed = new Set<string>();
  private indexed = 0;

  constructor(private readonly mapping: Mapping) {}

  push(transaction: Transaction, row: Row): void {
    if (this.rows.push(row) === BATCH) this.flush(transaction);
  }

  delete(transaction: Transaction, key: Row): void {
    while (this.indexed < this.rows.length) this.pushed.add(this.identify(this.rows[this.indexed++]));
    if (this.indexed > 0 && this.pushed.has(this.identify(key))) this.flush(transaction);
    if (this.keys.push(key) === BATCH) this.flush(transaction);
  }

  clear(transaction: Transaction): void {
    this.reset();
    transaction.clear(this.mapping.wanted.source);
  }

  flush(transaction: Transaction): void {
    const { rows, keys, mapping } = this;
    if (rows.length + keys.length === 0) return;
    this.reset();
    let written = keys;
    try {
      if (keys.length > 0) transaction.delete(mapping.wanted.source, keys);
      if (rows.length > 0) transaction.push(mapping.wanted.source, (written = rows));
    } catch (error) {
      throw blame(mapping, written, error);
    }
  }

  private reset(): void {
    this.rows = [];
    this.keys = [];
    if (this.indexed > 0) this.pushed.clear();
    this.indexed = 0;
  }

  /** Two keys with one text only cost an early flush. */
  private identify(row: Row): string {
    return this.mapping.definition.key.map((name) => String(row[name])).join();
  }
}
