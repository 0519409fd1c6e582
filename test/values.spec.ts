import { describe, expect, it } from '@jest/globals';
import {
  makeData,
  makeVector,
  Table,
  tableFromArrays,
  tableFromIPC,
  tableToIPC,
  TimeSecond,
  TimestampMicrosecond,
} from 'apache-arrow';
import fc from 'fast-check';
import { defineSource, json } from 'nestjs-ringside';
import { bootSource, collect, drain, finished, range, script } from './app.js';

const TYPES = {
  boolean: fc.boolean(),
  smallint: fc.integer({ min: -32768, max: 32767 }),
  int: fc.integer(),
  bigint: fc.bigInt({ min: -(2n ** 63n), max: 2n ** 63n - 1n }),
  real: fc.float(),
  double: fc.double(),
  'numeric(30,4)': fc
    .tuple(fc.bigInt({ min: -(10n ** 25n), max: -1n }), fc.nat(9))
    .map(([a, b]) => `${a}.00${b}0`),
  numeric: fc.nat().map((n) => `${n}.10`),
  text: fc.string({ unit: 'grapheme', maxLength: 20 }),
  uuid: fc.uuid(),
  bytes: fc.uint8Array(),
  json: fc.array(fc.oneof(fc.integer(), fc.string())),
  timestamp: fc.tuple(fc.nat(4e12), fc.nat(999)).map(([ms, us]) => ms + us / 1000),
  date: fc.integer({ min: -50_000, max: 50_000 }).map((days) => days * 86_400_000),
};

/** Gives the rows as a subscriber gets them, and their batch. */
async function through(thread, source, rows) {
  let channel;
  const connectors = thread === 'a worker' ? [script(source, 'calls', { calls: [['push', rows]] })] : [];
  const made = await bootSource(
    source,
    { connectors },
    ({ subs }) => (channel = subs.subscribe(source, { batch: true })),
  );
  if (connectors.length === 0) await made.source.push(rows);
  await finished(made.ringside);
  expect(made.logs).toEqual([]);
  const batch = channel.poll();
  return { rows: batch.rows(), batch, channel, ...made };
}

describe.each(['the app', 'a worker'])('values written by %s', (thread) => {
  it('arrive exact in every type, nullable or not, and survive Arrow IPC', async () => {
    const specs = Object.entries(TYPES).flatMap(([type, values]) => [
      [type, values],
      [`${type}?`, fc.option(values)],
    ]);
    const every = defineSource('every', { columns: Object.fromEntries(specs.map(([spec]) => [spec, spec])) });
    const rows = fc.sample(fc.record(Object.fromEntries(specs), { noNullPrototype: true }), {
      seed: 5,
      numRuns: 300,
    });
    const result = await through(thread, every, rows);
    expect(result.rows).toEqual(rows);
    for (const [name] of specs) expect([...result.batch.column(name)]).toEqual(rows.map((row) => row[name]));
    await result.source.pushArrow(tableFromIPC(tableToIPC(new Table(result.batch.toArrow()))));
    expect(result.channel.poll().rows()).toEqual(rows);
  });

  it('keep a large bigint, a numeric’s zeroes and a timestamp’s microseconds', async () => {
    const source = defineSource('exact', { columns: { big: 'bigint', sum: 'numeric', at: 'timestamp' } });
    const times = [
      '2024-03-10T02:30:00.000010',
      '2024-03-10 02:30:00.000010Z',
      '2024-03-10T08:00:00.000010+05:30',
    ];
    const { rows, batch } = await through(
      thread,
      source,
      times.map((at) => ({ big: '9007199254740993', sum: '0.10', at })),
    );
    const row = { big: 9007199254740993n, sum: '0.10', at: Date.UTC(2024, 2, 10, 2, 30) + 0.01 };
    expect(rows).toEqual([row, row, row]);
    expect(batch.toArrow().get(0).toJSON()).toEqual(row);
    expect(batch.toArrow().getChild('at').data[0].values[0]).toBe(1710037800000010n);
  });

  it('keep NULL apart from 0, the empty string and false, in rows and in Arrow', async () => {
    const source = defineSource('nulls', { columns: { n: 'int?', s: 'text?', b: 'boolean?' } });
    const expected = [
      { n: 0, s: '', b: false },
      { n: null, s: null, b: null },
    ];
    const { rows, batch } = await through(thread, source, [expected[0], {}]);
    expect(rows).toEqual(expected);
    expect(
      batch
        .toArrow()
        .toArray()
        .map((row) => row.toJSON()),
    ).toEqual(expected);
  });

  it('keep any string, a lone surrogate and a NUL included', async () => {
    const texts = [
      '\ud800',
      'a\0b',
      '\0',
      '',
      'ÿ'.repeat(15),
      'ÿ'.repeat(16),
      'Ā',
      `${'x'.repeat(40)}\udfff`,
    ];
    const source = defineSource('texts', { columns: { text: 'text' } });
    const rows = [...texts, ...range(20_000).map(String)].map((text) => ({ text }));
    const { batch, channel } = await through(thread, source, rows);
    expect([batch, ...drain(channel)].flatMap((each) => each.rows())).toEqual(rows);
  });

  it('treat __proto__, constructor and quotes in column names as plain data', async () => {
    const names = ['__proto__', 'constructor', 'a"b\'c`${1}\\', '];throw 1;//', '1'];
    const source = defineSource('odd', { columns: Object.fromEntries(names.map((name) => [name, 'json?'])) });
    const row = Object.fromEntries(names.map((name) => [name, { name }]));
    const { rows, batch } = await through(thread, source, [row, {}]);
    expect(Object.entries(rows[0])).toEqual(Object.entries(row));
    expect(Object.values(rows[1])).toEqual(names.map(() => null));
    expect(Object.getPrototypeOf(rows[0])).toBe(Object.prototype);
    expect(batch.column('__proto__')).toEqual([{ name: '__proto__' }, null]);
  });
});

it('reads back two string batches of one Arrow IPC stream with their own values', async () => {
  const words = defineSource('words', { columns: { word: 'text' } });
  const { batch, source, channel } = await through('the app', words, [{ word: 'a' }, { word: 'b' }]);
  await source.push([{ word: 'c' }, { word: 'a' }]);
  const table = tableFromIPC(tableToIPC(new Table([batch.toArrow(), channel.poll().toArrow()]), 'stream'));
  expect([...table.getChild('word')]).toEqual(['a', 'b', 'c', 'a']);
});

it.each([
  [
    'numeric(5,2)',
    [1.005, '-1.005', '-0.001', 7n, '1e2', '.5', '+007'],
    ['1.01', '-1.01', '0.00', '7.00', '100.00', '0.50', '7.00'],
  ],
  ['numeric', [1e21, 1e-7, '-0.0'], ['1000000000000000000000', '0.0000001', '0.0']],
  ['bigint', [5, '-12'], [5n, -12n]],
  ['timestamp', [new Date(5), '1970-01-02', '1969-12-31T23:59:59.9995Z'], [5, 86_400_000, -0.5]],
  ['date', ['2024-02-29', new Date('1970-01-01T23:00Z'), -1], [Date.UTC(2024, 1, 29), 0, -86_400_000]],
  ['uuid', ['123E4567-E89B-12D3-A456-426614174000'], ['123e4567-e89b-12d3-a456-426614174000']],
])('converts what a %s column also accepts', async (type, given, expected) => {
  const source = defineSource('converted', { columns: { value: type } });
  const { rows } = await through(
    'the app',
    source,
    given.map((value) => ({ value })),
  );
  expect(rows.map(({ value }) => value)).toEqual(expected);
});

it('takes Arrow’s usual types: dictionaries, and 64-bit integers for an int column', async () => {
  const source = defineSource('usual', { columns: { name: 'text', n: 'int', note: 'text?' } });
  const made = await bootSource(source);
  await made.source.pushArrow(tableFromArrays({ name: ['a', 'b'], n: BigInt64Array.of(1n, 2n) }));
  expect((await made.subs.snapshot(source)).rows).toEqual([
    { name: 'a', n: 1, note: null },
    { name: 'b', n: 2, note: null },
  ]);
});

describe('nobody else sees', () => {
  const docs = defineSource('docs', { columns: { id: 'int', body: json(), blob: 'bytes' }, key: ['id'] });
  const doc = (id) => ({ id, body: { tags: ['a'] }, blob: Uint8Array.of(1) });
  const spoil = (row) => Object.assign(row, { id: 99 }, row.body.tags.push('x'), row.blob.fill(9).buffer);

  it('a caller change a row after writing it, even while the write waits', async () => {
    const { source, subs } = await bootSource(docs, { capacity: 1 });
    const channel = subs.subscribe(docs);
    const [first, second, ids] = [doc(1), doc(2), Int32Array.of(3)];
    const writes = [
      source.push(first),
      source.push(second),
      source.pushColumns({ id: ids, body: [doc(3).body], blob: [doc(3).blob] }),
    ];
    [first, second].forEach(spoil);
    ids[0] = 99;
    for (const id of [1, 2, 3]) expect((await channel.recv()).row).toEqual(doc(id));
    await Promise.all(writes);
  });

  it('a subscriber change a row, a column or an Arrow batch', async () => {
    const { source, subs, ringside, logs } = await bootSource(docs);
    subs.onChange(docs, ({ row }) => void spoil(row));
    subs.onChange(
      docs,
      (batch) =>
        void [
          batch.column('id').fill(9),
          batch.toArrow().getChild('id').set(0, 9),
          batch.column('blob')[0].fill(9),
        ],
      { batch: true },
    );
    const events = collect(subs, docs);
    await source.push(doc(1));
    await ringside.settled();
    expect([events[0].row, ...(await subs.snapshot(docs)).rows]).toEqual([doc(1), doc(1)]);
    expect(logs).toEqual([]);
  });

  it('one of a crowd of callbacks try to change the rows that they share', async () => {
    const counts = defineSource('counts', { columns: { id: 'int', n: 'int' }, key: ['id'] });
    const { source, subs, ringside } = await bootSource(counts);
    subs.onChange(
      counts,
      (change) => void [change, change.row, change.before ?? {}].map((part) => Reflect.set(part, 'n', -1)),
    );
    const crowd = range(100).map(() => collect(subs, counts));
    const straggler = subs.onChange(counts, (change) => void crowd[100].push(change));
    crowd.push([]);
    straggler.pause();
    await source.push(range(6000).map((n) => ({ id: 1, n })));
    await ringside.settled();
    straggler.resume();
    await ringside.settled();
    const intact = (change, n) =>
      change.row.n === n && change.sequence === n + 1 && (change.before?.n ?? -1) === n - 1 && !change.n;
    expect(crowd.map((events) => events.filter(intact).length)).toEqual(crowd.map(() => 6000));
    expect(Object.isFrozen(crowd[0][0].row)).toBe(true);
  });
});

describe('a value that would change on the way', () => {
  const loose = defineSource('loose', { columns: { j: 'json?', t: 'timestamp?', d: 'date?' } });

  it.each([
    [new Map([['j', 1]]), /a row is an object, not a Map/],
    [Promise.resolve({}), /not a Promise/],
    [{ j: [undefined] }, /column "j"/],
    [{ j: { at: new Date(NaN) } }, /column "j"/],
    [{ j: { toJSON: () => NaN } }, /column "j"/],
  ])('is refused (%#)', async (row, message) => {
    await expect((await bootSource(loose)).source.push(row)).rejects.toThrow(message);
  });

  it.each([
    [new TimestampMicrosecond(), BigInt64Array.of(0n, 2n ** 63n - 1n), /row 1, column "t"/],
    [new TimeSecond(), Int32Array.of(5), /is no point in time/],
  ])('is refused in an Arrow %s', async (type, data, message) => {
    const table = new Table({ t: makeVector(makeData({ type, data, length: data.length })) });
    await expect((await bootSource(loose)).source.pushArrow(table)).rejects.toThrow(message);
  });

  it('does not include the last microsecond of the year 9999, which stays in its day', async () => {
    const { source, subs } = await bootSource(loose);
    const end = '9999-12-31T23:59:59.999999Z';
    await source.push({ t: end, d: end });
    const [{ t, d }] = (await subs.snapshot(loose)).rows;
    expect([t, d].map((time) => new Date(time).toISOString())).toEqual([
      '9999-12-31T23:59:59.999Z',
      '9999-12-31T00:00:00.000Z',
    ]);
  });
});
