function mix(value: number): number {
  value = Math.imul(value ^ (value >>> 16), 0x21f0aaad);
  value = Math.imul(value ^ (value >>> 15), 0x735a2d97);
  return (value ^ (value >>> 15)) >>> 0;
}

/** Seeded random numbers, in a series for each change, so that a restart can take up at any change. */
export class Dice {
  private readonly seed: number;
  private state = 0;

  constructor(seed: string) {
    this.seed = Array.from(seed).reduce((hash, character) => mix(hash + character.charCodeAt(0)), 1);
  }

  turnTo(change: number): void {
    this.state = mix(mix(this.seed + Math.floor(change / 2 ** 32)) ^ mix(change));
  }

  /** From 0 up to, but not including, 1. */
  fraction(): number {
    this.state = (this.state + 0x9e3779b9) | 0;
    return mix(this.state) / 2 ** 32;
  }

  below(bound: number): number {
    return Math.floor(this.fraction() * bound);
  }

  pick<T>(choices: readonly T[]): T {
    return choices[this.below(choices.length)];
  }
}
