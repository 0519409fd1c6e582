import type { Expression } from '../../expression.js';
import type { SortKey } from '../../plan/plan.js';
import type { Sort } from '../../query-syntax.js';
import { unsupported } from '../../refusal.js';
import type { Syntax } from '../../syntax.js';
import { isScalar } from '../../types.js';

export interface BoundSort extends Omit<Sort, 'value'> {
  readonly value: Expression;
  readonly at: number;
}

/** For a value that is to have a column. */
export function storable(value: Expression, at: number): Expression {
  if (isScalar(value.type)) return value;
  throw unsupported('an array in this place', at, 'Arrays stand only in ANY, ALL and the JSON operators.');
}

export function bindSorts(sorts: readonly Sort[], bind: (value: Syntax) => Expression): BoundSort[] {
  return sorts.map((sort) => ({ ...sort, value: bind(sort.value), at: sort.value.at }));
}

/** `ids` are the columns of the sorts' values. */
export function sortKeys(sorts: readonly Omit<Sort, 'value'>[], ids: readonly number[]): SortKey[] {
  return sorts.map(({ descending, nullsFirst }, n) => ({ column: ids[n], descending, nullsFirst }));
}
