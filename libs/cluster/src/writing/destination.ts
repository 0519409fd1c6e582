import {
  stateFull,
  type Credit,
  type Room,
  type SourceDestination,
  type SourceEntry,
  type Stall,
} from '../../../core/src/replicating.js';
import { RingsideError, type Chunk, type Stager } from '../../../data/src/index.js';
import { fits } from '../deploying/columns.js';
import { RowCodec } from '../format/arrow-rows.js';
import type { Target } from '../format/commits.js';
import type { StoredTopic } from '../format/manifest.js';
import type { Outbox } from './outbox.js';

const [FIRST_CHUNK_ROWS, MAX_CHUNK_ROWS] = [16, 4096];

/** A source as one writer of a replica sees it. Its rows wait in an outbox, and reach the topic by way of Redis. */
export class OutboxDestination implements SourceDestination, Target {
  readonly name: string;
  readonly stager: Stager;
  readonly settings: SourceEntry['settings'];
  /** For a writer on another thread. */
  readonly topic: Credit;
  refusal: (() => Error) | undefined = undefined;
  onWait: (() => void) | undefined = undefined;
  /** What waits in the outbox. */
  rows = 0;
  bytes = 0;
  private readonly watchers = new Set<() => void>();
  private ownCodec: RowCodec | undefined = undefined;
  /** Single rows are encoded here, one after another. */
  private chunk: Chunk | undefined = undefined;
  private used = 0;
  private nextRoom = FIRST_CHUNK_ROWS;
  private fitting: StoredTopic | undefined = undefined;
  private unwatch: (() => void)[] = [];
  private isDue = false;

  constructor(
    readonly source: SourceEntry,
    public outbox: Outbox,
    private readonly isBootstrap = false,
  ) {
    this.name = source.name;
    this.stager = source.topic.stager;
    this.settings = source.settings;
    this.topic = creditOf(this);
  }

  get codec(): RowCodec {
    return (this.ownCodec ??= new RowCodec(this.stager.schema));
  }

  get isHeld(): boolean {
    return this.source.topic.held && !this.isBootstrap;
  }

  /** Whether the stored source takes its rows. */
  fits(stored: StoredTopic): boolean {
    if (this.fitting !== stored && fits(this.stager.schema.spec, stored.spec)) this.fitting = stored;
    return this.fitting === stored;
  }

  tryRow(row: unknown): boolean {
    const { stager } = this;
    if (this.refusal || this.source.topic.stateIsFull || !this.hasRoom()) {
      stager.row(row);
      this.assertOpen(true);
      return false;
    }
    if (!this.chunk || this.used === this.chunk[0].length) {
      this.nextRoom = Math.min(
        MAX_CHUNK_ROWS,
        Math.max(FIRST_CHUNK_ROWS, this.chunk ? this.used * 2 : this.nextRoom),
      );
      this.chunk = stager.schema.rows.allocate(this.nextRoom);
      this.used = 0;
    }
    const bytes = stager.encode(row, 0, this.used, this.chunk);
    this.outbox.addRow(this, this.chunk, this.used++, bytes);
    return true;
  }

  stored(): Promise<void> {
    return this.outbox.receipt(this);
  }

  room(): Room {
    const { settings, outbox } = this;
    const bytes = Math.min(settings.maxBytes, outbox.maxBytes) - this.bytes;
    return { rows: outbox.isOpen ? settings.capacity - this.rows : 0, bytes };
  }

  hasRoom(): boolean {
    const { settings, outbox, bytes } = this;
    return (
      this.rows < settings.capacity &&
      bytes < settings.maxBytes &&
      bytes < outbox.maxBytes &&
      outbox.isOpen &&
      !this.isHeld
    );
  }

  hasReserve(): boolean {
    const { settings, outbox } = this;
    const isBounded =
      this.rows < 2 * settings.capacity && this.bytes < 2 * Math.min(settings.maxBytes, outbox.maxBytes);
    return isBounded && !this.isHeld && outbox.ledger?.hasReserve !== false;
  }

  assertOpen(adds: boolean): void {
    if (this.refusal) throw this.refusal();
    if (adds && this.source.topic.stateIsFull) throw stateFull(this.name, this.settings.maxStateBytes);
  }

  watch(watcher: () => void): () => void {
    this.onWait?.();
    this.outbox.onWait();
    this.watchers.add(watcher);
    this.rewatch();
    return () => {
      this.watchers.delete(watcher);
      this.rewatch();
    };
  }

  /** Follows its present outbox and topic, for as long as anyone waits. A bootstrap's end shows on the topic. */
  rewatch(): void {
    for (const stop of this.unwatch) stop();
    const { outbox, source, moved } = this;
    this.unwatch = this.watchers.size > 0 ? [outbox.watch(moved), source.topic.feed.watch(moved)] : [];
  }

  /** There may be more room. */
  readonly moved = (): void => {
    if (this.isDue || this.watchers.size === 0) return;
    this.isDue = true;
    this.source.topic.feed.scheduler.defer(() => {
      this.isDue = false;
      this.rewatch();
      for (const watcher of [...this.watchers]) watcher();
    });
  };

  /** Redis has taken these. */
  release(rows: number, bytes: number): void {
    this.rows -= rows;
    this.bytes -= bytes;
    // Or it would keep the values of rows that are long gone.
    if (this.rows === 0) {
      this.nextRoom = Math.max(FIRST_CHUNK_ROWS, this.used);
      this.chunk = undefined;
    }
    this.moved();
  }

  stall(): Stall | undefined {
    return undefined;
  }

  obstacle(): { readonly error: RingsideError; readonly since: number } | undefined {
    const found = this.outbox.ledger?.obstacle;
    if (!found) return undefined;
    const { code, message, details, cause } = found.error;
    const error = new RingsideError(
      code,
      `Source "${this.name}": ${message}`,
      { ...details, source: this.name },
      { cause },
    );
    return { error, since: found.since };
  }
}

function creditOf(destination: OutboxDestination): Credit {
  return {
    settings: destination.settings,
    get held() {
      return destination.isHeld;
    },
    get stateIsFull() {
      return destination.source.topic.stateIsFull;
    },
    feed: {
      room: () => destination.room(),
      watch: (watcher) => destination.watch(watcher),
      moved: () => destination.moved(),
    },
  };
}
