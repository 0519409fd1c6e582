import type { ConnectOptions } from './api.js';
import { checkNames, demand } from './options.js';

export type Timer = ReturnType<typeof setTimeout>;

/** A timer that is longer than this fires at once. */
export const MAX_DELAY = 2 ** 31 - 1;

/** The wait in milliseconds after so many failures in a row, counted from 0. */
export type Backoff = (failures: number) => number;

export function backoffOf(options: ConnectOptions['backoff'] = {}): Backoff {
  checkNames('`backoff`', options, ['min', 'max']);
  const { min = Math.min(250, options.max ?? 250), max = Math.max(30_000, min) } = options;
  demand(
    typeof min === 'number' && typeof max === 'number' && min > 0 && min <= max && max <= MAX_DELAY,
    '`backoff` takes milliseconds, with 0 < min <= max.',
  );
  return (failures) => {
    // The jitter spreads out the clients that one restart has cut off together.
    const longest = Math.min(max, min * 2 ** (failures + 1));
    const shortest = Math.max(min, longest / 2);
    return shortest + Math.random() * (longest - shortest);
  };
}
