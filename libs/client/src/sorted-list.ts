import type { Compare } from './ordering.js';

/** Up to so many changes, a splice for each is cheaper than one copy of the list. */
export const FEW = 16;

export function placeOf<T>(list: readonly T[], item: T, compare: Compare<T>, low = 0): number {
  for (let high = list.length; low < high;) {
    const middle = (low + high) >>> 1;
    if (compare(list[middle], item) < 0) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** Takes items out of a sorted list and puts others in. It may change `list` and `added`. No two items may tie. */
export function amend<T>(list: T[], removed: readonly T[], added: T[], compare: Compare<T>): T[] {
  if (removed.length + added.length <= FEW) {
    for (const item of removed) list.splice(placeOf(list, item, compare), 1);
    for (const item of added) list.splice(placeOf(list, item, compare), 0, item);
    return list;
  }
  const gone = new Set(removed);
  const kept = gone.size > 0 ? list.filter((item) => !gone.has(item)) : list;
  const merged: T[] = [];
  let next = 0;
  for (const item of added.sort(compare)) {
    for (const place = placeOf(kept, item, compare, next); next < place;) merged.push(kept[next++]);
    merged.push(item);
  }
  while (next < kept.length) merged.push(kept[next++]);
  return merged;
}
