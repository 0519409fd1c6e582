/** With its length, text of this many bytes fills four words. */
export const MAX_SHORT_TEXT = 15;

const FIRST_BITS = 5;

/**
 * Remembers short strings by four words that hold their bytes and their length. Decoding one costs more than all the
 * rest of a row, and most repeat. Unlike a dictionary kept by both ends, its size is bounded and a reader can join at any time.
 */
export class ShortStrings {
  // Two entries a set. All zeroes is the empty string's key, so the cache is right from the start.
  private shift = 32 - FIRST_BITS;
  private keys = new Int32Array(8 << FIRST_BITS);
  private strings = new Array<string>(2 << FIRST_BITS).fill('');
  private misses = 0;

  /** It grows to at most 2 to the power of `maxBits` sets, of 48 bytes each. */
  constructor(private readonly maxBits: number) {}

  find(a: number, b: number, c: number, d: number): string | undefined {
    const { keys } = this;
    const at = this.setOf(a, b, c, d) << 3;
    if (keys[at] === a && keys[at + 1] === b && keys[at + 2] === c && keys[at + 3] === d)
      return this.strings[at >> 2];
    if (keys[at + 4] === a && keys[at + 5] === b && keys[at + 6] === c && keys[at + 7] === d)
      return this.strings[(at >> 2) + 1];
    return undefined;
  }

  keep(a: number, b: number, c: number, d: number, text: string): string {
    // Two entries a set miss seldom only while most sets are empty.
    if (this.shift > 32 - this.maxBits && ++this.misses > this.strings.length / 4) this.grow();
    const { keys, strings } = this;
    const at = this.setOf(a, b, c, d) << 3;
    for (let n = 0; n < 4; n++) keys[at + 4 + n] = keys[at + n];
    keys[at] = a;
    keys[at + 1] = b;
    keys[at + 2] = c;
    keys[at + 3] = d;
    strings[(at >> 2) + 1] = strings[at >> 2];
    return (strings[at >> 2] = text);
  }

  private setOf(a: number, b: number, c: number, d: number): number {
    const mixed =
      Math.imul(a, 0x9e3779b1) ^
      Math.imul(b, 0x85ebca6b) ^
      Math.imul(c, 0xc2b2ae35) ^
      Math.imul(d, 0x27d4eb2f);
    return Math.imul(mixed ^ (mixed >>> 15), 0x9e3779b1) >>> this.shift;
  }

  /** The strings stay, so that those held elsewhere go on being equal to them at a glance. */
  private grow(): void {
    const { keys, strings } = this;
    this.shift--;
    this.keys = new Int32Array(2 * keys.length);
    this.strings = new Array<string>(2 * strings.length).fill('');
    strings.forEach((text, n) => {
      this.misses = 0;
      if (text !== '') this.keep(keys[4 * n], keys[4 * n + 1], keys[4 * n + 2], keys[4 * n + 3], text);
    });
  }
}
