import type { Cell, Chunk } from '../../../data/src/index.js';
import type { Field } from '../../../sql/src/runtime.js';

/** Unlike SQL's order, it tells apart all cells that a subscriber could: 0 from -0, and 1.0 from 1. */
function compareCells(a: Cell, b: Cell): number {
  if (Object.is(a, b)) return 0;
  if (a === null || b === null) return a === null ? -1 : 1;
  if (typeof a === 'object') return Buffer.compare(a, b as Uint8Array);
  if (a < b || Object.is(b, NaN)) return -1;
  return a === b && Object.is(a, -0) ? -1 : 1;
}

/** The places from `start` to `end`, in an order that follows from the rows' values alone. */
export function inFixedOrder(fields: readonly Field[], chunk: Chunk, start: number, end: number): number[] {
  return Array.from({ length: end - start }, (_, n) => start + n).sort((a, b) => {
    for (const { lane, nullLane } of fields) {
      const isNull = nullLane > 0 && chunk[nullLane][a] !== 0;
      if (isNull !== (nullLane > 0 && chunk[nullLane][b] !== 0)) return isNull ? -1 : 1;
      const order = isNull ? 0 : compareCells(chunk[lane][a], chunk[lane][b]);
      if (order !== 0) return order;
    }
    return 0;
  });
}
