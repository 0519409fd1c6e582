import { MAX_COLUMNS, preview } from '../../../data/src/index.js';
import { callNamed } from '../bind/calls.js';
import type { Expression } from '../expression.js';
import type { SortKey } from '../plan/plan.js';
import { Refusal, tooManyColumns, unsupported } from '../refusal.js';
import type { Name } from '../statement.js';
import type { Output, Table } from './clauses/context.js';
import { reference } from './expressions/tree.js';
import type { Graph } from './relations/graph.js';
import { columnOf, keyAmong, totalOrder, type Column, type Relation } from './relations/relation.js';
import { compute } from './relations/select.js';

/** A view's columns as its topic stores them. The key and the order are indexes into `ids`. */
export interface Result {
  readonly relation: Relation;
  readonly ids: readonly number[];
  readonly names: readonly string[];
  readonly key: number[] | undefined;
  readonly order: readonly SortKey[];
  readonly writtenOrder: number;
}

function visibleNames({ relation, outputs }: Table, given: readonly Name[], at: number): Set<string> {
  if (outputs.length === 0) throw new Refusal('a view needs at least one column.', at);
  if (given.length > outputs.length) {
    throw new Refusal(
      `the view is given ${given.length} names for ${outputs.length} columns.`,
      given[outputs.length].at,
    );
  }
  const names = new Set<string>();
  for (const [n, output] of outputs.entries()) {
    const { name, at: place }: Name | Output = given[n] ?? output;
    if (names.has(name))
      throw new Refusal(`the view has two columns ${preview(name)}. Give one an alias with AS.`, place);
    if (columnOf(relation, output.id).type === 'interval') {
      throw unsupported(
        'an interval as a column of a view',
        output.at,
        'Select extract(epoch FROM ...) for its seconds.',
      );
    }
    names.add(name);
  }
  return names;
}

/** No topic stores an interval. And a 1.0 that became 1.00 out of sight would be an update that changes nothing. */
function hiddenForm(column: Column): Expression {
  const value = reference(column);
  if (column.type === 'interval') return callNamed(':span', value);
  return column.type === 'numeric' && column.scale === undefined ? callNamed(':trim', value) : value;
}

/** Adds to what a query shows the columns that its key and its order need. `given` renames its first columns. */
export function resultOf(graph: Graph, table: Table, given: readonly Name[], at: number): Result {
  const names = visibleNames(table, given, at);
  const visible = table.outputs.map(({ id }) => id);
  const sorted = table.order.map(({ column }) => column);
  const keyed = !table.relation.appendOnly || sorted.length > 0;
  const key = keyed ? keyAmong(table.relation, [...visible, ...sorted]) : [];
  const shown = new Set(visible);
  const hidden = [...new Set([...key, ...sorted])].filter((id) => !shown.has(id));
  if (visible.length + hidden.length > MAX_COLUMNS)
    throw tooManyColumns('with its hidden key and order, a view', at);

  const stored = hidden.map((id) => hiddenForm(columnOf(table.relation, id)));
  const [relation, storedIds] = compute(graph, table.relation, stored);
  for (let n = 1; names.size < visible.length + hidden.length; n++) names.add(`#${n}`);
  const places = new Map([...visible, ...hidden].map((id, n) => [id, n] as const).toReversed());
  const placeOf = (id: number): number => places.get(id) as number;
  const order = sorted.length > 0 ? totalOrder(table.order, key) : [];
  return {
    relation,
    ids: [...visible, ...storedIds],
    names: [...names],
    key: keyed ? key.map(placeOf) : undefined,
    order: order.map((each) => ({ ...each, column: placeOf(each.column) })),
    writtenOrder: new Set(sorted).size,
  };
}
