import { Ringside } from 'nestjs-ringside';
import { withRingside } from './app.js';
import { Tally, throughput } from './measure.js';
import type { Sample } from './suite.js';
import { trades } from './trades.js';
import { tradeColumns } from './views/market.js';
import { COMMIT_ROWS, seeded } from './views/workload.js';

const sql = `
  CREATE MATERIALIZED VIEW passed AS SELECT symbol, price, qty, ts FROM trades;
  CREATE SINK output FROM passed`;

function sumOf(values: Int32Array): number {
  let sum = 0;
  for (let n = 0; n < values.length; n++) sum += values[n];
  return sum;
}

/** Gives the nanoseconds that a row takes to reach all the readers of a sink. */
export function sinkReaders(readers: number): Promise<Sample> {
  const commit = tradeColumns(seeded(1), 1000, 0);
  const tally = new Tally();
  return withRingside({ sources: [trades], sql }, async (app) => {
    const ringside = app.get(Ringside);
    const source = ringside.source(trades);
    const subscriptions = Array.from({ length: readers }, () => ringside.sink('output').subscribe());
    const reading = subscriptions.map(async (batches) => {
      for await (const batch of batches)
        tally.add(sumOf(batch.getChild('qty')?.toArray() as Int32Array), batch.numRows);
    });
    const send = async (count: number): Promise<void> => {
      for (let sent = 0; sent < count; sent += COMMIT_ROWS) await source.pushColumns(commit);
    };
    const checksum = (count: number): number => (count / COMMIT_ROWS) * sumOf(commit.qty);
    const { value, loopP99Ms } = await throughput({
      count: 16_000_000,
      tally,
      send,
      checksum,
      copies: readers,
    });
    for (const subscription of subscriptions) subscription.cancel();
    await Promise.all(reading);
    return { value: 1000 / value, loopP99Ms };
  });
}
