import { constants } from 'node:buffer';
import {
  COMMIT_END,
  DELETE,
  KIND_MASK,
  MAX_COMMIT_BYTES,
  RingsideError,
  type Cell,
  type Chunk,
  type FixedLane,
  type ObjectCell,
  type Rows,
  type Schema,
} from '../../../data/src/index.js';
import type { Refuse } from './arrow-flatbuffer.js';
import { matchFields, type Input, type Matching } from './arrow-matching.js';
import { messageEnd, readBatch, readFields, type Extent, type Field, type Form } from './arrow-messages.js';
import { TextReader } from './arrow-text.js';

const MAX_SCHEMAS = 8;
const MAX_CELL_BYTES = constants.MAX_STRING_LENGTH;
/** The largest commit, with room for the columns that its source has gained since. */
const MAX_CHUNK_BYTES = 2 * MAX_COMMIT_BYTES;
/** Below this many rows, a loop beats making a view of a lane. */
const BULK_ROWS = 24;

interface KnownSchema extends Matching {
  readonly message: Uint8Array;
  readonly fields: readonly Field[];
}

const bitAt = (bytes: Buffer, first: number, row: number): number =>
  (bytes[first + (row >> 3)] >> (row & 7)) & 1;

/** Copies the columns of one record batch, whose buffers are known to lie within it, to a chunk. */
class Unpacker {
  constructor(
    private readonly bytes: Buffer,
    private readonly view: DataView,
    private readonly chunk: Chunk,
    private readonly rows: number,
    private readonly refuse: Refuse,
  ) {}

  /** Answers whether there is a delete. */
  kinds({ validity, values }: Extent): boolean {
    const { bytes, rows } = this;
    const kinds = this.chunk[0];
    let all = 0;
    if (validity !== 0) this.refuse('a row has no kind');
    for (let row = 0; row < rows; row++) {
      const kind = (kinds[row] = bytes[values + row]);
      if ((kind & ~COMMIT_END) >= KIND_MASK) this.refuse(`row ${row} has the unknown kind ${kind}`);
      all |= kind;
    }
    return (all & DELETE) !== 0;
  }

  /** Gives the total length of the cells. */
  fill({ column, fill, blankInDeletes }: Input): number {
    const { chunk, rows } = this;
    const { lane, nullLane, type } = column;
    if (type.lane !== 'object') {
      (chunk[lane] as Cell[]).fill(fill ?? (type.lane === 'int64' ? 0n : 0));
      if (nullLane > 0) (chunk[nullLane] as Uint8Array).fill(fill === null ? 1 : 0);
      return 0;
    }
    let total = 0;
    for (let row = 0; fill !== null && row < rows; row++) {
      if (blankInDeletes && (chunk[0][row] & DELETE) !== 0) continue;
      chunk[lane][row] = fill;
      total += (fill as string | Uint8Array).length;
    }
    return total;
  }

  nulls({ column, blankInDeletes }: Input, { validity }: Extent): void {
    const { bytes, chunk, rows } = this;
    if (column.nullLane > 0) {
      const flags = chunk[column.nullLane] as Uint8Array;
      for (let row = 0; row < rows; row++) flags[row] = validity === 0 ? 0 : bitAt(bytes, validity, row) ^ 1;
    } else if (validity !== 0 && !column.nullable) {
      for (let row = 0; row < rows; row++) {
        if (bitAt(bytes, validity, row) === 0 && !(blankInDeletes && (chunk[0][row] & DELETE) !== 0))
          this.refuse(`row ${row} has NULL in column "${column.name}", which is not nullable`);
      }
    }
  }

  fixed({ column }: Input, { form, bits }: Field, { values }: Extent): void {
    const { bytes, rows } = this;
    const lane = this.chunk[column.lane] as FixedLane;
    const width = bits >> 3;
    if (form === 'bool') for (let row = 0; row < rows; row++) lane[row] = bitAt(bytes, values, row);
    else if (rows < BULK_ROWS)
      for (let row = 0; row < rows; row++) lane[row] = this.value(form, values + row * width);
    else
      bytes.copy(
        new Uint8Array(lane.buffer, lane.byteOffset, rows * width),
        0,
        values,
        values + rows * width,
      );
  }

  /** Gives the total length of the cells. */
  varying({ column }: Input, { form }: Field, extent: Extent, texts: TextReader): number {
    const { bytes, view, rows } = this;
    const { validity, offsets, values, valueBytes } = extent;
    const cells = this.chunk[column.lane] as ObjectCell[];
    const isUtf8 = form === 'utf8';
    let total = 0;
    let end = rows > 0 ? view.getInt32(offsets, true) : 0;
    for (let row = 0; row < rows; row++) {
      const start = end;
      end = view.getInt32(offsets + 4 + row * 4, true);
      if (start < 0 || end < start || end > valueBytes)
        this.refuse(`column "${column.name}" has a bad offset`);
      if (validity !== 0 && bitAt(bytes, validity, row) === 0) continue;
      if (end - start > MAX_CELL_BYTES) this.refuse(`column "${column.name}" has a value that is too long`);
      const cell = isUtf8
        ? texts.read(bytes, view, values + start, end - start)
        : this.binary(form, values + start, values + end);
      if (cell === undefined) return this.refuse(`row ${row} has broken text in column "${column.name}"`);
      cells[row] = cell;
      total += cell.length;
    }
    return total;
  }

  private value(form: Form, at: number): number | bigint {
    const { view } = this;
    if (form === 'float64') return view.getFloat64(at, true);
    if (form === 'int32') return view.getInt32(at, true);
    if (form === 'int64') return view.getBigInt64(at, true);
    return form === 'float32' ? view.getFloat32(at, true) : view.getInt16(at, true);
  }

  private binary(form: Form, start: number, end: number): string | Uint8Array | undefined {
    if (form === 'binary') return new Uint8Array(this.bytes.subarray(start, end));
    return (end - start) % 2 === 0 ? this.bytes.toString('utf16le', start, end) : undefined;
  }
}

export class RowReader {
  /** Newest first. */
  private readonly known: KnownSchema[] = [];
  private readonly texts = new TextReader();

  constructor(private readonly schema: Schema) {}

  read(given: Uint8Array): Rows {
    const { refuse, texts } = this;
    const { buffer, byteOffset, length } = given;
    if (length === 0) refuse('they are empty');
    const bytes = Buffer.isBuffer(given) ? given : Buffer.from(buffer, byteOffset, length);
    const view = new DataView(buffer, byteOffset, length);
    const { message, fields, inputs, lostInDeletes } = this.schemaOf(bytes, view);
    const { rows, extents } = readBatch(view, message.length, fields, refuse);
    const layout = this.schema.rows;
    let size = rows * layout.rowBytes;
    if (size > MAX_CHUNK_BYTES) refuse(`${rows} rows are more than a commit can hold`);

    const chunk = layout.allocate(rows);
    const unpacker = new Unpacker(bytes, view, chunk, rows, refuse);
    if (unpacker.kinds(extents[0]) && lostInDeletes)
      refuse(`their deletes were written under another key, and lack column "${lostInDeletes.name}"`);
    for (const input of inputs) {
      if (input.field < 0) {
        size += unpacker.fill(input);
        continue;
      }
      const field = fields[input.field];
      const extent = extents[input.field];
      unpacker.nulls(input, extent);
      if (field.bits === 0) size += unpacker.varying(input, field, extent, texts);
      else unpacker.fixed(input, field, extent);
    }
    return { chunk, start: 0, end: rows, bytes: size, borrowed: false };
  }

  private schemaOf(bytes: Buffer, view: DataView): KnownSchema {
    const { known, refuse } = this;
    const end = messageEnd(view, 0, refuse);
    for (const entry of known)
      if (entry.message.length === end && bytes.compare(entry.message, 0, end, 0, end) === 0) return entry;
    const fields = readFields(view, refuse);
    const message = new Uint8Array(bytes.subarray(0, end));
    if (known.unshift({ message, fields, ...matchFields(this.schema, fields, refuse) }) > MAX_SCHEMAS)
      known.pop();
    return known[0];
  }

  private readonly refuse: Refuse = (reason) => {
    const topic = this.schema.name;
    throw new RingsideError('UNKNOWN_FORMAT', `Topic "${topic}": stored rows cannot be read: ${reason}.`, {
      topic,
    });
  };
}
