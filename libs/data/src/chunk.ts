import { compile } from './compile.js';
import { allocateBytes, copyValues } from './memory.js';

export const LANE_ARRAYS = {
  uint8: Uint8Array,
  int16: Int16Array,
  int32: Int32Array,
  int64: BigInt64Array,
  float32: Float32Array,
  float64: Float64Array,
};

export type FixedLaneType = keyof typeof LANE_ARRAYS;
export type LaneType = FixedLaneType | 'object';
export type FixedLane = Uint8Array | Int16Array | Int32Array | BigInt64Array | Float32Array | Float64Array;
/** Values of varying length. Neither kind is ever changed once stored, so lanes share them freely. */
export type ObjectCell = string | Uint8Array | null;
export type Cell = number | bigint | ObjectCell;
export type Lane = FixedLane | ObjectCell[];

/**
 * Rows, stored by column. Lane 0 holds each row's kind. Then comes a lane for each column, followed by a lane of
 * NULL flags if the column is nullable and of fixed width. In a keyed topic's log the column lanes then repeat,
 * for the row that an update replaced.
 */
export type Chunk = readonly [Uint8Array, ...Lane[]];

/** The values of lane 0. Written to a keyed source, `INSERT` means "insert or replace". */
export const INSERT = 0;
export const UPDATE = 1;
export const DELETE = 2;
export const KIND_MASK = 3;
/** Set on the last row of each commit. */
export const COMMIT_END = 4;

/** What a cell of an object lane is taken to cost beside its contents. */
const OBJECT_CELL_BYTES = 24;
/** Below this many rows, a loop beats making a view of each lane. */
const BULK_COPY_ROWS = 24;

export type RowCopier = (from: Chunk, at: number, to: Chunk, toAt: number) => void;

export function fixedLane(
  type: FixedLaneType,
  buffer: ArrayBufferLike,
  offset: number,
  rows: number,
): FixedLane {
  return new LANE_ARRAYS[type](buffer as ArrayBuffer, offset, rows);
}

/** Copying them takes a seventh of the time that filling an array does. */
const NULLS: readonly ObjectCell[] = new Array<ObjectCell>(8192).fill(null);

export function objectLane(rows: number): ObjectCell[] {
  return rows <= NULLS.length ? NULLS.slice(0, rows) : new Array<ObjectCell>(rows).fill(null);
}

/** Copies lanes `first` to `first + count` of one row, `shift` lanes further on in the target. */
export function compileRowCopier(first: number, count: number, shift = 0): RowCopier {
  const moves = Array.from(
    { length: count },
    (_, n) => `to[${first + n + shift}][j] = from[${first + n}][i];`,
  );
  return compile({}, `return (from, i, to, j) => { ${moves.join('\n')} };`);
}

/** The lanes of one kind of chunk, and what can be done with them without knowing the columns. */
export class Layout {
  readonly fixedLanes: readonly number[];
  readonly objectLanes: readonly number[];
  /** The size of a row apart from the contents of its object cells. */
  readonly rowBytes: number;
  private copier?: RowCopier;

  /** A link does not carry the `unused` lanes, and the contents of their object cells count for nothing. */
  constructor(
    readonly lanes: readonly LaneType[],
    readonly unused: readonly number[] = [],
  ) {
    const used = [...lanes.keys()].filter((lane) => !unused.includes(lane));
    this.fixedLanes = used.filter((lane) => lanes[lane] !== 'object');
    this.objectLanes = used.filter((lane) => lanes[lane] === 'object');
    this.rowBytes = lanes.reduce(
      (sum, type) => sum + (type === 'object' ? OBJECT_CELL_BYTES : LANE_ARRAYS[type].BYTES_PER_ELEMENT),
      0,
    );
  }

  /** The fixed lanes are not cleared. */
  allocate(rows: number): Chunk {
    let size = 0;
    const offsets = this.lanes.map((type) => {
      const offset = size;
      if (type !== 'object') size += Math.ceil((LANE_ARRAYS[type].BYTES_PER_ELEMENT * rows) / 8) * 8;
      return offset;
    });
    const buffer = allocateBytes(size);
    return this.lanes.map((type, lane) =>
      type === 'object' ? objectLane(rows) : fixedLane(type, buffer, offsets[lane], rows),
    ) as unknown as Chunk;
  }

  copy(from: Chunk, start: number, count: number, to: Chunk, at: number): void {
    if (count < BULK_COPY_ROWS) {
      const copyRow = (this.copier ??= compileRowCopier(0, this.lanes.length));
      for (let n = 0; n < count; n++) copyRow(from, start + n, to, at + n);
      return;
    }
    for (let lane = 0; lane < this.lanes.length; lane++) {
      if (this.lanes[lane] !== 'object') {
        copyValues(from[lane] as Uint8Array, start, count, to[lane] as Uint8Array, at);
        continue;
      }
      const source = from[lane] as ObjectCell[];
      const target = to[lane] as ObjectCell[];
      for (let n = 0; n < count; n++) target[at + n] = source[start + n];
    }
  }

  /** A new chunk of the rows from `start` to `end`. */
  slice(from: Chunk, start: number, end: number): Chunk {
    const chunk = this.allocate(end - start);
    this.copy(from, start, end - start, chunk, 0);
    return chunk;
  }

  /** What a row counts towards byte bounds. A character of text counts as one byte. */
  sizeOf(chunk: Chunk, at: number): number {
    let bytes = this.rowBytes;
    for (const lane of this.objectLanes) bytes += (chunk[lane][at] as ObjectCell)?.length ?? 0;
    return bytes;
  }

  /** Lets go of the values that these rows hold. */
  clear(chunk: Chunk, start: number, end: number): void {
    for (const lane of this.objectLanes) (chunk[lane] as ObjectCell[]).fill(null, start, end);
  }
}
