import { seconds } from './dialect.js';
import { Expressions, isOrdered, type Term } from './expressions.js';
import type { Random } from './random.js';
import type { From } from './relations.js';

const JOINS = ['JOIN', 'JOIN', 'LEFT JOIN', 'LEFT JOIN', 'RIGHT JOIN', 'FULL JOIN'];
const NUMBERS = ['int', 'bigint', 'numeric'];

/** Two terms that can be compared, most often of one type, or none if the scopes have no such pair. */
export function comparable(random: Random, left: Term[], right: Term[]): [Term, Term] | undefined {
  const pairs = left.filter(isOrdered).flatMap((a) => right.map((b): [Term, Term] => [a, b]));
  const alike = pairs.filter(([a, b]) => a.type === b.type);
  const mixed = pairs.filter(([a, b]) => NUMBERS.includes(a.type) && NUMBERS.includes(b.type));
  const chosen = alike.length > 0 && random.chance(80) ? alike : [...alike, ...mixed];
  return chosen.length > 0 ? random.pick(chosen) : undefined;
}

/** An equi-join, or just `left` if there is nothing to join on. `bounds` are more conditions. */
export function joined(random: Random, left: From, right: From, bounds: string[] = []): From {
  if (!comparable(random, left.scope, right.scope)) return left;
  const kind = random.pick(JOINS);
  const scope = [...left.scope, ...right.scope];
  const equality = () => {
    const [a, b] = comparable(random, left.scope, right.scope);
    // Postgres refuses a full join whose equality it has folded into a constant.
    const computed = kind !== 'FULL JOIN' && random.chance(15);
    const sides = [computed ? new Expressions(random, left.scope).varying(a.type).sql : a.sql, b.sql];
    return random.shuffled(sides).join(' = ');
  };
  const on = [equality(), ...bounds];
  if (random.chance(12)) on.push(equality());
  if (random.chance(35))
    on.push(new Expressions(random, random.pick([scope, left.scope, right.scope])).condition());
  return {
    sql: `${left.sql} ${kind} ${right.sql} ON ${random.shuffled(on).join(' AND ')}`,
    scope,
    size: Math.max(left.size, right.size, (left.size * right.size) / 4),
    mayAppendOnly: left.mayAppendOnly && right.mayAppendOnly,
  };
}

/** Conditions that keep two event times within a few seconds of each other. */
export function timeBounds(random: Random, left: string, right: string): string[] {
  const low = random.between(-5, 1);
  const high = low + random.between(2, 7);
  const shifted = (time: string, by: number) =>
    by === 0 ? time : `${time} ${by < 0 ? '-' : '+'} ${seconds(Math.abs(by))}`;
  return random.chance(50)
    ? [`${right} BETWEEN ${shifted(left, low)} AND ${shifted(left, high)}`]
    : [
        `${right} ${random.pick(['>', '>='])} ${shifted(left, low)}`,
        `${left} ${random.pick(['>', '>='])} ${shifted(right, -high)}`,
      ];
}
