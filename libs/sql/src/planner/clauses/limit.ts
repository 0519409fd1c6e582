import { constantValue } from '../../bind/constants.js';
import type { SortKey } from '../../plan/plan.js';
import type { QuerySyntax } from '../../query-syntax.js';
import { Refusal, unsupported } from '../../refusal.js';
import type { Syntax } from '../../syntax.js';
import type { Graph } from '../relations/graph.js';
import type { Relation } from '../relations/relation.js';
import { top } from '../relations/top.js';
import type { Role } from './context.js';

export interface Limit {
  readonly offset: number;
  readonly limit: number;
}

function countOf(syntax: Syntax | undefined, clause: string): number | undefined {
  const value = syntax && (constantValue(syntax, 'bigint', clause) as bigint | null);
  if (value === undefined || value === null) return undefined;
  if (value < 0n) throw new Refusal(`${clause} cannot be negative.`, syntax?.at);
  return Number(value);
}

/** It is `undefined` if it would leave out nothing that matters where the query stands. */
export function readLimit(query: QuerySyntax, role: Role): Limit | undefined {
  const [offset, limit] = [countOf(query.offset, 'OFFSET') ?? 0, countOf(query.limit, 'LIMIT') ?? Infinity];
  const picks = query.limit ?? query.offset ?? (query.kind === 'select' ? query.distinctOn[0] : undefined);
  if (role !== 'view' && query.order.length > 0 && !picks) {
    const hint = 'It would have no effect: order the outermost query.';
    throw unsupported('ORDER BY without LIMIT in a subquery', query.order[0].value.at, hint);
  }
  return offset === 0 && (limit === Infinity || (role === 'exists' && limit > 0))
    ? undefined
    : { offset, limit };
}

export function applyLimit(
  graph: Graph,
  input: Relation,
  order: readonly SortKey[],
  limit: Limit | undefined,
): Relation {
  return limit ? top(graph, input, { partition: [], order, ...limit, rank: undefined }) : input;
}
