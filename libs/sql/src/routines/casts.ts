import { toDecimal, trimDecimal } from '../../../data/src/decimal.js';
import { NUMBERS, SCALARS, widens, type Scalar, type Type, type ValueOf } from '../types.js';
import { fail, outOfRange } from '../values/failure.js';
import { checkFloat, parseFloating, reliableDigits, roundHalfEven, type Float } from '../values/float.js';
import { checkBigint, checkInt, checkInt53, checkSmallint } from '../values/integer.js';
import { formatJson, kindOf } from '../values/json.js';
import { fit, round } from '../values/numeric.js';
import { parseArray, textFormOf } from '../values/text-forms.js';
import { startOfDay } from '../values/timestamp.js';
import { define, routineId, type Routine } from './routine.js';

type NumberType = (typeof NUMBERS)[number];
type AnyNumber = ValueOf<NumberType>;

export function castId(from: Type, to: Type): string {
  return routineId(`:${to}`, [from]);
}

function cast<From extends Type>(
  from: From,
  to: Type,
  run: (value: ValueOf<From>) => unknown,
  partial = false,
): Routine {
  const traits = { partial, prepares: widens(from, to) };
  return {
    id: castId(from, to),
    name: `:${to}`,
    takes: [from],
    gives: to,
    run: run as Routine['run'],
    ...traits,
  };
}

function floatToNumeric(type: Float, value: number): string {
  const text = Number.isFinite(value) && toDecimal(reliableDigits(type, value));
  return trimDecimal(text || fail(`${value} cannot be cast to numeric`));
}

/** A numeric rounds its halves away from zero, and a float to the even neighbour. */
function nearestWhole(value: AnyNumber): number | bigint {
  if (typeof value === 'string') return BigInt(round(value, 0, 'nearest'));
  if (typeof value === 'bigint') return value;
  return Number.isFinite(value) ? roundHalfEven(value) : outOfRange('integer');
}

function numberCast(from: NumberType, to: NumberType): (value: AnyNumber) => AnyNumber {
  switch (to) {
    case 'smallint':
      return (value) => checkSmallint(Number(nearestWhole(value)));
    case 'int':
      return from === 'smallint' ? Number : (value) => checkInt(Number(nearestWhole(value)));
    case 'int53':
      return (value) => checkInt53(Number(nearestWhole(value)));
    case 'bigint':
      return (value) => checkBigint(BigInt(nearestWhole(value)));
    case 'numeric':
      return from === 'real' || from === 'double' ? (value) => floatToNumeric(from, value as number) : String;
    default:
      if (from === 'numeric') return (value) => parseFloating(to, value as string);
      if (to === 'double') return Number;
      return (value) => checkFloat(to, Number(value), !Number.isFinite(Number(value)), Number(value) === 0);
  }
}

function fromJson(to: Scalar, kind: string, convert: (text: string) => unknown): Routine {
  return cast(
    'json',
    to,
    ({ value }) => {
      if (value === null) return null;
      return kindOf(value) === kind
        ? convert(formatJson(value))
        : fail(`a JSON ${kindOf(value)} is no ${to}`);
    },
    true,
  );
}

const SCALAR_CASTS: readonly Routine[] = [
  ...NUMBERS.flatMap((from) =>
    NUMBERS.filter((to) => to !== from).map((to) => cast(from, to, numberCast(from, to))),
  ),
  ...SCALARS.filter((type) => type !== 'text').flatMap((type) => {
    const [parse, format] = textFormOf(type);
    return [cast('text', type, parse), cast(type, 'text', format)];
  }),
  ...NUMBERS.map((to) => fromJson(to, 'number', to === 'numeric' ? String : numberCast('numeric', to))),
  fromJson('boolean', 'boolean', (text) => text === 'true'),
  cast('boolean', 'int', Number),
  cast('int', 'boolean', Boolean),
  cast('date', 'timestamp', Number),
  cast('timestamp', 'date', startOfDay),
];

export const CASTS: readonly Routine[] = [
  ...SCALAR_CASTS,
  ...SCALAR_CASTS.map(({ takes: [from], gives, run }) =>
    cast(`${from as Scalar}[]`, `${gives as Scalar}[]`, (values: readonly unknown[]) =>
      values.map((value) => (value === null ? null : run(value))),
    ),
  ),
  ...SCALARS.map((type) => cast('text', `${type}[]`, (text) => parseArray(type, text))),
  ...define(':fit', ['numeric', 'int', 'int'], 'numeric', fit),
  ...define(':trim', ['numeric'], 'numeric', trimDecimal),
];

const KEEP_VALUE: readonly string[] = [
  castId('smallint', 'int'),
  castId('smallint', 'real'),
  castId('smallint', 'double'),
  castId('smallint', 'int53'),
  castId('int', 'int53'),
  castId('int', 'double'),
  castId('int53', 'double'),
  castId('real', 'double'),
  castId('date', 'timestamp'),
];

/** Whether a routine is a cast that leaves its JavaScript value as it is. */
export function keepsValue(id: string): boolean {
  return KEEP_VALUE.includes(id);
}
