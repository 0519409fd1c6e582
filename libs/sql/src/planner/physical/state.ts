import type { PlanNode } from '../../plan/plan.js';
import { columnOf, isOpenEnded, type Relation, type RelationOf, type Timing } from '../relations/relation.js';
import type { Horizon, Horizons } from './horizons.js';

/** What an operator keeps between commits. */
export interface State {
  readonly holds: string;
  /** What frees it, or why nothing does. */
  readonly fate: string;
  readonly unbounded: boolean;
}

const FOLLOWS = { fate: 'bounded by the rows of its input', unbounded: false };
const FIXED = { fate: 'bounded', unbounded: false };
const WINDOW_COLUMN = 'a window column frees nothing here, so it can grow without bound';

function grows(hint = ''): Omit<State, 'holds'> {
  return { fate: `it can grow without bound${hint}`, unbounded: true };
}

function freed(
  when: string,
  timings: readonly (Timing | undefined)[],
  growing: boolean,
): Omit<State, 'holds'> {
  const manual = [...new Set(timings.flatMap((timing) => timing?.manual ?? []))];
  if (manual.length === 0) return { fate: `freed ${when}`, unbounded: false };
  return {
    fate: `freed ${when}, which only advanceWatermark() on ${manual.join(' and ')} brings about`,
    unbounded: growing,
  };
}

function byColumns(input: Relation, ids: readonly number[]): Omit<State, 'holds'> {
  if (!input.grows) return FOLLOWS;
  const windowed = ids.some((id) => columnOf(input, id).toWindowEnd !== undefined);
  return windowed ? { fate: WINDOW_COLUMN, unbounded: true } : grows();
}

function ofAggregate({ inputs: [input], groups, window }: RelationOf<'aggregate'>, node: PlanNode): State {
  const calls = node.kind === 'aggregate' ? node.calls : [];
  // To undo a min, or to tell a value from those before it, it takes the values themselves.
  const values = calls.some(
    ({ name, distinct }) => distinct || (!input.appendOnly && /^(min|max|first|last)/.test(name)),
  );
  const unit = window ? 'each open window' : groups.length > 0 ? 'each group' : 'one row';
  const holds = values ? `${unit} and its values` : unit;
  if (window?.progress)
    return { holds, ...freed('as windows close', [columnOf(input, window.column).timing], input.grows) };
  if (window) return { holds, ...(input.grows ? grows(', as no watermark closes its windows') : FOLLOWS) };
  return { holds, ...(isOpenEnded(input, groups) || values ? byColumns(input, groups) : FIXED) };
}

function ofJoin({ inputs, bounds }: RelationOf<'join'>, horizon: Horizon | undefined): State {
  const holds = 'the rows of both sides';
  const [left, right] = inputs.map((input) => input.grows);
  if (bounds) {
    const timings = bounds.map(({ column }, side) => columnOf(inputs[side], column).timing);
    return { holds, ...freed('as the watermarks pass them', timings, left || right) };
  }
  if (horizon) {
    const [own, other] = horizon.input === 0 ? ['left', 'right'] : ['right', 'left'];
    const { fate, unbounded } = freed(`on the ${own} side as windows close`, [horizon.timing], true);
    if (!inputs[1 - horizon.input].grows) return { holds, fate, unbounded };
    const rest = grows(` on the ${other} side`);
    return { holds, ...rest, fate: `${fate}, but ${rest.fate}` };
  }
  if (!left && !right) return { holds, fate: 'bounded by the rows of its inputs', unbounded: false };
  const side = left && right ? 'both sides' : `the ${left ? 'left' : 'right'} side`;
  const retained = inputs.some(({ columns }) => [...columns.values()].some(({ expiry }) => expiry));
  const reason = retained ? 'a join to a view with retention forgets no rows' : 'no condition bounds time';
  return { holds, ...grows(` on ${side}, as ${reason}`) };
}

function ofTop(
  { inputs: [input], partition, offset, limit }: RelationOf<'top'>,
  horizon: Horizon | undefined,
): State {
  const closing = horizon && freed('as windows close', [horizon.timing], input.grows);
  if (!input.appendOnly || limit === Infinity)
    return { holds: 'every row of its input', ...(closing ?? byColumns(input, partition)) };
  const holds = `its first ${offset + limit}${partition.length > 0 ? ' of each partition' : ''}`;
  return { holds, ...(closing ?? (isOpenEnded(input, partition) ? byColumns(input, partition) : FIXED)) };
}

export function stateOf(relation: Relation, node: PlanNode, horizons: Horizons): State | undefined {
  if (node.kind === 'select') return undefined;
  switch (relation.kind) {
    case 'aggregate':
      return ofAggregate(relation, node);
    case 'join':
      return ofJoin(relation, horizons.get(relation));
    case 'top':
      return ofTop(relation, horizons.get(relation));
    case 'deadline': {
      const timings = relation.time === 'now' ? [] : [relation.time];
      return { holds: 'the rows whose time is to come', ...freed('as it comes', timings, relation.grows) };
    }
    default:
      return undefined;
  }
}

export function stateOfResult(result: Relation, keyed: boolean): State {
  if (!keyed) return { holds: 'a log of its latest rows', ...FIXED };
  const holds = 'a table of its rows';
  if (!result.grows) return { holds, ...(result.key.length > 0 ? FOLLOWS : FIXED) };
  const windowed = [...result.columns.values()].some(
    ({ toWindowEnd, timing }) => toWindowEnd !== undefined && timing,
  );
  return { holds, ...grows(windowed ? ' unless the view has a retention' : '') };
}
