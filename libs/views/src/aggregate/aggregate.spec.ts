import { retract, Rig, type Row } from '../../../../test/aggregates/rig.js';

const rigOf = (type: string, names: string[], more = {}) =>
  new Rig({
    columns: { id: 'int', ts: 'timestamp?', x: `${type}?` },
    calls: names.map((name) => (name === '*' ? { name: 'count' } : { name, of: 'x' })),
    ...more,
  });
const rowsOf = (...values: unknown[]): Row[] => values.map((x, id) => ({ id, ts: 0, x }));
const at = (ts: number | null, x = 1): Row => ({ id: ts ?? 0, ts, x });
const TUMBLE = { kind: 'hop', size: 10, slide: 10 };
const SESSION = { kind: 'session', gap: 10 };

describe('an aggregate', () => {
  it('has no sum when only a NULL is left', () => {
    const rig = rigOf('int', ['sum', 'count', '*']);
    const rows = rowsOf(5, null);
    rig.step(...rows);
    expect(rig.step(retract(rows[0]))).toEqual([
      ['-', 5, 1, 2],
      ['+', null, 0, 1],
    ]);
  });

  it('emits nothing when one of two equal maxima goes', () => {
    const rig = rigOf('int', ['max']);
    const rows = rowsOf(1, 2, 3, 3);
    rig.step(...rows);
    expect(rig.step(retract(rows[2]))).toEqual([]);
    expect(rig.step(retract(rows[3]))).toEqual([
      ['-', 3],
      ['+', 2],
    ]);
  });

  it('deletes a group with its last row, but keeps a global row from the first step on', () => {
    const [grouped, global] = [rigOf('int', ['*'], { groups: ['x'] }), rigOf('int', ['*'])];
    const [row] = rowsOf(7);
    global.restore();
    expect([grouped.step(), global.step()]).toEqual([[], [['+', 0]]]);
    for (const rig of [grouped, global]) rig.step(row);
    expect(grouped.step(retract(row))).toEqual([['-', 7, 1]]);
    expect(global.step(retract(row))).toEqual([
      ['-', 1],
      ['+', 0],
    ]);
  });

  it.each([1e20, 1e308, NaN, Infinity])(
    'is left with 1 after adding %d and 1, and deleting the first',
    (first) => {
      const rig = rigOf('double', ['sum', 'avg', 'stddev_pop']);
      const rows = rowsOf(first, 1);
      rig.step(...rows);
      rig.step(retract(rows[0]));
      expect(rig.rows).toEqual([[1, 1, 0]]);
    },
  );

  it.each([
    ['double', 2 ** -53],
    ['real', 2 ** -24],
  ])('lets the least term break a tie in a sum of %s', (type, half) => {
    const rig = rigOf(type, ['sum']);
    const rows = rowsOf(1, half, 2 ** -140);
    expect(rig.step(...rows)).toEqual([['+', 1 + 2 * half]]);
    expect(rig.step(retract(rows[2]))[1]).toEqual(['+', 1]);
  });

  it.each([
    ['double', 1.5e308],
    ['real', 2 ** 127],
    ['numeric', '9'.repeat(131_072)],
    ['interval', { months: 2 ** 31 - 1, days: 0, microseconds: 0n }],
  ])('leaves a group out while its sum of %s is out of range', (type, large) => {
    const rig = rigOf(type, ['sum']);
    const rows = rowsOf(large, large);
    rig.step(rows[0]);
    expect(rig.step(rows[1])).toEqual([['-', large]]);
    expect(rig.step(retract(rows[0]))).toEqual([['+', large]]);
    expect(rig.failures).toEqual([`${type} out of range.`]);
  });

  it('keeps a sum of ints exact while it is beyond 2^53', () => {
    const rig = rigOf('int', ['sum'], { columns: { x: 'int' }, appendOnly: true });
    const many = (x: number) => [new Uint8Array(2 ** 22 + 1), new Int32Array(2 ** 22 + 1).fill(x)];
    rig.operator.push(0, many(2 ** 31 - 1), 0, 2 ** 22 + 1);
    expect([rig.step(), rig.failures.length]).toEqual([[], 1]);
    rig.operator.push(0, many(2 - 2 ** 31), 0, 2 ** 22 + 1);
    expect(rig.step()).toEqual([['+', 2 ** 22 + 1]]);
  });

  it('gives a sum of distinct numerics the scale of the rows that are left', () => {
    const rig = rigOf('numeric', [], { calls: [{ name: 'sum', of: 'x', distinct: true }] });
    const rows = rowsOf('1.000', '1.0', '2');
    expect(rig.step(...rows)).toEqual([['+', '3.000']]);
    expect(rig.step(retract(rows[0]))[1]).toEqual(['+', '3.0']);
    expect(rig.step(retract(rows[1]))[1]).toEqual(['+', '2']);
  });

  it('finds each next maximum of a large group that came in order', () => {
    const rig = rigOf('int', ['max']);
    const rows = rowsOf(...Array(5000).keys());
    rig.step(...rows);
    const maxima = rows.toReversed().map((row) => rig.step(retract(row))[1][1]);
    expect(maxima).toEqual(rows.map(({ x }) => (x < 4999 ? 4998 - x : null)));
  });

  it('counts the text that it holds', () => {
    const rig = rigOf('text', ['min']);
    const rows = rowsOf('a', 'b'.repeat(10_000));
    rig.step(...rows);
    const { bytes } = rig.operator;
    rig.step(retract(rows[1]));
    expect(bytes - rig.operator.bytes).toBeGreaterThan(10_000);
  });
});

describe.each([TUMBLE, SESSION])('a $kind window', (window) => {
  it('closes in a step without rows, and frees its state', () => {
    const rig = rigOf('int', ['sum'], { window: { ...window, emit: 'close' } });
    expect(rig.step(at(-10, 4))).toEqual([]);
    rig.watermark = -0.001;
    expect(rig.step()).toEqual([]);
    rig.watermark = 0;
    expect([rig.step(), rig.operator.bytes, rig.operator.due]).toEqual([[['+', -10, 0, 4]], 0, Infinity]);
  });

  it('takes the rows of the step that closes it, and counts a late update once', () => {
    const rig = rigOf('int', ['sum'], { window });
    rig.watermark = 100;
    expect(rig.step(at(0), at(20))).toHaveLength(2);
    expect([rig.step(retract(at(0)), at(0, 2)), rig.late]).toEqual([[], 1]);
    expect([rig.step(retract(at(20)), at(30)), rig.late]).toEqual([[], 3]);
  });

  it('follows presumed time no further than its own end', () => {
    const rig = rigOf('int', ['sum'], { window });
    rig.step(at(0));
    rig.presumed = 1e12;
    rig.step();
    rig.presumed = -Infinity;
    expect([rig.step(at(9), at(10)), rig.late]).toEqual([[['+', 10, 20, 1]], 1]);
  });

  it('never closes without progress', () => {
    const rig = rigOf('int', ['sum'], { window: { ...window, progress: undefined } });
    rig.watermark = 100;
    rig.step(at(0));
    expect([rig.operator.due, rig.step(retract(at(0)))]).toEqual([Infinity, [['-', 0, 10, 1]]]);
  });

  it('fails a row that has no time, or no room for its end, and passes over its retraction', () => {
    const rig = rigOf('int', ['sum'], { window });
    const rows = [at(null), { ...at(1), ts: 8.64e15 }];
    expect(rig.step(...rows, ...rows.map(retract))).toEqual([]);
    expect(rig.failures).toEqual([expect.stringContaining('NULL'), expect.stringContaining('out of range')]);
  });
});

describe('sessions', () => {
  it('merge through a row between them, and split when it goes', () => {
    const rig = rigOf('int', ['*'], { window: SESSION });
    rig.step(at(0), at(10), at(11));
    expect(rig.step(at(5))).toEqual([
      ['-', 10, 21, 2],
      ['-', 0, 10, 1],
      ['+', 0, 21, 4],
    ]);
    expect(rig.step(retract(at(5)), at(5, 2))).toEqual([]);
    rig.step(retract(at(5, 2)));
    expect(rig.rows.sort()).toEqual([
      [0, 10, 1],
      [10, 21, 2],
    ]);
  });
});
