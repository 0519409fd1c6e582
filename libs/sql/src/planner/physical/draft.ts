import { MAX_NESTING } from '../../../../data/src/index.js';
import type { Expression } from '../../expression.js';
import type { Field } from '../../plan/fields.js';
import { columnsRead, depthOf, rewrite, sizeOf } from '../expressions/tree.js';

/** How many nodes fusing two selects may compute twice. */
const MAX_REPEATED = 64;

/** A select that is not yet in the plan: the next one may fuse with it, or it may turn out to do nothing. */
export interface Draft {
  /** The node whose lanes its expressions read. */
  readonly source: number;
  readonly conjuncts: readonly Expression[];
  /** By id. */
  readonly values: ReadonlyMap<number, Expression>;
}

export function laneOf({ name, type, nullable, lane, nullLane }: Field): Expression {
  return { kind: 'column', type, nullable, operands: [], name, lane, nullLane };
}

export function valueOf({ values }: Pick<Draft, 'values'>, id: number): Expression {
  const value = values.get(id);
  if (!value) throw new Error(`The column ${id} was pruned.`);
  return value;
}

/** Turns an expression on ids into one on lanes. What a condition has shown not to be NULL is not tested again. */
export function onLanes(expression: Expression, draft: Pick<Draft, 'values'>): Expression {
  return rewrite(expression, (node) => {
    if (node.kind !== 'column') return undefined;
    const value = valueOf(draft, node.lane);
    if (node.nullable || !value.nullable) return value;
    return value.kind === 'column'
      ? { ...value, nullable: false, nullLane: 0 }
      : { ...value, nullable: false };
  });
}

/** Whether these expressions can take in the draft's, and neither repeat much work nor nest too deep. */
export function fuses(draft: Draft, expressions: readonly Expression[]): boolean {
  const seen = new Set<number>();
  let [repeated, inner] = [0, 1];
  for (const id of expressions.flatMap((expression) => columnsRead(expression))) {
    const value = valueOf(draft, id);
    if (seen.has(id)) repeated += sizeOf(value) - 1;
    else inner = Math.max(inner, depthOf(value));
    if (repeated > MAX_REPEATED) return false;
    seen.add(id);
  }
  return inner === 1 || expressions.every((expression) => inner + depthOf(expression) <= MAX_NESTING);
}
