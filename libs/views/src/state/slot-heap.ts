import { withRoom } from './growth.js';

/** Slots by a time, earliest first. Any of them can leave in O(log n). */
export class SlotHeap {
  /** What an entry takes. */
  static readonly BYTES = 16;
  private size = 0;
  private times = new Float64Array(16);
  private slots = new Int32Array(16);
  /** By slot: its place in the heap + 1, or 0 if it has none. */
  private places = new Int32Array(16);

  constructor(saved?: unknown) {
    Object.assign(this, saved);
  }

  get bytes(): number {
    return this.size * SlotHeap.BYTES;
  }

  /** Infinity if there is none. */
  get firstTime(): number {
    return this.size > 0 ? this.times[0] : Infinity;
  }

  get firstSlot(): number {
    return this.slots[0];
  }

  has(slot: number): boolean {
    return slot < this.places.length && this.places[slot] > 0;
  }

  /** Adds the slot, or moves it. */
  set(slot: number, time: number): void {
    this.places = withRoom(this.places, slot);
    if (this.places[slot] > 0) return this.settle(this.places[slot] - 1, slot, time);
    this.times = withRoom(this.times, this.size);
    this.slots = withRoom(this.slots, this.size);
    this.settle(this.size++, slot, time);
  }

  /** The slot must be there. */
  remove(slot: number): void {
    const place = this.places[slot] - 1;
    const last = --this.size;
    this.places[slot] = 0;
    if (place < last) this.settle(place, this.slots[last], this.times[last]);
  }

  save(): unknown {
    const { size, times, slots, places } = this;
    return { size, times, slots, places };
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
