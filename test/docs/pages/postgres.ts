import { defineSource, RingsideModule, SourceManager } from 'nestjs-ringside';
import { postgresBootstrap } from 'nestjs-ringside/postgres';
import { Cluster } from '../../postgres-cluster.js';
import { boot, defer, eventually, expect, shell } from '../rig.js';

const postgres = await Cluster.create();
defer(() => postgres.remove());
const db = await postgres.connect();
const connection = (process.env.DATABASE_URL = postgres.url());
await db.query(`
  CREATE TABLE "Order" (id int PRIMARY KEY, status text NOT NULL, "placedAt" timestamptz NOT NULL);
  INSERT INTO "Order" VALUES (1, 'open', 'epoch'), (2, 'shipped', 'epoch');
  CREATE TABLE customers (id int PRIMARY KEY, name text);
  INSERT INTO customers VALUES (5, 'Ada');
  CREATE VIEW latest_prices AS SELECT 9 AS price`);

const orders = defineSource('orders', {
  columns: { id: 'int', status: 'text', placed_at: 'timestamp' },
  key: ['id'],
});
const [following] = example('postgresSource(');
const { app, subs } = await boot({ imports: [following] });
await app.get(SourceManager).ready(orders);
expect((await subs.snapshot(orders)).rows).toEqual([{ id: 1, status: 'open', placed_at: 0 }]);
expect((await subs.snapshot('customers')).rows).toEqual([{ id: 5, name: 'Ada' }]);
await db.query(`UPDATE "Order" SET status = 'shipped'`);
await eventually(async () => expect((await subs.snapshot(orders)).rows).toEqual([]));

const prices = defineSource('prices', { columns: { price: 'int' } });
const [loading] = example('postgresBootstrap(');
const loaded = await boot({ imports: [loading] });
await loaded.app.get(SourceManager).ready(prices);
expect((await loaded.subs.snapshot(prices)).rows).toEqual([{ price: 9 }]);

await db.query(`SELECT pg_create_logical_replication_slot('ringside_shop_orders_0a1b2c3d', 'pgoutput')`);
const ringside = `"${process.execPath}" dist/server/main.js`;
const [command, output] = block('drop-slot', { '$ npx ringside': ringside }).split('\n');
const withoutSize = (text: string) => text.trim().replace(/kept \d+ \w+/, 'kept');
expect(withoutSize(await shell(command))).toBe(withoutSize(output));
expect((await db.query('SELECT FROM pg_replication_slots WHERE NOT temporary')).rowCount).toBe(0);
