import {
  DELETE,
  INSERT,
  KIND_MASK,
  sliceRun,
  UPDATE,
  type Chunk,
  type Run,
} from '../../../data/src/index.js';
import type { Filter } from '../../../sql/src/index.js';
import { CHUNK_ROWS } from '../log.js';
import type { RowOperations } from '../row-operations.js';

// Never written to. They stand in for a chunk's kinds, to show an update as entering or leaving a filter.
const INSERTS = new Uint8Array(CHUNK_ROWS).fill(INSERT);
const DELETES = new Uint8Array(CHUNK_ROWS).fill(DELETE);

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
    let left: Chunk | undefined;
    let last: Chunk | undefined;
    for (const run of runs) {
      const { chunk, end } = run;
      if (chunk !== last) [last, left] = [chunk, undefined];
      let { start } = run;
      for (let at = start; at < end; at++) {
        const matches = this.test(chunk, at);
        const isUpdate = (chunk[0][at] & KIND_MASK) === UPDATE;
        const matched = isUpdate
          ? this.test((left ??= this.operations.beforeView(chunk, DELETES)), at)
          : matches;
        if (matches && matched) continue;
        if (at > start) passed.push(sliceRun(run, start, at));
        start = at + 1;
        if (matches !== matched)
          passed.push({
            ...sliceRun(run, at, start),
            chunk: matches ? [INSERTS, ...chunk.slice(1)] : (left as Chunk),
          });
      }
      if (end > start) passed.push(sliceRun(run, start, end));
    }
    return passed;
  }

  private test(chunk: Chunk, at: number): boolean {
    try {
      return this.filter.program.test(chunk, at, this.filter.args);
    } catch (error) {
      this.onFailure(error, 1);
      return false;
    }
  }
}
