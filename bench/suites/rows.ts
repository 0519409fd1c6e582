import { Ringside, SubscriptionService, workerSource } from 'nestjs-ringside';
import { withRingside, workerFile } from '../app.js';
import { Tally, throughput } from '../measure.js';
import { withPosting } from '../posted.js';
import { timesAsHigh, type Sample, type Suite } from '../suite.js';
import { digest, lastTrades, trades, tradesChecksum, type Trade } from '../trades.js';

const tally = new Tally();
const flow = { tally, checksum: tradesChecksum };

function ringside(
  topic: typeof trades | typeof lastTrades,
  data: 'tryPush' | 'push',
  count: number,
): Promise<Sample> {
  const connectors = [workerSource(topic, { module: workerFile('trades'), data })];
  return withRingside({ sources: [topic], connectors }, (app) => {
    app.get(SubscriptionService).onChange(topic, ({ row }) => tally.add(digest(row)));
    return throughput({ ...flow, count, send: (items) => app.get(Ringside).send(topic, items) });
  });
}

function posted(size: number, count: number): Promise<Sample> {
  const each = (row: Trade): void => tally.add(digest(row));
  const array = (rows: Trade[]): void => rows.forEach(each);
  return withPosting<never, Sample>('trades-posted', size, size === 1 ? each : array, (send) =>
    throughput({ ...flow, count, send }),
  );
}

export default {
  work: 'worker to callback, trades as objects',
  unit: 'M rows/s',
  cases: {
    'postMessage each': () => posted(1, 400_000),
    'postMessage 256': () => posted(256, 2_000_000),
    tryPush: () => ringside(trades, 'tryPush', 10_000_000),
    'awaited push': () => ringside(trades, 'push', 6_000_000),
    // Whole laps of the pool, so that no row equals the one that it replaces.
    'tryPush, keyed': () => ringside(lastTrades, 'tryPush', 2 ** 22),
  },
  targets: [timesAsHigh('tryPush', 'postMessage each', 25), timesAsHigh('tryPush', 'postMessage 256', 5)],
} satisfies Suite;
