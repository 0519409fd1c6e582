import { DELETE, type Chunk } from '../../../../data/src/index.js';
import type { PlanNode } from '../../../../sql/src/runtime.js';
import { KeyTable, type Probe } from '../../state/key-table.js';
import { SlotList } from '../store/slot-list.js';

/** Counts the late changes of a step. A late retraction and a late addition of the same key are one update. */
export class LateChanges {
  private count = 0;
  private readonly retracted: KeyTable;
  private readonly probe: Probe;
  private readonly slots = new SlotList();

  constructor({ fields, key = [] }: PlanNode) {
    const columns = key.map((column) => fields[column]);
    this.retracted = new KeyTable(columns);
    this.probe = this.retracted.probe(columns);
  }

  note(chunk: Chunk, at: number): void {
    const isRetraction = (chunk[0][at] & DELETE) !== 0;
    const slot = !isRetraction && this.retracted.size > 0 ? this.probe.find(chunk, at) : -1;
    if (slot >= 0) return this.retracted.remove(slot);
    if (isRetraction) this.slots.push(this.probe.add(chunk, at));
    this.count++;
  }

  /** Ends the step. */
  take(): number {
    const { count, slots, retracted } = this;
    for (let n = 0; n < slots.length; n++)
      if (retracted.has(slots.slots[n])) retracted.remove(slots.slots[n]);
    slots.length = this.count = 0;
    return count;
  }
}
