import { floatResult, Model, OneOf } from '../../../../test/aggregates/model.js';
import {
  retract,
  Rig,
  seeded,
  spell,
  type Call,
  type Query,
  type Row,
} from '../../../../test/aggregates/rig.js';

const SEEDS = Number(process.env.AGGREGATE_SEEDS ?? 40);
const span = (months, days) => ({ months, days, microseconds: 0n });
const VALUES = {
  boolean: [0, 1, 1],
  smallint: [-32_768, 0, 1, 7],
  int: [-5, 0, 1, 2, 3, 2 ** 31 - 1],
  int53: [2 ** 53 - 1, 2 ** 53 - 2, 1 - 2 ** 53, 1, 3],
  bigint: [2n ** 63n - 1n, -(2n ** 63n), 2n ** 53n + 1n, -(2n ** 32n), -1n, 5n],
  real: [0.1, 1e10, -1e10, 1.5, 3e38, 1e-45, -0, 0].map(Math.fround),
  double: [
    0.1,
    0.2,
    0.3,
    1e20,
    -1e20,
    1,
    -0,
    0,
    1e-40,
    1e-200,
    5e-324,
    1.7e308,
    -1.7e308,
    NaN,
    Infinity,
    -Infinity,
  ],
  numeric: ['1', '1.0', '1.00', '-0.5', '0', '0.000', '10', '9007199254740.993', `0.${'0'.repeat(20)}1`],
  'numeric(18,2)': ['0.01', '-0.10', '19.99', '0.00', '9999999999999999.99', '50000000000000.00'],
  text: ['', 'a', 'b', 'ab', '\uffff', '😀'],
  bytes: [Uint8Array.of(), Uint8Array.of(1), Uint8Array.of(1), Uint8Array.of(1, 0)],
  json: ['null', '1', '"a"', '[1]', '{"a":1}', '10', '9'],
  interval: [span(1, 0), span(0, 30), span(0, 1), span(-1, 0)],
};
const TYPES = Object.keys(VALUES);

function queryOf({ pick, below }: ReturnType<typeof seeded>, window): Query {
  const maybeNull = (type) => type + pick(['', '?']);
  const columns = { id: 'int', ts: maybeNull('timestamp'), keep: maybeNull('boolean') };
  for (const name of 'abc') columns[name] = maybeNull(pick(TYPES));
  const callOf = (): Call => {
    const of = pick([...'abc']);
    const type = columns[of].replace('?', '');
    const filter = pick([undefined, undefined, 'keep']);
    const names = ['count', 'count(*)', 'min', 'max', 'first_value', 'last_value'];
    if (type === 'boolean') names.push('bool_and', 'bool_or');
    if (/^(small|big)?int(53)?$|numeric|real|double/.test(type)) names.push('sum', 'sum', 'avg');
    if (/real|double/.test(type)) names.push('var_pop', 'var_samp', 'stddev_pop', 'stddev_samp');
    const name = pick(names);
    if (name === 'count(*)') return { name: 'count', filter };
    const order = [pick(['', '-', '^', '-^']) + pick(['a', 'ts']), pick(['id', '-id'])];
    if (name.endsWith('value')) return { name, of, filter, order };
    // Which spelling of a numeric DISTINCT adds up is open.
    const mayBeDistinct = name === 'count' || (/^(sum|avg|var|std)/.test(name) && type !== 'numeric');
    return { name, of, filter, distinct: mayBeDistinct && below(2) === 0 };
  };
  const groups = pick([[], ['a'], ['a'], ['b', 'keep']]);
  const calls = Array.from({ length: below(6) + (groups.length > 0 ? 0 : 1) }, callOf);
  return {
    columns,
    groups,
    calls,
    window: window && { ...window, emit: pick(['update', 'close']) },
    appendOnly: below(3) === 0,
  };
}

function check(rig: Rig, model: Model, query: Query): void {
  const wanted = model.result().map((cells) => {
    const choices = cells.map((cell) => (cell instanceof OneOf ? cell.choices : [cell]));
    const got = rig.result.get(rig.keyOf(choices.map(([first]) => first)));
    return spell(
      choices.map((each, n) => each.findLast((cell, at) => at === 0 || spell(cell) === spell(got?.[n]))),
    );
  });
  expect(rig.rows.map(spell).sort()).toEqual(wanted.sort());
  const rows = rig.changes.map(([, ...cells]) => spell(cells));
  expect(new Set(rows).size).toBe(rows.length);
  const keys = rig.changes.map(([, ...cells]) => rig.keyOf(cells));
  expect(keys.filter((key, n) => keys.lastIndexOf(key) > n + 1)).toEqual([]);
  expect(rig.late).toBe(model.late);
  expect(rig.operator.due).toBe(model.firstOpenEnd + 1000);
  if (query.window?.emit !== 'close') return;
  const ends = rig.changes.map(([sign, ...cells]) => (sign === '+' ? cells[query.groups!.length + 1] : NaN));
  expect(ends).toEqual(ends.filter(Number.isFinite).sort((a, b) => a - b));
}

function run(seed: number, window): void {
  const dice = seeded(seed);
  const { pick, below } = dice;
  const query = queryOf(dice, window);
  const [rig, model] = [new Rig(query), new Model(query)];
  const emptyBytes = rig.operator.bytes;
  const pools = Object.entries(query.columns).map(([name, type]) => {
    const values = (VALUES[type.replace('?', '')] ?? []).filter((_, n) => n === 0 || below(3) > 0);
    return { name, values, nullable: type.endsWith('?') };
  });
  const live: Row[] = [];
  let [clock, ids] = [-40, 0];
  const rowOf = (id: number): Row => {
    const row = Object.fromEntries(pools.map(({ name, values }) => [name, pick(values)]));
    row.ts = clock + below(40) - 8;
    row.ts += (row.ts < 0 ? -1 : 1) * pick([0, 0, 0, 0.001, 0.999]);
    for (const { name, nullable } of pools) if (nullable && below(6) === 0) row[name] = null;
    return { ...row, id };
  };
  for (let step = 0; step < 30; step++) {
    const changes = Array.from({ length: pick([0, 1, 1, 3, 8]) }, () => {
      const kind =
        query.appendOnly || live.length === 0
          ? 'add'
          : pick(['add', 'add', 'add', 'delete', 'update', 'rewrite']);
      const [old] = kind === 'add' ? [] : live.splice(live.length - 1 - below(Math.min(live.length, 12)), 1);
      if (kind === 'delete') return [retract(old)];
      live.push(kind === 'rewrite' ? { ...rowOf(old.id), ts: old.ts, a: old.a } : rowOf(old?.id ?? ids++));
      return old ? [retract(old), live.at(-1)!] : [live.at(-1)!];
    });
    clock += below(5);
    if (below(3) === 0) rig.watermark = clock - 5;
    rig.presumed = below(15) === 0 ? clock + pick([10, 1e6]) : -Infinity;
    const lateBefore = [rig.late, model.late];
    rig.step(...changes.flat());
    model.step(changes, window ? rig.watermark : -Infinity, rig.presumed);
    // Two changes of one row in a step can pass for one update.
    if (new Set(changes.map(([{ id }]) => id)).size < changes.length) [rig.late, model.late] = lateBefore;
    check(rig, model, query);
    if (below(6) > 0) continue;
    const { bytes } = rig.operator;
    rig.restore();
    expect(rig.operator.bytes).toBe(bytes);
  }
  rig.watermark = Infinity;
  rig.step(...(window || query.appendOnly ? [] : live.map(retract)));
  if (window || (!query.appendOnly && query.groups!.length > 0)) expect(rig.operator.bytes).toBe(emptyBytes);
}

describe('an aggregate under random changes', () => {
  it.each([
    ['no window', undefined],
    ['TUMBLE', { kind: 'hop', size: 10, slide: 10 }],
    ['HOP', { kind: 'hop', size: 10, slide: 4 }],
    ['a HOP of fractions of a millisecond', { kind: 'hop', size: 7.3, slide: 3.001 }],
    ['SESSION', { kind: 'session', gap: 5 }],
  ])(
    'equals a recomputation with %s',
    (name, window) => {
      for (let seed = 0; seed < SEEDS; seed++) {
        try {
          run(seed * 100 + name.length, window);
        } catch (error) {
          error.message = `Seed ${seed}: ${error.message}`;
          throw error;
        }
      }
    },
    600 * SEEDS,
  );

  it.each([
    ['prices', (random) => Math.round(random() * 1e5) / 100],
    ['values that differ in their last bits', (random) => 1e9 + Math.floor(random() * 8) * 2 ** -23],
    ['sixty orders of magnitude', (random) => (random() - 0.5) * 10 ** (random() * 60 - 30)],
    ['the whole range', (random) => (random() - 0.5) * 2 ** (random() * 1570 - 1070)],
  ])('rounds float results once, for %s', (_, draw) => {
    const { random, below } = seeded(7);
    const names = ['sum', 'avg', 'var_pop', 'var_samp'];
    const rig = new Rig({
      columns: { id: 'int', x: 'double' },
      calls: names.map((name) => ({ name, of: 'x' })),
    });
    const live: Row[] = [];
    for (let id = 0; id < 10 * SEEDS; id++) {
      if (below(20) < live.length) rig.step(retract(live.splice(below(live.length), 1)[0]));
      else rig.step(live[live.push({ id, x: draw(random) }) - 1]);
      const values = live.map(({ x }) => x);
      expect(rig.rows).toEqual([names.map((name) => floatResult(name, 'double', values))]);
    }
  });
});
