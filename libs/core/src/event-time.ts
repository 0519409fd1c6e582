import { latestIn, type Column, type Rows, type WatermarkSpec } from '../../data/src/index.js';
import type { Follower, Task, Topic } from '../../delivery/src/index.js';

/**
 * Moves the watermark of a source that declares one. Subscribers are told once a turn, since a signal after each of a
 * million one-row commits would cost more than the rows. Views work it out for themselves, commit by commit.
 */
export class EventTime implements Follower, Task {
  queued = false;
  /** The greatest value of the column so far. */
  latest = -Infinity;
  /** The commit time of the last row. A source that has had none has been quiet since it started. */
  writtenAt: number;
  private readonly column: Column;

  constructor(
    private readonly topic: Topic,
    readonly spec: WatermarkSpec,
  ) {
    this.column = topic.schema.column(spec.column) as Column;
    this.writtenAt = topic.startedAt;
    topic.feed.follow(this);
  }

  /** What the rows alone have made it. */
  get watermark(): number {
    return this.latest - this.spec.delay;
  }

  changed(changes: readonly Rows[], time: number): void {
    let { latest } = this;
    for (const { chunk, start, end } of changes) latest = latestIn(chunk, this.column, start, end, latest);
    if (latest > this.latest) this.topic.feed.scheduler.schedule(this);
    this.latest = latest;
    this.writtenAt = time;
  }

  watermarked(): void {}

  run(): void {
    this.topic.advanceWatermark(this.watermark);
  }
}
