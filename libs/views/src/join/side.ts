import type { Chunk } from '../../../data/src/index.js';
import type { JoinNode } from '../../../sql/src/runtime.js';
import type { Emitter } from '../emitter.js';
import type { Context } from '../operator.js';
import { withRoom } from '../state/growth.js';
import type { KeyTable, Probe } from '../state/key-table.js';
import { RowStore } from '../state/row-store.js';
import { SlotHeap } from '../state/slot-heap.js';
import { Bound } from './bound.js';
import { ListBuckets, TimedBuckets, type Buckets } from './buckets.js';
import { Horizon } from './horizon.js';
import {
  compileHasNull,
  compileMarker,
  compilePadder,
  compilePairWriter,
  compileTest,
  type PairTest,
  type PairWriter,
  type RowWriter,
} from './pair-code.js';

export interface SavedSide {
  readonly rows: Chunk;
  readonly matches: Int32Array;
  readonly watermark: number | undefined;
}

/** One input of a join: the rows that it holds, and how to write the output for a row of its own. */
export class Side {
  readonly rows: RowStore;
  readonly buckets: Buckets;
  readonly bound: Bound | undefined;
  readonly horizon: Horizon | undefined;
  /** Finds the bucket of a row's values in the columns of `on`. */
  readonly probe: Probe;
  /** Whether a row has a NULL that lets it match nothing. Such a row is not held. */
  readonly hasNull: ((chunk: Chunk, at: number) => boolean) | undefined;
  readonly test: PairTest | undefined;
  /** In a mark join, neither side has it. */
  readonly writePair: PairWriter | undefined = undefined;
  /** Only a side whose rows show even without a match has it. */
  readonly writeUnmatched: RowWriter | undefined = undefined;
  /** Only the left side of a mark join has it. */
  readonly writeMatched: RowWriter | undefined = undefined;
  /** Whether `matches` is kept. Without a condition, a row has matches just if the other side has its bucket. */
  readonly counts: boolean;
  /** By slot: how many rows of the other side match it, or did when they expired. */
  matches = new Int32Array(16);
  /** By slot, if the side has a bound or a horizon. It spares a row that expires a look-up. */
  bucketOf = new Int32Array(16);
  private readonly timeLane: number;
  private readonly timeNullLane: number;

  constructor(node: JoinNode, context: Context, side: 0 | 1, keys: KeyTable, out: Emitter) {
    const { fields, key = [], appendOnly } = context.inputs[side];
    const on = node.on.map((pair) => fields[pair[side]]);
    const bound = node.bounds?.[side];
    const horizon = node.horizon?.input === side ? node.horizon : undefined;
    const time = bound && fields[bound.column];
    if (node.type !== 'mark') this.writePair = compilePairWriter(node, context, side, out);
    if (node.type === 'full' || node.type === (side === 0 ? 'left' : 'right')) {
      this.writeUnmatched = compilePadder(node, context, side, out);
    } else if (node.type === 'mark' && side === 0) {
      this.writeUnmatched = compileMarker(node, context, false, out);
      this.writeMatched = compileMarker(node, context, true, out);
    }
    // Once rows expire, an empty bucket no longer means that a row never had a match, so matches are counted.
    const mustCount = node.bounds !== undefined && node.type !== 'inner';
    this.test = compileTest(node, context, side) ?? (mustCount ? () => true : undefined);
    this.counts = this.test !== undefined && this.writeUnmatched !== undefined;
    // A row whose retraction came late is still held, so its key can come again with a later time.
    const identity = bound ? [...new Set([...key, bound.column])] : key;
    // Where the time is among the columns that must be equal, a bucket's rows all have the same one.
    const sorts = time !== undefined && !on.includes(time);
    const slotBytes =
      (sorts ? TimedBuckets.BYTES : ListBuckets.BYTES) +
      (bound || horizon ? SlotHeap.BYTES + 4 : 0) +
      (this.counts ? 4 : 0);
    this.rows = new RowStore(fields, appendOnly ? undefined : identity, slotBytes);
    this.buckets = sorts ? new TimedBuckets(this.rows, time) : new ListBuckets();
    this.bound = bound && new Bound(bound, context.time, !appendOnly);
    this.horizon = horizon && new Horizon(horizon, fields, context.time, -Infinity);
    this.probe = keys.probe(on);
    this.hasNull = compileHasNull(time ? [...on, time] : on);
    this.timeLane = time?.lane ?? 0;
    this.timeNullLane = time?.nullLane ?? 0;
  }

  /** 0 if the join has no bounds. */
  timeOf(chunk: Chunk, at: number): number {
    return this.bound ? (chunk[this.timeLane] as Float64Array)[at] : 0;
  }

  isLate(chunk: Chunk, at: number): boolean {
    if (!this.bound || this.timeOf(chunk, at) >= this.bound.watermark) return false;
    return this.timeNullLane === 0 || chunk[this.timeNullLane][at] === 0;
  }

  add(bucket: number, chunk: Chunk, at: number, matches: number): void {
    const slot = this.rows.add(chunk, at);
    this.buckets.add(bucket, slot);
    this.bound?.rows.set(slot, this.timeOf(chunk, at));
    this.horizon?.set(slot, chunk, at);
    if (this.bound || this.horizon) (this.bucketOf = withRoom(this.bucketOf, slot))[slot] = bucket;
    if (this.counts) (this.matches = withRoom(this.matches, slot))[slot] = matches;
  }

  remove(bucket: number, slot: number): void {
    this.bound?.rows.remove(slot);
    this.horizon?.slots.remove(slot);
    this.buckets.remove(bucket, slot);
    this.rows.remove(slot);
  }

  save(): SavedSide {
    const matches = this.counts ? this.rows.slots().map((slot) => this.matches[slot]) : new Int32Array();
    return { rows: this.rows.save(), matches, watermark: this.bound?.watermark };
  }

  restore({ rows, matches, watermark }: SavedSide): void {
    for (let at = 0; at < rows[0].length; at++) {
      this.add(this.probe.add(rows, at), rows, at, this.counts ? matches[at] : 0);
    }
    if (this.bound) this.bound.watermark = watermark as number;
  }
}
