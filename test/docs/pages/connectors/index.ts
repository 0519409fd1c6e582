import { join } from 'node:path';
import { RingsideModule, workerSource, type Connector } from 'nestjs-ringside';
import { boot, eventually, expect } from '../../rig.js';
import { orders, prices, scores, trades } from './trades.js';

const row = (id: number, price = 1) => ({ id, price });

async function changesOf(connector: Connector) {
  const root = RingsideModule.forRoot({
    sources: [prices],
    connectors: [connector],
    restart: { backoff: 1 },
  });
  const { subs, ringside } = await boot({ imports: [root] });
  await eventually(() => expect(ringside.status().connectors[0].state).toBe('stopped'));
  const channel = subs.subscribe(prices, { from: 'earliest' });
  return (await channel.recvBatch(10)).map(({ type, row }) => `${type} ${row.id}`).sort();
}

const asked: unknown[] = [];
async function* pages({ after }: { after?: string; signal: AbortSignal }) {
  yield { rows: [row(asked.push(after))], cursor: 'next' };
  if (asked.length === 1) throw new Error('The connection was lost.');
}
example('const poller');
expect(await changesOf(poller)).toEqual(['insert 1', 'insert 2']);
expect(asked).toEqual([undefined, 'next']);

let opened = 0;
const upstream = {
  async open(options: { signal: AbortSignal }) {
    const first = ++opened === 1;
    async function* changes() {
      if (first) throw new Error('The connection was lost.');
      yield { row: row(4), offset: '4' };
    }
    return { rows: first ? [row(1), row(2), row(3)] : [row(1), row(2, 5)], changes: changes() };
  },
};
example('const mirror');
expect(await changesOf(mirror)).toEqual(['delete 3', 'insert 4', 'update 2']);

const url = 'feed';
const [root] = example('workerSource(trades');
const module = new URL('./enrich.worker.js', import.meta.url);
const enriching = RingsideModule.forFeature({
  sources: [orders, scores],
  connectors: [workerSource(scores, { module })],
});
const { subs, ringside } = await boot({ imports: [root, enriching] });
await eventually(async () => expect((await subs.snapshot(trades)).rows).toEqual([row(1, url.length)]));
await eventually(async () => {
  await ringside.source(orders).push(row(1, 21));
  expect((await subs.snapshot(scores)).rows[0]).toEqual({ score: 42 });
});
