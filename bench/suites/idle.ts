import { setTimeout as sleep } from 'node:timers/promises';
import { defineSource, Ringside, SubscriptionService, workerSource } from 'nestjs-ringside';
import { withApp, withRingside, workerFile } from '../app.js';
import { Tally } from '../measure.js';
import type { Sample, Suite } from '../suite.js';
import { digest, trade, trades } from '../trades.js';

const SECONDS = 3;

async function cpu(): Promise<Sample> {
  await sleep(1000);
  const before = process.cpuUsage();
  await sleep(SECONDS * 1000);
  const { user, system } = process.cpuUsage(before);
  return { value: (user + system) / (SECONDS * 10_000), rssMiB: process.memoryUsage.rss() / 2 ** 20 };
}

function ringside(): Promise<Sample> {
  const sources = Array.from({ length: 1000 }, (_, n) =>
    defineSource(`trades_${n}`, { columns: trades.columns }),
  );
  // One source is on a worker, so that the dispatcher has a ring to wait on.
  const connectors = [workerSource(sources[0], { module: workerFile('trades'), data: 'tryPush' })];
  return withRingside({ sources, connectors }, async (app) => {
    const tally = new Tally();
    const arrived = tally.expect(10_000);
    for (let n = 0; n < 10_000; n++) {
      app.get(SubscriptionService).onChange(sources[n % 1000], ({ row }) => tally.add(digest(row)));
    }
    const sample = await cpu();
    // All of them were listening.
    app.get(Ringside).send(sources[0], 1);
    for (const source of sources.slice(1)) await app.get(Ringside).source(source).push(trade(0));
    await arrived;
    tally.check(10_000 * digest(trade(0)));
    return sample;
  });
}

export default {
  work: '1,000 sources and 10,000 subscribers, no traffic',
  unit: '% of a core',
  cases: { 'empty Nest app': () => withApp({}, cpu), ringside },
  targets: [
    {
      label: 'points more CPU',
      measure: (median) => median('ringside') - median('empty Nest app'),
      atMost: 1,
    },
  ],
} satisfies Suite;
