import { randomInt } from 'node:crypto';
import { parseArgs } from 'node:util';
import type { Plan } from './workload.js';

const UNITS: Readonly<Record<string, number>> = { s: 1000, m: 60_000, h: 3_600_000 };

export interface Flags {
  readonly plan: Plan;
  /** In milliseconds. */
  readonly duration: number;
  readonly json: boolean;
}

function whole(flag: string, text: string, least: number, most: number): number {
  if (/^\d+$/.test(text) && Number(text) >= least && Number(text) <= most) return Number(text);
  throw new Error(`--${flag} takes a whole number from ${least} to ${most}, not "${text}".`);
}

export function parseFlags(args: string[]): Flags {
  const { values } = parseArgs({
    args,
    options: {
      for: { type: 'string', default: '5m' },
      scale: { type: 'string', default: '1' },
      seed: { type: 'string', default: String(randomInt(1_000_000)) },
      json: { type: 'boolean', default: false },
    },
  });
  const [, amount, unit] = /^(\d+(?:\.\d+)?)([smh])$/.exec(values.for) ?? [];
  if (!unit) throw new Error(`--for takes a time such as 30s, 20m or 1.5h, not "${values.for}".`);
  return {
    plan: { seed: whole('seed', values.seed, 0, 2 ** 31 - 1), scale: whole('scale', values.scale, 1, 100) },
    duration: Number(amount) * UNITS[unit],
    json: values.json,
  };
}
