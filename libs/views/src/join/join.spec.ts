import { OperatorRig } from '../../../../test/plan-rigs.js';
import {
  call,
  column,
  compare,
  fieldsOf,
  join,
  RandomTable,
  scan,
  seeded,
  seeds,
  sorted,
} from '../../../../test/plans.js';
import { constant, form } from '../../../sql/src/expression.js';
import { Join } from './join.js';

const TYPES = ['inner', 'left', 'right', 'full', 'mark'];
const input = (fields, appendOnly = false) => ({ ...scan({ name: 't', fields, key: [0] }), appendOnly });

function naive(type, lefts, rights, matches) {
  const nulls = [null, null, null, null];
  if (type === 'mark') return lefts.map((l) => [...l, Number(rights.some((r) => matches(l, r)))]);
  const rows = lefts.flatMap((l) => rights.filter((r) => matches(l, r)).map((r) => [...l, ...r]));
  if (type === 'left' || type === 'full') {
    rows.push(...lefts.filter((l) => !rights.some((r) => matches(l, r))).map((l) => [...l, ...nulls]));
  }
  if (type === 'right' || type === 'full') {
    rows.push(...rights.filter((r) => !lefts.some((l) => matches(l, r))).map((r) => [...nulls, ...r]));
  }
  return rows;
}

describe('Join', () => {
  const fields = fieldsOf('int', 'text?', 'int?', 'bigint');
  const table = input(fields);
  const row = (id, key, value = 1) => [id, key, value, 0n];
  // It fails where the right value is 0.
  const quotient = (pair) =>
    compare(call('/', 'int', column(pair, 2), column(pair, 6)), '>=', constant('int', 1));

  it.each(TYPES)('equals a recomputed %s join after every step', (type) => {
    for (const seed of seeds(48)) {
      const random = seeded(seed);
      const [on, tests] = [[[], [1], [1, 3]][seed % 3], seed % 2 === 0];
      const appendOnly = [random(4) === 0, random(4) === 0];
      const values = () => [
        [null, 'a', 'b', 'c'][random(4)],
        [null, 0, 1, 2, 3][random(5)],
        BigInt(random(2)),
      ];
      const tables = appendOnly.map((only) => new RandomTable(random, 2 + random(8), values, only));
      const [left, right] = appendOnly.map((only) => input(fields, only));
      const rig = new OperatorRig(
        Join,
        join(
          type,
          left,
          right,
          on.map((n) => [n, n]),
          tests ? quotient : undefined,
        ),
      );
      const matches = (l, r) =>
        on.every((n) => l[n] !== null && l[n] === r[n]) && (!tests || (r[2] > 0 && l[2] >= r[2]));
      for (let step = 0; step < 25; step++) {
        for (const side of seeds(random(4)).map(() => random(2))) {
          const changes = tables[side].changes(2);
          const cut = random(changes.length + 1);
          rig.push(side, changes.slice(0, cut)).push(side, changes.slice(cut));
        }
        rig.finish();
        const [lefts, rights] = tables.map(({ rows }) => [...rows.values()]);
        expect([seed, rig.rows]).toEqual([seed, sorted(naive(type, lefts, rights, matches))]);
        if (random(10) === 0) rig.restore();
      }
      if (appendOnly.includes(true)) continue;
      tables.forEach(({ rows }, side) =>
        rig.push(
          side,
          Array.from(rows.values(), (old) => [-1, old]),
        ),
      );
      rig.finish();
      expect([rig.rows, rig.operator.bytes]).toEqual([[], 0]);
    }
  });

  it('matches no NULL key, and holds no row that has one', () => {
    const rig = new OperatorRig(Join, join('inner', table, table, [[1, 1]]));
    expect(
      rig
        .push(0, [[1, row(1, null)]])
        .push(1, [[1, row(2, null)]])
        .finish(),
    ).toEqual([]);
    expect(rig.operator.bytes).toBe(0);
  });

  it.each([undefined, quotient])('leaves a row matched while its one match is updated', (condition) => {
    const update = [
      [-1, row(7, 'a', 1)],
      [1, row(7, 'a', 2)],
    ];
    const [left, mark] = ['left', 'mark'].map((type) => {
      const rig = new OperatorRig(Join, join(type, table, table, [[1, 1]], condition));
      rig
        .push(0, [[1, row(1, 'a', 5)]])
        .push(1, [[1, row(7, 'a', 1)]])
        .finish();
      return rig.push(1, update).finish();
    });
    expect(left).toEqual(update.map(([weight, right]) => [weight, [...row(1, 'a', 5), ...right]]));
    expect(mark).toEqual([]);
  });

  it('counts a failing pair when it comes, and not when it goes', () => {
    const rig = new OperatorRig(Join, join('inner', table, table, [[1, 1]], quotient));
    rig
      .push(0, [[1, row(1, 'a')]])
      .push(1, [[1, row(2, 'a', 0)]])
      .push(1, [[-1, row(2, 'a', 0)]]);
    expect([rig.finish(), rig.failed]).toEqual([[], 1]);
  });

  it('counts the text that it holds', () => {
    const rig = new OperatorRig(Join, join('inner', table, table, [[2, 2]]));
    rig.push(0, [[1, row(1, 'x'.repeat(10_000))]]).finish();
    expect(rig.operator.bytes).toBeGreaterThan(10_000);
  });
});

describe('A time-bounded join', () => {
  const fields = fieldsOf('int', 'int?', 'timestamp?', 'double');
  const bounds = (reaches) =>
    ['l', 'r'].map((source, n) => ({ column: 2, progress: [{ source, lag: 0 }], reach: reaches[n] }));
  /** The last column repeats the time, as a number to calculate with. */
  const within =
    (reaches, ...first) =>
    (pair) => {
      const gap = (a, b) => call('-', 'double', column(pair, a), column(pair, b));
      const limits = [gap(7, 3), gap(3, 7)].map((span, n) =>
        compare(span, '<=', constant('double', reaches[n])),
      );
      return form('and', 'boolean', [
        ...first,
        compare(column(pair, 2), '=', column(pair, 2)),
        compare(column(pair, 6), '=', column(pair, 6)),
        ...limits,
      ]);
    };
  const rigOf = (type, reaches, appendOnly, condition = within(reaches)) => {
    // A row whose retraction is late stays, so the time is part of the key.
    const side = { ...input(fields, appendOnly), key: [0, 2, 3] };
    return new OperatorRig(Join, join(type, side, side, [[1, 1]], condition, bounds(reaches)), ['l', 'r']);
  };

  it.each(TYPES)('equals a %s join of the changes that were not late, and frees its rows', (type) => {
    for (const seed of seeds(40)) {
      const random = seeded(seed);
      const reaches = [random(12) - 3, 3 + random(6)];
      const appendOnly = seed % 2 === 0;
      const rig = rigOf(type, reaches, appendOnly);
      const clocks = [0, 0];
      const sources = [rig.sources.l, rig.sources.r];
      const values = (side) => () => {
        const time = clocks[side] + random(12);
        return [[null, 1, 1, 2][random(4)], random(12) === 0 ? null : time, time];
      };
      const tables = [0, 1].map((side) => new RandomTable(random, 8, values(side), appendOnly));
      const accepted = [new Map(), new Map()];
      const matches = (l, r) =>
        l[1] !== null &&
        l[1] === r[1] &&
        l[2] !== null &&
        r[2] !== null &&
        r[2] - l[2] <= reaches[0] &&
        l[2] - r[2] <= reaches[1];
      let late = 0;
      for (let step = 0; step < 30; step++) {
        for (const side of [0, 1]) {
          const changes = tables[side].changes(3);
          for (const [, changed] of changes) changed[3] = changed[2] ?? changed[3];
          for (const [weight, changed] of changes) {
            if (changed[2] !== null && changed[2] < sources[side].watermark) late++;
            else if (weight > 0) accepted[side].set(String(changed), changed);
            else accepted[side].delete(String(changed));
          }
          sources[side].watermark = (clocks[side] += random(4) === 0 ? random(7) : 0) + 2;
          rig.push(side, changes);
        }
        rig.finish();
        const [lefts, rights] = accepted.map((rows) => [...rows.values()]);
        expect([seed, rig.late, rig.rows]).toEqual([seed, late, sorted(naive(type, lefts, rights, matches))]);
        if (random(10) === 0) rig.restore();
      }
      for (const source of sources) source.watermark = 1000;
      expect([rig.finish(), rig.operator.bytes]).toEqual([[], 0]);
    }
  });

  it('tests only the pairs within its bound', () => {
    // Every pair that is tested fails, and so is counted.
    const failing = compare(
      call('/', 'int', constant('int', 1), constant('int', 0)),
      '=',
      constant('int', 1),
    );
    const rig = rigOf('inner', [2, 3], true, within([2, 3], failing));
    rig
      .push(
        1,
        seeds(5000).map((n) => [1, [n, 1, n, n]]),
      )
      .push(0, [[1, [0, 1, 2500, 2500]]]);
    expect(rig.failed).toBe(6);
  });

  it('lets a quiet side follow the other, and no further', () => {
    const rig = rigOf('inner', [5, 5], true);
    Object.assign(rig.sources.r, { watermark: 0, eventTime: { delay: 0, idleTimeout: 1000, latest: 0 } });
    rig.sources.l.watermark = 100;
    rig.push(0, [[1, [1, 1, 50, 50]]]).finish();
    expect([rig.operator.bytes > 0, rig.operator.due]).toEqual([true, 1000]);
    rig.clock.now = 1000;
    rig.finish();
    expect([rig.operator.bytes, rig.operator.due]).toEqual([0, Infinity]);
    rig.push(1, [
      [1, [1, 1, 99, 99]],
      [1, [2, 1, 100, 100]],
    ]);
    expect(rig.late).toBe(1);
  });
});
