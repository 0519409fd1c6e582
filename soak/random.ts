/** Folds a 32-bit value into a hash. */
export function mix(hash: number, value: number): number {
  const product = Math.imul(hash ^ value, 0x9e3779b1);
  return Math.imul(product ^ (product >>> 15), 0x85ebca6b) ^ (product >>> 13);
}

/** The same seeds give the same series. */
export class Random {
  private readonly seed: number;
  private drawn = 0;

  constructor(...seeds: number[]) {
    this.seed = seeds.reduce(mix, 1);
  }

  below(bound: number): number {
    return (mix(mix(this.seed, ++this.drawn), this.seed) >>> 0) % bound;
  }

  pick<T>(items: readonly T[]): T {
    return items[this.below(items.length)];
  }
}
