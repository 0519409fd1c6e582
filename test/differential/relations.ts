import { BORN, either, onlyTheirs } from './dialect.js';
import { isOpaque, type Term } from './expressions.js';
import type { Random } from './random.js';
import { COLUMNS, type Table, type Type } from './sources.js';

/** A query, whose columns are named c0, c1 and so on. */
export interface Query {
  sql: string;
  types: Type[];
  /** A guess at its rows, which keeps joins of joins small. */
  size: number;
  /** False only if it certainly can retract. */
  mayAppendOnly: boolean;
  /** Its rows come in one order. */
  ordered?: boolean;
}

/** What can stand in FROM, given an alias. */
export interface Relation {
  sql: string;
  columns: Term[];
  size: number;
  mayAppendOnly: boolean;
  /** The columns by which Ringside breaks ties, where that is known. Only Postgres is told them. */
  ties?: string[];
}

/** A FROM clause. */
export interface From extends Omit<Relation, 'columns'> {
  scope: Term[];
}

export function aliased({ sql, columns, ties, ...rest }: Relation, alias: string): From {
  const scope = columns.map(({ sql, type }) => ({ sql: `${alias}.${sql}`, type }));
  return { ...rest, sql: `${sql} ${alias}`, scope, ties: ties?.map((name) => `${alias}.${name}`) };
}

export const selectList = (terms: Term[]) => terms.map(({ sql }, n) => `${sql} AS c${n}`).join(', ');

/** A view or a WITH query by its name, or else a subquery. OFFSET keeps Postgres from folding the latter away. */
export function relationOf({ sql, types, size, mayAppendOnly }: Query, name?: string): Relation {
  const columns = types.map((type, n) => ({ sql: `c${n}`, type })).filter((term) => !isOpaque(term));
  return {
    sql: name ?? either(`(${sql})`, `(SELECT * FROM (${sql}) q OFFSET 0)`),
    columns,
    size,
    mayAppendOnly,
  };
}

/**
 * The rows of a source that a view has accepted. `isLate` gives the condition under which a change is dropped, from
 * the watermark as of the commit before it. A row whose removal was late stays. Event time is left out of the columns,
 * so that no other operator comes to drop rows by chance.
 */
export function scan(
  table: Table,
  bootstrap: boolean,
  isLate: (mark: string) => string = () => 'false',
): Relation {
  const seeded = table.key && bootstrap ? `coalesce(_removed > ${BORN}, true)` : 'false';
  const added = `CASE WHEN _added <= ${BORN} THEN ${seeded} ELSE NOT (${isLate('_added_mark')}) END`;
  const kept = `(_removed IS NULL OR ${isLate('_removed_mark')})`;
  return {
    sql: either(table.name, `(SELECT * FROM ${table.name} WHERE ${added} AND ${kept})`),
    columns: table.columns.map((name) => ({ sql: name, type: COLUMNS[name].type })),
    size: table.key ? 10 : 30,
    mayAppendOnly: !table.key,
    ties: table.key ?? ['_arrival'],
  };
}

const direction = (random: Random) =>
  random.pick(['', '', ' DESC', ' DESC', ' NULLS FIRST', ' DESC NULLS LAST']);

/** An ORDER BY list in which rows tie only if they are equal in all of `visible`. */
export function totalOrder(random: Random, first: string[], visible: string[], ties?: string[]): string {
  const directed = (keys: string[]) => keys.map((key) => key + direction(random)).join(', ');
  return ties && random.chance(70)
    ? directed(first) + onlyTheirs(`, ${ties.join(', ')}`)
    : directed([...first, ...random.shuffled(visible)]);
}
