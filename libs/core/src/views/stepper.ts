import { commitEndIn, RingsideError, type Commit, type Part, type Rows } from '../../../data/src/index.js';
import { monotonicNow } from '../../../threads/src/index.js';
import type { Dataflow, Input, View } from '../../../views/src/index.js';
import { CLOCK, TAGGED, type Passage, type Reading, type Report } from './protocol.js';

export interface StationOutlet {
  /** Whether the topic of the view with this index has room for more changes. */
  hasRoom(view: number): boolean;
  /** Makes whole commits visible, together. The rows are borrowed. */
  write(commit: Commit<number>, passage: Passage | undefined): void;
  report(report: Report): void;
}

/** Small commits' changes are passed on together, once there are so many of either. */
const FLUSH_ROWS = 2048;
const FLUSH_STEPS = 512;

function inputOf(part: Part<string>): Input {
  const { topic, rows } = part;
  return rows
    ? { topic, chunk: rows.chunk, start: rows.start, end: rows.end }
    : { topic, watermark: part.watermark };
}

function readingOf({ stateBytes, lateRows, failedRows, lastFailure, error }: View, view: number): Reading {
  const code = error instanceof RingsideError ? error.code : undefined;
  const stopped = error && { code, message: error.message, stack: error.stack };
  return { view, stateBytes, lateRows, failedRows, lastFailure, error: stopped };
}

/**
 * Steps one station's views through its journal, on whichever thread they run. The first parcel is the seed. Any other
 * is one commit, or several of one source that `COMMIT_END` marks tell apart.
 */
export class Stepper {
  /** Until it has finished so many parcels, it goes on whether or not there is room. */
  forcedTo = 1;
  private waiting: (Commit<string> | undefined)[] = [];
  private next = 0;
  private done = 0;
  private reportedDone = 0;
  /** When it began on the parcel in hand, if that has a tag. */
  private startedAt: number | undefined = undefined;
  private readonly readings: (Reading | undefined)[] = [];

  constructor(
    private readonly dataflow: Dataflow,
    private readonly views: readonly View[],
    private readonly fresh: readonly View[],
    private now: number,
    private readonly outlet: StationOutlet,
  ) {}

  get idle(): boolean {
    return this.next === this.waiting.length;
  }

  /** Whether a subscriber of one of its views is too far behind for it to go on. */
  get blocked(): boolean {
    return this.done >= this.forcedTo && !this.views.every((view, n) => view.error || this.outlet.hasRoom(n));
  }

  offer(parcel: Commit<string>): void {
    this.waiting.push(parcel);
  }

  /** Lets the caller copy what is left of the last parcel that it offered. */
  replaceLast(replace: (parcel: Commit<string>) => Commit<string>): void {
    const last = this.waiting.length - 1;
    if (!this.idle) this.waiting[last] = replace(this.waiting[last] as Commit<string>);
  }

  /** Goes on until it is idle or blocked, or its time is up. It stops only between commits. */
  run(isOverdue?: () => boolean): void {
    while (!this.idle && !this.blocked) {
      const rest = this.take(this.waiting[this.next] as Commit<string>);
      this.waiting[this.next] = rest && this.startedAt !== undefined ? { ...rest, postscript: TAGGED } : rest;
      if (!rest) {
        this.done++;
        if (++this.next === 1024) {
          this.waiting = this.waiting.slice(this.next);
          this.next = 0;
        }
        if (this.done === 1) this.report();
      }
      if (isOverdue?.()) return;
    }
  }

  /** Tells the app how far it has come, if that is further than last time. */
  report(): void {
    const { done, readings } = this;
    if (done === this.reportedDone) return;
    this.reportedDone = done;
    const changed = this.views.flatMap((view, n) => {
      const last = readings[n];
      const same =
        last?.stateBytes === view.stateBytes &&
        last.lateRows === view.lateRows &&
        last.failedRows === view.failedRows &&
        !last.error === !view.error;
      return same ? [] : (readings[n] = readingOf(view, n));
    });
    const { due } = this.dataflow;
    this.outlet.report({ done, due: due === Infinity ? undefined : due, readings: changed });
  }

  /** Gives what is left of the parcel, if anything is. */
  private take(parcel: Commit<string>): Commit<string> | undefined {
    const { parts, silent = false } = parcel;
    this.startedAt = parcel.postscript === undefined ? undefined : monotonicNow() / 1e6;
    for (const part of parts) {
      const time = part.rows ? part.timestamp : part.topic === CLOCK ? part.watermark : undefined;
      if (time !== undefined && time > this.now) this.now = time;
    }
    if (!silent && parts.every(({ rows, topic }) => rows && topic === parts[0].topic))
      return this.takeCommits(parts);
    const inputs = parts.filter(({ topic }) => topic !== CLOCK).map(inputOf);
    if (this.done > 0) this.dataflow.step(inputs, this.now);
    else if (this.fresh.length > 0) this.dataflow.seed(this.fresh, inputs);
    this.flush(silent);
    return undefined;
  }

  private takeCommits(parts: readonly Part<string>[]): Commit<string> | undefined {
    const { dataflow, now } = this;
    /** The start of a commit that goes on in a later part. */
    let begun: Input[] | undefined;
    let steps = 0;
    for (let n = 0; n < parts.length; n++) {
      const { topic } = parts[n];
      const rows = parts[n].rows as Rows;
      const { chunk, end } = rows;
      const kinds = chunk[0];
      const input = { topic, chunk, start: rows.start, end };
      const alone = [input];
      for (let at = commitEndIn(kinds, rows.start, end); at < end; at = commitEndIn(kinds, at, end)) {
        input.end = ++at;
        dataflow.step(begun ? [...begun, input] : alone, now);
        begun = undefined;
        input.start = at;
        if (at === end || (++steps < FLUSH_STEPS && this.pending() < FLUSH_ROWS)) continue;
        this.flush(false);
        return { parts: [{ topic, rows: { ...rows, start: at } }, ...parts.slice(n + 1)] };
      }
      if (input.start < end) (begun ??= []).push({ ...input, end });
    }
    if (begun) dataflow.step(begun, now);
    this.flush(false);
    return undefined;
  }

  private pending(): number {
    let rows = 0;
    for (const view of this.views) rows += view.pending;
    return rows;
  }

  private flush(silent: boolean): void {
    const parts: Part<number>[] = [];
    this.views.forEach((view, topic) => {
      const rows = view.take();
      if (rows) parts.push({ topic, rows });
    });
    if (parts.length === 0) return;
    const { done: parcel, startedAt: viewStarted } = this;
    const passage =
      viewStarted === undefined ? undefined : { parcel, viewStarted, viewFinished: monotonicNow() / 1e6 };
    this.outlet.write({ parts, silent }, passage);
  }
}
