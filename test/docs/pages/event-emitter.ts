import { Injectable, Module } from '@nestjs/common';
import { Test } from '@nestjs/testing';
import type { ChangeOf } from 'nestjs-ringside';
import { printed } from '../printed.js';
import { boot, defer, eventually, expect } from '../rig.js';

const sent: string[] = [];
let failures = 0;
const mailer = {
  async send(email: string) {
    if (failures-- > 0) throw new Error('The mail server is away.');
    sent.push(email);
  },
};

{
  example('interface OrderCreated');
  const { app } = await boot({ imports: [AppModule, RingsideModule.forRoot({})] });
  app.get(Orders).create(1, 'emitted');
  expect(sent.splice(0)).toEqual(['emitted']);
}

example("defineSource('order.created'");
{
  const { app, ringside } = await boot(AppModule);
  await app.get(Orders).create(1, 'pushed');
  await ringside.settled();
  expect(sent.splice(0)).toEqual(['pushed']);
}

const orderShipped = defineSource('order.shipped', { columns: { id: 'int', carrier: 'text' } });
const root = RingsideModule.forRoot({ sources: [orderCreated, orderShipped] });

@Injectable()
class Handlers {
  _ = example('retry:');
  __ = example('orderShipped');
}
{
  const [lines, errors] = [printed(defer), printed(defer, 'error')];
  const { ringside } = await boot({ imports: [root], providers: [Handlers] });
  failures = 5;
  await ringside.source(orderCreated).push([
    { id: 1, email: 'fails three times' },
    { id: 2, email: 'fails twice' },
  ]);
  await ringside.source(orderShipped).push({ id: 1, carrier: 'post' });
  await ringside.settled();
  expect(sent.splice(0)).toEqual(['fails twice']);
  expect(errors).toEqual([expect.stringContaining('No receipt was sent.')]);
  expect(lines).toEqual(['Shipped by post']);
}

{
  example('createTestingModule');
  expect(sent.splice(0)).toEqual(['ada@example.com']);
}

type OrderCreated = RowOf<typeof orderCreated>;
example('class OrderBridge');
const { app } = await boot({
  imports: [EventEmitterModule.forRoot(), root],
  providers: [OrderBridge, Receipts],
});
app.get(EventEmitter2).emit('order.created', { id: 1, email: 'bridged' });
await eventually(() => expect(sent).toEqual(['bridged']));
