import { setTimeout as sleep } from 'node:timers/promises';
import type { WorkerContext } from '../../../core/src/worker/public.js';
import { RingsideError } from '../../../data/src/index.js';
import { compileMatchers } from './filters.js';
import { Follower, type Progress } from './follower.js';
import type { SourceSettings } from './options.js';
import { OutOfStep } from './out-of-step.js';

/** Lets the rest of a migration pass, and the server drop the last slot. */
const PAUSE = 250;

/** The worker of `postgresSource`. What it throws has it restarted with backoff. */
export default async function follow(_: unknown, context: WorkerContext<SourceSettings>): Promise<void> {
  const { data: settings, signal, unloaded, resumeFrom } = context;
  const matchers = await compileMatchers(settings, context.matcher);
  const progress: Progress = { unloaded, loading: false, resumed: resumeFrom !== undefined, ready: false };
  while (!signal.aborted) {
    try {
      await new Follower(context, matchers, progress).run();
    } catch (error) {
      if (signal.aborted) return;
      if (!(error instanceof OutOfStep)) throw error;
      // Only a failure takes back the rows of a first copy.
      if (progress.loading)
        throw new RingsideError(
          'POSTGRES_FAILED',
          `${settings.owner}: its copy waited for longer than maxStall.`,
        );
      context.warn(`${error.message} The tables are copied again, and subscribers get the difference.`);
      await sleep(PAUSE);
    }
  }
}
