import { isRun, sliceRun, type Run, type Signal } from '../../data/src/index.js';

/** What a cursor gives from outside the log: a snapshot and the signals around it, or what waited at close. */
export class Replay {
  /** Rows not yet taken. */
  rows: number;
  private readonly entries: (Run | Signal)[];

  constructor(entries: readonly (Run | Signal)[]) {
    // Taken from the end, so that each page is let go once it has been read.
    this.entries = entries.toReversed();
    this.rows = entries.reduce((sum, entry) => sum + (isRun(entry) ? entry.end - entry.start : 0), 0);
  }

  get done(): boolean {
    return this.entries.length === 0;
  }

  /** The place before the next rows, if any are left. */
  get place(): number | 'snapshot' | undefined {
    const run = this.entries.findLast(isRun);
    return run && (run.ordinal === undefined ? run.sequence : 'snapshot');
  }

  take(max: number): Run | Signal | undefined {
    const entry = this.entries.pop();
    if (!entry || !isRun(entry)) return entry;
    const end = Math.min(entry.end, entry.start + max);
    this.rows -= end - entry.start;
    if (end === entry.end) return entry;
    this.entries.push(sliceRun(entry, end, entry.end));
    return sliceRun(entry, entry.start, end);
  }
}
