import { ascending, chunkOf, fieldsOf, seeded, seeds } from '../../../../test/plans.js';
import { compileOrder } from '../order.js';
import { Forest } from './forest.js';
import { RowStore } from './row-store.js';

const fields = fieldsOf('int');

function plant() {
  const order = compileOrder(fields, [ascending(0)]);
  const rows = new RowStore(fields, undefined, 0);
  const counter = { comparisons: 0 };
  const forest = new Forest(rows, (a, i, b, j) => (counter.comparisons++, order(a, i, b, j)));
  return { rows, forest, counter };
}

describe('Forest', () => {
  it('keeps the ranks of rows as they come and go', () => {
    const { rows, forest } = plant();
    const random = seeded(1);
    const model: number[][] = [[], [], []];
    for (const step of seeds(20_000)) {
      const tree = random(3);
      const slots = model[tree];
      if (slots.length > random(800)) {
        const [slot] = slots.splice(random(slots.length), 1);
        forest.remove(tree, slot);
        rows.remove(slot);
      } else {
        const value = random(500);
        const slot = rows.add(chunkOf(fields, [[value]]), 0);
        const rank = slots.filter((other) => (rows.chunk[1][other] as number) <= value).length;
        slots.splice(rank, 0, slot);
        if (forest.insert(tree, slot) !== rank) throw new Error(`The rank is wrong at step ${step}.`);
      }
      if (step % 200 > 0) continue;
      const found = slots.map((slot, rank) => [forest.at(tree, rank), forest.rank(slot), forest.next(slot)]);
      expect(found).toEqual(slots.map((slot, rank) => [slot, rank, slots[rank + 1] ?? -1]));
    }
  });

  it.each<[string, (n: number) => number]>([
    ['ascending', (n) => n],
    ['descending', (n) => -n],
    ['closing in', (n) => (n % 2 ? n : 100_000 - n)],
  ])('stays shallow when rows come %s', (_, valueOf) => {
    const { rows, forest, counter } = plant();
    const chunk = chunkOf(
      fields,
      seeds(16_384).map((n) => [valueOf(n)]),
    );
    let deepest = 0;
    for (const at of seeds(16_384)) {
      counter.comparisons = 0;
      forest.insert(0, rows.add(chunk, at));
      deepest = Math.max(deepest, counter.comparisons);
    }
    // A subtree has at most 3/4 of its parent's weight.
    expect(deepest).toBeLessThanOrEqual(Math.log(16_384) / Math.log(4 / 3));
  });
});
