// Random views under random commits, against Postgres. RINGSIDE_SEEDS=500 runs that many seeds in each mode.
// RINGSIDE_SEED=7 runs that seed, or that many from it, and adds the text that Postgres was given to a failure.
import { afterAll, describe, expect, it } from '@jest/globals';
import { range } from './app.js';
import { Oracle } from './differential/oracle.js';
import { report } from './differential/report.js';
import { noCoverage, run } from './differential/run.js';
import { generate, MODES } from './differential/scenario.js';
import { shrink } from './differential/shrink.js';

const { RINGSIDE_SEED, RINGSIDE_SEEDS } = process.env;
const SEEDS = range(Number(RINGSIDE_SEEDS ?? (RINGSIDE_SEED ? 1 : 6)), Number(RINGSIDE_SEED ?? 1));
const TIMEOUT = 120_000;

const oracle = new Oracle();
afterAll(() => oracle.close());

describe.each(MODES)('views, %s,', (mode) => {
  const coverage = noCoverage();

  it.each(SEEDS)(
    'equal their queries after every commit of seed %i',
    async (seed) => {
      const scenario = generate(seed, mode);
      const failure = await run(scenario, oracle, coverage);
      if (failure) throw new Error(report(...(await shrink(scenario, failure, (less) => run(less, oracle)))));
    },
    TIMEOUT,
  );

  // One seed alone can be dull.
  if (SEEDS.length >= 5) {
    it('were mostly compared on results that had rows, and often on ones that had just changed', () => {
      expect(coverage.filled / coverage.compared).toBeGreaterThan(0.5);
      expect(coverage.changed / coverage.compared).toBeGreaterThan(0.1);
    });
  }
});
