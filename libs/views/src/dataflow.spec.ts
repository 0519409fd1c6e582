import { ViewRig } from '../../../test/plan-rigs.js';
import {
  ascending,
  call,
  column,
  compare,
  deadline,
  fieldsOf,
  join,
  planOf,
  RandomTable,
  scan,
  seeded,
  seeds,
  select,
  sorted,
  top,
} from '../../../test/plans.js';
import { COMMIT_END } from '../../data/src/index.js';
import { constant } from '../../sql/src/expression.js';

const fields = fieldsOf('int', 'int?', 'int');
const [id, link, amount] = fields.map((_, n) => column(fields, n));
const t = { name: 't', fields, key: [0] };
const u = { name: 'u', fields, key: [0] };
const stream = { name: 's', fields, key: undefined };
const copy = (name, shape) => planOf(name, scan(shape));
const adding = (rows) => rows.map((row) => [1, row]);
const update = (old, row) => [
  [-1, old],
  [1, row],
];

describe('Dataflow', () => {
  it('keeps self-joins, diamonds, unions and views on views equal to their queries', () => {
    const shared = scan(t);
    const large = planOf(
      'large',
      select(scan(t), [id, link, amount], [0], compare(amount, '>', constant('int', 2))),
    );
    const ranked = top(scan(t), { order: [ascending(2), ascending(0)], limit: 3, ranked: true });
    const best = planOf('best', ranked);
    const tagged = [t, large.shape].map((shape, n) =>
      select(scan(shape), [id, amount, constant('int', n)], [0, 2]),
    );
    const plans = [
      large,
      best,
      planOf('self', join('left', shared, shared, [[1, 0]])),
      planOf('diamond', join('inner', scan(large.shape), scan(best.shape), [[0, 0]])),
      planOf('both', {
        kind: 'union',
        from: tagged,
        fields: tagged[0].fields,
        key: [0, 2],
        appendOnly: false,
      }),
      planOf('again', select(scan(best.shape), [column(best.shape.fields, 3), id], [1])),
      planOf('places', select(ranked, [column(best.shape.fields, 3), id], [0])),
    ];
    for (const seed of seeds(25)) {
      const random = seeded(seed);
      const source = new RandomTable(random, 10, () => [random(5) === 0 ? null : random(10), random(6)]);
      const rig = new ViewRig([t], plans);
      for (let step = 0; step < 40; step++) {
        rig.commit({ t: source.changes(random(4) === 0 ? 30 : 2) });
        const rows = [...source.rows.values()];
        const larges = rows.filter((row) => row[2] > 2);
        const bests = rows
          .toSorted((a, b) => a[2] - b[2] || a[0] - b[0])
          .map((row, n) => [...row, n + 1])
          .slice(0, 3);
        const places = bests.map((row) => [row[3], row[0]]);
        expect(plans.map(({ shape }) => rig.rows(shape.name))).toEqual(
          [
            larges,
            bests,
            rows.map((row) => [...row, ...(source.rows.get(row[1]) ?? [null, null, null])]),
            bests.filter((row) => row[2] > 2).map((row) => [...row.slice(0, 3), ...row]),
            [rows, larges].flatMap((part, n) => part.map((row) => [row[0], row[2], n])),
            places,
            places,
          ].map(sorted),
        );
        if (random(15) === 0) rig.restore();
      }
    }
  });

  it('gives one update when the right row of a left join arrives later', () => {
    const rig = new ViewRig([t, u], [planOf('v', { ...join('left', scan(t), scan(u), [[1, 0]]), key: [0] })]);
    rig.commit({ t: adding([[1, 7, 0]]) });
    expect(rig.commit({ u: adding([[7, null, 3]]) }).v).toEqual([['+', [1, 7, 0, 7, null, 3]]]);
  });

  it('shows a reader nothing that a step took back', () => {
    const ratio = select(scan({ ...t, name: 'v' }), [id, call('/', 'int', id, amount)], [0]);
    const rig = new ViewRig([t], [copy('v', t), planOf('w', ratio)]);
    const { w } = rig.commit({ t: [[1, [6, 0, 0]], ...update([6, 0, 0], [6, 0, 2])] });
    expect([w, rig.view('w').failedRows]).toEqual([[['+', [6, 3]]], 0]);
  });

  it('takes keys that group together for one, and tells their spellings apart', () => {
    const shape = { name: 'n', fields: fieldsOf('numeric?', 'int'), key: [0] };
    const rig = new ViewRig([shape], [copy('v', shape)]);
    rig.commit({
      n: adding([
        ['1.0', 1],
        [null, 2],
      ]),
    });
    const changes = [
      [-1, ['1.0', 1]],
      [-1, [null, 2]],
      [1, ['1.00', 1]],
      [1, [null, 2]],
    ];
    expect(rig.commit({ n: changes }).v).toEqual([['+', ['1.00', 1]]]);
  });

  it('replaces the row of a view whose key has no columns', () => {
    const rig = new ViewRig([t], [planOf('v', top(scan(t), { order: [ascending(0)], limit: 1, key: [] }))]);
    rig.commit({ t: adding([[5, 0, 0]]) });
    expect(rig.commit({ t: adding([[3, 0, 0]]) }).v).toEqual([['+', [3, 0, 0]]]);
  });

  it('gives a SELECT without FROM its row once', () => {
    const single = { kind: 'single', from: [], fields: [], key: [], appendOnly: true };
    const one = select(single, [constant('int', 1)], []);
    const rig = new ViewRig([stream], [planOf('v', join('inner', one, scan(stream), []))]);
    rig.restore();
    expect(rig.commit({ s: adding([[2, 3, 4]]) }).v).toEqual([['+', [1, 2, 3, 4]]]);
  });

  it('numbers the rows of a stream, also far into a chunk and after a restore', () => {
    const rig = new ViewRig([stream], [planOf('v', scan(stream, true))]);
    const rows = seeds(70_000).map((n) => [n, null, 0]);
    expect(
      rig.commit({ s: adding(rows) }).v.filter(([, row], n) => row[0] === n && row[3] === n),
    ).toHaveLength(70_000);
    rig.restore();
    expect(rig.commit({ s: adding([[1, 2, 3]]) }).v).toEqual([['+', [1, 2, 3, 70_000]]]);
  });

  it('gathers steps until they are taken, and marks where each ends', () => {
    const rig = new ViewRig([stream], [copy('v', stream)]);
    for (const count of [2, 0, 1])
      rig.flow.step([rig.input('s', adding(seeds(count).map(() => [1, 1, 1])))], 0);
    const { chunk, start, end } = rig.view('v').take()!;
    expect([...chunk[0].subarray(start, end)]).toEqual([0, COMMIT_END, COMMIT_END]);
    expect(rig.view('v').take()).toBeUndefined();
  });

  it('seeds fresh views alone, and those that read them', () => {
    const rig = new ViewRig([t], [copy('old', t)]);
    const rows = [[1, 2, 3]];
    rig.commit({ t: adding(rows) });
    const empty = { ...copy('empty', { ...t, name: 'a' }), options: { bootstrap: false } };
    rig.create(
      [copy('a', t), copy('b', { ...t, name: 'a' }), copy('c', { ...t, name: 'old' }), empty],
      {},
      { t: rows, old: rows },
    );
    const seen = [['+', rows[0]]];
    expect(rig.writes).toEqual({ old: [], a: seen, b: seen, c: seen, empty: [] });
  });

  it('without a bootstrap, ignores deletes of rows that it never saw and inserts their updates', () => {
    const rig = new ViewRig([t]);
    rig.create(
      [copy('v', t)],
      { bootstrap: false },
      {
        t: [
          [1, 0, 0],
          [2, 0, 0],
        ],
      },
    );
    expect(rig.commit({ t: [[-1, [1, 0, 0]], ...update([2, 0, 0], [2, 0, 5])] }).v).toEqual([
      ['+', [2, 0, 5]],
    ]);
    rig.restore();
    expect(rig.commit({ t: [[-1, [2, 0, 5]]] }).v).toEqual([['-', [2, 0, 5]]]);
    expect(rig.view('v').stateBytes).toBe(0);
  });

  it('steps each of many views when its time comes', () => {
    const shapes = seeds(70).map((n) => ({ name: `t${n}`, fields: fieldsOf('timestamp'), key: [0] }));
    const rig = new ViewRig(
      shapes,
      shapes.map((shape, n) => planOf(`v${n}`, deadline(scan(shape), 0, true, 'now'))),
    );
    expect(rig.flow.due).toBe(Infinity);
    rig.commit(Object.fromEntries(shapes.map(({ name }, n) => [name, adding([[100 - n]])])));
    rig.restore();
    for (const n of seeds(70).reverse()) {
      const writes = Object.entries(rig.commit({}, rig.flow.due)).filter(([, rows]) => rows.length > 0);
      expect([rig.now, writes]).toEqual([100 - n, [[`v${n}`, [['+', [100 - n, 1]]]]]]);
    }
    expect(rig.flow.due).toBe(Infinity);
  });

  it('moves the time of a view whose input filters out every row', () => {
    const timed = fieldsOf('timestamp', 'boolean');
    const events = { name: 'e', fields: timed, key: undefined, eventTime: { column: 0, delay: 5 } };
    const kept = planOf('kept', select(scan(events), [column(timed, 0)], undefined, column(timed, 1)));
    const rig = new ViewRig(
      [events],
      [kept, planOf('v', deadline(scan(kept.shape, true), 0, true, [{ source: 'e', lag: 0 }]))],
    );
    rig.commit({
      e: adding([
        [10, 1],
        [12, 1],
      ]),
    });
    expect(rig.commit({ e: adding([[15, 0]]) }).v).toEqual([['+', [10, 0, 1]]]);
    expect(rig.commit({ e: 12 }).v).toEqual([['+', [12, 1, 1]]]);
  });
});

describe('View', () => {
  const many = (count) => adding(seeds(count).map((n) => [n, 1, 1]));

  it('stops within an exploding step, with its readers, while the others go on', () => {
    const square = planOf('square', join('inner', scan(t), scan(t), []));
    const plans = [
      square,
      copy('reader', square.shape),
      copy('next', { ...square.shape, name: 'reader' }),
      copy('other', t),
    ];
    const rig = new ViewRig([t], plans, { maxStateBytes: 2 ** 24 });
    const { square: lost, reader, other } = rig.commit({ t: many(60_000) });
    expect([lost, reader, other.length, rig.view('square').stateBytes]).toEqual([[], [], 60_000, 0]);
    rig.restore();
    expect(plans.map(({ shape }) => rig.view(shape.name).error?.code)).toEqual([
      'STATE_FULL',
      'STOPPED',
      'STOPPED',
      undefined,
    ]);
    expect(rig.view('square').error!.message).toMatch(/maxStateBytes \(16,777,216 bytes\)\. Raise/);
    expect(rig.commit({ t: adding([[-1, 1, 1]]) })).toMatchObject({ square: [], other: [['+', [-1, 1, 1]]] });
  });

  it('stops when state that emits nothing outgrows its bound, and keeps what earlier steps gave', () => {
    const rig = new ViewRig([t], [planOf('v', top(scan(t), { order: [ascending(0)], limit: 1 }))], {
      maxStateBytes: 10_000,
    });
    rig.flow.step([rig.input('t', adding([[-1, 1, 1]]))], 0);
    expect(rig.commit({ t: many(1000) }).v).toEqual([['+', [-1, 1, 1]]]);
    expect(rig.view('v').error).toMatchObject({ code: 'STATE_FULL' });
  });

  it('stops on an error that is no fault of a row', () => {
    const broken = call('||', 'text', constant('text', undefined), constant('text', 'a'));
    const rig = new ViewRig([t], [planOf('v', select(scan(t), [id, broken], [0]))]);
    rig.commit({ t: many(1) });
    expect([rig.view('v').error?.name, rig.view('v').failedRows]).toEqual(['TypeError', 0]);
  });

  it('does not hold the rows of a long step that cancel each other', () => {
    const rig = new ViewRig([t], [copy('v', t)], { maxStateBytes: 2 ** 20 });
    rig.commit({ t: many(2) });
    const changes = seeds(100_000).flatMap((n) => update([0, 1, n + 1], [0, 1, n + 2]));
    expect(rig.commit({ t: [[-1, [1, 1, 1]], ...changes] }).v).toEqual([
      ['-', [1, 1, 1]],
      ['+', [0, 1, 100_001]],
    ]);
  });

  it('works on after it has shed most of a large state', () => {
    const wide = { name: 'w', fields: fieldsOf('int', 'text'), key: [0] };
    const rig = new ViewRig([wide], [planOf('v', top(scan(wide), { order: [ascending(0)], limit: 1 }))]);
    const text = 'x'.repeat(2 ** 20);
    rig.commit({ w: adding(seeds(22).map((n) => [n, n < 20 ? text : 'a'])) });
    rig.commit({ w: seeds(20).map((n) => [-1, [n, text]]) });
    expect(rig.view('v').stateBytes).toBeLessThan(1000);
    expect(rig.commit({ w: [[-1, [20, 'a']]] }).v).toEqual([
      ['-', [20, 'a']],
      ['+', [21, 'a']],
    ]);
  });

  it('keeps its counts through a restore, and is right again once a failing row is deleted', () => {
    const rig = new ViewRig([t], [planOf('v', select(scan(t), [id, call('/', 'int', id, amount)], [0]))]);
    rig.commit({
      t: adding([
        [4, 0, 0],
        [6, 0, 2],
      ]),
    });
    rig.restore();
    rig.commit({ t: [[-1, [4, 0, 0]]] });
    expect(rig.rows('v')).toEqual(['[6,3]']);
    expect(rig.view('v')).toMatchObject({
      failedRows: 1,
      lastFailure: 'division by zero.',
      error: undefined,
    });
  });
});
