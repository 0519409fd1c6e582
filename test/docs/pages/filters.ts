import { defineSource, RingsideModule, type Change, type RowOf } from 'nestjs-ringside';
import { boot, expect } from '../rig.js';

const orders = defineSource('orders', { columns: { id: 'int', region: 'text', total: 'int' }, key: ['id'] });
const { ringside, subs } = await boot({ imports: [RingsideModule.forRoot({ sources: [orders] })] });
const source = ringside.source(orders);
await source.push([
  { id: 1, region: 'eu', total: 5 },
  { id: 2, region: 'us', total: 5 },
]);
const watched = new Set([2]);
const seen: string[] = [];
const notify = ({ type, row }: Change<RowOf<typeof orders>>) => void seen.push(`${type} ${row.id}`);

example('watched.has');
expect(rows).toEqual([{ id: 1, region: 'eu', total: 5 }]);
await source.push([
  { id: 1, region: 'eu', total: 500 },
  { id: 2, region: 'us', total: 500 },
]);
await ringside.settled();
expect(seen.sort()).toEqual(['insert 1', 'insert 1', 'update 2']);
