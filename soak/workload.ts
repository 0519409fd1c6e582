import { mix, Random } from './random.js';
import type { Entry, Event } from './topics.js';

const KEYS = 2000;
const LANES = 8;
/** Keys that leave for good at each step, and as many that are new: whatever is kept for a dead key then adds up. */
const TURNOVER = 4;
const WRITES_PER_STEP = 28;
export const EVENTS_PER_STEP = 40;

export interface Plan {
  readonly seed: number;
  readonly scale: number;
}

/** No key is in it twice. */
export interface TableStep {
  readonly rows: Entry[];
  readonly gone: { id: number }[];
}

export const range = (count: number, from = 0): number[] => Array.from({ length: count }, (_, n) => from + n);

/** What is written, as a function of the plan alone, so that each thread and process can work it out for itself. */
export class Workload {
  readonly lanes: number;
  readonly keys: number;

  constructor(readonly plan: Plan) {
    this.lanes = LANES * plan.scale;
    this.keys = KEYS * plan.scale;
  }

  /** Steps count from 1. The first fills the table. */
  step(table: string, step: number): TableStep {
    const random = new Random(this.plan.seed, table.charCodeAt(0), step);
    const first = step * TURNOVER;
    const entry = (id: number): Entry => ({
      id,
      lane: random.below(this.lanes),
      branch: Math.floor(id / 200),
      ref: id + random.below(16),
      amount: random.below(1000),
      note: `${step}é`.repeat(random.below(4)),
    });
    if (step === 1) return { rows: range(this.keys, first).map(entry), gone: [] };
    const stretch = Math.floor((this.keys - TURNOVER) / WRITES_PER_STEP);
    const changed = range(WRITES_PER_STEP).map((n) => first + n * stretch + random.below(stretch));
    const deleted = changed.splice(random.below(WRITES_PER_STEP - 1), 2);
    return {
      rows: [...changed, ...range(TURNOVER, first + this.keys - TURNOVER)].map(entry),
      gone: [...deleted, ...range(TURNOVER, first - TURNOVER)].map((id) => ({ id })),
    };
  }

  /** A stream's row with sequence `n`. Event time moves by a millisecond a row. */
  event(n: number): Event {
    const amount = (mix(this.plan.seed, n) >>> 0) % 1000;
    return { n, lane: (n - 1) % this.lanes, at: n, amount, note: `né${amount}` };
  }

  /** How many of a stream's first `n` rows are in the lane, or in any. */
  countIn(lane: number | undefined, n: number): number {
    return lane === undefined ? n : Math.ceil((n - lane) / this.lanes);
  }
}
