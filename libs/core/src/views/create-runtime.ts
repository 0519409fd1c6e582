import { existsSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import type { Logger } from '../../../delivery/src/index.js';
import { assertWorkerEntry } from '../../../threads/src/index.js';
import directory from '../worker/directory.cjs';
import { InlineRuntime } from './inline-runtime.js';
import type { Runtime } from './runtime.js';
import { WorkerRuntime, type WorkerRuntimeSetup } from './worker-runtime.js';

/** `workers` is the option, if it was given. */
export function createRuntime(
  setup: Omit<WorkerRuntimeSetup, 'entry' | 'workers'>,
  workers: number | undefined,
  logger: Logger,
  onDeath: (thread: number, cause: Error) => void,
): Runtime {
  if (workers === 0) return new InlineRuntime(setup.scheduler);
  const entry = join(directory, 'entry.js');
  if (workers !== undefined) assertWorkerEntry('The option "workers"', entry);
  if (existsSync(entry))
    return new WorkerRuntime(
      { ...setup, entry, workers: workers ?? Math.max(1, Math.min(4, availableParallelism() - 1)) },
      onDeath,
    );
  logger.warn(
    `Views run on the event loop, because Ringside's worker file ${entry} was not found, which happens when ` +
      'nestjs-ringside is bundled. Mark it as external in the bundler, or set `workers: 0`.',
  );
  return new InlineRuntime(setup.scheduler);
}
