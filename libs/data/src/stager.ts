import { badWrite, toCell, unknownColumn } from './bad-row.js';
import {
  COMMIT_END,
  DELETE,
  LANE_ARRAYS,
  objectLane,
  type Cell,
  type Chunk,
  type FixedLane,
  type Lane,
  type ObjectCell,
} from './chunk.js';
import type { Rows } from './commit.js';
import { preview, tagOf } from './errors.js';
import { commitTooLarge, MAX_COMMIT_BYTES, MAX_ROW_BYTES, rowTooLarge } from './limits.js';
import { compileRowEncoder, type RowEncoder } from './row-encoder.js';
import type { Column, Schema } from './schema.js';
import { MAX_TIME } from './time.js';

function isWholeMilliseconds(times: Float64Array): boolean {
  for (let at = 0; at < times.length; at++) {
    if (Math.floor(times[at]) !== times[at] || Math.abs(times[at]) > MAX_TIME) return false;
  }
  return true;
}

/** The length of all the values, or -1 if one of them is no string. */
function textLength(values: ArrayLike<unknown> | undefined): number {
  if (!Array.isArray(values)) return -1;
  let total = 0;
  for (let at = 0; at < values.length; at++) {
    const value: unknown = values[at];
    if (typeof value !== 'string') return -1;
    total += value.length;
  }
  return total;
}

function totalLength(cells: readonly ObjectCell[]): number {
  let total = 0;
  for (let at = 0; at < cells.length; at++) total += cells[at]?.length ?? 0;
  return total;
}

/** Whether a typed array is already a valid lane for the column. */
function isFixedLane({ type }: Column, values: ArrayLike<unknown>): boolean {
  if (type.lane === 'object' || type.name === 'boolean' || type.name === 'date') return false;
  if ((values as Partial<FixedLane>)[Symbol.toStringTag] !== LANE_ARRAYS[type.lane].name) return false;
  return type.name !== 'timestamp' || isWholeMilliseconds(values as Float64Array);
}

/** Checks what a write call was given, whole, and turns it into rows that can be committed. */
export class Stager {
  private rowEncoder?: RowEncoder;
  private keyEncoder?: RowEncoder;
  private scratch?: Chunk;
  /** Lane 0 of the last `columns` call. It is never changed, so calls of one size share it. */
  private kinds = new Uint8Array(0);

  constructor(readonly schema: Schema) {}

  /** Compiled on first use, so that a source costs little until it is written to. */
  get encode(): RowEncoder {
    return (this.rowEncoder ??= compileRowEncoder(this.schema, this.schema.columns));
  }

  /** One row, valid until the next call. */
  row(row: unknown): Rows {
    const chunk = (this.scratch ??= this.schema.rows.allocate(1));
    return { chunk, start: 0, end: 1, bytes: this.encode(row, 0, 0, chunk), borrowed: true };
  }

  rows(input: unknown): Rows {
    return this.stage(Array.isArray(input) ? input : [input], this.encode);
  }

  keys(input: unknown): Rows {
    const { schema } = this;
    if (!schema.keyed)
      throw badWrite(schema, {}, 'it is append-only, so it has nothing to delete. Give it a key.');
    this.keyEncoder ??= compileRowEncoder(
      schema,
      schema.key.map((column) => ({ ...column, fallback: undefined })),
    );
    return this.stage(Array.isArray(input) ? input : [input], this.keyEncoder, DELETE);
  }

  /** Arrays that need no conversion are borrowed, not copied. */
  columns(input: unknown): Rows {
    const { schema } = this;
    const { arrays, count } = this.checkArrays(input);
    let least = count * schema.rows.rowBytes;
    this.checkSize(least);
    // Converting copies bytes, so too many are refused before it.
    for (const [{ type }, values] of arrays)
      if (type.name === 'bytes') this.checkSize((least += totalLength(values as ObjectCell[])));
    if (this.kinds.length !== count) this.kinds = new Uint8Array(count).fill(COMMIT_END, -1);
    const lanes: Lane[] = [this.kinds];
    let borrowed = false;
    let contents = 0;
    for (const column of schema.columns) {
      const values = arrays.get(column);
      if (!values && !column.nullable && !column.fallback) {
        throw badWrite(
          schema,
          { column: column.name },
          'the array is missing, but the column is not nullable.',
        );
      }
      const nulls = column.nullLane > 0 ? new Uint8Array(count) : undefined;
      const length = column.type.name === 'text' ? textLength(values) : -1;
      const usable = length >= 0 || (values !== undefined && isFixedLane(column, values));
      const lane = usable ? (values as Lane) : this.convert(column, values, count, nulls);
      if (Array.isArray(lane)) contents += usable ? length : totalLength(lane);
      lanes.push(lane);
      if (nulls) lanes.push(nulls);
      borrowed ||= usable;
    }
    const chunk = lanes as unknown as Chunk;
    return { chunk, start: 0, end: count, bytes: this.measure(chunk, count, contents), borrowed };
  }

  private stage(input: readonly unknown[], encode: RowEncoder, kind = 0): Rows {
    const count = input.length;
    this.checkSize(count * this.schema.rows.rowBytes);
    const chunk = this.schema.rows.allocate(count);
    let bytes = 0;
    for (let at = 0; at < count; at++) {
      bytes += encode(input[at], at, at, chunk);
      this.checkSize(bytes);
    }
    chunk[0].fill(kind).fill(kind | COMMIT_END, -1);
    return { chunk, start: 0, end: count, bytes, borrowed: false };
  }

  private checkArrays(input: unknown): { arrays: Map<Column, ArrayLike<unknown>>; count: number } {
    const { schema } = this;
    if (tagOf(input) !== 'Object') {
      throw badWrite(schema, {}, `expected an object with an array for each column, not ${preview(input)}.`);
    }
    const arrays = new Map<Column, ArrayLike<unknown>>();
    let count: number | undefined;
    for (const name of Object.keys(input as object)) {
      const column = schema.column(name);
      if (!column) throw unknownColumn(schema, { column: name });
      const values = (input as Record<string, ArrayLike<unknown> | undefined>)[name];
      if (values === undefined) continue;
      if (!Array.isArray(values) && !(ArrayBuffer.isView(values) && 'length' in values)) {
        throw badWrite(
          schema,
          { column: name },
          `expected an array or a typed array, not ${preview(values)}.`,
        );
      }
      count ??= values.length;
      if (values.length !== count) {
        const reason = `it has ${values.length} values, but the columns before it have ${count}.`;
        throw badWrite(schema, { row: Math.min(count, values.length), column: name }, reason);
      }
      arrays.set(column, values);
    }
    return { arrays, count: count ?? 0 };
  }

  private convert(
    column: Column,
    values: ArrayLike<unknown> | undefined,
    count: number,
    nulls?: Uint8Array,
  ): Lane {
    const lane = column.type.lane === 'object' ? objectLane(count) : new LANE_ARRAYS[column.type.lane](count);
    for (let at = 0; at < count; at++) {
      const cell = toCell(this.schema, column, values?.[at], at);
      if (cell !== null) (lane as Cell[])[at] = cell;
      else if (nulls) nulls[at] = 1;
    }
    return lane;
  }

  private measure(chunk: Chunk, count: number, contents: number): number {
    const { rows: layout, name } = this.schema;
    for (let at = 0; contents > MAX_ROW_BYTES && at < count; at++) {
      if (layout.sizeOf(chunk, at) > MAX_ROW_BYTES + layout.rowBytes) throw rowTooLarge(name, at);
    }
    const bytes = count * layout.rowBytes + contents;
    this.checkSize(bytes);
    return bytes;
  }

  private checkSize(bytes: number): void {
    if (bytes > MAX_COMMIT_BYTES) throw commitTooLarge(this.schema.name);
  }
}
