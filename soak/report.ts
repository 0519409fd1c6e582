import { formatUsage, MIN_SAMPLES } from './checks/memory.js';
import type { Outcome } from './run.js';

export function report(outcome: Outcome): string {
  const { seed, scale, seconds, rounds, keys, subscribers, counts, memory, problems } = outcome;
  const number = (value: number): string => value.toLocaleString('en');
  const row = (label: string, cells: readonly string[]): string =>
    `  ${label.padEnd(34)}${cells.map((cell) => cell.padStart(13)).join('')}`;
  return [
    `Seed ${seed}, scale ${scale}: ${number(keys)} keys a table and ${number(subscribers)} subscribers in the app`,
    `${number(rounds)} rounds in ${seconds.toFixed(0)} s`,
    '',
    ...Object.entries(counts).map(([name, count]) => row(name, [number(count)])),
    '',
    row('median by quarter', ['warm-up', 'second', 'third', 'last', 'growth', 'allowed']),
    ...Object.entries(memory).flatMap(([name, trends]) =>
      trends.map(({ measure, quarters, growth, allowed }) =>
        row(
          `${name}: ${measure}`,
          [...quarters, growth, allowed].map((value) => formatUsage(measure, value)),
        ),
      ),
    ),
    '',
    ...(outcome.memoryJudged ? [] : [`Memory was not judged: that takes ${MIN_SAMPLES} rounds.`]),
    problems.length === 0 ? 'Passed.' : 'FAILED:',
    ...problems.map((problem) => `  ${problem}`),
  ].join('\n');
}
