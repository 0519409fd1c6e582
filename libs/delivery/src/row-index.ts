const SPLIT_AT = 32_768;
const SHARD_BITS = 8;
const FIRST_PAIRS = 16;
/** While an index fits in cache, a second probe's mispredicted branch is its main cost, so it is kept sparse. */
const SPARSE_PAIRS = 8192;
const SPARSE_LOAD = 0.2;
/** From 0.3 to 0.6, and half for the first. Shards fill alike, and with one limit they would all grow in the same moment. */
const MAX_LOADS = Float64Array.from(
  { length: 2 ** SHARD_BITS },
  (_, n) => 0.6 - (0.3 * ((n + 85) & 255)) / 256,
);

/**
 * Finds a table's rows by the hashes of their keys. A shard holds pairs of a hash and its row + 1, or 0 if empty. The
 * hash's top bits pick the shard, and probing is linear from the pair that its low bits give. Growing one array of
 * millions would stop the thread, so a large index is many small ones.
 */
export class RowIndex {
  shards: Int32Array[] = [new Int32Array(2 * FIRST_PAIRS)];
  /** `(hash >>> 24) & shardMask` is the shard. */
  shardMask = 0;
  private counts = new Int32Array(1);

  add(hash: number, row: number): void {
    if (this.shardMask === 0 && this.counts[0] === SPLIT_AT) this.split();
    const n = (hash >>> 24) & this.shardMask;
    const full = this.shards[n];
    const maxLoad = this.shardMask === 0 && full.length < 2 * SPARSE_PAIRS ? SPARSE_LOAD : MAX_LOADS[n];
    if (2 * ++this.counts[n] > full.length * maxLoad) {
      const grown = (this.shards[n] = new Int32Array(2 * full.length));
      for (let at = 0; at < full.length; at += 2)
        if (full[at + 1] !== 0) place(grown, full[at], full[at + 1]);
    }
    place(this.shards[n], hash, row + 1);
  }

  /** Says that a row has moved. */
  move(hash: number, from: number, to: number): void {
    const pairs = this.shards[(hash >>> 24) & this.shardMask];
    pairs[pairOf(pairs, hash, from) + 1] = to + 1;
  }

  remove(hash: number, row: number): void {
    const n = (hash >>> 24) & this.shardMask;
    const pairs = this.shards[n];
    const mask = pairs.length - 1;
    let hole = pairOf(pairs, hash, row);
    this.counts[n]--;
    // Each later pair that may stand earlier fills the hole, so that probing can stop at the first empty one.
    for (let at = (hole + 2) & mask; pairs[at + 1] !== 0; at = (at + 2) & mask) {
      if (((at - (pairs[at] << 1)) & mask) < ((at - hole) & mask)) continue;
      pairs[hole] = pairs[at];
      pairs[hole + 1] = pairs[at + 1];
      hole = at;
    }
    pairs[hole + 1] = 0;
  }

  private split(): void {
    const [all] = this.shards;
    this.shards = Array.from(
      { length: 2 ** SHARD_BITS },
      () => new Int32Array(all.length >> (SHARD_BITS - 1)),
    );
    this.counts = new Int32Array(2 ** SHARD_BITS);
    this.shardMask = 2 ** SHARD_BITS - 1;
    for (let at = 0; at < all.length; at += 2) if (all[at + 1] !== 0) this.add(all[at], all[at + 1] - 1);
  }
}

function place(pairs: Int32Array, hash: number, entry: number): void {
  const mask = pairs.length - 1;
  let at = (hash << 1) & mask;
  while (pairs[at + 1] !== 0) at = (at + 2) & mask;
  pairs[at] = hash;
  pairs[at + 1] = entry;
}

function pairOf(pairs: Int32Array, hash: number, row: number): number {
  const mask = pairs.length - 1;
  let at = (hash << 1) & mask;
  while (pairs[at + 1] !== row + 1) at = (at + 2) & mask;
  return at;
}
