import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { inspect } from 'node:util';
import { describe, expect, test } from '@jest/globals';
import { defineSource } from 'nestjs-ringside';
import { postgresBootstrap, postgresSource } from 'nestjs-ringside/postgres';
import { until } from './app.js';
import { describeWithPostgres, eventually, usePostgres } from './postgres.js';

const items = defineSource('items', { columns: { id: 'int', n: 'int' }, key: ['id'] });
const ITEMS = 'CREATE TABLE items (id int PRIMARY KEY, n int NOT NULL)';

describe.each([postgresSource, postgresBootstrap])('the options of %p', (factory) => {
  const connection = 'postgres://app:hunter2@127.0.0.1/shop';
  test.each([
    [connection, /and then { connection }/],
    [{}, /"connection" is missing/],
    [{ connection, table: 'x' }, /unknown option "table"/],
    [{ connection: 'postgres://app:hunter2#@127.0.0.1/shop' }, /percent-encoded/],
    [{ connection: { password: () => 'hunter2' } }, /"password" must be text/],
    [{ connection: { username: 'app' } }, /unknown option "username"/],
    [{ connection, tables: { item: {} } }, /Did you mean "items"/],
    [{ connection, tables: { items: { where: () => true } } }, /a SQL condition or an object/],
  ])('are refused at once, without the password (%#)', async (options, message) => {
    const error = await (async () => factory(items, options))().catch((thrown) => thrown);
    expect(error).toMatchObject({ code: 'INVALID_OPTION', message: expect.stringMatching(message) });
    expect(inspect(error)).not.toContain('hunter2');
  });
});

describeWithPostgres('the setup of a Postgres source', () => {
  const db = usePostgres();
  async function refusal(sources = items, options = {}) {
    const error = await db.start(sources, options).catch((thrown) => thrown);
    expect(error).toMatchObject({ code: 'POSTGRES_SETUP' });
    return error;
  }
  async function expectToFollow(sources = items, options = {}) {
    const { rows } = await db.follow(sources, options);
    await db.sql('DELETE FROM items; INSERT INTO items VALUES (1, 1), (2, 2)');
    await db.sql('UPDATE items SET n = 5 WHERE id = 1; DELETE FROM items WHERE id = 2');
    await eventually(async () => expect(await rows('items')).toMatchObject([{ id: 1, n: 5 }]));
  }

  test.each([
    ['no key', 'CREATE TABLE items (id int, n int)', 'items', /has no primary key/],
    ['no unique index', 'CREATE TABLE items (id int, n int)', items, /keeps its key \(id\) unique/],
    [
      'a deferrable key',
      'CREATE TABLE items (id int PRIMARY KEY DEFERRABLE, n int)',
      items,
      /no replica identity/,
    ],
    [
      'no replica identity',
      `${ITEMS}; ALTER TABLE items REPLICA IDENTITY NOTHING`,
      items,
      /no replica identity/,
    ],
    [
      'another identity',
      'CREATE TABLE items (id int UNIQUE, n int PRIMARY KEY)',
      items,
      /lacks some of its key/,
    ],
    ['no log', ITEMS.replace('TABLE', 'UNLOGGED TABLE'), items, /is unlogged/],
  ])('a table with %s is refused unpublished, with the SQL that mends it', async (_, ddl, source, reason) => {
    await db.sql(`${ddl}; INSERT INTO items VALUES (1, 1)`);
    const { message, details } = await refusal(source);
    expect(message).toMatch(reason);
    expect(message).toContain(details.sql);
    expect(await db.publications()).toEqual([]);
    await db.sql('UPDATE items SET n = 2');
    await db.sql(details.sql);
    await expectToFollow(source);
  });

  test.each([
    ['CREATE TABLE "Item" (id int)', /Did you mean { schema: 'public', table: 'Item' }/],
    ['CREATE TABLE items (id int PRIMARY KEY, "N" int)', /has no column "n"/],
    [
      'CREATE TABLE items (id uuid PRIMARY KEY, n int)',
      /cannot hold the uuid of public.items. Declare it as 'uuid'/,
    ],
    [
      'CREATE TABLE items (id int PRIMARY KEY, n int GENERATED ALWAYS AS (id) STORED)',
      /"n" of public.items is generated/,
    ],
    ['CREATE VIEW items AS SELECT 1 AS id, 1 AS n', /is a view/],
    [`${ITEMS}; CREATE TABLE child () INHERITS (items)`, /public.child inherits/],
  ])('%s is refused by name', async (ddl, reason) => {
    await db.sql(ddl);
    expect((await refusal()).message).toMatch(reason);
  });

  test('a role that lacks rights is told all that it needs, and needs no more', async () => {
    await db.sql(`${ITEMS}; ALTER TABLE items ENABLE ROW LEVEL SECURITY; CREATE ROLE "Reader" LOGIN`);
    const options = { connection: db.cluster.url('postgres', 'Reader') };
    const { details } = await refusal(items, options);
    expect(details.sql.split('\n')).toEqual([
      'ALTER ROLE "Reader" REPLICATION;',
      'GRANT SELECT ON public.items TO "Reader";',
      'ALTER ROLE "Reader" BYPASSRLS;',
      expect.stringMatching(/^CREATE PUBLICATION "ringside_items_\w+" FOR TABLE public.items/),
    ]);
    await db.sql(details.sql);
    await expectToFollow(items, options);
  });

  test.each([
    ['SELECT', /does not exist/],
    ['CREATE PUBLICATION "Dba\'s"', /does not have public.items/],
    ['CREATE PUBLICATION "Dba\'s" FOR TABLE items WHERE (id > 1)', /row filter/],
    ['CREATE PUBLICATION "Dba\'s" FOR TABLE items (id)', /leaves out column "n"/],
    [`CREATE PUBLICATION "Dba's" FOR ALL TABLES WITH (publish = 'insert')`, /some kinds of change/],
  ])('a given publication is checked, and never altered: %s', async (ddl, reason) => {
    await db.sql(`${ITEMS}; ${ddl}`);
    const { message, details } = await refusal(items, { publication: "Dba's" });
    expect(message).toMatch(reason);
    await db.sql(details.sql);
    await expectToFollow(items, { publication: "Dba's" });
    expect(await db.publications()).toEqual(["Dba's"]);
  });

  test('replicas that start together share a publication, and have a slot each', async () => {
    await db.sql(ITEMS);
    const replicas = await Promise.all([1, 2, 3].map(() => db.follow(items)));
    expect(replicas.flatMap(({ logs }) => logs)).toEqual([]);
    expect(await db.publications()).toHaveLength(1);
    await eventually(async () => expect(await db.slots()).toHaveLength(3));
  });

  test('it withdraws its publication from a table that loses its key, so that updates work', async () => {
    await db.sql(`${ITEMS}; INSERT INTO items VALUES (1, 1)`);
    const { logs } = await db.follow(items);
    await db.sql('ALTER TABLE items DROP CONSTRAINT items_pkey');
    await eventually(() => expect(logs.at(-1)).toMatch(/no replica identity/));
    await db.sql('UPDATE items SET n = 2');
  });

  test('a filter that cannot be compiled is an error that is not tried again', async () => {
    await db.sql(ITEMS);
    const { logs } = await db.start(items, { tables: { items: { where: 'm > 1' } } });
    await until(() => logs.length > 0);
    expect(logs[0]).toMatch(/"m"/);
    expect(logs[0]).not.toMatch(/starts again/);
  });

  test('a wrong password fails the boot and is not shown, and the right one works', async () => {
    await db.sql(`${ITEMS}; CREATE ROLE guarded LOGIN SUPERUSER PASSWORD 'hunter2/#'`);
    db.cluster.writeFile(
      'pg_hba.conf',
      'host all guarded 127.0.0.1/32 scram-sha-256\nhost all all 127.0.0.1/32 trust',
    );
    await db.restart();
    const error = await db
      .start(items, { connection: db.cluster.url('postgres', 'guarded:hunter2') })
      .catch((thrown) => thrown);
    expect(error).toMatchObject({
      code: 'POSTGRES_FAILED',
      message: expect.stringMatching(/authentication failed/),
    });
    expect(inspect(error)).not.toContain('hunter2');
    await expectToFollow(items, { connection: db.cluster.url('postgres', 'guarded:hunter2%2F%23') });
  });

  test('it follows over TLS, and a certificate that it does not trust fails the boot', async () => {
    const request =
      'req -x509 -newkey rsa:2048 -nodes -keyout - -subj /CN=test -addext subjectAltName=IP:127.0.0.1';
    const pem = execFileSync('openssl', request.split(' '), { encoding: 'utf8', stdio: 'pipe' });
    for (const name of ['server.key', 'server.crt']) db.cluster.writeFile(name, pem);
    await db.sql(ITEMS);
    await db.restart(undefined, { ssl: 'on' });
    await expect(db.start(items, { connection: { connectionString: db.url, ssl: true } })).rejects.toThrow(
      /self.signed/,
    );
    await expectToFollow(items, { connection: { connectionString: db.url, ssl: { ca: pem } } });
    expect(await db.sql('SELECT ssl FROM pg_stat_ssl JOIN pg_stat_replication USING (pid)')).toEqual([
      { ssl: true },
    ]);
  });

  test('a server that is down fails the boot only if columns have to come from it', async () => {
    await db.sql(`${ITEMS}; INSERT INTO items VALUES (1, 1)`);
    let made;
    await db.restart(async () => {
      await expect(db.start('items')).rejects.toThrow(/cannot connect to 127.0.0.1/);
      made = await db.start(items);
      await until(() => made.logs.length > 0);
    });
    await eventually(async () => expect(await made.rows(items)).toEqual([{ id: 1, n: 1 }]));
  });

  test('a connection that goes silent is given up', async () => {
    await db.sql(ITEMS);
    const sockets = [];
    const proxy = createServer((near) => {
      const far = connect(db.cluster.port, '127.0.0.1');
      for (const socket of [near, far]) sockets.push(socket.on('error', () => undefined));
      near.pipe(far).pipe(near);
    });
    await once(proxy.listen(0, '127.0.0.1'), 'listening');
    try {
      const connection = {
        host: '127.0.0.1',
        port: proxy.address().port,
        user: 'postgres',
        options: '-c wal_sender_timeout=2s',
      };
      const { rows, logs } = await db.follow(items, { connection });
      for (const socket of sockets) socket.unpipe();
      await db.sql('INSERT INTO items VALUES (1, 1)');
      await eventually(async () => expect(await rows(items)).toHaveLength(1));
      expect(logs[0]).toMatch(/has sent nothing/);
    } finally {
      proxy.close();
      for (const socket of sockets) socket.destroy();
    }
  });

  test('a wal_level that is too low is refused before anything is published', async () => {
    await db.sql(ITEMS);
    await db.restart(undefined, { wal_level: 'replica' });
    expect((await refusal()).details.sql).toBe('ALTER SYSTEM SET wal_level = logical;');
    expect(await db.publications()).toEqual([]);
    await db.restart();
  });
});
