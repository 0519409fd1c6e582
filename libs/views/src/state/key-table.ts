import { compile, type Chunk, type Layout } from '../../../data/src/index.js';
import { laneTypeOf, layoutOf, placeFields, type Field, type FieldType } from '../../../sql/src/runtime.js';
import { clearedChunk } from './growth.js';
import { keyBindings, keyCode, keyHashCode, sizeCode, termOf } from './key-code.js';

const FIRST_SLOTS = 16;
/** A slot's hash, and its share of buckets that are between a quarter and half full. */
const INDEX_BYTES = 4 + 24;
/** `Layout.rowBytes` charges this much more for an object cell than its pointer, and `sizeCode` covers it. */
const OBJECT_HEADER_BYTES = 16;

/** While a table fits in cache, a second probe's mispredicted branch is its main cost, so it is kept sparse. */
function pairsFor(slots: number): number {
  return Math.max(2 * slots, Math.min(8 * slots, 2 ** 15));
}

/** Looks up the keys of rows of one layout. */
export interface Probe {
  /** The key's slot, or -1. */
  readonly find: (chunk: Chunk, at: number) => number;
  /** The key's slot, which is new if `size` has grown. A NULL may be added only where the table's field is nullable. */
  readonly add: (chunk: Chunk, at: number) => number;
}

type Saved = Pick<KeyTable, 'keys' | 'size' | 'end' | 'capacity'> & {
  /** Only those of free slots are read. */
  hashes: Int32Array;
  free: number;
  contentBytes: number;
};

/**
 * Numbers keys, so that what belongs to them can lie in arrays. A key keeps its slot until it is removed, and freed
 * slots are used before new ones. Keys are equal as in GROUP BY: NULL equals NULL, NaN equals NaN, -0 equals 0, and
 * numerics, intervals, JSON and bytes go by value. With no fields there is one key.
 */
export class KeyTable {
  /** Where the key's columns lie in `keys`. */
  readonly fields: readonly Field[];
  /** A row for each slot, spelled as when it was added. Lane 0 is 1 for a slot in use. Growing replaces it. */
  keys: Chunk;
  size = 0;
  /** No slot from here on has been used. */
  end = 0;
  /** The length that an array by slot needs. It doubles as keys are added. */
  capacity = FIRST_SLOTS;
  /** Random, so that which keys collide differs from table to table. */
  readonly seed: number = (Math.random() * 2 ** 30) | 0;
  /** Pairs of a hash and its slot + 1, or 0 if empty. Probing is linear, from pair `hash >>> shift`. */
  buckets: Int32Array = new Int32Array(2 * pairsFor(FIRST_SLOTS));
  shift = Math.clz32(pairsFor(FIRST_SLOTS) - 1);
  /** By slot. A free slot holds the next free one instead. */
  private hashes: Int32Array = new Int32Array(FIRST_SLOTS);
  private free = -1;
  private contentBytes = 0;
  private readonly layout: Layout;
  private readonly slotBytes: number;
  /** Lets go of a slot's objects, and gives their size. */
  private readonly release: (keys: Chunk, slot: number) => number;

  constructor(fields: readonly FieldType[], saved?: unknown) {
    this.fields = placeFields(fields);
    this.layout = layoutOf(this.fields);
    this.slotBytes =
      INDEX_BYTES + this.layout.rowBytes - OBJECT_HEADER_BYTES * this.layout.objectLanes.length;
    this.keys = clearedChunk(this.layout, FIRST_SLOTS);
    const releases = this.fields
      .filter(({ type }) => laneTypeOf(type) === 'object')
      .map((field) => {
        const term = termOf(field, (lane) => `keys[${lane}]`, 'slot');
        return `bytes += ${sizeCode(field.type, term)}; ${term.value} = null;`;
      });
    this.release = compile(
      {},
      `return (keys, slot) => { let bytes = 0; ${releases.join('\n')} return bytes; };`,
    );
    if (saved) this.restore(saved as Saved);
  }

  /** What the keys that are there take. Freed slots are kept for reuse, and do not count. */
  get bytes(): number {
    return this.size * this.slotBytes + this.contentBytes;
  }

  /** `columns` say where the key lies in the rows to look up. They have the table's types, nullable or not. */
  probe(columns: readonly Field[]): Probe {
    const key = columns.map((column) => termOf(column, (lane) => `chunk[${lane}]`, 'at'));
    const { setup, find, insert } = keyCode('table', this.fields, key, 'slot');
    return compile(
      { ...keyBindings(), table: this },
      `return {
        find: (chunk, at) => { let slot; ${setup} ${find} return slot; },
        add: (chunk, at) => { let slot; ${setup} ${find} if (slot < 0) { ${insert} } return slot; },
      };`,
    );
  }

  has(slot: number): boolean {
    return slot < this.end && this.keys[0][slot] === 1;
  }

  /** For generated code: takes a slot for a key that is not there. The caller writes its cells. */
  claim(hash: number, contentBytes: number): number {
    let slot = this.free;
    if (slot >= 0) this.free = this.hashes[slot];
    else {
      if (this.end === this.capacity) this.grow();
      slot = this.end++;
    }
    this.hashes[slot] = hash;
    this.keys[0][slot] = 1;
    this.place(hash, slot + 1);
    this.size++;
    this.contentBytes += contentBytes;
    return slot;
  }

  /** The slot must be in use. */
  remove(slot: number): void {
    const { buckets, shift } = this;
    const mask = buckets.length - 1;
    let hole = (this.hashes[slot] >>> shift) << 1;
    while (buckets[hole + 1] !== slot + 1) hole = (hole + 2) & mask;
    // Later pairs of the run move back, unless that would put them before their start. So there are no tombstones.
    for (let at = (hole + 2) & mask; buckets[at + 1] !== 0; at = (at + 2) & mask) {
      const start = (buckets[at] >>> shift) << 1;
      if (((at - start) & mask) < ((at - hole) & mask)) continue;
      buckets[hole] = buckets[at];
      buckets[hole + 1] = buckets[at + 1];
      hole = at;
    }
    buckets[hole + 1] = 0;
    this.contentBytes -= this.release(this.keys, slot);
    this.keys[0][slot] = 0;
    this.hashes[slot] = this.free;
    this.free = slot;
    this.size--;
  }

  /** Restored, every key has the slot that it had. It shares the table's arrays until it is cloned. */
  save(): unknown {
    const { keys, size, end, capacity, hashes, free, contentBytes } = this;
    return { keys, size, end, capacity, hashes, free, contentBytes } satisfies Saved;
  }

  /** It hashes the keys anew, so that what is stored does not depend on the hash function. */
  private restore({ keys, size, end, capacity, hashes, free, contentBytes }: Saved): void {
    Object.assign(this, { keys, size, end, capacity, hashes, free, contentBytes });
    this.clearBuckets();
    const key = this.fields.map((field) => termOf(field, (lane) => `keys[${lane}]`, 'slot'));
    const hashOf = compile<(slot: number) => number>(
      { ...keyBindings(), keys, seed: this.seed },
      `return (slot) => { ${keyHashCode(this.fields, key, 'hash', 'seed')} return hash; };`,
    );
    for (let slot = 0; slot < end; slot++)
      if (this.has(slot)) this.place((hashes[slot] = hashOf(slot)), slot + 1);
  }

  private clearBuckets(): void {
    this.buckets = new Int32Array(2 * pairsFor(this.capacity));
    this.shift = Math.clz32(pairsFor(this.capacity) - 1);
  }

  private place(hash: number, entry: number): void {
    const { buckets } = this;
    let at = (hash >>> this.shift) << 1;
    while (buckets[at + 1] !== 0) at = (at + 2) & (buckets.length - 1);
    buckets[at] = hash;
    buckets[at + 1] = entry;
  }

  private grow(): void {
    const { keys, hashes, buckets, end } = this;
    this.capacity *= 2;
    this.keys = clearedChunk(this.layout, this.capacity);
    this.layout.copy(keys, 0, end, this.keys, 0);
    this.hashes = new Int32Array(this.capacity);
    this.hashes.set(hashes);
    this.clearBuckets();
    // A hash's top bits place it, so this reads and writes memory in order.
    for (let at = 0; at < buckets.length; at += 2) {
      if (buckets[at + 1] !== 0) this.place(buckets[at], buckets[at + 1]);
    }
  }
}
