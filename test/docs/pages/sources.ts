import { RingsideModule } from 'nestjs-ringside';
import { boot, expect } from '../rig.js';

example('defineSource(');
const { ringside, subs } = await boot({
  imports: [RingsideModule.forRoot({ sources: [orders], capacity: 10 })],
});
const source = ringside.source(orders);
const types: string[] = [];
subs.onChange(orders, ({ type }) => void types.push(type));

example('source.delete');
await ringside.settled();
expect(types).toEqual(['insert', 'update', 'delete']);

const rows: NewOrder[] = Array.from({ length: 25 }, (_, id) => ({ id, total: 1, lines: [], at: 0 }));
example('tryPush');
const first: OrderKey = { id: 0 };
const found: Order[] = (await subs.snapshot(orders, { where: first })).rows;
expect(found).toEqual([{ id: 0, total: '1.00', note: null, lines: [], at: 0 }]);
await ringside.settled();
expect(types).toHaveLength(3 + 25);

const misspelt = { ...rows[0], totl: 1 };
await expect(source.push([rows[0], misspelt])).rejects.toThrow(block('Did you mean').trim());
