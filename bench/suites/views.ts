import { timesAsHigh, type Sample, type Suite } from '../suite.js';
import { byHand, type Length } from '../views/drive.js';
import { q5, q7, q8 } from '../views/nexmark-windows.js';
import { q1, q2, q3, q4 } from '../views/nexmark.js';
import { ohlc } from '../views/ohlc.js';
import { join, top10 } from '../views/tables.js';
import type { Workload } from '../views/workload.js';

const LONG: Length = [500, 3000];
const SHORT: Length = [300, 1200];

/** Each with its length for Ringside and the loop, and for db-ivm if that can express it. */
const QUERIES: Record<string, [Workload, Length, Length?]> = {
  OHLC: [ohlc, LONG],
  q1: [q1, LONG, SHORT],
  q2: [q2, LONG, SHORT],
  q3: [q3, LONG, [100, 500]],
  q4: [q4, SHORT, [25, 75]],
  q5: [q5, SHORT, [25, 100]],
  q7: [q7, SHORT, [25, 100]],
  q8: [q8, SHORT, [100, 400]],
  join: [join, LONG, [30, 100]],
  'top 10': [top10, LONG, [25, 30]],
};

const cases: Record<string, () => Promise<Sample>> = {};
for (const [name, [workload, length, peerLength]] of Object.entries(QUERIES)) {
  if (peerLength)
    cases[`${name}, db-ivm`] = async () => (await import('../views/db-ivm.js')).dbIvm(workload, peerLength);
  cases[`${name}, hand-written`] = () => byHand(workload, length);
  cases[`${name}, ringside`] = async () => (await import('../views/ringside.js')).ringside(workload, length);
}

export default {
  work:
    'one-minute OHLC and VWAP, Nexmark queries, a join and a top 10 of keyed sources; 1,000 rows a commit. ' +
    'Each side takes prebuilt commits in its best form: Ringside by pushColumns',
  unit: 'M rows/s',
  cases,
  targets: Object.entries(QUERIES).map(([name, [, , peerLength]]) =>
    peerLength
      ? timesAsHigh(`${name}, ringside`, `${name}, db-ivm`, 10)
      : timesAsHigh(`${name}, ringside`, `${name}, hand-written`, 0.2),
  ),
} satisfies Suite;
