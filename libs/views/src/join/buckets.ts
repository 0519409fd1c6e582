import type { Field } from '../../../sql/src/runtime.js';
import { compileGrouping } from '../order.js';
import { Forest } from '../state/forest.js';
import { withRoom } from '../state/growth.js';
import type { RowStore } from '../state/row-store.js';

/** The slots of one side's rows, by bucket. Whatever gives a slot gives -1 if there is none. */
export interface Buckets {
  add(bucket: number, slot: number): void;
  remove(bucket: number, slot: number): void;
  isEmpty(bucket: number): boolean;
  /** With `next`, the rows of a bucket: at least those whose time lies between `from` and `to`. */
  first(bucket: number, from: number, to: number): number;
  next(slot: number, to: number): number;
}

/** Doubly linked lists, newest first. They know nothing of time. */
export class ListBuckets implements Buckets {
  /** What a row takes. */
  static readonly BYTES = 8;
  /** By bucket: its first slot + 1. */
  private heads = new Int32Array(16);
  /** By slot: the next, and the one before. */
  private links = new Int32Array(32);

  add(bucket: number, slot: number): void {
    const links = (this.links = withRoom(this.links, 2 * slot + 1));
    const heads = (this.heads = withRoom(this.heads, bucket));
    const head = heads[bucket] - 1;
    links[2 * slot] = head;
    links[2 * slot + 1] = -1;
    if (head >= 0) links[2 * head + 1] = slot;
    heads[bucket] = slot + 1;
  }

  remove(bucket: number, slot: number): void {
    const { links } = this;
    const next = links[2 * slot];
    const before = links[2 * slot + 1];
    if (next >= 0) links[2 * next + 1] = before;
    if (before >= 0) links[2 * before] = next;
    else this.heads[bucket] = next + 1;
  }

  isEmpty(bucket: number): boolean {
    return this.first(bucket) < 0;
  }

  first(bucket: number): number {
    return bucket < this.heads.length ? this.heads[bucket] - 1 : -1;
  }

  next(slot: number): number {
    return this.links[2 * slot];
  }
}

/** Trees ordered by time, so that a row of a busy key meets only those within its bound. */
export class TimedBuckets implements Buckets {
  static readonly BYTES = Forest.BYTES;
  private readonly trees: Forest;
  private readonly lane: number;

  constructor(
    private readonly rows: RowStore,
    time: Field,
  ) {
    this.trees = new Forest(rows, compileGrouping([time], [0]));
    this.lane = time.lane;
  }

  add(bucket: number, slot: number): void {
    this.trees.insert(bucket, slot);
  }

  remove(bucket: number, slot: number): void {
    this.trees.remove(bucket, slot);
  }

  isEmpty(bucket: number): boolean {
    return this.trees.size(bucket) === 0;
  }

  first(bucket: number, from: number, to: number): number {
    return this.unlessPast(this.trees.firstFrom(bucket, this.lane, from), to);
  }

  next(slot: number, to: number): number {
    return this.unlessPast(this.trees.next(slot), to);
  }

  private unlessPast(slot: number, to: number): number {
    return slot >= 0 && (this.rows.chunk[this.lane] as Float64Array)[slot] <= to ? slot : -1;
  }
}
