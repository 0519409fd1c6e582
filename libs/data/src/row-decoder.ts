import type { Chunk } from './chunk.js';
import { compile, numbered } from './compile.js';
import type { Column, Schema } from './schema.js';

export type Row = Record<string, unknown>;
export type RowDecoder = (chunk: Chunk, at: number) => Row;
export type CellDecoder = (chunk: Chunk, at: number) => unknown;

/** Code for a column's value in row `at`, where `lane(n)` is code for lane n. */
function valueCode(column: Column, lane: (n: number) => string): string {
  const cell = `${lane(column.lane)}[at]`;
  const value = column.type.read?.replaceAll('$', cell) ?? cell;
  if (column.nullLane > 0) return `${lane(column.nullLane)}[at] !== 0 ? null : ${value}`;
  return column.nullable && column.type.read ? `${cell} === null ? null : ${value}` : value;
}

/** Code for row `at` as a plain object, given `Row` from `compileRowClass`. */
export function rowCode({ columns }: Schema, lane: (n: number) => string): string {
  return `new Row(${columns.map((column) => valueCode(column, lane)).join(', ')})`;
}

/** A constructor gives every row one shape with room for all its fields. A literal with computed keys does not. */
export function compileRowClass({ columns }: Schema): unknown {
  const names = columns.map((column) => column.name);
  // A computed key defines a property, where assigning to "__proto__" would call its setter.
  const body = names.some((name) => name in Object.prototype)
    ? `return { ${names.map((_, n) => `[n${n}]: v${n}`).join(', ')} };`
    : names.map((_, n) => `this[n${n}] = v${n};`).join(' ');
  return compile(
    numbered('n', names),
    `const Row = (0, function (${names.map((_, n) => `v${n}`).join(', ')}) { ${body} });
    Row.prototype = Object.prototype;
    return Row;`,
  );
}

/** Builds rows from the column lanes that lie `shift` further on. */
export function compileRowDecoder(schema: Schema, Row: unknown, shift: number): RowDecoder {
  return compile({ Row }, `return (chunk, at) => ${rowCode(schema, (n) => `chunk[${n + shift}]`)};`);
}

export function compileCellDecoder(column: Column): CellDecoder {
  return compile({}, `return (chunk, at) => ${valueCode(column, (n) => `chunk[${n}]`)};`);
}
