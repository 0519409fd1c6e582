import type { Progress } from '../../plan/plan.js';
import { shiftOf } from '../expressions/shift.js';
import { columnOf, type Relation, type RelationOf, type Timing } from '../relations/relation.js';
import { later } from '../relations/timing.js';
import type { Liveness } from './liveness.js';

/** An operator needs a row of this input no more once `timing` has passed its time in `column`. */
export interface Horizon {
  readonly input: number;
  readonly column: number;
  readonly timing: Timing;
}

export type Horizons = ReadonlyMap<Relation, Horizon>;

/** A partition by a window's edge cannot change once that window has closed, unless retention deletes its rows. */
function ofTop({ inputs: [input], partition }: RelationOf<'top'>, followed: Progress): Horizon | undefined {
  for (const column of partition) {
    const { timing, toWindowEnd, expiry } = columnOf(input, column);
    if (!timing?.settles || toWindowEnd === undefined || expiry) continue;
    // A view is told the time only of the sources that its windows follow.
    if (timing.progress.every(({ source }) => followed.some((each) => each.source === source)))
      return { input: 0, column, timing };
  }
  return undefined;
}

/**
 * The joins between a stream and a window that alone reads them. The window would drop as late whatever they made of a
 * row whose first window has closed. They all forget it in the same step, so none is sent a retraction of it after.
 */
function belowWindow({ inputs, window }: RelationOf<'aggregate'>, liveness: Liveness): [Relation, Horizon][] {
  let [relation] = inputs;
  const time = window && columnOf(relation, window.column).timing;
  if (!time) return [];
  let { column } = window;
  let timing = later(time, window.kind === 'hop' ? -window.slide : 0);
  const found: [Relation, Horizon][] = [];
  while (!liveness.isShared(relation)) {
    if (relation.kind === 'select') {
      const value = relation.computed.get(column);
      const shift = value ? shiftOf(value) : { id: column, by: 0 };
      // Shifted times round, and two joins could then disagree on the step.
      if (!shift || (shift.by !== 0 && found.length > 0)) break;
      [relation, column, timing] = [relation.inputs[0], shift.id, later(timing, -shift.by)];
    } else if (relation.kind === 'join' && !relation.bounds) {
      const input = relation.inputs[0].columns.has(column) ? 0 : 1;
      // Whether a row of the other side is padded depends on every row of this one.
      if (relation.type === 'full' || relation.type === (input === 0 ? 'right' : 'left')) break;
      found.push([relation, { input, column, timing }]);
      relation = relation.inputs[input];
    } else break;
  }
  // The lowest join must not be sent retractions from below, which would not know what it has forgotten.
  return found.slice(0, found.findLastIndex(([join, { input }]) => join.inputs[input].appendOnly) + 1);
}

/** The joins and top Ns that can forget old rows, for what the operators around them do. */
export function horizonsOf(liveness: Liveness): Horizons {
  const aggregates = liveness.relations.filter(
    (each): each is RelationOf<'aggregate'> => each.kind === 'aggregate',
  );
  const followed = aggregates.flatMap(({ window }) => window?.progress ?? []);
  const horizons = new Map(aggregates.flatMap((aggregate) => belowWindow(aggregate, liveness)));
  for (const relation of liveness.relations) {
    const horizon = relation.kind === 'top' && ofTop(relation, followed);
    if (horizon) horizons.set(relation, horizon);
  }
  return horizons;
}
