import { compileRowCopier, DELETE, INSERT, type Chunk, type RowCopier } from '../../data/src/index.js';
import { layoutOf, type TopNode } from '../../sql/src/runtime.js';
import { Emitter } from './emitter.js';
import type { Context, Operator } from './operator.js';
import { compileOrder, type RowOrder } from './order.js';
import { Forest } from './state/forest.js';
import { withRoom } from './state/growth.js';
import { KeyTable, type Probe } from './state/key-table.js';
import { RowStore } from './state/row-store.js';

/** What is kept by slot and by partition, beside the stores' own. */
const ROW_BYTES = Forest.BYTES + 12;
const PARTITION_BYTES = 8;

/**
 * The rows of each partition whose ranks lie in a window. Changes go into the partition's tree, and note the rows
 * around which the window may have changed. `finish` looks at those alone, so a step emits only its net change, with
 * all retractions first.
 */
export class Top implements Operator {
  readonly due = Infinity;
  /** The first rank past the window. Ranks count from 0 here. */
  private readonly windowEnd: number;
  /** Then a row past the window can never come back, and is not kept. */
  private readonly appendOnly: boolean;
  private readonly order: RowOrder;
  private readonly rows: RowStore;
  private readonly trees: Forest;
  private readonly partitions: KeyTable;
  private readonly probe: Probe;
  private readonly out: Emitter;
  private readonly copyRow: RowCopier;
  private readonly rankLane: number;
  /** By partition, over append-only input: the slot + 1 of the row that a new one must beat, or 0 if there is room. */
  private lasts = new Int32Array(16);
  /** By slot. */
  private partitionOf = new Int32Array(16);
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
    { inputs: [input], emit }: Context,
    saved?: unknown,
  ) {
    const columns = node.partition.map((column) => input.fields[column]);
    this.windowEnd = node.offset + node.limit;
    this.appendOnly = input.appendOnly;
    this.order = compileOrder(input.fields, node.order);
    this.rows = new RowStore(input.fields, undefined, ROW_BYTES);
    this.trees = new Forest(this.rows, this.order);
    this.partitions = new KeyTable(columns);
    this.probe = this.partitions.probe(columns);
    this.out = new Emitter(node.fields, emit);
    this.rankLane = layoutOf(input.fields).lanes.length;
    this.copyRow = compileRowCopier(1, this.rankLane - 1);
    if (saved) this.restore(saved as Chunk);
  }

  get bytes(): number {
    return this.rows.bytes + this.partitions.bytes + PARTITION_BYTES * this.partitions.size;
  }

  push(_input: number, chunk: Chunk, start: number, end: number): void {
    if (this.node.limit === 0) return;
    if (this.appendOnly) return this.offer(chunk, start, end);
    for (let at = start; at < end; at++) {
      if ((chunk[0][at] & DELETE) === 0) this.insert(this.probe.add(chunk, at), chunk, at);
      else this.remove(this.probe.find(chunk, at), chunk, at);
    }
  }

  finish(): void {
    const { noted, rows } = this;
    for (let n = 0; n < this.notedCount; n++) {
      this.isNoted[noted[n]] = 0;
      if (rows.has(noted[n])) this.review(noted[n]);
    }
    for (let n = 0; n < this.enteringCount; n++) this.write(INSERT, this.entering[n]);
    this.notedCount = this.enteringCount = 0;
    this.out.flush();
  }

  save(): Chunk {
    return this.rows.save();
  }

  private restore(rows: Chunk): void {
    for (let at = 0; at < rows[0].length; at++) this.insert(this.probe.add(rows, at), rows, at);
    for (const slot of this.rows.slots()) this.shown[slot] = this.label(this.trees.rank(slot));
    this.isNoted.fill(0);
    this.notedCount = 0;
  }

  private offer(chunk: Chunk, start: number, end: number): void {
    const partitioned = this.node.partition.length > 0;
    let partition = -1;
    for (let at = start; at < end; at++) {
      if (partitioned || partition < 0) partition = this.probe.add(chunk, at);
      const last = partition < this.lasts.length ? this.lasts[partition] - 1 : -1;
      if (last >= 0) {
        if (this.order(chunk, at, this.rows.chunk, last) >= 0) continue;
        this.discard(partition, last);
      }
      this.insert(partition, chunk, at);
    }
  }

  private insert(partition: number, chunk: Chunk, at: number): void {
    const { trees, windowEnd } = this;
    const { offset } = this.node;
    const slot = this.rows.add(chunk, at);
    (this.partitionOf = withRoom(this.partitionOf, slot))[slot] = partition;
    this.shown = withRoom(this.shown, slot);
    this.isNoted = withRoom(this.isNoted, slot);
    const rank = trees.insert(partition, slot);
    if (rank >= windowEnd) return;
    this.note(slot);
    if (rank < offset) this.note(trees.at(partition, offset));
    this.note(trees.at(partition, windowEnd));
    if (!this.appendOnly) return;
    (this.lasts = withRoom(this.lasts, partition))[partition] = trees.at(partition, windowEnd - 1) + 1;
  }

  private remove(partition: number, chunk: Chunk, at: number): void {
    const { trees, windowEnd } = this;
    const { offset, ranked } = this.node;
    const slot = trees.find(partition, chunk, at);
    const rank = trees.rank(slot);
    this.discard(partition, slot);
    if (trees.size(partition) === 0) return this.partitions.remove(partition);
    if (rank >= windowEnd) return;
    if (ranked) this.note(trees.at(partition, rank));
    if (rank < offset) this.note(trees.at(partition, offset - 1));
    this.note(trees.at(partition, windowEnd - 1));
  }

  private discard(partition: number, slot: number): void {
    this.show(slot, 0);
    this.trees.remove(partition, slot);
    this.rows.remove(slot);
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
    let rank = trees.rank(noted);
    if (!this.show(noted, this.label(rank)) && rank >= offset) return;
    if (!ranked) return;
    // The rows up to the next noted one have all moved alike. So if one has kept its number, the rest have too.
    rank = Math.max(rank + 1, offset);
    let slot = trees.at(this.partitionOf[noted], rank);
    while (slot >= 0 && rank < this.windowEnd && this.show(slot, ++rank)) slot = trees.next(slot);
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
