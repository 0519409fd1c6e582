import { compile, DELETE, MAX_ROW_BYTES, type Chunk } from '../../data/src/index.js';
import { laneTypeOf, type Field, type SelectNode } from '../../sql/src/runtime.js';
import { fail } from '../../sql/src/values/failure.js';
import { Emitter } from './emitter.js';
import { isRowFailure } from './failure.js';
import type { Context, Operator } from './operator.js';
import {
  ExpressionScope,
  IDENTICAL_BINDINGS,
  identicalCode,
  lanesOf,
  moveCode,
  nullCode,
} from './row-code.js';

/** Takes rows until it has no room or one fails, and says where to go on. */
type Loop = (chunk: Chunk, start: number, end: number) => number;

const written = (lane: number): string => `out${lane}[used]`;

/** Filters and computes. */
export class Select implements Operator {
  readonly bytes = 0;
  readonly due = Infinity;
  private readonly out: Emitter;
  private readonly loop: Loop;

  constructor(node: SelectNode, context: Context) {
    this.out = new Emitter(node.fields, context.emit);
    this.loop = compileLoop(node, context, this.out);
  }

  push(_input: number, chunk: Chunk, start: number, end: number): void {
    for (let at = start; at < end; at = this.loop(chunk, at, end)) this.out.claim(2);
  }

  finish(): void {
    this.out.flush();
  }

  save(): undefined {}
}

/** Stores `value`, which is what an expression gave. */
function storeCode(field: Field, mayBeNull: boolean): string {
  const { type, lane, nullLane } = field;
  const cell =
    type === 'boolean' ? 'value ? 1 : 0' : type === 'json' ? 'JSON.stringify(value.value)' : 'value';
  let code = `${written(lane)} = ${cell};`;
  if (nullLane > 0) code += `${written(nullLane)} = 0;`;
  if (laneTypeOf(type) === 'object' && type !== 'interval') code += `rowBytes += ${written(lane)}.length;`;
  return mayBeNull && field.nullable
    ? `if (value === null) { ${nullCode(field, written)} } else { ${code} }`
    : code;
}

function compileLoop({ fields, condition, expressions }: SelectNode, context: Context, out: Emitter): Loop {
  const scope = new ExpressionScope();
  const test = condition && scope.add(condition);
  const columns = expressions.map((expression, n) => {
    if (expression.kind === 'column') return moveCode(expression, scope.cell, fields[n], written);
    const { steps, result } = scope.add(expression);
    return `${steps} { const value = ${result}; ${storeCode(fields[n], expression.nullable)} }`;
  });
  // An update of columns that are not selected ends here, before a join can multiply it.
  const cancel = `
    if (weight === 0 && used > 0 && out0[used - 1] !== 0) {
      if (${identicalCode(fields, written, (lane) => `out${lane}[used - 1]`)}) { used--; continue; }
    }`;
  const failed = (error: unknown, weight: number): void => {
    if (weight === 0 || !isRowFailure(error)) context.failed(error);
  };
  return compile(
    { ...scope.bindings, ...IDENTICAL_BINDINGS, out, failed, fail },
    `return (chunk, at, end) => {
      ${scope.setup}
      ${[0, ...lanesOf(fields)].map((lane) => `const out${lane} = out.chunk[${lane}];`).join(' ')}
      const weights = chunk[0], capacity = out.capacity;
      let used = out.used, computedBytes = 0;
      try {
        for (; at < end && used < capacity && computedBytes <= ${MAX_ROW_BYTES}; at++) {
          const weight = weights[at] & ${DELETE};
          // The last place is no place for a retraction: its addition should leave in the same chunk.
          if (weight !== 0 && used + 1 === capacity) break;
          ${test ? `${test.steps} if ((${test.result}) !== true) continue;` : ''}
          let rowBytes = 0;
          ${columns.join('\n')}
          if (rowBytes > ${MAX_ROW_BYTES}) fail('a row may hold at most 16 MiB');
          computedBytes += rowBytes;
          ${context.inputs[0].appendOnly ? '' : cancel}
          out0[used++] = weight;
        }
      } catch (error) {
        failed(error, weights[at++] & ${DELETE});
      }
      out.used = used;
      // Large values must not pile up here, where maxStateBytes does not see them.
      if (computedBytes > ${MAX_ROW_BYTES}) {
        out.flush();
        out.layout.clear(out.chunk, 0, capacity);
      }
      return at;
    };`,
  );
}
