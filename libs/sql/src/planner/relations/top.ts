import type { Expression } from '../../expression.js';
import { shiftOf } from '../expressions/shift.js';
import type { Graph } from './graph.js';
import { byId, byOrigin, isOpenEnded, totalOrder, type Relation, type RelationOf } from './relation.js';
import { untimed } from './timing.js';

type Cut = Pick<RelationOf<'top'>, 'partition' | 'order' | 'offset' | 'limit' | 'rank'>;

export function top(graph: Graph, input: Relation, { partition, order, offset, limit, rank }: Cut): Relation {
  const parts = byOrigin(input, partition);
  // A change moves other rows in and out, which share with it nothing but the partition.
  const columns = Array.from(input.columns.values(), (column) =>
    parts.has(column.origin) ? column : untimed(column),
  );
  if (rank) columns.push(graph.column({ name: 'row_number', type: 'int53', nullable: false }, rank.id));
  return graph.add({
    kind: 'top',
    partition: [...new Set(partition)],
    order: totalOrder(order, input.key),
    offset,
    limit,
    rank,
    columns: byId(columns),
    inputs: [input],
    key: limit <= 1 && input.key.length > 0 ? [...parts.values()] : input.key,
    appendOnly: false,
    grows: input.grows && (isOpenEnded(input, partition) || limit === Infinity),
  });
}

/** The whole numbers from `first` to `last` to which a conjunct holds a column. */
function rangeOf(node: Expression): { id: number; first: number; last: number } | undefined {
  if (node.kind !== 'compare' || node.operator === '<>') return undefined;
  const flipped = node.operands[0].kind === 'constant';
  const [subject, bound] = flipped ? node.operands.toReversed() : node.operands;
  const id = shiftOf(subject)?.id;
  const value = bound.kind === 'constant' && bound.value !== null ? Number(bound.value) : NaN;
  if (id === undefined || !Number.isFinite(value)) return undefined;
  const [floor, ceiling] = [Math.floor(value), Math.ceil(value)];
  if (node.operator === '=') return { id, first: ceiling, last: floor };
  const strict = node.operator.length === 1;
  return node.operator.startsWith('<') !== flipped
    ? { id, first: 1, last: strict ? ceiling - 1 : floor }
    : { id, first: strict ? floor + 1 : ceiling, last: Infinity };
}

/** Rebuilds a relation with only some of the ranks in a column, if that holds a row_number() from just below. */
function withRanks(
  graph: Graph,
  relation: Relation,
  id: number,
  first: number,
  last: number,
): Relation | undefined {
  const selects: RelationOf<'select'>[] = [];
  let below = relation;
  for (; below.kind === 'select'; below = below.inputs[0]) {
    graph.spend(1);
    const value = below.computed.get(id);
    if (value && value.kind !== 'column') return undefined;
    id = value?.lane ?? id;
    selects.push(below);
  }
  if (below.kind !== 'top' || below.rank?.id !== id) return undefined;
  const offset = Math.max(below.offset, first - 1);
  const limit = Math.max(0, Math.min(below.offset + below.limit, last) - offset);
  const cut = top(graph, below.inputs[0], { ...below, offset, limit });
  return selects.reduceRight((input, select) => select.over(input), cut);
}

/** Moves the conjuncts that bound a row_number() into the operator that computes it, and gives back the others. */
export function boundRanks(
  graph: Graph,
  input: Relation,
  conjuncts: readonly Expression[],
): [Relation, Expression[]] {
  let relation = input;
  const others = conjuncts.filter((conjunct) => {
    const range = rangeOf(conjunct);
    if (!range || relation.columns.get(range.id)?.type !== 'int53') return true;
    const bounded = withRanks(graph, relation, range.id, range.first, range.last);
    relation = bounded ?? relation;
    return !bounded;
  });
  return [relation, others];
}
