import { Injectable } from '@nestjs/common';
import {
  defineSource,
  defineView,
  ReactionManager,
  RingsideModule,
  SourceManager,
  ViewManager,
} from 'nestjs-ringside';
import { applicationBootstrap, mockSource } from 'nestjs-ringside/connectors';
import { boot, eventually, expect } from '../rig.js';

const orders = defineSource('orders', { columns: { id: 'int', total: 'int' } });
const totals = defineView('totals', { sql: 'SELECT count(*) AS n FROM orders', columns: { n: 'int' } });
const ordersFeed = mockSource(orders, { rate: 200 });
const existingOrders = applicationBootstrap(orders, () => [{ id: 0, total: 1 }]);
const notified: unknown[] = [];
const notify = (row: unknown) => void notified.push(row);

example('class Reports');
const { app, ringside } = await boot({
  imports: [RingsideModule.forRoot({ workers: 0 })],
  providers: [Reports],
});
await app.get(Reports).open();
await eventually(() => expect(notified).toContainEqual({ n: expect.any(Number) }));
await app.get(Reports).close();
expect(ringside.status()).toMatchObject({ sources: [], views: [], reactions: [] });
