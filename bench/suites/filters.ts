import { setImmediate as nextTurn } from 'node:timers/promises';
import { Ringside, SubscriptionService, type SubscribeOptions } from 'nestjs-ringside';
import { withRingside } from '../app.js';
import { Tally, throughput } from '../measure.js';
import type { Sample, Suite, Target } from '../suite.js';
import { trades, type Trade } from '../trades.js';

const POOL = 2 ** 17;
const tally = new Tally();

const FORMS = {
  object: (symbol: string) => ({ where: { symbol } }),
  SQL: (symbol: string) => ({ where: 'symbol = $1', params: [symbol] }),
} satisfies Record<string, (symbol: string) => SubscribeOptions<Trade>>;

async function heapUsed(): Promise<number> {
  await nextTurn();
  (globalThis.gc as () => void)();
  return process.memoryUsage().heapUsed;
}

/** Each trade has a random one of the subscribers' symbols, so it matches just one of them. */
function filtered(subscribers: number, form: keyof typeof FORMS): Promise<Sample> {
  const symbols = Array.from({ length: subscribers }, (_, n) => `S${n}`);
  let random = 1;
  const pool = Array.from({ length: POOL }, (_, n): Trade => {
    const owner = (random = (random * 48_271) % 2_147_483_647) % subscribers;
    return { symbol: symbols[owner], price: n / 4, qty: owner, ts: n };
  });
  return withRingside({ sources: [trades] }, async (app) => {
    const source = app.get(Ringside).source(trades);
    const subscribe = (): { cancel(): void }[] =>
      symbols.map((symbol, owner) =>
        app
          .get(SubscriptionService)
          .onChange(trades, ({ row }) => tally.add(row.qty === owner ? row.ts : NaN), FORMS[form](symbol)),
      );
    const send = async (count: number): Promise<void> => {
      for (let n = 0; n < count; n++) await source.push(pool[n & (POOL - 1)]);
    };
    const subscriptions = subscribe();
    const checksum = (count: number): number => ((count / POOL) * (POOL * (POOL - 1))) / 2;
    const { value, loopP99Ms } = await throughput({ count: 32 * POOL, tally, send, checksum });
    // What cancelling frees is what they hold after real traffic, their callbacks included.
    await send(subscribers);
    await app.get(Ringside).settled();
    const used = await heapUsed();
    for (const subscription of subscriptions.splice(0)) subscription.cancel();
    const sample = { value: 1000 / value, loopP99Ms };
    return subscribers < 1000 ? sample : { ...sample, bytes: (used - (await heapUsed())) / subscribers };
  });
}

const targets = (form: string): Target[] => [
  {
    label: `10,000 ÷ 10, ${form}`,
    measure: (median) => median(`10000, ${form}`) / median(`10, ${form}`),
    atMost: 2,
  },
  {
    label: `bytes a subscriber, ${form}`,
    measure: (median) => median(`10000, ${form}`, 'bytes'),
    atMost: 1000,
  },
];

export default {
  work: 'awaited push to callbacks that each filter on a key of their own',
  unit: 'ns a change',
  cases: {
    '10, object': () => filtered(10, 'object'),
    '10000, object': () => filtered(10_000, 'object'),
    '10, SQL': () => filtered(10, 'SQL'),
    '10000, SQL': () => filtered(10_000, 'SQL'),
  },
  targets: Object.keys(FORMS).flatMap(targets),
} satisfies Suite;
