import { describe, expect, it } from '@jest/globals';
import { ShortStrings } from './short-strings.js';

describe('the cache of short strings', () => {
  it('knows the empty string from the start, and nothing else', () => {
    const strings = new ShortStrings(15);
    expect(strings.find(0, 0, 0, 0)).toBe('');
    expect(strings.find(1, 0, 0, 0)).toBeUndefined();
  });

  it('grows until it holds nearly all of ten thousand, and never gives a wrong one', () => {
    const strings = new ShortStrings(15);
    let misses = 0;
    for (let round = 0; round < 12; round++) {
      misses = 0;
      for (let n = 1; n <= 10_000; n++) {
        const found = strings.find(n & 15, n >> 4, 0, n % 3);
        if (found === undefined) misses++;
        if ((found ?? strings.keep(n & 15, n >> 4, 0, n % 3, `s${n}`)) !== `s${n}`) throw new Error(`s${n}`);
      }
    }
    expect(misses).toBeLessThan(600);
  });
});
