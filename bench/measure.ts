import { monitorEventLoopDelay, performance } from 'node:perf_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Sample } from './suite.js';

/** Adds up what arrives, and says when all of it has. */
export class Tally {
  sum = 0;
  private left = 0;
  private done = (): void => undefined;

  add(value: number, count = 1): void {
    this.sum += value;
    if ((this.left -= count) === 0) this.done();
  }

  expect(count: number): Promise<void> {
    this.sum = 0;
    this.left = count;
    return new Promise((resolve) => (this.done = resolve));
  }

  check(expected: number): void {
    if (this.left !== 0 || this.sum !== expected)
      throw new Error(`The checksum is ${this.sum}, not ${expected}.`);
  }
}

/** Gives the seconds that `work` took, and the event loop's p99 delay meanwhile. */
export async function timed(work: () => Promise<unknown>): Promise<{ seconds: number; loopP99Ms: number }> {
  const delay = monitorEventLoopDelay({ resolution: 1 });
  delay.enable();
  await sleep(3);
  const start = performance.now();
  await work();
  const seconds = (performance.now() - start) / 1000;
  await sleep(2);
  delay.disable();
  return { seconds, loopP99Ms: delay.percentile(99) / 1e6 };
}

export interface Flow {
  readonly count: number;
  readonly tally: Tally;
  readonly send: (count: number) => unknown;
  readonly checksum: (count: number) => number;
  /** How many times each item arrives. */
  readonly copies?: number;
}

/** Warms up, then gives millions of items a second, from the first send to the last arrival. */
export async function throughput({ count, tally, send, checksum, copies = 1 }: Flow): Promise<Sample> {
  const pass = (items: number): Promise<unknown> => Promise.all([tally.expect(items * copies), send(items)]);
  for (let warm = 0; warm < 2; warm++) await pass(count / 4);
  const { seconds, loopP99Ms } = await timed(() => pass(count));
  tally.check(checksum(count) * copies);
  return { value: count / seconds / 1e6, loopP99Ms };
}
