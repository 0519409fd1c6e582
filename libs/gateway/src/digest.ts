import { createHash, randomUUID } from 'node:crypto';
import type { Filter } from '../../core/src/index.js';
import { tagOf } from '../../data/src/index.js';

const predicateNames = new WeakMap<object, string>();

/** As JSON that keeps apart all values that differ. It calls no `toJSON`, which could hide a tenant's id. */
function distinct(value: unknown): unknown {
  if (typeof value === 'function') {
    if (!predicateNames.has(value)) predicateNames.set(value, randomUUID());
    return predicateNames.get(value);
  }
  if (typeof value !== 'object' || value === null)
    return `${typeof value} ${Object.is(value, -0) ? '-0' : String(value)}`;
  const members = Symbol.iterator in value ? [...(value as Iterable<unknown>)] : Object.entries(value);
  return [tagOf(value), ...members.map(distinct)];
}

/** A filter's text, or an object's columns and operators, with its values as they were compiled. */
export function filterFacts(where: unknown, filter: Filter | undefined): unknown {
  const operatorsOf = (condition: unknown): unknown =>
    tagOf(condition) === 'Object'
      ? Object.entries(condition as object).map(([operator, value]) => [operator, value === null])
      : condition === null;
  const shape =
    tagOf(where) === 'Object'
      ? Object.entries(where as object).map(([name, condition]) => [name, operatorsOf(condition)])
      : where;
  return [shape, filter?.args];
}

export function digestOf(facts: readonly unknown[]): string {
  return createHash('sha256')
    .update(JSON.stringify(distinct(facts)))
    .digest('base64url');
}
