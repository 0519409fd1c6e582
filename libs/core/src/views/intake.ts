import { RingsideError, type Rows, type Tag } from '../../../data/src/index.js';
import type { Follower, Room, Segment, Stall } from '../../../delivery/src/index.js';
import type { SourceEntry } from '../source-entry.js';
import type { LocalSequencer } from '../write/local.js';
import type { Backlog, Journal } from './journal.js';
import type { ViewEntry } from './view-entry.js';

/** Records one source's commits in a journal, and gives its writers the room that the views leave. */
export class Intake implements Follower {
  protected readonly backlog: Backlog;

  constructor(
    protected readonly source: SourceEntry,
    protected readonly journal: Journal,
    protected readonly sequencer: LocalSequencer,
    protected readonly views: readonly ViewEntry[],
  ) {
    this.backlog = journal.backlogOf(source.name);
  }

  changed(changes: readonly Rows[], time: number, silent: boolean, tag: Tag | undefined): void {
    this.journal.addChanges(this.source.name, changes, time, silent, this.sequencer.transaction, tag);
  }

  watermarked(time: number, tag: Tag | undefined): void {
    const { name, eventTime } = this.source;
    if (time > (eventTime?.watermark ?? -Infinity))
      this.journal.addWatermark(name, time, this.sequencer.transaction, tag);
  }

  /** The views have finished some of the journal. */
  progressed(): void {
    this.source.topic.feed.moved();
  }

  room(): Room {
    const { capacity, maxBytes } = this.source.settings;
    let { rows, bytes } = this.backlog;
    // What a view has made beyond its subscribers' room counts too, or having it hurry would make room out of nothing.
    for (const { topic } of this.views) {
      if (topic.feed.hasRoom()) continue;
      const over = topic.feed.room();
      rows = Math.max(rows, this.backlog.rows - over.rows);
      bytes = Math.max(bytes, this.backlog.bytes - over.bytes);
    }
    return { rows: capacity - rows, bytes: maxBytes - bytes };
  }

  stall(): Stall | undefined {
    const { rows, bytes } = this.room();
    return rows > 0 && bytes > 0 ? undefined : stallOf(this.views);
  }

  /** Records all that the source's log has held since the app began. */
  replay(): void {
    const { journal, source } = this;
    const { tags } = source.topic.feed;
    let changes: Rows[] = [];
    let tag: Tag | undefined;
    const record = (timestamp: number): void => {
      if (changes.length > 0) journal.addChanges(source.name, changes, timestamp, false, 0, tag);
      changes = [];
    };
    for (let segment: Segment | undefined = source.topic.log.head; segment; segment = segment.next) {
      const { kind, chunk, start, end, bytes, timestamp, next } = segment;
      if (kind === 'watermark') journal.addWatermark(source.name, timestamp, 0);
      for (let at = start; kind !== 'watermark' && at < end;) {
        const sequence = segment.sequence + (at - start);
        const to = Math.min(end, at + (tags?.alikeAfter(sequence) ?? Infinity));
        const own = tags?.find(sequence + 1);
        if (own !== tag) record(timestamp);
        tag = own;
        changes.push({
          chunk,
          start: at,
          end: to,
          bytes: Math.ceil((bytes * (to - at)) / (end - start)),
          borrowed: false,
        });
        at = to;
      }
      // One commit may lie in several segments, but they have one time.
      if (next?.kind !== kind || next.timestamp !== timestamp) record(timestamp);
    }
  }
}

/** The subscriber for which these views wait, if there is one. */
export function stallOf(views: readonly ViewEntry[]): Stall | undefined {
  return views.map(({ topic }) => topic.feed.stall()).find((stall) => stall);
}

/** What the sources of one circuit agree on, so that a transaction is taken or skipped whole. */
export interface Shedding {
  transaction: number;
  skips: boolean;
  /** A keyed source's change has been skipped, so nothing more is of use until the views start again. */
  awaitsRebuild: boolean;
  /** Has the views start again from their inputs' current rows. */
  readonly rebuild: () => void;
}

/** For views that never slow their sources. `capacity` changes behind, they skip commits or stop. */
export class SheddingIntake extends Intake {
  /** The last watermark that was skipped. Windows still have to close. */
  private owedWatermark: number | undefined;

  constructor(
    source: SourceEntry,
    journal: Journal,
    sequencer: LocalSequencer,
    views: readonly ViewEntry[],
    private readonly shedding: Shedding,
  ) {
    super(source, journal, sequencer, views);
  }

  override changed(changes: readonly Rows[], time: number, silent: boolean, tag: Tag | undefined): void {
    if (!this.skips()) return super.changed(changes, time, silent, tag);
    const count = changes.reduce((sum, { start, end }) => sum + end - start, 0);
    const family = this.source.family();
    for (const view of this.views) {
      if (view.lifecycle.ended) continue;
      if (view.draft.backpressure === 'detach') view.stop(this.detached(view));
      // Without the change that it skips, a later one of the same key would corrupt its state.
      else if (this.source.topic.schema.keyed) view.outOfDate = true;
      else if (family.includes(view)) view.lostRows = true;
      if (!view.lifecycle.ended && family.includes(view)) view.gauges.miss(count);
    }
    this.shedding.awaitsRebuild ||= this.source.topic.schema.keyed;
    if (this.journal.done === this.journal.added) this.progressed();
  }

  override watermarked(time: number, tag: Tag | undefined): void {
    if (this.skips()) this.owedWatermark = time;
    else super.watermarked(time, tag);
  }

  override progressed(): void {
    const { journal, shedding, owedWatermark } = this;
    if (shedding.awaitsRebuild) return journal.done === journal.added ? shedding.rebuild() : undefined;
    if (owedWatermark === undefined || this.behind) return;
    this.owedWatermark = undefined;
    journal.addWatermark(this.source.name, owedWatermark, 0);
  }

  override room(): Room {
    return { rows: Infinity, bytes: Infinity };
  }

  private get behind(): boolean {
    const { rows, bytes } = this.backlog;
    return this.views.some(({ settings }) => rows >= settings.capacity || bytes >= settings.maxBytes);
  }

  private skips(): boolean {
    const { shedding } = this;
    const { transaction } = this.sequencer;
    if (transaction === 0 || transaction !== shedding.transaction)
      shedding.skips = shedding.awaitsRebuild || this.behind;
    shedding.transaction = transaction;
    return shedding.skips;
  }

  private detached({ name, settings }: ViewEntry): Error {
    const message = `It fell more than ${settings.capacity} changes or ${settings.maxBytes} bytes behind "${this.source.name}", and was detached.`;
    return new RingsideError('DISCONNECTED', message, { view: name });
  }
}
