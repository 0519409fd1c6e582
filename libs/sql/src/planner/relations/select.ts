import type { Expression } from '../../expression.js';
import { routineOf } from '../../routines/catalog.js';
import type { Scalar } from '../../types.js';
import { presentIf, withNullability } from '../expressions/nullability.js';
import { shiftOf } from '../expressions/shift.js';
import { reference, sizeOf } from '../expressions/tree.js';
import { expiryLater } from './expiry.js';
import type { Graph } from './graph.js';
import {
  byId,
  columnOf,
  keyAmong,
  type Column,
  type Columns,
  type Relation,
  type RelationOf,
} from './relation.js';
import { later } from './timing.js';

type Step = Pick<RelationOf<'select'>, 'columns' | 'over'> &
  Partial<Pick<RelationOf<'select'>, 'conjuncts' | 'computed' | 'key' | 'grows'>>;

/** Unless `step` says otherwise, it keeps every row of its input, and their key, and computes nothing. */
export function select(graph: Graph, input: Relation, step: Step): Relation {
  const { key, appendOnly, grows } = input;
  const same = { conjuncts: [], computed: new Map<number, Expression>(), key, appendOnly, grows };
  return graph.add({ kind: 'select', inputs: [input], ...same, ...step });
}

/** The conjuncts with their nullability worked out, and the columns as the rows that pass them all have them. */
export function narrow(
  graph: Graph,
  given: Columns,
  conjuncts: readonly Expression[],
): [Expression[], Columns] {
  const columns = new Map(given);
  const typed = conjuncts.map((conjunct) => {
    graph.spend(sizeOf(conjunct));
    const tested = withNullability(conjunct, (id) => columnOf({ columns }, id).nullable);
    for (const id of presentIf(conjunct)) columns.set(id, { ...columnOf({ columns }, id), nullable: false });
    return tested;
  });
  return [typed, columns];
}

/** The column that a conjunct allows only one value, and that a key therefore does not need. */
function fixedColumns(node: Expression): number[] {
  if (node.kind !== 'compare' || node.operator !== '=') return [];
  const others = node.operands.filter((operand) => operand.kind !== 'constant');
  const fixed = others.length === 1 ? shiftOf(others[0]) : undefined;
  return fixed ? [fixed.id] : [];
}

/** `expires` says that each row passes only for a while. */
export function filter(
  graph: Graph,
  input: Relation,
  given: readonly Expression[],
  expires = false,
): Relation {
  if (given.length === 0) return input;
  const [conjuncts, columns] = narrow(graph, input.columns, given);
  const fixed = new Set(conjuncts.flatMap(fixedColumns).map((id) => columnOf(input, id).origin));
  return select(graph, input, {
    conjuncts,
    over: (other) => filter(graph, other, given, expires),
    columns,
    key: input.key.filter((id) => !fixed.has(columnOf(input, id).origin)),
    grows: input.grows && !expires,
  });
}

function sizeFrom(node: Expression): Pick<Column, 'precision' | 'scale'> {
  if (node.kind !== 'call' || routineOf(node.routine).name !== ':fit') return {};
  const [, precision, scale] = node.operands.map((each) =>
    each.kind === 'constant' ? Number(each.value) : NaN,
  );
  return scale >= 0 && scale <= precision ? { precision, scale } : {};
}

function computedColumn(graph: Graph, input: Relation, id: number, name: string, value: Expression): Column {
  const type = { name, type: value.type as Scalar, nullable: value.nullable };
  const shift = shiftOf(value);
  if (!shift) return graph.column({ ...type, ...sizeFrom(value) }, id);
  const { origin, offset, timing, afterNow, expiry, toWindowEnd } = columnOf(input, shift.id);
  return {
    ...type,
    id,
    origin,
    offset: offset + shift.by,
    timing: timing && later(timing, shift.by),
    afterNow,
    expiry: expiryLater(expiry, shift.by),
    toWindowEnd: toWindowEnd === undefined ? undefined : toWindowEnd - shift.by,
  };
}

function extend(graph: Graph, input: Relation, added: ReadonlyMap<number, [string, Expression]>): Relation {
  const computed = new Map<number, Expression>();
  const columns = new Map(input.columns);
  for (const [id, [name, expression]] of added) {
    graph.spend(sizeOf(expression));
    const value = withNullability(expression, (read) => columnOf(input, read).nullable);
    computed.set(id, value);
    columns.set(id, computedColumn(graph, input, id, name, value));
  }
  return select(graph, input, { computed, columns, over: (other) => extend(graph, other, added) });
}

/** Gives each value a column, unless it is one already. The names are for EXPLAIN. */
export function compute(
  graph: Graph,
  input: Relation,
  values: readonly Expression[],
  names: readonly string[] = [],
): [Relation, number[]] {
  const added = new Map<number, [string, Expression]>();
  const known = new Map<number, number>();
  const ids = values.map((value, n) => {
    if (value.kind === 'column') return value.lane;
    const identity = graph.identities.of(value);
    const id = known.get(identity) ?? graph.id();
    if (!known.has(identity)) added.set(id, [names[n] ?? `#${id}`, value]);
    known.set(identity, id);
    return id;
  });
  return [added.size > 0 ? extend(graph, input, added) : input, ids];
}

/** The same rows, of whose columns more is known. */
export function annotate(graph: Graph, input: Relation, describe: (column: Column) => Column): Relation {
  const columns = byId(Array.from(input.columns.values(), describe));
  return select(graph, input, { columns, over: (other) => annotate(graph, other, describe) });
}

/** Gives columns new ids, so that one relation can stand on both sides of a join. Of the rest it keeps few. */
export function rename(graph: Graph, input: Relation, renamed: ReadonlyMap<number, number>): Relation {
  const ids = new Map(renamed);
  const key = keyAmong(input, [...renamed.keys()]);
  // Retention needs a window's end, even if the query does not show it.
  const windowEnd = [...input.columns.values()].find(
    ({ toWindowEnd, timing }) => toWindowEnd !== undefined && timing,
  );
  for (const id of windowEnd ? [...key, windowEnd.id] : key) if (!ids.has(id)) ids.set(id, graph.id());
  const origins = new Map<number, number>();
  const columns = Array.from(ids, ([old, id]): Column => {
    const column = columnOf(input, old);
    if (!origins.has(column.origin)) origins.set(column.origin, id);
    return { ...column, id, origin: origins.get(column.origin) ?? id };
  });
  return select(graph, input, {
    computed: new Map(Array.from(ids, ([old, id]) => [id, reference(columnOf(input, old))])),
    over: (other) => rename(graph, other, ids),
    columns: byId(columns),
    key: key.map((id) => ids.get(id) ?? id),
  });
}
