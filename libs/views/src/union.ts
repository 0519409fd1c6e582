import type { Chunk } from '../../data/src/index.js';
import type { Context, Emit, Operator } from './operator.js';

/** UNION ALL: it hands on whatever comes. */
export class Union implements Operator {
  readonly bytes = 0;
  readonly due = Infinity;
  private readonly emit: Emit;

  constructor(context: Context) {
    this.emit = context.emit;
  }

  push(_input: number, chunk: Chunk, start: number, end: number): void {
    this.emit(chunk, start, end);
  }

  finish(): void {}

  save(): undefined {}
}
