import type { RecordableHistogram } from 'node:perf_hooks';
import { COUNTER_ORIGIN, extraBytes, extraRows, Ref, type NotificationReader } from '../../ring/src/index.js';
import { ENDS_COMMIT, monotonicNow, RefType } from './link.js';

/** A ref, or several adjacent whole commits of one source taken as one. */
export class Span {
  type = RefType.Rows;
  rows = 0;
  offset = 0;
  heapEnd = 0;
  bytes = 0;
  mark = 0;
  timestamp = 0;
  /** Refs and rows of this source popped in this cycle, and the last sequence seen. */
  refs = 0;
  cycleRows = 0;
  sequence = COUNTER_ORIGIN;

  constructor(readonly source: number) {}
}

/** Knows what the refs of one notification ring point at. */
export interface NotificationDataSource {
  readonly notifications: NotificationReader;
  /** For each source id, the rows of its data ring. */
  readonly ringRows: readonly number[];
  /** Reads a span and frees it in the data ring. Gives how many rows that made visible. */
  resolve(span: Span): number;
  /** Refs have been freed in the notification ring. */
  popped(refs: number, empty: boolean): void;
  /** Forgets a commit that will never end, and gives its rows. */
  discard(): number;
}

export interface DrainLimits {
  readonly maxBatchPerSource: number;
  readonly batchBySource: boolean;
}

export interface DrainCounts {
  drained: number;
  dispatched: number;
  unresolved: number;
  readonly latency: RecordableHistogram;
}

/** Pops one notification ring, groups its refs by source, and has them resolved. */
export class Drain {
  /** Refs popped so far. */
  total = 0;
  private readonly spans: readonly Span[];
  /** The spans whose source had a ref in this cycle, up to `touchedCount`. */
  private readonly touched: Span[] = [];
  private touchedCount = 0;
  private midCommit = false;

  constructor(
    readonly source: NotificationDataSource,
    private readonly limits: DrainLimits,
    private readonly counts: DrainCounts,
  ) {
    this.spans = source.ringRows.map((_, id) => new Span(id));
  }

  /** Pops up to `max` refs. At a limit it stops, and the rest stay in the ring for the next cycle. */
  pop(max: number): number {
    const { notifications } = this.source;
    const waiting = notifications.waiting();
    if (waiting === 0) return 0;
    const available = Math.min(waiting, max);
    let popped = 0;
    while (popped < available && this.read(notifications.ref(popped++), popped === waiting));
    this.flush();
    for (let n = 0; n < this.touchedCount; n++) this.touched[n].refs = this.touched[n].cycleRows = 0;
    this.touchedCount = 0;
    notifications.advance(popped);
    this.source.popped(popped, popped === waiting);
    this.total += popped;
    this.counts.drained += popped;
    return popped;
  }

  /** Answers whether the cycle may go on. */
  private read(ref: number, newest: boolean): boolean {
    const { notifications, ringRows } = this.source;
    const { words } = notifications;
    const span = this.spans[words[ref + Ref.Source]] as Span | undefined;
    const sequence = words[ref + Ref.Sequence];
    if (span === undefined || ((sequence - span.sequence) | 0) !== 1) {
      this.counts.unresolved++;
      if (span === undefined) return true;
    }
    span.sequence = sequence;
    if (span.refs++ === 0) this.touched[this.touchedCount++] = span;
    const sentAt = notifications.sentAt(ref);
    if (sentAt !== 0) this.counts.latency.record(Math.max(1, Math.round(monotonicNow() - sentAt)));

    const type: RefType = words[ref + Ref.Type];
    const mark = words[ref + Ref.Mark];
    const offset = words[ref + Ref.Offset];
    const timestamp = notifications.timestamp(ref);
    const rows = ringRows[span.source];
    const alone =
      type !== RefType.Rows || mark !== ENDS_COMMIT || this.midCommit || !this.limits.batchBySource;
    if (alone) this.flush();
    else if (span.rows > 0 && ((offset & (rows - 1)) === 0 || timestamp !== span.timestamp))
      this.resolve(span);
    if (span.rows === 0) {
      span.type = type;
      span.mark = mark;
      span.offset = offset;
      span.timestamp = timestamp;
    }
    const extra = notifications.takeExtra(ref, newest);
    this.counts.drained += extraRows(extra);
    const added = words[ref + Ref.Rows] + extraRows(extra);
    span.rows += added;
    span.cycleRows += added;
    span.bytes += words[ref + Ref.Bytes] + extraBytes(extra);
    span.heapEnd = words[ref + Ref.HeapEnd];
    // Stopping at a quarter of the data ring frees it while the writer still has the rest to fill.
    const more = span.refs < this.limits.maxBatchPerSource && span.cycleRows * 4 < rows;
    if (alone) {
      this.midCommit = (mark & ENDS_COMMIT) === 0;
      this.resolve(span);
    }
    return more;
  }

  private flush(): void {
    for (let n = 0; n < this.touchedCount; n++) if (this.touched[n].rows > 0) this.resolve(this.touched[n]);
  }

  private resolve(span: Span): void {
    this.counts.dispatched += this.source.resolve(span);
    span.rows = span.bytes = 0;
  }
}
