import { Injectable } from '@nestjs/common';
import { defineSource, defineView, OnChange, RingsideModule, type Change, type RowOf } from 'nestjs-ringside';
import { boot, expect } from '../rig.js';

const orders = defineSource('orders', { columns: { id: 'int' } });
const totals = defineView('totals', { sql: 'SELECT count(*) AS n FROM orders', columns: { n: 'int' } });
const lines: string[] = [];

@Injectable()
class Totals {
  logger = { log: (line: string) => lines.push(line) };
  _ = example('onTotal');
}

const [root] = example('profile: 100');
const { ringside, subs } = await boot({
  imports: [root, RingsideModule.forFeature({ views: [totals] })],
  providers: [Totals],
});
const latencies: number[] = [];
example('latencies');

const source = ringside.source(orders);
{
  const [orders, order, traceparent] = [source, { id: 0 }, '00-trace-span-01'];
  example('orders.push');
}
await ringside.settled();
expect(lines).toEqual(['Caused by 00-trace-span-01']);

for (let id = 1; id < 150; id++) await source.push({ id });
await ringside.settled();
expect(latencies.map((latency) => latency >= 0)).toEqual([true, true]);
