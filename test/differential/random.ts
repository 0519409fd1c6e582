/** A seeded stream of choices. */
export class Random {
  constructor(private state: number) {}

  /** A whole number from 0 to `bound` - 1. */
  below(bound: number): number {
    this.state = (this.state + 0x9e3779b9) | 0;
    let bits = Math.imul(this.state ^ (this.state >>> 16), 0x21f0aaad);
    bits = Math.imul(bits ^ (bits >>> 15), 0x735a2d97);
    return ((bits ^ (bits >>> 15)) >>> 0) % bound;
  }

  between(least: number, most: number): number {
    return least + this.below(most - least + 1);
  }

  chance(percent: number): boolean {
    return this.below(100) < percent;
  }

  pick<T>(from: readonly T[]): T {
    return from[this.below(from.length)];
  }

  /** Makes one of the choices, each as often as its weight says. */
  weighted<T>(...choices: [weight: number, make: () => T][]): T {
    return this.pick(choices.flatMap(([weight, make]) => Array(weight).fill(make)))();
  }

  several<T>(least: number, most: number, make: (n: number) => T): T[] {
    return Array.from({ length: this.between(least, most) }, (_, n) => make(n));
  }

  shuffled<T>(items: readonly T[]): T[] {
    const left = [...items];
    return items.map(() => left.splice(this.below(left.length), 1)[0]);
  }
}
