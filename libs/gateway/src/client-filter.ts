import { preview, suggest, tagOf, type Column } from '../../data/src/index.js';
import { Refusal } from './refusal.js';

const MAX_LIST = 1000;
const MAX_PATTERN = 256;
/** Matching takes up to a step for each of them at each character of a row's text. */
const MAX_WILDCARDS = 8;
const NOT_FINITE = ['NaN', 'Infinity', '-Infinity'];
/** A decimal is kept with all its digits, so the 6 characters of 1e9999 would take 10 KB. */
const LONG_EXPONENT = /e[+-]?0*[1-9]\d\d/i;
const BASE64 = /^[\d+/A-Za-z]*={0,2}$/;

/** A GraphQL input class has an own property for each field that the client left out. */
function givenEntries(object: object): [string, unknown][] {
  return Object.entries(object).filter(([, value]) => value !== undefined);
}

function refuse(reason: string): never {
  throw new Refusal('INVALID_FILTER', `The filter: ${reason}`);
}

/** Undoes what JSON made of a value. Whether it fits the column is for the filter's compiler to say. */
function revive({ name, type }: Column, value: unknown): unknown {
  const isScalar = typeof value === 'string' || typeof value === 'number';
  if (type.name === 'numeric' && isScalar && LONG_EXPONENT.test(String(value)))
    refuse(`an exponent for column "${name}" may have at most 2 digits.`);
  if (typeof value !== 'string') return value;
  if (type.lane.startsWith('float') && NOT_FINITE.includes(value)) return Number(value);
  if (type.name !== 'bytes') return value;
  return BASE64.test(value) ? Buffer.from(value, 'base64') : refuse(`column "${name}" takes base64.`);
}

function operand(column: Column, operator: string, value: unknown): unknown {
  const pattern = operator.endsWith('like') && typeof value === 'string' ? value : '';
  if (pattern.length > MAX_PATTERN || pattern.replace(/\\.|[^%_]/gs, '').length > MAX_WILDCARDS)
    refuse(`a pattern may have at most ${MAX_PATTERN} characters, and ${MAX_WILDCARDS} wildcards.`);
  if ((operator !== 'in' && operator !== 'notIn') || !Array.isArray(value)) return revive(column, value);
  if (value.length > MAX_LIST) refuse(`a list may have at most 1,000 items.`);
  return value.map((item) => revive(column, item));
}

/**
 * A client's filter, as the app would have written it. A column that is not granted is refused in the same words as one
 * that does not exist.
 */
export function clientFilter(where: object, granted: readonly Column[]): object | undefined {
  const conditions = givenEntries(where).map(([name, condition]: [string, unknown]): [string, unknown] => {
    const column = granted.find((each) => each.name === name);
    if (!column) {
      const names = granted.map((each) => each.name);
      refuse(`there is no column ${preview(name)}. ${suggest(name.slice(0, 64), names)}`);
    }
    if (tagOf(condition) !== 'Object') return [name, revive(column, condition)];
    const operands = givenEntries(condition as object).map(([operator, value]: [string, unknown]) => [
      operator.slice(0, 64),
      operand(column, operator, value),
    ]);
    return [name, Object.fromEntries(operands)];
  });
  return conditions.length > 0 ? Object.fromEntries(conditions) : undefined;
}

/** The first condition that one column equals one value, as a filter of its own. */
export function equalityIn(where: object): object | undefined {
  for (const [name, condition] of givenEntries(where)) {
    const value = tagOf(condition) === 'Object' ? (condition as { eq?: unknown }).eq : condition;
    if (value !== undefined && value !== null) return { [name]: { eq: value } };
  }
  return undefined;
}
