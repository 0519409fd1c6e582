import { performance } from 'node:perf_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import { toError } from '../../../data/src/index.js';
import type { Logger, Subscriber } from '../../../delivery/src/index.js';
import { atMost } from '../at-most.js';
import { Lifecycle } from '../component.js';
import type { Run } from '../components/supervisor.js';
import type { AnyReaction, ReactionContext } from './reaction.js';

/** A reaction from one `start` to its `stop`. Its subscription outlives it, paused. */
export class ReactionRun implements Run {
  readonly lifecycle = new Lifecycle();
  private readonly controller = new AbortController();
  private readonly stopNotice = new AbortController();
  readonly context: ReactionContext = { signal: this.controller.signal, stopping: this.stopNotice.signal };
  /** Where in its topics it has failed, as the log says that after "failed". */
  place = '';
  private subscriber: Subscriber | undefined = undefined;
  private starting: Promise<void> = Promise.resolve();
  private stopping: Promise<void> | undefined = undefined;
  private hasStarted = false;
  /** The call of its `stop`, which a failure and a manager may both be waiting for. */
  private closing: Promise<void> = Promise.resolve();

  constructor(
    private readonly owner: string,
    private readonly reaction: AnyReaction,
    private readonly subscription: () => Subscriber,
    private readonly logger: Logger,
    /** How long its `stop` may take after a failure. */
    private readonly patience: number,
  ) {}

  start(): void {
    // Whatever its `start` makes of being stopped, it has not failed.
    this.starting = this.open().catch((thrown) => (this.stopping ? undefined : this.fail(toError(thrown))));
  }

  /** Changes wait from now on, and slow no writer. */
  async fail(error: Error, place = ''): Promise<void> {
    this.place = place;
    this.pause();
    await atMost(this.patience, this.close());
    // Its supervisor logs only the failure that ends it.
    if (!this.lifecycle.fail(error))
      this.logger.error(`${this.owner} failed${place}: ${error.message}`, error.stack);
  }

  stop(grace: number): Promise<void> {
    return (this.stopping ??= this.halt(grace));
  }

  private async halt(grace: number): Promise<void> {
    if (!this.lifecycle.moveTo('stopping')) return;
    const deadline = performance.now() + grace;
    this.pause();
    if (!this.hasStarted) this.controller.abort();
    await atMost(grace, this.starting);
    while (this.subscriber?.calling && performance.now() < deadline) await sleep(2);
    await atMost(grace / 2, this.close());
    this.lifecycle.moveTo('stopped');
  }

  private async open(): Promise<void> {
    const subscriber = (this.subscriber = this.subscription());
    await this.reaction.start?.(this.context);
    this.hasStarted = true;
    if (this.lifecycle.ended) return this.close();
    if (!this.lifecycle.moveTo('running')) return;
    subscriber.release();
    subscriber.resume();
  }

  private pause(): void {
    this.stopNotice.abort();
    this.subscriber?.pause();
    this.subscriber?.release();
  }

  private close(): Promise<void> {
    const { hasStarted } = this;
    this.hasStarted = false;
    this.controller.abort();
    if (hasStarted) this.closing = this.callStop();
    return this.closing;
  }

  private async callStop(): Promise<void> {
    try {
      await this.reaction.stop?.();
    } catch (thrown) {
      const { message, stack } = toError(thrown);
      this.logger.error(`${this.owner}: its stop() failed: ${message}`, stack);
    }
  }
}
