import { performance } from 'node:perf_hooks';
import type { BatchSource, ChangeBuilder, Tag } from '../../data/src/index.js';
import type { Filter } from '../../sql/src/index.js';
import { ChangeLoops } from './change-loops.js';
import { Cursor, type Reader, type Start } from './cursor.js';
import { EVERY_ROW } from './filtered-feed.js';
import type { Follower } from './follower.js';
import { CARRIED, CHANGES, EVENT_BITS } from './interest.js';
import { LagWarnings } from './lag-warnings.js';
import type { Log } from './log.js';
import type { Flow, Policy } from './policy.js';
import { Router } from './router.js';
import { RowOperations } from './row-operations.js';
import type { Scheduler, Task } from './scheduler.js';
import { Selector } from './selection.js';
import type { DeliverySettings, Logger } from './settings.js';
import type { Snapshot } from './snapshot.js';
import { Tags } from './tags.js';

export interface Room {
  readonly rows: number;
  readonly bytes: number;
}

/** The cursor for which writers wait, and when it last moved, on the clock of `performance.now()`. */
export interface Stall {
  readonly cursor: Cursor;
  readonly since: number;
}

/** How a cursor is to read a topic. */
export interface Reading {
  readonly policy: Policy;
  readonly filter?: Filter;
  readonly start: Start;
}

const TRIM_ROWS = 4096;
const MIN_TRIM_ROWS = 16;
const TRIM_BYTES = 2 ** 20;

/** A log as its subscribers share it: it wakes them, frees what they have read, and says how much room they leave. */
export class Feed implements Task {
  queued = false;
  /** How many cursors it has, with a filter or without. */
  size = 0;
  readonly unfiltered = new Set<Cursor>();
  followers: readonly Follower[] = [];
  /** The feed whose writers wait for this one's subscribers too. */
  upstream: Feed | undefined = undefined;
  /** There while any cursor has a filter. */
  router: Router | undefined = undefined;
  /** There once any commit has had a tag. */
  tags: Tags | undefined = undefined;
  readonly changes: ChangeBuilder;
  readonly loops: ChangeLoops;
  private readonly watchers = new Set<() => void>();
  private operations?: RowOperations;
  private sharedSelector?: WeakRef<Selector>;
  private warnings?: LagWarnings;
  private routedTurn?: Promise<void>;
  private wokenAt = 0;
  private deferred = false;
  private trimAtOffset = 0;
  private trimAtBytes = 0;
  /** No cursor without a filter can be far behind before the log's sequence reaches this. */
  private reviewAt = Infinity;
  /** Room is known to last until the log's totals reach these, which spares a write a walk over the cursors. */
  private sequenceLimit = 0;
  private byteLimit = 0;
  private lastStall?: Stall & { readonly progress: number };

  constructor(
    readonly log: Log,
    readonly batches: BatchSource,
    readonly settings: DeliverySettings,
    readonly scheduler: Scheduler,
    private readonly logger: Logger,
    /** It may leave out rows that do not pass the filter. */
    readonly snapshot: (filter?: Filter, sorted?: boolean) => Snapshot,
  ) {
    this.changes = batches.changes;
    this.loops = new ChangeLoops(this.changes);
  }

  get rowOperations(): RowOperations {
    return (this.operations ??= new RowOperations(this.changes.schema));
  }

  get selector(): Selector {
    const selector = this.sharedSelector?.deref() ?? new Selector(this.changes.schema.keyed);
    this.sharedSelector = new WeakRef(selector);
    return selector;
  }

  cursors(): Cursor[] {
    return [...this.unfiltered, ...(this.router?.index.all().flatMap(({ cursors }) => cursors) ?? [])];
  }

  open({ policy, filter, start }: Reading, flow: Flow, reader: Reader): Cursor {
    const { log } = this;
    const every = this.changes.schema.keyed ? CHANGES : EVENT_BITS.insert;
    // Conflation must see every change to know the net one.
    const carried =
      (policy.interest & CARRIED & (every | ~CHANGES)) | (policy.overflow === 'conflate' ? every : 0);
    let cursor: Cursor;
    this.keepLoan();
    if (!filter && (carried & every) === every) {
      cursor = new Cursor(this, log, log.segmentAt(start.offset), start, policy, flow, reader);
      this.unfiltered.add(cursor);
    } else {
      const { trail, segment, failures } = (this.router ??= new Router(this)).join(
        filter ?? EVERY_ROW,
        carried,
        start.offset,
      );
      cursor = new Cursor(this, trail, segment, start, policy, flow, reader);
      trail.add(cursor);
      if (failures.length > 0) reader.filterFailed?.(cursor, failures[0], failures.length);
    }
    this.size++;
    this.watchOver(cursor);
    return cursor;
  }

  remove(cursor: Cursor): void {
    const { trail } = cursor;
    if (trail.filtered) this.router?.leave(trail, cursor);
    else this.unfiltered.delete(cursor);
    if (this.router?.index.size === 0) this.router = undefined;
    if (this.lastStall?.cursor === cursor) this.lastStall = undefined;
    this.size--;
    this.moved();
  }

  /** Gives the function that ends it. */
  follow(follower: Follower): () => void {
    this.keepLoan();
    this.followers = [...this.followers, follower];
    this.narrowed();
    return () => {
      this.followers = this.followers.filter((other) => other !== follower);
      this.moved();
    };
  }

  /** Says that there may be less room than was last found. */
  private narrowed(): void {
    this.sequenceLimit = 0;
    this.upstream?.narrowed();
    this.moved();
  }

  /** Takes note of a cursor that is new, or whose bounds have changed. */
  watchOver(cursor: Cursor): void {
    if (cursor.trail.filtered) this.router?.watchOver(cursor.trail, cursor);
    else this.reviewAt = Math.min(this.reviewAt, this.log.sequence + cursor.headroom);
    this.narrowed();
  }

  /** Has `watcher` called, outside of any write, after the log grows or a cursor moves. */
  watch(watcher: () => void): () => void {
    this.watchers.add(watcher);
    return () => void this.watchers.delete(watcher);
  }

  /** Tags the changes after `sequence`. Answers whether that takes more memory. */
  tag(sequence: number, tag: Tag): boolean {
    const { log } = this;
    if (log.sequence === sequence) return false;
    const tags = (this.changes.tags = this.tags ??= new Tags());
    tags.evict(log.head.sequence, this.settings);
    return tags.add(sequence, log.sequence, tag);
  }

  grew(): void {
    const { log } = this;
    if (!this.queued) this.scheduler.schedule(this);
    // Here too, because a writer in a tight loop lets no task run.
    if (log.offset >= this.trimAtOffset || log.bytes >= this.trimAtBytes) this.trim();
  }

  moved(): void {
    if (!this.queued) this.scheduler.schedule(this);
  }

  /** Makes the log's own the rows that it may have on loan from a ring. */
  keepLoan(): void {
    this.log.keepLoan(this.unfiltered);
  }

  run(): void {
    const { router } = this;
    if (this.wokenAt !== this.log.offset || router?.behind) {
      if (this.wokenAt !== this.log.offset) for (const cursor of this.unfiltered) cursor.reader.wake();
      this.wokenAt = this.log.offset;
      // A stride at a time, so that subscribers take their changes while those are in the cache.
      router?.takeTurn();
      if (router) this.scheduler.check();
      if (router?.behind) this.moved();
      // The rest can wait until they have had the change.
      if (!this.deferred) {
        this.deferred = true;
        return this.moved();
      }
    }
    this.deferred = false;
    if (this.log.overfull) this.trim();
    if (this.log.sequence >= this.reviewAt || router?.suspects.size) this.review();
    for (const watcher of this.watchers) watcher();
  }

  /** When a writer that has had its slice goes on. It waits for the router, or would bury it in work of its own making. */
  writersTurn(): Promise<void> {
    if (!this.router?.behind) return this.scheduler.nextTurn();
    return (this.routedTurn ??= this.routed().then(() => {
      this.routedTurn = undefined;
      return this.scheduler.nextTurn();
    }));
  }

  /** Resolves once the filtered feeds have all that has been written by now. */
  routed(): Promise<void> {
    const { offset } = this.log;
    return new Promise((resolve) => {
      const unwatch = this.watch(() => {
        if (this.router && this.router.offset < offset) return;
        unwatch();
        this.scheduler.expectMicrotasks();
        resolve();
      });
      this.moved();
    });
  }

  hasRoom(): boolean {
    return (this.log.sequence < this.sequenceLimit && this.log.bytes < this.byteLimit) || this.findRoom();
  }

  /** How much can be written, at the least, before a blocking subscriber is too far behind. It may be negative. */
  room(): Room {
    const { router, settings } = this;
    let rows = settings.capacity;
    let bytes = settings.maxBytes;
    let slowest: Cursor | undefined;
    const measure = (cursor: Cursor): void => {
      const rowRoom = cursor.rowRoom();
      const byteRoom = cursor.byteRoom();
      if ((rowRoom <= 0 && rowRoom < rows) || (byteRoom <= 0 && byteRoom < bytes)) slowest = cursor;
      rows = Math.min(rows, rowRoom);
      bytes = Math.min(bytes, byteRoom);
    };
    if (router) {
      for (const trail of [...router.tight]) router.review(trail);
      for (const trail of router.tight) trail.cursors.forEach(measure);
      const { unrouted } = router;
      rows = Math.min(rows, router.rowGuard) - unrouted.rows;
      bytes = Math.min(bytes, settings.maxBytes / 2) - unrouted.bytes;
    }
    this.unfiltered.forEach(measure);
    for (const follower of this.followers) {
      const left = follower.room?.();
      if (!left) continue;
      rows = Math.min(rows, left.rows);
      bytes = Math.min(bytes, left.bytes);
    }
    this.sequenceLimit = this.log.sequence + rows;
    this.byteLimit = this.log.bytes + bytes;
    const last = this.lastStall;
    if (!slowest) this.lastStall = undefined;
    else if (last?.cursor !== slowest || last.progress !== slowest.reader.progress)
      this.lastStall = { cursor: slowest, progress: slowest.reader.progress, since: performance.now() };
    return { rows, bytes };
  }

  stall(): Stall | undefined {
    this.room();
    return this.lastStall ?? this.followers.map((follower) => follower.stall?.()).find((stall) => stall);
  }

  /** A writer is never turned away for changes that no filter has looked at. */
  private findRoom(): boolean {
    const roomOrStall = (): boolean => {
      const { rows, bytes } = this.room();
      return (rows > 0 && bytes > 0) || this.lastStall !== undefined;
    };
    if (!roomOrStall()) {
      this.scheduler.detached(() => this.router?.routeUntil(roomOrStall));
      this.room();
    }
    return this.log.sequence < this.sequenceLimit && this.log.bytes < this.byteLimit;
  }

  /** Warns of those who are far behind, and disconnects those who are too far. */
  private review(): void {
    const { router, log } = this;
    const warnings = (this.warnings ??= new LagWarnings(this.logger, this.scheduler.clock));
    if (log.sequence >= this.reviewAt) {
      this.reviewAt = Infinity;
      for (const cursor of this.unfiltered) {
        cursor.shed();
        this.reviewAt = Math.min(
          this.reviewAt,
          log.sequence + (warnings.consider(cursor) ? cursor.headroom : 1),
        );
      }
    }
    for (const trail of router?.suspects ?? []) {
      for (const cursor of trail.cursors) if (!warnings.consider(cursor)) trail.reviewAtCount = 0;
      router?.suspects.delete(trail);
    }
  }

  private trim(): void {
    const { log, router } = this;
    this.trimAtBytes = log.bytes + TRIM_BYTES;
    let needed = router?.needed ?? log.offset;
    let conflating = 0;
    for (const cursor of this.unfiltered) {
      if (cursor.policy.overflow === 'conflate') conflating++;
      cursor.shed();
      needed = Math.min(needed, cursor.offset);
    }
    // Each that has stalled folds all that came since the last time, within this one write.
    this.trimAtOffset = log.offset + Math.max(MIN_TRIM_ROWS, Math.floor(TRIM_ROWS / (1 + conflating / 4)));
    log.evict(needed);
    router?.sweep();
  }
}
