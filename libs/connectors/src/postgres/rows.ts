import { compile, numbered, RingsideError } from '../../../data/src/index.js';
import { malformed } from './malformed.js';
import type { Mapping } from './mapping.js';

export type Row = Record<string, unknown>;
/** A row's values as Postgres prints them. `undefined` is an out-of-line value that an update left as it was. */
export type Cells = (string | null | undefined)[];
export type RowBuilder = (cells: Cells) => Row;

/** `places` has the index of each column's cell. `only` limits it to those columns. */
export function compileBuilder(
  { columns, sql }: Mapping,
  places: readonly number[],
  only?: readonly number[],
): RowBuilder {
  const fields = (only ?? [...columns.keys()]).map(
    (n) => `[name${n}]: (cell = cells[${places[n]}]) === null ? null : parse${n}(cell)`,
  );
  const names = columns.map(({ name }) => name);
  const parsers = columns.map(({ parse }) => parse);
  const refusal = (): Error => malformed(`value in ${sql}`, 'its text does not fit its type');
  return compile(
    { ...numbered('name', names), ...numbered('parse', parsers), refusal },
    `return (cells) => { let cell; try { return { ${fields.join(', ')} }; } catch { throw refusal(); } };`,
  );
}

/** Names the table's row that a write of `rows` was refused for. Any other error is given back as it is. */
export function blame(mapping: Mapping, rows: readonly Row[], error: unknown): unknown {
  if (!(error instanceof RingsideError) || error.code !== 'INVALID_ROW') return error;
  const { sql, definition } = mapping;
  const { column } = error.details;
  const row = rows[Number(error.details.row ?? 0)];
  const key = definition.key.map((name) => `${name} = ${String(row[name])}`).join(', ');
  const reason = error.message.slice(error.message.indexOf(': ') + 2).replace(' Nothing was written.', '');
  const type = row[String(column)] === null ? 'nullable' : 'a type that can hold it, such as text';
  return new RingsideError(
    'INVALID_ROW',
    `Source "${definition.name}" cannot hold ${key ? `the row of ${sql} with ${key}` : `a row of ${sql}`}. Column "${column}": ${reason} Mend the row, or declare the column as ${type}.`,
    { source: definition.name, column },
  );
}

export type Matcher = (row: object) => boolean;

export function passes(mapping: Mapping, matches: Matcher | undefined, row: Row): boolean {
  try {
    return matches === undefined || matches(row);
  } catch (error) {
    throw blame(mapping, [row], error);
  }
}
