import { OperatorRig } from '../../../test/plan-rigs.js';
import { deadline, fieldsOf, RandomTable, scan, seeded, seeds, sorted } from '../../../test/plans.js';
import { Deadline } from './deadline.js';

const table = scan({ name: 't', fields: fieldsOf('int', 'timestamp?', 'text'), key: [0] });
const progress = [{ source: 's', lag: 3 }];

describe('Deadline', () => {
  it.each(['now', 'watermark'])('marks the rows that %s has passed, and holds only the others', (kind) => {
    for (const seed of seeds(40)) {
      const random = seeded(seed);
      const [inclusive, appendOnly] = [seed % 2 === 0, seed % 3 === 0];
      let time = 0;
      const values = () => [random(8) === 0 ? null : time - 3 + random(30) / 2, 'a'];
      const source = new RandomTable(random, 30, values, appendOnly);
      const rig = new OperatorRig(
        Deadline,
        deadline({ ...table, appendOnly }, 1, inclusive, kind === 'now' ? kind : progress),
        ['s'],
      );
      for (let step = 0; step < 40; step++) {
        time += random(3);
        if (kind === 'now') rig.clock.now = time;
        else rig.sources.s.watermark = time + 3;
        rig.push(0, source.changes(5)).finish();
        const marked = Array.from(source.rows.values(), (row) => [
          ...row,
          row[1] === null ? null : Number(inclusive ? time >= row[1] : time > row[1]),
        ]);
        expect([seed, rig.rows]).toEqual([seed, sorted(marked)]);
        expect(rig.operator.save()[0]).toHaveLength(marked.filter((row) => row[3] === 0).length);
        if (random(10) === 0) rig.restore();
      }
    }
  });

  it.each([
    [true, 10, 10],
    [true, 10.5, 11],
    [false, 10, 11],
    [false, 10.5, 11],
  ])('is due at the first millisecond that changes a row (inclusive: %s, %s)', (inclusive, time, due) => {
    const rig = new OperatorRig(Deadline, deadline(table, 1, inclusive, 'now'));
    rig.push(0, [[1, [1, time, 'a']]]).finish();
    expect(rig.operator.due).toBe(due);
    rig.clock.now = due - 1;
    expect(rig.finish()).toHaveLength(0);
    rig.clock.now = due;
    expect([rig.finish().length, rig.operator.due, rig.operator.bytes]).toEqual([2, Infinity, 0]);
  });

  it('does not take a quiet source to have moved on', () => {
    const rig = new OperatorRig(Deadline, deadline(table, 1, true, progress), ['s']);
    rig.sources.s.eventTime = { delay: 0, idleTimeout: 1, latest: 0 };
    rig.clock.now = 1000;
    expect(rig.push(0, [[1, [1, 10, 'a']]]).finish()).toEqual([[1, [1, 10, 'a', 0]]]);
    expect(rig.operator.due).toBe(Infinity);
  });
});
