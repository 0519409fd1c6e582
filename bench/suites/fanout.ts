import { Ringside, SubscriptionService } from 'nestjs-ringside';
import { Subject } from 'rxjs';
import { pushTrades, withRingside } from '../app.js';
import { timed } from '../measure.js';
import { sinkReaders } from '../sink-readers.js';
import { timesAsLow, type Sample, type Suite, type Target } from '../suite.js';
import { trade, trades, type Trade } from '../trades.js';

const total = { qty: 0 };
/** A callback that stores its row forces that row to be built. One that only reads a field does not. */
const kept: { row?: Trade } = {};

function checksum(count: number): number {
  let sum = 0;
  for (let n = 0; n < count; n++) sum += trade(n).qty;
  return sum;
}

/** `send` ends when every callback has had every change. */
async function measure(copies: number, send: (count: number) => unknown): Promise<Sample> {
  const count = copies === 1000 ? 60_000 : 4_000_000;
  for (let warm = 0; warm < 2; warm++) await send(count / 4);
  total.qty = 0;
  const { seconds, loopP99Ms } = await timed(() => Promise.resolve(send(count)));
  if (total.qty !== checksum(count) * copies) throw new Error(`The checksum ${total.qty} is wrong.`);
  return { value: (seconds * 1e9) / count, loopP99Ms };
}

function subject(copies: number, keep: boolean): Promise<Sample> {
  const rows = new Subject<Trade>();
  for (let n = 0; n < copies; n++) {
    rows.subscribe(
      keep ? (row) => void (total.qty += (kept.row = row).qty) : (row) => void (total.qty += row.qty),
    );
  }
  return measure(copies, (count) => {
    for (let n = 0; n < count; n++) rows.next(trade(n));
  });
}

function ringside(copies: number, keep: boolean): Promise<Sample> {
  return withRingside({ sources: [trades] }, (app) => {
    const subscriptions = app.get(SubscriptionService);
    for (let n = 0; n < copies; n++) {
      if (keep) subscriptions.onChange(trades, ({ row }) => void (total.qty += (kept.row = row).qty));
      else subscriptions.onChange(trades, ({ row }) => void (total.qty += row.qty));
    }
    return measure(copies, async (count) => {
      await pushTrades(app.get(Ringside).source(trades), count);
      await app.get(Ringside).settled();
    });
  });
}

const sinkTarget = (readers: number, atLeast: number): Target => ({
  label: `sink × ${readers}, M rows/s`,
  measure: (median) => 1000 / median(`sink × ${readers}`),
  atLeast,
});

export default {
  work:
    'one writer and many callbacks on one thread, each reading a field; ' +
    'and pushColumns of 1,000 rows, through a view on a worker, to the readers of its sink',
  unit: 'ns a change',
  cases: {
    ...Object.fromEntries(
      [1, 2, 4, 10, 1000].flatMap((copies) => [
        [`Subject × ${copies}`, () => subject(copies, false)],
        [`ringside × ${copies}`, () => ringside(copies, false)],
      ]),
    ),
    'Subject × 1000, row kept': () => subject(1000, true),
    'ringside × 1000, row kept': () => ringside(1000, true),
    ...Object.fromEntries([1, 2, 4].map((readers) => [`sink × ${readers}`, () => sinkReaders(readers)])),
  },
  targets: [
    timesAsLow('ringside × 10', 'Subject × 10', 1),
    timesAsLow('ringside × 1000', 'Subject × 1000', 3),
    sinkTarget(1, 10),
    sinkTarget(2, 5),
    sinkTarget(4, 2),
  ],
} satisfies Suite;
