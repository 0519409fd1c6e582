import type { Key } from '../../data/src/index.js';

const SPLIT_AT = 32_768;
const SHARD_BITS = 8;

function hashOf(key: Key): number {
  if (typeof key === 'bigint') return hashOf(Number(BigInt.asIntN(32, key ^ (key >> 32n))));
  if (typeof key === 'number') return Math.imul(key ^ (key / 2 ** 32) ^ ((key % 1) * 2 ** 30), 0x9e3779b1);
  let hash = 0;
  // A long key is sampled, from its end, where keys tend to differ.
  for (let at = key.length - 1, step = 1 + (key.length >> 5); at >= 0; at -= step) {
    hash = Math.imul(hash ^ key.charCodeAt(at), 0x9e3779b1);
  }
  return hash;
}

/**
 * Finds a key's row. A Map stops the thread for as long as it takes to rehash, which is 370 ms at two million
 * keys, so a large index is many small Maps.
 */
export class KeyIndex<Row> {
  private shards = [new Map<Key, Row>()];

  /** The Map in which `key` belongs. */
  shardOf(key: Key): Map<Key, Row> {
    if (this.shards.length === 1) {
      if (this.shards[0].size < SPLIT_AT) return this.shards[0];
      this.split();
    }
    return this.shards[hashOf(key) >>> (32 - SHARD_BITS)];
  }

  private split(): void {
    const [all] = this.shards;
    this.shards = Array.from({ length: 2 ** SHARD_BITS }, () => new Map<Key, Row>());
    all.forEach((row, key) => this.shardOf(key).set(key, row));
  }
}
