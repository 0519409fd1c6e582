import { RingsideModule } from 'nestjs-ringside';
import { boot, expect } from '../rig.js';

const { ringside, subs } = await boot({ imports: [RingsideModule.forRoot({ workers: 0 })] });
await ringside.execute(block('ohlc_1min AS'));
const plan = await ringside.execute(block('EXPLAIN SELECT'));
expect(plan.flatMap(Object.values).join('\n')).toContain(block('Scan trades'));
await ringside.execute(`
  CREATE SOURCE quotes (symbol TEXT, bid INT, ts TIMESTAMP, WATERMARK FOR ts AS ts);
  CREATE SOURCE orders (id INT PRIMARY KEY, region TEXT, total INT, placed_at TIMESTAMP);
  CREATE SOURCE payments (order_id INT);
  CREATE VIEW quoted AS ${block('JOIN quotes')};
  CREATE VIEW best AS ${block('row_number()')};
  CREATE VIEW unpaid AS ${block('FROM payments')}`);

async function rowsOf(topic: string) {
  await ringside.settled();
  return (await subs.snapshot(topic)).rows;
}

const symbol = 'ACME';
await ringside.source('quotes').push([4000, 5000].map((ts) => ({ symbol, bid: ts / 1000, ts })));
await ringside.source('trades').push([
  { symbol, price: 10, qty: 1, ts: 10_000 },
  { symbol, price: 30, qty: 3, ts: 20_000 },
]);
expect(await rowsOf('quoted')).toEqual([{ symbol, price: 10, bid: 5 }]);
expect(await rowsOf('ohlc_output')).toEqual([]);
await ringside.source('trades').push({ symbol, price: 1, qty: 1, ts: 65_000 });
expect(await rowsOf('ohlc_output')).toEqual([
  { symbol, window_start: 0, open: 10, high: 30, low: 10, close: 30, vwap: 25 },
]);

const placed = [0, 0, Date.now(), Date.now()];
await ringside
  .source('orders')
  .push(placed.map((placed_at, id) => ({ id, region: 'eu', total: id, placed_at })));
await ringside.source('payments').push({ order_id: 0 });
expect((await rowsOf('best')).map(({ rn, id }) => `${rn}: ${id}`).sort()).toEqual(['1: 3', '2: 2', '3: 1']);
expect(await rowsOf('unpaid')).toEqual([{ id: 1 }]);

await expect(ringside.execute('CREATE VIEW locked AS\nSELECT id FROM orders FOR UPDATE')).rejects.toThrow(
  block('takes no locks'),
);
