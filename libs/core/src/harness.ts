import { performance } from 'node:perf_hooks';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { duration, RingsideError } from '../../data/src/index.js';
import type { Clock, Registry, Subscriber } from '../../delivery/src/index.js';
import { Runner } from './connectors/runner.js';
import type { SourceEntry } from './source-entry.js';

/** How long, in real milliseconds, advancing the clock waits for a call. One that takes longer may be meant to hang. */
const PATIENCE = 250;

interface Timer {
  readonly at: number;
  readonly callback: () => void;
}

/** Stands in for a connector, and keeps the messages that the app sends it. */
export class StandIn extends Runner {
  readonly messages: unknown[] = [];
  private finish?: () => void;

  protected run(): Promise<void> {
    this.lifecycle.moveTo('running');
    return new Promise((resolve) => (this.finish = resolve));
  }

  protected abort(): void {
    this.finish?.();
  }

  protected kill(finished: Promise<void>): Promise<void> {
    return finished;
  }

  send(message: unknown): void {
    this.messages.push(message);
  }

  protected processed(): void {}
}

/** What makes an engine one for a user's tests: a clock that stands still, and a memory for failures. */
export class Harness implements Clock {
  readonly manual = true;
  private readonly standIns: StandIn[] = [];
  private time = Date.now();
  private readonly timers = new Set<Timer>();
  private failures: Error[] = [];
  private failureCount = 0;
  private advancing: Promise<unknown> = Promise.resolve();

  now(): number {
    return this.time;
  }

  after(ms: number, callback: () => void): () => void {
    const timer = { at: this.time + ms, callback };
    this.timers.add(timer);
    return () => void this.timers.delete(timer);
  }

  readonly onFailure = (error: Error): void => {
    if (this.failureCount++ < 100) this.failures.push(error);
  };

  /** Throws what callbacks have thrown since the last time. */
  throwFailures(): void {
    const { failures, failureCount } = this;
    [this.failures, this.failureCount] = [[], 0];
    if (failureCount === 1) throw failures[0];
    if (failureCount > 1)
      throw new AggregateError(failures, `${failureCount} calls failed. The first: ${failures[0].message}`);
  }

  standIn(standIn: StandIn): StandIn {
    this.standIns.push(standIn);
    return standIn;
  }

  messagesTo(source: SourceEntry): unknown[] {
    return this.standIns
      .filter(({ sources }) => sources.includes(source))
      .flatMap(({ messages }) => messages);
  }

  /** Fires the timers that come due, in order, and lets delivery come to rest before and after each. */
  advance(by: unknown, registry: Registry): Promise<void> {
    const advanced = this.advancing.then(async () => {
      const ms = duration(by, (reason) => {
        throw new RingsideError('INVALID_OPTION', `clock.advance(): the time ${reason}`);
      });
      const end = this.time + ms;
      const waits = new Map<Subscriber, { readonly progress: number; readonly until: number }>();
      for (;;) {
        await cameToRest(registry, waits);
        let next: Timer | undefined;
        for (const timer of this.timers)
          if (timer.at <= end && timer.at < (next?.at ?? Infinity)) next = timer;
        this.time = next?.at ?? end;
        if (!next) return;
        this.timers.delete(next);
        next.callback();
      }
    });
    this.advancing = advanced.catch(() => undefined);
    return advanced;
  }
}

async function cameToRest(
  registry: Registry,
  waits: Map<Subscriber, { readonly progress: number; readonly until: number }>,
): Promise<void> {
  const isWorthWaitingFor = (subscriber: Subscriber): boolean => {
    const { progress } = subscriber;
    if (waits.get(subscriber)?.progress !== progress)
      waits.set(subscriber, { progress, until: performance.now() + PATIENCE });
    return performance.now() < (waits.get(subscriber)?.until ?? 0);
  };
  do await nextTurn();
  while (
    !registry.scheduler.idle ||
    registry
      .list()
      .filter(({ calling }) => calling)
      .some(isWorthWaitingFor)
  );
}
