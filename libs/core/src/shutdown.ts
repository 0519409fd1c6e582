import { performance } from 'node:perf_hooks';
import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import {
  ChannelSubscriber,
  RemoteSubscriber,
  type Feed,
  type Registry,
  type Subscriber,
} from '../../delivery/src/index.js';
import { atMost } from './at-most.js';
import type { Catalog } from './catalog.js';
import type { Runner } from './connectors/runner.js';
import type { ReactionEntry } from './reactions/reaction-entry.js';
import type { Views } from './views/views.js';

/** A channel may have been abandoned, so closing waits only so long for it to take its next item. */
const CHANNEL_PATIENCE = 1000;
/** A socket shows that it is being read only once much of the system's buffer has emptied. */
const REMOTE_PATIENCE = 2000;
/** While the app may still be producing, how many steps of handlers that write for other handlers are waited for. */
const EARLY_ROUNDS = 4;

/** The waiting parts of closing, which share one `shutdownTimeout`. Time spent between them does not count. */
export class Shutdown {
  private readonly lastMoves = new Map<Subscriber, { readonly progress: number; readonly at: number }>();
  /** Kept for the last writes, however much the steps before them would take. */
  private readonly reserve: number;

  constructor(
    private left: number,
    private readonly catalog: Catalog,
    private readonly registry: Registry,
    private readonly views: Views,
  ) {
    this.reserve = left / 10;
  }

  /** Upstream first, so that a worker that reads a topic gets all that was written to it. */
  async stopConnectors(runners: readonly Runner[]): Promise<void> {
    for (let running = runners; running.length > 0;) {
      const fed = (runner: Runner): boolean =>
        running.some(
          (other) =>
            other !== runner &&
            other.sources.some((source) => source.family().some((topic) => runner.inputs.includes(topic))),
        );
      const upstream = running.every(fed) ? running : running.filter((runner) => !fed(runner));
      const inputs = upstream.flatMap((runner) => runner.inputs);
      let derived = inputs.every(({ kind }) => kind === 'source');
      if (!derived) void this.views.caughtUp().then(() => (derived = true));
      await this.until(() => derived && inputs.every((input) => !input.publishing?.draining), this.left / 2);
      // Half, so that a connector that ignores its signal leaves time to deliver what it wrote.
      await this.spend(() => Promise.all(upstream.map((runner) => runner.stop(this.left / 2))));
      running = running.filter((runner) => !upstream.includes(runner));
    }
  }

  /** Waits for some work, for half of what is left at most. */
  async spendOn(work: Promise<void> | undefined): Promise<void> {
    if (work) await this.spend(() => atMost(this.left / 2, work));
  }

  /** One that is still in its `start` is owed its changes too, before the app's modules are destroyed. */
  async awaitReactions(reactions: readonly ReactionEntry[]): Promise<void> {
    const isOwed = ({ supervisor, subscriber }: ReactionEntry): boolean =>
      supervisor.opening && subscriber.metrics().lag > 0;
    if (!reactions.some(isOwed)) return;
    await this.until(() => !reactions.some(isOwed), this.left / 2);
    await this.drain();
  }

  /**
   * Waits until those who are reading have had what is written by now, and then what that made them write. Until the
   * `last` step the app's own producers may be running, and there would be no end to that.
   */
  async drain(last = false): Promise<void> {
    const spare = last ? 0 : this.reserve;
    let limit = this.left - spare;
    for (let round = 1; ; round++) {
      const before = this.left;
      const marks = await this.drainOnce(limit);
      const quiet =
        this.views.idle &&
        this.catalog.sources.every(({ gate }) => gate.waiting === 0) &&
        this.catalog.all.every(({ topic }) => topic.log.offset === marks?.get(topic.feed));
      limit = Math.min(limit - (before - this.left), last ? Infinity : this.reserve);
      if (quiet || limit <= 0 || (!last && round === EARLY_ROUNDS)) return;
    }
  }

  private async drainOnce(limit: number): Promise<ReadonlyMap<Feed, number> | undefined> {
    const { catalog, views } = this;
    let marks: Map<Feed, number> | undefined;
    void Promise.all(catalog.sources.map(({ gate }) => gate.flushed())).then(async () => {
      await views.caughtUp('hurry');
      marks = new Map(catalog.all.map(({ topic }) => [topic.feed, topic.log.offset]));
    });
    const owes = (subscriber: Subscriber): boolean =>
      subscriber.inbox.cursors.some((cursor) => subscriber.owes(cursor, marks?.get(cursor.feed) ?? 0));
    // Each is looked at every time, so that the patience for all of them runs out together.
    const done = (): boolean =>
      marks !== undefined &&
      this.registry.list().filter((each) => owes(each) && this.isWorthWaitingFor(each)).length === 0;
    await this.until(done, limit);
    return marks;
  }

  private isWorthWaitingFor(subscriber: Subscriber): boolean {
    const isRemote = subscriber instanceof RemoteSubscriber;
    if (!isRemote && !(subscriber instanceof ChannelSubscriber)) return true;
    const { progress } = subscriber;
    const last = this.lastMoves.get(subscriber);
    if (last?.progress === progress)
      return performance.now() - last.at < (isRemote ? REMOTE_PATIENCE : CHANNEL_PATIENCE);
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
