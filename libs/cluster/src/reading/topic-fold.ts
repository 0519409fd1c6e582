import {
  DEFAULT_SETTINGS,
  EventTime,
  LocalDestination,
  Topic,
  type Follower,
  type History,
} from '../../../core/src/replicating.js';
import { Schema, type Rows, type Tag } from '../../../data/src/index.js';
import type { Context } from '../context.js';
import { fits } from '../deploying/columns.js';
import { RowCodec } from '../format/arrow-rows.js';
import type { TopicCapture, TopicState } from '../format/checkpoint.js';
import type { ViewReading } from '../format/commits.js';
import { digestOf, type StoredTopic } from '../format/manifest.js';
import type { StoredEntry } from '../store/store.js';
import { specOf, type Face } from './face.js';

/** The faces keep the history, so the stored topic's own log keeps as little as it can. */
const SETTINGS = { ...DEFAULT_SETTINGS, capacity: 1, maxBytes: 1 };

function newHistory(
  { life }: StoredTopic,
  { generation, time }: StoredEntry,
  watermark: number,
): Required<History> {
  const epoch = digestOf(life, generation);
  return {
    epoch,
    startedAt: time,
    timestamp: time,
    watermark,
    sequence: 0,
    offset: 0,
    loadedAt: -1,
    loadedTo: 0,
  };
}

/** That of a topic which this entry defines. */
export function firstState(stored: StoredTopic, entry: StoredEntry): TopicState {
  const history = newHistory(stored, entry, -Infinity);
  return {
    stored,
    after: entry.id,
    history,
    latest: -Infinity,
    writtenAt: entry.time,
    isLoaded: false,
    reading: undefined,
  };
}

/** One topic as it follows from a stream's entries. Whoever has had the same entries has the same rows and sequences. */
export class TopicFold implements Follower {
  readonly name: string;
  stored: StoredTopic;
  after: number;
  isLoaded: boolean;
  reading: ViewReading | undefined;
  readonly faces = new Set<Face>();
  /** It hears of the changes with the stored columns. */
  follower: Follower | undefined = undefined;
  // These are made anew when the definition changes.
  topic!: Topic;
  codec!: RowCodec;
  destination!: LocalDestination;
  eventTime: EventTime | undefined = undefined;
  private history: { -readonly [K in keyof History]-?: NonNullable<History[K]> };

  /** `newest` is the same topic in the latest manifest. Its added columns change no earlier sequence. */
  constructor(
    state: TopicState,
    newest: StoredTopic | undefined,
    private readonly context: Context,
  ) {
    this.name = state.stored.spec.name;
    this.stored = widest(state.stored, newest);
    this.after = state.after;
    this.isLoaded = state.isLoaded;
    this.reading = state.reading;
    this.history = { ...state.history };
    this.adopt(this.emptyTopic(this.stored), state);
  }

  get hasLoadedRows(): boolean {
    return this.history.loadedTo > 0;
  }

  add(face: Face): void {
    this.faces.add(face);
    face.begin(this.history, this.topic);
  }

  /** Adds rows of a checkpoint to its table. */
  restore(bytes: Uint8Array): void {
    const { feed } = this.topic;
    const { followers } = feed;
    // They have been counted already.
    feed.followers = [];
    this.topic.load(this.codec.decode(bytes), 0);
    feed.followers = followers;
  }

  /** Later entries do not change what it gives. */
  capture(after: number): TopicCapture {
    return {
      state: { ...this.state, after: Math.max(after, this.after) },
      rows: this.topic.currentRows(),
      codec: this.codec,
    };
  }

  /** For `redefine`: its table as a later definition has it, if that differs. It changes nothing, and may take many turns. */
  async convertedTo(next: StoredTopic): Promise<Topic | undefined> {
    const { stored: old, codec } = this;
    const { scheduler } = this.context;
    const stored = widest(next, old);
    if (stored.kind === 'view' || old.kind === 'view') return undefined;
    if (stored.revision === old.revision && stored.digest === old.digest) return undefined;
    const topic = this.emptyTopic(stored);
    const wider = new RowCodec(topic.schema);
    for (const run of this.topic.currentRows()) {
      topic.load(wider.decode(codec.encode([run])), 0);
      if (scheduler.isOverdue()) await scheduler.nextTurn();
    }
    return topic;
  }

  /** Takes a later definition of the same life, and gives the faces that cannot follow it. */
  redefine(next: StoredTopic, converted: Topic | undefined): Face[] {
    const stored = (this.stored = widest(next, this.stored));
    if (!converted) return [];
    this.adopt(converted, this.state);
    const misfits = [...this.faces].filter(({ entry }) => !fits(specOf(entry), stored.spec));
    for (const face of misfits) this.faces.delete(face);
    for (const face of this.faces) face.show(this.topic);
    return misfits;
  }

  /** Its rows stay, and its sequences begin again. */
  beginEpoch(entry: StoredEntry): void {
    this.history = newHistory(this.stored, entry, this.history.watermark);
    for (const face of this.faces) face.begin(this.history, this.topic);
  }

  changed(changes: readonly Rows[], time: number, silent: boolean, tag: Tag | undefined): void {
    const { history } = this;
    for (const rows of changes) {
      history.offset += rows.end - rows.start;
      if (!silent) history.sequence += rows.end - rows.start;
      for (const face of this.faces) face.share(rows, time, silent, tag);
    }
    if (silent) [history.loadedAt, history.loadedTo] = [history.sequence, history.offset];
    history.timestamp = time;
    this.follower?.changed(changes, time, silent, tag);
  }

  watermarked(time: number, tag: Tag | undefined): void {
    this.history.offset++;
    this.history.watermark = time;
    for (const { topic } of this.faces) topic.advanceWatermark(time);
    this.follower?.watermarked(time, tag);
  }

  private get state(): TopicState {
    const { stored, after, history, eventTime, isLoaded, reading } = this;
    const { latest = -Infinity, writtenAt = history.timestamp } = eventTime ?? {};
    return { stored, after, history: { ...history }, latest, writtenAt, isLoaded, reading };
  }

  private emptyTopic({ spec }: StoredTopic): Topic {
    const { scheduler, logger } = this.context;
    return new Topic(new Schema(spec), SETTINGS, this.history, scheduler, logger, undefined);
  }

  private adopt(topic: Topic, { latest, writtenAt }: TopicState): void {
    const { spec } = this.stored;
    this.topic = topic;
    this.codec = new RowCodec(topic.schema);
    this.destination = new LocalDestination(topic);
    this.eventTime =
      spec.watermark && Object.assign(new EventTime(topic, spec.watermark), { latest, writtenAt });
    topic.feed.follow(this);
  }
}

/** `stored`, with the columns of `other` if that is a later revision of it. */
function widest(stored: StoredTopic, other: StoredTopic | undefined): StoredTopic {
  const isWider =
    stored.kind === 'source' &&
    other?.kind === 'source' &&
    other.life === stored.life &&
    other.revision > stored.revision;
  if (!isWider) return stored;
  const { columns, visible } = other.spec;
  return { ...stored, revision: other.revision, spec: { ...stored.spec, columns, visible } };
}
