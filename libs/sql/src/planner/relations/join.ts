import { call } from '../../bind/calls.js';
import type { Expression } from '../../expression.js';
import type { JoinBound, JoinNode } from '../../plan/plan.js';
import { castId } from '../../routines/casts.js';
import { widens } from '../../types.js';
import { mayFail } from '../expressions/fallible.js';
import { presentIf } from '../expressions/nullability.js';
import { columnsRead, conjunction, onlyIf, sizeOf, TRUE } from '../expressions/tree.js';
import type { Graph } from './graph.js';
import { expiryAfterJoin, findBounds, mayForget, timingAfterJoin, type TimeBound } from './join-bounds.js';
import {
  byId,
  byOrigin,
  columnOf,
  isUniqueOn,
  type Column,
  type Columns,
  type Relation,
} from './relation.js';
import { compute, narrow } from './select.js';

type Sides = readonly [left: Relation, right: Relation];
type Pair = readonly [left: Expression, right: Expression];

export function readsOnly(node: Expression, { columns }: Relation): boolean {
  return columnsRead(node).every((id) => columns.has(id));
}

/** The binder compares an int with a bigint as doubles, which would hide that either is a key. */
function asIntegers(pair: Pair): Pair {
  const integers = pair.flatMap((side) =>
    side.kind === 'call' && side.routine === castId(side.operands[0]?.type, 'double') ? side.operands : [],
  );
  const [narrower, wider] = integers[0]?.type === 'bigint' ? integers.toReversed() : integers;
  if (wider?.type !== 'bigint' || !widens(narrower.type, 'int53')) return pair;
  const widened = call(castId(narrower.type, 'bigint'), [narrower]);
  return integers[0] === wider ? [wider, widened] : [widened, wider];
}

/** If the conjunct says that a value of one side equals a value of the other: those, the left one first. */
export function equalityOf(node: Expression, [left, right]: Sides): Pair | undefined {
  if (node.kind !== 'compare' || node.operator !== '=') return undefined;
  if (node.operands.some((operand) => columnsRead(operand).length === 0)) return undefined;
  const [a, b] = readsOnly(node.operands[0], left) ? node.operands : node.operands.toReversed();
  return readsOnly(a, left) && readsOnly(b, right) ? asIntegers([a, b]) : undefined;
}

/** Each side computes its half of the equalities ahead of the join, under those of its own conjuncts that come first. */
function split(
  graph: Graph,
  sides: Sides,
  conjuncts: readonly Expression[],
): [keys: Expression[][], others: Expression[]] {
  const keys: Expression[][] = [[], []];
  const others: Expression[] = [];
  for (const conjunct of conjuncts) {
    const pair = equalityOf(conjunct, sides);
    if (!pair) others.push(conjunct);
    for (const [side, value] of pair?.entries() ?? []) {
      const guards = mayFail(value) ? others.filter((other) => readsOnly(other, sides[side])) : [];
      const key = onlyIf(conjunction(guards), value);
      if (mayFail(value)) graph.spend(others.length + sizeOf(key));
      keys[side].push(key);
    }
  }
  return [keys, others];
}

/** In the rows of an inner join, the two columns of each equality are one value. */
function equate(columns: Columns, on: JoinNode['on']): Columns {
  const merged = new Map<number, { origin: number; by: number }>();
  for (const ids of on) {
    const [left, right] = ids.map((id) => columnOf({ columns }, id));
    if (!merged.has(right.origin))
      merged.set(right.origin, { origin: left.origin, by: left.offset - right.offset });
  }
  return byId(
    Array.from(columns.values(), (column) => {
      const twin = merged.get(column.origin);
      return twin ? { ...column, origin: twin.origin, offset: column.offset + twin.by } : column;
    }),
  );
}

/** Where a row can match one row at most, its own key is enough, and a match that comes or goes is an update. */
function keyedBy(type: JoinNode['type'], [left, right]: Sides, ids: readonly number[][]): Relation[] {
  if (type === 'mark' || ((type === 'inner' || type === 'left') && isUniqueOn(right, ids[1]))) return [left];
  if ((type === 'inner' || type === 'right') && isUniqueOn(left, ids[0])) return [right];
  return [left, right];
}

/** The unmatched rows of a full join's two sides could share a key that is all NULL, but for a column that is not. */
function distinguish(graph: Graph, [left, right]: Sides): [Relation, number[]] {
  const told = [left, right].some((side) => side.key.some((id) => !columnOf(side, id).nullable));
  return told ? [left, []] : compute(graph, left, [TRUE], ['#left']);
}

/** A mark join adds the column `mark`. */
export function join(
  graph: Graph,
  type: JoinNode['type'],
  given: Sides,
  conjuncts: readonly Expression[],
  mark?: Column,
): Relation {
  const [keys, others] = split(graph, given, conjuncts);
  const [told, marker] = type === 'full' ? distinguish(graph, given) : [given[0], []];
  const [[left, leftIds], [right, rightIds]] = [
    compute(graph, told, keys[0]),
    compute(graph, given[1], keys[1]),
  ];
  const sides = [left, right] as const;
  const on = leftIds.map((id, n) => [id, rightIds[n]] as const);
  const bounds = findBounds(sides, conjuncts);
  const [tests] = narrow(graph, byId([...left.columns.values(), ...right.columns.values()]), others);

  const present = new Set(
    type === 'inner' ? [...conjuncts.flatMap((each) => presentIf(each)), ...on.flat()] : [],
  );
  const joined = (mark ? [left] : sides).flatMap((input, side) => {
    const padded = type === 'full' || type === (side === 0 ? 'right' : 'left');
    return Array.from(input.columns.values(), (column) => ({
      ...column,
      nullable: padded || (column.nullable && !present.has(column.id)),
      timing: timingAfterJoin(column, side, bounds),
      expiry: expiryAfterJoin(column, side, bounds, type),
    }));
  });
  const columns = type === 'inner' ? equate(byId(joined), on) : byId(mark ? [...joined, mark] : joined);
  const bound = ({ column, reach }: TimeBound): JoinBound => ({
    column: column.id,
    progress: column.timing.progress,
    reach,
  });
  const keyed = keyedBy(type, sides, [leftIds, rightIds]);
  const key = [...byOrigin({ columns }, [...keyed.flatMap((side) => side.key), ...marker]).values()];
  const oneToOne = type === 'inner' && isUniqueOn(left, leftIds) && isUniqueOn(right, rightIds);
  return graph.add({
    kind: 'join',
    type,
    on,
    condition: conjunction(tests),
    bounds: bounds && mayForget(bounds) ? [bound(bounds[0]), bound(bounds[1])] : undefined,
    mark: mark?.id,
    columns,
    inputs: sides,
    key,
    appendOnly: type === 'inner' && left.appendOnly && right.appendOnly,
    grows: key.length > 0 && (oneToOne ? left.grows && right.grows : keyed.some((side) => side.grows)),
  });
}
