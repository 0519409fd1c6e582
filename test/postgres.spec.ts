import { spawn } from 'node:child_process';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { describe, expect, test } from '@jest/globals';
import { defineSource, defineView } from 'nestjs-ringside';
import { noBootstrap } from 'nestjs-ringside/connectors';
import { postgresBootstrap } from 'nestjs-ringside/postgres';
import { boot, collect, drain, range, until } from './app.js';
import { brief, describeWithPostgres, eventually, restart, usePostgres } from './postgres.js';

const items = defineSource('items', { columns: { id: 'int', n: 'int' }, key: ['id'] });
const ITEMS = 'CREATE TABLE items (id int PRIMARY KEY, n int NOT NULL, other text)';
const docs = defineSource('docs', { columns: { id: 'int', n: 'int', body: 'text' }, key: ['id'] });
const DOCS = `CREATE TABLE docs (id int PRIMARY KEY, n int NOT NULL, body text NOT NULL);
  ALTER TABLE docs ALTER body SET STORAGE EXTERNAL`;
const LARGE = 'é0123456789abcde'.repeat(65_536);

describeWithPostgres('a Postgres source', () => {
  const db = usePostgres({
    timezone: 'Asia/Kathmandu',
    DateStyle: 'German',
    bytea_output: 'escape',
    extra_float_digits: '-3',
  });
  const equalsTable = (rows, query = 'SELECT id, n FROM items ORDER BY id', topic = 'items') =>
    eventually(async () => expect(await rows(topic)).toEqual(await db.sql(query)));

  test('copies silently, then brings each change of its columns, and takes no push', async () => {
    await db.sql(`${ITEMS}; INSERT INTO items VALUES (1, 1), (2, 2)`);
    const { subs, rows, ringside, connector, logs, app } = await db.start(items);
    const changes = collect(subs, items);
    await until(() => connector().state === 'running');
    expect(await rows(items)).toEqual([
      { id: 1, n: 1 },
      { id: 2, n: 2 },
    ]);
    await db.sql(`UPDATE items SET other = 'not followed'`);
    await db.sql('BEGIN; INSERT INTO items VALUES (9, 9); ROLLBACK');
    await db.sql('INSERT INTO items VALUES (3, 3)');
    await db.sql('UPDATE items SET n = 10 WHERE id = 1');
    await db.sql('DELETE FROM items WHERE id = 2');
    await eventually(() => expect(brief(changes)).toEqual(['insert 3', 'update 1', 'delete 2']));
    expect(changes[1]).toMatchObject({ before: { n: 1 }, row: { n: 10 } });
    await expect(ringside.source(items).push({ id: 5, n: 5 })).rejects.toMatchObject({ code: 'READ_ONLY' });
    expect(await db.slots()).toMatchObject([{ temporary: true }]);
    await app.close();
    await eventually(async () => expect(await db.slots()).toEqual([]));
    expect(logs).toEqual([]);
  });

  test('an update of the primary key is a delete and an insert, and TRUNCATE deletes what is not written again', async () => {
    await db.sql(`${ITEMS}; INSERT INTO items VALUES (1, 1), (2, 2)`);
    const { subs, rows } = await db.follow(items);
    const changes = collect(subs, items);
    await db.sql('UPDATE items SET id = 7 WHERE id = 1');
    await db.sql('INSERT INTO items VALUES (8, 8); TRUNCATE items; INSERT INTO items VALUES (2, 2), (3, 3)');
    await eventually(() => expect(brief(changes)).toEqual(['delete 1', 'insert 7', 'delete 7', 'insert 3']));
    await db.sql(`INSERT INTO items VALUES (4, 4), (5, 5); DELETE FROM items WHERE id IN (2, 4);
      INSERT INTO items VALUES (2, 20); UPDATE items SET id = 4 WHERE id = 5`);
    await equalsTable(rows);
  });

  test('takes its columns from tables as Prisma and TypeORM make them', async () => {
    await db.sql(`CREATE SCHEMA "Shop"; CREATE TYPE "Shop"."Role" AS ENUM ('USER', 'ADMIN');
      CREATE TABLE "Shop"."User" ("id" TEXT NOT NULL, "role" "Shop"."Role" NOT NULL DEFAULT 'USER', "tags" TEXT[],
        "balance" DECIMAL(65,30) NOT NULL, "createdAt" TIMESTAMP(3) NOT NULL DEFAULT CURRENT_TIMESTAMP,
        CONSTRAINT "User_pkey" PRIMARY KEY ("id"));
      CREATE TABLE "order" ("id" SERIAL NOT NULL, "userId" character varying(30) NOT NULL, "total" numeric(12,2) NOT NULL,
        "twice" numeric GENERATED ALWAYS AS ("total" * 2) STORED, "__proto__" integer, "a ""b""" boolean,
        "placedAt" TIMESTAMP WITH TIME ZONE NOT NULL DEFAULT now(), CONSTRAINT "PK_1031171c13130102495201e3e20" PRIMARY KEY ("id"));
      INSERT INTO "Shop"."User" VALUES ('u1', 'ADMIN', '{a,"b c"}', 1.5, '2026-01-02 03:04:05.678')`);
    const spent = defineView('spent', {
      sql: 'SELECT u.role, sum(o.total) AS total FROM orders o JOIN users u ON u.id = o.user_id GROUP BY u.role',
    });
    const tables = {
      users: { schema: 'Shop', table: 'User' },
      orders: { table: 'order', columns: { user_id: 'userId' } },
    };
    const { rows } = await db.follow(['users', 'orders'], { tables }, { views: [spent] });
    await db.sql(`INSERT INTO "order" VALUES (1, 'u1', 0.1, DEFAULT, 5, true, '2026-01-01Z')`);
    await eventually(async () => expect(await rows(spent)).toEqual([{ role: 'ADMIN', total: '0.10' }]));
    expect(await rows('users')).toEqual([
      {
        id: 'u1',
        role: 'ADMIN',
        tags: ['a', 'b c'],
        balance: '1.5'.padEnd(32, '0'),
        createdAt: Date.UTC(2026, 0, 2, 3, 4, 5, 678),
      },
    ]);
    expect(Object.entries((await rows('orders'))[0])).toEqual([
      ['id', 1],
      ['user_id', 'u1'],
      ['total', '0.10'],
      ['__proto__', 5],
      ['a "b"', true],
      ['placedAt', Date.UTC(2026, 0)],
    ]);
  });

  test('gives identical values by copy and by stream, whatever the server prints by default', async () => {
    const cases: [string, string, unknown][] = [
      ['int8', '9007199254740993', 9007199254740993n],
      ['numeric', '0.10', '0.10'],
      ['cents', '1.5', '1.50'],
      ['float8', '0.30000000000000004', 0.1 + 0.2],
      ['float8', '-Infinity', -Infinity],
      ['float4', '0.1', Math.fround(0.1)],
      ['float4', 'NaN', NaN],
      ['bool', 'false', false],
      ['text', '', ''],
      ['text', 'naïve 😀\n\\', 'naïve 😀\n\\'],
      ['text', null, null],
      ['bytea', '\\x00ff5c', new Uint8Array([0, 255, 92])],
      ['uuid', 'A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11', 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'],
      ['jsonb', '{"a": [1, null]}', { a: [1, null] }],
      ['timestamptz', '2026-03-04 05:06:07.00001+02', Date.UTC(2026, 2, 4, 3, 6, 7) + 0.01],
      ['timestamptz', '1890-01-01 00:00:00Z', Date.UTC(1890, 0)],
      ['timestamp', '1969-12-31 23:59:59.5', -500],
      ['timestamp', '0044-03-15 12:00:00 BC', Date.parse('-000043-03-15T12:00:00Z')],
      ['timestamptz', 'infinity', 8.64e15],
      ['date', '0001-01-01', Date.parse('0001-01-01')],
      ['date', '0001-02-29 BC', Date.parse('0000-02-29')],
      ['date', '12345-06-07', Date.parse('+012345-06-07')],
      ['date', '-infinity', -8.64e15],
      ['interval', '1 day 2 hours', '1 day 02:00:00'],
      [
        'int4[]',
        '[0:1][1:2]={{1,NULL},{3,4}}',
        [
          [1, null],
          [3, 4],
        ],
      ],
      ['text[]', '{"NULL","","a\\"b\\\\","{,}"}', ['NULL', '', 'a"b\\', '{,}']],
      ['int8[]', '{9007199254740993}', ['9007199254740993']],
      ['float8[]', '{1.5,NaN}', [1.5, 'NaN']],
      ['jsonb[]', '{"{\\"a\\": 1}"}', [{ a: 1 }]],
      ['bool[]', '{}', []],
    ];
    await db.sql(`CREATE DOMAIN cents AS numeric(8,2);
      CREATE TABLE wide (id int PRIMARY KEY, ${cases.map(([type], n) => `c${n} ${type}`).join()})`);
    const insert = (id) =>
      db.sql(
        `INSERT INTO wide VALUES (${id}, ${cases.map((_, n) => `$${n + 1}`).join()})`,
        cases.map(([, text]) => text),
      );
    await insert(1);
    const { rows } = await db.follow('wide');
    await insert(2);
    const values = Object.fromEntries(cases.map(([, , value], n) => [`c${n}`, value]));
    await eventually(async () => expect(await rows('wide')).toEqual([1, 2].map((id) => ({ id, ...values }))));
  });

  test.each([
    ['NULL', /NULL, but the column is not nullable/],
    [`'NaN'`, /expected a decimal.*"NaN"/],
  ])('names the row whose %s it cannot hold, and recovers once that is mended', async (value, reason) => {
    await db.sql('CREATE TABLE items (id int PRIMARY KEY, n numeric)');
    const { rows, logs } = await db.follow(
      defineSource('items', { columns: { id: 'int', n: 'numeric' }, key: ['id'] }),
    );
    await db.sql(`INSERT INTO items VALUES (1, 1), (2, ${value})`);
    await eventually(() => expect(logs.length).toBeGreaterThan(1));
    for (const log of logs) expect(log).toMatch(/row of public.items with id = 2. Column "n"/);
    expect(logs[0]).toMatch(reason);
    expect(await rows('items')).toEqual([]);
    await db.sql('UPDATE items SET n = 2');
    await equalsTable(rows);
  });

  test.each(['DEFAULT', 'FULL'])(
    'keeps a 1 MB value beside an updated column, with identity %s',
    async (identity) => {
      await db.sql(`${DOCS}; ALTER TABLE docs REPLICA IDENTITY ${identity}`);
      await db.sql('INSERT INTO docs VALUES (1, 0, $1)', [LARGE]);
      const { subs, logs } = await db.follow(docs);
      const changes = collect(subs, docs);
      await db.sql('UPDATE docs SET n = 1');
      await db.sql(
        `UPDATE docs SET id = 2; UPDATE docs SET body = body || '!'; UPDATE docs SET n = 2; DELETE FROM docs`,
      );
      await eventually(() => expect(changes).toHaveLength(6));
      expect(changes.map(({ type, row }) => [type, row.id, row.n, row.body.replace(LARGE, 'large')])).toEqual(
        [
          ['update', 1, 1, 'large'],
          ['delete', 1, 1, 'large'],
          ['insert', 2, 1, 'large'],
          ['update', 2, 1, 'large!'],
          ['update', 2, 2, 'large!'],
          ['delete', 2, 2, 'large!'],
        ],
      );
      expect(logs).toEqual([]);
    },
  );

  test('reads the large value of a row that enters its filter, and copies again if that is gone', async () => {
    await db.sql(DOCS);
    await db.sql('INSERT INTO docs SELECT id, 0, $1 FROM generate_series(1, 3) id', [LARGE]);
    const { rows, logs } = await db.follow(docs, { tables: { docs: { where: { n: { gt: 0 } } } } });
    const held = async () => (await rows(docs)).map(({ id, body }) => [id, body === LARGE]);
    await db.sql('UPDATE docs SET n = -1 WHERE id = 3; DELETE FROM docs WHERE id = 3');
    await db.sql('UPDATE docs SET n = 1 WHERE id = 1');
    await eventually(async () => expect(await held()).toEqual([[1, true]]));
    expect(logs).toEqual([expect.stringContaining('so it was read from the table')]);
    await db.sql('UPDATE docs SET n = 1 WHERE id = 2; UPDATE docs SET id = 4 WHERE id = 2');
    await eventually(async () =>
      expect(await held()).toEqual([
        [1, true],
        [4, true],
      ]),
    );
    expect(logs[1]).toMatch(/REPLICA IDENTITY FULL; The tables are copied again/);
  });

  test('a large value that was read after two rows swapped keys does not stay with the wrong one', async () => {
    await db.sql(DOCS);
    await db.sql(`INSERT INTO docs SELECT id, 0, repeat(id::text, 10000) FROM generate_series(1, 2) id`);
    const { rows } = await db.follow(docs, { tables: { docs: { where: { n: 1 } } } });
    await db.sql(
      'UPDATE docs SET n = 1; UPDATE docs SET id = 3 WHERE id = 1; UPDATE docs SET id = 1 WHERE id = 2; UPDATE docs SET id = 2 WHERE id = 3',
    );
    await eventually(async () => expect((await rows(docs)).map(({ body }) => body[0])).toEqual(['2', '1']));
  });

  describe.each(['postgresSource', 'postgresBootstrap'])('a migration as %s starts to copy', (factory) => {
    async function copyAround(meanwhile) {
      await db.sql(`${ITEMS}; ${DOCS}; INSERT INTO items VALUES (1, 1)`);
      const connection = await db.pausedAt('LIMIT 0', meanwhile);
      if (factory === 'postgresSource') return db.start([items, docs], { connection });
      const bootstrap = [postgresBootstrap([items, docs], { connection, restart })];
      return db.start([items, docs], {}, { connectors: [], bootstrap });
    }

    test('loses no row by rewriting the table', async () => {
      const { rows } = await copyAround(() => db.sql('ALTER TABLE items ADD serial serial'));
      await equalsTable(rows);
    });

    test('does not deadlock with it', async () => {
      let locked = false;
      const { rows } = await copyAround(async () => {
        await db.sql(`BEGIN; SET LOCAL deadlock_timeout = '200ms'; ALTER TABLE docs ADD more int`);
        locked = true;
      });
      await until(() => locked);
      await eventually(async () =>
        expect(await db.sql('SELECT 1 FROM pg_locks WHERE NOT granted')).toHaveLength(1),
      );
      await db.sql('ALTER TABLE items ADD more int').finally(() => db.sql('COMMIT'));
      await equalsTable(rows);
    });
  });

  test('notices what is undone between two readings of the catalog', async () => {
    await db.sql(`${ITEMS} PARTITION BY RANGE (id); CREATE TABLE part PARTITION OF items DEFAULT;
      CREATE PUBLICATION theirs FOR TABLE items WITH (publish_via_partition_root = true)`);
    const { rows } = await db.follow(items, { publication: 'theirs' });
    for (const change of [
      'ALTER PUBLICATION theirs DROP TABLE items; INSERT INTO items VALUES (1, 1); ALTER PUBLICATION theirs ADD TABLE items',
      'ALTER TABLE items DETACH PARTITION part; INSERT INTO part VALUES (2, 2); ALTER TABLE items ATTACH PARTITION part DEFAULT',
    ]) {
      await db.sql(change);
      await equalsTable(rows);
    }
  });

  test('holds the same rows under a filter by copy and by stream, for several sources of one table', async () => {
    await db.sql(
      'CREATE TABLE people (id int PRIMARY KEY, name varchar COLLATE "en-x-icu", at timestamptz, "isOn" bool)',
    );
    const fill = (from) =>
      db.sql(
        `INSERT INTO people VALUES (${from}, 'a', '2026-01-01Z', true), (${from + 1}, 'B', '2026-01-02Z', false), (${from + 2}, NULL, NULL, NULL)`,
      );
    const filters: [object, number[]][] = [
      [{ where: `name < 'a'` }, [2, 12]],
      [{ where: 'name = $1 AND id > 1', params: ['a'] }, [11]],
      [{ where: `name = 'a' AND id = 1 OR id = 3` }, [1, 3]],
      [{ where: `"isOn" = true and at <= '2026-01-01'` }, [1, 11]],
      [{ where: { name: { in: ['B', 'b'] }, at: { gt: new Date('2026-01-01') } } }, [2, 12]],
      [{ where: { name: null, id: { lte: 3 } } }, [3]],
    ];
    await fill(1);
    const tables = Object.fromEntries(
      filters.map(([filter], n) => [`s${n}`, { table: 'people', ...filter }]),
    );
    const { rows, subs } = await db.follow(Object.keys(tables), { tables });
    await fill(11);
    for (const [n, [, ids]] of filters.entries())
      await eventually(async () => expect((await rows(`s${n}`)).map(({ id }) => id)).toEqual(ids));
    const changes = collect(subs, 's0');
    await db.sql(`UPDATE people SET name = 'z' WHERE id = 2`);
    await db.sql(`UPDATE people SET name = 'Z' WHERE id = 3`);
    await eventually(() => expect(brief(changes)).toEqual(['delete 2', 'insert 3']));
  });

  test('rows written during the copy each appear once', async () => {
    await db.sql(`${ITEMS}; INSERT INTO items SELECT -id, 0 FROM generate_series(1, 30000) id`);
    const total = defineView('total', { sql: 'SELECT count(*) AS n FROM items' });
    const { connector, subs, rows } = await db.start(items, {}, { views: [total] });
    const changes = collect(subs, items);
    let count = 0;
    while (connector().state === 'starting') await db.sql(`INSERT INTO items VALUES (${++count}, 0)`);
    await eventually(async () => expect(await rows(total)).toEqual([{ n: 30_000 + count }]));
    await eventually(() => expect(changes.at(-1).row.id).toBe(count));
    expect(brief(changes)).toEqual(
      range(changes.length, count - changes.length + 1).map((id) => `insert ${id}`),
    );
  });

  test('a transaction of a million rows passes as one commit', async () => {
    await db.sql(ITEMS);
    const total = defineView('total', { sql: 'SELECT count(*) AS n FROM items' });
    const { subs, logs } = await db.follow(items, {}, { views: [total] });
    const changes = collect(subs, total);
    await db.sql('INSERT INTO items SELECT id, 1 FROM generate_series(1, 1000000) id');
    await until(() => changes.length > 0);
    expect(changes).toMatchObject([{ before: { n: 0 }, row: { n: 1_000_000 } }]);
    expect(logs).toEqual([]);
  }, 180_000);

  test('the slot advances when only other tables are written', async () => {
    await db.sql(`${ITEMS}; CREATE TABLE others (n int)`);
    await db.follow(items);
    await db.sql('INSERT INTO others SELECT generate_series(1, 10000)');
    const [{ lsn }] = await db.sql('SELECT pg_current_wal_flush_lsn() AS lsn');
    await eventually(async () =>
      expect(
        await db.sql('SELECT 1 FROM pg_replication_slots WHERE confirmed_flush_lsn >= $1', [lsn]),
      ).toHaveLength(1),
    );
  });

  test.each(['streams', 'waits for its slot'])(
    'an app killed with SIGKILL as it %s leaves no slot',
    async (doing) => {
      await db.sql(ITEMS);
      const other = await db.cluster.connect();
      if (doing !== 'streams') await other.query('BEGIN; SELECT pg_current_xact_id()');
      const sender = `SELECT 1 FROM pg_stat_replication WHERE state = 'streaming'
      UNION ALL SELECT 1 FROM pg_locks WHERE locktype = 'transactionid' AND NOT granted`;
      const app = spawn(process.execPath, [
        fileURLToPath(new URL('./apps/postgres-app.js', import.meta.url)),
        db.url,
      ]);
      try {
        await eventually(async () => expect(await db.sql(sender)).toHaveLength(1));
        expect(await db.slots()).toHaveLength(1);
      } finally {
        app.kill('SIGKILL');
      }
      await eventually(async () => expect(await db.slots()).toEqual([])).finally(() => other.end());
    },
  );

  async function stall(options) {
    await db.sql(DOCS);
    const made = await db.follow(docs, options, { capacity: 64 });
    const channel = made.subs.subscribe(docs);
    const [slot] = await db.slots();
    // More than the sockets hold, so that the server's keepalives cannot get through.
    for (const n of range(20))
      await db.sql(
        `INSERT INTO docs SELECT id, 0, repeat('x', 10000) FROM generate_series(${n * 100}, ${n * 100 + 99}) id`,
      );
    const ids = [];
    const readAll = () =>
      eventually(() =>
        expect((ids.push(...drain(channel).map(({ row }) => row.id)), ids)).toEqual(range(2000)),
      );
    return { ...made, slot, readAll };
  }

  test('the connection outlives a subscriber that stalls for longer than wal_sender_timeout', async () => {
    const { slot, readAll, logs } = await stall({
      connection: { connectionString: db.url, options: '-c wal_sender_timeout=2s' },
    });
    await sleep(5000);
    await readAll();
    expect(await db.slots()).toMatchObject([{ slot_name: slot.slot_name }]);
    expect(logs).toEqual([]);
  });

  test('after maxStall it gives the slot up, and catches up once there is room', async () => {
    const { readAll, logs } = await stall({ maxStall: '1s' });
    await eventually(async () => expect(await db.slots()).toEqual([]));
    await eventually(() => expect(logs[0]).toMatch(/maxStall/));
    await readAll();
  });

  test('after a lost connection it publishes just the difference', async () => {
    await db.sql(`${ITEMS}; INSERT INTO items VALUES (1, 1), (2, 2), (3, 3)`);
    const { subs, logs, connector } = await db.follow(items);
    const changes = collect(subs, items);
    await db.sql(
      `BEGIN; DELETE FROM items WHERE id = 1; UPDATE items SET n = 0 WHERE id = 2; INSERT INTO items VALUES (4, 4)`,
    );
    await db.disconnect();
    await until(() => logs.length > 0);
    await db.sql('COMMIT');
    await eventually(() => expect(brief(changes).sort()).toEqual(['delete 1', 'insert 4', 'update 2']));
    await until(() => connector().state === 'running');
    expect(logs[0]).toMatch(/lost its replication stream: terminating connection/);
  });

  test('follows columns that come and go beside its own, and stops by name when one of those goes', async () => {
    await db.sql(
      'CREATE TABLE items (other text, id int PRIMARY KEY, n int); INSERT INTO items VALUES (NULL, 1, 1)',
    );
    const { rows, logs, connector } = await db.follow(items);
    await db.sql('ALTER TABLE items DROP other, ADD more text; INSERT INTO items VALUES (2, 2)');
    await equalsTable(rows);
    expect(logs).toEqual([]);
    await db.sql('ALTER TABLE items ALTER n TYPE int USING n * 10');
    await equalsTable(rows);
    await db.sql('ALTER TABLE items RENAME n TO m; INSERT INTO items VALUES (3, 3)');
    await eventually(() => expect(logs.at(-1)).toMatch(/table public.items has no column "n"/));
    await db.sql(`DROP TABLE items; ${ITEMS}; INSERT INTO items VALUES (4, 4)`);
    await equalsTable(rows);
    await until(() => connector().state === 'running');
  });

  test('follows a partitioned table as one, through moved rows and truncated or detached partitions', async () => {
    await db.sql(`${ITEMS} PARTITION BY RANGE (id);
      CREATE TABLE low PARTITION OF items FOR VALUES FROM (0) TO (10);
      CREATE TABLE high (other text, n int NOT NULL, id int NOT NULL);
      ALTER TABLE items ATTACH PARTITION high FOR VALUES FROM (10) TO (20);
      INSERT INTO items VALUES (1, 1), (2, 2), (11, 3)`);
    const { rows, logs } = await db.follow(items);
    await db.sql('UPDATE items SET id = 12 WHERE id = 1; UPDATE high SET n = 5');
    await equalsTable(rows);
    expect(logs).toEqual([]);
    for (const change of ['TRUNCATE low', 'ALTER TABLE items DETACH PARTITION high']) {
      await db.sql(change);
      await equalsTable(rows);
    }
  });

  test('no change falls between another provider’s read and the slot', async () => {
    await db.sql(`${ITEMS}; INSERT INTO items VALUES (1, 1), (2, 2)`);
    const provider = {
      sources: [items],
      async run({ load }) {
        await load(items, await db.sql('SELECT id, n FROM items WHERE id = 1'));
        await db.sql('UPDATE items SET n = 5 WHERE id = 1');
      },
    };
    const { rows } = await db.follow(items, {}, { bootstrap: [provider] });
    await eventually(async () => expect(await rows(items)).toEqual([{ id: 1, n: 5 }]));
  });

  test('with noBootstrap a source holds the rows that are written from then on, until it is copied again', async () => {
    await db.sql(
      `${ITEMS}; ${DOCS}; INSERT INTO items VALUES (1, 1), (2, 2), (3, 3); INSERT INTO docs VALUES (1, 1, '')`,
    );
    const { rows, subs, logs } = await db.follow([items, docs], {}, { bootstrap: [noBootstrap(items)] });
    const changes = collect(subs, items);
    expect([await rows(items), await rows(docs)]).toMatchObject([[], [{ id: 1 }]]);
    await db.sql('DELETE FROM items WHERE id = 1; UPDATE items SET n = 0 WHERE id = 2');
    await eventually(() => expect(brief(changes)).toEqual(['insert 2']));
    expect(logs).toEqual([]);
    await db.disconnect();
    await equalsTable(rows);
  });

  test('postgresBootstrap fills sources that the app writes, from a table or a view, and publishes nothing', async () => {
    await db.sql(`${ITEMS}; INSERT INTO items SELECT id, id % 2 FROM generate_series(1, 100) id;
      CREATE VIEW sums AS SELECT sum(n) AS total FROM items`);
    const tables = { items: { where: 'n + id < $1', params: [3] } };
    const { ringside, subs } = await boot({
      sources: [items],
      bootstrap: [postgresBootstrap([items, 'sums'], { connection: db.url, tables, restart })],
    });
    const changes = collect(subs, items);
    await ringside.source(items).push({ id: 2, n: 7 });
    await ringside.settled();
    expect(changes).toMatchObject([{ type: 'update', before: { n: 0 } }]);
    expect((await subs.snapshot(items)).rows).toEqual([
      { id: 1, n: 1 },
      { id: 2, n: 7 },
    ]);
    expect((await subs.snapshot('sums')).rows).toEqual([{ total: 50n }]);
    expect(await db.publications()).toEqual([]);
  });
});
