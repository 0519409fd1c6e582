import { latestIn, type Chunk } from '../../data/src/index.js';
import type { Progress, TopicShape } from '../../sql/src/runtime.js';
import type { Time } from './operator.js';

/** How far a source has come. A `Dataflow` moves it in place, if one of its views follows it. */
export interface SourceTime {
  name: string;
  shape: TopicShape;
  /** -Infinity at first. */
  watermark: number;
  /** `latest` is the greatest value of the column so far, or -Infinity. */
  eventTime?: { column: number; delay: number; idleTimeout?: number; latest: number };
  /** The `now` of its last row, or of its start. */
  writtenAt: number;
}

/** Moves a source's time for these changes. It says whether `Time` may now answer otherwise. */
export function noteRows(source: SourceTime, chunk: Chunk, start: number, end: number, now: number): boolean {
  const { eventTime } = source;
  source.writtenAt = now;
  if (!eventTime) return false;
  const latest = latestIn(chunk, source.shape.fields[eventTime.column], start, end, eventTime.latest);
  eventTime.latest = latest;
  return noteWatermark(source, latest - eventTime.delay) || eventTime.idleTimeout !== undefined;
}

/** Says whether the watermark has moved. */
export function noteWatermark(source: SourceTime, watermark: number): boolean {
  const moves = watermark > source.watermark;
  if (moves) source.watermark = watermark;
  return moves;
}

type Times = Omit<SourceTime, 'name' | 'shape'>;

/** The `now` from which a source is idle. */
function idleFrom({ eventTime, writtenAt }: Times): number {
  return eventTime?.idleTimeout === undefined ? Infinity : writtenAt + eventTime.idleTimeout;
}

function presumedAt(source: Times, now: number): number {
  const { watermark, eventTime, writtenAt } = source;
  if (!eventTime || now < idleFrom(source)) return watermark;
  return Math.max(watermark, Math.max(now, eventTime.latest + (now - writtenAt)) - eventTime.delay);
}

/** The first whole millisecond at which the presumed watermark less `lag` reaches `time`. */
function whenReached(source: Times, lag: number, time: number): number {
  const { watermark, eventTime, writtenAt } = source;
  if (watermark - lag >= time) return -Infinity;
  const idle = idleFrom(source);
  if (!eventTime || idle === Infinity) return Infinity;
  const byClock = time + lag + eventTime.delay;
  const now = Math.ceil(Math.max(idle, Math.min(byClock, byClock - eventTime.latest + writtenAt)));
  // Sums of fractions round, and a step that came too early would be asked for again and again.
  return presumedAt(source, now) - lag >= time ? now : now + 1;
}

/** One view's time. Its operators keep their readers, while the view passes from one `Dataflow` to the next. */
export class ViewTime implements Time {
  private clock: { readonly now: number } = { now: -Infinity };
  private readonly followed = new Map<string, { source: Times }>();

  /** `sources` are all that the view's plan has a `Progress` of. */
  constructor(readonly sources: readonly string[]) {
    for (const name of sources) {
      this.followed.set(name, { source: { watermark: -Infinity, writtenAt: -Infinity } });
    }
  }

  get now(): number {
    return this.clock.now;
  }

  attach(clock: { readonly now: number }, find: (name: string) => SourceTime): void {
    this.clock = clock;
    for (const [name, entry] of this.followed) entry.source = find(name);
  }

  watermark(progress: Progress): () => number {
    return this.least(progress, (source) => source.watermark);
  }

  presumed(progress: Progress): () => number {
    return this.least(progress, (source) => presumedAt(source, this.now));
  }

  whenPresumed(progress: Progress, time: number): number {
    let now = this.now;
    for (const { source, lag } of progress)
      now = Math.max(now, whenReached(this.entry(source).source, lag, time));
    return now;
  }

  private entry(name: string): { source: Times } {
    return this.followed.get(name) as { source: Times };
  }

  private least(progress: Progress, read: (source: Times) => number): () => number {
    const terms = progress.map(({ source, lag }) => ({ entry: this.entry(source), lag }));
    return () => {
      let least = Infinity;
      for (const { entry, lag } of terms) least = Math.min(least, read(entry.source) - lag);
      return least;
    };
  }
}
