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
    [{ connection: 'postgres://app:p@localhost/hunter2@127.0.0.1/shop' }, /percent-encoded/],
    [{ connection: 'postgres://localhost:1?hunter2@127.0.0.1/shop' }, /percent-encoded/],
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
  async function expectChanges(rows, table: string) {
    await db.sql(`DELETE FROM ${table}; INSERT INTO ${table} VALUES (1, 1), (2, 2)`);
    await db.sql(`UPDATE ${table} SET n = 5 WHERE id = 1; DELETE FROM ${table} WHERE id = 2`);
    await eventually(async () => expect(await rows(table)).toMatchObject([{ id: 1, n: 5 }]));
  }
  const expectToFollow = async (sources, options) =>
    expectChanges((await db.follow(sources, options)).rows, 'items');

  test('a table whose rows cannot be followed is refused unpublished, with the SQL that mends it', async () => {
    const cases = {
      keyless: ['CREATE TABLE items (id int, n int)', /has no primary key/],
      unindexed: ['CREATE TABLE items (id int, n int)', /keeps its key \(id\) unique/],
      deferred: ['CREATE TABLE items (id int PRIMARY KEY DEFERRABLE, n int)', /no replica identity/],
      nameless: [`${ITEMS}; ALTER TABLE items REPLICA IDENTITY NOTHING`, /no replica identity/],
      mismatched: ['CREATE TABLE items (id int UNIQUE, n int PRIMARY KEY)', /lacks some of its key/],
      volatile: [ITEMS.replace('TABLE', 'UNLOGGED TABLE'), /is unlogged/],
    };
    const sources = [];
    for (const [name, [ddl, reason]] of Object.entries(cases)) {
      await db.sql(`${ddl}; INSERT INTO items VALUES (1, 1)`.replaceAll('items', name));
      sources.push(name === 'keyless' ? name : defineSource(name, { columns: items.columns, key: ['id'] }));
      const { message, details } = await refusal(sources.at(-1));
      expect(message).toMatch(reason);
      expect(message).toContain(details.sql);
      expect(await db.publications()).toEqual([]);
      await db.sql(`UPDATE ${name} SET n = 2`);
      await db.sql(details.sql);
    }
    const { rows } = await db.follow(sources);
    for (const name of Object.keys(cases)) await expectChanges(rows, name);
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

  test('a given publication is checked, and never altered', async () => {
    const options = { publication: "Dba's" };
    await db.sql(ITEMS);
    for (const [ddl, reason] of [
      ['SELECT', /does not exist/],
      ['CREATE PUBLICATION "Dba\'s"', /does not have public.items/],
      ['CREATE PUBLICATION "Dba\'s" FOR TABLE items WHERE (id > 1)', /row filter/],
      ['CREATE PUBLICATION "Dba\'s" FOR TABLE items (id)', /leaves out column "n"/],
      [`CREATE PUBLICATION "Dba's" FOR ALL TABLES WITH (publish = 'insert')`, /some kinds of change/],
    ]) {
      await db.sql(`DROP PUBLICATION IF EXISTS "Dba's"; ${ddl}`);
      const { message, details } = await refusal(items, options);
      expect(message).toMatch(reason);
      await db.sql(details.sql);
      const connector = postgresSource(items, { connection: db.url, ...options });
      await expect(connector.describe({ definitionOf: () => items })).resolves.toEqual([]);
    }
    await expectToFollow(items, options);
    expect(await db.publications()).toEqual(["Dba's"]);
  });

  test('replicas that start together share a publication, and have a slot each', async () => {
    await db.sql(ITEMS);
    const replicas = await Promise.all([1, 2, 3].map(() => db.follow(items)));
    expect(replicas.flatMap(({ logs }) => logs)).toEqual([]);
    expect(await db.publications()).toHaveLength(1);
    await eventually(async () => expect(await db.slots()).toHaveLength(3));
  });

  test('it withdraws its publication from tables that lose their keys, so that updates work', async () => {
    const migrations = {
      a: 'ALTER TABLE a DROP CONSTRAINT a_pkey',
      b: 'ALTER TABLE b DROP id',
      c: 'ALTER TABLE c DROP CONSTRAINT c_pkey; ALTER TABLE c RENAME TO d',
    };
    for (const name of Object.keys(migrations)) await db.sql(ITEMS.replace('items', name));
    const { logs } = await db.follow(Object.keys(migrations));
    await db.sql(Object.values(migrations).join(';'));
    await eventually(() => expect(logs.at(-1)).toMatch(/no replica identity/));
    await db.sql('UPDATE a SET n = 2; UPDATE b SET n = 2; UPDATE d SET n = 2');
  });

  test('it stops by name when its key is no longer unique', async () => {
    await db.sql(`${ITEMS}; ALTER TABLE items REPLICA IDENTITY FULL`);
    const { logs } = await db.follow(items);
    await db.sql('ALTER TABLE items DROP CONSTRAINT items_pkey; INSERT INTO items VALUES (1, 1), (1, 2)');
    await eventually(() => expect(logs.at(-1)).toMatch(/keeps its key \(id\) unique/));
  });

  test('a server that would take it for a synchronous standby is refused', async () => {
    await db.sql(ITEMS);
    async function set(names) {
      await db.sql(`ALTER SYSTEM SET synchronous_standby_names = '${names}'`);
      await db.sql('SELECT pg_reload_conf()');
      await eventually(async () =>
        expect(await db.sql('SHOW synchronous_standby_names')).toEqual([
          { synchronous_standby_names: names },
        ]),
      );
    }
    await db.sql('ALTER ROLE postgres SET synchronous_commit = local');
    try {
      for (const names of ['*', 'ANY 1 (one, "Ringside")']) {
        await set(names);
        expect((await refusal()).message).toMatch(/synchronous_standby_names/);
      }
      await set('FIRST 1 (ringside_2)');
      await db.follow(items);
    } finally {
      await set('');
    }
  });

  test.each([items, 'items'])('a filter that cannot be compiled fails the boot (%#)', async (source) => {
    await db.sql(ITEMS);
    const tables = { items: { where: 'm > 1' } };
    await expect(db.start(source, { tables })).rejects.toThrow(/"m"/);
    const bootstrap = [postgresBootstrap(source, { connection: db.url, tables })];
    await expect(db.start(source, {}, { connectors: [], bootstrap })).rejects.toThrow(/"m"/);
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
