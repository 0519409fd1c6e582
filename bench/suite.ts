/** One run of one side. `value` is in the suite's unit; the other figures are printed beside it. */
export interface Sample {
  readonly value: number;
  readonly [figure: string]: number;
}

export interface Target {
  readonly label: string;
  /** Worked out from the median of a figure of each case. The figure is `value` unless named. */
  readonly measure: (median: (name: string, figure?: string) => number) => number;
  readonly atLeast?: number;
  readonly atMost?: number;
}

export interface Suite {
  readonly work: string;
  readonly unit: string;
  /** Each runs in a process of its own, warms up, and throws if its checksum is wrong. */
  readonly cases: Readonly<Record<string, () => Promise<Sample>>>;
  readonly targets: readonly Target[];
}

export function timesAsHigh(ours: string, baseline: string, atLeast: number): Target {
  return { label: `${ours} ÷ ${baseline}`, measure: (median) => median(ours) / median(baseline), atLeast };
}

export function timesAsLow(ours: string, baseline: string, atLeast: number, figure = 'value'): Target {
  const label = `${baseline} ÷ ${ours}${figure === 'value' ? '' : ` (${figure})`}`;
  return { label, measure: (median) => median(baseline, figure) / median(ours, figure), atLeast };
}
