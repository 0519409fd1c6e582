import { expect, it } from '@jest/globals';
import { ranked } from './ranking.js';

it('finds one page of many items in linear work, and lets the event loop turn meanwhile', async () => {
  const count = 100_000;
  let [comparisons, comparisonsAtFirstTurn] = [0, Infinity];
  setImmediate(() => (comparisonsAtFirstTurn = comparisons));
  const page = await ranked(count, 10, 13, (a, b) => (comparisons++, b - a));
  expect(page).toEqual([count - 11, count - 12, count - 13]);
  expect(comparisonsAtFirstTurn).toBeLessThan(count);
  expect(comparisons).toBeLessThan(12 * count);
});
