import { describe, expect, it } from '@jest/globals';
import fc from 'fast-check';
import { defineSource } from 'nestjs-ringside';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { bootSource, drain, ns, numbered, range } from './app.js';
import { bootSubscribed, CALLED_STYLES } from './styles.js';

const numbers = defineSource('numbers', { columns: { n: 'int' } });
const stock = defineSource('stock', { columns: { n: 'int', left: 'int' }, key: ['n'] });
const never = () => new Promise(() => undefined);
const turns = async (count = 3) => {
  for (let n = 0; n < count; n++) await nextTurn();
};

describe.each(CALLED_STYLES)('a %s', (style) => {
  it('with concurrency overlaps other keys, never one key, and never a watermark', async () => {
    const running = new Map();
    const nameOf = ({ row, type }) => (row ? `${row.n}.${row.left}` : type);
    const call = (event) => new Promise((resolve) => running.set(nameOf(event), resolve));
    const options = { concurrency: 2, events: ['insert', 'update', 'watermark'] };
    const { source, subscription, subs } = await bootSubscribed(style, stock, options, { call });
    await source.push(
      [
        [1, 0],
        [1, 1],
        [2, 0],
        [3, 0],
      ].map(([n, left]) => ({ n, left })),
    );
    await source.advanceWatermark(1);
    await source.push({ n: 4, left: 0 });
    const finish = async (name) => {
      running.get(name)?.();
      running.delete(name);
      await turns();
      return [...running.keys()].join(' ');
    };
    expect(await finish()).toBe('1.0 2.0');
    expect(subscription.metrics()).toMatchObject({ delivered: 2, lag: 3 });
    expect(await finish('2.0')).toBe('1.0 3.0');
    expect(ns(drain(subs.subscribe(stock, { from: { position: subscription.position } })))).toEqual([
      1, 1, 2, 3, 4,
    ]);
    expect(await finish('3.0')).toBe('1.0');
    expect(await finish('1.0')).toBe('1.1');
    expect(await finish('1.1')).toBe('watermark');
    expect(await finish('watermark')).toBe('4.0');
  });

  it('with retry is called again after a backoff that doubles, and then goes on', async () => {
    const times = [];
    const call = ({ row }) => {
      times.push([row.n, clock.now() - start]);
      if (row.n === 0) throw new Error('down');
    };
    const options = { retry: { attempts: 4, backoff: '1s' } };
    const { source, clock, errors, subscription, testing } = await bootSubscribed(style, numbers, options, {
      call,
    });
    const start = clock.now();
    await source.push(numbered(2));
    await testing.settled();
    await clock.advance('1 minute');
    expect(times).toEqual([
      [0, 0],
      [0, 1000],
      [0, 3000],
      [0, 7000],
      [1, 7000],
    ]);
    expect(errors).toMatchObject([{ message: 'down' }]);
    expect(subscription.metrics()).toMatchObject({ delivered: 2, failed: 1, retried: 3 });
  });

  it('hears nothing of a failure that a retry mends, and is not retried while paused', async () => {
    const call = async () => void (items.length === 1 && (await Promise.reject(new Error('once'))));
    const { source, clock, errors, items, subscription, rest } = await bootSubscribed(
      style,
      numbers,
      { retry: { attempts: 2 } },
      { call },
    );
    await source.push({ n: 0 });
    await rest();
    subscription.pause();
    await clock.advance('1s');
    expect(ns(items)).toEqual([0]);
    subscription.resume();
    await rest();
    expect([ns(items), errors]).toEqual([[0, 0], []]);
  });

  it('with a timeout gives up on a call that hangs', async () => {
    const call = ({ row }) => (row.n === 0 ? never() : undefined);
    const { source, clock, errors, items } = await bootSubscribed(
      style,
      numbers,
      { timeout: '5s' },
      { call },
    );
    await source.push(numbered(2));
    await clock.advance('5s');
    expect([ns(items), errors.map(({ code }) => code)]).toEqual([[0, 1], ['TIMEOUT']]);
  });

  it('with onFailure stop ends before the change that failed, and slows no writer after', async () => {
    const call = ({ row }) => (row.n === 1 ? Promise.reject(new Error('bad')) : undefined);
    const options = { retry: { attempts: 2, backoff: 0 }, onFailure: 'stop', bufferSize: 4 };
    const { source, rest, errors, items, subscription, subs, ringside } = await bootSubscribed(
      style,
      numbers,
      options,
      { call },
    );
    await source.push(numbered(4));
    await rest();
    expect([ns(items), subscription.state]).toEqual([[0, 1, 1], 'cancelled']);
    const { position } = subscription;
    expect(errors).toMatchObject([{ message: 'bad' }, { code: 'STOPPED', details: { missed: 3, position } }]);
    expect(ns(drain(subs.subscribe(numbers, { from: { position } })))).toEqual([1, 2, 3]);
    expect(numbered(10).every((row) => source.tryPush(row))).toBe(true);
    expect(ringside.status().endedHandlers.map(({ name }) => name)).toEqual(
      style === 'callback' ? [] : ['Handler.handle'],
    );
  });

  it.each([{}, { where: 'n IN (300, 301, 302)' }, { where: { n: { in: range(900) } } }, { timeout: '1s' }])(
    'tells onError which change failed, with %j',
    async (options) => {
      const failed = [];
      const call = ({ row }) =>
        row.n === 300 ? null.x : row.n === 302 ? Promise.reject(new Error('later')) : undefined;
      const onError = (_error, { row, sequence }) => failed.push([row.n, sequence]);
      const { source, rest } = await bootSubscribed(style, numbers, { ...options, onError }, { call });
      for (const first of [0, 200]) await source.push(numbered(200, first)).then(rest);
      expect(failed).toEqual([
        [300, 301],
        [302, 303],
      ]);
    },
  );

  it('counts a change that waits for its retry as undelivered at close', async () => {
    const call = () => Promise.reject(new Error('down'));
    const { source, rest, errors, module } = await bootSubscribed(
      style,
      numbers,
      { retry: { attempts: 2 } },
      { call },
    );
    await source.push(numbered(2));
    await rest();
    await module.close();
    expect(errors).toMatchObject([{ message: 'down' }, { code: 'UNDELIVERED', details: { undelivered: 2 } }]);
  });
});

it('keeps each key in order, within its concurrency, whatever the calls’ lengths and failures', async () => {
  const rows = fc.array(fc.record({ key: fc.nat(5), turns: fc.nat(3), fails: fc.boolean() }), {
    maxLength: 60,
    size: 'max',
  });
  const property = fc.asyncProperty(
    rows,
    fc.integer({ min: 2, max: 5 }),
    fc.boolean(),
    async (plan, concurrency, batched) => {
      const { source, subs, ringside, app, logs } = await bootSource(stock, { capacity: 7 });
      const [busy, done, failed, faults] = [new Set(), [], new Set(), []];
      let running = 0;
      const call = async (item) => {
        const changes = batched ? item.rows() : [item.row];
        const { left } = changes[0];
        if (++running > concurrency || changes.some(({ n }) => busy.has(n))) faults.push(left);
        for (const { n } of changes) busy.add(n);
        await turns(plan[left].turns);
        for (const { n } of changes) busy.delete(n);
        running--;
        if (plan[left].fails && !failed.has(left) && failed.add(left)) throw new Error('once');
        done.push(...changes);
      };
      subs.onChange(stock, call, {
        concurrency,
        retry: { attempts: 2, backoff: 0 },
        batch: batched && { maxSize: 2 },
      });
      const written = plan.map(({ key }, left) => ({ n: key, left }));
      for (const row of written) await source.push(row);
      await ringside.settled();
      const byKey = (a, b) => a.n - b.n;
      expect([done.toSorted(byKey), faults, logs]).toEqual([written.toSorted(byKey), [], []]);
      await app.close();
    },
  );
  await fc.assert(property, { seed: 5, numRuns: 60 });
});
