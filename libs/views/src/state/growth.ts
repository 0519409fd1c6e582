import type { Chunk, Layout } from '../../../data/src/index.js';

/** The array itself if it has this index, or else a copy that is at least twice as long and ends in zeros. */
export function withRoom<T extends Int32Array | Float64Array>(array: T, index: number): T {
  return index < array.length ? array : longer(array, index);
}

function longer<T extends Int32Array | Float64Array>(array: T, index: number): T {
  const copy = new (array.constructor as new (length: number) => T)(Math.max(index + 1, 2 * array.length));
  copy.set(array);
  return copy;
}

/** For a chunk that is saved. A clone takes the lanes' whole buffer, which must not carry what the process last had there. */
export function clearedChunk(layout: Layout, rows: number): Chunk {
  const chunk = layout.allocate(rows);
  new Uint8Array(chunk[0].buffer).fill(0);
  return chunk;
}
