import { setImmediate as nextTurn } from 'node:timers/promises';
import { PubSub } from 'graphql-subscriptions';
import { Ringside, SubscriptionService } from 'nestjs-ringside';
import { pushTrades, withRingside } from '../app.js';
import { Tally, throughput } from '../measure.js';
import { timesAsHigh, type Sample, type Suite } from '../suite.js';
import { digest, trade, trades, tradesChecksum, type Trade } from '../trades.js';

const tally = new Tally();
const flow = { tally, checksum: tradesChecksum };

async function pubSub(): Promise<Sample> {
  const hub = new PubSub<{ trade: Trade }>();
  void (async () => {
    for await (const row of hub.asyncIterableIterator('trade') as AsyncIterable<Trade>)
      tally.add(digest(row));
  })();
  await nextTurn();
  const send = async (count: number): Promise<void> => {
    for (let n = 0; n < count; n++) {
      void hub.publish('trade', trade(n));
      // PubSub has no backpressure, and its queue is slow when long.
      if ((n & 255) === 255) await nextTurn();
    }
  };
  return throughput({ ...flow, count: 1_000_000, send });
}

function ringside(): Promise<Sample> {
  return withRingside({ sources: [trades] }, (app) => {
    void (async () => {
      for await (const { row } of app.get(SubscriptionService).subscribe(trades)) tally.add(digest(row));
    })();
    return throughput({
      ...flow,
      count: 5_000_000,
      send: (count) => pushTrades(app.get(Ringside).source(trades), count),
    });
  });
}

export default {
  work: 'for await over single changes',
  unit: 'M changes/s',
  cases: { PubSub: pubSub, ringside },
  targets: [timesAsHigh('ringside', 'PubSub', 3)],
} satisfies Suite;
