import { performance } from 'node:perf_hooks';
import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import { ChannelSubscriber, type Registry, type Subscriber } from '../../delivery/src/index.js';
import type { Catalog } from './catalog.js';
import type { Runner } from './connectors/runner.js';

/** A channel may have been abandoned, so closing waits only so long for it to take its next item. */
const CHANNEL_PATIENCE = 1000;

/** The waiting parts of closing, which share one `shutdownTimeout`. Time spent between them does not count. */
export class Shutdown {
  private readonly lastMoves = new Map<Subscriber, { readonly progress: number; readonly at: number }>();

  constructor(
    private left: number,
    private readonly catalog: Catalog,
    private readonly registry: Registry,
  ) {}

  /** Upstream first, so that a worker that reads a topic gets all that was written to it. */
  async stopConnectors(runners: readonly Runner[]): Promise<void> {
    for (let running = runners; running.length > 0;) {
      const fed = (runner: Runner): boolean =>
        running.some(
          (other) => other !== runner && other.sources.some((source) => runner.inputs.includes(source)),
        );
      const upstream = running.every(fed) ? running : running.filter((runner) => !fed(runner));
      const inputs = upstream.flatMap((runner) => runner.inputs);
      await this.until(() => inputs.every((input) => !input.publishing?.draining), this.left / 2);
      // Half, so that a connector that ignores its signal leaves time to deliver what it wrote.
      await this.spend(() => Promise.all(upstream.map((runner) => runner.stop(this.left / 2))));
      running = running.filter((runner) => !upstream.includes(runner));
    }
  }

  /** Waits until no write is waiting and every subscriber that is reading has caught up. */
  drain(): Promise<void> {
    const done = (): boolean =>
      this.catalog.all.every(({ gate }) => gate.waiting === 0) &&
      !this.registry.list().some((subscriber) => this.isWorthWaitingFor(subscriber));
    return this.until(done, this.left);
  }

  private isWorthWaitingFor(subscriber: Subscriber): boolean {
    if (!subscriber.draining || !(subscriber instanceof ChannelSubscriber)) return subscriber.draining;
    const { progress } = subscriber.cursor;
    const last = this.lastMoves.get(subscriber);
    if (last?.progress === progress) return performance.now() - last.at < CHANNEL_PATIENCE;
    this.lastMoves.set(subscriber, { progress, at: performance.now() });
    return true;
  }

  private until(done: () => boolean, limit: number): Promise<void> {
    const deadline = performance.now() + limit;
    return this.spend(async () => {
      await nextTurn();
      while (!done() && performance.now() < deadline) await sleep(2);
    });
  }

  private async spend(work: () => Promise<unknown>): Promise<void> {
    const start = performance.now();
    await work();
    this.left = Math.max(0, this.left - (performance.now() - start));
  }
}
