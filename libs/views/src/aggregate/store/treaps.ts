import type { Cell, SlotStore } from './slot-store.js';

export const LEFT = 0;
export const RIGHT = 1;
const PARENT = 2;

export type Side = typeof LEFT | typeof RIGHT;

/**
 * Any number of search trees whose nodes are the records of one store. A tree is just the slot of its root, or 0, so a
 * tiny one costs only its nodes. They are treaps: a hash of a node's slot is its priority, which keeps the expected
 * depth logarithmic. Whatever changes a tree returns its new root.
 */
export class Treaps {
  readonly left: Cell;
  readonly right: Cell;

  /** The store must have no cells yet: the links are its first three ints. */
  constructor(readonly store: SlotStore) {
    this.left = store.int();
    this.right = store.int();
    store.int();
  }

  /** The first or the last node. */
  edge(root: number, side: Side): number {
    let node = root;
    for (let child = root; child !== 0; child = this.get(node, side)) node = child;
    return node;
  }

  /** The node before or after, or 0. */
  beside(node: number, side: Side): number {
    const child = this.get(node, side);
    if (child !== 0) return this.edge(child, (1 - side) as Side);
    let below = node;
    let above = this.get(node, PARENT);
    for (; above !== 0 && this.get(above, side) === below; above = this.get(above, PARENT)) below = above;
    return above;
  }

  /** In a tree ordered by the float `by`, the last node that is at most `value`, or 0. */
  floor(root: number, by: Cell, value: number): number {
    let found = 0;
    for (let node = root; node !== 0;) {
      const within = this.store.getFloat(by, node) <= value;
      if (within) found = node;
      node = this.get(node, within ? RIGHT : LEFT);
    }
    return found;
  }

  /** The node that follows what `floor` gave. */
  after(root: number, floor: number): number {
    return floor === 0 ? this.edge(root, LEFT) : this.beside(floor, RIGHT);
  }

  /** Puts a new node directly after `floor`, or first if that is 0. */
  insertAfter(root: number, floor: number, node: number): number {
    if (floor !== 0 && this.get(floor, RIGHT) === 0) return this.attach(root, floor, RIGHT, node);
    return this.attach(root, this.after(root, floor), LEFT, node);
  }

  /** Puts a new node where a search for it ended. */
  attach(root: number, parent: number, side: Side, node: number): number {
    if (parent === 0) return node;
    this.link(parent, side, node);
    const priority = this.priority(node);
    for (let above = parent; above !== 0; above = this.get(node, PARENT)) {
      if (this.priority(above) > priority) return root;
      this.lift(node);
    }
    return node;
  }

  /** The node's record stays open. */
  detach(root: number, node: number): number {
    let top = root;
    for (;;) {
      const left = this.get(node, LEFT);
      const right = this.get(node, RIGHT);
      if (left === 0 || right === 0) {
        this.replace(node, left + right);
        return top === node ? left + right : top;
      }
      const heir = this.priority(left) > this.priority(right) ? left : right;
      this.lift(heir);
      if (top === node) top = heir;
    }
  }

  /** Releases every node. Rotating the tree into a list as it goes spares it a stack. */
  fell(root: number): void {
    for (let node = root; node !== 0;) {
      const left = this.get(node, LEFT);
      const next = left || this.get(node, RIGHT);
      if (left === 0) this.store.release(node);
      else {
        this.set(node, LEFT, this.get(left, RIGHT));
        this.set(left, RIGHT, node);
      }
      node = next;
    }
  }

  private get(node: number, link: number): number {
    return this.store.ints[node * this.store.width * 2 + link];
  }

  private set(node: number, link: number, to: number): void {
    this.store.ints[node * this.store.width * 2 + link] = to;
  }

  private link(parent: number, side: number, child: number): void {
    if (parent !== 0) this.set(parent, side, child);
    if (child !== 0) this.set(child, PARENT, parent);
  }

  private replace(node: number, heir: number): void {
    const parent = this.get(node, PARENT);
    this.link(parent, this.get(parent, RIGHT) === node ? RIGHT : LEFT, heir);
  }

  /** Rotates a node above its parent. */
  private lift(node: number): void {
    const parent = this.get(node, PARENT);
    const side = this.get(parent, RIGHT) === node ? RIGHT : LEFT;
    this.replace(parent, node);
    this.link(parent, side, this.get(node, 1 - side));
    this.link(node, 1 - side, parent);
  }

  private priority(node: number): number {
    let hash = Math.imul(node ^ this.store.seed, 0x9e3779b1);
    hash = Math.imul(hash ^ (hash >>> 16), 0x85ebca6b);
    return Math.imul(hash ^ (hash >>> 13), 0xc2b2ae35) >> 1;
  }
}
