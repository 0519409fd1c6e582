// Passes over a chunk's rows that every commit to a view pays for.
import { COMMIT_END, DELETE, type Chunk } from './chunk.js';

/** The greatest of `latest` and a column of times, among the rows that are no deletes. */
export function latestIn(
  chunk: Chunk,
  { lane, nullLane }: { readonly lane: number; readonly nullLane: number },
  start: number,
  end: number,
  latest: number,
): number {
  const kinds = chunk[0];
  const times = chunk[lane] as Float64Array;
  // Times mostly rise, so from the end few rows need a second look.
  for (let at = end - 1; at >= start; at--) {
    if (times[at] > latest && (kinds[at] & DELETE) === 0 && (nullLane === 0 || chunk[nullLane][at] === 0))
      latest = times[at];
  }
  return latest;
}

/** The row that ends the commit of row `start`, or `end` if none before that does. */
export function commitEndIn(kinds: Uint8Array, start: number, end: number): number {
  let at = start;
  while (at < end && (kinds[at] & COMMIT_END) === 0) at++;
  return at;
}
