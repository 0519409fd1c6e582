import { Injectable, Module } from '@nestjs/common';
import { RingsideManagementModule, RingsideModule, SourceManager } from 'nestjs-ringside';
import { mockSource, webhookReaction } from 'nestjs-ringside/connectors';
import { postgresSource } from 'nestjs-ringside/postgres';
import { Cluster } from '../../postgres-cluster.js';
import { create, defer, eventually, expect, listen, receiver } from '../rig.js';

const postgres = await Cluster.create();
defer(() => postgres.remove());
const db = await postgres.connect();
await db.query('CREATE TABLE orders (id int PRIMARY KEY); CREATE TABLE customers (id int PRIMARY KEY)');
await db.query('INSERT INTO customers VALUES (5)');
await db.end();

@Injectable()
class AdminGuard {
  canActivate = () => true;
}
example('RingsideManagementModule.register');
const { app, ringside, subs } = await create(AppModule);
const host = await listen(app);

const hook = await receiver();
const requests = block('// POST views', {
  'postgres://app@db/shop': postgres.url(),
  'https://example.com/hook': hook.url,
});
for (const request of requests.split('\n\n')) {
  const [, kind, body] = /^\/\/ POST (\w+).*?\n(.*)/s.exec(request)!;
  const headers = { 'content-type': 'application/json' };
  const response = await fetch(`http://${host}/ringside/${kind}`, { method: 'POST', headers, body });
  expect([response.status, await response.text()]).toEqual([201, expect.any(String)]);
}
await ringside.source('ticks').push({ id: -1, price: 101 });
await eventually(() => expect(hook.requests.map(({ body }) => body).join()).toContain('"price":101'));
await app.get(SourceManager).ready('customers');
expect((await subs.snapshot('customers')).rows).toEqual([{ id: 5 }]);
