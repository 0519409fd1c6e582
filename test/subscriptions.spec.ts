import { setImmediate as nextTurn } from 'node:timers/promises';
import { describe, expect, it } from '@jest/globals';
import { defineSource } from 'nestjs-ringside';
import { lastValueFrom, take, toArray } from 'rxjs';
import { ALL_EVENTS, bootSource, collect, drain, ns, numbered, range, until } from './app.js';

const numbers = defineSource('numbers', { columns: { n: 'int' } });
const stock = defineSource('stock', { columns: { n: 'int', left: 'int' }, key: ['n'] });

const STYLES = {
  channel(subs, topic, options, receive) {
    void (async () => {
      for await (const item of subs.subscribe(topic, options)) receive(item);
    })();
  },
  callback: (subs, topic, options, receive) => subs.onChange(topic, receive, options),
  observable: (subs, topic, options, receive) => subs.observe(topic, options).subscribe(receive),
};

describe.each(Object.keys(STYLES))('a %s', (style) => {
  it.each([{}, { batch: true }, { batch: true, unsafeZeroCopy: true }])(
    'gets every kind of event in order with %j',
    async (options) => {
      const { source, subs } = await bootSource(stock);
      await source.push({ n: 1, left: 5 });
      const [events, arrow] = [[], []];
      STYLES[style](subs, stock, { from: 'snapshot', events: ALL_EVENTS, ...options }, (item) => {
        events.push(...(options.batch ? item : [item]));
        if (options.batch)
          arrow.push(
            ...item
              .toArrow({ typeColumn: 'op' })
              .toArray()
              .map((row) => Object.values(row.toJSON()).join()),
          );
      });
      await source.push([
        { n: 2, left: 9 },
        { n: 1, left: 4 },
      ]);
      await source.advanceWatermark(1000);
      await source.advanceWatermark(999);
      await source.delete({ n: 2 });
      await until(() => events.length === 7);
      expect(events).toMatchObject([
        { type: 'reset', topic: 'stock' },
        { type: 'snapshot', row: { n: 1, left: 5 }, sequence: 1 },
        { type: 'ready' },
        { type: 'insert', row: { n: 2, left: 9 }, sequence: 2, topic: 'stock' },
        {
          type: 'update',
          row: { n: 1, left: 4 },
          before: { n: 1, left: 5 },
          sequence: 3,
          key: events[1].key,
        },
        { type: 'watermark', timestamp: 1000 },
        { type: 'delete', row: { n: 2, left: 9 }, sequence: 4, key: events[3].key },
      ]);
      expect(arrow).toEqual(options.batch ? ['1,5,snapshot', '2,9,insert', '1,4,update', '2,9,delete'] : []);
    },
  );

  it('gets only the kinds that it lists', async () => {
    const { source, subs } = await bootSource(stock);
    const events = [];
    STYLES[style](subs, stock, { events: ['update'] }, (event) => events.push(event));
    await source.push([
      { n: 1, left: 1 },
      { n: 1, left: 2 },
      { n: 2, left: 1 },
      { n: 2, left: 3 },
    ]);
    await until(() => events.length === 2);
    expect(events.map(({ sequence }) => sequence)).toEqual([2, 4]);
  });

  it('loses nothing by default, however small the source', async () => {
    const { source, subs } = await bootSource(numbers, { capacity: 3 });
    const events = [];
    STYLES[style](subs, numbers, {}, (event) => events.push(event));
    for (const row of numbered(2000)) await source.push(row);
    await until(() => events.length === 2000);
    expect(ns(events)).toEqual(range(2000));
  });

  it.each([
    [{ form: 'now' }, /unknown option "form". Did you mean "from"/],
    [{ backpressure: 'drop_oldest' }, /Did you mean "drop-oldest"/],
    [{ bufferSize: 0 }, /whole number of at least 1/],
    [{ events: [] }, /is empty/],
    [{ unsafeZeroCopy: true }, /needs `batch: true`/],
  ])('is refused with %j', async (options, message) => {
    const { subs } = await bootSource(numbers);
    const calls = {
      channel: () => subs.subscribe(numbers, options),
      callback: () => subs.onChange(numbers, () => 0, options),
      observable: () => subs.observe(numbers, options),
    };
    expect(calls[style]).toThrow(message);
  });
});

describe('a channel', () => {
  it('polls, receives with a time-out, and receives several', async () => {
    const { source, subs } = await bootSource(numbers);
    const channel = subs.subscribe(numbers);
    expect([channel.poll(), await channel.recv({ timeout: '5ms' })]).toEqual([undefined, undefined]);
    const [first, next] = [channel.recv(), channel.recvBatch(3)];
    await source.push(numbered(6));
    expect(ns([await first, ...(await next)])).toEqual([0, 1, 2, 3]);
    const rest = await channel.recvBatch(10);
    expect(ns(rest)).toEqual([4, 5]);
    expect(channel.position).toBe(rest[1].position);
  });

  it.each(['return', 'abort', 'dispose'])(
    'settles a pending next() at once on %s, and is gone',
    async (how) => {
      const { subs, registry } = await bootSource(numbers);
      const controller = new AbortController();
      const channel = subs.subscribe(numbers, { signal: controller.signal });
      const iterator = channel[Symbol.asyncIterator]();
      const pending = iterator.next();
      if (how === 'return') await iterator.return();
      else if (how === 'abort') controller.abort();
      else await channel[Symbol.asyncDispose]();
      expect(await pending).toEqual({ done: true, value: undefined });
      expect([channel.state, registry.size]).toEqual(['cancelled', 0]);
    },
  );

  it('can be read to its end after the app has closed', async () => {
    const { source, subs, app, logs } = await bootSource(numbers);
    const channel = subs.subscribe(numbers);
    await source.push(numbered(3));
    await app.close();
    expect(logs).toEqual([expect.stringMatching(/3 changes were undelivered/)]);
    expect(ns(drain(channel))).toEqual([0, 1, 2]);
    expect(await channel.recv()).toBeUndefined();
  });
});

it('awaits a callback’s calls one at a time, and a throw disturbs no one', async () => {
  const { source, subs, ringside } = await bootSource(numbers);
  const [trace, errors] = [[], []];
  const failing = subs.onChange(
    numbers,
    async ({ row }) => {
      trace.push(`start ${row.n}`);
      await nextTurn();
      if (row.n === 0) throw new Error('no');
      trace.push(`end ${row.n}`);
    },
    { onError: (error) => errors.push(error.message) },
  );
  const other = collect(subs, numbers);
  await source.push(numbered(2));
  await ringside.settled();
  expect([trace, errors, ns(other)]).toEqual([['start 0', 'start 1', 'end 1'], ['no'], [0, 1]]);
  expect(failing.metrics()).toMatchObject({ delivered: 2, failed: 1 });
});

it('fixes an Observable’s position when it is subscribed to, and cancels when it is left', async () => {
  const { source, subs, registry } = await bootSource(numbers);
  const changes = subs.observe(numbers);
  await source.push({ n: 0 });
  const received = lastValueFrom(changes.pipe(take(2), toArray()));
  await source.push(numbered(5, 1));
  expect(ns(await received)).toEqual([1, 2]);
  expect(registry.size).toBe(0);
});

describe('a snapshot', () => {
  it('joins the live changes with no gap and no duplicate while writes go on', async () => {
    const { source, subs } = await bootSource(stock);
    await source.push(range(5000).map((n) => ({ n, left: 0 })));
    const channel = subs.subscribe(stock, { from: 'snapshot' });
    const held = new Map();
    for (let step = 1, change; (change = channel.poll()); step++) {
      expect(held.get(change.key)).toEqual(change.type === 'delete' ? change.row : change.before);
      if (change.type === 'delete') held.delete(change.key);
      else held.set(change.key, change.row);
      if (step < 4000)
        await (step % 3
          ? source.push({ n: (step * 7) % 6000, left: step })
          : source.delete({ n: (step * 11) % 6000 }));
    }
    const byKey = (a, b) => a.n - b.n;
    const { rows, position } = await subs.snapshot(stock);
    expect([...held.values()].sort(byKey)).toEqual(rows.sort(byKey));
    expect(channel.position).toBe(position);
  });

  it('of an empty table is a reset and a ready', async () => {
    const { subs } = await bootSource(stock);
    expect(
      drain(subs.subscribe(stock, { from: 'snapshot', events: ALL_EVENTS })).map(({ type }) => type),
    ).toEqual(['reset', 'ready']);
  });

  it('of an append-only topic is what its log holds', async () => {
    const { source, subs } = await bootSource(numbers, { capacity: 10 });
    for (const row of numbered(30_000)) source.tryPush(row);
    const changes = drain(subs.subscribe(numbers, { from: 'snapshot' }));
    expect(changes.map(({ row, sequence }) => [row.n, sequence])).toEqual(
      range(10, 29_990).map((n) => [n, n + 1]),
    );
  });
});

describe('drop-oldest', () => {
  it('never slows a writer, and says how many were missed', async () => {
    const { source, subs } = await bootSource(numbers, { dispatchMode: 'broadcast', capacity: 4 });
    const channel = subs.subscribe(numbers, { events: ALL_EVENTS });
    await source.advanceWatermark(1);
    expect(numbered(50_000).every((row) => source.tryPush(row))).toBe(true);
    expect(channel.metrics()).toMatchObject({ lag: 4, dropped: 49_996 });
    const [lagged, watermark, ...rest] = drain(channel);
    expect([lagged, watermark.type]).toEqual([
      { type: 'lagged', topic: 'numbers', missed: 49_996 },
      'watermark',
    ]);
    expect(ns(rest)).toEqual(range(4, 49_996));
  });

  it('tells a subscriber that did not ask for lagged events through onError, which logs by default', async () => {
    const { source, subs, ringside, logs } = await bootSource(numbers);
    const errors = [];
    const options = { backpressure: 'drop-oldest', bufferSize: 2 };
    const events = collect(subs, numbers, { ...options, onError: (error) => errors.push(error) });
    collect(subs, numbers, { ...options, name: 'ticker' });
    await source.push(numbered(7));
    await ringside.settled();
    expect(ns(events)).toEqual([5, 6]);
    expect(errors).toMatchObject([{ code: 'LAGGED', details: { missed: 5 } }]);
    expect(logs).toEqual([expect.stringMatching(/ticker, on topic "numbers": 5 changes were missed/)]);
  });

  it('is bounded in bytes too', async () => {
    const texts = defineSource('texts', { columns: { text: 'text' } });
    const { source, subs } = await bootSource(texts, { dispatchMode: 'broadcast', maxBytes: 4 * 2 ** 20 });
    const channel = subs.subscribe(texts, { events: ALL_EVENTS });
    for (const n of range(100)) await source.push({ text: `${n}`.padEnd(2 ** 19) });
    const [lagged, ...rest] = drain(channel);
    expect(rest.length).toBeLessThanOrEqual(8);
    expect([lagged.missed + rest.length, rest.at(-1).row.text.trim()]).toEqual([100, '99']);
  });
});

describe('the registry', () => {
  it('lists, pauses, resumes and cancels', async () => {
    const { source, subs, ringside, registry } = await bootSource(numbers);
    const seen = [];
    const subscription = subs.onChange(numbers, ({ row }) => void seen.push(row.n), { name: 'mine' });
    const { id } = subscription;
    expect([registry.size, registry.get(id), registry.list()[0].name]).toEqual([1, subscription, 'mine']);
    registry.pause(id);
    await source.push(numbered(3));
    await ringside.settled();
    expect([subscription.state, seen, subscription.metrics().lag]).toEqual(['paused', [], 3]);
    registry.resume(id);
    await ringside.settled();
    expect(JSON.parse(JSON.stringify(registry.list()))).toMatchObject([
      { state: 'active', delivered: 3, dropped: 0, lag: 0 },
    ]);
    expect(subscription.metrics().age).toBeGreaterThan(0);
    expect([registry.cancel(id), registry.cancel(id), subscription.state]).toEqual([
      true,
      false,
      'cancelled',
    ]);
    expect(() => registry.pause(id)).toThrow(/no subscription/);
  });

  it('stops at once a callback that pauses or cancels itself', async () => {
    const { source, subs, ringside } = await bootSource(numbers);
    const own = subs.onChange(
      numbers,
      ({ row }) => void (row.n === 700 ? own.pause() : row.n === 900 && own.cancel()),
    );
    await source.push(numbered(1000));
    await ringside.settled();
    expect(own.metrics().delivered).toBe(701);
    own.resume();
    await ringside.settled();
    expect(own.metrics().delivered).toBe(901);
  });

  it('lets a paused subscriber slow no writer, and tells it what it missed', async () => {
    const { source, subs } = await bootSource(numbers, { capacity: 5 });
    const channel = subs.subscribe(numbers, { events: ALL_EVENTS });
    channel.pause();
    for (const row of numbered(20)) await source.push(row);
    channel.resume();
    expect(drain(channel).map((event) => event.missed ?? event.row.n)).toEqual([15, 15, 16, 17, 18, 19]);
  });

  it('refuses more than maxSubscribers, and derives the mode', async () => {
    const { subs, ringside } = await bootSource(numbers, { maxSubscribers: 2 });
    const modes = range(2).map(() => subs.subscribe(numbers) && ringside.status().sources[0].mode);
    expect(modes).toEqual(['spsc', 'broadcast']);
    expect(() => subs.subscribe(numbers)).toThrow(expect.objectContaining({ code: 'TOO_MANY_SUBSCRIBERS' }));
  });
});

it('times settled() out on a callback that makes no progress', async () => {
  const { source, subs, ringside } = await bootSource(numbers, {
    slowSubscriberTimeout: 30,
    shutdownTimeout: 10,
  });
  subs.onChange(numbers, () => new Promise(() => undefined), { name: 'stuck' });
  await source.push({ n: 1 });
  await expect(ringside.settled()).rejects.toMatchObject({
    code: 'SLOW_SUBSCRIBER',
    details: { subscriber: 'stuck' },
  });
});
