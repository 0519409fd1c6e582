import type { TypeName } from '../../data/src/column-types.js';
import type { Interval } from './values/interval.js';
import type { Json } from './values/json.js';
import type { Pattern } from './values/pattern.js';
import type { ValueSet } from './values/value-set.js';

export type Scalar = TypeName | 'interval';
export type ArrayType = `${Scalar}[]`;
/** No user writes a `set` or a `pattern`: they are the prepared right-hand sides of IN and LIKE. */
export type Type = Scalar | ArrayType | 'set' | 'pattern';

/** A value is what its lane stores, except for `boolean` and `json`. NULL is `null`. None is ever changed. */
interface Values {
  boolean: boolean;
  smallint: number;
  int: number;
  int53: number;
  bigint: bigint;
  real: number;
  double: number;
  numeric: string;
  text: string;
  uuid: string;
  bytes: Uint8Array;
  json: Json;
  timestamp: number;
  date: number;
  interval: Interval;
  set: ValueSet;
  pattern: Pattern;
}

export type ValueOf<T extends Type> = T extends `${infer Element extends Scalar}[]`
  ? readonly (Values[Element] | null)[]
  : Values[T & keyof Values];

/** Each converts to those after it without being asked. `int53` is the bigint that `count` gives, held as a number. */
export const NUMBERS = ['smallint', 'int', 'int53', 'bigint', 'numeric', 'real', 'double'] as const;

export const SCALARS: readonly Scalar[] = [
  ...NUMBERS,
  ...(['boolean', 'text', 'uuid', 'bytes', 'json', 'timestamp', 'date', 'interval'] as const),
];

/** What SQL calls a type. */
export function spelling(type: Type): string {
  return type.replace('int53', 'bigint');
}

export function isScalar(type: Type): type is Scalar {
  return (SCALARS as readonly Type[]).includes(type);
}

export function isNumber(type: Type): boolean {
  return (NUMBERS as readonly Type[]).includes(type);
}

export function elementOf(type: Type): Scalar | undefined {
  return type.endsWith('[]') ? (type.slice(0, -2) as Scalar) : undefined;
}

/** Whether Postgres has an implicit cast, or needs none. */
export function widens(from: Type, to: Type): boolean {
  const [source, target] = [elementOf(from), elementOf(to)];
  if (source && target) return widens(source, target);
  const order: readonly Type[] = isNumber(from) ? NUMBERS : ['date', 'timestamp'];
  return from === to || (order.includes(from) && order.indexOf(from) < order.indexOf(to));
}
