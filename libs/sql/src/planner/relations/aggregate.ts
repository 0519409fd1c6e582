import type { AggregateCall, Window } from '../../plan/plan.js';
import type { Graph } from './graph.js';
import { byId, byOrigin, columnOf, isOpenEnded, type Column, type Relation } from './relation.js';
import { later, untimed } from './timing.js';

export type WindowShape =
  | { readonly kind: 'hop'; readonly size: number; readonly slide: number }
  | { readonly kind: 'session'; readonly gap: number };

export interface Windowing extends Pick<Window, 'column' | 'emit'> {
  readonly shape: WindowShape;
  readonly start: Column;
  readonly end: Column;
}

function edgesOf(input: Relation, { shape, column, start, end }: Windowing): Column[] {
  const { timing: time, afterNow } = columnOf(input, column);
  const timing = time && { ...time, settles: true };
  // A session can begin any time before it ends.
  if (shape.kind === 'session') return [start, { ...end, timing, afterNow, toWindowEnd: 0 }];
  return [
    { ...start, timing: timing && later(timing, -shape.size), afterNow, toWindowEnd: shape.size },
    { ...end, origin: start.origin, offset: shape.size, timing, afterNow, toWindowEnd: 0 },
  ];
}

/** A group's columns keep their ids. With no calls it is DISTINCT. */
export function aggregate(
  graph: Graph,
  input: Relation,
  grouped: readonly number[],
  calls: readonly (readonly [Column, AggregateCall])[] = [],
  windowing?: Windowing,
): Relation {
  const groups = [...new Set(grouped)];
  const edges = windowing ? edgesOf(input, windowing) : [];
  const kept = groups.map((id) => columnOf(input, id));
  const expiry = windowing && columnOf(input, windowing.column).expiry;
  const window = windowing && {
    ...windowing.shape,
    column: windowing.column,
    emit: windowing.emit,
    progress: edges[1].timing?.progress,
    ...(typeof expiry === 'object' && { expiry }),
  };
  const columns = byId([
    ...(window
      ? kept.map((column) => ({ ...untimed(column), expiry: undefined, toWindowEnd: undefined }))
      : kept),
    ...edges,
    ...calls.map(([column]) => column),
  ]);
  const key = [...byOrigin(input, groups).values(), ...(windowing ? [windowing.start.id] : [])];
  return graph.add({
    kind: 'aggregate',
    groups,
    window,
    edges: edges.map(({ id }) => id),
    calls: new Map(calls.map(([{ id }, call]) => [id, call])),
    columns,
    inputs: [input],
    key,
    appendOnly: window?.emit === 'close',
    // A closed window stays in the result even when the rows that made it have gone.
    grows: isOpenEnded({ columns }, key) && (input.grows || edges[1]?.timing?.manual.length === 0),
  });
}
