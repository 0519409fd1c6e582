/**
 * What the generator knows of a value. A `double` is always a small binary fraction, so that sums are exact in any
 * order, and the `real`s have the NaNs and infinities. A `quotient` is exact and an `inexact` is not, and nothing is
 * computed from either.
 */
// prettier-ignore
export type Type =
  | 'boolean' | 'int' | 'bigint' | 'numeric' | 'double' | 'real' | 'text' | 'uuid' | 'bytea' | 'jsonb' | 'timestamp' | 'date'
  | 'quotient' | 'inexact';

/** Shortly before a leap day, and later than any real clock, so that the testing clock can be moved here. */
export const ORIGIN = Date.UTC(2096, 1, 28, 23, 59, 45);
const MIDNIGHT = Date.UTC(2096, 1, 28);
const DAY = 86_400_000;

// prettier-ignore
export const COLUMNS: Record<string, { spec: string; type: Type; values: unknown[] }> = {
  id: { spec: 'int', type: 'int', values: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11] },
  code: { spec: 'text', type: 'text', values: ['a', 'B', 'ab', ''] },
  part: { spec: 'smallint', type: 'int', values: [0, 1, 2] },
  g: { spec: 'int?', type: 'int', values: [0, 1, 2, 3] },
  i: { spec: 'int', type: 'int', values: [-7, -1, 0, 1, 2, 2, 5, 100] },
  l: { spec: 'bigint?', type: 'bigint', values: [0n, 1n, 2n, -3n, 9007199254740993n] },
  n: { spec: 'numeric(8,2)?', type: 'numeric', values: ['0.00', '1.00', '0.10', '-2.50', '19.99'] },
  m: { spec: 'numeric?', type: 'numeric', values: ['0', '1', '1.0', '1.000', '0.1', '-2.5'] },
  d: { spec: 'double?', type: 'double', values: [0, 1, 2, 0.25, -2.5, 1024.5] },
  r: { spec: 'real?', type: 'real', values: [0, -0, 1, 1, 0.5, 0.5, -2, NaN, Infinity, -Infinity] },
  t: { spec: 'text?', type: 'text', values: ['', 'a', 'B', 'ab', ' a%', '12', '\uffee', '😀'] },
  b: { spec: 'boolean?', type: 'boolean', values: [true, false] },
  u: { spec: 'uuid?', type: 'uuid', values: ['00000000-0000-0000-0000-000000000000', 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'] },
  y: { spec: 'bytes?', type: 'bytea', values: [[], [0], [1, 2], [255]].map((bytes) => Uint8Array.from(bytes)) },
  j: { spec: 'json?', type: 'jsonb', values: [{}, 'a', { a: 1 }, { a: 'ab', b: [1, 2] }, [1, 'a'], { b: { a: true } }] },
  at: { spec: 'timestamp?', type: 'timestamp', values: [0, 1, 2, 4, 5, 5.0005, 9, 10, 15, 17, 24].map((s) => ORIGIN + s * 1000) },
  dt: { spec: 'date?', type: 'date', values: [0, 1, 2, -60].map((days) => MIDNIGHT + days * DAY) },
};

export interface Table {
  name: string;
  /** Names in `COLUMNS`. */
  columns: string[];
  key?: string[];
  /** It also has `ts`, its event time, and its watermark moves. The watermarks of the others never do. */
  timed?: boolean;
  /** Of its declared watermark, in milliseconds. Without one, only `advanceWatermark` moves it. */
  delay?: number;
}

const names = (text: string) => text.split(' ');

export const TABLES: Table[] = [
  { name: 'items', columns: names('id g i l n m d r t b u y j at dt'), key: ['id'] },
  { name: 'parts', columns: names('g code i part l n d t b j at dt'), key: ['part', 'code'] },
  { name: 'notes', columns: names('g i l m d r t b u y j at') },
  { name: 'clicks', columns: names('g i n d t b'), timed: true, delay: 3000 },
  { name: 'sales', columns: names('g i l d t b'), timed: true, delay: 0 },
  { name: 'jobs', columns: names('id g i m d t b'), key: ['id'], timed: true, delay: 6000 },
  { name: 'pings', columns: names('g i d r t'), timed: true },
];

export const tableNamed = (name: string) => TABLES.find((table) => table.name === name);

export function specsOf({ columns, timed }: Table): [name: string, spec: string][] {
  const specs = columns.map((name): [string, string] => [name, COLUMNS[name].spec]);
  return timed ? [...specs, ['ts', 'timestamp']] : specs;
}

/** A value, as `push` takes it, in SQL that both sides read. */
export function literal(type: Type, value): string {
  if (value === null) return `NULL::${type === 'double' ? 'float8' : type}`;
  if (type === 'boolean') return String(value);
  if (type === 'int') return value < 0 ? `(${value})` : String(value);
  if (type === 'double') return `'${value}'::float8`;
  if (type === 'jsonb') return `'${JSON.stringify(value)}'::jsonb`;
  if (type === 'bytea') return `'\\x${Buffer.from(value).toString('hex')}'::bytea`;
  if (type === 'date') return `date '${new Date(value).toISOString().slice(0, 10)}'`;
  if (type === 'timestamp') {
    const micros = String(Math.round((value % 1) * 1000)).padStart(3, '0');
    return `timestamp '${new Date(value).toISOString().slice(0, -1)}${micros}'`;
  }
  return `'${Object.is(value, -0) ? '-0' : value}'::${type}`;
}
