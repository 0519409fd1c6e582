import type { Sample, Suite } from './suite.js';

export interface Spread {
  readonly median: number;
  readonly min: number;
  readonly max: number;
}

export interface Verdict {
  readonly label: string;
  readonly measured: number;
  readonly atLeast?: number;
  readonly atMost?: number;
  readonly met: boolean;
}

export interface SuiteResults {
  readonly name: string;
  readonly work: string;
  readonly unit: string;
  readonly runs: number;
  /** By case, and then by figure. */
  readonly results: Readonly<Record<string, Readonly<Record<string, Spread>>>>;
  readonly targets: readonly Verdict[];
}

/** What `--json` prints. */
export interface Results {
  readonly node: string;
  readonly cpu: string;
  readonly cores: number;
  readonly suites: readonly SuiteResults[];
}

export const formatFigure = (value: number): string =>
  value.toLocaleString('en', { maximumSignificantDigits: 3 });

function spreadsOf(samples: readonly Sample[]): Record<string, Spread> {
  return Object.fromEntries(
    Object.keys(samples[0]).map((figure) => {
      const sorted = samples.map((sample) => sample[figure]).sort((a, b) => a - b);
      return [figure, { median: sorted[sorted.length >> 1], min: sorted[0], max: sorted[sorted.length - 1] }];
    }),
  );
}

/** `samples` has each case's runs. */
export function summarise(name: string, suite: Suite, samples: ReadonlyMap<string, Sample[]>): SuiteResults {
  const results = Object.fromEntries(Array.from(samples, ([each, list]) => [each, spreadsOf(list)]));
  const targets = suite.targets.map(({ label, measure, atLeast, atMost }) => {
    const measured = measure((each, figure = 'value') => results[each][figure].median);
    const met = measured >= (atLeast ?? -Infinity) && measured <= (atMost ?? Infinity);
    return { label, measured, atLeast, atMost, met };
  });
  const [{ length: runs }] = samples.values();
  return { name, work: suite.work, unit: suite.unit, runs, results, targets };
}

export function describe({ name, work, unit, results, targets }: SuiteResults): string {
  const cases = Object.entries(results).map(([each, { value, ...others }]) => {
    const figure = `${formatFigure(value.median)} ${unit} (${formatFigure(value.min)} to ${formatFigure(value.max)})`;
    const rest = Object.entries(others).map(([other, { median }]) => `${other} ${formatFigure(median)}`);
    return `  ${each.padEnd(30)}${figure.padEnd(37)} ${rest.join(', ')}`;
  });
  const verdicts = targets.map(({ label, measured, atLeast, atMost, met }) => {
    const target = atLeast === undefined ? `≤ ${atMost}` : `≥ ${atLeast}`;
    return `  ${met ? 'met   ' : 'MISSED'} ${label} = ${formatFigure(measured)}, target ${target}`;
  });
  return [`\n${name}: ${work}`, ...cases, ...verdicts].join('\n');
}
