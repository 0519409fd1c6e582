import type { RowOrder } from '../order.js';
import { withRoom } from './growth.js';
import type { RowStore } from './row-store.js';

/** A node is three words of `links`, each -1 if there is none. `BEFORE` is the sibling before it, or else its parent. */
const CHILD = 0;
const NEXT = 1;
const BEFORE = 2;

/**
 * Numbered heaps of the rows of a store. Adding takes one comparison, and removing any row O(log n), amortised. A heap
 * costs one word, so there can be very many.
 */
export class PairingHeaps {
  /** What a row takes. */
  static readonly BYTES = 12;
  private links = new Int32Array(48);
  /** By heap: its root + 1. */
  private roots = new Int32Array(16);

  constructor(
    private readonly rows: RowStore,
    private readonly order: RowOrder,
  ) {}

  /** The slot of the least row, or -1. */
  first(heap: number): number {
    return heap < this.roots.length ? this.roots[heap] - 1 : -1;
  }

  add(heap: number, slot: number): void {
    this.links = withRoom(this.links, 3 * slot + BEFORE);
    this.roots = withRoom(this.roots, heap);
    this.links[3 * slot + CHILD] = -1;
    this.roots[heap] = this.meld(this.first(heap), slot) + 1;
  }

  remove(heap: number, slot: number): void {
    const { links } = this;
    const heir = this.meldSiblings(links[3 * slot + CHILD]);
    if (slot === this.first(heap)) {
      this.roots[heap] = heir + 1;
      return;
    }
    const before = links[3 * slot + BEFORE];
    const next = links[3 * slot + NEXT];
    links[3 * before + (links[3 * before + CHILD] === slot ? CHILD : NEXT)] = next;
    if (next >= 0) links[3 * next + BEFORE] = before;
    if (heir >= 0) this.roots[heap] = this.meld(this.first(heap), heir) + 1;
  }

  /** Makes one tree of two, of which the first may be -1. Only `CHILD` means anything in a root. */
  private meld(a: number, b: number): number {
    if (a < 0) return b;
    const { links } = this;
    const { chunk } = this.rows;
    const root = this.order(chunk, a, chunk, b) <= 0 ? a : b;
    const child = root === a ? b : a;
    const next = links[3 * root + CHILD];
    links[3 * root + CHILD] = child;
    links[3 * child + BEFORE] = root;
    links[3 * child + NEXT] = next;
    if (next >= 0) links[3 * next + BEFORE] = child;
    return root;
  }

  /** Melds them two by two on to a stack, and then the stack into one. */
  private meldSiblings(first: number): number {
    const { links } = this;
    let stack = -1;
    for (let node = first; node >= 0;) {
      const second = links[3 * node + NEXT];
      const rest = second < 0 ? -1 : links[3 * second + NEXT];
      const pair = this.meld(second, node);
      links[3 * pair + NEXT] = stack;
      stack = pair;
      node = rest;
    }
    let root = -1;
    while (stack >= 0) {
      const rest = links[3 * stack + NEXT];
      root = this.meld(root, stack);
      stack = rest;
    }
    return root;
  }
}
