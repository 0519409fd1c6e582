import type { Frame } from './outlet.js';

/** What a client that cannot sort its rows has yet to be told of their order. */
export class OrderDebt<F extends Frame> {
  /** Those sent since it was last told. */
  changes = 0;
  private told: F | undefined = undefined;

  get isDue(): boolean {
    return this.changes > 0;
  }

  /** A message with no rows counts too, since only an order ends its commit. */
  add(rows: number): void {
    this.changes += rows || 1;
  }

  /** Answers whether this order is news. A snapshot settles the debt with none, as its rows come in order. */
  settle(order?: F): boolean {
    const isNews = order !== this.told;
    this.told = order;
    this.changes = 0;
    return isNews;
  }
}
