import { compile, type Chunk, type Layout } from '../../../data/src/index.js';
import { layoutOf, type Field } from '../../../sql/src/runtime.js';
import { lanesOf } from '../row-code.js';
import { clearedChunk, withRoom } from './growth.js';
import { sizeCode, termOf } from './key-code.js';
import { KeyTable, type Probe } from './key-table.js';

const FIRST_SLOTS = 16;
/** `Layout.rowBytes` charges this much more for an object cell than its pointer, and `sizeCode` covers it. */
const OBJECT_HEADER_BYTES = 16;

/** Whole rows in numbered slots. A row keeps its slot until it is removed, and freed slots are used first. */
export class RowStore {
  /** Lane 0 is 1 for a slot in use. Growing replaces it. */
  chunk: Chunk;
  size = 0;
  /** No slot from here on has been used. */
  private end = 0;
  /** Without an index, the first `end - size` of these are the free slots. With one, the index hands out slots. */
  private free = new Int32Array(FIRST_SLOTS);
  /** The slot last removed, or -1. Its key leaves the index only when it must, since an update adds it again. */
  private vacated = -1;
  private contentBytes = 0;
  private readonly slotBytes: number;
  private readonly layout: Layout;
  private readonly index: KeyTable | undefined;
  private readonly probe: Probe | undefined;
  /** These two give the size of the row's objects. */
  private readonly write: (from: Chunk, at: number, rows: Chunk, slot: number) => number;
  private readonly release: (rows: Chunk, slot: number) => number;

  /** With a `key`, rows can be found by it. `ownerBytes` is what the owner keeps for each row, to count it here. */
  constructor(fields: readonly Field[], key: readonly number[] | undefined, ownerBytes: number) {
    const layout = (this.layout = layoutOf(fields));
    this.chunk = layout.allocate(FIRST_SLOTS);
    this.slotBytes = ownerBytes + layout.rowBytes - OBJECT_HEADER_BYTES * layout.objectLanes.length;
    const columns = key?.map((column) => fields[column]);
    this.index = columns && new KeyTable(columns);
    this.probe = columns && this.index?.probe(columns);
    const stored = (lane: number): string => `rows[${lane}]`;
    const size = fields
      .flatMap((field) => sizeCode(field.type, termOf(field, stored, 'slot')) ?? [])
      .join(' + ');
    const moves = lanesOf(fields).map((lane) => `rows[${lane}][slot] = from[${lane}][at];`);
    const clears = layout.objectLanes.map((lane) => `rows[${lane}][slot] = null;`);
    this.write = compile(
      {},
      `return (from, at, rows, slot) => { rows[0][slot] = 1; ${moves.join(' ')} return ${size || 0}; };`,
    );
    this.release = compile(
      {},
      `return (rows, slot) => { const bytes = ${size || 0}; rows[0][slot] = 0; ${clears.join(' ')} return bytes; };`,
    );
  }

  get bytes(): number {
    this.vacate(-1);
    return this.size * this.slotBytes + this.contentBytes + (this.index?.bytes ?? 0);
  }

  /** Copies a row in, and gives its slot. No row that is there may have its key. */
  add(from: Chunk, at: number): number {
    const { size, end } = this;
    const slot = this.probe ? this.probe.add(from, at) : size < end ? this.free[end - size - 1] : end;
    if (slot === this.vacated) this.vacated = -1;
    else if (slot === end) {
      if (end === this.chunk[0].length) this.grow();
      this.end++;
    }
    this.size++;
    this.contentBytes += this.write(from, at, this.chunk, slot);
    return slot;
  }

  /** The slot of the row that has this one's key, or -1. */
  find(chunk: Chunk, at: number): number {
    const slot = this.probe ? this.probe.find(chunk, at) : -1;
    return slot === this.vacated ? -1 : slot;
  }

  has(slot: number): boolean {
    return this.chunk[0][slot] === 1;
  }

  remove(slot: number): void {
    const freed = this.end - this.size--;
    this.contentBytes -= this.release(this.chunk, slot);
    if (this.index) this.vacate(slot);
    else (this.free = withRoom(this.free, freed))[freed] = slot;
  }

  /** The slots in use, in the order in which `save` gives their rows. */
  slots(): Int32Array {
    const slots = new Int32Array(this.size);
    for (let slot = 0, n = 0; n < slots.length; slot++) if (this.has(slot)) slots[n++] = slot;
    return slots;
  }

  /** A chunk of just the rows that are there, for the owner to add again. As weighted rows they are additions. */
  save(): Chunk {
    const rows = clearedChunk(this.layout, this.size);
    this.slots().forEach((slot, n) => this.layout.copy(this.chunk, slot, 1, rows, n));
    return rows;
  }

  private vacate(slot: number): void {
    if (this.vacated >= 0) this.index?.remove(this.vacated);
    this.vacated = slot;
  }

  private grow(): void {
    const { chunk, end } = this;
    this.chunk = this.layout.allocate(2 * end);
    this.layout.copy(chunk, 0, end, this.chunk, 0);
  }
}
