import { afterAll, expect, it } from '@jest/globals';
import { describeRedis, startRedisCluster, startSentinel } from '../../../../test/redis-server.js';
import { checkpoint, entry, eventually, lease, report, take } from '../../../../test/redis-store.js';
import { openStore } from '../../../../dist/esm/cluster/src/store/redis-store.js';
import type { RedisConnection } from './connection-options.js';
import type { Stream } from './store.js';

const shardOf = (slot: number) => Math.floor((slot * 3) / 16_384);

// These spend their time waiting for Redis's own timers, so they run at once.
describeRedis('a store on several servers', () => {
  const ends: (() => Promise<void>)[] = [];
  afterAll(async () => void (await Promise.all(ends.map((end) => end()))));

  async function connect(connection: RedisConnection, commandTimeout = 5000) {
    const store = openStore('here', { ...connection, prefix: 'p', durable: false, commandTimeout });
    ends.unshift(() => store.close());
    await store.connect(20_000);
    return store;
  }

  /** It has a lease and one entry, which `replica` has too. The function that it gives checks it after a failover. */
  async function prepare(stream: Stream, copied: () => Promise<unknown>) {
    const heard = [];
    stream.watch((head) => heard.push(head));
    const { generation } = await eventually(() => stream.report(report({ claims: [take] })));
    const first = entry({ lease });
    await eventually(() => stream.append(first));
    await eventually(async () => expect(await copied()).toBe(1));
    return async () => {
      await eventually(async () => expect((await stream.report(report())).generation).not.toBe(generation));
      expect(await eventually(() => stream.append(entry({ lease })))).toEqual({ outcome: 'lease lost' });
      expect(await eventually(() => stream.read(0, 9))).toMatchObject([
        { kind: 'commits' },
        { kind: 'epoch' },
      ]);
      await eventually(async () => {
        await stream.append(entry());
        expect(heard.some((head) => head > 2)).toBe(true);
      });
    };
  }

  it.concurrent.each(['dies', 'is replaced while it lives'])(
    'follows the Sentinels when the master %s',
    async (fate) => {
      const { options, master, replica, sentinel, stop } = await startSentinel();
      ends.push(stop);
      const store = await connect(options);
      const check = await prepare(store.stream('s'), () => replica.client.xlen('{p:s}:entries'));
      if (fate === 'dies') await master.kill();
      else await eventually(() => sentinel.client.call('SENTINEL', 'FAILOVER', 'main'));
      await check();

      await expect(connect({ url: sentinel.url })).rejects.toThrow(/as "sentinel"/);
      await expect(connect({ sentinel: { ...options.sentinel, name: 'x' } })).rejects.toThrow(
        /sentinel.name/,
      );
    },
  );

  it.concurrent('spreads streams over the shards of a Cluster, and follows a slot that moves', async () => {
    const { options, masters, stop } = await startRedisCluster();
    ends.push(stop);
    const store = await connect({ nodes: options.nodes.slice(0, 1) });
    const heard = new Set();
    const streams = Array.from({ length: 12 }, (_, index) => store.stream(`s${index}`));
    await Promise.all(
      streams.map(async (stream) => {
        await new Promise((resolve) => stream.watch((head) => resolve(head && heard.add(stream))));
        await stream.report(report({ claims: [take] }));
        await stream.append(entry());
        await checkpoint(stream, 'old', 1);
        await checkpoint(stream, 'new', 1);
        expect(await stream.trim(lease, 'new')).toBe(true);
        expect(await stream.getSection('old', 'rows')).toBeUndefined();
      }),
    );
    await eventually(() => expect(heard.size).toBe(12));
    for (const { client } of masters) expect(await client.dbsize()).toBeGreaterThan(0);
    await expect(connect({ url: masters[0].url })).rejects.toThrow(/as "nodes"/);

    const slot = Number(await masters[0].client.cluster('KEYSLOT', '{p}'));
    const [owner, heir] = [0, 1].map((step) => masters[(shardOf(slot) + step) % 3]);
    const id = await heir.client.cluster('MYID');
    await heir.client.cluster('SETSLOT', slot, 'IMPORTING', await owner.client.cluster('MYID'));
    for (const { client } of [heir, ...masters]) await client.cluster('SETSLOT', slot, 'NODE', id);
    await store.directory.report(report({ claims: [take] }));
    expect(await store.directory.record(lease, '1', { group: 'g', letters: [{ a: 'b' }], max: 1 })).toBe(
      true,
    );
    expect(await heir.client.xlen('{p}:dead:g')).toBe(1);
  });

  it.concurrent.each(['SIGKILL', 'SIGSTOP'] as const)(
    'goes on with the replica of a shard that gets %s',
    async (signal) => {
      const { options, masters, addReplica, stop } = await startRedisCluster();
      ends.push(stop);
      const slot = Number(await masters[0].client.cluster('KEYSLOT', '{p:s}'));
      const master = masters[shardOf(slot)];
      const replica = await addReplica(master);
      await replica.client.readonly();
      const store = await connect(options, 500);
      const check = await prepare(store.stream('s'), () => replica.client.xlen('{p:s}:entries'));
      master.signal(signal);
      await expect(store.stream('s').read(0, 1)).rejects.toMatchObject({ code: 'CLUSTER_UNAVAILABLE' });
      await eventually(async () => {
        if ((await replica.client.role())[0] !== 'master')
          await replica.client.cluster('FAILOVER', 'TAKEOVER');
      });
      await check();
    },
  );
});
