import { performance } from 'node:perf_hooks';
import type { RingsideError } from '../../data/src/index.js';
import { unlessStuck } from './catching-up.js';
import type { Context } from './context.js';

type Trouble = { readonly error: Error; readonly since: number } | undefined;

/** Why a replica cannot use its cluster, and since when. */
export class Troubles {
  private own: Trouble = undefined;
  private isLogged = false;

  constructor(
    /** The directory and the streams. */
    private readonly spaces: () => readonly { readonly trouble: Trouble }[],
    private readonly context: Context,
  ) {}

  get error(): Error | undefined {
    return this.first?.error;
  }

  /** Whether deploying or mirroring has failed, as against a report to one of the spaces. */
  get hasOwn(): boolean {
    return this.own !== undefined;
  }

  private get first(): Trouble {
    return this.own ?? this.spaces().find(({ trouble }) => trouble)?.trouble;
  }

  setOwn(error: Error | undefined): void {
    this.own = error && { error, since: this.own?.since ?? performance.now() };
  }

  /** The error, once it has lasted for `timeout` after `since`. */
  lasting(timeout: number, since: number): Error | undefined {
    const { first } = this;
    return first && performance.now() - Math.max(first.since, since) >= timeout ? first.error : undefined;
  }

  /** Rejects if Redis cannot be used, or is away for `connectTimeout`. The work goes on by itself if Redis returns later. */
  inTime(work: Promise<void>): Promise<void> {
    const since = performance.now();
    const obstacle = (): Error | undefined => {
      const { error } = this;
      const willPass = !error || (error as RingsideError).code === 'CLUSTER_UNAVAILABLE';
      return willPass ? this.lasting(this.context.settings.connectTimeout, since) : error;
    };
    return unlessStuck(work, obstacle, this.context);
  }

  /** Logs that trouble has begun or ended, if it has since the last call. */
  log(): void {
    const { logger, store } = this.context;
    const { error } = this;
    if ((error !== undefined) === this.isLogged) return;
    this.isLogged = !this.isLogged;
    if (error) logger.error(`The cluster is out of reach, and writes wait: ${error.message}`);
    else logger.log?.(`The cluster at ${store.address} is back.`);
  }
}
