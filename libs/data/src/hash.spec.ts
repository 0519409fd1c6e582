import { expect, it } from '@jest/globals';
import { mixText } from './hash.js';

it('tells apart texts that differ only in the top bits of their characters', () => {
  const hashes = new Set();
  for (let bits = 0; bits < 4096; bits++) {
    const codes = Array.from(
      { length: 12 },
      (_, n) => 64 + ((bits >> n) & 1) * 0x8000 + (n % 4 === 3 ? (bits >> n) & 1 : 0),
    );
    hashes.add(mixText(12345, String.fromCharCode(...codes), 12));
  }
  expect(hashes.size).toBe(4096);
});
