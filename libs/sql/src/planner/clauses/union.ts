import { Coercion } from '../../bind/coercion.js';
import type { UnionSyntax } from '../../query-syntax.js';
import { Refusal } from '../../refusal.js';
import { reference } from '../expressions/tree.js';
import { aggregate } from '../relations/aggregate.js';
import { columnOf } from '../relations/relation.js';
import { compute } from '../relations/select.js';
import { union } from '../relations/union.js';
import type { Context, Enclosing, Role, Table } from './context.js';
import { applyLimit, readLimit } from './limit.js';
import { Entries } from './names.js';
import { findItem } from './select-list.js';
import { sortKeys } from './sorts.js';

export function planUnion(
  context: Context,
  syntax: UnionSyntax,
  role: Role,
  enclosing: Enclosing | undefined,
): Table {
  const { graph } = context;
  const tables = syntax.branches.map((branch) => context.plan(branch, 'table', enclosing));
  const [{ outputs: heads }] = tables;
  const odd = tables.findIndex(({ outputs }) => outputs.length !== heads.length);
  if (odd >= 0) {
    const reason = `each branch of this UNION must have ${heads.length} columns, not ${tables[odd].outputs.length}.`;
    throw new Refusal(reason, syntax.branches[odd].at);
  }
  const coercion = new Coercion();
  const columns = heads.map(({ at }, n) => {
    const values = tables.map(
      ({ relation, outputs }) => outputs[n].untyped ?? reference(columnOf(relation, outputs[n].id)),
    );
    return coercion.unify(values, 'UNION', at)[1];
  });
  const names = heads.map(({ name }) => name);
  const branches = tables.map((table, branch) => {
    const [relation, ids] = compute(
      graph,
      table.relation,
      columns.map((values) => values[branch]),
      names,
    );
    return { relation, ids };
  });
  const [all, ids] = union(graph, branches);
  const relation = syntax.all ? all : aggregate(graph, all, ids);
  const outputs = heads.map(({ name, at }, n) => ({ name, at, id: ids[n] }));

  const items = outputs.map((output) => ({ ...output, value: reference(columnOf(relation, output.id)) }));
  const sorted = syntax.order.map(({ value }) => {
    const item = findItem(items, value, 'ORDER BY', graph.identities);
    if (item) return item.id;
    if (value.kind === 'column' && !value.qualifier)
      throw new Entries(items).unknown('the UNION has', value.name, value.at);
    throw new Refusal("the ORDER BY of a UNION takes only its columns' names and positions.", value.at);
  });
  const order = sortKeys(syntax.order, sorted);
  return {
    relation: applyLimit(graph, relation, order, readLimit(syntax, role)),
    outputs,
    order,
    correlation: [],
  };
}
