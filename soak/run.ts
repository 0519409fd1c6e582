import { Ledger, type Entries } from './checks/ledger.js';
import { describeUsage, measureUsage, MemoryHistory, MIN_SAMPLES, type Trend } from './checks/memory.js';
import { compareAll } from './quiet-point.js';
import { startRig } from './rig.js';
import { playRound } from './round.js';
import { inTime } from './waiting.js';
import type { Plan } from './workload.js';

/** However short the run: by then each fault has had its turn, and each quarter of the run a sample of memory. */
const MIN_ROUNDS = 4;

export interface Outcome extends Plan, Entries {
  readonly seconds: number;
  readonly rounds: number;
  readonly keys: number;
  readonly subscribers: number;
  readonly memoryJudged: boolean;
  readonly memory: Readonly<Record<'app' | 'clients', readonly Trend[]>>;
}

/** Plays rounds for `duration` milliseconds, or until one has a problem. */
export async function soak(plan: Plan, duration: number, progress: (line: string) => void): Promise<Outcome> {
  const ledger = new Ledger();
  process.on('warning', (warning) => ledger.note('Node warned', warning.message));
  const histories = { app: new MemoryHistory(), clients: new MemoryHistory() };
  const rig = await inTime('Starting', startRig(plan, ledger), plan.scale);
  const start = Date.now();
  let rounds = 0;

  const play = async (): Promise<void> => {
    rig.killer.sparesOne = Date.now() - start > duration / 4;
    await playRound(rig, rounds);
    await compareAll(rig);
    const [app, { usage }] = await Promise.all([measureUsage(), rig.clients.ask({ type: 'measure' })]);
    histories.app.add(app);
    histories.clients.add(usage!);
    progress(`${Math.round((Date.now() - start) / 1000)} s, round ${rounds}: ${describeUsage(app)}`);
  };
  const attempt = (what: string, work: Promise<void>): Promise<void> =>
    inTime(what, work, plan.scale).catch((error: unknown) => ledger.note(what, (error as Error).message));

  while (ledger.problems.length === 0 && (rounds < MIN_ROUNDS || Date.now() - start < duration))
    await attempt(`Round ${++rounds}`, play());
  const seconds = (Date.now() - start) / 1000;

  if (ledger.problems.length === 0) {
    for (const occurrence of ledger.absent()) ledger.note('Never happened', occurrence);
    for (const [name, history] of Object.entries(histories))
      for (const problem of history.problems()) ledger.note(`Memory of the ${name}`, problem);
  }
  await attempt('Closing the clients', rig.clients.close());
  await attempt('Closing the app', rig.app.close());
  return {
    ...plan,
    seconds,
    rounds,
    keys: rig.workload.keys,
    subscribers: rig.audience.size,
    counts: ledger.counts,
    memoryJudged: rounds >= MIN_SAMPLES,
    memory: { app: histories.app.trends(), clients: histories.clients.trends() },
    problems: ledger.problems,
  };
}
