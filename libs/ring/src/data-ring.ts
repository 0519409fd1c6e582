import { assertPowerOfTwo, COUNTER_ORIGIN, PADDING_BYTES, PADDING_WORDS } from './counter.js';

//  ┌──────────┬─────┬──────────┬────────┬────────┬─────┬──────┐
//  │ cursor 0 │ ... │ cursor n │ lane 0 │ lane 1 │ ... │ heap │
//  └──────────┴─────┴──────────┴────────┴────────┴─────┴──────┘
//  cursor  128 bytes: the row counter and the heap counter up to which one reader has finished
//  lane    `rows` cells of one width. Row n lies at n mod rows in every lane, so adjacent rows are one batch
//  heap    a ring of bytes, for values too long for a cell
//
// The ring has no head of its own: a notification names the rows and publishes them.
const ROW_CURSOR = 0;
const HEAP_CURSOR = 1;
const CACHE_LINE = 64;
const FETCH_ROWS = 256;

export interface DataRingShape {
  readonly rows: number;
  readonly heapBytes: number;
  /** The bytes of one cell, for each lane. */
  readonly laneWidths: readonly number[];
  readonly maxReaders: number;
}

/** Plain data that can be posted to another thread. */
export interface DataRing extends DataRingShape {
  readonly buffer: SharedArrayBuffer;
  readonly laneOffsets: readonly number[];
  readonly heapOffset: number;
  readonly origin: number;
}

export function allocateDataRing(shape: DataRingShape, origin = COUNTER_ORIGIN): DataRing {
  assertPowerOfTwo('A data ring’s rows', shape.rows);
  assertPowerOfTwo('A data ring’s heap', shape.heapBytes);
  let size = shape.maxReaders * PADDING_BYTES;
  const laneOffsets = shape.laneWidths.map((width) => {
    const offset = size;
    // The extra padding keeps one row's cells out of the same cache set.
    size += Math.ceil((width * shape.rows) / PADDING_BYTES + 1) * PADDING_BYTES;
    return offset;
  });
  const buffer = new SharedArrayBuffer(size + shape.heapBytes);
  return { ...shape, buffer, laneOffsets, heapOffset: size, origin: origin | 0 };
}

function cursorWords(ring: DataRing): Int32Array {
  return new Int32Array(ring.buffer, 0, ring.maxReaders * PADDING_WORDS);
}

/**
 * The single writer's end: claim, write, then publish by a notification. Readers join and leave through the
 * writer, so membership needs no atomics. With no reader the ring is never full.
 */
export class DataRingWriter {
  /** The counter of the next row, and of the next heap byte. */
  head: number;
  heapHead: number;
  /** Where the ring was last known to be full. Readers' cache lines are only fetched on getting there. */
  private limit = 0;
  private heapLimit = 0;
  /** Rows up to here are free, and their cache lines are ours. */
  private fetched: number;
  private readonly mask: number;
  private readonly bytes: Uint8Array;
  private readers: number[] = [];
  private readonly cursors: Int32Array;

  constructor(readonly ring: DataRing) {
    this.cursors = cursorWords(ring);
    this.mask = ring.rows - 1;
    this.bytes = new Uint8Array(ring.buffer);
    this.head = this.heapHead = this.fetched = ring.origin;
    this.refresh();
  }

  /** Gives a cursor that starts at the next row, or -1 when all are in use. */
  join(): number {
    let reader = 0;
    while (this.readers.includes(reader)) reader++;
    if (reader >= this.ring.maxReaders) return -1;
    Atomics.store(this.cursors, reader * PADDING_WORDS + ROW_CURSOR, this.head);
    Atomics.store(this.cursors, reader * PADDING_WORDS + HEAP_CURSOR, this.heapHead);
    this.readers.push(reader);
    return reader;
  }

  /** The reader must have stopped: its cursor goes to the next one that joins. */
  leave(reader: number): void {
    this.readers = this.readers.filter((other) => other !== reader);
  }

  /** The index of the next row in each lane. */
  get index(): number {
    return this.head & this.mask;
  }

  /** As `claimRows(1)`, for a writer of single rows. */
  hasRow(): boolean {
    return ((this.fetched - this.head) | 0) > 0 || this.fetchRows();
  }

  /** How many rows, up to `wanted`, can be written from `index` on without wrapping. */
  claimRows(wanted: number): number {
    // Left far behind, it would wrap round to lie ahead.
    this.fetched = this.head;
    if (((this.limit - this.head) | 0) < wanted) this.refresh();
    return Math.min(wanted, (this.limit - this.head) | 0, this.ring.rows - this.index);
  }

  advance(rows: number): void {
    this.head = (this.head + rows) | 0;
  }

  /** Takes bytes that lie together in the heap and gives their index, or -1. At most half the heap. */
  claimBytes(length: number): number {
    const { heapBytes } = this.ring;
    const index = this.heapHead & (heapBytes - 1);
    const skipped = index + length > heapBytes ? heapBytes - index : 0;
    const end = (this.heapHead + skipped + length) | 0;
    if (((this.heapLimit - end) | 0) < 0) this.refresh();
    if (((this.heapLimit - end) | 0) < 0) return -1;
    this.heapHead = end;
    return skipped > 0 ? 0 : index;
  }

  /**
   * Publishing a row waits for its stores, so each cache line last held by a reader would stall the writer in turn.
   * Touching the lines of many free rows in one go lets those misses overlap.
   */
  private fetchRows(): boolean {
    const { index, bytes, ring } = this;
    const count = this.claimRows(FETCH_ROWS);
    for (let lane = 0; lane < ring.laneWidths.length; lane++) {
      const start = ring.laneOffsets[lane] + index * ring.laneWidths[lane];
      for (let at = start, end = start + count * ring.laneWidths[lane]; at < end; at += CACHE_LINE)
        bytes[at] = 0;
    }
    this.fetched = (this.head + count) | 0;
    return count > 0;
  }

  private refresh(): void {
    this.limit = (this.slowest(ROW_CURSOR, this.head) + this.ring.rows) | 0;
    this.heapLimit = (this.slowest(HEAP_CURSOR, this.heapHead) + this.ring.heapBytes) | 0;
  }

  private slowest(cursor: number, head: number): number {
    const { readers, cursors } = this;
    if (readers.length === 1) return Atomics.load(cursors, readers[0] * PADDING_WORDS + cursor);
    let behind = 0;
    for (const reader of readers) {
      behind = Math.max(behind, (head - Atomics.load(cursors, reader * PADDING_WORDS + cursor)) | 0);
    }
    return (head - behind) | 0;
  }
}

/** One reading thread's end. */
export class DataRingReader {
  private readonly cursors: Int32Array;
  private readonly base: number;

  constructor(
    readonly ring: DataRing,
    reader: number,
  ) {
    this.cursors = cursorWords(ring);
    this.base = reader * PADDING_WORDS;
  }

  /** Publishes to the writer that everything before these counters may be overwritten. */
  release(rowEnd: number, heapEnd: number): void {
    const { cursors, base } = this;
    Atomics.store(cursors, base + ROW_CURSOR, rowEnd);
    if (cursors[base + HEAP_CURSOR] !== heapEnd) Atomics.store(cursors, base + HEAP_CURSOR, heapEnd);
  }
}
