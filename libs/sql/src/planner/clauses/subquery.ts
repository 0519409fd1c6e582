import type { Binder } from '../../bind/bind.js';
import { compare } from '../../bind/comparisons.js';
import type { Expression } from '../../expression.js';
import { Refusal, unsupported } from '../../refusal.js';
import type { SyntaxOf } from '../../syntax.js';
import { reference } from '../expressions/tree.js';
import type { Graph } from '../relations/graph.js';
import { join } from '../relations/join.js';
import { columnOf } from '../relations/relation.js';
import { rename } from '../relations/select.js';
import type { Context, Enclosing, Table } from './context.js';
import type { Supplier } from './deferred.js';
import { Membership } from './membership.js';

export function bindSubquery(
  context: Context,
  syntax: SyntaxOf<'subquery'>,
  binder: Binder,
  scope: Enclosing,
): Expression {
  const { graph, deferrals } = context;
  const { test, at } = syntax;
  const sought = syntax.operands.map((operand) => binder.bind(operand));
  const table = context.plan(syntax.query, test, scope);
  const { relation, outputs, correlation } = table;
  const wanted = test === 'scalar' ? 1 : sought.length;
  if (test !== 'exists' && outputs.length !== wanted) {
    throw new Refusal(
      `this subquery must have ${wanted} column${wanted > 1 ? 's' : ''}, not ${outputs.length}.`,
      at,
    );
  }
  if (test === 'scalar')
    return deferrals.defer(scalar(graph, table, at), columnOf(relation, outputs[0].id).type, []);

  const pairs = sought.map((value, n) => {
    return compare(binder.coercion, '=', value, reference(columnOf(relation, outputs[n].id)), at).operands;
  });
  const supplier: Supplier = (input, operands, use) => {
    const values = pairs.map(([, offered], n) => [use.guard(operands[n]), offered] as const);
    return new Membership(graph, input, relation, at).test(values, operands.slice(pairs.length), use);
  };
  return deferrals.defer(supplier, 'boolean', [...pairs.map(([value]) => value), ...correlation]);
}

function scalar(graph: Graph, { relation, outputs: [{ id }] }: Table, at: number): Supplier {
  if (relation.key.length > 0) {
    throw unsupported(
      'a scalar subquery that may have several rows',
      at,
      'Give it an aggregate, or LIMIT 1.',
    );
  }
  // An aggregate with no groups always has its row, so the join need not allow for NULL.
  let below = relation;
  while (below.kind === 'select' && below.conjuncts.length === 0) [below] = below.inputs;
  const present =
    below.kind === 'single' || (below.kind === 'aggregate' && below.groups.length === 0 && !below.window);
  return (input) => {
    const own = graph.id();
    const joined = join(
      graph,
      present ? 'inner' : 'left',
      [input, rename(graph, relation, new Map([[id, own]]))],
      [],
    );
    return [joined, reference(columnOf(joined, own))];
  };
}
