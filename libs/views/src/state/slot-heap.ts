import { withRoom } from './growth.js';

const RECENT_BITS = 6;
/** In `places`, a slot whose circle has another in the heap. */
const FOLLOWER = -1;

/**
 * Slots by a time, earliest first. Any of them can leave in O(log n). Most share their time with others, as the groups
 * of one window do, so those are linked in a circle that takes one place in the heap, and come and go in O(1).
 */
export class SlotHeap {
  /** What an entry takes, at most. */
  static readonly BYTES = 32;
  private count = 0;
  /** The heap. */
  private size = 0;
  private times = new Float64Array(16);
  private slots = new Int32Array(16);
  /** By slot: its place in the heap + 1, `FOLLOWER`, or 0 if it is not there. */
  private places = new Int32Array(16);
  private timeOf = new Float64Array(16);
  /** By slot: the next in its circle, and the one before. */
  private links = new Int32Array(32);
  /** By a hash of a time, the last slot that was given it. A miss only starts a second circle. */
  private readonly recent = new Int32Array(2 ** RECENT_BITS);

  constructor(saved?: unknown) {
    Object.assign(this, saved);
  }

  get bytes(): number {
    return this.count * SlotHeap.BYTES;
  }

  /** Infinity if there is none. */
  get firstTime(): number {
    return this.size > 0 ? this.times[0] : Infinity;
  }

  get firstSlot(): number {
    return this.slots[0];
  }

  has(slot: number): boolean {
    return slot < this.places.length && this.places[slot] !== 0;
  }

  /** Adds the slot, or moves it. */
  set(slot: number, time: number): void {
    if (slot >= this.places.length) {
      this.places = withRoom(this.places, slot);
      this.timeOf = withRoom(this.timeOf, slot);
      this.links = withRoom(this.links, 2 * this.places.length - 1);
    }
    const { places, timeOf, links, recent } = this;
    if (places[slot] !== 0) {
      if (timeOf[slot] === time) return;
      this.remove(slot);
    }
    const hash = Math.imul(time, 0x9e3779b1) >>> (32 - RECENT_BITS);
    const fellow = recent[hash];
    const joins = places[fellow] !== 0 && timeOf[fellow] === time;
    const before = joins ? fellow : slot;
    const next = joins ? links[2 * fellow] : slot;
    links[2 * slot] = next;
    links[2 * slot + 1] = before;
    links[2 * before] = links[2 * next + 1] = recent[hash] = slot;
    timeOf[slot] = time;
    places[slot] = FOLLOWER;
    this.count++;
    if (joins) return;
    this.times = withRoom(this.times, this.size);
    this.slots = withRoom(this.slots, this.size);
    this.settle(this.size++, slot, time);
  }

  /** The slot must be there. */
  remove(slot: number): void {
    const { places, links } = this;
    const place = places[slot];
    const next = links[2 * slot];
    const before = links[2 * slot + 1];
    places[slot] = 0;
    this.count--;
    if (next === slot) {
      const last = --this.size;
      if (place <= last) this.settle(place - 1, this.slots[last], this.times[last]);
      return;
    }
    links[2 * before] = next;
    links[2 * next + 1] = before;
    if (place === FOLLOWER) return;
    places[next] = place;
    this.slots[place - 1] = next;
  }

  save(): unknown {
    const { count, size, times, slots, places, timeOf, links } = this;
    return { count, size, times, slots, places, timeOf, links };
  }

  /** Moves the hole at `start` up or down to where the entry belongs, and puts it there. */
  private settle(start: number, slot: number, time: number): void {
    const { times, slots, places, size } = this;
    let hole = start;
    while (hole > 0 && times[(hole - 1) >> 1] > time) hole = this.move((hole - 1) >> 1, hole);
    for (let child = 2 * hole + 1; child < size; child = 2 * hole + 1) {
      if (child + 1 < size && times[child + 1] < times[child]) child++;
      if (times[child] >= time) break;
      hole = this.move(child, hole);
    }
    times[hole] = time;
    slots[hole] = slot;
    places[slot] = hole + 1;
  }

  /** Gives `from`, which is now the hole. */
  private move(from: number, hole: number): number {
    const slot = this.slots[from];
    this.times[hole] = this.times[from];
    this.slots[hole] = slot;
    this.places[slot] = hole + 1;
    return from;
  }
}
