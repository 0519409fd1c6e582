import { LANE_ARRAYS, fixedLane, objectLane, type Chunk, type Layout } from '../../data/src/index.js';
import { allocateDataRing, allocateNotificationRing, Slot, type DataRing } from '../../ring/src/index.js';

/**
 * The shared memory through which one thread sends commits to another. It is plain data, posted once. Each topic
 * has a slot and a data ring, and the notification ring gives all of them one order.
 */
export interface Link {
  readonly notifications: SharedArrayBuffer;
  readonly slots: SharedArrayBuffer;
  /** Wakes the writer. Links from one writer may share it, as they may share data rings. */
  readonly doorbell: SharedArrayBuffer;
  readonly topics: readonly { readonly ring: DataRing; readonly reader: number }[];
}

/** What a ref announces. */
export enum RefType {
  Rows,
  Watermark,
  /** Part of a value too large for the heap. A later cell or offset takes the parts in order. */
  Spill,
  /** A text about this commit, which came just before as spills. */
  Postscript,
}

/** The bits of a ref's mark. */
export const ENDS_COMMIT = 1;
export const SILENT = 2;

export const CELL_BYTES = 16;

// Large enough to ride out a slice of other work, small enough to stay in cache.
const RING_ROWS = 65_536;
const RING_REFS = 16_384;
const RING_BYTES = 4 * 2 ** 20;
const HEAP_BYTES = 2 ** 20;
/** The heap of a ring without text, so that a postscript seldom waits for the reader. */
const POSTSCRIPT_BYTES = 2 ** 14;

function powerOfTwo(least: number, wanted: number, most: number): number {
  return Math.max(least, Math.min(2 ** Math.ceil(Math.log2(wanted)), 2 ** Math.floor(Math.log2(most))));
}

export function allocateRing(
  layout: Layout,
  bounds: { readonly capacity: number; readonly maxBytes: number },
  maxReaders: number,
  minHeapBytes = 256,
): DataRing {
  return allocateDataRing({
    rows: powerOfTwo(4, bounds.capacity, Math.min(RING_ROWS, RING_BYTES / layout.rowBytes)),
    heapBytes: powerOfTwo(
      minHeapBytes,
      layout.objectLanes.length > 0 ? bounds.maxBytes : POSTSCRIPT_BYTES,
      HEAP_BYTES,
    ),
    laneWidths: layout.lanes.map((type) =>
      type === 'object' ? CELL_BYTES : LANE_ARRAYS[type].BYTES_PER_ELEMENT,
    ),
    maxReaders,
  });
}

export function allocateLink(
  topics: Link['topics'],
  doorbell: SharedArrayBuffer,
  notifications?: SharedArrayBuffer,
): Link {
  const rows = topics.reduce((sum, { ring }) => sum + ring.rows, 0);
  return {
    notifications: notifications ?? allocateNotificationRing(powerOfTwo(4, rows, RING_REFS)),
    slots: Slot.allocate(topics.length),
    doorbell,
    topics,
  };
}

/** A ring seen as a chunk. Its fixed lanes are the shared memory itself; its object lanes are this thread's own. */
export function windowOn(ring: DataRing, layout: Layout, objectRows: number): Chunk {
  return layout.lanes.map((type, lane) =>
    type === 'object'
      ? objectLane(objectRows)
      : fixedLane(type, ring.buffer, ring.laneOffsets[lane], ring.rows),
  ) as unknown as Chunk;
}

/** Nanoseconds on a clock that all threads share. */
export function monotonicNow(): number {
  const [seconds, nanoseconds] = process.hrtime();
  return seconds * 1e9 + nanoseconds;
}
