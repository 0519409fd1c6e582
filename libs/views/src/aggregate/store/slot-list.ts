import { withRoom } from '../../state/growth.js';

/** Slots noted during a step. It keeps its memory from one step to the next, which an emptied array would not. */
export class SlotList {
  slots = new Int32Array(16);
  length = 0;

  push(slot: number): void {
    if (this.length === this.slots.length) this.slots = withRoom(this.slots, this.length);
    this.slots[this.length++] = slot;
  }
}
