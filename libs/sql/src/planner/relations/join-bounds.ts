import type { Expression } from '../../expression.js';
import type { JoinNode } from '../../plan/plan.js';
import { shiftOf } from '../expressions/shift.js';
import { expiryLater, firstExpiry, sharedExpiry } from './expiry.js';
import type { Column, Expiry, Relation, Timing } from './relation.js';
import { later, slowest } from './timing.js';

type Timed = Column & { readonly timing: Timing };

/** A row matches only rows of the other side whose time is at most its own plus `reach`. */
export interface TimeBound {
  readonly column: Timed;
  readonly reach: number;
}

export type TimeBounds = readonly [left: TimeBound, right: TimeBound];

/** For each origin, a column that a join may forget rows by. Those of a keyed table can change at any time. */
function clocksOf({ columns }: Relation): Map<number, Timed> {
  const clocks = new Map<number, Timed>();
  for (const column of columns.values()) {
    if (column.timing?.settles && !clocks.has(column.origin)) clocks.set(column.origin, column as Timed);
  }
  return clocks;
}

/** The first pair of times, one on each side, that the conjuncts keep within a fixed distance of each other. */
export function findBounds(
  sides: readonly Relation[],
  conjuncts: readonly Expression[],
): TimeBounds | undefined {
  const clocks = sides.map(clocksOf);
  const timeOf = (node: Expression, side: number): { clock: Timed; by: number } | undefined => {
    const shift = shiftOf(node);
    const column = shift && sides[side].columns.get(shift.id);
    const clock = column && clocks[side].get(column.origin);
    return clock && { clock, by: shift.by + column.offset - clock.offset };
  };
  const pairs = new Map<string, { column: Timed; reach: number }[]>();
  for (const node of conjuncts) {
    if (node.kind !== 'compare' || node.operator === '<>') continue;
    for (const flipped of [false, true]) {
      const [left, right] = (flipped ? node.operands.toReversed() : node.operands).map(timeOf);
      if (!left || !right) continue;
      const name = `${left.clock.id} ${right.clock.id}`;
      const pair = pairs.get(name) ?? [left, right].map(({ clock }) => ({ column: clock, reach: Infinity }));
      pairs.set(name, pair);
      const leftIsLater = node.operator.startsWith('>') !== flipped;
      if (node.operator === '=' || leftIsLater) pair[0].reach = Math.min(pair[0].reach, left.by - right.by);
      if (node.operator === '=' || !leftIsLater) pair[1].reach = Math.min(pair[1].reach, right.by - left.by);
    }
  }
  const found = [...pairs.values()].find((pair) => pair.every(({ reach }) => reach < Infinity));
  return found && [found[0], found[1]];
}

/** A join that forgot rows by time would take retention's deletes for late ones, and keep their pairs for ever. */
export function mayForget(bounds: TimeBounds): boolean {
  return bounds.every(({ column }) => !column.expiry);
}

/** When retention deletes a row, by a column of one side, now that the other side's can delete it too. */
export function expiryAfterJoin(
  column: Column,
  side: number,
  bounds: TimeBounds | undefined,
  type: JoinNode['type'],
): Expiry | undefined {
  if (!bounds || bounds[side].column.origin !== column.origin) return column.expiry;
  const [own, other] = [bounds[side], bounds[1 - side]];
  if (!other.column.expiry) return column.expiry;
  const theirs = expiryLater(other.column.expiry, column.offset - own.column.offset - own.reach);
  if (own.reach + other.reach !== 0) return 'unknown';
  // A row of an outer join outlives its match.
  return (type === 'inner' ? firstExpiry : sharedExpiry)([column.expiry, theirs]);
}

/** How far time has come in a column of one side, now that a change on the other can bring its old rows back. */
export function timingAfterJoin(
  column: Column,
  side: number,
  bounds: TimeBounds | undefined,
): Timing | undefined {
  if (!bounds || bounds[side].column.origin !== column.origin) {
    return column.timing && { ...column.timing, settles: false };
  }
  const [own, other] = [bounds[side], bounds[1 - side]];
  const timing = slowest([own.column.timing, later(other.column.timing, -own.reach)]);
  return later(timing, column.offset - own.column.offset);
}
