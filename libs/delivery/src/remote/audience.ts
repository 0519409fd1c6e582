import { performance } from 'node:perf_hooks';
import type { Run } from '../../../data/src/index.js';
import type { Snapshot } from '../snapshot.js';
import type { Encoding, Frame } from './outlet.js';

/** For all the audiences of an app. */
const MAX_KEPT_BYTES = 32 * 2 ** 20;
const ENTRY_BYTES = 512;
/** In milliseconds. A client that has left or skipped ahead never comes for its frames, and nothing says when a snapshot's are done with. */
const KEPT_FOR = 2000;
/** Sorting for one audience may take about one part in so many of the event loop's time. */
const SORT_SHARE = 10;

interface Entry {
  readonly frame: Frame;
  readonly shelf: Map<unknown, unknown>;
  readonly key: unknown;
}

/** The changes from one offset of the log, which is its key, to `end`. */
export interface SharedChanges<F extends Frame> {
  readonly frame: F;
  readonly end: number;
  readonly more: boolean;
  /** How many of them passed the routed part of the filter, and how many all of it. */
  readonly routed: number;
  readonly rows: number;
}

/** Row `at` of a snapshot's run number `index`. */
export interface SnapshotPlace {
  readonly index: number;
  readonly at: number;
}

export interface SharedRows<F extends Frame> {
  readonly frame: F;
  readonly rows: number;
  readonly end: SnapshotPlace;
}

/** Bounds the frames that are kept for clients who have yet to come by. The oldest go first, also by age alone. */
export class FrameBudget {
  /** With the time at which each was kept. */
  private readonly entries = new Map<Entry, number>();
  private bytes = 0;
  private sweptAt = 0;

  constructor(private readonly now = (): number => performance.now()) {}

  keep(entry: Entry): void {
    const now = this.now();
    if (now - this.sweptAt > KEPT_FOR / 2) this.sweep(now);
    entry.shelf.set(entry.key, entry);
    this.entries.set(entry, now);
    this.bytes += entry.frame.bytes + ENTRY_BYTES;
    if (this.bytes <= MAX_KEPT_BYTES) return;
    for (const oldest of this.entries.keys()) {
      this.forget(oldest);
      if (this.bytes <= MAX_KEPT_BYTES / 2) return;
    }
  }

  forget(entry: Entry): void {
    if (!this.entries.delete(entry)) return;
    entry.shelf.delete(entry.key);
    this.bytes -= entry.frame.bytes + ENTRY_BYTES;
  }

  private sweep(now: number): void {
    this.sweptAt = now;
    for (const [entry, keptAt] of this.entries) {
      if (now - keptAt < KEPT_FOR) return;
      this.forget(entry);
    }
  }
}

/**
 * The clients that get the same bytes: those of one topic, filter, columns and format. The first to reach a stretch of
 * changes encodes it, and the rest follow its cuts.
 */
export class Audience<F extends Frame> {
  size = 0;
  private readonly changes = new Map<number, Entry & SharedChanges<F> & { left: number }>();
  private readonly rows = new Map<string, Entry & SharedRows<F>>();
  private latestStart = -1;
  private snapshots?: { readonly numbers: WeakMap<Snapshot, number>; count: number };
  private order?: { readonly after: number; readonly frame: F; readonly nextAt: number };

  constructor(
    readonly encoding: Encoding<F>,
    /** Its clients cannot sort the rows themselves, and are told their order. */
    readonly ranked: boolean,
    private readonly budget: FrameBudget,
  ) {}

  join(): void {
    this.size++;
  }

  leave(): void {
    if (--this.size > 1) return;
    for (const entry of [...this.changes.values(), ...this.rows.values()]) this.budget.forget(entry);
  }

  /** Counts the caller as having had it. */
  changesAt(start: number): SharedChanges<F> | undefined {
    const entry = this.changes.get(start);
    if (entry && --entry.left === 0) this.budget.forget(entry);
    return entry;
  }

  /** Where the next kept frame begins. One who stops there is in step with the others again. */
  nextStartAfter(start: number): number {
    let next = Infinity;
    if (start < this.latestStart)
      for (const each of this.changes.keys()) if (each > start && each < next) next = each;
    return next;
  }

  keepChanges(start: number, shared: SharedChanges<F>): void {
    if (this.size < 2) return;
    this.latestStart = Math.max(this.latestStart, start);
    const entry = { ...shared, left: this.size - 1, shelf: this.changes, key: start };
    this.budget.keep(entry);
  }

  rowsAt(snapshot: Snapshot, start: SnapshotPlace): SharedRows<F> | undefined {
    return this.rows.size > 0 ? this.rows.get(this.keyOf(snapshot, start)) : undefined;
  }

  keepRows(snapshot: Snapshot, start: SnapshotPlace, rows: SharedRows<F>): void {
    if (this.size > 1) this.budget.keep({ ...rows, shelf: this.rows, key: this.keyOf(snapshot, start) });
  }

  /** The order as of the changes before this offset, if it is the last that was worked out. */
  orderAfter(offset: number): F | undefined {
    return this.order?.after === offset ? this.order.frame : undefined;
  }

  /** Milliseconds until the rows may be sorted again. */
  get sortDelay(): number {
    return Math.max(0, (this.order?.nextAt ?? 0) - performance.now());
  }

  sort(after: number, sorted: () => readonly Run[]): F {
    const start = performance.now();
    const frame = this.encoding.order(sorted(), this.order?.frame);
    this.order = { after, frame, nextAt: start + (performance.now() - start) * SORT_SHARE };
    return frame;
  }

  private keyOf(snapshot: Snapshot, { index, at }: SnapshotPlace): string {
    const snapshots = (this.snapshots ??= { numbers: new WeakMap(), count: 0 });
    if (!snapshots.numbers.has(snapshot)) snapshots.numbers.set(snapshot, snapshots.count++);
    return `${snapshots.numbers.get(snapshot)}:${index}:${at}`;
  }
}
