import { rowsIn, sliceRun, type Point, type Run } from '../../../data/src/index.js';
import type { Filter } from '../../../sql/src/index.js';
import type { Feed } from '../feed.js';
import type { Selection } from '../selection.js';
import type { Snapshot } from '../snapshot.js';
import type { Audience, SharedRows, SnapshotPlace } from './audience.js';
import type { Frame } from './outlet.js';
import { countRows } from './remote-cursor.js';

/** A topic's rows that pass a filter, cut into pieces of a given size. It holds no place in the log. */
export class RemoteSnapshot {
  private readonly snapshot: Snapshot;
  /** Where the changes that follow it begin. */
  readonly point: Point;
  private place: SnapshotPlace = { index: 0, at: 0 };
  begun = false;
  /** How many more rows before `place` it is to give. */
  private sought: number;
  private readonly select: ((run: Run) => Selection) | undefined;
  private selected?: { readonly run: Run; readonly rows: readonly number[] };

  constructor(
    private readonly feed: Feed,
    filter: Filter | undefined,
    sorted: boolean,
    /** It gives only the last so many rows. */
    last: number | undefined,
    private readonly onFailure: (error: unknown, rows: number) => void,
  ) {
    const { log } = feed;
    this.snapshot = feed.snapshot(filter, sorted);
    this.point = log.pointAt(log.sequence, log.offset);
    this.select = filter && feed.selector.join(filter);
    this.sought = last ?? 0;
    if (last !== undefined) this.place = { index: this.snapshot.runs.length, at: 0 };
  }

  get done(): boolean {
    return this.place.index >= this.snapshot.runs.length;
  }

  /** Works back from the end to its first row. Answers `false` if that needs another turn. */
  findStart(): boolean {
    while (this.sought > 0 && this.place.index > 0) {
      const index = this.place.index - 1;
      const run = this.snapshot.runs[index];
      const rows = this.select?.(run).rows;
      const spare = (rows?.length ?? rowsIn(run)) - this.sought;
      this.place = { index, at: spare <= 0 ? 0 : (rows?.[spare] ?? run.start + spare) };
      this.sought = Math.max(0, -spare);
      if (rows && this.feed.scheduler.isOverdue()) return false;
    }
    this.sought = 0;
    return true;
  }

  /** Its next rows as a frame, which another of the audience may have made. There may be none in this turn. */
  nextFor<F extends Frame>(audience: Audience<F>, maxBytes: number): SharedRows<F> | undefined {
    const { snapshot, place } = this;
    const kept = audience.rowsAt(snapshot, place);
    if (kept) {
      this.place = kept.end;
      return kept;
    }
    const runs = this.take(maxBytes);
    if (runs.length === 0) return undefined;
    const frame = audience.encoding.changes(runs, undefined, false);
    const made = { frame, rows: countRows(runs), end: this.place };
    audience.keepRows(snapshot, place, made);
    return made;
  }

  /** With a finite `maxBytes` it gives the event loop back in time, and so may give nothing though it is not done. */
  take(maxBytes: number): Run[] {
    const { scheduler, changes } = this.feed;
    const layout = changes.schema.rows;
    const pieces: Run[] = [];
    let { index, at } = this.place;
    for (let bytes = 0; bytes < maxBytes && index < this.snapshot.runs.length;) {
      const run = this.snapshot.runs[index];
      const rows = this.rowsOf(run);
      let n = rows ? rows.findIndex((row) => row >= at) : 0;
      at = rows ? (rows[n] ?? run.end) : Math.max(at, run.start);
      while (at < run.end && bytes < maxBytes) {
        const start = at;
        do bytes += layout.sizeOf(run.chunk, at++);
        while ((rows ? rows[++n] === at : at < run.end) && bytes < maxBytes);
        pieces.push(sliceRun(run, start, at));
        if (rows) at = rows[n] ?? run.end;
      }
      if (at < run.end) break;
      at = 0;
      index++;
      if (maxBytes < Infinity && scheduler.isOverdue()) break;
    }
    this.place = { index, at };
    return pieces;
  }

  private rowsOf(run: Run): readonly number[] | undefined {
    if (this.select && this.selected?.run !== run) {
      const { rows, failures, error } = this.select(run);
      if (failures > 0) this.onFailure(error, failures);
      this.selected = { run, rows };
    }
    return this.selected?.rows;
  }
}
