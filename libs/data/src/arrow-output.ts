// Not part of this library's index: importing it loads Arrow, which a worker thread does only on use.
import * as arrow from 'apache-arrow';
import type { ArrowColumn, ArrowEncoder } from './batch.js';
import type { ColumnType } from './column-types.js';
import { DAY, toMicroseconds } from './time.js';

const MAX_DECIMAL128_DIGITS = 38;
/** Up to this length, a loop beats a call of the encoder. */
const SHORT_TEXT = 48;

function bitmap(length: number, isSet: (at: number) => boolean): Uint8Array {
  const bits = new Uint8Array(Math.ceil(length / 64) * 8);
  for (let at = 0; at < length; at++) if (isSet(at)) bits[at >> 3] |= 1 << (at & 7);
  return bits;
}

interface Buffers {
  readonly type: arrow.DataType;
  readonly data: ArrayBufferView;
  readonly valueOffsets?: Int32Array;
}

/** Answers `false`, perhaps part of the way through, if the text is not ASCII. */
function copyAscii(text: string, data: Uint8Array, start: number): boolean {
  for (let at = 0; at < text.length; at++) {
    const code = text.charCodeAt(at);
    if (code > 127) return false;
    data[start + at] = code;
  }
  return true;
}

function variableWidth(type: arrow.DataType, cells: readonly (string | Uint8Array | null)[]): Buffers {
  const encoder = new TextEncoder();
  const valueOffsets = new Int32Array(cells.length + 1);
  let total = 0;
  for (let at = 0; at < cells.length; at++) total += cells[at]?.length ?? 0;
  let data = new Uint8Array(total);
  let end = 0;
  for (let at = 0; at < cells.length; at++) {
    const cell = cells[at];
    const short = typeof cell === 'string' && cell.length <= SHORT_TEXT && end + cell.length <= data.length;
    if (short && copyAscii(cell, data, end)) {
      valueOffsets[at + 1] = end += cell.length;
      continue;
    }
    const most = (cell?.length ?? 0) * (typeof cell === 'string' ? 3 : 1);
    if (end + most > data.length) {
      const grown = new Uint8Array(Math.max(end + most, Math.ceil(data.length * 1.5)));
      grown.set(data);
      data = grown;
    }
    if (typeof cell === 'string') end += encoder.encodeInto(cell, data.subarray(end)).written;
    else if (cell) {
      data.set(cell, end);
      end += cell.length;
    }
    valueOffsets[at + 1] = end;
  }
  return { type, data: data.subarray(0, end), valueOffsets };
}

function decimals({ precision, scale = 0 }: ColumnType, cells: readonly (string | null)[]): Buffers {
  if (precision === undefined || precision > MAX_DECIMAL128_DIGITS)
    return variableWidth(new arrow.Utf8(), cells);
  const halves = new BigInt64Array(cells.length * 2);
  cells.forEach((cell, at) => {
    const units = BigInt(cell?.replace('.', '') ?? 0);
    halves[at * 2] = units;
    halves[at * 2 + 1] = units >> 64n;
  });
  return { type: new arrow.Decimal(scale, precision, 128), data: new Uint32Array(halves.buffer) };
}

/** Makes no bigint for a time that a double holds exactly, which is any within 285 years of 1970. */
function microseconds(times: Float64Array): BigInt64Array {
  const values = new BigInt64Array(times.length);
  const halves = new Int32Array(values.buffer);
  for (let at = 0; at < times.length; at++) {
    const whole = Math.trunc(times[at]);
    const value = whole * 1000 + Math.round((times[at] - whole) * 1000);
    const high = Math.floor(value / 2 ** 32);
    halves[2 * at] = value - high * 2 ** 32;
    halves[2 * at + 1] = high;
    if (Math.abs(value) > 2 ** 53 - 1000) values[at] = toMicroseconds(times[at]);
  }
  return values;
}

function buffersOf({ type, cells }: ArrowColumn): Buffers {
  const data = cells as Float64Array;
  switch (type.name) {
    case 'boolean':
      return { type: new arrow.Bool(), data: bitmap(cells.length, (at) => cells[at] !== 0) };
    case 'smallint':
      return { type: new arrow.Int16(), data };
    case 'int':
      return { type: new arrow.Int32(), data };
    case 'bigint':
      return { type: new arrow.Int64(), data };
    case 'real':
      return { type: new arrow.Float32(), data };
    case 'int53':
    case 'double':
      return { type: new arrow.Float64(), data };
    case 'timestamp':
      return { type: new arrow.TimestampMicrosecond('UTC'), data: microseconds(data) };
    case 'date':
      return { type: new arrow.DateDay(), data: Int32Array.from(data, (time) => time / DAY) };
    case 'numeric':
      return decimals(type, cells as (string | null)[]);
    case 'bytes':
      return variableWidth(new arrow.Binary(), cells as (Uint8Array | null)[]);
    // Plain Utf8 rather than a dictionary, so that any batches can follow one another in an IPC stream.
    case 'text':
    case 'uuid':
    case 'json':
      return variableWidth(new arrow.Utf8(), cells as (string | null)[]);
  }
}

function dataOf(column: ArrowColumn): arrow.Data {
  const { cells, nulls, nullable } = column;
  const { length } = cells;
  const nullBitmap = nullable
    ? bitmap(length, (at) => (nulls ? nulls[at] === 0 : cells[at] !== null))
    : undefined;
  return arrow.makeData({ ...buffersOf(column), length, nullBitmap, nullCount: nullable ? -1 : 0 });
}

export const encodeArrow: ArrowEncoder = (columns, length) => {
  const children = columns.map(dataOf);
  const fields = columns.map(({ name, nullable }, n) => new arrow.Field(name, children[n].type, nullable));
  const data = arrow.makeData({ type: new arrow.Struct(fields), length, nullCount: 0, children });
  return new arrow.RecordBatch(new arrow.Schema(fields), data);
};
