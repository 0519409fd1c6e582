import type { RowOrder } from '../order.js';
import { withRoom } from './growth.js';
import type { RowStore } from './row-store.js';

/** A node is four words of `links`. A missing child or parent is -1. */
const LEFT = 0;
const RIGHT = 1;
const PARENT = 2;
const SIZE = 3;

/**
 * Sorts the rows of a store into numbered trees, and knows their ranks, which count from 0. The trees are weight
 * balanced (Hirai and Yamamoto's 3 and 2), since ranks need the weights anyway. A tree costs one word, so there can be
 * very many. Whatever gives a slot gives -1 if there is none.
 */
export class Forest {
  /** What a row takes. */
  static readonly BYTES = 16;
  private links = new Int32Array(64);
  /** By tree: its root + 1. */
  private roots = new Int32Array(16);

  constructor(
    private readonly rows: RowStore,
    private readonly order: RowOrder,
  ) {}

  size(tree: number): number {
    return this.sizeOf(this.root(tree));
  }

  /** Puts the row after any that it ties with, and gives its rank. */
  insert(tree: number, slot: number): number {
    const links = (this.links = withRoom(this.links, 4 * slot + SIZE));
    const { chunk } = this.rows;
    let parent = -1;
    let side = LEFT;
    let rank = 0;
    for (let node = this.root(tree); node >= 0; node = links[4 * node + side]) {
      parent = node;
      side = this.order(chunk, slot, chunk, node) < 0 ? LEFT : RIGHT;
      if (side === RIGHT) rank += this.sizeOf(links[4 * node + LEFT]) + 1;
    }
    links[4 * slot + LEFT] = links[4 * slot + RIGHT] = -1;
    links[4 * slot + PARENT] = parent;
    links[4 * slot + SIZE] = 1;
    if (parent < 0) (this.roots = withRoom(this.roots, tree))[tree] = slot + 1;
    else links[4 * parent + side] = slot;
    this.rebalance(tree, parent);
    return rank;
  }

  remove(tree: number, slot: number): void {
    const { links } = this;
    const left = links[4 * slot + LEFT];
    const right = links[4 * slot + RIGHT];
    let lowest = links[4 * slot + PARENT];
    if (left < 0 || right < 0) this.replace(tree, slot, Math.max(left, right));
    else {
      const heir = this.leftmost(right);
      lowest = heir;
      if (heir !== right) {
        lowest = links[4 * heir + PARENT];
        this.link(lowest, LEFT, links[4 * heir + RIGHT]);
        this.link(heir, RIGHT, right);
      }
      this.link(heir, LEFT, left);
      this.replace(tree, slot, heir);
    }
    this.rebalance(tree, lowest);
  }

  /** The first row with at least `value` in a lane of floats, by which the order must ascend. */
  firstFrom(tree: number, lane: number, value: number): number {
    const values = this.rows.chunk[lane] as Float64Array;
    let first = -1;
    let node = this.root(tree);
    while (node >= 0) {
      if (values[node] >= value) first = node;
      node = this.links[4 * node + (first === node ? LEFT : RIGHT)];
    }
    return first;
  }

  at(tree: number, rank: number): number {
    let node = this.root(tree);
    if (rank < 0 || rank >= this.sizeOf(node)) return -1;
    for (let skip = rank; ;) {
      const before = this.sizeOf(this.links[4 * node + LEFT]);
      if (skip === before) return node;
      node = this.links[4 * node + (skip < before ? LEFT : RIGHT)];
      if (skip > before) skip -= before + 1;
    }
  }

  rank(slot: number): number {
    const { links } = this;
    let rank = this.sizeOf(links[4 * slot + LEFT]);
    for (let node = slot, parent; (parent = links[4 * node + PARENT]) >= 0; node = parent) {
      if (links[4 * parent + RIGHT] === node) rank += links[4 * parent + SIZE] - links[4 * node + SIZE];
    }
    return rank;
  }

  next(slot: number): number {
    const { links } = this;
    if (links[4 * slot + RIGHT] >= 0) return this.leftmost(links[4 * slot + RIGHT]);
    for (let node = slot; ; node = links[4 * node + PARENT]) {
      const parent = links[4 * node + PARENT];
      if (parent < 0 || links[4 * parent + LEFT] === node) return parent;
    }
  }

  private root(tree: number): number {
    return tree < this.roots.length ? this.roots[tree] - 1 : -1;
  }

  private sizeOf(node: number): number {
    return node < 0 ? 0 : this.links[4 * node + SIZE];
  }

  private leftmost(from: number): number {
    let node = from;
    while (this.links[4 * node + LEFT] >= 0) node = this.links[4 * node + LEFT];
    return node;
  }

  private link(parent: number, side: number, child: number): void {
    this.links[4 * parent + side] = child;
    if (child >= 0) this.links[4 * child + PARENT] = parent;
  }

  /** Hangs `heir` where `node` hangs. */
  private replace(tree: number, node: number, heir: number): void {
    const { links } = this;
    const parent = links[4 * node + PARENT];
    if (parent >= 0) return this.link(parent, links[4 * parent + LEFT] === node ? LEFT : RIGHT, heir);
    this.roots[tree] = heir + 1;
    if (heir >= 0) links[4 * heir + PARENT] = -1;
  }

  /** Mends sizes and balance from a node up to the root. */
  private rebalance(tree: number, from: number): void {
    const { links } = this;
    for (let node = from; node >= 0; node = links[4 * node + PARENT]) {
      const left = this.sizeOf(links[4 * node + LEFT]) + 1;
      const right = this.sizeOf(links[4 * node + RIGHT]) + 1;
      links[4 * node + SIZE] = left + right - 1;
      if (left <= 3 * right && right <= 3 * left) continue;
      const heavy = left > right ? LEFT : RIGHT;
      const child = links[4 * node + heavy];
      const inner = this.sizeOf(links[4 * child + (heavy ^ 1)]) + 1;
      const outer = this.sizeOf(links[4 * child + heavy]) + 1;
      if (inner >= 2 * outer) this.lift(tree, child, heavy ^ 1);
      node = this.lift(tree, node, heavy);
    }
  }

  /** Rotates the child on this side above its parent, and gives it. */
  private lift(tree: number, node: number, side: number): number {
    const { links } = this;
    const child = links[4 * node + side];
    this.replace(tree, node, child);
    this.link(node, side, links[4 * child + (side ^ 1)]);
    this.link(child, side ^ 1, node);
    links[4 * child + SIZE] = links[4 * node + SIZE];
    links[4 * node + SIZE] = this.sizeOf(links[4 * node + LEFT]) + this.sizeOf(links[4 * node + RIGHT]) + 1;
    return child;
  }
}
