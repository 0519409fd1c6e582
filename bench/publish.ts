import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { drawChart } from './chart.js';
import type { Results } from './results.js';

const RESULTS = 'bench/results.json';
const CHART = 'docs/benchmarks.svg';

/** Stores results, with those kept of the other suites if they are from the same machine, and draws the manual's chart. */
export function publish(fresh: Results, order: readonly string[]): void {
  const stored = existsSync(RESULTS) ? (JSON.parse(readFileSync(RESULTS, 'utf8')) as Results) : fresh;
  const sameMachine = stored.node === fresh.node && stored.cpu === fresh.cpu && stored.cores === fresh.cores;
  const known = [...fresh.suites, ...(sameMachine ? stored.suites : [])];
  const results = {
    ...fresh,
    suites: order.flatMap((name) => known.find((suite) => suite.name === name) ?? []),
  };
  const rounded = JSON.stringify(results, (_, value: unknown) =>
    typeof value === 'number' ? Number(value.toPrecision(4)) : value,
  );
  writeFileSync(RESULTS, `${rounded}\n`);
  writeFileSync(CHART, drawChart(JSON.parse(rounded) as Results));
}
