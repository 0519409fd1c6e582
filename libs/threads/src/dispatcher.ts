import { AsyncResource } from 'node:async_hooks';
import { createHistogram, performance } from 'node:perf_hooks';
import { setImmediate } from 'node:timers';
import { Drain, type DrainCounts, type DrainLimits, type NotificationDataSource } from './drain.js';

export type WaitStrategy = 'adaptive' | 'spin' | 'park';

export interface DispatcherSettings extends DrainLimits {
  readonly maxDrainPerCycle: number;
  readonly spinIterations: number;
  /** Milliseconds. */
  readonly idleTime: number;
}

/** Totals since the start. They cover what crosses from other threads: the app's own writes need no dispatcher. */
export interface DispatcherMetrics {
  /** Notifications popped from the rings: one for each commit, or for each piece of a large one. */
  readonly drained: number;
  /** Rows committed to their topics. */
  readonly dispatched: number;
  /** Rows of commits that never ended, because their thread died. */
  readonly dropped: number;
  /** Refs that named no known source or broke its sequence. Anything but 0 means corrupt shared memory. */
  readonly unresolved: number;
  readonly cycles: number;
  /** Cycles that found nothing. */
  readonly idleCycles: number;
  /** Nanoseconds from a writer's notification to its pop, over a sample of the refs. */
  readonly latency: {
    readonly samples: number;
    readonly p50: number;
    readonly p90: number;
    readonly p99: number;
    readonly p999: number;
    readonly max: number;
  };
}

/** How long it may keep the event loop, in milliseconds. */
const SLICE = 1;
/** Polls between readings of the clock while it spins. */
const SPIN_POLLS = 64;
/**
 * Each look at a ring takes a cache line from its writer. When a cycle finds a stream of commits but not yet a good
 * batch, the next waits so many milliseconds, in which the writer works undisturbed.
 */
const LINGER = 0.01;
const STREAM_REFS = 4;
const BATCH_REFS = 256;

/** The strategy that wakes soonest. */
export function mostEager(strategies: readonly WaitStrategy[]): WaitStrategy {
  return strategies.includes('spin') ? 'spin' : strategies.includes('adaptive') ? 'adaptive' : 'park';
}

/** Drains a thread's incoming links in rotation, and waits for more. It knows no subscriber and waits for none. */
export class Dispatcher {
  private drains: Drain[] = [];
  private readonly strategies = new Map<NotificationDataSource, () => WaitStrategy>();
  private strategy: WaitStrategy = 'park';
  private first = 0;
  private turnRequested = false;
  private lastWork = 0;
  private waiters: { readonly marks: Map<Drain, number>; readonly resolve: () => void }[] = [];
  private readonly counts: DrainCounts = {
    drained: 0,
    dispatched: 0,
    unresolved: 0,
    latency: createHistogram(),
  };
  private dropped = 0;
  private cycles = 0;
  private idleCycles = 0;
  /** Keeps the async context of whoever attached a link away from delivery. */
  private readonly context = new AsyncResource('RingsideDispatcher');

  constructor(
    private readonly settings: DispatcherSettings,
    /** Called after each cycle that found something. Answers whether work now waits on the event loop. */
    private readonly deliver: () => boolean,
  ) {}

  attach(source: NotificationDataSource, strategy: () => WaitStrategy): void {
    this.drains = [...this.drains, new Drain(source, this.settings, this.counts)];
    this.strategies.set(source, strategy);
    this.retune();
  }

  /** Asks each link again how it is to be waited for. */
  retune(): void {
    this.strategy = mostEager(Array.from(this.strategies.values(), (strategy) => strategy()));
    if (this.drains.length > 0) this.requestTurn();
  }

  /** Stops reading a link. To lose nothing that its writer committed, await `caughtUp` first. */
  detach(source: NotificationDataSource): void {
    this.drains = this.drains.filter((drain) => drain.source !== source);
    this.strategies.delete(source);
    this.retune();
    this.dropped += source.discard();
    source.notifications.close();
    this.releaseWaiters();
  }

  /** Resolves once every ref published before the call has been resolved. */
  async caughtUp(): Promise<void> {
    const marks = new Map(
      this.drains.map((drain) => [drain, drain.total + drain.source.notifications.waiting()]),
    );
    await new Promise<void>((resolve) => {
      this.waiters.push({ marks, resolve });
      this.releaseWaiters();
    });
  }

  metrics(): DispatcherMetrics {
    const { latency: histogram, ...counts } = this.counts;
    const samples = histogram.count;
    const [p50, p90, p99, p999] = [50, 90, 99, 99.9].map((rank) =>
      samples > 0 ? Math.min(histogram.percentile(rank), histogram.max) : 0,
    );
    const { dropped, cycles, idleCycles } = this;
    return {
      ...counts,
      dropped,
      cycles,
      idleCycles,
      latency: { samples, p50, p90, p99, p999, max: histogram.max },
    };
  }

  private cycle(): boolean {
    const { drains } = this;
    const { maxDrainPerCycle } = this.settings;
    let budget = maxDrainPerCycle;
    // Starting one further on each time keeps a busy ring from using up every cycle.
    if (++this.first >= drains.length) this.first = 0;
    for (let n = 0, at = this.first; n < drains.length && budget > 0; n++) {
      budget -= drains[at].pop(budget);
      if (++at === drains.length) at = 0;
    }
    this.cycles++;
    if (budget === maxDrainPerCycle) this.idleCycles++;
    return budget < maxDrainPerCycle;
  }

  private readonly turn = (): void => {
    const deadline = performance.now() + SLICE;
    const { strategy, settings } = this;
    const polls = strategy === 'spin' ? SPIN_POLLS : strategy === 'adaptive' ? settings.spinIterations : 0;
    for (let idle = 0; this.drains.length > 0;) {
      const { drained } = this.counts;
      if (this.cycle()) {
        idle = 0;
        const pending = this.deliver();
        this.lastWork = performance.now();
        if (this.releaseWaiters() || pending || this.lastWork > deadline) return this.requestTurn();
        const found = this.counts.drained - drained;
        if (found >= STREAM_REFS && found < BATCH_REFS) while (performance.now() < this.lastWork + LINGER);
      } else if (++idle > polls) {
        idle = 0;
        const now = performance.now();
        if (strategy === 'spin' && now < deadline) continue;
        const yields =
          strategy === 'spin' || (strategy === 'adaptive' && now - this.lastWork < settings.idleTime);
        if (yields || !this.context.runInAsyncScope(this.park)) this.requestTurn();
        return;
      }
    }
  };

  private readonly park = (): boolean =>
    this.drains.every(({ source }) => source.notifications.park(this.wake));

  private readonly wake = (): void => {
    if (!this.turnRequested) this.turn();
  };

  private readonly takeTurn = (): void => {
    this.turnRequested = false;
    this.turn();
  };

  private requestTurn(): void {
    if (this.turnRequested) return;
    this.turnRequested = true;
    this.context.runInAsyncScope(setImmediate, undefined, this.takeTurn);
  }

  private releaseWaiters(): boolean {
    const count = this.waiters.length;
    if (count === 0) return false;
    this.waiters = this.waiters.filter(({ marks, resolve }) => {
      const behind = this.drains.some((drain) => drain.total < (marks.get(drain) ?? 0));
      if (!behind) resolve();
      return behind;
    });
    return this.waiters.length < count;
  }
}
