/**
 * Every counter in shared memory is a 32-bit integer that wraps. Counters are only ever compared by their
 * distance, `(a - b) | 0`, which is right while they are less than 2^31 apart.
 *
 * They start just short of the wrap, so that every run crosses it at once instead of after hours in production.
 */
export const COUNTER_ORIGIN = 2 ** 31 - 1024;

/** Words written by different threads lie this far apart: two cache lines, because CPUs fetch lines in pairs. */
export const PADDING_BYTES = 128;
export const PADDING_WORDS = PADDING_BYTES / 4;

export function assertPowerOfTwo(what: string, size: number): void {
  if (!Number.isInteger(size) || size < 1 || size > 2 ** 29 || (size & (size - 1)) !== 0) {
    throw new RangeError(`${what} must be a power of two up to 2^29, not ${size}`);
  }
}
