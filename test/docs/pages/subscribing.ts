import { defineSource, RingsideModule, SubscriptionRegistry, type RowOf } from 'nestjs-ringside';
import { printed } from '../printed.js';
import { boot, defer, expect } from '../rig.js';

const orders = defineSource('orders', { columns: { id: 'int', total: 'double' }, key: ['id'] });
const refunds = defineSource('refunds', { columns: { id: 'int', reason: 'text' } });
type Order = RowOf<typeof orders>;
const three = [50, 150, 250].map((total, id) => ({ id, total }));

async function start() {
  const made = await boot({ imports: [RingsideModule.forRoot({ sources: [orders, refunds] })] });
  return { ...made, source: made.ringside.source(orders) };
}
const { app, ringside, subs, source } = await start();
const lines = printed(defer);

const indexed: Order[] = [];
const batches: Order[][] = [];
const index = { update: async (row: Order) => void indexed.push(row) };
const warehouse = { insert: async (rows: Order[]) => void batches.push(rows) };
example('index.update');
example('subs.observe');
example('warehouse.insert');
await source.push(three);
await ringside.settled();
expect([indexed, batches, lines]).toEqual([three, [three], ['insert', 'insert', 'insert']]);
expect(subscription.metrics().delivered).toBe(3);

const open = app.get(SubscriptionRegistry).size;
example('for await');
{
  example('await using');
  expect([first, next, ...more].filter(Boolean)).toHaveLength(3);
}
expect(app.get(SubscriptionRegistry).size).toBe(open);

example('await subs.snapshot');
expect(rows).toHaveLength(3);
{
  // Another app has another epoch, as this one would after a restart.
  const { subs, source } = await start();
  await source.push(three[0]);
  example("'reset', 'snapshot'");
  expect([(await channel.recv())?.type, (await channel.recv())?.type]).toEqual(['reset', 'snapshot']);
  channel.cancel();
}

example('[orders, refunds]');
await ringside.source(refunds).push({ id: 1, reason: 'broken' });
await ringside.settled();
expect(lines.at(-1)).toBe('broken');
