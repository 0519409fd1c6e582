import { not } from '../expression.js';
import { Refusal } from '../refusal.js';
import type { Table } from './clauses/context.js';
import { shifted } from './expressions/shift.js';
import { isTrue, reference } from './expressions/tree.js';
import { deadline } from './relations/deadline.js';
import type { Graph } from './relations/graph.js';
import { columnOf, type Relation } from './relations/relation.js';
import { filter } from './relations/select.js';
import { later } from './relations/timing.js';

/** Takes a window's rows out of the result once the watermark is `retention` milliseconds past its end. */
export function retain(graph: Graph, { relation, outputs }: Table, retention: number, at: number): Relation {
  const ids = [...outputs.map(({ id }) => id), ...relation.key, ...relation.columns.keys()];
  for (const edge of ids.map((id) => columnOf(relation, id))) {
    const { toWindowEnd, timing } = edge;
    if (toWindowEnd === undefined || !timing) continue;
    const expiry = shifted(reference(edge), toWindowEnd + retention);
    const [timed, passed] = deadline(graph, relation, expiry, true, later(timing, toWindowEnd));
    return filter(graph, timed, [not(isTrue(passed))], timing.manual.length === 0);
  }
  const needs =
    'retention needs a result of windows that a watermark closes: GROUP BY TUMBLE, HOP or SESSION.';
  throw new Refusal(`${needs} For other rows write WHERE ts > now() - INTERVAL '1 day'.`, at);
}
