import { DELETE, INSERT, UPDATE, type EventType } from '../../data/src/index.js';

/** A set of the bits below. */
export type Interest = number;

/** The bit of a change is `1 << kind`. */
export const EVENT_BITS: Readonly<Record<EventType, Interest>> = {
  insert: 1 << INSERT,
  update: 1 << UPDATE,
  delete: 1 << DELETE,
  watermark: 8,
  snapshot: 16,
  lagged: 32,
  reset: 64,
  ready: 128,
};

export const CHANGES = EVENT_BITS.insert | EVENT_BITS.update | EVENT_BITS.delete;
/** A silent commit's rows, as snapshot rows. */
export const LOADED_ROWS = 256;
/** A reset and a new snapshot after a silent commit. */
export const RELOADS = 512;
/** It starts from a position, which may be that of a conflated change. */
export const RESUMES = 1024;
/** The bits that decide what a feed carries. */
export const CARRIED = CHANGES | EVENT_BITS.watermark | LOADED_ROWS | RELOADS;
