import { setTimeout as sleep } from 'node:timers/promises';

/** Long enough for a machine that is busy with other work. */
export const PATIENCE = 30_000;

/** Waits until `pending` lists nothing, and throws what it still lists after `PATIENCE`. */
export async function untilNone(pending: () => readonly (string | undefined | false)[]): Promise<void> {
  for (const deadline = Date.now() + PATIENCE; ; await sleep(20)) {
    const left = pending().filter(Boolean);
    if (left.length === 0) return;
    if (Date.now() < deadline) continue;
    const more = left.length > 10 ? [`and ${left.length - 10} more`] : [];
    throw new Error([`After ${PATIENCE / 1000} s:`, ...left.slice(0, 10), ...more].join('\n    '));
  }
}

/** Turns a hang into an error. It outlasts `untilNone`, whose account is the better one. */
export async function inTime<T>(what: string, work: Promise<T>, scale: number): Promise<T> {
  const limit = 4 * PATIENCE * scale;
  let timer: NodeJS.Timeout | undefined;
  const late = new Promise<never>((_, reject) => {
    timer = setTimeout(() => reject(new Error(`${what} did not end in ${limit / 1000} s.`)), limit);
  });
  return Promise.race([work, late]).finally(() => clearTimeout(timer));
}
