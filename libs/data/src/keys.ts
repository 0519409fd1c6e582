import type { Chunk } from './chunk.js';
import { compile, numbered } from './compile.js';
import { trimDecimal } from './decimal.js';
import type { Row } from './row-decoder.js';
import type { Column, Schema } from './schema.js';

/** A row's key as a Map takes it: equal keys are the same value. */
export type Key = string | number | bigint;

function sortedMembers(_name: string, value: unknown): unknown {
  if (typeof value !== 'object' || value === null || Array.isArray(value)) return value;
  return Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)));
}

/** Takes a value as it is stored or, unless it is JSON, as it is in a row. `undefined` where a value is its own key. */
export function keyPart({ type }: Column): ((value: unknown) => Key) | undefined {
  if (type.name === 'boolean') return Number;
  if (type.name === 'bytes') return (value) => (value as Uint8Array).join('.');
  if (type.name === 'numeric') return (value) => trimDecimal(value as string);
  if (type.name === 'json') return (value) => JSON.stringify(JSON.parse(value as string), sortedMembers);
  return undefined;
}

/** The length keeps ('ab', 'c') apart from ('a', 'bc'). */
function joinable(part: Key | null): string {
  if (part === null) return '-';
  const text = String(part);
  return `${text.length}:${text}`;
}

/** `read` gives code for a column's value, or for `null`. */
function keyReader<F>({ key }: Schema, read: (column: Column, n: number) => string, asText: boolean): F {
  const converters = key.map(keyPart);
  const parts = key.map((column, n) =>
    converters[n] ? `(value = ${read(column, n)}) === null ? null : part${n}(value)` : read(column, n),
  );
  const single = key.length === 1 && !(asText && key[0].nullable);
  // A view's key can be NULL, which a value of the column's own kind could be taken for.
  const nullKey = key[0]?.type.lane === 'object' ? 0 : 'NULL';
  const joined = parts.map((part) => `joinable(${part})`).join(' + ') || '""';
  const names = key.map(({ name }) => name);
  return compile(
    { ...numbered('part', converters), ...numbered('name', names), joinable, nullKey },
    `return (from, at) => { let value; return ${single ? `${asText ? 'String' : ''}((${parts[0]}) ?? nullKey)` : joined}; };`,
  );
}

function storedValue({ lane, nullLane }: Column): string {
  return nullLane > 0 ? `(from[${nullLane}][at] !== 0 ? null : from[${lane}][at])` : `from[${lane}][at]`;
}

export function storedKeyReader(schema: Schema): (chunk: Chunk, at: number) => Key {
  return keyReader(schema, storedValue, false);
}

/** Whether a row as users see it holds all that its key is made of. */
export function keyIsInRow({ key, columns }: Schema): boolean {
  return key.every((column) => columns.includes(column) && column.type.name !== 'json');
}

export function storedKeyText(schema: Schema): (chunk: Chunk, at: number) => string {
  return keyReader(schema, storedValue, true);
}

export function rowKeyReader(schema: Schema): (row: Row) => string {
  return keyReader(schema, (_column, n) => `from[name${n}]`, true);
}
