import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { createServer, type AddressInfo } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { inspect, promisify } from 'node:util';
import { afterEach, beforeEach, describe, expect, it } from '@jest/globals';
import { describeRedis, startRedis, type RedisServer } from '../../../../test/redis-server.js';
import { entry, eventually, report, useStores } from '../../../../test/redis-store.js';
import { parseOptions } from '../../../data/src/index.js';
import { checkConnection, CONNECTION_RULES } from './connection-options.js';

const failure = (code: string, message: RegExp) => ({ code, message: expect.stringMatching(message) });

describe('the options of a connection', () => {
  const check = (options: object) => checkConnection('here', parseOptions('here', options, CONNECTION_RULES));
  const url = 'redis://user:hunter2@127.0.0.1';

  it.each([
    { url: 'rediss://user:p%40ss@[::1]:6380/2', redis: { tls: {}, db: 1 } },
    { sentinel: { name: 'main', nodes: ['127.0.0.1:26379'], password: 'x' }, redis: { natMap: {} } },
    { nodes: ['127.0.0.1:7000', url] },
  ])('takes %j', (options) => expect(() => check(options)).not.toThrow());

  it.each([
    [{}, /no default address/],
    [{ url, nodes: [url] }, /exactly one.*It has "url" and "nodes"/],
    [{ url: url.replace('redis', 'http') }, /must be a URL/],
    [{ url: `${url}?keyPrefix=x` }, /not in a query/],
    [{ nodes: url }, /must be an array/],
    [{ nodes: [`${url}/1`] }, /only database 0/],
    [{ sentinel: url }, /must be an object/],
    [{ sentinel: { name: 'main' } }, /needs "name" and "nodes"/],
    [{ url, redis: { keyPrefix: 'x' } }, /cannot have "keyPrefix"/],
    [{ url, redis: { enableOfflineQueue: true } }, /cannot have "enableOfflineQueue"/],
    [{ url, redis: { pasword: 'hunter2' } }, /unknown option "pasword".*password/],
    [{ url, redis: { natMap: {} } }, /"natMap", which has no effect with "url"/],
  ])('refuses %j, and shows no password', (options, message) => {
    expect(() => check(options)).toThrow(message);
    expect(() => check(options)).not.toThrow(/hunter2/);
  });
});

describeRedis("a store's connections", () => {
  const rig = useStores();
  let redis: RedisServer;
  const as = (user: string) => redis.url.replace('//', `//${user}@`);

  beforeEach(async () => void (redis = await startRedis()));
  afterEach(() => redis.stop());

  it('are not made before connect, and no call waits for them', async () => {
    const store = rig.open({ url: redis.url });
    store.directory.watch(() => undefined);
    await expect(store.directory.report(report())).rejects.toMatchObject({ code: 'CLUSTER_UNAVAILABLE' });
    expect(await redis.client.info('clients')).toContain('connected_clients:1\r');
  });

  it('say why Redis cannot be reached, and go on trying', async () => {
    await redis.kill();
    const store = rig.open({ url: redis.url });
    await expect(store.connect(100)).rejects.toMatchObject(failure('CLUSTER_UNAVAILABLE', /ECONNREFUSED/));
    await redis.start();
    expect(await eventually(() => store.directory.establish('a', '1'))).toBe('1');
  });

  it('refuse a wrong password without showing it', async () => {
    const store = rig.open({ url: as('nobody:hunter2') });
    const error = await store.connect(20_000).catch((thrown) => thrown);
    expect(error).toMatchObject(failure('CLUSTER_SETUP', /WRONGPASS.*Check the username/));
    expect(inspect([error, store.address], { depth: 9, showHidden: true })).not.toContain('hunter2');
  });

  it('name the rights that a user lacks, and need no others', async () => {
    const grant = (...rules: string[]) => redis.client.call('ACL', 'SETUSER', 'app', ...rules);
    const patterns = ['~', '&'].flatMap((sign) => [`${sign}{${rig.prefix}}:*`, `${sign}{${rig.prefix}:*`]);
    await grant('on', '>p@ss', '+info', '+eval', '+evalsha', ...patterns);
    const store = rig.open({ url: as('app:p%40ss') });
    const error = await store.connect(20_000).catch((thrown) => thrown);
    expect(error).toMatchObject(failure('CLUSTER_SETUP', /may not run DEL, .*XTRIM on .*ACL SETUSER/));
    await grant(
      .../run (.*) on the/
        .exec(error.message)[1]
        .split(', ')
        .map((name) => `+${name}`),
    );
    await store.connect(20_000);
    await store.stream('s').report(report());
    expect(await store.stream('s').append(entry())).toMatchObject({ id: 1 });
  });

  it('refuse a database that is not there, rather than use the first', async () => {
    await expect(rig.connect({ url: `${redis.url}/99` })).rejects.toMatchObject(
      failure('CLUSTER_SETUP', /out of range/),
    );
  });

  it('refuse a single server that is given as a Cluster', async () => {
    await expect(rig.connect({ nodes: [redis.url] })).rejects.toMatchObject(
      failure('CLUSTER_SETUP', /as "url"/),
    );
  });

  it('refuse a Redis that may evict keys, at first and later', async () => {
    const { directory } = await rig.connect({ url: redis.url });
    await redis.client.config('SET', 'maxmemory-policy', 'volatile-lru');
    const refusal = failure('CLUSTER_SETUP', /is volatile-lru.*maxmemory-policy noeviction/);
    await expect(directory.report(report())).rejects.toMatchObject(refusal);
    await expect(rig.connect({ url: redis.url })).rejects.toMatchObject(refusal);
  });

  it('refuse Redis 6', async () => {
    const info = '# Server\r\nredis_version:6.2.14\r\n';
    const old = createServer((socket) => {
      socket.on('error', () => undefined);
      socket.on('data', (data) => {
        for (const [, name] of String(data).matchAll(/\*\d+\r\n\$\d+\r\n(\w+)/g)) {
          socket.write(name === 'info' ? `$${info.length}\r\n${info}\r\n` : '+OK\r\n');
        }
      });
    }).listen(0, '127.0.0.1');
    await once(old, 'listening');
    const error = await rig
      .connect({ url: `redis://127.0.0.1:${(old.address() as AddressInfo).port}` })
      .catch((thrown) => thrown);
    old.close();
    expect(error).toMatchObject(failure('CLUSTER_SETUP', /6\.2\.14.*Redis 7/));
  });

  it('take a lack of replicas as passing, and load their scripts again', async () => {
    const { directory } = await rig.connect({ url: redis.url });
    await directory.report(report());
    await redis.client.config('SET', 'min-replicas-to-write', '1');
    await expect(directory.report(report())).rejects.toMatchObject(
      failure('CLUSTER_UNAVAILABLE', /NOREPLICAS/),
    );
    await redis.client.config('SET', 'min-replicas-to-write', '0');
    await redis.client.script('FLUSH');
    expect(await directory.report(report())).toMatchObject({ verdicts: [] });
  });

  it('time out on a silent Redis, send nothing twice, and tell watchers when it is back', async () => {
    const stream = (await rig.connect({ url: redis.url, commandTimeout: 150 })).stream('s');
    const heard = [];
    await eventually(() => stream.report(report()));
    stream.watch((head) => heard.push(head));
    await eventually(() => stream.append(entry({ counter: 1 })));
    const subscriber = async () =>
      /id=\d+/.exec(String(await redis.client.client('LIST', 'TYPE', 'PUBSUB')))[0];
    const before = await eventually(subscriber);

    redis.signal('SIGSTOP');
    await expect(stream.append(entry({ counter: 2 }))).rejects.toMatchObject(
      failure('CLUSTER_UNAVAILABLE', /not answered for/),
    );
    await sleep(400);
    heard.length = 0;
    redis.signal('SIGCONT');
    await eventually(async () => expect(await subscriber()).not.toBe(before));
    await eventually(() => expect(heard).toContain(undefined));
    await eventually(() => stream.append(entry({ counter: 2 })));
    await eventually(() => stream.append(entry({ counter: 3 })));
    await eventually(() => expect(heard).toContain(3));
    expect(await stream.read(0, 9)).toHaveLength(3);
  });

  it('do not blame Redis for the time that this process was blocked', async () => {
    const { directory } = await rig.connect({ url: redis.url, commandTimeout: 300 });
    const answer = directory.establish('a', '1');
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 450);
    expect(await answer).toBe('1');
  });

  it('reject what is under way when they close, and let the process end', async () => {
    const program = `
      import { openStore } from './dist/esm/cluster/src/store/redis-store.js';
      const store = openStore('here', { url: '${redis.url}', prefix: 'p', durable: false, commandTimeout: 600000 });
      store.directory.watch(() => {});
      await store.connect(600000);
      const call = store.directory.establish('a', '1').catch((error) => error.code);
      await store.close();
      console.log(await call, await store.connect(600000).catch((error) => error.code));`;
    const ended = await promisify(execFile)(process.execPath, ['--input-type=module', '-e', program], {
      timeout: 30_000,
    });
    expect(ended).toEqual({ stdout: 'CLUSTER_UNAVAILABLE CLUSTER_UNAVAILABLE\n', stderr: '' });
  });
});
