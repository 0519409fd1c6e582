import { sameBytes } from '../../../core/src/index.js';
import { KIND_MASK, sliceRun, UPDATE, type Chunk, type Run } from '../../../data/src/index.js';
import type { Scope } from '../scope.js';

/** Leaves out the updates that change no column of a scope, since even their timing tells of the others. */
export function visibleRuns({ topic: { schema }, columns }: Scope, runs: readonly Run[]): readonly Run[] {
  if (!schema.keyed || columns.length === schema.stored.length) return runs;
  const { width } = schema;
  const isHidden = (chunk: Chunk, at: number): boolean =>
    (chunk[0][at] & KIND_MASK) === UPDATE &&
    columns.every(({ lane, nullLane, type }) => {
      if (nullLane > 0 && (chunk[nullLane][at] || chunk[nullLane + width][at]))
        return chunk[nullLane][at] === chunk[nullLane + width][at];
      const now = chunk[lane][at];
      const before = chunk[lane + width][at];
      return type.name === 'bytes'
        ? sameBytes(now as Uint8Array, before as Uint8Array)
        : Object.is(now, before);
    });
  return runs.flatMap((run) => {
    if (run.snapshot) return run;
    const pieces: Run[] = [];
    for (let start = run.start, at = start; at <= run.end; at++) {
      if (at < run.end && !isHidden(run.chunk, at)) continue;
      if (at > start) pieces.push(sliceRun(run, start, at));
      start = at + 1;
    }
    return pieces;
  });
}

export function keysOf(runs: readonly Run[], keyAt: (chunk: Chunk, at: number) => string): string[] {
  const keys: string[] = [];
  for (const { chunk, start, end } of runs) for (let at = start; at < end; at++) keys.push(keyAt(chunk, at));
  return keys;
}
