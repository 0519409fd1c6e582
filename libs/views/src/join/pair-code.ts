// Generated functions of a row of one side of a join, `own[i]`, and a row of the other, `other[j]`.
import { compile, type Chunk } from '../../../data/src/index.js';
import { layoutOf, type Field, type JoinNode } from '../../../sql/src/runtime.js';
import type { Emitter } from '../emitter.js';
import { isRowFailure } from '../failure.js';
import { lanesOfExpression } from '../lanes-read.js';
import type { Context } from '../operator.js';
import { ExpressionScope, moveCode, nullCode, type Cells } from '../row-code.js';
import { termOf } from '../state/key-code.js';

export type PairTest = (own: Chunk, i: number, other: Chunk, j: number, adding: boolean) => boolean;
export type PairWriter = (weight: number, own: Chunk, i: number, other: Chunk, j: number) => void;
export type RowWriter = (weight: number, own: Chunk, i: number) => void;

const written: Cells = (lane) => `to[${lane}][at]`;

/** For each field of the pair: the input's field that it comes from, and code for its cells. */
function originsOf({ inputs }: Context, side: number): { field: Field; cells: Cells; own: boolean }[] {
  return inputs.flatMap(({ fields }, input) => {
    const own = input === side;
    const cells: Cells = (lane) => (own ? `own[${lane}][i]` : `other[${lane}][j]`);
    return fields.map((field) => ({ field, cells, own }));
  });
}

/** A pair for which the condition fails does not match. */
export function compileTest(
  { pair, condition }: JoinNode,
  context: Context,
  side: number,
): PairTest | undefined {
  if (!condition) return undefined;
  const scope = new ExpressionScope();
  const { steps, result } = scope.add(condition);
  const lanes = lanesOfExpression(condition);
  // The condition reads one chunk, so the columns that it needs are put side by side in one.
  const moves = originsOf(context, side).map(({ field, cells }, n) =>
    lanes.has(pair[n].lane) ? moveCode(field, cells, pair[n], scope.cell) : '',
  );
  const failed = (error: unknown, adding: boolean): void => {
    if (adding || !isRowFailure(error)) context.failed(error);
  };
  return compile(
    { ...scope.bindings, failed, chunk: layoutOf(pair).allocate(1) },
    `return (own, i, other, j, adding) => {
      const at = 0;
      ${scope.setup}
      ${moves.join(' ')}
      try {
        ${steps}
        return (${result}) === true;
      } catch (error) {
        failed(error, adding);
        return false;
      }
    };`,
  );
}

/** A retraction claims room for two, so that the addition which follows it leaves in the same chunk. */
function compileWriter<Writer>(out: Emitter, columns: readonly string[]): Writer {
  return compile(
    { out },
    `return (weight, own, i, other, j) => {
      const at = out.claim(weight === 0 ? 1 : 2), to = out.chunk;
      to[0][at] = weight;
      ${columns.join(' ')}
      out.used = at + 1;
    };`,
  );
}

export function compilePairWriter(
  { fields }: JoinNode,
  context: Context,
  side: number,
  out: Emitter,
): PairWriter {
  return compileWriter(
    out,
    originsOf(context, side).map(({ field, cells }, n) => moveCode(field, cells, fields[n], written)),
  );
}

/** Writes a row with NULL for the other side. */
export function compilePadder({ fields }: JoinNode, context: Context, side: number, out: Emitter): RowWriter {
  return compileWriter(
    out,
    originsOf(context, side).map(({ field, cells, own }, n) =>
      own ? moveCode(field, cells, fields[n], written) : nullCode(fields[n], written),
    ),
  );
}

/** Writes a left row of a mark join. */
export function compileMarker(
  { fields }: JoinNode,
  context: Context,
  mark: boolean,
  out: Emitter,
): RowWriter {
  const left = originsOf(context, 0).filter(({ own }) => own);
  const { lane, nullLane } = fields[left.length];
  return compileWriter(out, [
    ...left.map(({ field, cells }, n) => moveCode(field, cells, fields[n], written)),
    `${written(lane)} = ${Number(mark)};`,
    nullLane > 0 ? `${written(nullLane)} = 0;` : '',
  ]);
}

/** Whether any of these columns is NULL, or `undefined` if none can be. */
export function compileHasNull(
  columns: readonly Field[],
): ((chunk: Chunk, at: number) => boolean) | undefined {
  const tests = columns.flatMap((column) => termOf(column, (lane) => `chunk[${lane}]`, 'at').isNull ?? []);
  return tests.length > 0 ? compile({}, `return (chunk, at) => ${tests.join(' || ')};`) : undefined;
}
