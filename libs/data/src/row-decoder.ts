import type { Chunk } from './chunk.js';
import { compile, numbered } from './compile.js';
import type { Column, Schema } from './schema.js';

export type Row = Record<string, unknown>;
export type RowDecoder = (chunk: Chunk, at: number) => Row;
export type CellDecoder = (chunk: Chunk, at: number) => unknown;

function valueCode({ type, lane, nullLane, nullable }: Column, shift: number): string {
  const cell = `chunk[${lane + shift}][at]`;
  const value = type.read?.replaceAll('$', cell) ?? cell;
  if (nullLane > 0) return `chunk[${nullLane + shift}][at] !== 0 ? null : ${value}`;
  return nullable && type.read ? `${cell} === null ? null : ${value}` : value;
}

/** Builds plain row objects from the column lanes that lie `shift` further on. */
export function compileRowDecoder({ columns }: Schema, shift: number): RowDecoder {
  const names = columns.map((column) => column.name);
  if (names.some((name) => name in Object.prototype)) {
    // A computed key defines a property, where assigning to "__proto__" would call its setter.
    const fields = columns.map((column, n) => `[n${n}]: ${valueCode(column, shift)}`);
    return compile(numbered('n', names), `return (chunk, at) => ({ ${fields.join(',\n')} });`);
  }
  // A constructor gives every row one shape with room for all its fields. A literal with computed keys does not.
  return compile(
    numbered('n', names),
    `const Row = (0, function (chunk, at) {
      ${columns.map((column, n) => `this[n${n}] = ${valueCode(column, shift)};`).join('\n')}
    });
    Row.prototype = Object.prototype;
    return (chunk, at) => new Row(chunk, at);`,
  );
}

export function compileCellDecoder(column: Column): CellDecoder {
  return compile({}, `return (chunk, at) => ${valueCode(column, 0)};`);
}
