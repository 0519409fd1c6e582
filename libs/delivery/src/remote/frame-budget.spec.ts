import { expect, it } from '@jest/globals';
import { FrameBudget } from './audience.js';

it('lets go of a frame that nobody has come for, long before its budget is used up', () => {
  let now = 0;
  const budget = new FrameBudget(() => now);
  const shelf = new Map();
  for (; now <= 60_000; now += 500) budget.keep({ frame: { bytes: 1, empty: false }, shelf, key: now });
  expect([...shelf.keys()].slice(-4)).toEqual([58_500, 59_000, 59_500, 60_000]);
  expect(shelf.size).toBeLessThan(8);
});
