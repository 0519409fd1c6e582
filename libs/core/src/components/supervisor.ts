import { performance } from 'node:perf_hooks';
import { RingsideError, toError } from '../../../data/src/index.js';
import type { Clock, Logger } from '../../../delivery/src/index.js';
import type { ComponentState, Lifecycle } from '../component.js';
import { restartDelay, type RestartPolicy } from './restart.js';

/** A run that has been `running` for so long has ended any series of failures. */
const STEADY = 10_000;

/** One attempt at something, from its start to its end or failure. */
export interface Run {
  readonly lifecycle: Lifecycle;
  start(): void;
  stop(grace: number): Promise<void>;
}

/** In a cluster, the right to run something here. Its giver calls the supervisor's `granted` and `revoke`. */
export interface Permit {
  readonly held: boolean;
  /** What the component's state is while another replica runs it. */
  readonly standbyState: ComponentState;
  /** Aborted when what is run under the present grant can no longer write. */
  readonly lost: AbortSignal | undefined;
  want(wanted: boolean): void;
  /** A run begins, or has returned by itself. */
  note(hasReturned: boolean): void;
}

export interface SupervisorServices {
  readonly permit?: Permit;
  readonly logger: Logger;
  readonly clock: Clock;
}

/** Keeps one connector, bootstrap provider or reaction running, and starts it again after a failure. */
export class Supervisor<R extends Run> {
  /** The run under way, or else the last. */
  current: R | undefined = undefined;
  restarts = 0;
  onChange: () => void = () => undefined;
  /** It would run, if it had its permit. */
  standby = false;
  /** It has been stopped, or was added so. */
  private idle = false;
  private begun = false;
  /** The run began from standby. While it starts the app is as ready as it was before. */
  private tookOver = false;
  private failures = 0;
  private runningSince = Infinity;
  private cancelRestart: (() => void) | undefined = undefined;

  constructor(
    /** As in `Connector "prices"`. */
    readonly owner: string,
    /** Completes "... failed" in the log. */
    private readonly consequence: () => string,
    private readonly policy: RestartPolicy,
    private readonly create: (last: R | undefined) => R,
    private readonly services: SupervisorServices,
  ) {}

  get state(): ComponentState {
    const state = this.current?.lifecycle.state ?? 'starting';
    if (this.standby && this.failures === Infinity) return state === 'stopping' ? state : 'stopped';
    if (this.standby || (this.tookOver && state === 'starting' && !this.idle))
      return (this.services.permit as Permit).standbyState;
    return this.idle && state !== 'stopping' ? 'stopped' : state;
  }

  get error(): Error | undefined {
    return this.idle || this.standby ? undefined : this.current?.lifecycle.error;
  }

  /** Whether a run has been started, and has yet to get going. */
  get opening(): boolean {
    return this.begun && this.state === 'starting';
  }

  /** Whether it runs, or is going to by itself. */
  get active(): boolean {
    return this.cancelRestart !== undefined || (this.state !== 'stopped' && this.state !== 'error');
  }

  /** The first start, unless it has been stopped or retired before. */
  begin(): void {
    if (!this.idle && !this.begun && this.failures < Infinity) this.run();
  }

  start(): void {
    this.idle = false;
    this.failures = 0;
    if (!this.begun || this.current?.lifecycle.ended) this.run();
  }

  /** Lets `begin` start it. */
  arm(): void {
    this.idle = false;
    this.failures = 0;
    if (this.current?.lifecycle.ended) {
      this.begun = false;
      this.next();
    }
    this.onChange();
  }

  granted(): void {
    if (this.standby && this.failures < Infinity) this.run();
  }

  /** It has its permit, but has already returned on another replica. */
  excuse(): void {
    if (!this.standby || this.failures === Infinity) return;
    this.standby = false;
    const { lifecycle } = this.unstarted();
    lifecycle.onMove = this.onChange;
    lifecycle.moveTo('stopped');
  }

  /** Its permit is gone, or about to go. It runs again when it is next granted. */
  async revoke(grace: number): Promise<void> {
    if (!this.begun || this.idle) return;
    this.dropRestart();
    this.standby = this.failures < Infinity;
    await this.current?.stop(grace);
    this.onChange();
  }

  /** Another replica has done its work. */
  dismiss(): void {
    if (!this.begun || this.standby || this.current?.lifecycle.ended) void this.stop(0);
  }

  /** The run under way or, before the first, the one that will be. */
  prepared(): R {
    return this.current ?? this.next();
  }

  /** No run follows the one under way. */
  retire(): void {
    this.dropRestart();
    this.failures = Infinity;
    if (this.standby) this.onChange();
  }

  /** With `keepError`, a failure stays on record. */
  async stop(grace: number, keepError = false): Promise<void> {
    this.retire();
    await this.current?.stop(grace);
    this.services.permit?.want(false);
    this.begun &&= !this.standby;
    this.standby = false;
    this.idle ||= !keepError || this.state !== 'error';
    this.onChange();
  }

  private run(): void {
    this.dropRestart();
    this.runningSince = Infinity;
    const { permit } = this.services;
    permit?.want(true);
    this.tookOver = this.standby;
    this.standby = permit?.held === false;
    this.begun ||= this.standby;
    if (this.standby) return this.onChange();
    const run = this.unstarted();
    this.begun = true;
    permit?.note(false);
    this.onChange();
    run.start();
  }

  private dropRestart(): void {
    this.cancelRestart?.();
    this.cancelRestart = undefined;
  }

  private unstarted(): R {
    return this.current && !this.current.lifecycle.ended ? this.current : this.next();
  }

  private next(): R {
    const run = (this.current = this.create(this.current));
    run.lifecycle.onMove = () => this.moved(run.lifecycle);
    return run;
  }

  private moved({ state, error }: Lifecycle): void {
    if (state === 'running') this.runningSince = performance.now();
    if (state === 'stopped' && !this.standby && this.failures < Infinity) this.services.permit?.note(true);
    if (state === 'error') this.failed(toError(error));
    this.onChange();
  }

  private failed(error: Error): void {
    const { policy, services } = this;
    if (performance.now() - this.runningSince > STEADY && this.failures < Infinity) this.failures = 0;
    const isFinal = error instanceof RingsideError && error.details.restart === 'no';
    let next = '';
    if (++this.failures <= policy.attempts && this.failures < Infinity && !isFinal && !this.standby) {
      const delay = restartDelay(policy, this.failures);
      next = ` It starts again in ${(delay / 1000).toFixed(1)} s.`;
      this.cancelRestart = services.clock.after(delay, () => {
        this.restarts++;
        this.run();
      });
    }
    // Another replica may have better luck.
    if (!this.cancelRestart && !this.standby) services.permit?.want(false);
    services.logger.error(`${this.owner} failed${this.consequence()}: ${error.message}${next}`, error.stack);
  }
}
