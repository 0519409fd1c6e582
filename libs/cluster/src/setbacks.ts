import { performance } from 'node:perf_hooks';
import type { Logger } from '../../core/src/replicating.js';
import { RingsideError, toError } from '../../data/src/index.js';

/** A job that has failed starts again after so long. */
export const AFTER_FAILURE = 1000;
/** Fewer failures in a row are put right by starting again. */
const TOLERATED = 2;
/** A job that ran for longer is taken to have failed by chance. */
const LONGEST_RUN = 60_000;

interface Streak {
  readonly error: Error;
  readonly count: number;
  /** If the job has not failed again by then, it has recovered, here or on another replica. */
  readonly until: number;
}

/** The jobs that have lately failed on this replica. */
export class Setbacks {
  private readonly streaks = new Map<string, Streak>();

  constructor(
    private readonly leaseTimeout: number,
    private readonly logger: Logger,
  ) {}

  /** Why a job keeps failing, if one does. */
  get error(): Error | undefined {
    this.sweep();
    return [...this.streaks.values()].find(({ count }) => count > TOLERATED)?.error;
  }

  /** Logs it. The next run may take as long to fail as this one did, and so may other replicas' before it. */
  note(job: string, thrown: unknown, startedAt: number): void {
    const cause = toError(thrown);
    this.logger.error(`The cluster's ${job} failed, and starts again: ${cause.message}`, cause.stack);
    const message = `The cluster's ${job} keeps failing: ${cause.message}`;
    const error =
      cause instanceof RingsideError
        ? new RingsideError(cause.code, message, cause.details, { cause })
        : new Error(message, { cause });
    const now = performance.now();
    this.sweep();
    const count = (this.streaks.get(job)?.count ?? 0) + 1;
    const until = now + AFTER_FAILURE + this.leaseTimeout + 3 * Math.min(now - startedAt, LONGEST_RUN);
    this.streaks.set(job, { error, count, until });
  }

  private sweep(): void {
    const now = performance.now();
    for (const [job, { until }] of this.streaks) if (until <= now) this.streaks.delete(job);
  }
}
