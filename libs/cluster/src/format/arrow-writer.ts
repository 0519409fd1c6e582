import {
  DELETE,
  RingsideError,
  type Chunk,
  type Column,
  type FixedLane,
  type ObjectCell,
  type Rows,
  type Schema,
} from '../../../data/src/index.js';
import {
  buildHead,
  CONTINUATION,
  fieldOf,
  KIND_FIELD,
  PAIR_BYTES,
  PREFIX_BYTES,
  type Field,
  type Form,
  type Head,
} from './arrow-messages.js';

/** Rows that lie together in a chunk. */
export type Stretch = Pick<Rows, 'chunk' | 'start' | 'end'>;

/** Arrow's offsets have 31 bits. The largest commit takes 1.5 GiB, at three bytes a character. */
const MAX_STREAM_BYTES = 2 ** 31 - 1;
/** Below this many rows, a loop beats making a view of a lane. */
const BULK_ROWS = 24;
/** Up to this length, a loop beats a call of the encoder. */
const SHORT_TEXT = 40;
/** The most that a column adds by rounding: three buffers' padding, and one more offset. */
const COLUMN_SLACK = 32;
const LONE_SURROGATE = /\p{Surrogate}/u;

interface Output {
  readonly column: Column;
  readonly field: Field;
  /** Whether a delete's cell means nothing. */
  readonly blankInDeletes: boolean;
}

interface Shape {
  readonly head: Head;
  readonly outputs: readonly Output[];
}

/** Whether a cell is NULL, or is not to be read at all. */
function isBlank({ column, blankInDeletes }: Output, chunk: Chunk, at: number): boolean {
  if (blankInDeletes && (chunk[0][at] & DELETE) !== 0) return true;
  if (column.nullLane > 0) return chunk[column.nullLane][at] !== 0;
  return column.nullable && chunk[column.lane][at] === null;
}

function totalLength({ column, blankInDeletes }: Output, runs: readonly Stretch[]): number {
  const skipped = blankInDeletes ? DELETE : 0;
  let total = 0;
  for (const { chunk, start, end } of runs) {
    const kinds = chunk[0];
    const cells = chunk[column.lane] as ObjectCell[];
    for (let at = start; at < end; at++) {
      const cell = cells[at];
      if (cell !== null && (kinds[at] & skipped) === 0) total += cell.length;
    }
  }
  return total;
}

function hasLoneSurrogate(output: Output, runs: readonly Stretch[]): boolean {
  if (output.field.form !== 'utf8') return false;
  return runs.some(({ chunk, start, end }) => {
    const cells = chunk[output.column.lane] as string[];
    for (let at = start; at < end; at++)
      if (!isBlank(output, chunk, at) && LONE_SURROGATE.test(cells[at])) return true;
    return false;
  });
}

/** One stream while it is written. Its memory is not cleared, so every byte up to `at` is written. */
class Stream {
  private bytes: Buffer;
  private view: DataView;
  private at: number;
  private nodeAt: number;
  private bufferAt: number;
  private readonly rows: number = 0;
  /** An upper bound of the size, if the text that is still to come is ASCII. */
  private size: number;
  private hasDeletes = false;

  constructor(
    private readonly topic: string,
    private readonly shape: Shape,
    private readonly runs: readonly Stretch[],
  ) {
    const { head, outputs } = shape;
    for (const { start, end } of runs) this.rows += end - start;
    const { rows } = this;
    let size = head.bytes.length + rows + COLUMN_SLACK + PREFIX_BYTES;
    for (const output of outputs) {
      const { bits, nullable, form } = output.field;
      size += COLUMN_SLACK + Math.ceil((rows * ((bits || 32) + (nullable ? 1 : 0))) / 8);
      if (bits === 0) size += totalLength(output, runs) * (form === 'utf16' ? 2 : 1);
    }
    this.size = size;
    this.bytes = this.allocate(size);
    this.view = new DataView(this.bytes.buffer, this.bytes.byteOffset, size);
    this.bytes.set(head.bytes);
    this.at = head.bytes.length;
    this.nodeAt = head.nodesAt;
    this.bufferAt = head.buffersAt;
  }

  /** `undefined` if a Utf8 column has text that UTF-8 cannot carry. */
  write(): Buffer | undefined {
    const { head, outputs } = this.shape;
    this.writeKinds();
    for (const output of outputs) {
      const nulls = output.field.nullable ? this.writeBits(output, false) : 0;
      this.endNode(nulls);
      if (output.field.bits === 0) {
        if (!this.writeVarying(output)) return undefined;
      } else if (output.field.form === 'bool') {
        this.writeBits(output, true);
        this.endBuffer(Math.ceil(this.rows / 8));
      } else this.writeFixed(output, nulls > 0 || (this.hasDeletes && output.blankInDeletes));
    }
    const { view, at } = this;
    view.setInt32(head.rowsAt, this.rows, true);
    view.setInt32(head.bodyLengthAt, at - head.bytes.length, true);
    view.setInt32(at, CONTINUATION, true);
    view.setInt32(at + 4, 0, true);
    return this.bytes.subarray(0, at + PREFIX_BYTES);
  }

  private allocate(size: number): Buffer {
    if (this.size <= MAX_STREAM_BYTES) return Buffer.allocUnsafe(Math.min(size, MAX_STREAM_BYTES));
    const { topic } = this;
    throw new RingsideError(
      'LIMIT_EXCEEDED',
      `Topic "${topic}": rows stored at once may take at most 2 GiB.`,
      {
        topic,
      },
    );
  }

  /** Makes room for `extra` bytes more than were reckoned with, and keeps those before `used`. */
  private reserve(extra: number, used: number): void {
    if ((this.size += extra) <= this.bytes.length) return;
    const grown = this.allocate(Math.ceil(this.size * 1.5));
    this.bytes.copy(grown, 0, 0, used);
    this.bytes = grown;
    this.view = new DataView(grown.buffer, grown.byteOffset, grown.length);
  }

  /** Records the `length` bytes at `at` as the next buffer, and pads them. */
  private endBuffer(length: number): void {
    const { bytes, view } = this;
    view.setInt32(this.bufferAt, this.at - this.shape.head.bytes.length, true);
    view.setInt32(this.bufferAt + 8, length, true);
    this.bufferAt += PAIR_BYTES;
    let at = this.at + length;
    while ((at & 7) !== 0) bytes[at++] = 0;
    this.at = at;
  }

  /** Records a field's node and its validity, which is left out if there is no NULL. */
  private endNode(nulls: number): void {
    this.view.setInt32(this.nodeAt, this.rows, true);
    this.view.setInt32(this.nodeAt + 8, nulls, true);
    this.nodeAt += PAIR_BYTES;
    this.endBuffer(nulls > 0 ? Math.ceil(this.rows / 8) : 0);
  }

  private writeKinds(): void {
    this.endNode(0);
    const { bytes } = this;
    let to = this.at;
    let all = 0;
    for (const { chunk, start, end } of this.runs) {
      const kinds = chunk[0];
      for (let at = start; at < end; at++) all |= bytes[to++] = kinds[at];
    }
    this.hasDeletes = (all & DELETE) !== 0;
    this.endBuffer(this.rows);
  }

  /** Sets a bit for each cell that has a value, or with `onlyTrue`, a true one. Gives the count of the others. */
  private writeBits(output: Output, onlyTrue: boolean): number {
    const { bytes, at: first } = this;
    let row = 0;
    let unset = 0;
    for (const { chunk, start, end } of this.runs) {
      const cells = chunk[output.column.lane] as Uint8Array;
      for (let at = start; at < end; at++, row++) {
        if ((row & 7) === 0) bytes[first + (row >> 3)] = 0;
        if (isBlank(output, chunk, at) || (onlyTrue && cells[at] === 0)) unset++;
        else bytes[first + (row >> 3)] |= 1 << (row & 7);
      }
    }
    return unset;
  }

  private writeFixed(output: Output, hasBlanks: boolean): void {
    const { bytes } = this;
    const { form, bits } = output.field;
    const width = bits >> 3;
    let to = this.at;
    for (const { chunk, start, end } of this.runs) {
      const lane = chunk[output.column.lane] as FixedLane;
      const count = end - start;
      if (count >= BULK_ROWS)
        bytes.set(new Uint8Array(lane.buffer, lane.byteOffset + start * width, count * width), to);
      else for (let n = 0; n < count; n++) this.writeValue(form, to + n * width, lane, start + n);
      for (let n = 0; hasBlanks && n < count; n++) {
        if (isBlank(output, chunk, start + n)) for (let b = 0; b < width; b++) bytes[to + n * width + b] = 0;
      }
      to += count * width;
    }
    this.endBuffer(to - this.at);
  }

  private writeValue(form: Form, to: number, lane: FixedLane, at: number): void {
    const { view } = this;
    if (form === 'float64') view.setFloat64(to, lane[at] as number, true);
    else if (form === 'int32') view.setInt32(to, lane[at] as number, true);
    else if (form === 'int64') view.setBigInt64(to, lane[at] as bigint, true);
    else if (form === 'float32') view.setFloat32(to, lane[at] as number, true);
    else view.setInt16(to, lane[at] as number, true);
  }

  private writeVarying({ column, field, blankInDeletes }: Output): boolean {
    const skipped = blankInDeletes ? DELETE : 0;
    const isUtf8 = field.form === 'utf8';
    let offsetAt = this.at;
    this.endBuffer((this.rows + 1) * 4);
    const first = this.at;
    let { bytes, view } = this;
    let to = first;
    view.setInt32(offsetAt, 0, true);
    for (const { chunk, start, end } of this.runs) {
      const kinds = chunk[0];
      const cells = chunk[column.lane] as ObjectCell[];
      for (let at = start; at < end; at++) {
        const cell = cells[at];
        if (cell !== null && (kinds[at] & skipped) === 0) {
          let all = 128;
          if (isUtf8 && typeof cell === 'string' && cell.length <= SHORT_TEXT) {
            all = 0;
            for (let n = 0; n < cell.length; n++) all |= bytes[to + n] = cell.charCodeAt(n);
          }
          if (all < 128) to += cell.length;
          else {
            const length = this.writeCell(cell, isUtf8, to);
            if (length < 0) return false;
            to += length;
            ({ bytes, view } = this);
          }
        }
        view.setInt32((offsetAt += 4), to - first, true);
      }
    }
    this.endBuffer(to - first);
    return true;
  }

  /** Gives the length in bytes, or -1 for text that UTF-8 cannot carry. */
  private writeCell(cell: string | Uint8Array, isUtf8: boolean, to: number): number {
    if (typeof cell !== 'string') {
      this.bytes.set(cell, to);
      return cell.length;
    }
    if (!isUtf8) return this.bytes.write(cell, to, cell.length * 2, 'utf16le');
    const length = Buffer.byteLength(cell);
    if (length === cell.length) return this.bytes.write(cell, to, length, 'latin1');
    if (LONE_SURROGATE.test(cell)) return -1;
    this.reserve(length - cell.length, to);
    return this.bytes.write(cell, to, length, 'utf8');
  }
}

export class RowWriter {
  private readonly usual: Shape;
  /** The last shape that had UTF-16 columns, and which those were. */
  private unusual?: { readonly key: string; readonly shape: Shape };

  constructor(private readonly schema: Schema) {
    this.usual = this.shapeOf([]);
  }

  write(runs: readonly Stretch[]): Uint8Array {
    const { name } = this.schema;
    const bytes = new Stream(name, this.usual, runs).write();
    if (bytes) return bytes;
    const utf16 = this.usual.outputs.map((output) => hasLoneSurrogate(output, runs));
    const key = utf16.join();
    if (this.unusual?.key !== key) this.unusual = { key, shape: this.shapeOf(utf16) };
    return new Stream(name, this.unusual.shape, runs).write() as Buffer;
  }

  private shapeOf(utf16: readonly boolean[]): Shape {
    const { schema } = this;
    const outputs = schema.stored.map((column, n) => {
      const field = fieldOf(schema, column, utf16[n]);
      return { column, field, blankInDeletes: schema.keyed && !field.key };
    });
    return { head: buildHead([KIND_FIELD, ...outputs.map(({ field }) => field)]), outputs };
  }
}
