// Pieces of the generated code that moves and compares rows.
import { generate, type Code, type Expression, type Field } from '../../sql/src/runtime.js';
import { compareBytes } from '../../sql/src/values/bytes.js';

/** Code for the cell of one row in a lane. */
export type Cells = (lane: number) => string;

/** What `identicalCode` needs to have bound. */
export const IDENTICAL_BINDINGS = Object.freeze({ compareBytes });

/** The lanes of these fields, NULL flags included. */
export function lanesOf(fields: readonly Pick<Field, 'lane' | 'nullLane'>[]): number[] {
  return fields.flatMap(({ lane, nullLane }) => (nullLane > 0 ? [lane, nullLane] : [lane]));
}

/** Copies a column, which may become nullable on the way. */
export function moveCode(
  from: Pick<Field, 'lane' | 'nullLane'>,
  read: Cells,
  to: Field,
  write: Cells,
): string {
  const flag =
    to.nullLane > 0 ? `${write(to.nullLane)} = ${from.nullLane > 0 ? read(from.nullLane) : 0};` : '';
  return `${write(to.lane)} = ${read(from.lane)}; ${flag}`;
}

export function nullCode({ type, lane, nullLane }: Field, write: Cells): string {
  if (nullLane === 0) return `${write(lane)} = null;`;
  return `${write(lane)} = ${type === 'bigint' ? '0n' : 0}; ${write(nullLane)} = 1;`;
}

/** Whether two rows are spelled alike. That is stricter than equal: 1.0 is not 1.00, and -0 is not 0. */
export function identicalCode(fields: readonly Field[], a: Cells, b: Cells): string {
  const tests = fields.flatMap((field) =>
    lanesOf([field]).map((lane) => {
      const [x, y] = [a(lane), b(lane)];
      if (field.type === 'real' || field.type === 'double') return `Object.is(${x}, ${y})`;
      if (field.type !== 'bytes') return `${x} === ${y}`;
      return `(${x} === ${y} || (${x} !== null && ${y} !== null && compareBytes(${x}, ${y}) === 0))`;
    }),
  );
  return tests.join(' && ') || 'true';
}

/** Lets the code of many expressions share one function. Each must be used up before the steps of the next. */
export class ExpressionScope {
  readonly bindings: Record<string, unknown> = {};
  private readonly declarations = new Set<string>();
  private count = 0;

  /** Statements to run once for a chunk. */
  get setup(): string {
    return [...this.declarations].join('\n');
  }

  /** Code for a cell of row `at`, named as `generate` names it. */
  readonly cell: Cells = (lane) => {
    this.declarations.add(`const lane${lane} = chunk[${lane}];`);
    return `lane${lane}[at]`;
  };

  add(expression: Expression): Pick<Code, 'steps' | 'result'> {
    const { bindings, setup, steps, result } = generate(expression);
    const prefix = `e${this.count++}`;
    const rename = (code: string): string =>
      code.replace(/\w+/g, (word) => (Object.hasOwn(bindings, word) ? prefix + word : word));
    for (const [name, value] of Object.entries(bindings)) this.bindings[prefix + name] = value;
    for (const line of rename(setup).split('\n')) this.declarations.add(line);
    return { steps: rename(steps), result: rename(result) };
  }
}
