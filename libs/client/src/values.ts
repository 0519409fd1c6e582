import type { Untyped } from './api.js';
import { compareBytes } from './ordering.js';
import type { ArrayChange, WireColumn, WireType } from './protocol.js';

export type RowReader = (change: ArrayChange) => Untyped;

/** The type and the key come before the values. */
const FIRST_VALUE = 2;

/** Gives a row's value for the wire's, or `undefined` if that is not of its type. */
type ValueReader = (value: unknown) => unknown;

const NOT_FINITE: readonly unknown[] = ['NaN', 'Infinity', '-Infinity'];

function fromBase64(text: unknown): Uint8Array | undefined {
  if (typeof text !== 'string') return undefined;
  let binary: string;
  try {
    binary = atob(text);
  } catch {
    return undefined;
  }
  const bytes = new Uint8Array(binary.length);
  for (let n = 0; n < bytes.length; n++) bytes[n] = binary.charCodeAt(n);
  return bytes;
}

const asItIs: ValueReader = (value) => value;
const text: ValueReader = (value) => (typeof value === 'string' ? value : undefined);
const whole: ValueReader = (value) => (Number.isInteger(value) ? value : undefined);
const float: ValueReader = (value) =>
  typeof value === 'number' ? value : NOT_FINITE.includes(value) ? Number(value) : undefined;

const READERS = new Map(
  Object.entries({
    boolean: (value) => (typeof value === 'boolean' ? value : undefined),
    smallint: whole,
    int: whole,
    bigint: (value) => (typeof value === 'string' && /^-?\d+$/.test(value) ? BigInt(value) : undefined),
    real: float,
    double: float,
    numeric: text,
    text,
    uuid: text,
    bytes: fromBase64,
    json: asItIs,
    timestamp: float,
    date: float,
  } satisfies Record<WireType, ValueReader>),
);

/** A type that a later server has added is left as JSON has it. */
export function rowReader(columns: readonly WireColumn[]): RowReader {
  const names = columns.map(({ name }) => name);
  const readers = columns.map(({ type }): ValueReader => READERS.get(type) ?? asItIs);
  // A copy of this has every column as its own property, so assigning to "__proto__" stores plain data.
  const blank: Untyped = Object.fromEntries(names.map((name) => [name, null]));
  return (change) => {
    const row = { ...blank };
    for (let n = 0; n < names.length; n++) {
      const given = change[FIRST_VALUE + n];
      if (given === null && columns[n].nullable !== false) continue;
      const value = readers[n](given);
      if (value === undefined)
        throw new Error(`a value of the column "${names[n]}" is no ${columns[n].type}.`);
      row[names[n]] = value;
    }
    return row;
  };
}

function sameValue(a: unknown, b: unknown): boolean {
  if (Object.is(a, b)) return true;
  if (a instanceof Uint8Array && b instanceof Uint8Array) return compareBytes(a, b) === 0;
  try {
    return typeof a === 'object' && typeof b === 'object' && JSON.stringify(a) === JSON.stringify(b);
  } catch {
    // `JSON.parse` takes deeper values than `JSON.stringify` does.
    return false;
  }
}

/** Both must have the same columns. */
export function sameRow(a: Untyped, b: Untyped): boolean {
  for (const name in a) if (!sameValue(a[name], b[name])) return false;
  return true;
}
