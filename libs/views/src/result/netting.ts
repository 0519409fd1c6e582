import { compile, DELETE, type Chunk } from '../../../data/src/index.js';
import type { Field } from '../../../sql/src/runtime.js';
import { compileGrouping, type RowOrder } from '../order.js';
import { IDENTICAL_BINDINGS, identicalCode } from '../row-code.js';
import { withRoom } from '../state/growth.js';
import { KeyTable } from '../state/key-table.js';

/** A row's fate is one of these or, for an addition, the row of the retraction that it replaces. */
export const ALONE = -1;
export const REPLACED = -2;
const CANCELLED = -3;

/** Finds what a run of weighted rows comes to for each key: its first row if retracted, and its last if added. */
export class Netting {
  /** By row, counted from the start of the run. */
  fates = new Int32Array(16);
  private readonly byKey: RowOrder;
  private readonly identical: (chunk: Chunk, i: number, j: number) => boolean;
  /** Empty between runs. */
  private readonly keys: KeyTable;
  private readonly slotOf: (chunk: Chunk, at: number) => number;
  private slots = new Int32Array(16);
  /** By slot. Either is -1 if there is no such row. */
  private retractions = new Int32Array(16);
  private additions = new Int32Array(16);

  constructor(fields: readonly Field[], key: readonly number[]) {
    const columns = key.map((column) => fields[column]);
    const cellsOf = (row: string) => (lane: number) => `chunk[${lane}][${row}]`;
    this.byKey = compileGrouping(fields, key);
    this.identical = compile(
      IDENTICAL_BINDINGS,
      `return (chunk, i, j) => ${identicalCode(fields, cellsOf('i'), cellsOf('j'))};`,
    );
    this.keys = new KeyTable(columns);
    this.slotOf = this.keys.probe(columns).add;
  }

  /** For a run in which a key repeats only as a retraction that is directly followed by an addition. */
  netPairs(chunk: Chunk, start: number, end: number): void {
    const weights = chunk[0];
    const fates = (this.fates = withRoom(this.fates, end - start));
    for (let at = start; at < end; at++) {
      const isPair = weights[at] === DELETE && at + 1 < end && weights[at + 1] !== DELETE;
      if (isPair && this.byKey(chunk, at, chunk, at + 1) === 0) this.pair(chunk, start, at, ++at);
      else fates[at - start] = ALONE;
    }
  }

  netAny(chunk: Chunk, start: number, end: number): void {
    const { keys } = this;
    const weights = chunk[0];
    const fates = (this.fates = withRoom(this.fates, end - start));
    for (let at = start; at < end; at++) {
      const { size } = keys;
      const slot = this.slotOf(chunk, at);
      if (keys.size > size) {
        (this.slots = withRoom(this.slots, size))[size] = slot;
        (this.retractions = withRoom(this.retractions, slot))[slot] = weights[at] === DELETE ? at : -1;
        this.additions = withRoom(this.additions, slot);
      }
      this.additions[slot] = weights[at] === DELETE ? -1 : at;
      fates[at - start] = CANCELLED;
    }
    while (keys.size > 0) {
      const slot = this.slots[keys.size - 1];
      const retraction = this.retractions[slot];
      const addition = this.additions[slot];
      if (retraction >= 0 && addition >= 0) this.pair(chunk, start, retraction, addition);
      else if (retraction >= 0 || addition >= 0) fates[Math.max(retraction, addition) - start] = ALONE;
      keys.remove(slot);
    }
  }

  private pair(chunk: Chunk, start: number, retraction: number, addition: number): void {
    const same = this.identical(chunk, retraction, addition);
    this.fates[retraction - start] = same ? CANCELLED : REPLACED;
    this.fates[addition - start] = same ? CANCELLED : retraction;
  }
}
