import { DELETE, KIND_MASK, sliceRun, UPDATE, type Chunk, type Run } from '../../../data/src/index.js';
import type { Filter } from '../../../sql/src/index.js';
import type { RowOperations } from '../row-operations.js';
import { sidesOf, type Sides } from '../sides.js';

/**
 * Filters changes as they are read, where the router does so for all as they are written. It sees both sides of an
 * update, as the router does.
 */
export class Sieve {
  constructor(
    private readonly filter: Filter,
    private readonly operations: RowOperations,
    private readonly onFailure: (error: unknown, rows: number) => void,
  ) {}

  pass(runs: readonly Run[]): Run[] {
    const passed: Run[] = [];
    let sides: Sides | undefined;
    for (const run of runs) {
      const { chunk, end } = run;
      let { start } = run;
      for (let at = start; at < end; at++) {
        const kind = chunk[0][at] & KIND_MASK;
        const matches = this.test(chunk, at, kind !== DELETE);
        let crossed: Chunk | undefined;
        if (kind === UPDATE) {
          if (sides?.chunk !== chunk) sides = sidesOf(this.operations, chunk);
          if (this.test(sides.left, at, false) !== matches) crossed = matches ? sides.entered : sides.left;
        }
        if (matches && !crossed) continue;
        if (at > start) passed.push(sliceRun(run, start, at));
        start = at + 1;
        if (crossed) passed.push({ ...sliceRun(run, at, start), chunk: crossed });
      }
      if (end > start) passed.push(sliceRun(run, start, end));
    }
    return passed;
  }

  /** A row on which the filter fails does not match. That is told once, when the row is new. */
  private test(chunk: Chunk, at: number, isNew: boolean): boolean {
    try {
      return this.filter.program.test(chunk, at, this.filter.args);
    } catch (error) {
      if (isNew) this.onFailure(error, 1);
      return false;
    }
  }
}
