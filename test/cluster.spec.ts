import { expect, it } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import { defineSource, defineView, OnChange } from 'nestjs-ringside';
import { collect, ns, numbered, range, until } from './app.js';
import { rowsOf, useCluster } from './cluster.js';
import { describeRedis } from './redis-server.js';

const events = defineSource('events', { columns: { n: 'int' } });
const orders = defineSource('orders', { columns: { id: 'int', region: 'text', total: 'int' }, key: ['id'] });
const regions = defineSource('regions', { columns: { region: 'text', boss: 'text' }, key: ['region'] });
const revenue = defineView('revenue', {
  sql: 'SELECT region, sum(total) AS total FROM orders GROUP BY region',
});
const counted = defineView('counted', { sql: 'SELECT count(*) AS n FROM events' });
const facts = ({ type, row, sequence, position, timestamp }) => [
  type,
  { ...row },
  sequence,
  position,
  timestamp,
];

describeRedis('a cluster', () => {
  const { replica } = useCluster();

  it('gives every replica the writes of all, in one order and with the same positions', async () => {
    const [a, b] = [await replica({ sources: [events] }), await replica({ sources: [events] })];
    const [here, there] = [collect(a.subs, events), collect(b.subs, events)];
    await Promise.all(
      [a, b].map(async ({ ringside }, k) => {
        for (const row of numbered(50, k * 50)) await ringside.source(events).push(row);
      }),
    );
    await until(() => here.length === 100 && there.length === 100);
    expect(here.map(facts)).toEqual(there.map(facts));
    expect(ns(here).sort((x, y) => x - y)).toEqual(range(100));
    expect([...a.logs, ...b.logs]).toEqual([]);
  });

  it('shows a replica its own write once the push has resolved', async () => {
    const a = await replica({ sources: [orders] });
    await a.ringside.source(orders).push({ id: 1, region: 'eu', total: 5 });
    expect(await rowsOf(a, orders)).toEqual([{ id: 1, region: 'eu', total: 5 }]);
  });

  it.each([0, 1])(
    'runs a view on one replica for all, and on the next when that closes (%d workers)',
    async (workers) => {
      const options = { sources: [events], views: [counted], workers };
      const [a, b] = [await replica(options), await replica(options)];
      const seen = collect(b.subs, counted);
      expect([a.leases(), b.leases()]).toEqual([['stream events'], []]);
      for (const row of numbered(3)) await b.ringside.source(events).push(row);
      await b.ringside.settled();
      await a.app.close();
      await b.ringside.source(events).push(numbered(2));
      await b.ringside.settled();
      expect(ns(seen)).toEqual([1, 2, 3, 5]);
      expect(seen.map(({ sequence }) => sequence)).toEqual([1, 2, 3, 4]);
      expect([...a.logs, ...b.logs]).toEqual([]);
    },
  );

  it('keeps rows, views and positions while no replica runs', async () => {
    const options = { sources: [orders], views: [revenue] };
    const a = await replica(options);
    const before = collect(a.subs, revenue);
    for (const id of range(3)) await a.ringside.source(orders).push({ id, region: 'eu', total: 1 });
    await a.app.close();
    const b = await replica(options);
    const after = collect(b.subs, revenue, { from: { position: before[0].position } });
    await b.ringside.source(orders).delete({ id: 0 });
    await b.ringside.settled();
    expect(after.slice(0, 2).map(facts)).toEqual(before.slice(1).map(facts));
    expect(await rowsOf(b, revenue)).toEqual([{ region: 'eu', total: 2 }]);
    expect([...a.logs, ...b.logs]).toEqual([]);
  });

  it('runs a group on one replica, and carries on after all were down', async () => {
    const billed = [];
    @Injectable()
    class Billing {
      @OnChange(events, { group: 'billing' })
      bill({ row }) {
        billed.push(row.n);
      }
    }
    const start = () => replica({ sources: [events], capacity: 100 }, { providers: [Billing] });
    const [a, b] = [await start(), await start()];
    await b.ringside.source(events).push(numbered(5));
    await until(() => billed.length === 5);
    await a.app.close();
    await b.app.close();
    const writer = await replica({ sources: [events] });
    await writer.ringside.source(events).push(numbered(995, 5));
    const c = await start();
    await c.ringside.settled();
    expect(billed).toEqual(range(1000));
    expect([...a.logs, ...b.logs, ...c.logs]).toEqual([]);
  });

  it('merges two streams when a deploy joins their sources', async () => {
    const old = await replica({ sources: [orders, regions], views: [revenue] });
    const seen = collect(old.subs, revenue);
    await old.ringside.source(orders).push({ id: 1, region: 'eu', total: 5 });
    await old.ringside.source(regions).push({ region: 'eu', boss: 'a' });
    const bosses = defineView('bosses', {
      sql: 'SELECT boss, total FROM revenue JOIN regions USING (region)',
    });
    const next = await replica({ sources: [orders, regions], views: [revenue, bosses] });
    expect(await rowsOf(next, bosses)).toEqual([{ boss: 'a', total: 5 }]);
    await old.ringside.source(regions).push({ region: 'eu', boss: 'b' });
    await old.ringside.source(orders).push({ id: 2, region: 'eu', total: 2 });
    await old.ringside.settled();
    await next.ringside.source(orders).push({ id: 3, region: 'eu', total: 1 });
    await next.ringside.settled();
    expect(await rowsOf(next, bosses)).toEqual([{ boss: 'b', total: 8 }]);
    await until(() => seen.length === 3);
    expect(await rowsOf(old, regions)).toEqual([{ region: 'eu', boss: 'b' }]);
    expect([...old.logs, ...next.logs]).toEqual([]);
  });
});
