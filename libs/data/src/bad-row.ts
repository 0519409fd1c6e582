import type { Cell } from './chunk.js';
import { preview, RingsideError, shortened } from './errors.js';
import type { Column, Schema } from './schema.js';

/** A write that is refused whole. `row` counts from 0 within the call. */
export function badWrite(
  schema: Schema,
  place: { row?: number; column?: string },
  reason: string,
): RingsideError {
  const row = place.row === undefined ? '' : `, row ${place.row}`;
  const column = place.column === undefined ? '' : `, column "${place.column}"`;
  return new RingsideError(
    'INVALID_ROW',
    `Source "${schema.name}"${row}${column}: ${reason} Nothing was written.`,
    {
      source: schema.name,
      ...place,
    },
  );
}

export function unknownColumn(schema: Schema, place: { row?: number; column: string }): RingsideError {
  const column = shortened(place.column);
  return badWrite(schema, { ...place, column }, `there is no such column. ${schema.suggestColumn(column)}`);
}

/** The stored form of a value: `null` for NULL, and an error if the column cannot take it. */
export function toCell(schema: Schema, column: Column, given: unknown, row: number): Cell {
  const value = given === undefined ? column.fallback?.() : given;
  const absent = value === null || value === undefined;
  if (absent && column.nullable) return null;
  const cell = absent ? undefined : column.type.convert(value);
  if (cell !== undefined) return cell;
  const reason = absent
    ? `the value is ${value === null ? 'NULL' : 'missing'}, but the column is not nullable.`
    : `expected ${column.type.expected}, not ${preview(value)}.`;
  throw badWrite(schema, { row, column: column.name }, reason);
}
