import { DELETE, INSERT, type Chunk } from '../../data/src/index.js';
import { CHUNK_ROWS } from './log.js';
import type { RowOperations } from './row-operations.js';

// Never written to. They stand in for a chunk's kinds.
const INSERTS = new Uint8Array(CHUNK_ROWS).fill(INSERT);
const DELETES = new Uint8Array(CHUNK_ROWS).fill(DELETE);

/** One chunk of a keyed log, as it is seen by a filter that an update has entered or left. */
export interface Sides {
  readonly chunk: Chunk;
  /** Each update is an insert of its new row. */
  readonly entered: Chunk;
  /** Each update is a delete of its old row. */
  readonly left: Chunk;
}

export function sidesOf(operations: RowOperations, chunk: Chunk): Sides {
  return { chunk, entered: [INSERTS, ...chunk.slice(1)], left: operations.beforeView(chunk, DELETES) };
}
