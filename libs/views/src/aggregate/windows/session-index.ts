import { roundToMicrosecond } from '../../../../data/src/index.js';
import { Treaps } from '../store/treaps.js';
import { SlotList } from '../store/slot-list.js';
import type { Cell, SlotStore } from '../store/slot-store.js';

/** Where the open sessions of each partition lie in time, and which of them this step has touched. 0 is no session. */
export class SessionIndex {
  readonly partition: Cell;
  /** The times of its first and last rows, and the end of its window. */
  readonly start: Cell;
  readonly last: Cell;
  readonly end: Cell;
  readonly touched = new SlotList();
  private readonly isTouched: Cell;
  private readonly treaps: Treaps;
  private readonly roots: Cell;

  constructor(
    private readonly sessions: SlotStore,
    private readonly partitions: SlotStore,
    private readonly gap: number,
  ) {
    this.treaps = new Treaps(sessions);
    this.partition = sessions.int();
    this.isTouched = sessions.int();
    this.start = sessions.float();
    this.last = sessions.float();
    this.end = sessions.float();
    this.roots = partitions.int();
  }

  partitionOf(slot: number): number {
    return this.sessions.getInt(this.partition, slot);
  }

  startOf(slot: number): number {
    return this.sessions.getFloat(this.start, slot);
  }

  lastOf(slot: number): number {
    return this.sessions.getFloat(this.last, slot);
  }

  endOf(slot: number): number {
    return this.sessions.getFloat(this.end, slot);
  }

  /** The end of a session whose last row has this time. */
  endAfter(time: number): number {
    const end = time + this.gap;
    return Number.isInteger(end) ? end : roundToMicrosecond(end);
  }

  isEmpty(partition: number): boolean {
    return this.rootOf(partition) === 0;
  }

  /** The last session that starts at or before `time`. */
  floor(partition: number, time: number): number {
    return this.treaps.floor(this.rootOf(partition), this.start, time);
  }

  after(partition: number, floor: number): number {
    return this.treaps.after(this.rootOf(partition), floor);
  }

  open(partition: number, start: number, last: number): number {
    const slot = this.sessions.claim();
    this.sessions.setInt(this.partition, slot, partition);
    this.resize(slot, start, last);
    const root = this.treaps.insertAfter(this.rootOf(partition), this.floor(partition, start), slot);
    this.partitions.setInt(this.roots, partition, root);
    return slot;
  }

  /** It must not come to overlap another. */
  resize(slot: number, start: number, last: number): void {
    this.sessions.setFloat(this.start, slot, start);
    this.sessions.setFloat(this.last, slot, last);
    this.sessions.setFloat(this.end, slot, this.endAfter(last));
    this.touch(slot);
  }

  /** Its record stays, for the row that it may have to retract. */
  remove(slot: number): void {
    const partition = this.partitionOf(slot);
    this.partitions.setInt(this.roots, partition, this.treaps.detach(this.rootOf(partition), slot));
  }

  touch(slot: number): void {
    if (this.sessions.getInt(this.isTouched, slot) !== 0) return;
    this.sessions.setInt(this.isTouched, slot, 1);
    this.touched.push(slot);
  }

  untouch(slot: number): void {
    this.sessions.setInt(this.isTouched, slot, 0);
  }

  private rootOf(partition: number): number {
    return this.partitions.getInt(this.roots, partition);
  }
}
