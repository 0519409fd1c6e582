import {
  changeType,
  isRun,
  sliceRun,
  type ChangeEvent,
  type EventType,
  type Place,
  type Run,
  type Signal,
} from '../../data/src/index.js';
import type { Feed, FeedCursor } from './feed.js';
import type { Log, Segment } from './log.js';
import { Replay } from './replay.js';

export interface CursorOptions {
  readonly from: 'now' | 'snapshot';
  readonly events: readonly EventType[];
  readonly backpressure: 'block' | 'drop-oldest';
  readonly bufferSize: number;
}

/**
 * - `flowing`: it reads, and if it blocks, writers wait for it.
 * - `paused`: it keeps its place for as long as the log's bounds allow, and slows no writer.
 * - `held`: the app is starting. It loses nothing, and only `maxBytes` bounds what waits for it.
 * - `closed`: it has left the feed.
 */
export type Flow = 'flowing' | 'paused' | 'held' | 'closed';

/** One subscription's place on a feed. It holds no changes of its own. */
export class Cursor implements FeedCursor, Place {
  delivered = 0;
  dropped = 0;
  segment: Segment;
  at: number;
  /** Rows from `at` to here are wanted and can be read without a second look. Whatever moves the cursor resets it. */
  stop = 0;
  /** Once the log's sequence passes this, changes are to be dropped. */
  private overrunAt = Infinity;
  private replay: Replay | undefined;
  private closedAt: number | 'snapshot' | undefined;
  private missed = 0;
  /** The last watermark among what was dropped. */
  private skippedWatermark: number | undefined;
  /** What waited when the flow last changed does not count as falling behind. */
  private sparedSequence = 0;
  private sparedBytes = 0;
  private readonly log: Log;
  private readonly wantsEveryChange: boolean;

  constructor(
    private readonly feed: Feed,
    private readonly options: CursorOptions,
    private flow: Flow,
    private readonly onMissed: (count: number) => void,
    /** Starts where this cursor stands, instead of at the log's end. Nothing may have been written before it. */
    start?: Cursor,
  ) {
    this.log = feed.log;
    this.segment = start?.segment ?? this.log.tail;
    this.at = start?.at ?? this.segment.end;
    const types = feed.changes.schema.keyed
      ? (['insert', 'update', 'delete'] as const)
      : (['insert'] as const);
    this.wantsEveryChange = types.every((type) => this.wants(type));
    if (options.from === 'snapshot') this.startSnapshot(start ? [] : feed.snapshot(), !start);
  }

  get sequence(): number {
    const { segment } = this;
    return segment.kind === 'changes' ? segment.sequence + (this.at - segment.start) : segment.sequence;
  }

  get offset(): number {
    return this.segment.offset + (this.at - this.segment.start);
  }

  get segmentNumber(): number {
    return this.segment.number;
  }

  /** Changes and snapshot rows that wait. */
  get lag(): number {
    return (this.flow === 'closed' ? 0 : this.log.sequence - this.sequence) + (this.replay?.rows ?? 0);
  }

  /** Dropped, and not yet reported. */
  get unreported(): number {
    return this.missed;
  }

  get place(): number | 'snapshot' {
    return this.replay?.place ?? this.closedAt ?? this.sequence;
  }

  /** The offset before which everything has been given out, or -1 while something outside the log is owed. */
  get passed(): number {
    return this.replay || this.missed > 0 || this.skippedWatermark !== undefined ? -1 : this.offset;
  }

  get caughtUp(): boolean {
    return this.passed === this.log.offset;
  }

  /** Whether a read is sure to give nothing. */
  get idle(): boolean {
    return this.at >= this.stop && !this.replay && (this.flow !== 'flowing' || this.caughtUp);
  }

  get progress(): number {
    return this.delivered + this.offset;
  }

  get held(): boolean {
    return this.flow === 'held';
  }

  get flowing(): boolean {
    return this.flow === 'flowing';
  }

  setFlow(flow: Flow): void {
    this.shed();
    if (!this.drops) {
      this.sparedSequence = this.log.sequence;
      this.sparedBytes = this.log.bytes;
    }
    this.flow = flow;
    this.stop = 0;
    this.feed.roomMayShrink();
  }

  /** Leaves the log. With `keep`, what was waiting can still be read. */
  close(keep: boolean): void {
    const { delivered } = this;
    const rest: (Run | Signal)[] = [];
    for (let entry; keep && (entry = this.take(Infinity));) rest.push(entry);
    this.delivered = delivered;
    this.closedAt = keep ? this.sequence : this.place;
    this.flow = 'closed';
    this.stop = 0;
    this.replay = rest.length > 0 ? new Replay(rest) : undefined;
  }

  rowRoom(): number {
    return this.drops || this.flow === 'held'
      ? Infinity
      : this.options.bufferSize - (this.log.sequence - this.sequence);
  }

  byteRoom(): number {
    return this.drops ? Infinity : this.feed.settings.maxBytes - (this.log.bytes - this.bytes);
  }

  /** Whether changes can be read from `at` to `stop` as things stand. */
  get ready(): boolean {
    return this.at < this.stop && this.log.sequence <= this.overrunAt;
  }

  /** The next event, or `undefined` if none waits. */
  next(): ChangeEvent | undefined {
    if (!this.ready) {
      const entry = this.seek(1);
      if (entry) return isRun(entry) ? this.feed.changes.at(entry, entry.start) : entry;
      if (this.at >= this.stop) return undefined;
    }
    this.delivered++;
    return this.feed.changes.live(this.segment, this.at++);
  }

  /** The next signal, or up to `max` adjacent rows. */
  take(max: number): Run | Signal | undefined {
    const entry = this.seek(max);
    if (entry || this.at >= this.stop) return entry;
    const run = sliceRun(this.segment, this.at, Math.min(this.stop, this.at + max));
    this.delivered += run.end - run.start;
    this.at = run.end;
    return run;
  }

  /** Skips, and counts as missed, the oldest changes of a cursor that may drop and is too far behind. */
  shed(): void {
    if (!this.drops) return;
    const { log } = this;
    const keepAfter = log.sequence - this.allowance;
    const keepBytesAfter = log.bytes - this.feed.settings.maxBytes;
    const overrun =
      keepAfter > Math.max(this.sequence, this.sparedSequence) ||
      keepBytesAfter > Math.max(this.bytes, this.sparedBytes);
    if (!overrun) return;
    this.stop = 0;
    for (;;) {
      const { segment } = this;
      const next = log.after(segment);
      const tooOld = next !== undefined && this.bytes < keepBytesAfter;
      if (!tooOld && this.sequence >= keepAfter) return;
      const partly = !tooOld && segment.kind === 'changes';
      this.skip(partly ? Math.min(segment.end, this.at + keepAfter - this.sequence) : segment.end);
      if (!next || this.at < segment.end) return;
      this.enter(next);
    }
  }

  private get drops(): boolean {
    return this.flow === 'paused' || (this.flow === 'flowing' && this.options.backpressure !== 'block');
  }

  private get allowance(): number {
    const { bufferSize, backpressure } = this.options;
    return backpressure === 'block' ? Math.max(bufferSize, this.feed.settings.capacity) : bufferSize;
  }

  /** The log's byte total at this place, taking a segment's rows to be of one size. */
  private get bytes(): number {
    const { start, end, bytes, bytesBefore } = this.segment;
    return this.at === end ? bytesBefore + bytes : bytesBefore + (bytes * (this.at - start)) / (end - start);
  }

  private wants(type: EventType): boolean {
    return this.options.events.includes(type);
  }

  private wantsRow(at: number): boolean {
    return this.wants(changeType(this.segment.chunk[0][at]));
  }

  private enter(segment: Segment): void {
    this.segment = segment;
    this.at = segment.start;
  }

  private skip(end: number): void {
    const { kind, timestamp } = this.segment;
    let count = 0;
    if (kind === 'watermark') {
      if (this.at < end && this.wants('watermark')) this.skippedWatermark = timestamp;
    } else if (kind === 'loaded' ? this.options.from === 'snapshot' : this.wantsEveryChange)
      count = end - this.at;
    else if (kind === 'changes') for (let at = this.at; at < end; at++) if (this.wantsRow(at)) count++;
    this.missed += count;
    this.dropped += count;
    this.at = end;
  }

  private startSnapshot(rows: readonly Run[], withWatermark: boolean): void {
    const { topic } = this.feed.changes;
    const { watermark } = this.log;
    const entries: (Run | Signal)[] = [{ type: 'reset', topic }, ...rows, { type: 'ready', topic }];
    if (withWatermark && watermark > -Infinity)
      entries.push({ type: 'watermark', topic, timestamp: watermark });
    this.startReplay(entries);
  }

  private startReplay(entries: readonly (Run | Signal)[]): void {
    const replay = new Replay(entries.filter((entry) => this.wants(isRun(entry) ? 'snapshot' : entry.type)));
    this.replay = replay.done ? undefined : replay;
  }

  /** Gives the next signal or snapshot rows. Where changes come next, it sets `stop` past them instead. */
  seek(max: number): Run | Signal | undefined {
    const { topic } = this.feed.changes;
    this.stop = 0;
    if (this.flow === 'closed' && this.replay) return this.takeReplayed(this.replay, max);
    while (this.flow === 'flowing') {
      if (this.replay) return this.takeReplayed(this.replay, max);
      this.shed();
      const { missed, skippedWatermark, segment } = this;
      if (missed > 0) {
        this.missed = 0;
        if (this.wants('lagged')) return { type: 'lagged', topic, missed };
        this.onMissed(missed);
      } else if (skippedWatermark !== undefined) {
        this.skippedWatermark = undefined;
        return { type: 'watermark', topic, timestamp: skippedWatermark };
      } else if (this.at === segment.end) {
        const next = this.log.after(segment);
        if (!next) return undefined;
        this.enter(next);
      } else if (segment.kind === 'changes') {
        if (this.findChanges()) return undefined;
      } else if (segment.kind === 'loaded') {
        this.passLoad();
      } else {
        this.at = segment.end;
        if (this.wants('watermark')) return { type: 'watermark', topic, timestamp: segment.timestamp };
      }
    }
    return undefined;
  }

  private takeReplayed(replay: Replay, max: number): Run | Signal | undefined {
    const entry = replay.take(max);
    if (replay.done) this.replay = undefined;
    if (entry && isRun(entry)) this.delivered += entry.end - entry.start;
    return entry;
  }

  private findChanges(): boolean {
    const { end } = this.segment;
    let stop = end;
    if (!this.wantsEveryChange) {
      while (this.at < end && !this.wantsRow(this.at)) this.at++;
      for (stop = this.at; stop < end && this.wantsRow(stop);) stop++;
    }
    this.stop = stop;
    this.overrunAt = this.drops ? Math.max(this.sequence, this.sparedSequence) + this.allowance : Infinity;
    return this.at < stop;
  }

  /** A silent commit concerns only those who asked for a snapshot: theirs is now out of date. */
  private passLoad(): void {
    const { segment, at } = this;
    this.at = segment.end;
    if (this.options.from !== 'snapshot') return;
    if (!this.wants('reset')) return this.startReplay([sliceRun(segment, at, segment.end, true)]);
    this.segment = this.log.tail;
    this.at = this.segment.end;
    this.startSnapshot(this.feed.snapshot(), true);
  }
}
