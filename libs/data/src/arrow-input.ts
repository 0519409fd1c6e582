import type { Field, Vector } from 'apache-arrow';
import { badWrite, unknownColumn } from './bad-row.js';
import { formatDecimal } from './decimal.js';
import { preview, toError } from './errors.js';
import type { Column, Schema } from './schema.js';

// Type ids of the Arrow format. Reading by id spares a writer from loading Arrow, and works with any copy of it.
const INT = 2;
const FLOAT = 3;
const UTF8 = 5;
const DECIMAL = 7;
const LARGE_UTF8 = 20;
/** Time of day, interval and duration. Arrow reads them as bare numbers, which would pass for epoch milliseconds. */
const SPANS = [9, 11, 18];
const HALF_PRECISION = 0;

interface ArrowType {
  readonly typeId: number;
  readonly scale?: number;
  readonly precision?: number;
  readonly dictionary?: ArrowType;
}

interface ArrowData {
  readonly schema: { readonly fields: readonly Field[] };
  getChildAt(index: number): Vector | null;
}

/** Arrow keeps a decimal as a two's complement integer in 32-bit words, lowest first. */
function decimalText(words: Uint32Array, scale: number): string {
  let units = 0n;
  for (let n = words.length - 1; n >= 0; n--) units = (units << 32n) | BigInt(words[n]);
  return formatDecimal(BigInt.asIntN(words.length * 32, units), scale);
}

function valueReader(
  schema: Schema,
  column: Column,
  type: ArrowType,
): (value: unknown, row: number) => unknown {
  if (type.typeId === DECIMAL) return (value) => decimalText(value as Uint32Array, type.scale ?? 0);
  if (column.type.name === 'json' && (type.typeId === UTF8 || type.typeId === LARGE_UTF8)) {
    return (value, row) => {
      try {
        return JSON.parse(value as string) as unknown;
      } catch {
        throw badWrite(schema, { row, column: column.name }, `expected JSON text, not ${preview(value)}.`);
      }
    };
  }
  // Most Arrow writers make every integer 64 bits wide.
  return (value) =>
    typeof value === 'bigint' && Number.isSafeInteger(Number(value)) ? Number(value) : value;
}

function readColumn(schema: Schema, column: Column, vector: Vector): ArrayLike<unknown> {
  const type = vector.type as ArrowType;
  const plain = type.typeId === INT || (type.typeId === FLOAT && type.precision !== HALF_PRECISION);
  if (plain && vector.nullCount === 0) {
    const values = vector.toArray() as ArrayLike<unknown>;
    if (typeof values[0] === 'number' || column.type.name === 'bigint') return values;
  }
  const valueType = type.dictionary ?? type;
  if (SPANS.includes(valueType.typeId) && ['timestamp', 'date'].includes(column.type.name)) {
    throw badWrite(schema, { column: column.name }, `an Arrow ${String(vector.type)} is no point in time.`);
  }
  const values: unknown[] = [];
  try {
    for (const value of vector as Iterable<unknown>) values.push(value);
  } catch (error) {
    const place = { row: values.length, column: column.name };
    throw badWrite(schema, place, `Arrow cannot read the value: ${toError(error).message}`);
  }
  const read = valueReader(schema, column, valueType);
  return values.map((value, row) => (value === null ? null : read(value, row)));
}

/** The columns of an Arrow RecordBatch or Table, as `pushColumns` takes them. */
export function arrowColumns(schema: Schema, input: unknown): Record<string, ArrayLike<unknown>> {
  const data = input as Partial<ArrowData> | null | undefined;
  if (typeof data?.getChildAt !== 'function' || !data.schema) {
    throw badWrite(schema, {}, `expected an Arrow RecordBatch or Table, not ${preview(input)}.`);
  }
  const columns = Object.create(null) as Record<string, ArrayLike<unknown>>;
  for (const [index, { name }] of data.schema.fields.entries()) {
    const column = schema.column(name);
    if (!column) throw unknownColumn(schema, { column: name });
    if (name in columns) throw badWrite(schema, { column: name }, 'the Arrow schema has it twice.');
    const vector = data.getChildAt(index);
    columns[name] = vector ? readColumn(schema, column, vector) : [];
  }
  return columns;
}
