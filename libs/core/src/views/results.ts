import { RingsideError, Tag, type Commit, type Rows } from '../../../data/src/index.js';
import { stamp, type Scheduler } from '../../../delivery/src/index.js';
import type { Journal } from './journal.js';
import type { Passage, Reading, Report } from './protocol.js';
import type { StationResults } from './runtime.js';
import type { ViewEntry } from './view-entry.js';

export function errorOf({ code, message, stack }: NonNullable<Reading['error']>, view: string): Error {
  return code ? new RingsideError(code, message, { view }) : Object.assign(new Error(message), { stack });
}

export function tagAfter(journal: Journal, { parcel, viewStarted, viewFinished }: Passage): Tag | undefined {
  const tag = journal.tagOf(parcel);
  if (!tag?.stamps) return tag;
  return new Tag(tag.text, { ...tag.stamps, viewStarted, viewFinished, viewCommitted: stamp() });
}

/** The app's end of a station: it commits what the views make to their topics. */
export class Results implements StationResults {
  /** Infinity once its thread has died. */
  done = 0;
  due = Infinity;
  /** Those whose first rows, which are all their rows, are to replace what their tables hold. */
  private rebuilding: readonly ViewEntry[];

  constructor(
    readonly views: readonly ViewEntry[],
    private fresh: readonly ViewEntry[],
    private readonly journal: Journal,
    private readonly scheduler: Scheduler,
    private readonly onProgress: () => void,
  ) {
    this.rebuilding = fresh.filter(({ started }) => started);
  }

  write({ parts, silent }: Commit<ViewEntry>, passage?: Passage): void {
    const tag = passage && tagAfter(this.journal, passage);
    const time = this.scheduler.now();
    const { rebuilding } = this;
    this.replace(parts, time);
    for (let n = 0; n < parts.length; n++) {
      const { topic: view, rows } = parts[n];
      if (!rows || view.lifecycle.state === 'error' || rebuilding.includes(view)) continue;
      if (silent) view.topic.load(rows, time);
      else view.topic.write(rows, time, tag);
    }
    for (const view of this.fresh) view.started = true;
    for (const { topic: view } of parts) view.gauges.checkSize();
  }

  report({ done, due = Infinity, readings }: Report): void {
    for (const reading of readings) {
      const view = this.views[reading.view];
      if (reading.error) view.stop(errorOf(reading.error, view.name));
      view.gauges.read(reading);
    }
    if (this.fresh.length > 0) {
      this.write({ parts: [] });
      for (const view of this.fresh) view.lifecycle.moveTo('running');
      this.fresh = [];
    }
    this.done = done;
    this.due = due;
    this.onProgress();
  }

  abandon(): void {
    this.done = this.due = Infinity;
    this.onProgress();
  }

  /** Subscribers get the difference, as one commit. An append-only view would only repeat itself, so it gives nothing. */
  private replace(parts: Commit<ViewEntry>['parts'], time: number): void {
    if (this.rebuilding.length === 0) return;
    for (const view of this.rebuilding) {
      const { topic, lifecycle } = view;
      view.outOfDate = view.stale;
      if (!topic.schema.keyed || lifecycle.state === 'error') continue;
      const all = parts.filter((part) => part.topic === view).map(({ rows }) => rows as Rows);
      const { sequence } = topic.log;
      for (const rows of [topic.deletesOfAllBut(all), ...all]) {
        if (topic.log.sequence > sequence) topic.log.markCommitEnd(false);
        topic.write(rows, time);
      }
    }
    this.rebuilding = [];
  }
}
