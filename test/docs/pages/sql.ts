import { defineSource, RingsideModule } from 'nestjs-ringside';
import { boot, expect } from '../rig.js';

const orders = defineSource('orders', {
  columns: {
    id: 'int',
    region: 'text',
    total: 'numeric',
    doc: 'json',
    at: 'timestamp',
    paid: 'boolean?',
    note: 'text?',
  },
});
const { ringside, subs } = await boot({ imports: [RingsideModule.forRoot({ sources: [orders] })] });
const match = { region: 'eu', total: 84, doc: { tier: 'Gold+' }, at: '2024-12-31' };
const misses = [{ region: 'us' }, { total: 83 }, { doc: { tier: 'silver' } }, { at: '2024-12-30' }];
await ringside.source(orders).push([{}, ...misses].map((other, id) => ({ id, ...match, ...other })));

const { rows } = await subs.snapshot(orders, { where: block('ANY($1)'), params: [['eu', 'uk']] });
expect(rows.map(({ id }) => id)).toEqual([0]);
expect(() => subs.subscribe(orders, { where: 'paid AND id = note' })).toThrow(block('cannot compare'));
