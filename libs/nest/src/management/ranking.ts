import { setImmediate as nextTurn } from 'node:timers/promises';

/** About a millisecond's worth. */
const COMPARISONS_PER_TURN = 20_000;

/**
 * The numbers below `count` that would stand from `from` up to `to` if all were sorted, with ties in their own order.
 * It is a quicksort that enters only the parts which overlap those places, and gives the event loop back as it goes.
 */
export async function ranked(
  count: number,
  from: number,
  to: number,
  compare: (a: number, b: number) => number,
): Promise<number[]> {
  const items = new Uint32Array(count);
  for (let n = 0; n < count; n++) items[n] = n;
  let left = COMPARISONS_PER_TURN;
  const parts = [[0, count]];
  for (let part; (part = parts.pop());) {
    const [start, end] = part;
    if (end - start < 2 || end <= from || start >= to) continue;
    swap(items, start + Math.floor(Math.random() * (end - start)), end - 1);
    const pivot = items[end - 1];
    let split = start;
    for (let n = start; n < end - 1; n++) {
      if ((compare(items[n], pivot) || items[n] - pivot) < 0) swap(items, n, split++);
      if (--left > 0) continue;
      left = COMPARISONS_PER_TURN;
      await nextTurn();
    }
    swap(items, split, end - 1);
    parts.push([start, split], [split + 1, end]);
  }
  return [...items.subarray(from, to)];
}

function swap(items: Uint32Array, a: number, b: number): void {
  const held = items[a];
  items[a] = items[b];
  items[b] = held;
}
