import type { Untyped } from './api.js';
import { compareBytes } from './ordering.js';
import type { ArrayChange, WireColumn, WireType } from './protocol.js';

export type RowReader = (change: ArrayChange) => Untyped;

/** The type and the key come before the values. */
const FIRST_VALUE = 2;

function fromBase64(text: string): Uint8Array {
  const binary = atob(text);
  const bytes = new Uint8Array(binary.length);
  for (let n = 0; n < bytes.length; n++) bytes[n] = binary.charCodeAt(n);
  return bytes;
}

/** For the types whose values JSON may carry as strings, though a row does not. */
const REVIVERS: { readonly [T in WireType]?: (text: string) => unknown } = {
  bigint: BigInt,
  bytes: fromBase64,
  real: Number,
  double: Number,
  timestamp: Number,
  date: Number,
};

export function rowReader(columns: readonly WireColumn[]): RowReader {
  const names = columns.map(({ name }) => name);
  const revivers = columns.map(({ type }) => REVIVERS[type]);
  // A copy of this has every column as its own property, so assigning to "__proto__" stores plain data.
  const blank: Untyped = Object.fromEntries(names.map((name) => [name, null]));
  return (change) => {
    const row = { ...blank };
    for (let n = 0; n < names.length; n++) {
      const value = change[FIRST_VALUE + n];
      const revive = revivers[n];
      row[names[n]] = revive && typeof value === 'string' ? revive(value) : value;
    }
    return row;
  };
}

function sameValue(a: unknown, b: unknown): boolean {
  if (Object.is(a, b)) return true;
  if (a instanceof Uint8Array && b instanceof Uint8Array) return compareBytes(a, b) === 0;
  return typeof a === 'object' && typeof b === 'object' && JSON.stringify(a) === JSON.stringify(b);
}

/** Both must have the same columns. */
export function sameRow(a: Untyped, b: Untyped): boolean {
  for (const name in a) if (!sameValue(a[name], b[name])) return false;
  return true;
}
