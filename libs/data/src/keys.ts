import type { Chunk } from './chunk.js';
import { trimDecimal } from './decimal.js';
import type { Row } from './row-decoder.js';
import type { Column, Schema } from './schema.js';

/** A row's key as a Map takes it: equal keys are the same value. */
export type Key = string | number | bigint;

/** Takes a value as it is stored or as it is in a row. */
function keyPart({ type }: Column): (value: unknown) => Key {
  if (type.name === 'boolean') return Number;
  if (type.name === 'bytes') return (value) => (value as Uint8Array).join('.');
  if (type.name === 'numeric') return (value) => trimDecimal(value as string);
  return (value) => value as Key;
}

function keyReader<From>(
  { key }: Schema,
  read: (from: From, at: number, column: Column) => unknown,
): (from: From, at: number) => Key {
  const parts = key.map(keyPart);
  const [first] = parts;
  if (key.length === 1) return (from, at) => first(read(from, at, key[0]));
  return (from, at) => {
    let joined = '';
    for (let n = 0; n < key.length; n++) {
      const part = String(parts[n](read(from, at, key[n])));
      // The length keeps ('ab', 'c') apart from ('a', 'bc').
      joined += `${part.length}:${part}`;
    }
    return joined;
  };
}

export function storedKeyReader(schema: Schema): (chunk: Chunk, at: number) => Key {
  return keyReader<Chunk>(schema, (chunk, at, column) => chunk[column.lane][at]);
}

export function rowKeyReader(schema: Schema): (row: Row) => string {
  const read = keyReader<Row>(schema, (row, _at, column) => row[column.name]);
  return (row) => String(read(row, 0));
}
