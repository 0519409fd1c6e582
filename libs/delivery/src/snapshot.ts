import {
  rowsIn,
  sliceRun,
  type Chunk,
  type Layout,
  type Point,
  type Run,
  type Signal,
} from '../../data/src/index.js';
import type { Stock } from './backlog.js';
import type { Scheduler } from './scheduler.js';
import type { Selection } from './selection.js';

/** A topic's rows at one moment. Those who subscribe at that moment share it. */
export interface Snapshot {
  readonly runs: readonly Run[];
  readonly rows: number;
}

const MAX_COUNTED = 8192;

export const NO_SNAPSHOT: Snapshot = { runs: [], rows: 0 };

export function snapshotOf(runs: readonly Run[]): Snapshot {
  return { runs, rows: runs.reduce((sum, run) => sum + rowsIn(run), 0) };
}

export type RowOrder = (a: Chunk, i: number, b: Chunk, j: number) => number;

/** The same pages of a table, with their rows in order. */
export function sortRuns(runs: readonly Run[], layout: Layout, order: RowOrder): Run[] {
  const rows = runs.flatMap(({ chunk, end }) => Array.from({ length: end }, (_, at) => ({ chunk, at })));
  rows.sort((a, b) => order(a.chunk, a.at, b.chunk, b.at));
  let next = 0;
  return runs.map((run) => {
    const chunk = layout.allocate(run.end);
    for (let at = 0; at < run.end; at++, next++) layout.copy(rows[next].chunk, rows[next].at, 1, chunk, at);
    return { ...run, chunk };
  });
}

export interface SnapshotFilter {
  readonly select: (run: Run) => Selection;
  readonly onFailure: (error: unknown, rows: number) => void;
  readonly scheduler: Scheduler;
}

/** Gives a snapshot piece by piece, between the signals that open and close it. */
export class SnapshotReader implements Stock {
  readonly passed = undefined;
  readonly time = -Infinity;
  /** With a filter, only those that it has found. */
  rows: number;
  private index = 0;
  /** How many of the current run's rows, or of those selected from it, have been taken. */
  private taken = 0;
  private selected: readonly number[] | undefined;

  constructor(
    private readonly snapshot: Snapshot,
    private readonly opening: Signal[],
    private readonly closing: Signal[],
    private readonly filter: SnapshotFilter | undefined,
  ) {
    this.rows = filter ? 0 : snapshot.rows;
  }

  private get runs(): readonly Run[] {
    return this.snapshot.runs;
  }

  get done(): boolean {
    return this.index === this.runs.length && this.opening.length + this.closing.length === 0;
  }

  get point(): Point | undefined {
    if (this.opening.length > 0) return 'snapshot';
    const run = this.runs.at(this.index);
    if (!run || run.ordinal !== undefined) return run && 'snapshot';
    return run.sequence + (this.selected ? this.selected[this.taken] - run.start : this.taken);
  }

  prepare(): boolean {
    const { filter, runs } = this;
    if (this.opening.length > 0) return true;
    while (filter && !this.selected && this.index < runs.length) {
      const rows = this.selectFrom(runs[this.index], filter);
      this.rows = rows.length;
      if (rows.length > 0) this.selected = rows;
      else if (++this.index % 8 === 0 && filter.scheduler.isOverdue()) return false;
    }
    return !this.done;
  }

  take(max: number): Run | Signal {
    const run = this.runs.at(this.index);
    if (this.opening.length > 0 || !run) return (this.opening.shift() ?? this.closing.shift()) as Signal;
    const { selected, taken } = this;
    const start = selected ? selected[taken] : run.start + taken;
    let count = selected ? 1 : Math.min(max, run.end - start);
    while (selected && count < max && selected[taken + count] === start + count) count++;
    this.rows -= count;
    this.taken += count;
    if (this.taken === (selected?.length ?? rowsIn(run))) {
      this.index++;
      this.taken = 0;
      this.selected = undefined;
    }
    return sliceRun(run, start, start + count);
  }

  /** The rows that are left, at the most. With a filter, it looks at them only if they are few. */
  count(): number {
    const { filter, rows } = this;
    if (!filter) return rows;
    const unseen = this.runs.slice(this.index + (this.selected ? 1 : 0));
    const most = unseen.reduce((sum, run) => sum + rowsIn(run), 0);
    if (most > MAX_COUNTED) return rows + most;
    return unseen.reduce((sum, run) => sum + filter.select(run).rows.length, rows);
  }

  private selectFrom(run: Run, { select, onFailure }: SnapshotFilter): readonly number[] {
    const { rows, failures, error } = select(run);
    if (failures > 0) onFailure(error, failures);
    return rows;
  }
}
