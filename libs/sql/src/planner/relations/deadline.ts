import type { Expression } from '../../expression.js';
import { reference } from '../expressions/tree.js';
import type { Graph } from './graph.js';
import { byId, columnOf, type Relation, type Timing } from './relation.js';
import { compute } from './select.js';
import { untimed } from './timing.js';

/** Gives the relation, and whether time has passed `value` in its rows. */
export function deadline(
  graph: Graph,
  given: Relation,
  value: Expression,
  inclusive: boolean,
  time: 'now' | Timing,
): [Relation, Expression] {
  const [input, [column]] = compute(graph, given, [value], ['#deadline']);
  const flag = graph.column({ name: '#passed', type: 'boolean', nullable: columnOf(input, column).nullable });
  // A window above must see the rows that now() takes away. Those that retention takes away it should keep.
  const columns = Array.from(input.columns.values(), (each) =>
    time === 'now' && each.timing ? { ...untimed(each), afterNow: true } : each,
  );
  const relation = graph.add({
    kind: 'deadline',
    column,
    flag: flag.id,
    inclusive,
    time,
    columns: byId([...columns, flag]),
    inputs: [input],
    key: input.key,
    appendOnly: false,
    grows: input.grows,
  });
  return [relation, reference(flag)];
}
