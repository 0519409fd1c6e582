import { OperatorRig } from '../../../test/plan-rigs.js';
import { ascending, fieldsOf, RandomTable, scan, seeded, seeds, sorted, top } from '../../../test/plans.js';
import { Top } from './top.js';

const fields = fieldsOf('int', 'text?', 'int?');
const table = scan({ name: 't', fields, key: [0] });
const order = [{ column: 2, descending: true, nullsFirst: true }, ascending(0)];
const adding = (count: number) => seeds(count).map((n) => [1, [n, 'a', n]]);

describe('Top', () => {
  it.each([
    [false, false],
    [false, true],
    [true, false],
    [true, true],
  ])('emits just the net change of a sorted slice (ranked: %s, append-only: %s)', (ranked, appendOnly) => {
    for (const seed of seeds(120)) {
      const random = seeded(seed);
      const [offset, limit] = [[0, 0, 1, 5][random(4)], [0, 1, 2, 3, 10, Infinity][random(6)]];
      const partition = seed % 2 ? [1] : [];
      const values = () => [[null, 'a', 'b'][random(3)], random(10) === 0 ? null : random(30)];
      const source = new RandomTable(random, 3 + random(40), values, appendOnly);
      const rig = new OperatorRig(
        Top,
        top({ ...table, appendOnly }, { partition, order, offset, limit, ranked }),
      );
      for (let step = 0; step < 30; step++) {
        const changes = source.changes(random(3) === 0 ? 12 : 2);
        const emitted = rig.push(0, changes).finish();
        const all = [...source.rows.values()].sort((a, b) => (b[2] ?? 99) - (a[2] ?? 99) || a[0] - b[0]);
        const groups = partition.length
          ? [null, 'a', 'b'].map((key) => all.filter((row) => row[1] === key))
          : [all];
        const expected = groups.flatMap((rows) =>
          rows.map((row, n) => (ranked ? [...row, n + 1] : row)).slice(offset, offset + limit),
        );
        expect([seed, rig.rows]).toEqual([seed, sorted(expected)]);
        const weights = emitted.map(([weight]) => weight);
        const untouched = emitted.filter(([, [id]]) => !changes.some(([, row]) => row[0] === id));
        expect(weights).toEqual(weights.toSorted());
        expect(new Set(sorted(untouched.map(([, row]) => row))).size).toBe(untouched.length);
        if (random(15) === 0) rig.restore();
      }
      if (appendOnly) continue;
      rig
        .push(
          0,
          Array.from(source.rows.values(), (row) => [-1, row]),
        )
        .finish();
      expect([rig.rows, rig.operator.bytes]).toEqual([[], 0]);
    }
  });

  it('lets a row go from a window that is not full, and brings the next into one that is', () => {
    const emitted = [5, 25].map((count) => {
      const rig = new OperatorRig(Top, top(table, { order, limit: 20 }));
      rig.push(0, adding(count)).finish();
      return rig.push(0, [[-1, [count - 1, 'a', count - 1]]]).finish();
    });
    expect(emitted).toEqual([
      [[-1, [4, 'a', 4]]],
      [
        [-1, [24, 'a', 24]],
        [1, [4, 'a', 4]],
      ],
    ]);
  });

  it('holds only offset + limit rows of a stream', () => {
    const [few, many] = [12, 5000].map((count) => {
      const rig = new OperatorRig(Top, top({ ...table, appendOnly: true }, { order, offset: 2, limit: 10 }));
      expect(rig.push(0, adding(count)).finish()).toHaveLength(10);
      return rig.operator.bytes;
    });
    expect(many).toBe(few);
  });
});
