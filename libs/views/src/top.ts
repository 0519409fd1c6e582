import { compileRowCopier, DELETE, INSERT, type Chunk, type RowCopier } from '../../data/src/index.js';
import { layoutOf, type TopNode } from '../../sql/src/runtime.js';
import { Emitter } from './emitter.js';
import { Horizon } from './join/horizon.js';
import type { Context, Operator } from './operator.js';
import { compileOrder, type RowOrder } from './order.js';
import { Forest } from './state/forest.js';
import { withRoom } from './state/growth.js';
import { KeyTable, type Probe } from './state/key-table.js';
import { PairingHeaps } from './state/pairing-heaps.js';
import { RowStore } from './state/row-store.js';

/** What is kept by slot and by partition, beside the stores' own. */
const ROW_BYTES = Forest.BYTES + 16;
const PARTITION_BYTES = 12;

/**
 * The rows of each partition whose ranks lie in a window. Those up to the window's end are sorted in a tree. The rest
 * wait in a heap, where most changes cost one comparison.
 *
 * A change notes the rows around which the window may have changed. `finish` looks at those alone, so a step emits only
 * its net change, with all retractions first.
 */
export class Top implements Operator {
  readonly due = Infinity;
  /** The first rank past the window. Ranks count from 0 here. */
  private readonly windowEnd: number;
  private readonly order: RowOrder;
  private readonly rows: RowStore;
  private readonly trees: Forest;
  /** Over append-only input there are none: a row past the window can never come back, and is not kept. */
  private readonly heaps: PairingHeaps | undefined;
  private readonly partitions: KeyTable;
  /** Its slots are partitions. */
  private readonly horizon: Horizon | undefined;
  private readonly probe: Probe;
  private readonly out: Emitter;
  private readonly copyRow: RowCopier;
  private readonly rankLane: number;
  /** By partition: the slot + 1 of the row that a new one must beat, or 0 if there is room. */
  private lasts = new Int32Array(16);
  /** By slot. */
  private partitionOf = new Int32Array(16);
  /** By slot: 1 if the row is in a heap. */
  private waits = new Int32Array(16);
  /** By slot: the `label` that the row was emitted with. */
  private shown = new Int32Array(16);
  /** By slot: 1 if it is among the first `notedCount` of `noted`. */
  private isNoted = new Int32Array(16);
  private noted = new Int32Array(16);
  private notedCount = 0;
  private entering = new Int32Array(16);
  private enteringCount = 0;

  constructor(
    private readonly node: TopNode,
    { inputs: [input], time, emit }: Context,
    saved?: unknown,
  ) {
    const columns = node.partition.map((column) => input.fields[column]);
    this.windowEnd = node.offset + node.limit;
    this.order = compileOrder(input.fields, node.order);
    this.rows = input.appendOnly
      ? new RowStore(input.fields, undefined, ROW_BYTES)
      : new RowStore(input.fields, input.key, ROW_BYTES + PairingHeaps.BYTES);
    this.heaps = input.appendOnly ? undefined : new PairingHeaps(this.rows, this.order);
    this.trees = new Forest(this.rows, this.order);
    this.partitions = new KeyTable(columns);
    this.probe = this.partitions.probe(columns);
    this.horizon = node.horizon && new Horizon(node.horizon, input.fields, time, Infinity);
    this.out = new Emitter(node.fields, emit);
    this.rankLane = layoutOf(input.fields).lanes.length;
    this.copyRow = compileRowCopier(1, this.rankLane - 1);
    if (saved) this.restore(saved as Chunk);
  }

  get bytes(): number {
    const { rows, partitions, horizon } = this;
    return rows.bytes + partitions.bytes + PARTITION_BYTES * partitions.size + (horizon?.slots.bytes ?? 0);
  }

  push(_input: number, chunk: Chunk, start: number, end: number): void {
    if (this.node.limit === 0) return;
    const partitioned = this.node.partition.length > 0;
    let partition = -1;
    for (let at = start; at < end; at++) {
      if ((chunk[0][at] & DELETE) !== 0) {
        this.remove(this.rows.find(chunk, at));
        continue;
      }
      if (partitioned || partition < 0 || this.rows.size === 0) partition = this.probe.add(chunk, at);
      this.horizon?.set(partition, chunk, at);
      const last = partition < this.lasts.length ? this.lasts[partition] - 1 : -1;
      if (last < 0 || this.order(chunk, at, this.rows.chunk, last) < 0) {
        if (last >= 0) this.evict(partition, last);
        this.admit(partition, this.store(partition, chunk, at));
      } else if (this.heaps) this.wait(partition, this.store(partition, chunk, at));
    }
  }

  finish(): void {
    const { noted, rows, horizon } = this;
    for (let n = 0; n < this.notedCount; n++) {
      this.isNoted[noted[n]] = 0;
      if (rows.has(noted[n])) this.review(noted[n]);
    }
    for (let n = 0; n < this.enteringCount; n++) this.write(INSERT, this.entering[n]);
    this.notedCount = this.enteringCount = 0;
    this.out.flush();
    for (let partition; horizon && (partition = horizon.passed()) >= 0;) this.forget(partition);
  }

  save(): Chunk {
    return this.rows.save();
  }

  private restore(rows: Chunk): void {
    this.push(0, rows, 0, rows[0].length);
    for (const slot of this.rows.slots()) this.shown[slot] = this.label(this.rankOf(slot));
    this.isNoted.fill(0);
    this.notedCount = 0;
  }

  private store(partition: number, chunk: Chunk, at: number): number {
    const slot = this.rows.add(chunk, at);
    if (slot >= this.shown.length) {
      this.partitionOf = withRoom(this.partitionOf, slot);
      this.waits = withRoom(this.waits, slot);
      this.shown = withRoom(this.shown, slot);
      this.isNoted = withRoom(this.isNoted, slot);
    }
    this.partitionOf[slot] = partition;
    return slot;
  }

  /** Puts a row into a tree that has room. */
  private admit(partition: number, slot: number): void {
    const { trees } = this;
    const { offset } = this.node;
    this.waits[slot] = 0;
    if (trees.insert(partition, slot) < offset) this.note(trees.at(partition, offset));
    this.note(slot);
    (this.lasts = withRoom(this.lasts, partition))[partition] = trees.at(partition, this.windowEnd - 1) + 1;
  }

  private evict(partition: number, last: number): void {
    this.trees.remove(partition, last);
    if (!this.heaps) return this.discard(last);
    this.wait(partition, last);
    this.note(last);
  }

  private wait(partition: number, slot: number): void {
    this.waits[slot] = 1;
    this.heaps?.add(partition, slot);
  }

  private remove(slot: number): void {
    const { trees, heaps } = this;
    const { offset, ranked } = this.node;
    const partition = this.partitionOf[slot];
    if (this.waits[slot] === 1) {
      heaps?.remove(partition, slot);
      return this.discard(slot);
    }
    if (ranked) this.note(trees.next(slot));
    if (offset > 0 && trees.rank(slot) < offset) this.note(trees.at(partition, offset));
    trees.remove(partition, slot);
    this.discard(slot);
    this.lasts[partition] = 0;
    const heir = heaps?.first(partition) ?? -1;
    if (heir >= 0) {
      heaps?.remove(partition, heir);
      this.admit(partition, heir);
    } else if (trees.size(partition) === 0) this.drop(partition);
  }

  /** Frees a partition that can change no more. Its rows stay in the output. */
  private forget(partition: number): void {
    const { trees, heaps, rows } = this;
    for (let slot; heaps && (slot = heaps.first(partition)) >= 0;) {
      heaps.remove(partition, slot);
      rows.remove(slot);
    }
    while (trees.size(partition) > 0) {
      const slot = trees.at(partition, 0);
      trees.remove(partition, slot);
      this.shown[slot] = 0;
      rows.remove(slot);
    }
    this.lasts[partition] = 0;
    this.drop(partition);
  }

  private drop(partition: number): void {
    this.partitions.remove(partition);
    this.horizon?.slots.remove(partition);
  }

  private discard(slot: number): void {
    this.show(slot, 0);
    this.rows.remove(slot);
  }

  private rankOf(slot: number): number {
    return this.waits[slot] === 1 ? this.windowEnd : this.trees.rank(slot);
  }

  private note(slot: number): void {
    if (slot < 0 || this.isNoted[slot] === 1) return;
    this.isNoted[slot] = 1;
    (this.noted = withRoom(this.noted, this.notedCount))[this.notedCount++] = slot;
  }

  /** What tells how a row of this rank is shown: 0 for not at all, else its number if those are shown, else 1. */
  private label(rank: number): number {
    if (rank < this.node.offset || rank >= this.windowEnd) return 0;
    return this.node.ranked ? rank + 1 : 1;
  }

  private review(noted: number): void {
    const { trees } = this;
    const { offset, ranked } = this.node;
    let rank = this.rankOf(noted);
    if (!this.show(noted, this.label(rank)) && rank >= offset) return;
    if (!ranked) return;
    // The rows up to the next noted one have all moved alike. So if one has kept its number, the rest have too.
    rank = Math.max(rank + 1, offset);
    let slot = trees.at(this.partitionOf[noted], rank);
    while (slot >= 0 && this.show(slot, ++rank)) slot = trees.next(slot);
  }

  /** Says whether that is a change. */
  private show(slot: number, label: number): boolean {
    if (this.shown[slot] === label) return false;
    if (this.shown[slot] !== 0) this.write(DELETE, slot);
    this.shown[slot] = label;
    if (label !== 0)
      (this.entering = withRoom(this.entering, this.enteringCount))[this.enteringCount++] = slot;
    return true;
  }

  private write(weight: number, slot: number): void {
    const { out } = this;
    const to = out.claim();
    this.copyRow(this.rows.chunk, slot, out.chunk, to);
    out.chunk[0][to] = weight;
    if (this.node.ranked) (out.chunk[this.rankLane] as Float64Array)[to] = this.shown[slot];
    out.used++;
  }
}
