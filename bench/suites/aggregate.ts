import type { Suite, Target } from '../suite.js';
import { byHand, type Length } from '../views/drive.js';
import { dbIvmGroupBy, volume } from '../views/volume.js';

const PEERS = ['db-ivm', 'Perspective', 'PGlite live'];
/** Twenty commits fill the keyed source. V8 takes thousands to compile the code that runs once for each. */
const LENGTHS = {
  ringside: [12_000, 8000],
  byHand: [2000, 8000],
  dbIvm: [100, 400],
  perspective: [20, 40],
  pglite: [20, 15],
} satisfies Record<string, Length>;

// Each side loads only its own library.
const ours = () => import('../views/ringside.js');

function cases(suffix: string, keyed: boolean): Suite['cases'] {
  const work = volume(1000, keyed);
  const sides: Suite['cases'] = {
    'db-ivm': async () => (await import('../views/db-ivm.js')).dbIvm(work, LENGTHS.dbIvm),
    Perspective: async () => (await import('../views/perspective.js')).perspective(work, LENGTHS.perspective),
    'PGlite live': async () => (await import('../views/pglite.js')).pglite(work, LENGTHS.pglite),
    'hand-written': () => byHand(work, LENGTHS.byHand),
    ringside: async () => (await ours()).ringside(work, LENGTHS.ringside),
    'ringside, push': async () => (await ours()).ringside(work, [8000, 4000], 'push'),
  };
  return Object.fromEntries(Object.entries(sides).map(([name, run]) => [name + suffix, run]));
}

const overPeers = (suffix: string): Target => ({
  label: `ringside ÷ the best peer${suffix}`,
  measure: (median) => median(`ringside${suffix}`) / Math.max(...PEERS.map((peer) => median(peer + suffix))),
  atLeast: 50,
});

export default {
  work:
    'sum and count by symbol, 1,000 symbols at random, 1,000 rows a commit; "keyed" rows each retract one of 20,000. ' +
    'Each side takes prebuilt commits in its best form: Ringside by pushColumns, or as row objects where it says push',
  unit: 'M rows/s',
  cases: {
    ...cases('', false),
    'db-ivm, by groupBy': async () =>
      (await import('../views/db-ivm.js')).dbIvm({ ...volume(1000, false), dbIvm: dbIvmGroupBy }, [50, 100]),
    ...cases(', keyed', true),
    'ringside, 10,000 symbols': async () => (await ours()).ringside(volume(10_000, false), LENGTHS.ringside),
  },
  targets: [
    overPeers(''),
    overPeers(', keyed'),
    {
      label: 'time a row, 10,000 ÷ 1,000 symbols',
      measure: (median) => median('ringside') / median('ringside, 10,000 symbols'),
      atMost: 2,
    },
  ],
} satisfies Suite;
