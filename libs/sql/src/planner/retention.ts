import { not } from '../expression.js';
import type { Progress } from '../plan/plan.js';
import { Refusal } from '../refusal.js';
import type { Table } from './clauses/context.js';
import { neverClosesAfterNow } from './clauses/windows.js';
import { shifted } from './expressions/shift.js';
import { isTrue, reference } from './expressions/tree.js';
import { deadline } from './relations/deadline.js';
import { firstExpiry } from './relations/expiry.js';
import type { Graph } from './relations/graph.js';
import { byOrigin, columnOf, type Column, type Relation } from './relations/relation.js';
import { annotate, filter } from './relations/select.js';
import { later, progressLater } from './relations/timing.js';

/** Tells the views that read this one that a row goes when `progress` reaches its `edge`. */
function expiring(graph: Graph, relation: Relation, edge: Column, progress: Progress): Relation {
  const key = byOrigin(relation, relation.key);
  return annotate(graph, relation, (column) => {
    if (column.origin === edge.origin && column.timing) {
      const own = progressLater(progress, column.offset - edge.offset);
      return { ...column, expiry: firstExpiry([column.expiry, [own]]) };
    }
    // A session is keyed by its start, which does not tell when it ends.
    const mayBeStart = column.type === 'timestamp' && key.has(column.origin) && !key.has(edge.origin);
    return column.timing || mayBeStart ? { ...column, expiry: 'unknown' } : column;
  });
}

/** Takes a window's rows out of the result once the watermark is `retention` milliseconds past its end. */
export function retain(graph: Graph, { relation, outputs }: Table, retention: number, at: number): Relation {
  const ids = [...outputs.map(({ id }) => id), ...relation.key, ...relation.columns.keys()];
  const columns = ids.map((id) => columnOf(relation, id));
  for (const edge of columns) {
    const { toWindowEnd, timing } = edge;
    if (toWindowEnd === undefined || !timing) continue;
    const expiry = shifted(reference(edge), toWindowEnd + retention);
    const [timed, passed] = deadline(graph, relation, expiry, true, later(timing, toWindowEnd));
    const kept = filter(graph, timed, [not(isTrue(passed))], timing.manual.length === 0);
    return expiring(graph, kept, edge, progressLater(timing.progress, -retention));
  }
  if (columns.some(({ toWindowEnd, afterNow }) => toWindowEnd !== undefined && afterNow))
    throw neverClosesAfterNow('retention', at);
  const needs =
    'retention needs a result of windows that a watermark closes: GROUP BY TUMBLE, HOP or SESSION.';
  throw new Refusal(`${needs} For other rows write WHERE ts > now() - INTERVAL '1 day'.`, at);
}
