import { AsyncLocalStorage } from 'node:async_hooks';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { describe, expect, it } from '@jest/globals';
import fc from 'fast-check';
import { defineSource } from 'nestjs-ringside';
import {
  ALL_EVENTS,
  bootSource,
  collect,
  drain,
  finished,
  ns,
  numbered,
  range,
  script,
  until,
} from './app.js';

const numbers = defineSource('numbers', { columns: { n: 'int' } });
const tickets = defineSource('tickets', {
  columns: { n: 'int', tenant: 'text', open: 'boolean?', total: 'numeric(9,2)?' },
  key: ['n'],
});

it('delivers a write on the line after subscribing, and none from the line before', async () => {
  const { source, subs, ringside } = await bootSource(numbers);
  collect(subs, numbers, { where: 'n >= 0' });
  source.tryPush({ n: 0 });
  const all = [{}, { where: 'n >= 0' }].map((options) => collect(subs, numbers, options));
  source.tryPush({ n: 1 });
  await ringside.settled();
  expect(all.map(ns)).toEqual([[1], [1]]);
});

it.each([false, null])(
  'gives a delete with the old row when `open = true` is updated to %s',
  async (open) => {
    const { source, subs } = await bootSource(tickets);
    await source.push({ n: 1, tenant: 'a', open: true, total: 5 });
    const channel = subs.subscribe(tickets, { where: 'open = true', batch: true });
    await source.push({ n: 1, tenant: 'secret', open, total: null });
    const batch = channel.poll();
    const row = { n: 1, tenant: 'a', open: true, total: '5.00' };
    expect(JSON.parse(JSON.stringify([...batch]))).toEqual([
      expect.objectContaining({ type: 'delete', row }),
    ]);
    expect([batch.column('tenant'), [...batch.toArrow({ typeColumn: 'op' }).getChild('op')]]).toEqual([
      ['a'],
      ['delete'],
    ]);
  },
);

it('tells tenant A nothing of tenant B, not even as the old side of a row that moves', async () => {
  const { source, subs } = await bootSource(tickets);
  const channel = subs.subscribe(tickets, { where: { tenant: 'a' }, events: ALL_EVENTS });
  await source.push([1, 2].map((n) => ({ n, tenant: 'b' })));
  await source.delete({ n: 1 });
  expect(channel.poll()).toBeUndefined();
  await source.push({ n: 2, tenant: 'a' });
  const [change] = drain(channel);
  expect([change.type, JSON.stringify(change).includes('"b"')]).toEqual(['insert', false]);
});

it('treats NULL as Postgres does', async () => {
  const { source, subs } = await bootSource(tickets);
  await source.push([true, false, null].map((open, n) => ({ n, tenant: 'a', open, total: n || null })));
  const matching = async (where, params?) =>
    (await subs.snapshot(tickets, { where, params })).rows.map(({ n }) => n);
  expect(await matching('NOT open')).toEqual([1]);
  expect(await matching('open IS NOT TRUE')).toEqual([1, 2]);
  expect(await matching('total NOT IN (1, NULL)')).toEqual([]);
  expect(await matching('total = $1', ['2.0'])).toEqual([2]);
  expect(await matching({ open: null })).toEqual([2]);
  expect(await matching({ n: { in: [2, 7] } })).toEqual([2]);
});

it.each([{ where: { n: -1 } }, { where: 'n < 0' }, { events: ['watermark'] }])(
  'does not lag on rows that %j leaves out, and stays resumable',
  async (options) => {
    const { source, subs } = await bootSource(numbers, { capacity: 10 });
    const channel = subs.subscribe(numbers, { ...options, bufferSize: 2 });
    expect(numbered(50_000).every((row) => source.tryPush(row))).toBe(true);
    expect(channel.metrics()).toMatchObject({ lag: 0, dropped: 0, filtered: 50_000 });
    expect(channel.position).toBe((await subs.snapshot(numbers)).position);
  },
);

it('keeps the few rows that wait for a filtered subscriber after the log has let them go', async () => {
  const { source, subs } = await bootSource(tickets, { capacity: 100 });
  const channels = range(2).map(() => subs.subscribe(tickets, { where: { tenant: 'a' } }));
  const expected = [];
  for (const n of range(60_000)) {
    const tenant = n % 1000 < 2 && n % 2000 < 1000 ? 'a' : `b${n}`;
    source.tryPush({ n: n % 1000, tenant, total: n });
    if (n % 1000 < 2) expected.push(tenant === 'a' ? `insert ${n}.00` : `delete ${n - 1000}.00`);
    if (n % 2000 === 1) channels[0].poll();
    if (n === 40_000) break;
  }
  const rest = channels.map((channel) => drain(channel).map(({ type, row }) => `${type} ${row.total}`));
  expect(rest).toEqual([expected.slice(20), expected]);
});

it('calls one predicate once a row, however many have it, and each of a crowd gets its own key alone', async () => {
  const { source, subs, ringside } = await bootSource(numbers);
  let calls = 0;
  const where = ({ n }) => (calls++, n < 3);
  const sharing = range(100).map(() => collect(subs, numbers, { where }));
  const own = range(2000).map((n) => collect(subs, numbers, { where: 'n IN ($1, $2)', params: [n, n + 1] }));
  await source.push(numbered(2001));
  await ringside.settled();
  expect([calls, sharing.map(ns)]).toEqual([2001, sharing.map(() => [0, 1, 2])]);
  expect(own.map(ns)).toEqual(range(2000).map((n) => [n, n + 1]));
});

it('slows a worker only by the changes that match, and loses none of those', async () => {
  let matching;
  const { ringside, logs } = await bootSource(
    numbers,
    { connectors: [script(numbers, 'count', { count: 20_000 })], capacity: 64 },
    ({ subs }) => {
      subs.subscribe(numbers, { where: { n: 7 } });
      matching = [];
      subs.onChange(numbers, async ({ row }) => void matching.push(row.n), {
        where: 'n % 3 = 0',
        bufferSize: 8,
      });
    },
  );
  await finished(ringside);
  expect([matching, logs]).toEqual([range(6667).map((n) => n * 3), []]);
});

describe('a filter that fails on a row', () => {
  it.each([
    ['6 / n > 0', /division by zero/],
    [({ n }) => (n === 0 ? null.x : true), /null/],
  ])('leaves the row out, says so, and fails no write (%#)', async (where, cause) => {
    const { source, subs, ringside } = await bootSource(numbers);
    const errors = [];
    const options = { where, onError: (error) => errors.push(error) };
    const live = collect(subs, numbers, options);
    await source.push([1, 0, 0, 2].map((n) => ({ n })));
    const later = ['snapshot', 'earliest'].map((from) => collect(subs, numbers, { ...options, from }));
    await ringside.settled();
    expect([live, ...later].map(ns)).toEqual([
      [1, 2],
      [1, 2],
      [1, 2],
    ]);
    const expected = { code: 'FILTER_FAILED', message: expect.stringMatching(cause), details: { rows: 2 } };
    expect(errors.map(({ code, message, details }) => ({ code, message, details }))).toMatchObject([
      expected,
      expected,
      expected,
    ]);
    await expect(subs.snapshot(numbers, { where })).rejects.toMatchObject({ code: 'FILTER_FAILED' });
  });
});

it('lets a predicate change its row, write and cancel, and shows it no writer’s async context', async () => {
  const { source, subs, ringside } = await bootSource(numbers, { capacity: 4, dispatchMode: 'broadcast' });
  const [storage, contexts] = [new AsyncLocalStorage(), new Set()];
  const meddler = subs.subscribe(numbers, {
    where(row) {
      contexts.add(storage.getStore());
      if (row.n === 1) void source.push({ n: 100 });
      if (row.n === 9) meddler.cancel();
      return (row.n = -1);
    },
  });
  const seen = collect(subs, numbers, { where: 'n >= 0', bufferSize: 99 });
  await storage.run('writer', () => Promise.all(numbered(20).map((row) => source.push(row))));
  await ringside.settled();
  expect([ns(seen).sort((a, b) => a - b), contexts]).toEqual([[...range(20), 100], new Set([undefined])]);
});

it('gives busy indexed callbacks each match once and in order, whatever they do in their calls', async () => {
  const keyed = defineSource('keyed', { columns: { n: 'int', owner: 'int', step: 'int' }, key: ['n'] });
  const ACTS = ['await', 'throw', 'pause', 'write', 'position', 'share', 'metrics', 'dawdle'];
  const acts = fc.array(fc.constantFrom(...ACTS), { minLength: 1, maxLength: 4 });
  const property = fc.asyncProperty(
    acts,
    fc.integer({ min: 20, max: 300 }),
    fc.integer({ min: 1, max: 700 }),
    async (plan, every, size) => {
      const { source, subs, ringside, app } = await bootSource(keyed);
      const all = collect(subs, keyed);
      let [calls, step] = [0, 0];
      const rowAt = () => ({ n: (step * 7) % 31, owner: (step >> 3) % 5, step: step++ });
      const owners = range(4).map((owner) => {
        const [seen, faults, where] = [[], [], { owner: { in: [owner, 4] } }];
        let busy = false;
        const call = (change) => {
          if (busy || own.state !== 'active') faults.push(change.sequence);
          seen.push(change);
          const act = ++calls % every === 0 && plan[(calls / every) % plan.length];
          if (act === 'throw') throw new Error('no');
          if (act === 'pause') setImmediate(() => own.resume(), own.pause());
          if (act === 'write') source.tryPush(rowAt());
          if (act === 'position' && Number(own.position.split(':').pop()) < change.sequence)
            faults.push(own.position);
          if (act === 'share') subs.subscribe(keyed, { where }).cancel();
          if (act === 'metrics' && own.metrics().delivered !== seen.length) faults.push(own.metrics());
          if (act === 'dawdle') Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1);
          if (act !== 'await') return;
          busy = true;
          return nextTurn().then(() => (busy = false));
        };
        const own = subs.onChange(keyed, call, { where, onError() {} });
        return { seen, faults, own, matches: (row) => row?.owner === owner || row?.owner === 4 };
      });
      while (step < 6000) await source.push(range(size).map(rowAt)).then(nextTurn);
      await until(
        () =>
          all.length === step && owners.every(({ own }) => own.state === 'active' && own.metrics().lag === 0),
      );
      await ringside.settled();
      for (const { seen, faults, own, matches } of owners) {
        const expected = all.flatMap(({ row, before, sequence }) => {
          const type = matches(row) ? (matches(before) ? 'update' : 'insert') : matches(before) && 'delete';
          return type ? `${sequence} ${type} ${(type === 'delete' ? before : row).step}` : [];
        });
        expect([seen.map(({ sequence, type, row }) => `${sequence} ${type} ${row.step}`), faults]).toEqual([
          expected,
          [],
        ]);
        expect(own.metrics()).toMatchObject({ delivered: seen.length, filtered: step - seen.length });
      }
      await app.close();
    },
  );
  await fc.assert(property, { seed: 6, numRuns: 25 });
});

it('times out on a hung subscriber, however many rows it filters out meanwhile', async () => {
  const { source, subs, ringside } = await bootSource(numbers, {
    slowSubscriberTimeout: 50,
    shutdownTimeout: 10,
  });
  subs.onChange(numbers, () => new Promise(() => undefined), { where: { n: 1 } });
  await source.push({ n: 1 });
  const noise = setInterval(() => source.tryPush({ n: 0 }), 1);
  await expect(ringside.settled().finally(() => clearInterval(noise))).rejects.toMatchObject({
    code: 'SLOW_SUBSCRIBER',
  });
});

it.each([
  ['a merge', (subs) => collect(subs, [numbers, tickets], { where: 'n >= 4999' })],
  ['a throttle', (subs) => collect(subs, numbers, { where: 'n >= 4999', throttle: '1 hour' })],
])('filters a large commit over several turns, even for %s', async (_, subscribe) => {
  const { source, subs, ringside } = await bootSource(numbers, { sources: [numbers, tickets] });
  let turn = 0;
  const turns = new Set();
  for (const n of range(100)) subs.subscribe(numbers, { where: () => turns.add(turn).size < -n });
  const seen = subscribe(subs);
  void source.push(numbered(5000));
  void ringside.source(tickets).push({ n: 5000, tenant: 'a' });
  for (; !seen.some(({ row }) => row.n === 4999); turn++) await nextTurn();
  expect([seen[0].row.n, turns.size > 3]).toEqual([4999, true]);
});

it('indexes each filter by the column that tells it from the others', async () => {
  const { source, subs } = await bootSource(tickets);
  // Every filter that looks at the row fails on it, and says so.
  const looked = new Set();
  for (const total of range(500)) {
    const options = { params: ['a', total], onError: () => looked.add(total) };
    subs.subscribe(tickets, { where: '1 / n = 1 AND tenant = $1 AND total = $2', ...options });
  }
  await source.push({ n: 0, tenant: 'a', total: 7 });
  await until(() => looked.has(7));
  expect(looked.size).toBeLessThanOrEqual(2);
});

it('fails a row rather than spend seconds on a LIKE, and refuses a predicate that subscribes', async () => {
  const { source, subs } = await bootSource(tickets);
  await source.push({ n: 1, tenant: 'a'.repeat(100_000) });
  const where = { tenant: { like: `%${'a_'.repeat(1000)}b` } };
  await expect(subs.snapshot(tickets, { where })).rejects.toThrow(/too many steps/);
  const errors = [];
  subs.subscribe(tickets, {
    where: () => subs.subscribe(tickets),
    onError: (error) => errors.push(error.message),
  });
  await source.push({ n: 2, tenant: 'a' });
  await until(() => errors.length > 0);
  expect(errors[0]).toMatch(/a predicate cannot subscribe/);
});
