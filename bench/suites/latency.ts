import { Ringside, SubscriptionService, workerSource } from 'nestjs-ringside';
import { withRingside, workerFile } from '../app.js';
import { nanoseconds, type InFlight } from '../in-flight.js';
import { Tally, timed } from '../measure.js';
import { withPosting } from '../posted.js';
import { timesAsLow, type Sample, type Suite } from '../suite.js';
import { trade, trades, type Trade } from '../trades.js';

const COUNT = 20_000;
const tally = new Tally();
const times = new Float64Array(COUNT);
const arrived = new Int32Array(new SharedArrayBuffer(4));
let received = 0;

function receive(row: Trade): void {
  times[received++ % COUNT] = nanoseconds() - row.price;
  tally.add(row.qty);
  Atomics.add(arrived, 0, 1);
}

async function measure(send: (count: number) => unknown): Promise<Sample> {
  const pass = (): Promise<unknown> => Promise.all([tally.expect(COUNT), send(COUNT)]);
  await pass();
  const { loopP99Ms } = await timed(pass);
  tally.check(times.reduce((sum, _, n) => sum + trade(n).qty, 0));
  times.sort();
  return { value: times[COUNT / 2] / 1000, p99: times[COUNT * 0.99] / 1000, loopP99Ms };
}

function ringside(waitStrategy: 'spin' | 'adaptive', gap: number): Promise<Sample> {
  const data: InFlight = { arrived, gap };
  const connectors = [workerSource(trades, { module: workerFile('one-by-one'), data })];
  return withRingside({ sources: [trades], connectors, waitStrategy }, (app) => {
    app.get(SubscriptionService).onChange(trades, ({ row }) => receive(row));
    return measure((count) => app.get(Ringside).send(trades, count));
  });
}

const posted = (gap: number): Promise<Sample> =>
  withPosting('one-by-one-posted', { arrived, gap }, receive, measure);

// After 50 µs an event loop is asleep and an adaptive dispatcher is still yielding. After 250 µs both are asleep.
export default {
  work: 'one trade in flight, write to callback, with 50 µs or 250 µs of quiet before each',
  unit: 'µs p50',
  cases: {
    postMessage: () => posted(50_000),
    spin: () => ringside('spin', 50_000),
    adaptive: () => ringside('adaptive', 50_000),
    'postMessage, 250 µs': () => posted(250_000),
    'adaptive, 250 µs': () => ringside('adaptive', 250_000),
  },
  targets: [
    timesAsLow('spin', 'postMessage', 60),
    timesAsLow('adaptive', 'postMessage', 1),
    timesAsLow('adaptive, 250 µs', 'postMessage, 250 µs', 1),
  ],
} satisfies Suite;
