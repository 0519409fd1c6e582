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

it('tells apart keys of several texts, wherever the same characters are cut into them', () => {
  const hashOf = (texts) => texts.reduce((hash, text) => mixText(hash, text, text.length), 12345);
  // The second spelling would cancel a length that was only XORed in with the first character.
  const spellings = [
    (length) => 'x'.repeat(length),
    (length) => String.fromCharCode(120 ^ length).padEnd(length, 'x'),
  ];
  for (const spell of spellings) {
    const hashes = [];
    for (let a = 1; a < 40; a++)
      for (let b = 1; b < 40; b++) hashes.push(hashOf([a, b, 90 - a - b].map(spell)));
    expect(new Set(hashes).size).toBe(hashes.length);
  }
  expect(hashOf(['', 'x'])).not.toBe(hashOf(['x', '']));
});
