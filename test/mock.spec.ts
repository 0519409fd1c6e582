import { describe, expect, it } from '@jest/globals';
import { defineSource, SourceManager } from 'nestjs-ringside';
import { mockSource } from 'nestjs-ringside/connectors';
import { collect, create, finished, range, until } from './app.js';

const TYPES =
  'boolean smallint int bigint real double numeric numeric(3,2) numeric(2,2) numeric(1) text uuid bytes timestamp date'.split(
    ' ',
  );
const orders = defineSource('orders', {
  columns: { id: 'int', customerId: 'uuid', status: 'text', total: 'numeric(8,2)', at: 'timestamp' },
  key: ['id'],
  watermark: { column: 'at' },
});
const FIXED = { rate: 1_000_000, startTime: '2024-01-01' };
const brief = (events) => events.map(({ type, row }) => [type, { ...row }]);

async function start(sources, options) {
  const list = [sources].flat();
  const made = await create({ sources: list, connectors: [mockSource(sources, options)] });
  const [events, others] = list.map((source) => collect(made.subs, source));
  await made.app.init();
  return { ...made, events, others };
}

async function run(sources, options) {
  const made = await start(sources, { ...FIXED, ...options });
  await finished(made.ringside);
  return { ...made, error: made.ringside.status().connectors[0].error };
}

describe('a mock source', () => {
  it('fills every type, with NULL only where it is allowed', async () => {
    const types = [...TYPES, 'json'].flatMap((type) => [type, `${type}?`]);
    const source = defineSource('all', { columns: Object.fromEntries(types.map((type) => [type, type])) });
    const { events, error } = await run(source, { count: 300 });
    expect([error, events.length]).toEqual([undefined, 300]);
    expect(types.filter((type) => events.some(({ row }) => row[type] === null))).toEqual(
      types.filter((type) => type.endsWith('?')),
    );
    for (const type of types) expect(new Set(events.map(({ row }) => row[type])).size).toBeGreaterThan(1);
  });

  it('gives the same changes for the same seed, whatever the pace of commits', async () => {
    const [a, b, c] = await Promise.all([7, 7, 8].map((seed) => run(orders, { seed, count: 700 })));
    expect(brief(a.events)).toEqual(brief(b.events));
    expect(brief(a.events)).not.toEqual(brief(c.events));
  });

  it('inserts, updates and deletes within its keys, one change for each counted', async () => {
    const { events } = await run(orders, { count: 1000, keys: 20 });
    expect(events).toHaveLength(1000);
    expect(new Set(events.map(({ type }) => type))).toEqual(new Set(['insert', 'update', 'delete']));
    expect(new Set(events.map(({ row }) => row.id))).toEqual(new Set(range(20, 1)));
    expect((await run(orders, { count: 300, deletes: 0 })).events.some(({ type }) => type === 'delete')).toBe(
      false,
    );
  });

  it.each(TYPES)('keeps to its number of keys with a %s in the key', async (type) => {
    const source = defineSource('keyed', { columns: { a: type, b: 'text', v: 'double' }, key: ['a', 'b'] });
    const { subs, error } = await run(source, { count: 400, keys: 30, deletes: 0 });
    expect([error, (await subs.snapshot(source)).rows.length]).toEqual([undefined, 30]);
  });

  it('advances a watermark by the clock, and one that is in the key', async () => {
    const before = Date.now();
    const { events } = await run(orders, { startTime: undefined, rate: 2000, count: 60, deletes: 0 });
    const times = events.map(({ row }) => row.at);
    expect(times).toEqual(times.toSorted((a, b) => a - b));
    expect(times[0]).toBeGreaterThanOrEqual(before);

    const readings = defineSource('readings', {
      columns: { sensor: 'text', at: 'timestamp', v: 'real' },
      key: ['sensor', 'at'],
      watermark: { column: 'at' },
    });
    const keyed = await run(readings, { count: 500, keys: 10 });
    const inserted = keyed.events.filter(({ type }) => type === 'insert').map(({ row }) => row.at);
    expect(inserted).toEqual([...new Set(inserted)].sort((a, b) => a - b));
    expect(keyed.events).toHaveLength(500);
    expect((await keyed.subs.snapshot(readings)).rows.length).toBeLessThanOrEqual(10);
  });

  it('gives references that join with another source', async () => {
    const customers = defineSource('customers', { columns: { id: 'uuid', name: 'text' }, key: ['id'] });
    const { events, others } = await run([orders, customers], { count: 200, keys: 5 });
    expect(new Set(events.map(({ row }) => row.customerId))).toEqual(
      new Set(others.map(({ row }) => row.id)),
    );
  });

  it('takes lists and ranges of values', async () => {
    const values = { status: ['open', 'shut'], total: { min: 0.07, max: 0.08 } };
    const { events } = await run(orders, { count: 100, values });
    expect(new Set(events.flatMap(({ row }) => [row.status, row.total]))).toEqual(
      new Set(['open', 'shut', '0.07', '0.08']),
    );
  });

  it('makes no change before its `rate` has it due, and spaces their times by it', async () => {
    const log = defineSource('log', { columns: { at: 'timestamp' }, watermark: { column: 'at' } });
    const before = performance.now();
    const { subs, events, ringside } = await start(log, { rate: 200, count: 30, startTime: 0 });
    const early = [];
    subs.onChange(log, ({ row }) => void (performance.now() - before < row.at && early.push(row)));
    await finished(ringside);
    expect([events.map(({ row }) => row.at), early]).toEqual([range(30).map((n) => n * 5), []]);
  });

  it('goes on with its series after a stop', async () => {
    const options = { ...FIXED, rate: 0.001, count: 3, keys: 1, deletes: 1 };
    const { app, ringside, events } = await start(orders, options);
    for (const count of [1, 2]) {
      await until(() => events.length >= count);
      await app.get(SourceManager).stop(orders);
      expect(events).toHaveLength(count);
      await app.get(SourceManager).start(orders);
    }
    await finished(ringside);
    expect(events.map(({ type }) => type)).toEqual(['insert', 'delete', 'insert']);
    expect(events[2].row.at).toBe(Date.UTC(2024, 0, 1) + 2_000_000);
  });

  it('refuses options that cannot work', async () => {
    expect(() => mockSource(orders, { rate: 0 })).toThrow(/"rate" must be/);
    expect(() => mockSource(orders, { sed: 1 })).toThrow(/Did you mean "seed"/);
    expect(() => mockSource(orders, { values: { total: { min: 2, max: 1 } } })).toThrow(/min ≤ max/);
    expect((await run(orders, { values: { statu: ['a'] } })).error.message).toMatch(/Did you mean "status"/);
    expect((await run(orders, { values: { status: [1] } })).error.message).toMatch(
      /gives 1 for column "status"/,
    );
    expect((await run(orders, { values: { id: [1] } })).error.message).toMatch(/in a key/);
  });
});
