import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { appendFile, cp, mkdtemp, rm, symlink, writeFile } from 'node:fs/promises';
import { createRequire } from 'node:module';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { afterAll, afterEach, beforeAll, beforeEach, describe, expect, it } from '@jest/globals';
import { defineSource } from 'nestjs-ringside';
import { applicationBootstrap, fileSource, logReaction, mockSource } from 'nestjs-ringside/connectors';
import { grpcSource } from 'nestjs-ringside/grpc';
import { postgresBootstrap, postgresSource } from 'nestjs-ringside/postgres';
import { redisSource, redisStreams } from 'nestjs-ringside/redis';
import { boot, range, until } from './app.js';
import { describeWithPostgres, eventually, restart, usePostgres } from './postgres.js';
import { describeRedis, startRedis } from './redis-server.js';

const pathOf = (file) => fileURLToPath(new URL(file, import.meta.url));
const items = defineSource('items', { columns: { id: 'int', n: 'int' }, key: ['id'] });
const tags = defineSource('tags', { columns: { id: 'int', n: 'int' }, key: ['id'] });
const ticks = defineSource('ticks', { columns: { n: 'int' } });

describeRedis('connectors in a cluster', () => {
  let redis, folder, cluster, heard;
  let tests = 0;
  const apps = [];
  const children = [];
  beforeAll(async () => {
    redis = await startRedis();
    folder = await mkdtemp(join(tmpdir(), 'ringside-'));
  });
  beforeEach(() => {
    cluster = { url: redis.url, prefix: `app${++tests}`, leaseTimeout: 1000 };
    heard = [];
  });
  async function closeAll() {
    for (const child of children.splice(0)) child.kill('SIGKILL');
    for (const app of apps.splice(0)) await app.close();
  }
  afterEach(closeAll);
  afterAll(() => Promise.all([redis.stop(), rm(folder, { recursive: true })]));

  /** A replica whose group adds each change of its sources to `heard`. */
  async function replica(sources, connector, module = {}) {
    const write = (line) => {
      const { topic, type, row } = JSON.parse(line);
      heard.push(`${topic} ${type} ${Object.values(row).join(' ')}`);
    };
    const events = ['insert', 'update', 'delete'];
    const made = await boot({
      cluster: redisStreams(cluster),
      workers: 0,
      sources,
      connectors: [connector].flat(),
      reactions: sources.map(({ name }) => logReaction(name, { group: name, events, format: 'json', write })),
      ...module,
    });
    apps.push(made.app);
    const rows = async (topic) =>
      (await made.subs.snapshot(topic)).rows.map((row) => Object.values(row).join(' ')).sort();
    const holds = (topic, expected) => eventually(async () => expect(await rows(topic)).toEqual(expected));
    return { ...made, rows, holds, said: () => made.logs.join('\n') };
  }
  const hears = (expected) => eventually(() => expect(heard).toEqual(expected)).then(() => heard.splice(0));

  /** Stores an offset as an earlier release would have, and gives the one that it replaces. */
  async function swapOffset(source, offset?) {
    let found;
    const run = async ({ resumeFrom, transaction }) => {
      if (offset) await transaction(() => {}, offset);
      found = { resumeFrom };
    };
    await replica([source], { sources: [source], run });
    await until(() => found);
    await closeAll();
    return found.resumeFrom;
  }

  describeWithPostgres('postgresSource', () => {
    const db = usePostgres();
    const ITEMS = 'CREATE TABLE items (id int PRIMARY KEY, n int); INSERT INTO items VALUES (1, 0), (2, 0)';
    const follow = (sources = [items], options = {}, module = {}) =>
      replica(sources, postgresSource(sources, { connection: db.url, restart, ...options }), module);
    const streams = (but = 0) =>
      eventually(async () => {
        const sql = `SELECT pid FROM pg_stat_replication WHERE state = 'streaming' AND pid <> ${but}`;
        return (await db.sql(sql))[0].pid;
      });
    const idle = () => eventually(async () => expect((await db.slots()).some((s) => s.active)).toBe(false));
    async function deployed(sql = ITEMS, options = {}) {
      await db.sql(sql);
      const made = await follow([items], options);
      await made.holds(items, ['1 0', '2 0']);
      await streams();
      await closeAll();
      await idle();
      return (await db.slots())[0].slot_name;
    }
    function child(connection = db.url) {
      const settings = JSON.stringify({ connection, cluster, source: items });
      const app = spawn(process.execPath, [pathOf('./apps/postgres-replica.js'), settings], {
        stdio: 'ignore',
      });
      children.push(app);
      return app;
    }
    const dropSlot = (...args) =>
      promisify(execFile)(process.execPath, [pathOf('../dist/server/main.js'), 'drop-slot', ...args], {
        env: { DATABASE_URL: db.url },
      }).catch((error) => error);
    afterEach(async () => {
      await closeAll();
      await eventually(() => db.sql('SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots'));
    });

    it('delivers each change made while it was down, advances on other tables, and has its slot dropped by a command', async () => {
      const slot = await deployed();
      expect(slot).toMatch(/^ringside_app\d+_items_[\da-f]{8}$/);
      for (const n of range(200, 1)) await db.sql(`UPDATE items SET n = ${n} WHERE id = 1`);
      await db.sql('INSERT INTO items VALUES (3, 0); DELETE FROM items WHERE id = 2');
      const made = await follow();
      await eventually(() => expect(heard).toHaveLength(202));
      expect(heard.splice(0).slice(0, 200)).toEqual(range(200, 1).map((n) => `items update 1 ${n}`));

      await db.sql('CREATE TABLE other AS SELECT 1 AS n');
      const [{ lsn }] = await db.sql('SELECT pg_current_wal_lsn() AS lsn');
      const refusal = dropSlot(slot);
      const passed = 'SELECT 1 FROM pg_replication_slots WHERE confirmed_flush_lsn >= $1';
      await eventually(async () => expect(await db.sql(passed, [lsn])).toHaveLength(1));
      expect(await refusal).toMatchObject({
        code: 1,
        stderr: expect.stringMatching(/in use by process \d+/),
      });
      await db.disconnect();
      await db.sql('UPDATE items SET n = 1 WHERE id = 3');
      await hears(['items update 3 1']);
      expect(made.said()).not.toMatch(/copied|created/);

      await closeAll();
      await idle();
      expect((await dropSlot('other', db.url)).stderr).toContain(`The server has ${slot}.`);
      expect((await dropSlot(slot)).stdout).toContain(`Dropped replication slot "${slot}"`);
      await db.sql('UPDATE items SET n = 5 WHERE id = 3; UPDATE items SET n = 6 WHERE id = 3');
      const next = await follow();
      await hears(['items update 3 6']);
      expect(next.said()).toContain(`"${slot}" is missing. The tables are copied again`);
      expect(next.said()).toContain(`ringside drop-slot ${slot}`);
    });

    it.each([
      [
        'past the stored position',
        (slot) => `SELECT pg_replication_slot_advance('${slot}', pg_current_wal_lsn())`,
      ],
      ['invalidated', () => 'SELECT pg_switch_wal(); CREATE TABLE a (); SELECT pg_switch_wal(); CHECKPOINT'],
    ])('gives the difference when its slot is %s', async (reason, spoil) => {
      const slot = await deployed(ITEMS, { slot: '1_mine' });
      await db.sql('DELETE FROM items WHERE id = 1');
      const keep = async (size) => {
        await db.sql(`ALTER SYSTEM SET max_slot_wal_keep_size = ${size}`);
        await db.sql('SELECT pg_reload_conf()');
      };
      await keep(0);
      await db.sql(spoil(slot));
      await keep(-1);
      const made = await follow([items], { slot });
      await hears(['items delete 1 0']);
      expect(made.said()).toMatch(new RegExp(`"1_mine" (is|has been) ${reason}`));
    });

    it('opens the first form of its offset, and copies again since that is of another server', async () => {
      const slot = await deployed();
      const stored = `postgres:1:0/1529F48 {"slot":"${slot}","tables":{"items":"kbGrpvDE1Vw"},"origin":{"system":"7321","timeline":"1","database":"5"}}`;
      const shape = (offset) => offset.replace(/0\/\w+|(?<="(items|system)":")[\w-]+|"loading":true,?/g, '');
      expect(shape(await swapOffset(items, stored)).replace(',}', '}')).toBe(shape(stored));
      await db.sql('INSERT INTO items VALUES (3, 0)');
      const made = await follow();
      await hears(['items insert 3 0']);
      expect(made.said()).toContain('is in another database');
    });

    it('copies only the table that a deploy adds, or whose filter it changes', async () => {
      await deployed(`${ITEMS}; CREATE TABLE tags (LIKE items INCLUDING ALL)`);
      await db.sql('INSERT INTO tags VALUES (1, 1), (2, 2)');
      for (const n of [1, 2]) await db.sql(`UPDATE items SET n = ${n} WHERE id = 1`);
      await (await follow([items, tags])).holds(tags, ['1 1', '2 2']);
      await hears(['items update 1 1', 'items update 1 2']);
      await db.sql('INSERT INTO tags VALUES (3, 3)');
      await hears(['tags insert 3 3']);
      await closeAll();

      for (const n of [3, 4]) await db.sql(`UPDATE items SET n = ${n} WHERE id = 1`);
      const made = await follow([items, tags], { tables: { tags: { where: 'n > 1' } } });
      await eventually(() => expect(heard).toHaveLength(3));
      expect(heard.sort()).toEqual(['items update 1 3', 'items update 1 4', 'tags delete 1 1']);
      expect(made.said()).toContain('Source "tags" has other columns or another filter');
      expect(await db.slots()).toHaveLength(1);
    });

    it('gives the difference under another name, and fills a column that a deploy adds', async () => {
      await deployed();
      await db.sql('DELETE FROM items WHERE id = 2');
      await follow([items], { name: 'db' });
      await hears(['items delete 2 0']);
      await closeAll();
      await db.sql('ALTER TABLE items ADD note text DEFAULT $$new$$');
      const wider = defineSource('items', { columns: { ...items.columns, note: 'text?' }, key: ['id'] });
      await (await follow([wider], { name: 'db' })).holds(wider, ['1 0 new']);
    });

    it('gets past a row that the source cannot hold once that is mended', async () => {
      await deployed();
      await db.sql('INSERT INTO items VALUES (3, NULL)');
      const made = await follow();
      await until(() => /is in error/.test(made.said()));
      await db.sql('UPDATE items SET n = 3 WHERE id = 3');
      await hears(['items insert 3 3']);
    });

    it('lets a provider load once, and goes on from the slot after that', async () => {
      await db.sql(`${ITEMS}; CREATE VIEW first AS SELECT * FROM items WHERE id = 1`);
      const provider = () =>
        postgresBootstrap(items, { connection: db.url, tables: { items: { table: 'first' } } });
      await (await follow([items], {}, { bootstrap: [provider()] })).holds(items, ['1 0']);
      await streams();
      await closeAll();
      await db.sql('UPDATE items SET n = 1 WHERE id = 1');
      const made = await follow([items], {}, { bootstrap: [provider()] });
      await hears(['items update 1 1']);
      expect(await made.rows(items)).toEqual(['1 1']);
    });

    it('takes over from a frozen replica, which then cannot disturb it', async () => {
      await deployed();
      const frozen = child();
      const sender = await streams();
      frozen.kill('SIGSTOP');
      for (const n of [1, 2]) await db.sql(`UPDATE items SET n = ${n} WHERE id = 1`);
      const made = await follow();
      await hears(['items update 1 1', 'items update 1 2']);
      await streams(sender);
      frozen.kill('SIGCONT');
      for (const n of range(20, 3))
        await db.sql(`UPDATE items SET n = ${n} WHERE id = 1; SELECT pg_sleep(0.02)`);
      await hears(range(20, 3).map((n) => `items update 1 ${n}`));
      expect(made.said()).toContain('ended the sessions');
      expect(made.said()).not.toMatch(/copied|created/);
    });

    it('keeps no row of a first copy that was killed', async () => {
      await db.sql(`${ITEMS}; INSERT INTO items SELECT id, 0 FROM generate_series(3, 100) id`);
      let isPaused = false;
      const app = child(await db.pausedAt('FETCH 256', () => new Promise(() => (isPaused = true))));
      await until(() => isPaused);
      await db.sql('DELETE FROM items WHERE id > 2; SELECT pg_sleep(0.1)');
      app.kill('SIGKILL');
      await once(app, 'exit');
      const made = await follow();
      await streams();
      await made.holds(items, ['1 0', '2 0']);
    });
  });

  describe('redisSource', () => {
    const add = (n, id = '*') => redis.client.xadd(`${cluster.prefix}-in`, id, 'n', n);
    const read = (options = {}) =>
      replica(
        [ticks],
        redisSource(ticks, { url: redis.url, key: `${cluster.prefix}-in`, restart, ...options }),
      );

    it("writes each entry once across deploys, and keeps the place of from: 'now' though nothing came", async () => {
      await add(0);
      await read({ from: 'now' });
      await eventually(async () => expect(await redis.client.client('LIST')).toMatch(/flags=b .*cmd=xread/));
      await closeAll();
      await add(1);
      await read({ from: 'now' });
      await read({ from: 'now' });
      await hears(['ticks insert 1']);
      await apps.shift().close();
      await add(2);
      await hears(['ticks insert 2']);
    });

    it('opens the first form of its offset, and refuses a later one', async () => {
      for (const n of range(3, 1)) await add(n, `${n}-0`);
      await swapOffset(ticks, `redis:1:2-0 2 ${cluster.prefix}-in`);
      await read();
      await hears(['ticks insert 3']);
      await closeAll();
      expect(await swapOffset(ticks, 'redis:2:?')).toBe(`redis:1:3-0 3 ${cluster.prefix}-in`);
      const made = await read();
      await until(() => made.said().includes('has version 2'));
    });
  });

  it('has drop-slot ask for pg alone, where no other package is installed', async () => {
    const root = join(folder, 'package');
    for (const path of ['package.json', 'dist/server'])
      await cp(pathOf(`../${path}`), join(root, path), { recursive: true });
    await symlink(pathOf('../dist/esm'), join(root, 'dist/esm'));
    const run = promisify(execFile)(process.execPath, [join(root, 'dist/server/main.js'), 'drop-slot', 'a'], {
      env: {},
    });
    await expect(run).rejects.toMatchObject({ code: 1, stderr: expect.stringContaining('`npm install pg`') });
  });

  it('has fileSource write only the rows that a file has gained, and refuse another file', async () => {
    const path = join(folder, 'ticks.csv');
    await writeFile(path, 'n\n1\n2\n');
    await swapOffset(ticks, 'file:1:1 4 b_LYSVblB9reg9pzKoiqb6');
    await replica([ticks], fileSource(ticks, { path }));
    await hears(['ticks insert 2']);
    await closeAll();
    await appendFile(path, '3\n');
    await replica([ticks], fileSource(ticks, { path }));
    await hears(['ticks insert 3']);
    await closeAll();
    await writeFile(path, 'n\n7\n8\n9\n10\n');
    const made = await replica([ticks], fileSource(ticks, { path }));
    await until(() => made.said().includes('give the connector another "name"'));
  });

  it.each([
    ['mock:1:many', () => mockSource(ticks)],
    ['file:1:1', () => fileSource(ticks, { path: pathOf('../package.json') })],
    ['redis:1:x 2 in', () => redisSource(ticks, { url: redis.url, key: 'in' })],
  ])('refuses the damaged offset %s, and writes nothing', async (offset, connector) => {
    await swapOffset(ticks, offset);
    const made = await replica([ticks], connector());
    await until(() => made.said().includes('is damaged'));
    expect(heard).toEqual([]);
  });

  it('has mockSource go on with its series, and a provider succeed only once', async () => {
    const numbers = defineSource('numbers', { columns: { id: 'int' } });
    let loads = 0;
    function* rows() {
      yield [{ id: ++loads, n: 1 }];
      if (loads === 1) throw new Error('The first attempt fails.');
    }
    const start = (count) =>
      replica([numbers], mockSource(numbers, { count, rate: 1000 }), {
        sources: [numbers, items],
        bootstrap: [applicationBootstrap(items, rows, { restart })],
      });
    await swapOffset(numbers, 'mock:1:2 1700000000000');
    await (await start(3)).holds(items, ['2 1']);
    await hears(['numbers insert 3']);
    await closeAll();
    const made = await start(4);
    await hears(['numbers insert 4']);
    expect(await made.rows(items)).toEqual(['2 1']);
  });

  it('runs from a YAML file, whose group goes on where another replica stopped', async () => {
    const key = `${cluster.prefix}-in`;
    const connector = { url: redis.url, key };
    await redis.client.xadd(key, '*', 'n', 1);
    await replica([ticks], redisSource(ticks, connector));
    await hears(['ticks insert 1']);
    await closeAll();
    await redis.client.xadd(key, '*', 'n', 2);
    const path = join(folder, 'server.yaml');
    const config = {
      server: { port: 0 },
      cluster,
      sources: [{ name: 'ticks', columns: ticks.columns, connector: { type: 'redis', ...connector } }],
      reactions: [{ type: 'log', topics: 'ticks', group: 'ticks' }],
    };
    await writeFile(path, JSON.stringify(config));
    const server = spawn(process.execPath, [pathOf('../dist/server/main.js'), 'serve', path]);
    children.push(server);
    let output = '';
    for (const pipe of [server.stdout, server.stderr]) pipe.on('data', (text) => (output += text));
    await until(() => output.includes('{"n":2}') || server.exitCode !== null);
    expect(output).toContain('ticks #2 insert');
    expect(output).not.toContain('{"n":1}');
  });

  it('has grpcSource listen on every replica, and answer only once Redis has the write', async () => {
    const require = createRequire(import.meta.url);
    const grpc = require('@grpc/grpc-js');
    const proto = require('@grpc/proto-loader').loadSync(require.resolve('nestjs-ringside/ringside.proto'));
    const { Ingest } = grpc.loadPackageDefinition(proto).ringside.v1;
    const clients = [];
    const onListening = ({ port }) =>
      clients.push(
        new Ingest(`127.0.0.1:${port}`, grpc.credentials.createInsecure(), { 'grpc.enable_http_proxy': 0 }),
      );
    const write = (client, n) =>
      promisify(client.Write.bind(client))({
        source: 'ticks',
        changes: [{ push: { values: { n: { int64Value: n } } } }],
      });
    try {
      for (let n = 0; n < 2; n++) await replica([ticks], grpcSource(ticks, { port: 0, onListening }));
      await until(() => clients.length === 2);
      await write(clients[0], 0);
      await redis.client.call('CLIENT', 'PAUSE', 10_000, 'WRITE');
      let answers = 0;
      const calls = range(40, 1).map((n) => write(clients[1], n).then(() => answers++));
      await new Promise((resolve) => setTimeout(resolve, 150));
      const early = answers;
      await redis.client.call('CLIENT', 'UNPAUSE');
      await Promise.all(calls);
      expect(early).toBe(0);
      await hears(range(41).map((n) => `ticks insert ${n}`));
    } finally {
      for (const client of clients) client.close();
    }
  });
});
