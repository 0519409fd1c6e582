import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, it } from '@jest/globals';
import { Controller } from '@nestjs/common';
import { RingsideSse, RingsideStreams } from 'nestjs-ringside/gateway';
import { boot, range, until } from './app.js';
import { byId, KILOBYTE, longLines, openStream, order, orders, PLATFORMS, serve } from './gateways.js';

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
    await until(() => slow.types.filter((type) => type === 'ready').length === 2);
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
    { providers: [RingsideStreams] },
  );
  const source = ringside.source(orders);
  await source.push(range(5000).map((id) => order(id, 'a', 0)));
  const rows = new Map();
  const counts = { reset: 0, update: 0 };
  let total = 0;
  let position;
  for await (const event of app.get(RingsideStreams).subscribe(orders, {})) {
    counts[event.type]++;
    if (event.row) rows.set(event.key, event.row);
    if (event.type === 'reset')
      for (const end = total + 30; total < end; await sleep(0))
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
