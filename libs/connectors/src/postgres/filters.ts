import type { ConnectorContext } from '../../../core/src/public.js';
import { tagOf, toTimestamp } from '../../../data/src/index.js';
import type { MappedColumn, Mapping } from './mapping.js';
import type { Settings } from './options.js';
import type { Matcher } from './rows.js';
import { quote } from './quote.js';

type Condition = readonly [column: string, operator: string, value: unknown];

const OPERATORS = new Map(Object.entries({ eq: '=', in: '=', gt: '>', gte: '>=', lt: '<', lte: '<=' }));
const COMPARISON =
  /\s*(?:([a-z_]\w*)|"([^"]+)")\s*(<=|>=|=|<|>)\s*(?:\$(\d+)|'([^']*)'|(\d{1,15})\b|(true|false)\b)\s*(?:and\b|$)/giy;

/** One for each table that has a `where`. */
export function compileMatchers(
  { tables }: Settings,
  matcher: ConnectorContext['matcher'],
): Promise<(Matcher | undefined)[]> {
  return Promise.all(
    tables.map(async ({ source, where, params }) =>
      where === undefined ? undefined : matcher(source, { where, params }),
    ),
  );
}

/** Only of SQL that is nothing but comparisons joined by AND. */
function conditionsInSql(where: string, params: readonly unknown[]): Condition[] {
  const found = [...where.matchAll(COMPARISON)];
  if (found.map(([text]) => text).join('') !== where) return [];
  return found.map((match) => {
    const [, bare, quoted, operator, param, text, digits, truth] = match as (string | undefined)[];
    const literal = text ?? (digits === undefined ? truth?.toLowerCase() === 'true' : Number(digits));
    return [
      quoted ?? String(bare).toLowerCase(),
      String(operator),
      param ? params[Number(param) - 1] : literal,
    ];
  });
}

function conditionsInObject(where: object): Condition[] {
  return Object.entries(where).flatMap(([column, given]: [string, unknown]) =>
    Object.entries(tagOf(given) === 'Object' ? (given as object) : { eq: given }).flatMap(([name, value]) => {
      const operator = OPERATORS.get(name);
      return operator && Array.isArray(value) === (name === 'in') ? [[column, operator, value] as const] : [];
    }),
  );
}

/** The cast under which Postgres compares the column with the value just as we do, if there is one. */
function castFor({ type, theirs }: MappedColumn, operator: string, value: unknown): string | undefined {
  if (/^int[248]$/.test(theirs.type) && /int$/.test(type))
    return Number.isSafeInteger(value) || (typeof value === 'bigint' && BigInt.asIntN(64, value) === value)
      ? 'int8'
      : undefined;
  // Postgres orders text by a collation, and we by code point.
  if (operator !== '=') return undefined;
  if (type === 'boolean') return typeof value === 'boolean' ? 'bool' : undefined;
  if (typeof value !== 'string') return undefined;
  if (theirs.type === 'uuid')
    return /^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/i.test(value) ? 'uuid' : undefined;
  return type === 'text' && ['text', 'varchar', 'enum'].includes(theirs.type) && !value.includes('\0')
    ? 'text'
    : undefined;
}

/** A WHERE clause that keeps at least the rows that the filter does, so that the copy need not read the others. */
export function pushDown({ wanted: { where = {}, params = [] }, columns }: Mapping): {
  sql: string;
  values: unknown[];
} {
  const conditions = typeof where === 'string' ? conditionsInSql(where, params) : conditionsInObject(where);
  const values: unknown[] = [];
  const clauses = conditions.flatMap(([name, operator, value]) => {
    const column = columns.find((each) => each.name === name);
    if (!column) return [];
    const theirs = quote(column.theirs.name);
    if (column.type === 'timestamp' && operator !== '=') {
      // A millisecond of slack covers what rounding does to microseconds.
      const time = new Date((toTimestamp(value) ?? NaN) + (operator[0] === '<' ? 2 : -2));
      if (!(time.getUTCFullYear() > 0 && time.getUTCFullYear() < 10_000)) return [];
      return `${theirs} ${operator} $${values.push(time.toISOString())}::timestamptz`;
    }
    const list: unknown[] = Array.isArray(value) ? value : [value];
    const cast = castFor(column, operator, list[0]);
    if (!cast || list.some((each) => castFor(column, operator, each) !== cast)) return [];
    return `${theirs}${cast === 'text' ? '::text' : ''} ${operator} ANY ($${values.push(list.map(String))}::${cast}[])`;
  });
  return { sql: clauses.length > 0 ? `WHERE ${clauses.join(' AND ')}` : '', values };
}

/** It may answer `true` wrongly, but never `false`. */
export function mayRead({ wanted: { where } }: Mapping, column: string): boolean {
  if (typeof where !== 'string') return where !== undefined && Object.hasOwn(where, column);
  return /\W/.test(column) || /u&/i.test(where) || where.toLowerCase().includes(column.toLowerCase());
}
