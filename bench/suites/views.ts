import { timesAsHigh, type Suite, type Target } from '../suite.js';
import { byHand, type Length } from '../views/drive.js';
import { q5, q7, q8 } from '../views/nexmark-windows.js';
import { q1, q2, q3, q4 } from '../views/nexmark.js';
import { ohlc } from '../views/ohlc.js';
import { join, top10 } from '../views/tables.js';
import type { Commit, Workload } from '../views/workload.js';

/** V8 takes thousands of commits to compile the code that runs once for each, and the cheaper they are, the more. */
const LONGEST: Length = [20_000, 8000];
const LONG: Length = [6000, 3000];
const SHORT: Length = [3000, 1500];

/** `length` is for Ringside and the loop. `peerLength` is for db-ivm, if that can express the query. */
function compare<Row, C extends Commit>(
  name: string,
  workload: Workload<Row, C>,
  length: Length,
  peerLength?: Length,
): { cases: Suite['cases']; target: Target } {
  const [ours, loop, peer] = ['ringside', 'hand-written', 'db-ivm'].map((side) => `${name}, ${side}`);
  // Each side loads only its own library.
  const cases = {
    [loop]: () => byHand(workload, length),
    [ours]: async () => (await import('../views/ringside.js')).ringside(workload, length),
  };
  if (!peerLength) return { cases, target: timesAsHigh(ours, loop, 0.2) };
  return {
    cases: { [peer]: async () => (await import('../views/db-ivm.js')).dbIvm(workload, peerLength), ...cases },
    target: timesAsHigh(ours, peer, 10),
  };
}

const QUERIES = [
  compare('OHLC', ohlc, LONG),
  compare('q1', q1, LONGEST, [3000, 1200]),
  compare('q2', q2, LONGEST, LONG),
  compare('q3', q3, SHORT, [100, 500]),
  compare('q4', q4, SHORT, [25, 75]),
  compare('q5', q5, SHORT, [25, 100]),
  compare('q7', q7, SHORT, [25, 100]),
  compare('q8', q8, SHORT, [100, 400]),
  compare('join', join, LONG, [30, 80]),
  compare('top 10', top10, LONG, [21, 10]),
];

export default {
  work:
    'one-minute OHLC and VWAP, Nexmark queries, a join and a top 10 of keyed sources; 1,000 rows a commit. ' +
    'Each side takes prebuilt commits in its best form: Ringside by pushColumns',
  unit: 'M rows/s',
  cases: Object.fromEntries(QUERIES.flatMap(({ cases }) => Object.entries(cases))),
  targets: QUERIES.map(({ target }) => target),
} satisfies Suite;
