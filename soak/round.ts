import { setTimeout as sleep } from 'node:timers/promises';
import { WINDOW_REACH } from './queries.js';
import type { Rig } from './rig.js';
import { Dial } from './workers/dials.js';
import { EVENTS_PER_STEP } from './workload.js';

/** Enough to overrun a topic's log. Faults go by steps and not by time, so that a slow machine has them all too. */
const TROUBLED_STEPS = 70;
/** A window view that is new or rebuilt has missed events. After these steps, none of those count any more. */
const CALM_STEPS = Math.ceil(WINDOW_REACH / EVENTS_PER_STEP);
/** More than a blocking subscriber's buffer takes, and fewer than are left when the last fault begins. */
const BLOCKED_STEPS = 30;

/** Writes to every source while things go wrong, and ends with all of them put right. */
export async function playRound(rig: Rig, round: number): Promise<void> {
  const { audience, network, clients, random, passingViews, killer, writers } = rig;
  const { scale } = rig.workload.plan;
  const faults: (() => unknown)[] = [
    () => blockWriters(rig),
    () => passingViews.replaceOldest(),
    () => clients.ask({ type: 'disturb' }),
    () => killer.untilSourcesRun().then(() => killer.killViewThread(random)),
    ...(round % 2 === 0 ? [() => killSource(rig, round % 4 === 0 ? 'readings' : 'devices')] : []),
    ...Array.from({ length: 2 * scale }, () => () => network.cutOne()),
    ...Array.from({ length: 12 * scale }, () => () => audience.replaceOne()),
  ];
  const due = faults.map(() => random.below(TROUBLED_STEPS / 2));

  audience.stall({ blocks: false });
  network.clog(round);
  const begun: Promise<void>[] = [];
  const begin = async (fault: () => unknown): Promise<void> => {
    try {
      await fault();
    } catch (error) {
      rig.ledger.note(`Round ${round}`, String(error));
    }
  };
  for (let step = 0; step < TROUBLED_STEPS; step++) {
    begun.push(...faults.filter((_, n) => due[n] === step).map(begin));
    await writers.step();
    await sleep(1);
  }
  await Promise.all(begun);

  audience.recover({ blocks: false });
  network.clear();
  await clients.ask({ type: 'recover' });
  await rig.ringside.settled();
  for (let step = 0; step < CALM_STEPS; step++) await writers.step();
}

async function blockWriters({ audience, writers }: Rig): Promise<void> {
  audience.stall({ blocks: true });
  for (const end = writers.steps + BLOCKED_STEPS; writers.steps < end && !writers.heldUp();) await sleep(10);
  await sleep(50);
  audience.recover({ blocks: true });
}

async function killSource({ killer, workers, ledger, sequenceOf }: Rig, name: keyof Rig['workers']) {
  const acknowledged = await killer.killSource(name);
  if (name !== 'readings') return;
  const kept = sequenceOf(name);
  if (kept < acknowledged)
    ledger.note(name, `has ${kept} rows, but its worker had ${acknowledged} acknowledged`);
  Atomics.store(workers[name].dials, Dial.resumeAfter, kept);
}
