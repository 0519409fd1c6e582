import { setTimeout as sleep } from 'node:timers/promises';
import { afterEach, describe, expect, it } from '@jest/globals';
import { Controller } from '@nestjs/common';
import { RingsideSse, RemoteSubscriptions } from 'nestjs-ringside/gateway';
import { boot, range, until } from './app.js';
import { byId, KILOBYTE, lines, longLines, openStream, order, orders, PLATFORMS, serve } from './gateways.js';

/** Well past what the system's buffers hold for a socket that is not read. */
const BURST = 16_000;

describe.each([...PLATFORMS, 'SSE'])('a slow client on %s', (platform) => {
  async function start(root = {}, more = {}) {
    const options = { maxBufferedBytes: 128 * 1024, ...more };
    @Controller()
    class Routes {
      @RingsideSse(':topic', undefined, options)
      live() {
        return {};
      }
    }
    const metadata = { controllers: [Routes] };
    const served = await serve(platform === 'SSE' ? 'ws' : platform, { options, root, metadata });
    const sockets = [];
    served.app.getHttpServer().on('connection', (socket) => sockets.push(socket));
    /** Gives what it receives, with `pause` and `resume` for its socket. */
    const join = async (topic, where?) => {
      const query = where ? `?where=${JSON.stringify(where)}` : '';
      const client =
        platform === 'SSE' ? await openStream(served.port, `/${topic}${query}`) : await served.dial();
      const received = client.subscribe?.(topic, { where }) ?? client;
      const socket = client.ws ?? client.response;
      await received.first('subscribed');
      return Object.assign(received, {
        pause: () => socket.pause(),
        resume: () => socket.resume(),
        peer: sockets.at(-1),
      });
    };
    const pushLines = async (count, from = 0, tenant = 'a') => {
      for (let n = 0; n < count; n += 500)
        await served.lines.push(longLines(500, from + n, tenant)).then(() => sleep(1));
    };
    return { ...served, join, pushLines };
  }
  const ns = ({ rows }) => rows.map(({ n }) => n).join();

  it('that never reads holds little, and slows neither a writer nor another client', async () => {
    const served = await start({ capacity: 2000, slowSubscriberTimeout: 50 });
    const [stuck, filtered, good] = [
      await served.join('lines'),
      await served.join('lines', { tenant: 'a' }),
      await served.join('lines'),
    ];
    stuck.pause();
    filtered.pause();
    for (let n = 0; n < BURST; n += 500) {
      await served.lines.push(longLines(500, n));
      await until(() => good.size === n + 500);
    }
    expect([good.missed, served.logs, served.lagWarnings]).toEqual([0, [], []]);
    for (const { peer } of [stuck, filtered]) expect(peer.writableLength).toBeLessThan(256 * 1024);
    expect(served.registry.list().filter((each) => each.metrics().lag > 2000)).toHaveLength(2);
  });

  it.each([[undefined], [{ tenant: 'a' }]])(
    'of an append-only topic is told exactly what it missed, with the filter %j',
    async (where) => {
      const served = await start({ capacity: 2000 });
      const slow = await (await served.join('lines', where)).ready();
      slow.pause();
      await served.pushLines(BURST);
      if (where) await served.pushLines(500, -500, 'b');
      slow.resume();
      await until(() => slow.changes.at(-1)?.row.n === BURST - 1);
      let next = 0;
      for (const { missed = 0, changes = [] } of slow.messages) {
        next += missed;
        for (const { row } of changes)
          if (row.n !== next++) throw new Error(`Row ${row.n} is not ${next - 1}.`);
      }
      expect([slow.missed > 0, slow.missed + slow.size]).toEqual([true, BURST]);
      expect(served.registry.list()[0].metrics()).toMatchObject({
        dropped: slow.missed,
        delivered: slow.size,
        filtered: where ? 500 : 0,
        lag: 0,
      });
    },
  );

  it('of a keyed topic starts again from a snapshot, and ends on the right rows', async () => {
    const served = await start();
    const slow = await (await served.join('orders')).ready();
    slow.pause();
    for (const total of range(BURST / 100))
      await served.orders.push(range(100).map((id) => order(id, 'a', total, KILOBYTE))).then(() => sleep(0));
    await served.orders.delete({ id: 0 });
    slow.resume();
    // A socket that is not read may still take more bytes in mid-burst, and so an earlier snapshot too.
    await until(() => slow.size === 99 && slow.rows.every(({ total }) => total === BURST / 100 - 1));
    await until(() => slow.types.lastIndexOf('ready') > slow.types.lastIndexOf('reset'));
    expect(slow.types.filter((type) => type === 'ready').length).toBeGreaterThan(1);
    expect(byId(slow.rows)).toEqual(byId((await served.subs.snapshot('orders')).rows));
    expect([slow.changes.length < BURST, slow.missed]).toEqual([true, 0]);
  });

  it.each(['the app closes', 'its topic is dropped'])(
    'gets a burst in order, the tail included, when %s',
    async (ending) => {
      const served = await start({ sql: 'CREATE VIEW copy AS SELECT n, text FROM lines', workers: 0 });
      const slow = await (await served.join('copy')).ready();
      slow.pause();
      await served.pushLines(BURST);
      const ended =
        ending === 'the app closes' ? served.app.close() : served.ringside.execute('DROP VIEW copy');
      await sleep(200);
      slow.resume();
      const code = ending === 'the app closes' ? 'UNAVAILABLE' : 'UNKNOWN_TOPIC';
      expect([(await slow.first('error')).code, slow.types.at(-1)]).toEqual([code, 'error']);
      expect(ns(slow) === range(BURST).join()).toBe(true);
      await ended;
      expect(served.logs).toEqual([]);
    },
  );

  it('that takes nothing for several heartbeats is dropped', async () => {
    const served = await start({}, { heartbeat: 200 });
    const stuck = await served.join('lines');
    stuck.pause();
    await served.pushLines(BURST);
    await until(() => stuck.peer.destroyed && served.registry.size === 0);
    expect(stuck.size).toBeLessThan(BURST);
  });

  it('that never reads does not keep the app from closing, nor do a dozen', async () => {
    const served = await start({ shutdownTimeout: '10 minutes' }, { heartbeat: '10 minutes' });
    const stuck = [];
    while (stuck.length < 12) stuck.push(await served.join('lines'));
    for (const each of stuck) each.pause();
    await served.pushLines(BURST);
    await served.app.close();
    expect([stuck.every(({ peer }) => peer.destroyed), served.logs]).toEqual([true, []]);
  }, 20_000);
});

it('conflates for a client that is overrun in every snapshot, rather than starting again for ever', async () => {
  const { app, ringside, subs } = await boot(
    { sources: [orders], capacity: 500 },
    { providers: [RemoteSubscriptions] },
  );
  const source = ringside.source(orders);
  await source.push(range(5000).map((id) => order(id, 'a', 0)));
  const rows = new Map();
  const counts = { reset: 0, update: 0 };
  let total = 0;
  let position;
  for await (const event of app.get(RemoteSubscriptions).subscribe(orders, {})) {
    counts[event.type]++;
    if (event.row) rows.set(event.key, event.row);
    if (event.type === 'reset')
      for (const end = total + 80; total < end; await sleep(0))
        await source.push(range(100).map((id) => order(id, 'a', total + 1))).then(() => total++);
    if (event.type === 'update' && counts.update === 100)
      await sleep(10).then(() => source.push(order(5000)));
    if (event.type === 'insert') position = event.position;
    if (position || counts.reset > 2) break;
  }
  expect([counts.reset, counts.update, position]).toEqual([2, 100, expect.any(String)]);
  expect(
    JSON.stringify(byId([...rows.values()])) === JSON.stringify(byId((await subs.snapshot(orders)).rows)),
  ).toBe(true);
});

describe('a reader in the process', () => {
  const opened = [];
  afterEach(() => Promise.all(opened.splice(0).map((events) => events.return())));

  async function start(root = {}) {
    const made = await boot(
      { sources: [orders, lines], workers: 0, ...root },
      { providers: [RemoteSubscriptions] },
    );
    const subscribe = (topic, grant = {}, options = {}) => {
      opened.push(made.app.get(RemoteSubscriptions).subscribe(topic, grant, options));
      return opened.at(-1);
    };
    return { ...made, subscribe, orders: made.ringside.source(orders), lines: made.ringside.source(lines) };
  }
  async function readUntil(events, isLast) {
    const seen = [];
    do seen.push((await events.next()).value);
    while (!isLast(seen.at(-1)));
    return seen;
  }

  it('that is behind has each row filtered a few times, however often it pauses', async () => {
    const { subscribe, lines } = await start();
    let calls = 0;
    const events = subscribe('lines', { where: (row) => ++calls > 0 && row.n % 2 === 1 });
    await readUntil(events, ({ type }) => type === 'ready');
    await lines.push(longLines(10_000));
    const seen = await readUntil(events, ({ row }) => row.n === 9999);
    expect([seen.length, calls <= 20_000]).toEqual([5000, true]);
  });

  it('among many keeps no handler waiting for a whole round of them', async () => {
    const { subscribe, lines, orders, subs } = await start();
    let served = 0;
    const slowly = () => {
      for (const end = performance.now() + 1; performance.now() < end;);
      return true;
    };
    await lines.push(longLines(1));
    const all = range(100).map(() => subscribe('lines', { where: () => slowly(served++) }));
    const servedBefore = new Promise((resolve) => subs.onChange('orders', () => resolve(served)));
    await orders.push(order(1));
    expect(await servedBefore).toBeLessThan(all.length / 2);
  });

  it('that stalls while it conflates is let go past a bound, and gets a snapshot', async () => {
    const { subscribe, orders, registry } = await start({ capacity: 500 });
    const rewrite = (count, total) => orders.push(range(count).map((id) => order(id, 'a', total)));
    await rewrite(20_000, 0);
    const events = subscribe('orders');
    await readUntil(events, ({ type }) => type === 'reset');
    for (const total of [1, 2]) await rewrite(10_000, total).then(() => sleep(1));
    await readUntil(events, ({ type }) => type === 'reset');
    await rewrite(10_000, 3).then(() => sleep(1));
    expect(registry.list()[0].metrics().lag).toBe(10_000);
    await rewrite(20_000, 4).then(() => sleep(1));
    expect(registry.list()[0].metrics().lag).toBe(0);
    await readUntil(events, ({ type }) => type === 'reset');
    const rows = (await readUntil(events, ({ type }) => type === 'ready')).slice(0, -1);
    expect([rows.length, rows.every(({ row }) => row.total === 4)]).toEqual([20_000, true]);
  });

  it.each([0, 1])('loses no live row to a silent commit, with a history of %i', async (history) => {
    let context;
    const run = (given) =>
      new Promise((resolve) => (context = given).signal.addEventListener('abort', resolve));
    const { subscribe, lines } = await start({ connectors: [{ sources: ['lines'], run }] });
    const events = subscribe('lines', {}, { history });
    await readUntil(events, ({ type }) => type === 'ready');
    await Promise.all([
      lines.push(longLines(1, 1)),
      context.load('lines', longLines(1, 2)),
      lines.push(longLines(2, 3)),
    ]);
    await sleep(5).then(() => lines.push(longLines(1, 5)));
    const seen = await readUntil(events, ({ row }) => row?.n === 5);
    expect(seen.slice(0, 4).map(({ type, row }) => row?.n ?? type)).toEqual([1, 3, 4, 5]);
    if (history > 0) expect((await events.next()).value.type).toBe('reset');
  });

  it('that is told the order, and never catches up, still gets whole snapshots', async () => {
    const { subscribe, orders } = await start({
      sql: 'CREATE VIEW ranked AS SELECT id, note FROM orders ORDER BY total',
    });
    const events = subscribe('ranked', {}, { ordered: true });
    await readUntil(events, ({ type }) => type === 'ready');
    let total = 0;
    const write = () => orders.push(range(100).map((id) => order(id, 'a', total, `${total++} ${KILOBYTE}`)));
    for (let n = 0; n < 5; n++) await write().then(() => sleep(1));
    let type;
    for (let n = 1; n < 20_000 && !['order', 'reset'].includes(type); n++) {
      ({ type } = (await events.next()).value);
      if (n % 100 === 0) await write();
    }
    expect(type).toBe('reset');
  });
});
