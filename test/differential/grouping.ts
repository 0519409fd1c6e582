import { either } from './dialect.js';
import { Expressions, isOpaque, isOrdered, type Term } from './expressions.js';
import type { Random } from './random.js';
import { totalOrder, type From } from './relations.js';
import type { Type } from './sources.js';

const SUMS = {
  int: 'bigint',
  bigint: 'numeric',
  numeric: 'numeric',
  double: 'double',
  real: 'real',
} as const;
const DEVIATIONS = ['stddev', 'stddev_samp', 'stddev_pop', 'variance', 'var_samp', 'var_pop'];
const EXTREMES: Type[] = ['int', 'bigint', 'numeric', 'double', 'real', 'text', 'timestamp', 'date'];

/** `time`, if given, leads the order of `first_value` and `last_value`. */
function call(random: Random, from: From, time?: string): Term {
  const input = new Expressions(random, from.scope);
  const filter = random.chance(20) ? ` FILTER (WHERE ${input.condition()})` : '';
  const distinct = random.chance(20) ? 'DISTINCT ' : '';
  const write = (name: string, argument: string) => `${name}(${distinct}${argument})${filter}`;
  const among = (types: Type[]) =>
    random.pick([
      random.pick(types),
      ...from.scope.map(({ type }) => type).filter((type) => types.includes(type)),
    ]);
  const over = (name: string, types: Type[], result: (type: Type) => Type) => () => {
    const type = among(types);
    return { sql: write(name, input.of(type)), type: result(type) };
  };
  const edge = (): Term => {
    const { sql, type } = input.varying();
    const order = totalOrder(random, [time ?? input.column().sql], [sql], from.ties);
    const [name, at] = random.pick([
      ['first_value', '1'],
      ['last_value', `count(*)${filter}`],
    ]);
    const rest = `(${sql} ORDER BY ${order})${filter}`;
    return { sql: either(name + rest, `(array_agg${rest})[${at}]`), type };
  };
  const numbers = Object.keys(SUMS) as Type[];
  return random.weighted<Term>(
    [3, () => ({ sql: `count(*)${filter}`, type: 'bigint' })],
    [2, () => ({ sql: write('count', input.varying().sql), type: 'bigint' })],
    [5, over('sum', numbers, (type) => SUMS[type])],
    [2, over('avg', numbers, (type) => (type === 'int' || type === 'bigint' ? 'quotient' : 'inexact'))],
    [1, () => ({ sql: `round(${write('avg', input.of('int'))}, 2)`, type: 'numeric' })],
    [4, over(random.pick(['min', 'max']), EXTREMES, (type) => type)],
    [2, over(random.pick(DEVIATIONS), ['int', 'bigint', 'numeric', 'double'], () => 'inexact')],
    [1, over(random.pick(['bool_and', 'bool_or']), ['boolean'], () => 'boolean')],
    [3, edge],
  );
}

export function groupKeys(random: Random, from: From, least: number, most: number): Term[] {
  const input = new Expressions(random, from.scope);
  const keys = random.several(least, most, () => (random.chance(70) ? input.column() : input.varying()));
  return keys.filter((key, n) => keys.findIndex(({ sql }) => sql === key.sql) === n);
}

/** The select list of a grouped query, which may leave keys out, and perhaps a condition for HAVING. */
export function grouped(random: Random, from: From, keys: Term[], time?: string) {
  const calls = random.several(1, 4, () => call(random, from, time));
  const count: Term = { sql: 'count(*)', type: 'bigint' };
  // Postgres flattens nested ANDs and ORs, and then no longer finds such a key in them.
  const reusable = keys.filter(({ sql, type }) => type !== 'boolean' || !sql.startsWith('('));
  const output = new Expressions(random, [...reusable, ...calls.filter((term) => !isOpaque(term)), count]);
  const terms = [...keys.filter(() => random.chance(85)), ...calls];
  if (random.chance(30)) terms.push(output.any());
  if (!terms.some(isOrdered)) terms.push(count);
  const having = random.weighted<string[]>(
    [6, () => []],
    [1, () => [`count(*) ${random.pick(['> 1', '< 3', '% 2 = 1'])}`]],
    [1, () => [output.condition()]],
  );
  return { terms, having };
}

export const clause = (keyword: string, parts: string[], separator = ' AND ') =>
  parts.length > 0 ? ` ${keyword} ${parts.join(separator)}` : '';
