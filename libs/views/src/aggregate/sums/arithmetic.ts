// Code for sum, avg and the deviations, for each kind of argument.
import type { AggregateName, Field } from '../../../../sql/src/runtime.js';
import { interval, scaleInterval, type Interval } from '../../../../sql/src/values/interval.js';
import { scaleOf, unitsOf } from '../../../../sql/src/values/numeric.js';
import type { Feed } from '../feed.js';
import { DecimalSum, type Amount } from './decimal-sum.js';
import { average, deviation, formatSmall, formatSum, safeSum, smallUnits, variance } from './decimals.js';
import { FloatSquares } from './float-squares.js';
import { FloatSum } from './float-sum.js';

export interface Arithmetic {
  readonly name: AggregateName;
  readonly feed: Feed;
  readonly argument: Field;
  readonly result: Field;
  /** Code for the number of values, which is enough for the result not to be NULL. */
  readonly count: string;
  /** Code for the greatest scale among them, where retractions can lower it. */
  readonly scale: string | undefined;
}

function freedomOf({ name, count }: Arithmetic): string {
  return name.endsWith('_samp') ? `${count} - 1` : count;
}

function floatCode(call: Arithmetic): string {
  const { name, feed, result, count } = call;
  const { space, groups } = feed;
  const sum = feed.part('sum', () => new FloatSum(space, groups));
  if (name === 'sum') return sum.resultCode(result.type === 'real' ? 'real' : 'double');
  if (name === 'avg') return sum.resultCode('double', count);
  const squares = feed.part('squares', () => new FloatSquares(space, groups, sum));
  const code = `${space.bind(squares)}.variance(slot, ${count}, ${freedomOf(call)})`;
  return name.startsWith('var') ? code : `Math.sqrt(${code})`;
}

function amountOf({ feed: { space }, argument }: Arithmetic): Amount {
  if (argument.type === 'numeric') {
    const scale =
      argument.scale === undefined ? `${space.bind(scaleOf)}(value)` : Math.max(0, argument.scale);
    return { small: `${space.bind(smallUnits)}(value)`, exact: `${space.bind(unitsOf)}(value)`, scale };
  }
  if (argument.type !== 'bigint') return { small: 'value', exact: 'BigInt(value)', scale: 0 };
  // `Number(value)` would allocate the bigint.
  return {
    small: '(asBigint[0] = value, asWords[1] * 2 ** 32 + (asWords[0] >>> 0))',
    exact: 'value',
    scale: 0,
  };
}

function decimalCode(call: Arithmetic): string {
  const { name, feed, result, count } = call;
  const { space, groups } = feed;
  const amount = amountOf(call);
  const sum = feed.part('sum', () => new DecimalSum(space, groups, amount));
  const scale = call.scale ?? sum.scale;
  const total = `${space.bind(sum)}.total(slot, ${scale})`;
  if (name === 'avg') return `${space.bind(average)}(${total}, ${scale}, ${count})`;
  if (name === 'sum') {
    if (result.type === 'int53') return `(${sum.isSmall} ? ${sum.small} : +${space.bind(safeSum)}(${total}))`;
    return `(${sum.isSmall} && ${sum.scale} === ${scale}
      ? ${space.bind(formatSmall)}(${sum.small}, ${sum.scale}) : ${space.bind(formatSum)}(${total}, ${scale}))`;
  }
  const square: Amount = {
    small: `${amount.small} * ${amount.small}`,
    exact: `${amount.exact} ** 2n`,
    scale: typeof amount.scale === 'number' ? 2 * amount.scale : `2 * ${amount.scale}`,
  };
  const squares = space.bind(feed.part('squares', () => new DecimalSum(space, groups, square)));
  const code = `${space.bind(variance)}(${total}, ${squares}.total(slot, 2 * ${scale}), ${scale}, ${count}, ${freedomOf(call)})`;
  return name.startsWith('var') ? code : `${space.bind(deviation)}(${code})`;
}

function divideInterval(sum: Interval, count: number): Interval {
  return scaleInterval(sum, (part) => part / count);
}

function intervalCode({ name, feed, count }: Arithmetic): string {
  const { space, groups } = feed;
  const [months, days, microseconds] = ['months', 'days', 'microseconds'].map((unit) => {
    const amount = { small: `Number(value.${unit})`, exact: `BigInt(value.${unit})`, scale: 0 };
    return `${space.bind(feed.part(unit, () => new DecimalSum(space, groups, amount)))}.total(slot, 0)`;
  });
  const sum = `${space.bind(interval)}(Number(${months}), Number(${days}), ${microseconds})`;
  return name === 'sum' ? sum : `${space.bind(divideInterval)}(${sum}, ${count})`;
}

/** The code throws EXPRESSION_FAILED if the result is out of range. */
export function arithmeticCode(call: Arithmetic): string {
  const { type } = call.argument;
  if (type === 'interval') return intervalCode(call);
  return type === 'real' || type === 'double' ? floatCode(call) : decimalCode(call);
}
