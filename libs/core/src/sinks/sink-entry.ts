import type { Rows, Tag } from '../../../data/src/index.js';
import type { Follower, Room, Stall } from '../../../delivery/src/index.js';
import type { WaitStrategy } from '../../../threads/src/index.js';
import { Entry, type Surroundings } from '../entry.js';
import type { ResolvedSettings } from '../settings.js';

/**
 * A topic with the changes of another, and a log and bounds of its own. It computes nothing, so it needs no thread: it
 * takes each change as the app's thread commits it, and shares the other's rows and table.
 */
export class SinkEntry extends Entry implements Follower {
  readonly input: Entry;
  private readonly unfollow: () => void;

  constructor(
    name: string,
    input: Entry,
    settings: ResolvedSettings,
    waitStrategy: WaitStrategy | undefined,
    surroundings: Surroundings,
  ) {
    super({ ...input.topic.schema.spec, kind: 'sink', name }, settings, [input], surroundings);
    const { feed } = input.topic;
    this.input = input;
    this.topic.original = input.topic;
    this.topic.feed.upstream = feed;
    this.topic.feed.watch(() => feed.moved());
    this.unfollow = feed.follow(this);
    if (waitStrategy) input.preferences.set(this, waitStrategy);
  }

  matches(): boolean {
    return false;
  }

  changed(changes: readonly Rows[], time: number, silent: boolean, tag: Tag | undefined): void {
    for (const rows of changes) this.topic.share(rows, time, silent, tag);
  }

  watermarked(time: number): void {
    this.topic.advanceWatermark(time);
  }

  room(): Room {
    return this.topic.feed.room();
  }

  stall(): Stall | undefined {
    return this.topic.feed.stall();
  }

  override dispose(): void {
    this.unfollow();
    this.input.preferences.delete(this);
  }
}
