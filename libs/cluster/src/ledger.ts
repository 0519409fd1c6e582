import { performance } from 'node:perf_hooks';
import { RingsideError } from '../../data/src/index.js';
import type { Context } from './context.js';
import { decodeManifest, NO_MANIFEST, type Manifest } from './format/manifest.js';
import { decodePlace, type Place } from './format/place.js';
import { Presence } from './presence.js';
import type { Append, Appended, StoredEntry, Stream, StreamState } from './store/store.js';
import { Tail } from './tail.js';
import { persist, Pulse } from './waiting.js';

const SKEWS = 8;

/** One stream, as this replica knows it. */
export class Ledger {
  readonly stream: Stream;
  readonly presence: Presence<StreamState>;
  readonly tail: Tail;
  /** Fires when anything here has changed, and when a reader has moved. */
  readonly pulse = new Pulse();
  manifest: Manifest = NO_MANIFEST;
  version = '';
  /** As of the last word from Redis. */
  head = 0;
  total = 0;
  held = 0;
  generation: string | undefined = undefined;
  /** The last entry that this replica's writers appended in this generation. An earlier one's id may mean another entry now. */
  written = 0;
  /** Hears that there may be more room, or less. */
  readonly watchers = new Set<() => void>();
  onReport: () => void = () => undefined;
  private fullSince: number | undefined = undefined;
  private failure: Presence<StreamState>['trouble'] = undefined;
  private failing = 0;
  /** The last entry that it has heard of since it sent its last report. */
  private heard = 0;
  /** Redis's clock less ours, by the last few reports. Each falls short by however late its answer was read. */
  private skews = [0];

  constructor(
    readonly name: string,
    private readonly context: Context,
  ) {
    const stream = (this.stream = context.store.stream(name));
    const presence = (this.presence = new Presence(stream, context));
    this.tail = new Tail(this);
    presence.onSend = () => (this.heard = 0);
    presence.onState = (state) => this.take(state);
    presence.isUrgent = () => this.isCrowded;
    const unwatch = stream.watch((head, entry) => {
      if (head === undefined) return presence.poke();
      if (entry && entry.generation === this.generation) {
        this.tail.keep(entry);
        this.saw(entry);
      }
      this.grew(head);
    });
    context.closed.addEventListener('abort', unwatch);
    presence.onReport = () => {
      this.changed();
      this.onReport();
    };
  }

  /** There once `current` has resolved. */
  get state(): StreamState {
    return this.presence.state as StreamState;
  }

  get movedTo(): Place | undefined {
    const text = this.presence.state?.movedTo;
    return text === undefined ? undefined : decodePlace(text);
  }

  /** The one that has its topics now, as far as this replica knows. */
  get latest(): Ledger {
    const { movedTo } = this;
    return movedTo ? this.context.ledger(movedTo.stream).latest : this;
  }

  get trouble(): Presence<StreamState>['trouble'] {
    return this.presence.trouble ?? this.failure;
  }

  /** Why its writers must wait, and since when. */
  get obstacle(): Presence<StreamState>['trouble'] {
    const { trouble, fullSince: since, name } = this;
    if (trouble) {
      const { code, message } = trouble.error;
      const error = new RingsideError(code, `${message} Nothing was written.`, {}, { cause: trouble.error });
      return { error, since: trouble.since };
    }
    if (since === undefined) return undefined;
    const subscriber = this.heldBy;
    const message =
      `Stream "${name}" has reached the cluster's maxBytes (${this.context.settings.maxBytes}), and waits for ` +
      `${subscriber}. Speed that up, or raise the setting. Nothing was written.`;
    return { error: new RingsideError('SLOW_SUBSCRIBER', message, { stream: name, subscriber }), since };
  }

  /** Who keeps it from being trimmed. */
  get heldBy(): string {
    const { floor, head } = this.state;
    return floor && floor.id < head ? floor.name : 'its next checkpoint';
  }

  get isOpen(): boolean {
    return this.fullSince === undefined && !this.trouble;
  }

  /** For writes that must not wait. */
  get hasReserve(): boolean {
    return this.held < 2 * this.context.settings.maxBytes;
  }

  now(): number {
    return Date.now() + Math.max(...this.skews);
  }

  /** Asks Redis, for as long as it takes. The manifest is then at least as new as the answer. */
  current(signal: AbortSignal): Promise<StreamState> {
    return this.presence.current(signal);
  }

  /** Makes a call for as long as it takes, during which the ledger is in `trouble`. */
  async persist<T>(call: (stream: Stream) => Promise<T>, signal: AbortSignal): Promise<T> {
    let hasFailed = false;
    const onError = (error: Error): void => {
      if (!hasFailed) this.failing++;
      hasFailed = true;
      this.failure = { error: error as RingsideError, since: this.failure?.since ?? performance.now() };
      this.changed();
    };
    try {
      return await persist(() => call(this.stream), signal, onError);
    } finally {
      if (hasFailed && --this.failing === 0) this.failure = undefined;
      if (hasFailed) this.changed();
    }
  }

  async append(append: Append, signal: AbortSignal): Promise<Appended> {
    const result = await this.persist((stream) => stream.append(append), signal);
    if (!('id' in result)) return result;
    // Its id counts in a history that this replica may not know of yet.
    if (result.outcome === 'repeated' || result.generation !== this.generation)
      await this.presence.report().catch(() => undefined);
    if (result.outcome === 'repeated') return (this.grew(result.id), result);
    const { id, generation, time, total, held } = result;
    const { kind, header, body } = append;
    if (generation !== this.generation) return result;
    // This replica's own readers need not fetch it.
    this.tail.keep({ id, generation, time, total, kind, header, body });
    if (total > this.total) this.weigh(total, held);
    this.grew(id);
    return result;
  }

  /** It has come from Redis, in this generation. */
  saw({ id, total }: StoredEntry): void {
    if (total > this.total) this.weigh(total, this.held + total - this.total);
    this.hear(id);
  }

  /** Pins should be told, and checkpoints trimmed to, before writers have to wait. */
  private get isCrowded(): boolean {
    return this.held > (this.context.settings.maxBytes * 5) / 8;
  }

  private grew(head: number): void {
    this.hear(head);
    this.pulse.fire();
  }

  private hear(id: number): void {
    this.heard = Math.max(this.heard, id);
    this.head = Math.max(this.head, id);
  }

  private weigh(total: number, held: number): void {
    const { isCrowded, fullSince } = this;
    this.total = total;
    this.held = held;
    this.fullSince = held < this.context.settings.maxBytes ? undefined : (fullSince ?? performance.now());
    if (this.isCrowded && !isCrowded) this.presence.poke();
    if (this.fullSince !== fullSince) this.changed();
  }

  private async take(state: StreamState): Promise<void> {
    const earlier = state.generation === this.generation ? this.skews.slice(1 - SKEWS) : [];
    this.skews = [...earlier, state.time - Date.now()];
    if (state.generation !== this.generation) {
      this.generation = state.generation;
      this.heard = this.written = 0;
      this.tail.clear();
    }
    // Earlier news may have come from a master that has since been replaced, and readers would ask for it without end.
    this.head = Math.max(this.heard, state.head);
    this.tail.age();
    this.weigh(state.total, state.held);
    if (state.version === this.version) return;
    const stored = await this.stream.manifest();
    this.manifest = stored ? decodeManifest(stored.body) : NO_MANIFEST;
    this.version = stored?.version ?? '';
  }

  private changed(): void {
    for (const watcher of this.watchers) watcher();
    this.pulse.fire();
  }
}
