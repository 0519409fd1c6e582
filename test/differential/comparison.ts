import type { Type } from './sources.js';

/** A number stands for an inexact value. Any other is text that is equal just when the values are. */
export type Cells = (string | number | null)[];

const TOLERANCE = 1e-11;

const decimal = (text: string) => (text.includes('.') ? text.replace(/\.?0*$/, '') : text);
const sortedKeys = (_: string, value) =>
  value && typeof value === 'object' && !Array.isArray(value)
    ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)))
    : value;

function canonical(type: Type, text: string | null): Cells[number] {
  if (text === null) return null;
  if (type === 'inexact') return Number(text);
  if (type === 'numeric' || type === 'quotient') return decimal(text);
  if (type === 'jsonb') return JSON.stringify(JSON.parse(text), sortedKeys);
  if (type === 'real') return String(Math.fround(Number(text)));
  return ['double', 'timestamp', 'date'].includes(type) ? String(Number(text)) : text;
}

/** The JavaScript types that a value may have. A count is a number where Postgres has a bigint. */
// prettier-ignore
const HELD_AS: Record<Type, RegExp> = {
  boolean: /boolean/, int: /number/, bigint: /bigint|number/, numeric: /string/, double: /number/, real: /number/,
  text: /string/, uuid: /string/, bytea: /object/, jsonb: /./, timestamp: /number/, date: /number/,
  quotient: /string/, inexact: /number|string/,
};

function textOf(type: Type, value): string | null {
  if (value === null) return null;
  if (!HELD_AS[type].test(typeof value))
    throw new Error(`A value of type ${type} is a ${typeof value}: ${value}`);
  if (type === 'jsonb') return JSON.stringify(value);
  return type === 'bytea' ? `\\x${Buffer.from(value).toString('hex')}` : String(value);
}

export const theirCells = (types: Type[], row: (string | null)[]): Cells =>
  types.map((type, n) => canonical(type, row[n]));

export function ourCells(types: Type[], row: Record<string, unknown>): Cells {
  const names = types.map((_, n) => `c${n}`);
  if (Object.keys(row).join() !== names.join()) throw new Error(`A row has the columns ${Object.keys(row)}`);
  return types.map((type, n) => canonical(type, textOf(type, row[names[n]])));
}

function agree(ours: Cells, theirs: Cells): boolean {
  return ours.every((a, n) => {
    const b = theirs[n];
    if (a === b || Object.is(a, b)) return true;
    return typeof a === 'number' && typeof b === 'number' && Math.abs(a / b - 1) <= TOLERANCE;
  });
}

const exactPart = (row: Cells) => JSON.stringify(row.map((cell) => (typeof cell === 'number' ? 0 : cell)));
const listed = (rows: Cells[]) =>
  rows
    .slice(0, 8)
    .map((row) => JSON.stringify(row))
    .join(' ') + (rows.length > 8 ? ` and ${rows.length - 8} more` : '');

/** Says how two results differ, if they do. */
export function difference(ours: Cells[], theirs: Cells[], ordered: boolean): string | undefined {
  const unmatched = new Map<string, Cells[]>();
  for (const row of theirs) {
    const id = exactPart(row);
    if (!unmatched.has(id)) unmatched.set(id, []);
    unmatched.get(id).push(row);
  }
  const extra = ours.filter((row) => {
    const candidates = unmatched.get(exactPart(row)) ?? [];
    const at = candidates.findIndex((other) => agree(row, other));
    if (at >= 0) candidates.splice(at, 1);
    return at < 0;
  });
  const missing = [...unmatched.values()].flat();
  if (extra.length + missing.length > 0)
    return `differs from Postgres's ${theirs.length} rows\n  missing: ${listed(missing)}\n  extra: ${listed(extra)}`;
  const at = ordered ? ours.findIndex((row, n) => !agree(row, theirs[n])) : -1;
  if (at < 0) return undefined;
  return `is out of order from row ${at}\n  ours: ${listed(ours.slice(at))}\n  theirs: ${listed(theirs.slice(at))}`;
}
