import { setImmediate as turn } from 'node:timers/promises';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';

const MIB = 2 ** 20;
const MAX_SAMPLES = 256;
/** With fewer, a quarter is shorter than the time in which a filter's log fills and is trimmed. */
export const MIN_SAMPLES = 60;

/** A measure may grow by `plus`, and by `share` of what it was. */
const TOLERANCES = {
  heap: { plus: 2 * MIB, share: 0.03 },
  /** Buffers and typed arrays. */
  external: { plus: 2 * MIB, share: 0.05 },
  /** The only one that includes the worker threads and shared memory. */
  rss: { plus: 48 * MIB, share: 0.1 },
  /** Sockets, timers and ports that keep the process alive. */
  handles: { plus: 4, share: 0.05 },
};

type Measure = keyof typeof TOLERANCES;
const MEASURES = Object.keys(TOLERANCES) as Measure[];
export type Usage = Readonly<Record<Measure, number>>;

export interface Trend {
  readonly measure: Measure;
  /** The median of each quarter of the run. The first is the warm-up. */
  readonly quarters: readonly number[];
  /** From the second quarter to the last. */
  readonly growth: number;
  readonly allowed: number;
}

let collect: (() => void) | undefined;

export async function measureUsage(): Promise<Usage> {
  if (!collect) {
    setFlagsFromString('--expose-gc');
    collect = runInNewContext('gc') as () => void;
  }
  // Buffers are freed after the collection that finds them dead.
  collect();
  await turn();
  collect();
  const { heapUsed, external, rss } = process.memoryUsage();
  return { heap: heapUsed, external, rss, handles: process.getActiveResourcesInfo().length };
}

export function formatUsage(measure: Measure, value: number): string {
  return measure === 'handles' ? value.toFixed(0) : `${(value / MIB).toFixed(1)} MiB`;
}

export function describeUsage(usage: Usage): string {
  return MEASURES.map((measure) => `${measure} ${formatUsage(measure, usage[measure])}`).join(', ');
}

/** One process's usage through a run. It keeps evenly spaced samples, and thins them as the run goes on. */
export class MemoryHistory {
  private samples: Usage[] = [];
  private offered = 0;
  private stride = 1;

  add(usage: Usage): void {
    if (this.offered++ % this.stride !== 0) return;
    if (this.samples.push(usage) < MAX_SAMPLES) return;
    this.samples = this.samples.filter((_, n) => n % 2 === 0);
    this.stride *= 2;
  }

  trends(): Trend[] {
    const { samples } = this;
    if (samples.length < 4) return [];
    return MEASURES.map((measure) => {
      const quarters = [0, 1, 2, 3].map((quarter) => {
        const part = samples.slice((samples.length * quarter) / 4, (samples.length * (quarter + 1)) / 4);
        return part.map((usage) => usage[measure]).sort((a, b) => a - b)[part.length >> 1];
      });
      const { plus, share } = TOLERANCES[measure];
      return { measure, quarters, growth: quarters[3] - quarters[1], allowed: plus + share * quarters[1] };
    });
  }

  problems(): string[] {
    if (this.offered < MIN_SAMPLES) return [];
    return this.trends()
      .filter(({ growth, allowed }) => growth > allowed)
      .map(({ measure, growth, allowed }) => {
        return `${measure} grew by ${formatUsage(measure, growth)}, and ${formatUsage(measure, allowed)} is allowed`;
      });
  }
}
