import type { Chunk } from '../../data/src/index.js';
import { ChangeReader } from './change-reader.js';
import { inputStopped } from './failure.js';
import { noteRows, noteWatermark, type SourceTime } from './source-time.js';
import { SlotHeap } from './state/slot-heap.js';
import type { View } from './view.js';

/** Rows are lent for the call, and lie in the layout of the topic's changes. */
export type Input =
  { topic: string; chunk: Chunk; start: number; end: number } | { topic: string; watermark: number };

/** Few enough to stay in cache from one view to the next, and to check maxStateBytes often. */
const RUN_ROWS = 2048;

/** A source or a view, and whom it concerns. Views go by their place in the dataflow. */
class Topic {
  /** `input` is the topic's place in the inputs of the view's plan. */
  readonly readers: { readonly place: number; readonly input: number }[] = [];
  /** The views that follow its watermark. */
  readonly watchers: number[] = [];
  source: SourceTime | undefined = undefined;
  changes: ChangeReader | undefined = undefined;
}

/** Steps views that share a thread. A step visits only those that it concerns, each after the views that it reads. */
export class Dataflow {
  private readonly clock: { now: number };
  private readonly topics = new Map<string, Topic>();
  /** A bit for each view that has yet to finish this step. */
  private readonly awake: Int32Array;
  private readonly dues = new SlotHeap();
  /** While seeding, the only views that take rows. */
  private seeded: ReadonlySet<View> | undefined = undefined;

  /** `views` are in dependency order. `sources` has every source that they scan or follow. Those that they follow are moved in place. */
  constructor(
    private readonly views: readonly View[],
    sources: readonly SourceTime[],
    now: number,
  ) {
    this.clock = { now };
    this.awake = new Int32Array(Math.ceil(views.length / 32));
    for (const source of sources) this.topic(source.name).source = source;
    views.forEach((view, place) => {
      view.inputs.forEach((name, input) => this.topic(name).readers.push({ place, input }));
      for (const name of view.time.sources) this.topic(name).watchers.push(place);
    });
    const numbered = new Set<string>();
    for (const view of views.toReversed())
      for (const name of view.inputs)
        if (view.numbersRowsOf(name) || (view.isAppendOnly && numbered.has(view.name))) numbered.add(name);
    views.forEach((view, place) => {
      const topic = this.topic(view.name);
      view.time.attach(this.clock, (name) => this.source(name));
      view.attach(
        (name) => !this.topic(name).source,
        topic.readers.length > 0 ? (chunk, start, end) => this.deliver(topic, chunk, start, end) : undefined,
        numbered.has(view.name),
      );
      this.review(place);
    });
  }

  /** The `now` at which an empty step is needed, or Infinity. */
  get due(): number {
    return Math.max(this.clock.now, Math.ceil(this.dues.firstTime));
  }

  /** The first step of the `fresh` views alone. `inputs` insert the current rows of keyed sources and older views. */
  seed(fresh: readonly View[], inputs: readonly Input[]): void {
    const all = new Set(fresh);
    this.views.forEach((view, place) => all.has(view) && this.wake(place));
    this.seeded = new Set(fresh.filter((view) => view.bootstrap));
    for (const input of inputs) {
      if ('chunk' in input) this.deliver(this.topic(input.topic), input.chunk, input.start, input.end);
    }
    this.finish();
    this.seeded = undefined;
  }

  /** One commit to sources. With no inputs only the clock moves, and it never moves back. */
  step(inputs: readonly Input[], now: number): void {
    const { clock, dues, topics } = this;
    if (now > clock.now) clock.now = now;
    // Time moves first, so that it stands still while rows flow.
    for (const input of inputs) {
      const topic = topics.get(input.topic);
      if (!topic?.source || topic.watchers.length === 0) continue;
      const moved =
        'chunk' in input
          ? input.start < input.end && noteRows(topic.source, input.chunk, input.start, input.end, clock.now)
          : noteWatermark(topic.source, input.watermark);
      if (moved) for (const place of topic.watchers) this.wake(place);
    }
    while (dues.firstTime <= clock.now) {
      this.wake(dues.firstSlot);
      dues.remove(dues.firstSlot);
    }
    for (const input of inputs) {
      const topic = topics.get(input.topic);
      if (!topic?.source || topic.readers.length === 0 || !('chunk' in input)) continue;
      if (!topic.source.shape.key) this.deliver(topic, input.chunk, input.start, input.end);
      else (topic.changes ?? this.readChanges(topic, topic.source)).read(input.chunk, input.start, input.end);
    }
    this.finish();
  }

  private topic(name: string): Topic {
    const topic = this.topics.get(name) ?? new Topic();
    this.topics.set(name, topic);
    return topic;
  }

  private source(name: string): SourceTime {
    const { source } = this.topic(name);
    if (!source) throw new Error(`The dataflow was given no time for source "${name}".`);
    return source;
  }

  private readChanges(topic: Topic, { shape }: SourceTime): ChangeReader {
    topic.changes = new ChangeReader(shape.fields, (chunk, start, end) =>
      this.deliver(topic, chunk, start, end),
    );
    return topic.changes;
  }

  private wake(place: number): void {
    this.awake[place >> 5] |= 1 << place;
  }

  private deliver({ readers }: Topic, chunk: Chunk, start: number, end: number): void {
    for (let at = start; at < end; at += RUN_ROWS) {
      for (const { place, input } of readers) {
        const view = this.views[place];
        if (view.error || this.seeded?.has(view) === false) continue;
        this.wake(place);
        view.push(input, chunk, at, Math.min(end, at + RUN_ROWS));
      }
    }
  }

  private finish(): void {
    const { awake } = this;
    for (let word = 0; word < awake.length; word++) {
      while (awake[word] !== 0) {
        const bit = awake[word] & -awake[word];
        const place = 32 * word + 31 - Math.clz32(bit);
        awake[word] ^= bit;
        this.views[place].finish();
        this.review(place);
      }
    }
  }

  /** Notes when the view is next due. If it has stopped, so do those that read it. */
  private review(place: number): void {
    const view = this.views[place];
    this.dues.set(place, view.due);
    if (!view.error) return;
    for (const { place: next } of this.topic(view.name).readers) {
      const reader = this.views[next];
      if (reader.error) continue;
      reader.stop(inputStopped(reader.name, view.name));
      this.review(next);
    }
  }
}
