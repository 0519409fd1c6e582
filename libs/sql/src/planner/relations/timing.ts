import type { Progress } from '../../plan/plan.js';
import type { Column, Timing } from './relation.js';

export function progressLater(progress: Progress, by: number): Progress {
  return progress.map(({ source, lag }) => ({ source, lag: lag - by }));
}

/** That of a column which holds this one's time plus some milliseconds. */
export function later(timing: Timing, by: number): Timing {
  return { ...timing, progress: progressLater(timing.progress, by) };
}

/** That of a column whose changes come from any of these. */
export function slowest(timings: readonly Timing[]): Timing {
  const lags = new Map<string, number>();
  for (const { source, lag } of timings.flatMap(({ progress }) => progress)) {
    lags.set(source, Math.max(lag, lags.get(source) ?? -Infinity));
  }
  return {
    progress: Array.from(lags, ([source, lag]) => ({ source, lag })),
    settles: timings.every(({ settles }) => settles),
    manual: [...new Set(timings.flatMap(({ manual }) => manual))],
  };
}

/** For the output of an operator that changes rows long after their time. */
export function untimed(column: Column): Column {
  return column.timing ? { ...column, timing: undefined, expiry: column.expiry && 'unknown' } : column;
}
