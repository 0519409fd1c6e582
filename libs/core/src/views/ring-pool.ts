import type { Layout } from '../../../data/src/index.js';
import { allocateNotificationRing, resetNotificationRing, type DataRing } from '../../../ring/src/index.js';
import { allocateRing } from '../../../threads/src/index.js';

/** Reports cross in the heap. */
const MIN_HEAP_BYTES = 2 ** 16;
const REFS = 2048;
const KEPT_RINGS = 16;

/**
 * Rings that no thread is using. Each change to the views rewires a circuit, and shared memory is freed only once every
 * thread that has seen it has collected its garbage, which a quiet worker may never do.
 */
export class RingPool {
  private data: { readonly shape: string; readonly ring: DataRing }[] = [];
  private notifications: SharedArrayBuffer[] = [];
  private readonly shapes = new WeakMap<DataRing, string>();

  constructor(private readonly maxReaders: number) {}

  takeData(layout: Layout, capacity: number, maxBytes: number): DataRing {
    const shape = `${layout.lanes.join()} ${capacity} ${maxBytes}`;
    const at = this.data.findLastIndex((spare) => spare.shape === shape);
    if (at >= 0) return this.data.splice(at, 1)[0].ring;
    const ring = allocateRing(layout, { capacity, maxBytes }, this.maxReaders, MIN_HEAP_BYTES);
    this.shapes.set(ring, shape);
    return ring;
  }

  takeNotifications(): SharedArrayBuffer {
    const spare = this.notifications.pop();
    return spare ? resetNotificationRing(spare) : allocateNotificationRing(REFS);
  }

  giveBack(data: readonly DataRing[], notifications: readonly SharedArrayBuffer[]): void {
    for (const ring of data) this.data.push({ shape: this.shapes.get(ring) as string, ring });
    this.notifications.push(...notifications);
  }

  trim(): void {
    this.data = this.data.slice(-KEPT_RINGS);
    this.notifications = this.notifications.slice(-KEPT_RINGS);
  }
}
