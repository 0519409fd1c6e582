import type { Random } from './random.js';
import { COLUMNS, literal, type Type } from './sources.js';

/** A column in scope, or any other expression. */
export interface Term {
  sql: string;
  type: Type;
}

/** None can fail, and none lets a value grow fast, however deeply queries nest. `{same}` is one type throughout. */
const FORMS: Partial<Record<Type, string>> = {
  boolean: `{same} {op} {same}; {same} {op} {same}; {same} IS DISTINCT FROM {same}; {same} IS NULL; {same} IS NOT NULL
    {int} {op} {int}; {int} {op} {numeric}; {bigint} {op} {int}; {double} {op} {int}; {date} {op} {timestamp}
    {same} BETWEEN {same} AND {same}; {same} IN ({same}, {same}); {int} NOT IN (1, {int}); {int} % 2 = 0
    {boolean} AND {boolean}; {boolean} OR {boolean}; {boolean} OR {boolean}; NOT {boolean}; {boolean} IS NOT TRUE
    {text} LIKE 'a%'; {text} NOT LIKE '_'; {text} ILIKE '%b%'; starts_with({text}, {text}); {jsonb} ? 'a'
    {jsonb} @> '{"a": 1}'::jsonb`,
  int: `{int} + {int}; {int} - {int}; ({int} % 10) * ({int} % 7); {int} / 2; {int} % 3; {int} / nullif({int}, 0); - {int}
    abs({int}); length({text}); strpos({text}, 'a'); ({bigint} % 100)::int; ({numeric} % 100)::int; {boolean}::int
    round({double} / 8)::int; extract(second FROM {timestamp})::int; extract(dow FROM {date})::int; {date} - {date}
    CASE WHEN jsonb_typeof({jsonb}) = 'object' THEN 1 ELSE 0 END`,
  bigint: `{int}::bigint; {bigint} + {int}; {bigint} / 2; {bigint} % 5; ({bigint} % 1000) * ({int} % 10); abs({bigint})`,
  numeric: `{numeric} + {numeric}; {numeric} - {int}; {numeric} * 1.5; round({numeric} * {numeric}, 3); {bigint}::numeric
    round({numeric} % 1000 / 7, 2); trunc({numeric}, 1); floor({numeric}); abs({numeric}); {int} * 0.1
    extract(epoch FROM {timestamp} - {timestamp}); ({numeric} % 1000)::numeric(8,1)`,
  double: `{double} + {double}; {double} - {int}; {double} * 0.5; {double} * ({int} % 4); {int}::float8; floor({double})
    ceil({double}); abs({double}); sign({double}); floor(sqrt(abs({double}))); power(({int} % 4)::float8, 2)`,
  real: `- {real}; abs({real})`,
  text: `{text} || {text}; {text} || {int}; lower({text}); upper({text}); trim({text}); left({text}, 1); reverse({text})
    substr({text}, 2, 2); replace({text}, 'a', 'B'); concat({text}, {int}); split_part({text}, 'a', 1); lpad({text}, 2, '.')
    {int}::text; {date}::text; {uuid}::text; {jsonb} ->> 'a'; {jsonb} #>> '{b,0}'; jsonb_typeof({jsonb})`,
  bytea: `{bytea} || {bytea}`,
  jsonb: `{jsonb} -> 'a'; {jsonb} -> 'b'; {jsonb} -> 1; {jsonb} #> '{b,a}'`,
  timestamp: `{timestamp} + interval '3 seconds'; {timestamp} - interval '1 month'; date_trunc('minute', {timestamp})
    date_trunc('second', {timestamp}); {date}::timestamp; {timestamp} + ({int} % 5) * interval '1 second'`,
  date: `{timestamp}::date; {date} + ({int} % 3)`,
};
const ANY_TYPE = `CASE WHEN {boolean} THEN {_} ELSE {_} END; CASE {int} WHEN 1 THEN {_} WHEN 2 THEN {_} END; coalesce({_}, {_})`;
const ORDERED_TYPE = `nullif({_}, {_}); greatest({_}, {_}); least({_}, {_})`;

export const isOpaque = ({ type }: { type: Type }) => type === 'quotient' || type === 'inexact';
/** Whether rows are grouped, joined and sorted by it. */
export const isOrdered = (term: { type: Type }) => !isOpaque(term) && term.type !== 'jsonb';

function formsOf(type: Type): string[] {
  const general = isOrdered({ type }) ? `${ANY_TYPE}; ${ORDERED_TYPE}` : ANY_TYPE;
  const forms = [FORMS[type] ?? [], general.replaceAll('_', type)].flat();
  return forms.flatMap((text) => text.split(/\s*[\n;]\s*/));
}

/** Makes typed expressions over the terms in scope. */
export class Expressions {
  constructor(
    private readonly random: Random,
    readonly scope: Term[],
  ) {}

  of(type: Type, depth = this.random.pick([0, 0, 1, 1, 2])): string {
    const { random } = this;
    if (depth === 0) return this.leaf(type);
    const same = this.column().type;
    const fill = (_: string, hole: string) =>
      hole === 'op'
        ? random.pick(['=', '<>', '<>', '<', '<=', '>', '>='])
        : this.of(hole === 'same' ? same : (hole as Type), random.pick([0, depth - 1]));
    return `(${random.pick(formsOf(type)).replace(/\{(\w+)\}/g, fill)})`;
  }

  /** An ordered term of the scope. Every scope has one. */
  column(): Term {
    return this.random.pick(this.scope.filter(isOrdered));
  }

  /** It is never a constant, which GROUP BY and ORDER BY would take for a position. */
  varying(type: Type = this.column().type): Term {
    for (;;) {
      const sql = this.of(type);
      if (this.scope.some((term) => sql.includes(term.sql))) return { sql, type };
    }
  }

  any(): Term {
    const { random } = this;
    const { type } = random.chance(70) ? random.pick(this.scope) : random.pick(Object.values(COLUMNS));
    return { sql: this.of(type), type };
  }

  /** It leans towards true, so that stacked conditions still let rows through. */
  condition(): string {
    const one = () => this.of('boolean', this.random.between(1, 2));
    return this.random.weighted(
      [2, one],
      [2, () => `(${one()} OR ${one()})`],
      [1, () => `(${one()} IS NOT FALSE)`],
    );
  }

  private leaf(type: Type): string {
    const { random } = this;
    const terms = this.scope.filter((term) => term.type === type);
    if (terms.length > 0 && random.chance(85)) return random.pick(terms).sql;
    const { values } = random.pick(Object.values(COLUMNS).filter((column) => column.type === type));
    return `(${literal(type, random.chance(4) ? null : random.pick(values))})`.replace(/^\((\w+)\)$/, '$1');
  }
}
