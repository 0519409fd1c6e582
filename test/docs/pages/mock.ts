import { defineSource, RingsideModule } from 'nestjs-ringside';
import { boot, eventually, expect } from '../rig.js';

const orders = defineSource('orders', { columns: { id: 'int', total: 'double' }, key: ['id'] });
const customers = defineSource('customers', { columns: { id: 'int', email: 'text' }, key: ['id'] });

const [root] = example('mockSource(');
const { subs } = await boot({ imports: [root] });
await eventually(async () => {
  expect((await subs.snapshot(customers)).rows[0].email).toContain('@');
  expect((await subs.snapshot(orders)).rows.length).toBeGreaterThan(3);
});
expect((await subs.snapshot(orders)).rows.filter(({ total }) => total < 5 || total > 500)).toEqual([]);
