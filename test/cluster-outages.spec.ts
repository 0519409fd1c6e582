import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { connect } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { inspect } from 'node:util';
import { afterAll, beforeAll, describe, expect, it } from '@jest/globals';
import { Inject, Injectable } from '@nestjs/common';
import { LazyModuleLoader } from '@nestjs/core';
import { tableFromArrays } from 'apache-arrow';
import {
  defineSource,
  defineView,
  OnChange,
  Ringside,
  RingsideHealthIndicator,
  RingsideModule,
} from 'nestjs-ringside';
import { redisStreams } from 'nestjs-ringside/redis';
import { ALL_EVENTS, collect, moduleOf, ns, numbered, range, until } from './app.js';
import { proxyTo } from './client-rig.js';
import { rowsOf, useCluster } from './cluster.js';
import { eventually } from './fleet.js';
import { describeRedis, startRedis, startRedisCluster, startSentinel } from './redis-server.js';

const events = defineSource('events', { columns: { n: 'int' } });
const items = defineSource('items', { columns: { id: 'int', n: 'int' }, key: ['id'] });
const total = defineView('total', { sql: 'SELECT sum(n) AS n FROM items' });
const shop = { sources: [events, items], views: [total] };

const outcomeOf = (write) =>
  write.then(
    () => 'written',
    ({ code }) => code,
  );
const stateOf = ({ ringside }) => ringside.status().cluster.state;
const epochOf = ({ position }) => position.split(':')[2];
const totalOf = async (replica) => Number((await rowsOf(replica, total))[0]?.n);

function billing(billed) {
  @Injectable()
  class Billing {
    @OnChange(events, { group: 'billing' })
    bill({ row }) {
      billed.push(row.n);
    }
  }
  return { providers: [Billing] };
}

/** Pushes through `writer`, and waits until every replica has that in its view. */
async function expectToWork(writer, replicas, id, sum) {
  await writer.ringside.source(items).push({ id, n: id });
  await writer.ringside.settled();
  expect(await totalOf(writer)).toBe(sum);
  for (const replica of replicas) await eventually(async () => expect(await totalOf(replica)).toBe(sum));
  await until(() => replicas.every(({ ringside }) => ringside.status().healthy));
}

describeRedis('writes in a cluster', () => {
  const rig = useCluster();
  const { replica } = rig;

  it('carry every kind of commit to another replica', async () => {
    const notes = defineSource('notes', { columns: { text: 'text' } });
    const options = { sources: [items, events, notes] };
    const [a, b] = [await replica(options), await replica(options)];
    const seen = collect(b.subs, items, { events: ['insert', 'update', 'delete', 'watermark'] });
    const [many, long] = [collect(b.subs, events), collect(b.subs, notes)];
    const source = a.ringside.source(items);
    await source.pushColumns({ id: [1, 2], n: [10, 20] });
    await source.pushArrow(tableFromArrays({ id: Int32Array.of(2), n: Int32Array.of(21) }));
    await source.delete({ id: 1 }, { metadata: { by: 'ann' } });
    await source.advanceWatermark(5000);
    expect(source.tryPush({ id: 3, n: 30 }, { metadata: { by: 'bob' } })).toBe(true);
    await source.push([]);
    await a.ringside.source(events).push(numbered(30_000));
    await a.ringside.source(notes).push({ text: 'é'.repeat(3_000_000) });
    await until(() => seen.length === 6 && many.length === 30_000 && long.length === 1);
    expect(seen.map(({ type, row, metadata }) => [type, row?.n, metadata?.by])).toEqual([
      ['insert', 10, undefined],
      ['insert', 20, undefined],
      ['update', 21, undefined],
      ['delete', 10, 'ann'],
      ['watermark', undefined, undefined],
      ['insert', 30, 'bob'],
    ]);
    expect(ns(many).every((n, index) => n === index)).toBe(true);
    expect(long[0].row.text === 'é'.repeat(3_000_000)).toBe(true);
  });

  it('keep their order when they are not awaited, and have been delivered after settled()', async () => {
    const a = await replica({ sources: [events], capacity: 64 });
    const seen = collect(a.subs, events);
    const source = a.ringside.source(events);
    for (let n = 0; n < 900; n += 3) {
      void source.push({ n });
      void source.push([{ n: n + 1 }], n % 2 ? { metadata: { n } } : undefined);
      void source.pushColumns({ n: [n + 2] });
    }
    await a.ringside.settled();
    expect(ns(seen)).toEqual(range(900));
  });

  it('are taken from a constructor, an async factory, onModuleInit and the last hook', async () => {
    @Injectable()
    class Early {
      constructor(@Inject(Ringside) private readonly ringside) {
        void ringside.source(events).push({ n: 1 });
      }
      onModuleInit = () => this.ringside.source(events).push({ n: 3 });
      onApplicationShutdown = () => void this.ringside.source(events).tryPush({ n: 4 });
    }
    const useFactory = (ringside) => ringside.source(events).push({ n: 2 });
    const billed = [];
    const providers = [Early, { provide: 'seed', inject: [Ringside, Early], useFactory }];
    const a = await replica(shop, { providers: [...providers, ...billing(billed).providers] });
    await a.ringside.settled();
    expect(billed).toEqual([1, 2, 3]);
    await a.app.close();
    await (await replica(shop, billing(billed))).ringside.settled();
    expect([billed, a.logs]).toEqual([[1, 2, 3, 4], []]);
  });

  it('can be awaited by a factory of a module that is loaded later', async () => {
    const a = await replica({ sources: [events] });
    const feature = moduleOf({ imports: [RingsideModule.forFeature({ sources: [items] })] });
    const useFactory = async (ringside) => {
      await until(() => ringside.status().sources.length === 2);
      await ringside.source(items).push({ id: 1, n: 1 });
    };
    const lazy = moduleOf({
      imports: [feature],
      providers: [{ provide: 'seed', inject: [Ringside], useFactory }],
    });
    await a.app.get(LazyModuleLoader).load(() => lazy);
    expect(await rowsOf(a, items)).toEqual([{ id: 1, n: 1 }]);
  });

  it.each([
    ['onModuleInit', () => Promise.reject(new Error('no database'))],
    ['onApplicationBootstrap', () => JSON.parse('no database')],
  ])('are not held up by a replica whose boot has failed in the %s of another module', async (name, hook) => {
    const useValue = { [name]: hook };
    let made;
    await expect(
      replica(shop, { providers: [{ provide: 'db', useValue }] }, (own) => (made = own)),
    ).rejects.toThrow('no database');
    await until(() => stateOf(made) === 'stopped');
    const { client } = rig.redis;
    await eventually(async () => expect(await client.client('LIST')).not.toContain('cmd=subscribe'));
    for (const key of ['leases', 'pins', 'listings'])
      expect(await client.keys(`{${rig.prefix}*:${key}`)).toEqual([]);
    expect(await outcomeOf(made.ringside.source(events).push({ n: 1 }))).toBe('CLOSED');
    expect(useValue[name]).toBe(hook);
    useValue[name] = () => undefined;
    await expect(made.app.init()).rejects.toMatchObject({ code: 'CLOSED' });
  });

  it("go on after a start hook has caught the error of another's", async () => {
    let tries = 0;
    const db = { onModuleInit: async () => void (++tries === 2 && JSON.parse('not yet')) };
    const user = { onModuleInit: () => db.onModuleInit().catch(() => sleep(20)) };
    const providers = [db, user].map((useValue, n) => ({ provide: `p${n}`, useValue }));
    const a = await replica(shop, { providers });
    await expectToWork(a, [a], 1, 1);
    expect(tries).toBe(2);
  });

  it('name the blocking subscriber on another replica that they wait for', async () => {
    const notes = defineSource('notes', { columns: { text: 'text' } });
    const options = { sources: [notes], slowSubscriberTimeout: 200, cluster: { maxBytes: 65_536 } };
    const [a, b] = [await replica(options), await replica({ ...options, capacity: 2 })];
    const channel = b.subs.subscribe(notes, { name: 'audit' });
    const write = () => a.ringside.source(notes).push({ text: 'x'.repeat(8000) });
    for (let n = 0; n < 100; n++) if ((await outcomeOf(write())) !== 'written') break;
    const { replica: name } = b.ringside.status().cluster;
    await eventually(() => expect(write()).rejects.toThrow(`subscriber "audit" on replica ${name}`));
    channel.cancel();
    await eventually(write);
  });

  it('reach each of a thousand sources', async () => {
    const sources = range(1000).map((n) => defineSource(`s${n}`, { columns: { n: 'int' } }));
    const a = await replica({ sources, cluster: { leaseTimeout: 10_000 } });
    const seen = sources.map((source) => collect(a.subs, source));
    await Promise.all(sources.map((source, n) => a.ringside.source(source).push({ n })));
    await a.ringside.settled();
    expect([seen.flatMap(ns), a.logs]).toEqual([range(1000), []]);
  });
});

describeRedis('a cluster whose Redis keeps every write', () => {
  const rig = useCluster({ durable: true });
  const replica = (options, metadata?) =>
    rig.replica({ ...options, cluster: { durable: true, ...options.cluster } }, metadata);

  it('says which writes are queued and which are not while Redis is away, and recovers in the same epoch', async () => {
    const a = await replica(
      { ...shop, slowSubscriberTimeout: 300 },
      { providers: [RingsideHealthIndicator] },
    );
    const seen = collect(a.subs, events, { events: ['insert', 'reset', 'lagged'] });
    const source = a.ringside.source(events);
    await source.push({ n: 1 });
    rig.redis.signal('SIGSTOP');
    const underWay = outcomeOf(source.push({ n: 2 }));
    await rig.redis.kill();
    try {
      expect(await underWay).toBe('UNCONFIRMED');
      expect(source.tryPush({ n: -1 })).toBe(false);
      const [waited, hurried, settled] = await Promise.all([
        source.push({ n: -2 }).catch((error) => error),
        outcomeOf(source.push({ n: 3 }, { wait: false })),
        outcomeOf(a.ringside.settled()),
      ]);
      expect([waited.code, hurried, settled]).toEqual([
        'CLUSTER_UNAVAILABLE',
        'UNCONFIRMED',
        'CLUSTER_UNAVAILABLE',
      ]);
      expect(waited.message).toMatch(/^Source "events": .* is unavailable: .* Nothing was written\.$/);
      expect([stateOf(a), a.ringside.status().healthy]).toEqual(['error', false]);
      expect(a.app.get(RingsideHealthIndicator).isReady().ringside.status).toBe('down');
    } finally {
      await rig.redis.start();
    }
    await until(() => seen.length === 3 && a.ringside.status().healthy);
    expect(seen.map(({ type, row, sequence }) => [type, row.n, sequence])).toEqual(
      [1, 2, 3].map((n) => ['insert', n, n]),
    );
    expect(new Set(seen.map(epochOf)).size).toBe(1);
  });

  it('lets writes wait through an outage that is shorter than their time-out', async () => {
    const billed = [];
    const a = await replica(shop, billing(billed));
    await rig.redis.kill();
    await until(() => stateOf(a) === 'error');
    const writes = numbered(20).map((row) => a.ringside.source(events).push(row));
    await rig.redis.start();
    await Promise.all(writes);
    await expectToWork(a, [a], 1, 1);
    await until(() => billed.length >= 20);
    expect(billed).toEqual(range(20));
  });

  it('writes an append once when its reply is cut off', async () => {
    const proxy = await proxyTo(rig.redis.port);
    const a = await replica({ sources: [events], cluster: { url: `redis://127.0.0.1:${proxy.port}` } });
    const b = await replica({ sources: [events] });
    const seen = collect(b.subs, events);
    for (const n of range(3)) {
      // Redis gets the append, and its answer is lost.
      proxy.deafen();
      const write = a.ringside.source(events).push({ n });
      await until(() => seen.length > n);
      proxy.cut();
      await write;
      await until(() => stateOf(a) === 'running');
    }
    await a.ringside.source(events).push({ n: 3 });
    await until(() => seen.at(-1).row.n === 3);
    expect(ns(seen)).toEqual(range(4));
  });

  it("refuses a connector's write that reaches Redis after its lease has gone to another replica", async () => {
    const proxy = await proxyTo(rig.redis.port);
    const runs = [];
    const run = (context) => (runs.push(context), once(context.signal, 'abort'));
    const write = ({ transaction }, n) => transaction((tx) => tx.push(events, { n }), String(n));
    const options = { sources: [events], connectors: [{ sources: [events], run }] };
    const url = `redis://127.0.0.1:${proxy.port}`;
    const a = await replica({ ...options, cluster: { url } });
    await until(() => runs.length === 1);
    const b = await replica(options);
    const seen = collect(b.subs, events);
    await write(runs[0], 1);
    proxy.refusing = true;
    proxy.silence();
    expect(await outcomeOf(write(runs[0], -1))).toBe('LEASE_LOST');
    await until(() => runs.length === 2);
    expect(runs[1].resumeFrom).toBe('1');

    const late = connect(rig.redis.port, '127.0.0.1').end(Buffer.concat(proxy.swallowed));
    expect(String(Buffer.concat(await late.toArray()))).toContain('lease lost');
    await write(runs[1], 2);
    await until(() => seen.at(-1).row.n === 2);
    expect(ns(seen)).toEqual([1, 2]);
    proxy.refusing = false;
    await until(() => a.ringside.status().healthy);
  });

  it('does not go on asking for an entry that Redis has announced and does not have', async () => {
    const a = await replica({ sources: [events] });
    const lag = () => a.ringside.status().cluster.streams[0].lag;
    const [channel] = await rig.redis.client.pubsub('CHANNELS', `*${rig.prefix}:events*`);
    const reads = async () =>
      Number(/xrange:calls=(\d+)/.exec(await rig.redis.client.info('commandstats'))?.[1] ?? 0);
    const before = await reads();
    // As a master does that has been replaced, and does not know it yet.
    await rig.redis.client.publish(channel, '500');
    await eventually(async () => expect(await reads()).toBeGreaterThan(before));
    await until(() => lag() === 0);
  });

  it('is not healthy while its keeper keeps failing, and recovers', async () => {
    const a = await replica({
      sources: [items],
      views: [total],
      slowSubscriberTimeout: 100,
      cluster: { leaseTimeout: 500 },
    });
    const { client } = rig.redis;
    const key = (name) => `{${rig.prefix}:items}:${name}`;
    await expectToWork(a, [a], 1, 1);
    const blobs = await eventually(async () => {
      const found = await client.hkeys(key('checkpoints'));
      expect(found).not.toEqual([]);
      return found.map((blob) => key(`blob:${blob}`));
    });
    for (const blob of blobs) {
      await client.copy(blob, `${blob}:sound`);
      for (const field of await client.hkeys(blob)) await client.hset(blob, field, '1');
    }
    await client.del(key('leases'));
    await until(() => a.logs.length > 0);
    await a.ringside.source(items).push({ id: 2, n: 2 });
    await expect(a.ringside.settled()).rejects.toThrow(/^The cluster's stream items keeps failing: /);
    expect([stateOf(a), a.ringside.status().healthy]).toEqual(['error', false]);
    for (const blob of blobs) await client.rename(`${blob}:sound`, blob);
    await eventually(() => expectToWork(a, [a], 2, 3));
  });

  it('has writes wait while Redis is at its maxmemory', async () => {
    const a = await replica({ ...shop, slowSubscriberTimeout: 300 });
    // Or its first checkpoint might be refused before the write is.
    await eventually(async () =>
      expect(await rig.redis.client.hlen(`{${rig.prefix}:items}:checkpoints`)).toBeGreaterThan(0),
    );
    await rig.redis.client.config('SET', 'maxmemory', '1');
    try {
      const error = await a.ringside
        .source(items)
        .push({ id: 1, n: 1 })
        .catch((thrown) => thrown);
      expect([error.code, stateOf(a)]).toEqual(['UNCONFIRMED', 'error']);
      expect(error.message).toContain('maxmemory');
    } finally {
      await rig.redis.client.config('SET', 'maxmemory', '0');
    }
    await eventually(() => expectToWork(a, [a], 2, 3));
  });

  it('closes while Redis is away, and says what it could not write', async () => {
    const a = await replica({ ...shop, shutdownTimeout: 400 }, billing([]));
    rig.redis.signal('SIGSTOP');
    const write = outcomeOf(a.ringside.source(events).push(numbered(2)));
    await rig.redis.kill();
    await a.app.close().finally(() => rig.redis.start());
    expect(await write).toBe('UNCONFIRMED');
    expect(a.logs).toContainEqual(
      expect.stringContaining('2 rows written to "events" may not have reached Redis'),
    );
  });
});

describeRedis('a cluster whose Redis may lose writes', () => {
  const rig = useCluster();
  const restart = async () => {
    await rig.redis.kill();
    await rig.redis.start();
  };

  it('starts an epoch when Redis restarts, and tells every subscriber', async () => {
    const a = await rig.replica(shop);
    const [plain, errors] = [[], []];
    a.subs.onChange(items, (change) => void plain.push(change), { onError: (error) => errors.push(error) });
    const taking = collect(a.subs, items, { events: ALL_EVENTS });
    await expectToWork(a, [a], 1, 1);
    await rig.redis.client.save();
    await restart();
    await expectToWork(a, [a], 2, 3);
    expect(taking.filter(({ type }) => type !== 'ready').map(({ type, row }) => [type, row?.id])).toEqual([
      ['insert', 1],
      ['reset', undefined],
      ['snapshot', 1],
      ['insert', 2],
    ]);
    expect([ns(plain), errors.length]).toEqual([[1, 2], 1]);
    expect(epochOf(plain[0])).not.toBe(epochOf(plain[1]));
  });

  it.each([
    ['an older snapshot', false, 1],
    ['an older snapshot, though it was declared durable', true, 1],
    ['nothing', false, 0],
  ])('goes on from what Redis has when it returns with %s', async (_, durable, kept) => {
    const billed = [];
    const start = () => rig.replica({ ...shop, cluster: { durable } }, billing(billed));
    if (!kept) await rig.redis.client.save();
    const [a, b] = [await start(), await start()];
    const taking = collect(b.subs, items, { events: ALL_EVENTS });
    await expectToWork(a, [a, b], 1, 1);
    if (kept) await rig.redis.client.save();
    for (const id of range(5, 10)) await b.ringside.source(items).push({ id, n: id });
    await b.ringside.source(events).push(numbered(5));
    await until(() => billed.length === 5);
    await restart();
    await expectToWork(a, [a, b], 2, kept + 2);
    await b.ringside.settled();
    await b.ringside.source(events).push({ n: 99 });
    await until(() => billed.includes(99));
    const fresh = taking.slice(taking.findLastIndex(({ type }) => type === 'reset'));
    expect(ns(fresh.filter(({ row }) => row))).toEqual(kept ? [1, 2] : [2]);
  });
});

describeRedis('a boot that cannot use Redis', () => {
  let redis;
  beforeAll(async () => {
    redis = await startRedis({
      args: ['--requirepass', 'right-secret', '--maxmemory-policy', 'allkeys-lru'],
    });
  });
  afterAll(() => redis.stop());

  it('fails with the reason and without the password, and the process exits by itself', async () => {
    const away = await startRedis();
    await away.stop();
    const urls = [
      `redis://:right-secret@127.0.0.1:${away.port}`,
      `redis://:wrong-secret@127.0.0.1:${redis.port}`,
      `redis://:right-secret@127.0.0.1:${redis.port}`,
    ];
    const app = new URL('./apps/refused-app.js', import.meta.url).pathname;
    const child = spawn(process.execPath, [app, ...urls], { timeout: 30_000 });
    let output = '';
    for (const stream of [child.stdout, child.stderr]) stream.on('data', (text) => (output += text));
    expect(await once(child, 'close')).toEqual([0, null]);
    expect(output).toMatch(
      /ECONNREFUSED.*CLUSTER_UNAVAILABLE.*Check the username.*CLUSTER_SETUP.*noeviction/s,
    );
    expect(output).not.toContain('-secret');
  });
});

describe('redisStreams()', () => {
  const url = 'redis://user:top-secret@127.0.0.1:1';

  it.each([
    ['a URL in place of options', url, /options/],
    ['a list', [url], /options/],
    ['a misspelt option', { uri: url }, /"uri"/],
    ['another protocol', { url: url.replace('redis', 'http') }, /"url"/],
    ['a URL as the prefix', { url, prefix: url }, /"prefix"/],
    ['a URL as the nodes', { nodes: url }, /"nodes"/],
    ['a URL as the Sentinels', { sentinel: url }, /"sentinel"/],
    ["a URL as the client's options", { url, redis: url }, /"redis"/],
    ['a short lease', { url, leaseTimeout: 5 }, /"leaseTimeout"/],
    ['a group that expires before its lease', { url, groupExpiry: 500 }, /"groupExpiry"/],
  ])('refuses %s, and shows no password', async (_, options, reason) => {
    const error = await (async () => redisStreams(options))().catch((thrown) => thrown);
    expect([error.code, error.message]).toEqual(['INVALID_OPTION', expect.stringMatching(reason)]);
    expect(inspect(error, { depth: 9 })).not.toContain('top-secret');
  });
});

describeRedis('a cluster on several servers', () => {
  const rig = useCluster();
  let sentinel, shards;
  beforeAll(
    async () => void ([sentinel, shards] = await Promise.all([startSentinel(), startRedisCluster()])),
  );
  afterAll(() => Promise.all([sentinel?.stop(), shards?.stop()]));
  const pair = async (options, connection, metadata) => {
    const start = () => rig.replica({ ...options, cluster: { url: undefined, ...connection } }, metadata);
    return [await start(), await start()];
  };

  it('goes on after Sentinel has promoted another master', async () => {
    const billed = [];
    const [a, b] = await pair({ ...shop, slowSubscriberTimeout: 30_000 }, sentinel.options, billing(billed));
    await expectToWork(a, [a, b], 1, 1);
    await sentinel.master.client.set('marker', '1');
    await sentinel.master.client.wait(1, 0);
    await sentinel.master.kill();
    await b.ringside.source(events).push({ n: 7 });
    await expectToWork(b, [a, b], 2, 3);
    await until(() => billed.includes(7));
  });

  it('spreads unconnected topics over the shards of a Redis Cluster', async () => {
    const billed = [];
    const others = range(8).map((n) => defineSource(`other${n}`, { columns: { n: 'int' } }));
    const [a, b] = await pair(
      { ...shop, sources: [events, items, ...others] },
      shards.options,
      billing(billed),
    );
    const seen = others.map((source) => collect(a.subs, source));
    await Promise.all([...others, events].map((source, n) => b.ringside.source(source).push({ n })));
    await expectToWork(b, [a, b], 1, 1);
    await until(() => billed.length === 1 && seen.flat().length === 8);
    for (const { client } of shards.masters) expect(await client.keys('*:entries')).not.toEqual([]);
    expect([seen.flatMap(ns), billed, a.logs, b.logs]).toEqual([range(8), [8], [], []]);
  });
});
