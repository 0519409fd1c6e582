import { AsyncLocalStorage } from 'node:async_hooks';
import { describe, expect, it } from '@jest/globals';
import { tableFromArrays } from 'apache-arrow';
import fc from 'fast-check';
import { defineSource, RingsideError } from 'nestjs-ringside';
import { boot, bootSource, collect, drain, ns, numbered, range, until } from './app.js';

const numbers = defineSource('numbers', { columns: { n: 'int' } });
const orders = defineSource('orders', { columns: { id: 'int', region: 'text', note: 'text?' }, key: ['id'] });

describe('bad input', () => {
  const good = { id: 1, region: 'eu' };

  it.each([
    ['push', [good, { id: '2', region: 'eu' }], /row 1, column "id": expected a whole number.*not "2"/],
    [
      'push',
      [good, { id: 2, regoin: 'eu' }],
      /row 1, column "regoin": there is no such column. Did you mean "region"/,
    ],
    ['push', [good, { id: 2 }], /row 1, column "region": the value is missing/],
    ['push', [good, { id: 2, region: null }], /row 1, column "region": the value is NULL/],
    ['push', [good, null], /row 1: a row is an object, not null/],
    ['push', { ...good, extra: 1 }, /row 0, column "extra"/],
    ['tryPush', { id: 1.5, region: 'eu' }, /row 0, column "id"/],
    ['pushColumns', { id: [1, 2], region: ['eu'] }, /column "region": it has 1 values/],
    ['pushColumns', { id: Float64Array.of(1, 2.5), region: ['a', 'b'] }, /row 1, column "id"/],
    ['pushColumns', { id: [1] }, /column "region": the array is missing/],
    ['pushColumns', { id: [1], region: 'e' }, /column "region": expected an array/],
    [
      'pushArrow',
      tableFromArrays({ id: Int32Array.of(1, 2), region: ['a', null] }),
      /row 1, column "region": the value is NULL/,
    ],
    ['pushArrow', good, /expected an Arrow RecordBatch or Table/],
    ['delete', [{ id: 1 }, { region: 'eu' }], /row 1, column "id": the value is missing/],
    ['advanceWatermark', 'soon', /a watermark is/],
  ])('refuses the whole of a %s, naming source, row and column (%#)', async (method, input, message) => {
    const { source, ringside } = await bootSource(orders);
    const error = await (async () => source[method](input))().catch((thrown) => thrown);
    expect(error).toBeInstanceOf(RingsideError);
    expect(error).toMatchObject({ code: 'INVALID_ROW', details: { source: 'orders' } });
    expect(error.message).toMatch(/^Source "orders"/);
    expect(error.message).toMatch(message);
    expect(ringside.metrics().topics[0]).toMatchObject({ sequence: 0, rows: 0 });
  });

  const cyclic: Record<string, unknown> = {};
  cyclic.self = cyclic;

  it.each([
    ['boolean', [1, 'true']],
    ['smallint', [32768, 0.5]],
    ['int', [2 ** 31, NaN, 1n]],
    ['bigint', [2n ** 63n, 2 ** 53, '1.0', '']],
    ['real', [1e39, '1']],
    ['numeric(4,2)', ['100', '99.995', 'NaN', Infinity, '', '.', '1,5']],
    ['text', [1, Symbol('s'), {}]],
    ['uuid', ['123']],
    ['bytes', ['ab', [1]]],
    ['json', [1n, cyclic, () => 1, { at: new Map() }, [NaN]]],
    ['timestamp', ['2024-02-30', '03/04/2024', '2024-01-01T25:00', new Date(NaN), Infinity]],
  ])('refuses what a %s column cannot hold', async (type, values) => {
    const { source } = await bootSource(defineSource('typed', { columns: { value: type } }));
    for (const value of values) {
      await expect(source.push({ value })).rejects.toMatchObject({
        code: 'INVALID_ROW',
        details: { row: 0, column: 'value' },
      });
    }
  });

  it('refuses a row or a commit over its limit', async () => {
    const { source } = await bootSource(orders);
    const [tooLong, long] = [17, 15].map((mib) => 'x'.repeat(mib * 2 ** 20));
    await expect(source.push({ id: 1, region: tooLong })).rejects.toThrow(/at most 16 MiB/);
    await expect(source.push(range(40).map((id) => ({ id, region: long })))).rejects.toThrow(
      /at most 512 MiB/,
    );
  });

  it.each([
    ['a b', { columns: { n: 'int' } }, /name is 1 to 200 letters/],
    ['t', { columns: {} }, /at least one column/],
    ['t', { columns: { n: 'integer' } }, /unknown type "integer"/],
    ['t', { columns: { n: 'int' }, key: ['m'] }, /unknown column "m". Did you mean "n"/],
    ['t', { columns: { n: 'int?' }, key: ['n'] }, /cannot be nullable/],
    ['t', { columns: { n: 'int' }, keys: ['n'] }, /unknown option "keys". Did you mean "key"/],
    ['t', { columns: Object.fromEntries(range(1601).map((n) => [`c${n}`, 'int'])) }, /at most 1,600 columns/],
  ])('refuses a bad definition (%#)', (name, schema, message) => {
    expect(() => defineSource(name, schema)).toThrow(message);
  });
});

describe('a keyed source', () => {
  it('turns any writes into the changes that a Map would make, and snapshots stay as they were taken', async () => {
    const pairs = defineSource('pairs', { columns: { a: 'text', b: 'int', v: 'double?' }, key: ['a', 'b'] });
    const row = fc.record({
      a: fc.constantFrom('', '1', '11'),
      b: fc.constantFrom(1, 11),
      v: fc.constantFrom(0, null, NaN),
    });
    const calls = fc.array(
      fc.tuple(fc.constantFrom('push', 'push', 'delete'), fc.array(row, { maxLength: 4 })),
      { maxLength: 40 },
    );
    await fc.assert(
      fc.asyncProperty(calls, async (script) => {
        const { source, subs, app } = await bootSource(pairs);
        const [model, expected, snapshots] = [new Map(), [], []];
        const channel = subs.subscribe(pairs);
        for (const [method, rows] of script) {
          await source[method](rows);
          for (const next of rows) {
            const key = JSON.stringify([next.a, next.b]);
            const before = model.get(key);
            if (method === 'delete' && model.delete(key)) expected.push(['delete', before, undefined]);
            if (method === 'delete' || (before && Object.is(before.v, next.v))) continue;
            expected.push([before ? 'update' : 'insert', next, before]);
            model.set(key, next);
          }
          snapshots.push([
            subs.subscribe(pairs, { from: 'snapshot', events: ['snapshot'] }),
            new Set(model.values()),
          ]);
        }
        const changes = drain(channel);
        expect(changes.map((change) => [change.type, change.row, change.before])).toEqual(expected);
        expect(new Set(changes.map(({ key }) => key)).size).toBe(
          new Set(expected.map(([, { a, b }]) => `${a}/${b}`)).size,
        );
        for (const [snapshot, rows] of snapshots)
          expect(new Set(drain(snapshot).map((change) => change.row))).toEqual(rows);
        await app.close();
      }),
      { seed: 6, numRuns: 40 },
    );
  });

  it.each([
    ['int', (n) => n],
    ['text', (n) => `key ${n}`],
    ['bigint', (n) => BigInt(n) << 33n],
  ])('finds every %s key of a large table again', async (type, keyOf) => {
    const large = defineSource('large', { columns: { id: type, n: 'int' }, key: ['id'] });
    const { source, subs, ringside } = await bootSource(large);
    const rows = range(50_000).map((n) => ({ id: keyOf(n), n }));
    await source.push(rows);
    await source.push(rows);
    await source.delete(rows.filter(({ n }) => n % 10 > 0));
    expect(ringside.metrics().topics[0]).toMatchObject({ sequence: 95_000, rows: 5000 });
    const left = (await subs.snapshot(large)).rows.map(({ n }) => n).sort((a, b) => a - b);
    expect(left).toEqual(range(5000).map((n) => n * 10));
  });

  it('refuses pushes at maxStateBytes, and takes them again after a delete', async () => {
    const { source } = await bootSource(orders, { maxStateBytes: 50 });
    await source.push({ id: 1, region: 'eu' });
    await expect(source.push({ id: 2, region: 'eu' })).rejects.toMatchObject({ code: 'STATE_FULL' });
    await source.delete({ id: 1 });
    expect(source.tryPush({ id: 2, region: 'eu' })).toBe(true);
  });
});

describe('a full source', () => {
  it('answers false to tryPush, still throws on a bad row, and keeps the order of waiting writes', async () => {
    const { source, subs } = await bootSource(numbers, { capacity: 4 });
    const channel = subs.subscribe(numbers);
    expect(numbered(5).map((row) => source.tryPush(row))).toEqual([true, true, true, true, false]);
    expect(() => source.tryPush({ n: 'x' })).toThrow(/column "n"/);
    const writes = numbered(96, 4).map((row) => source.push(row.n % 2 ? row : [row]));
    channel.poll();
    expect(source.tryPush({ n: -1 })).toBe(false);
    for (const n of range(99, 1)) expect((await channel.recv()).row.n).toBe(n);
    await Promise.all(writes);
  });

  it('bounds the writes that wait', async () => {
    const { source, subs } = await bootSource(numbers, { capacity: 1, maxBytes: 1000 });
    const channel = subs.subscribe(numbers);
    const writes = Promise.allSettled(numbered(5000).map((row) => source.push(row)));
    channel.cancel();
    const codes = (await writes).map((result) => result.reason?.code);
    expect(codes.indexOf('SOURCE_FULL')).toBeGreaterThan(1000);
    expect(codes.at(-1)).toBe('SOURCE_FULL');
  });

  it('is full by bytes too', async () => {
    const { source, subs } = await bootSource(orders, { maxBytes: 2500 });
    subs.subscribe(orders);
    expect(range(4).map((id) => source.tryPush({ id, region: 'x'.repeat(1000) }))).toEqual([
      true,
      true,
      true,
      false,
    ]);
  });

  it('rejects a write, unwritten, and fails health, both naming a subscriber that makes no progress', async () => {
    const { subs, ringside } = await boot({
      sources: [numbers, orders],
      capacity: 2,
      slowSubscriberTimeout: '50ms',
    });
    const channel = subs.subscribe(numbers, { name: 'audit' });
    await ringside.source(numbers).push(numbered(2));
    const write = ringside.source(numbers).push({ n: 2 });
    await ringside.source(orders).push({ id: 1, region: 'eu' });
    await expect(write).rejects.toMatchObject({ code: 'SLOW_SUBSCRIBER', details: { subscriber: 'audit' } });
    expect(ringside.status()).toMatchObject({ healthy: false, sources: [{ stalledBy: 'audit' }, {}] });
    expect(ns(drain(channel))).toEqual([0, 1]);
    expect(ringside.status().healthy).toBe(true);
  });

  it('takes writes with { wait: false } into a reserve as large as its capacity', async () => {
    const { source, subs } = await bootSource(numbers, { capacity: 3 });
    subs.subscribe(numbers);
    for (const row of numbered(6)) await source.push(row, { wait: false });
    await expect(source.push({ n: 6 }, { wait: false })).rejects.toMatchObject({ code: 'SOURCE_FULL' });
    await expect(source.push({ n: 6 }, { wiat: false })).rejects.toThrow(/Did you mean "wait"/);
  });
});

it('runs no handler inside a write, or in the writer’s async context', async () => {
  const { source, subs, ringside } = await bootSource(numbers);
  const storage = new AsyncLocalStorage();
  const stores = [];
  storage.run('subscriber', () => subs.onChange(numbers, async () => void stores.push(storage.getStore())));
  storage.run('writer', () => numbered(2).map((row) => source.tryPush(row)));
  expect(stores).toEqual([]);
  await storage.run('waiter', () => ringside.settled());
  expect(stores).toEqual([undefined, undefined]);
});

it('lets timers run during endless loops of awaited writes, callbacks and iteration', async () => {
  const { source, subs } = await bootSource(numbers);
  let [ticks, read] = [0, 0];
  const timer = setInterval(() => ticks++, 1);
  while (ticks < 3) await source.push({ n: 1 });
  await source.push({ n: 1 });
  for await (const { row } of subs.subscribe(numbers, { from: 'snapshot' })) {
    source.tryPush(row);
    read++;
    if (ticks > 6) break;
  }
  const feedback = subs.onChange(numbers, async ({ row }) => void source.tryPush(row));
  source.tryPush({ n: 1 });
  await until(() => ticks > 10 && feedback.metrics().delivered > 100);
  feedback.cancel();
  clearInterval(timer);
  expect(read).toBeGreaterThan(0);
});

it('lets timers run during a loop that awaits only some of its writes', async () => {
  const source = (await bootSource(defineSource('some', { columns: { n: 'int' } }))).source;
  let fired = false;
  setTimeout(() => (fired = true), 5);
  // An odd period, so that the awaited write is not the one that happens to read the clock.
  for (let n = 0; !fired && n < 5_000_000; n++) {
    const written = source.push({ n });
    if (n % 100_003 === 100_002) await written;
  }
  expect(fired).toBe(true);
});

it('gives commit times that never decrease', async () => {
  const { source, subs, ringside } = await bootSource(numbers);
  const events = collect(subs, numbers);
  const start = Date.now();
  for (const row of numbered(20_000)) await source.push(row);
  await ringside.settled();
  const times = [start, ...events.map(({ timestamp }) => timestamp), Date.now()];
  expect(times).toEqual(times.toSorted((a, b) => a - b));
});
