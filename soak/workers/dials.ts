import { threadId } from 'node:worker_threads';
import type { Plan } from '../workload.js';

/** The slots of the memory that the soak shares with a source worker. It outlives the worker. */
export const Dial = {
  /** The step up to which the worker is to write. */
  goal: 0,
  /** The worker's `threadId`. */
  thread: 1,
  /** The last step or row whose write has been acknowledged. */
  written: 2,
  /** Where a worker without offsets is to go on, or -1 until the soak has found that out. */
  resumeAfter: 3,
} as const;

export interface WorkerData {
  readonly plan: Plan;
  readonly dials: Int32Array;
}

export function newDials(): Int32Array {
  return new Int32Array(new SharedArrayBuffer(4 * Object.keys(Dial).length));
}

export function announce(dials: Int32Array): void {
  Atomics.store(dials, Dial.thread, threadId);
}
