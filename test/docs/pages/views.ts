import { Injectable } from '@nestjs/common';
import { defineSource, defineView, OnChange, RingsideModule, type Change, type RowOf } from 'nestjs-ringside';
import { boot, expect } from '../rig.js';

const orders = defineSource('orders', { columns: { region: 'text', total: 'numeric(12,2)' } });
const [root] = example('defineView(');

const lines: string[] = [];
@Injectable()
class Alerts {
  logger = { log: (line: string) => lines.push(line) };
  _ = example('@OnChange(');
}

const [trades] = example('idleTimeout');
const sql = `CREATE VIEW minutes AS SELECT count(*) AS n FROM trades
  GROUP BY TUMBLE(ts, INTERVAL '1 minute') EMIT ON WINDOW CLOSE`;
const { ringside, subs } = await boot({
  imports: [root, RingsideModule.forFeature({ sources: [trades], sql })],
  providers: [Alerts],
});
for (const total of [6000, 6000, 6000]) await ringside.source(orders).push({ region: 'eu', total });
await ringside.settled();
expect(lines).toEqual(['eu has reached 12000.00']);

async function closedAfter(ts: number) {
  await ringside.source(trades).push({ price: 1, ts });
  await ringside.settled();
  return (await subs.snapshot('minutes')).rows;
}
const minute = Math.ceil(Date.now() / 60_000) * 60_000;
expect(await closedAfter(minute)).toEqual([]);
expect(await closedAfter(minute + 64_999)).toEqual([]);
expect(await closedAfter(minute + 65_000)).toEqual([{ n: 1 }]);
