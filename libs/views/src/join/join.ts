import { DELETE, INSERT, type Chunk } from '../../../data/src/index.js';
import type { JoinNode } from '../../../sql/src/runtime.js';
import { Emitter } from '../emitter.js';
import type { Context, Operator } from '../operator.js';
import { KeyTable } from '../state/key-table.js';
import { Side, type SavedSide } from './side.js';

/** Each side keeps a word for a bucket. */
const BUCKET_BYTES = 8;

/**
 * A symmetric hash join. Rows of both sides with equal values in `on` share a bucket. Each change meets the other
 * side as it stands just then, so it does not matter how the changes of the two interleave.
 */
export class Join implements Operator {
  private readonly keys: KeyTable;
  private readonly left: Side;
  private readonly right: Side;
  private readonly out: Emitter;

  constructor(
    node: JoinNode,
    private readonly context: Context,
    saved?: unknown,
  ) {
    const { inputs } = context;
    this.keys = new KeyTable(node.on.map(([left]) => ({ ...inputs[0].fields[left], nullable: false })));
    this.out = new Emitter(node.fields, context.emit);
    this.left = new Side(node, context, 0, this.keys, this.out);
    this.right = new Side(node, context, 1, this.keys, this.out);
    if (!saved) return;
    const [left, right] = saved as SavedSide[];
    this.left.restore(left);
    this.right.restore(right);
  }

  get bytes(): number {
    return this.keys.bytes + BUCKET_BYTES * this.keys.size + this.left.rows.bytes + this.right.rows.bytes;
  }

  get due(): number {
    const left = this.left.bound;
    const right = this.right.bound;
    return left && right ? Math.min(left.due(right), right.due(left)) : Infinity;
  }

  push(input: number, chunk: Chunk, start: number, end: number): void {
    const own = input === 0 ? this.left : this.right;
    const other = input === 0 ? this.right : this.left;
    const weights = chunk[0];
    for (let at = start; at < end; at++) {
      const weight = weights[at] & DELETE;
      if (own.isLate(chunk, at)) {
        this.context.late(1);
      } else if (own.hasNull?.(chunk, at)) {
        own.writeUnmatched?.(weight, chunk, at);
      } else if (weight === INSERT) {
        this.change(own, other, own.probe.add(chunk, at), chunk, -1, at);
      } else {
        const bucket = own.probe.find(chunk, at);
        const next = at + 1;
        // An update is taken in one pass, so that what it matches is not left unmatched in between.
        const isUpdate =
          next < end &&
          (weights[next] & DELETE) === 0 &&
          own.timeOf(chunk, next) === own.timeOf(chunk, at) &&
          !own.hasNull?.(chunk, next) &&
          own.probe.find(chunk, next) === bucket;
        this.change(own, other, bucket, chunk, at, isUpdate ? next : -1);
        if (isUpdate) at++;
      }
    }
  }

  finish(): void {
    const { left, right } = this;
    this.out.flush();
    const side = left.horizon ? left : right;
    for (let slot; side.horizon && (slot = side.horizon.passed()) >= 0;) this.expire(side, slot);
    if (!left.bound || !right.bound) return;
    left.bound.advance(right.bound);
    right.bound.advance(left.bound);
    for (let slot; (slot = left.bound.expired(right.bound)) >= 0;) this.expire(left, slot);
    for (let slot; (slot = right.bound.expired(left.bound)) >= 0;) this.expire(right, slot);
  }

  save(): SavedSide[] {
    return [this.left.save(), this.right.save()];
  }

  /** Takes out row `old` and puts in row `fresh`, which share a bucket and a time. Either may be -1, for none. */
  private change(own: Side, other: Side, bucket: number, chunk: Chunk, old: number, fresh: number): void {
    const hasPartners = !other.buckets.isEmpty(bucket);
    if (old >= 0) {
      const slot = own.rows.find(chunk, old);
      const matched = own.counts ? own.matches[slot] > 0 : hasPartners;
      (matched ? own.writeMatched : own.writeUnmatched)?.(DELETE, chunk, old);
      own.remove(bucket, slot);
    }
    const matches = hasPartners ? this.meet(own, other, bucket, chunk, old, fresh) : 0;
    if (fresh < 0) return this.dropIfEmpty(bucket);
    (matches > 0 ? own.writeMatched : own.writeUnmatched)?.(INSERT, chunk, fresh);
    own.add(bucket, chunk, fresh, matches);
  }

  /** Writes what a change does to pairs and to the other side's rows. It gives 0 just if `fresh` matches none. */
  private meet(own: Side, other: Side, bucket: number, chunk: Chunk, old: number, fresh: number): number {
    const { test, writePair } = own;
    const { buckets, writeMatched, writeUnmatched } = other;
    // Without a condition, the other side's rows gain their first match or lose their last all together.
    const crossesZero =
      !test && writeUnmatched !== undefined && old < 0 !== fresh < 0 && own.buckets.isEmpty(bucket);
    if (!writePair && !test && !crossesZero) return 1;
    // A left row of a mark join that leaves has its count, and changes nothing on the right.
    if (!writePair && !writeUnmatched && fresh < 0) return 0;
    const partners = other.rows.chunk;
    const time = own.timeOf(chunk, Math.max(old, fresh));
    const from = time - (other.bound?.reach ?? 0);
    const to = time + (own.bound?.reach ?? 0);
    let matches = 0;
    for (let slot = buckets.first(bucket, from, to); slot >= 0; slot = buckets.next(slot, to)) {
      const matched = old >= 0 && (!test || test(chunk, old, partners, slot, false));
      const matching = fresh >= 0 && (!test || test(chunk, fresh, partners, slot, true));
      let flips = crossesZero;
      if (other.counts && matched !== matching) {
        flips = matching ? other.matches[slot]++ === 0 : --other.matches[slot] === 0;
      }
      if (matched) writePair?.(DELETE, chunk, old, partners, slot);
      if (flips) {
        (matching ? writeUnmatched : writeMatched)?.(DELETE, partners, slot);
        (matching ? writeMatched : writeUnmatched)?.(INSERT, partners, slot);
      }
      if (matching) {
        writePair?.(INSERT, chunk, fresh, partners, slot);
        matches++;
      }
    }
    return matches;
  }

  private expire(side: Side, slot: number): void {
    const bucket = side.bucketOf[slot];
    side.remove(bucket, slot);
    this.dropIfEmpty(bucket);
  }

  private dropIfEmpty(bucket: number): void {
    if (this.left.buckets.isEmpty(bucket) && this.right.buckets.isEmpty(bucket)) this.keys.remove(bucket);
  }
}
