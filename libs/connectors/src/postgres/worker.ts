import { setTimeout as sleep } from 'node:timers/promises';
import type { WorkerContext } from '../../../core/src/worker/public.js';
import { RingsideError } from '../../../data/src/index.js';
import { ClusterFollower } from './cluster-follower.js';
import { compileMatchers } from './filters.js';
import { Follower, type Progress } from './follower.js';
import { Ledger } from './ledger.js';
import type { SourceSettings } from './options.js';
import { OutOfStep } from './out-of-step.js';
import { slotName } from './permanent-slot.js';

/** Lets the rest of a migration pass, and the server drop the last slot. */
const PAUSE = 250;

/** The worker of `postgresSource`. What it throws has it restarted with backoff. */
export default async function follow(_: unknown, context: WorkerContext<SourceSettings>): Promise<void> {
  const { data: settings, signal, unloaded, resumeFrom, cluster } = context;
  const matchers = await compileMatchers(settings, context.matcher);
  const others = settings.tables.map(({ source }) => source).filter((source) => !unloaded.includes(source));
  // After an earlier slot, changes may have been missed since a provider read its rows.
  const provided = cluster?.awaitingAnchor ?? (resumeFrom === undefined ? others : []);
  const progress: Progress = { unloaded, provided, loading: false, anchored: false, ready: false };
  const ledger = cluster && new Ledger(context, slotName(settings, cluster.name));
  while (!signal.aborted) {
    try {
      await (
        ledger
          ? new ClusterFollower(context, matchers, progress, ledger)
          : new Follower(context, matchers, progress)
      ).run();
    } catch (error) {
      if (signal.aborted) return;
      if (!(error instanceof OutOfStep)) throw error;
      // Only a failure takes back the rows of a first copy.
      if (progress.loading)
        throw new RingsideError(
          'POSTGRES_FAILED',
          `${settings.owner}: its copy waited for longer than maxStall.`,
        );
      ledger?.forget(error.sources);
      const { message, sources } = error;
      const copied = ledger && sources ? `Source "${sources[0]}" is` : 'The tables are';
      if (ledger && sources?.length === 0) context.warn(message);
      else context.warn(`${message} ${copied} copied again, and subscribers get the difference.`);
      await sleep(PAUSE);
    }
  }
}
