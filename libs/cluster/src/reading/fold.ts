import { LocalSequencer, type LocalDestination, type Topic } from '../../../core/src/replicating.js';
import type { Part } from '../../../data/src/index.js';
import type { Context } from '../context.js';
import { BlobReader, placeGone, type Capture, type TopicState } from '../format/checkpoint.js';
import { decodeHeader, decodeRows, stampOrigin, type Remarks } from '../format/commits.js';
import { decodeManifest, NO_MANIFEST, type Manifest, type StoredTopic } from '../format/manifest.js';
import { decodePlace, type Place } from '../format/place.js';
import type { Ledger } from '../ledger.js';
import type { Checkpoint, StoredEntry } from '../store/store.js';
import type { Face } from './face.js';
import { firstState, TopicFold } from './topic-fold.js';

export interface FoldOwner {
  wants(topic: StoredTopic): boolean;
  /** It has its rows as of a checkpoint, or has just been defined. */
  began?(topic: TopicFold): void;
  /** These faces get no more changes: their topic is gone, or no longer fits them. */
  ended?(faces: readonly Face[]): void;
  /** Its definition, its reading or the state of its bootstrap has changed. */
  changed?(topic: TopicFold): void;
  received?(message: NonNullable<Remarks['message']>): void;
  /** It goes on in another stream. */
  moved?(from: Ledger): void;
}

/** Reads a stream from a checkpoint on, and keeps some of its topics as its entries make them. */
export class Fold {
  readonly topics = new Map<string, TopicFold>();
  readonly sequencer = new LocalSequencer({ now: () => this.time });
  /** The last entry that it has had, and what was so then. */
  applied = 0;
  time = 0;
  total = 0;
  manifest: Manifest = NO_MANIFEST;
  /** The views' results that it has had are those of all entries up to this one. */
  computedTo = 0;
  /** What it started from, and then what the last `define` entry brought from another stream. */
  blob: BlobReader | undefined = undefined;
  private lastInput = 0;
  private generation: string | undefined = undefined;
  /** Fetched, and not yet applied. The next is last. */
  private ahead: StoredEntry[] = [];

  constructor(
    public ledger: Ledger,
    private readonly owner: FoldOwner,
    private readonly context: Context,
    private readonly signal: AbortSignal,
  ) {}

  /** The entries since the views' last results, if any of them was a writer's. */
  get uncomputed(): number {
    return Math.max(0, this.lastInput - this.computedTo);
  }

  /** Not so while it is in a history that Redis has lost, whose ids mean other entries now. */
  get isOfThisGeneration(): boolean {
    return (this.generation ?? this.ledger.generation) === this.ledger.generation;
  }

  get place(): Place {
    return { stream: this.ledger.name, id: this.applied };
  }

  /** Starts from the chosen checkpoint, or else from the oldest place that Redis holds. */
  async restore(choose: (checkpoints: readonly Checkpoint[]) => Checkpoint | undefined): Promise<void> {
    const { ledger, signal } = this;
    const { trimmed } = await ledger.current(signal);
    const checkpoints = await ledger.persist((stream) => stream.checkpoints(), signal);
    const checkpoint = choose(checkpoints) ?? (trimmed > 0 ? checkpoints.at(0) : undefined);
    if (!checkpoint) return;
    this.applied = this.computedTo = checkpoint.from;
    this.time = checkpoint.time;
    this.total = checkpoint.total;
    this.blob = await BlobReader.open(ledger, checkpoint.blob, signal);
    this.generation = this.blob.meta.generation;
    this.manifest = this.blob.meta.manifest;
    await this.load(this.blob);
  }

  /** Waits for the next entry. It rejects with `POSITION_EXPIRED` if there can be none. */
  async next(): Promise<StoredEntry> {
    const { ledger, signal, applied } = this;
    const { scheduler } = this.context;
    if (scheduler.isOverdue()) await scheduler.nextTurn();
    for (;;) {
      signal.throwIfAborted();
      const entry = this.ahead.pop() ?? ledger.tail.get(applied + 1);
      if (entry) return this.checked(entry);
      if (applied < ledger.head) {
        this.ahead = (await ledger.persist(() => ledger.tail.read(applied), signal)).toReversed();
        if (this.ahead.length > 0) continue;
      } else if (this.isOfThisGeneration && !ledger.movedTo) {
        await ledger.pulse.next(signal);
        continue;
      }
      const { head, trimmed, generation, movedTo } = await ledger.current(signal);
      const hasEnded = movedTo !== undefined || (this.generation ?? generation) !== generation;
      if (trimmed > applied || (head <= applied && hasEnded)) throw placeGone(ledger);
    }
  }

  async apply(entry: StoredEntry): Promise<void> {
    const { id, kind } = entry;
    if (kind === 'define') return this.define(entry);
    this.reach(entry);
    if (kind === 'commits') this.lastInput = id;
    if (kind === 'commits' || kind === 'results') this.commit(entry);
    else if (kind === 'moved') await this.move(decodePlace(entry.header));
    else if (kind === 'epoch')
      for (const topic of this.topics.values()) if (topic.after < id) topic.beginEpoch(entry);
  }

  async step(): Promise<void> {
    await this.apply(await this.next());
  }

  /** Goes on to what is now the end of its stream, and of any that it moves to. */
  async catchUp(): Promise<void> {
    for (let ledger; ledger !== this.ledger;) {
      ledger = this.ledger;
      const { head } = await ledger.current(this.signal);
      while (ledger === this.ledger && this.applied < head) await this.step();
    }
  }

  capture(): Capture {
    const { applied: from, time, total, manifest } = this;
    const topics = Array.from(this.topics.values(), (topic) => topic.capture(from));
    return {
      from,
      time,
      total,
      now: time,
      generation: this.generation as string,
      manifest,
      topics,
      states: new Map(),
    };
  }

  private checked(entry: StoredEntry): StoredEntry {
    const before = entry.kind === 'epoch' ? entry.header : entry.generation;
    if (entry.id !== this.applied + 1 || before !== (this.generation ?? before)) throw placeGone(this.ledger);
    return entry;
  }

  private async load(blob: BlobReader, after?: number): Promise<void> {
    for (const state of blob.meta.topics) {
      if (this.topics.has(state.stored.spec.name) || !this.owner.wants(this.newestOf(state.stored))) continue;
      const topic = this.create({ ...state, after: after ?? state.after });
      for await (const rows of blob.rowsOf(state)) topic.restore(rows);
      this.owner.began?.(topic);
    }
  }

  private newestOf(stored: StoredTopic): StoredTopic {
    const newest = this.ledger.manifest.topics.get(stored.spec.name);
    return newest?.life === stored.life ? newest : stored;
  }

  private create(state: TopicState): TopicFold {
    const topic = new TopicFold(state, this.newestOf(state.stored), this.context);
    this.topics.set(topic.name, topic);
    return topic;
  }

  private async define(entry: StoredEntry): Promise<void> {
    const { topics, owner } = this;
    const [before, manifest] = [this.manifest, decodeManifest(entry.body)];
    // The header names what another stream's topics bring with them.
    this.blob = entry.header ? await BlobReader.open(this.ledger, entry.header, this.signal) : undefined;
    if (this.blob) await this.load(this.blob, entry.id);
    const affected = [...topics.values()].filter(({ after }) => after < entry.id);
    const converted = new Map<TopicFold, Topic | undefined>();
    for (const topic of affected) {
      const stored = manifest.topics.get(topic.name);
      if (stored?.life === topic.stored.life) converted.set(topic, await topic.convertedTo(stored));
    }
    this.signal.throwIfAborted();
    // From here on it is one step, so that a checkpoint never has half of it.
    this.manifest = manifest;
    for (const topic of affected) {
      const stored = manifest.topics.get(topic.name);
      const lives = stored?.life === topic.stored.life;
      if (!lives) topics.delete(topic.name);
      const ended = lives ? topic.redefine(stored, converted.get(topic)) : [...topic.faces];
      owner.ended?.(ended);
      if (lives) owner.changed?.(topic);
    }
    for (const [name, stored] of this.blob ? [] : manifest.topics) {
      const isNew = before.topics.get(name)?.life !== stored.life && !topics.has(name);
      if (!isNew || !owner.wants(this.newestOf(stored))) continue;
      const topic = this.create(firstState(stored, entry));
      owner.began?.(topic);
    }
    this.reach(entry);
  }

  private reach({ id, time, total, generation }: StoredEntry): void {
    this.applied = id;
    this.time = time;
    this.total = total;
    this.generation = generation;
  }

  private async move({ stream, id }: Place): Promise<void> {
    const from = this.ledger;
    const to = this.context.ledger(stream);
    await to.current(this.signal);
    this.ledger = to;
    this.applied = id - 1;
    this.computedTo = this.lastInput = 0;
    this.generation = undefined;
    this.ahead = [];
    for (const topic of this.topics.values()) topic.after = id;
    this.owner.moved?.(from);
  }

  private commit({ id, header, body }: StoredEntry): void {
    const decoded = decodeHeader(header, body.length);
    const { topics, commits, input, readings = [] } = decoded;
    const find = (name: string, life?: string): TopicFold | undefined => {
      const topic = this.topics.get(name);
      return topic && topic.after < id && topic.stored.life === (life ?? topic.stored.life)
        ? topic
        : undefined;
    };
    const found = topics.map(({ name, life }) => find(name, life));
    const tables = decodeRows(decoded, body, (n) => found[n]?.codec).map((rows, n) => {
      const topic = found[n];
      return topic && { topic, rows, at: 0 };
    });
    for (const { parts: listed, silent, replaced, metadata, written, loaded = [], message } of commits) {
      const parts: Part<LocalDestination>[] = [];
      for (const { topic: n, rows: count, watermark = -Infinity } of listed) {
        const table = tables[n];
        if (!table) continue;
        const { topic, rows, at: start } = table;
        if (!rows || !count) parts.push({ topic: topic.destination, watermark });
        else {
          const bytes = Math.ceil((rows.bytes * count) / rows.end);
          parts.push({ topic: topic.destination, rows: { ...rows, start, end: (table.at += count), bytes } });
        }
      }
      const note = { replaced, metadata, written: written && written - stampOrigin() };
      if (parts.length > 0) this.sequencer.commit({ parts, silent, note });
      for (const topic of loaded.flatMap((name) => find(name) ?? [])) {
        topic.isLoaded = true;
        this.owner.changed?.(topic);
      }
      if (message) this.owner.received?.(message);
    }
    // Left to the scheduler, watermarks would fall between different changes on each replica.
    for (const table of tables) table?.topic.eventTime?.run();
    for (const [name, reading] of readings) {
      const topic = find(name, reading.life);
      if (!topic) continue;
      topic.reading = reading;
      this.owner.changed?.(topic);
    }
    this.computedTo = Math.max(this.computedTo, input ?? 0);
  }
}
