// Runs one piece of work twice, and prints by how many bytes memory grew the second time. Needs --expose-gc.
import { setImmediate as nextTurn } from 'node:timers/promises';
import { NestFactory } from '@nestjs/core';
import { defineSource, Ringside, RingsideModule, SubscriptionService } from 'nestjs-ringside';

const numbers = defineSource('numbers', { columns: { n: 'int' } });
const stock = defineSource('stock', { columns: { n: 'int', left: 'int' }, key: ['n'] });
const app = await NestFactory.createApplicationContext(
  RingsideModule.forRoot({ sources: [numbers, stock] }),
  {
    logger: false,
  },
);
const [subs, ringside] = [app.get(SubscriptionService), app.get(Ringside)];
const kept = [];

const work = {
  async churn(share) {
    const { signal } = new AbortController();
    const options = [
      () => ({ signal }),
      (n) => ({ where: { n }, from: 'snapshot' }),
      (n) => ({ where: '"left" = $1 AND n > 0', params: [n], backpressure: 'conflate' }),
      (n) => ({ where: (row) => row.n === n, throttle: '1 hour' }),
      (n) => ({ batch: { maxDelay: '1 hour' }, name: `number ${n}` }),
    ];
    for (let n = 0; n < 1_000_000 * share; n++) {
      const given = options[n % options.length](n);
      const subscription =
        n % 3 === 0
          ? subs.subscribe(stock, given)
          : n % 3 === 1
            ? subs.onChange(stock, () => n, given)
            : subs.observe(stock, given).subscribe();
      if (n % 101 === 0)
        await ringside
          .source(stock)
          .push({ n: n % 7, left: n })
          .then(nextTurn);
      if (subscription.cancel) subscription.cancel();
      else subscription.unsubscribe();
    }
  },

  /** Nobody reads these, and each has a row waiting from every 50,000. */
  async rejected(share) {
    if (kept.length === 0)
      kept.push(subs.subscribe(numbers, { where: { n: 0 } }), subs.subscribe(numbers, { where: 'n < 1' }));
    const n = Int32Array.from({ length: 50_000 }, (_, at) => at);
    for (let rows = 0; rows < 10_000_000 * share; rows += n.length)
      await ringside.source(numbers).pushColumns({ n });
    if (kept.some((channel) => channel.metrics().lag > 240))
      throw new Error('It lags on rows that it filters out.');
  },

  /** The two sources take turns, so that each change to one's views finds the other's running. */
  async replaced(share) {
    await ringside.source(stock).push(Array.from({ length: 10_000 }, (_, n) => ({ n, left: n })));
    for (let n = 0; n < 60 * share; n++) {
      const [view, from] = n % 2 === 0 ? ['even', 'stock'] : ['odd', 'numbers'];
      await ringside.execute(`
        DROP VIEW IF EXISTS ${view} CASCADE;
        DROP SOURCE IF EXISTS ${view}_source CASCADE;
        CREATE SOURCE ${view}_source (n INT PRIMARY KEY);
        CREATE VIEW ${view} AS SELECT n, count(*) FROM ${from} LEFT JOIN ${view}_source USING (n) GROUP BY n;
        CREATE SINK ${view}_sink FROM ${view}`);
      await ringside
        .source(`${view}_source`)
        .pushColumns({ n: Int32Array.from({ length: 10_000 }, (_, at) => at) });
      await ringside.settled();
    }
  },

  /** One script makes two views that share nothing. The one that stays takes 1 MiB, for its rings. */
  async outlived(share) {
    const stays = `stays_${share * 10}`;
    await ringside.execute(`
      CREATE SOURCE ${stays} (n INT PRIMARY KEY);
      CREATE VIEW ${stays}_view AS SELECT n FROM ${stays};
      CREATE SOURCE goes (n INT PRIMARY KEY);
      CREATE VIEW goes_view AS SELECT n FROM goes`);
    await ringside
      .source('goes')
      .pushColumns({ n: Int32Array.from({ length: 200_000 * share }, (_, at) => at) });
    await ringside.settled();
    await ringside.execute('DROP SOURCE goes CASCADE');
  },

  async stalled(share) {
    const all = ['drop-oldest', 'drop-newest', 'conflate', 'disconnect', { sample: 5 }];
    if (kept.length === 0) {
      for (const backpressure of all)
        for (const where of [undefined, 'n % 2 = 0'])
          kept.push(
            subs.subscribe(stock, { backpressure, where, bufferSize: 100, events: ['update', 'watermark'] }),
          );
      kept.push(subs.subscribe(stock));
      kept.at(-1).cancel();
    }
    const source = ringside.source(stock);
    for (let left = 0; left < 2_000_000 * share; left++) {
      source.tryPush({ n: left % 50, left });
      if (left % 100 === 0) await source.advanceWatermark(left + 1e7 * share);
    }
  },
};

async function memory() {
  for (let n = 0; n < 3; n++) {
    await nextTurn();
    globalThis.gc();
  }
  const { heapUsed, arrayBuffers } = process.memoryUsage();
  return heapUsed + arrayBuffers;
}

await work[process.argv[2]](0.2);
const before = await memory();
await work[process.argv[2]](1);
console.log((await memory()) - before);
await app.close();
