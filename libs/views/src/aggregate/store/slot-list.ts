import { withRoom } from '../../state/growth.js';

/** Slots noted during a step. It keeps its memory from one step to the next, which an emptied array would not. */
export class SlotList {
  slots = new Int32Array(16);
  length = 0;

  /** Makes room for code that writes `slots` itself. */
  reserve(more: number): void {
    this.slots = withRoom(this.slots, this.length + more);
  }

  push(slot: number): void {
    if (this.length === this.slots.length) this.reserve(1);
    this.slots[this.length++] = slot;
  }
}
