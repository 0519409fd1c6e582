import { performance } from 'node:perf_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import { RingsideError, toError } from '../../../data/src/index.js';
import type { Logger, Scheduler } from '../../../delivery/src/index.js';
import type { Catalog } from '../catalog.js';
import type { Entry } from '../entry.js';
import type { LocalSequencer } from '../write/local.js';
import { Circuit } from './circuit.js';
import type { StationSetup } from './protocol.js';
import type { Runtime } from './runtime.js';
import { circuitsOf, graphsOf, threadFor } from './topology.js';
import { ViewEntry } from './view-entry.js';
import type { Views } from './views.js';

/** A view whose thread dies so often within so long may be the cause, and is not started again. */
const MAX_DEATHS = 5;
const DEATH_MEMORY = 60_000;
/** The first rebuild is at once. The wait before the second doubles with each that follows. */
const REBUILD_BACKOFF = 250;

type Placed = Map<ViewEntry, StationSetup['views'][number]>;

/** Keeps what runs in line with the catalog's views, one change at a time. */
export class Deployer implements Views {
  private chosen: Runtime | undefined;
  private circuits: readonly Circuit[] = [];
  private retiring: readonly Circuit[] = [];
  private deploying: Promise<void> | undefined;
  private outdated = false;
  private relocating = false;
  private closed = false;
  /** No deployment begins before this time, so whoever awaits one awaits the rebuild too. */
  private rebuildAt = 0;
  private readonly closing = new AbortController();
  /** Circuits keep it. Made within a deployment, it would keep that one's circuits and views, and so all earlier ones. */
  private readonly redeploy = (): void => void this.deploy();

  constructor(
    private readonly catalog: Catalog,
    private readonly scheduler: Scheduler,
    private readonly sequencer: LocalSequencer,
    private readonly logger: Logger,
    private readonly createRuntime: (onDeath: (thread: number, cause: Error) => void) => Runtime,
  ) {}

  /** Chosen on first use: an app without views need not have a worker file. */
  get runtime(): Runtime {
    return (this.chosen ??= this.createRuntime((thread, cause) => this.mourn(thread, cause)));
  }

  get threads(): readonly number[] {
    return this.runtime.threads;
  }

  get idle(): boolean {
    return !this.deploying && this.circuits.every(({ idle }) => idle);
  }

  lagOf(view: ViewEntry): number {
    return [...this.retiring, ...this.circuits].reduce(
      (sum, { views, lag }) => sum + (views.includes(view) ? lag : 0),
      0,
    );
  }

  deploy(): Promise<void> {
    if (this.catalog.views.length + this.circuits.length === 0) return this.deploying ?? Promise.resolve();
    this.outdated = true;
    this.deploying ??= new Promise((resolve) => this.scheduler.defer(() => resolve(this.deployAll())));
    return this.deploying;
  }

  async flushTo(topics: readonly Entry[]): Promise<void> {
    const circuits = this.circuits.filter(({ views }) => views.some((view) => topics.includes(view)));
    for (const circuit of circuits) circuit.hurry();
    await Promise.all(circuits.map((circuit) => circuit.caughtUp()));
  }

  /** Forces on every view the move that joining two graphs makes of some, so that tests can try it with any query. */
  relocate(): Promise<void> {
    this.relocating = true;
    return this.deploy();
  }

  async caughtUp(ifFull: 'wait' | 'time out' | 'hurry' = 'wait'): Promise<void> {
    if (
      !this.deploying &&
      !this.closed &&
      this.catalog.views.some(({ stale, lifecycle }) => stale && !lifecycle.ended)
    )
      void this.deploy();
    if (this.deploying) await this.deploying;
    if (ifFull === 'hurry') for (const circuit of this.circuits) circuit.hurry();
    await Promise.all(
      this.circuits.map((circuit) =>
        ifFull === 'time out' && !circuit.idle ? inTime(circuit) : circuit.caughtUp(),
      ),
    );
    // A view that lost those changes is being rebuilt from tables that have them.
    if (this.deploying) await this.deploying;
  }

  async close(): Promise<void> {
    this.closed = true;
    this.closing.abort();
    for (const view of this.catalog.views) {
      const lag = this.lagOf(view);
      if (lag > 0)
        this.logger.error(
          `View "${view.name}": ${lag} changes of its sources were unprocessed when the app closed.`,
        );
      view.lifecycle.moveTo('stopped');
    }
    for (const circuit of this.circuits) circuit.stopRecording();
    await this.chosen?.keepOnly(new Set());
  }

  private async deployAll(): Promise<void> {
    try {
      while (this.outdated && !this.closed) {
        const wait = this.rebuildAt - performance.now();
        if (wait > 0) {
          await sleep(wait, undefined, { signal: this.closing.signal }).catch(() => undefined);
          continue;
        }
        this.outdated = false;
        await this.deployOnce();
      }
    } finally {
      this.deploying = undefined;
    }
  }

  private async deployOnce(): Promise<void> {
    const { scheduler, sequencer, relocating } = this;
    this.relocating = false;
    const wanted = circuitsOf(this.catalog.views.filter(({ lifecycle }) => !lifecycle.ended));
    const stays = (circuit: Circuit, views: readonly ViewEntry[]): boolean =>
      !relocating &&
      circuit.views.length === views.length &&
      views.every((view, n) => view === circuit.views[n] && !view.stale);
    const kept = this.circuits.filter((circuit) => wanted.some((views) => stays(circuit, views)));
    const services = { scheduler, sequencer, redeploy: this.redeploy };

    // No write can come between the end of the old journals and the start of the new.
    const retiring = (this.retiring = this.circuits.filter((circuit) => !kept.includes(circuit)));
    for (const circuit of retiring) circuit.stopRecording();
    const created = wanted
      .filter(([first]) => !kept.some(({ views }) => views[0] === first))
      .map((views) => new Circuit(views, services));
    for (const source of created.flatMap(({ sources }) => sources)) source.followed = true;
    this.circuits = [...kept, ...created];

    await Promise.all(retiring.map((circuit) => circuit.retire()));
    this.retiring = [];
    const fresh = created.flatMap((circuit) => circuit.fresh);
    for (const view of retiring.flatMap(({ views }) => views))
      if (view.dropped || view.lifecycle.ended || fresh.includes(view)) this.evict(view);
    const graphs = created.flatMap(({ views }) => graphsOf(views));
    const placed: Placed = new Map();
    for (const graph of graphs) await this.place(graph, fresh, relocating, placed);
    for (const graph of graphs) this.confirm(graph, placed);
    await Promise.all(created.map((circuit) => this.open(circuit, placed)));
    await this.chosen?.keepOnly(
      new Set(this.circuits.flatMap(({ views }) => views.map(({ thread }) => thread))),
    );
  }

  /** Gives a graph one thread, and takes the state of those of its views that are elsewhere. */
  private async place(
    graph: readonly ViewEntry[],
    fresh: readonly ViewEntry[],
    relocating: boolean,
    placed: Placed,
  ): Promise<void> {
    const { threads } = this.runtime;
    const best = threadFor(graph, this.catalog.views, threads);
    const thread = relocating ? threads[(threads.indexOf(best) + 1) % threads.length] : best;
    for (const view of graph) {
      const { id, spec } = view;
      if (fresh.includes(view)) placed.set(view, { id, spec });
      else if (view.thread === thread && !relocating) placed.set(view, { id });
      else if (view.thread !== undefined) {
        const from = view.thread;
        placed.set(view, { id, spec, saved: (await this.runtime.save(from, [id]))[0] });
        this.runtime.forget(from, [id]);
      }
      view.thread = thread;
    }
  }

  /** A thread may have died, or a view stopped, since the circuit was made. The deployment that follows sees to those. */
  private confirm(graph: readonly ViewEntry[], placed: Placed): void {
    const lost = graph.some(({ stale }) => stale);
    for (const view of graph) {
      if (!lost && !view.lifecycle.ended) continue;
      view.stale = true;
      view.outOfDate = view.started;
      placed.delete(view);
      this.evict(view);
    }
  }

  private async open(circuit: Circuit, placed: Placed): Promise<void> {
    try {
      await circuit.open(this.runtime, placed);
    } catch (thrown) {
      for (const view of circuit.views) view.stop(toError(thrown));
      await circuit.open(this.runtime, new Map());
    }
  }

  private evict(view: ViewEntry): void {
    if (view.thread !== undefined) this.runtime.forget(view.thread, [view.id]);
    view.thread = undefined;
    view.gauges.reset();
  }

  private mourn(thread: number, cause: Error): void {
    const running = new Set([...this.retiring, ...this.circuits].flatMap((circuit) => circuit.views));
    const views = [...running].filter((view) => view.thread === thread && !view.lifecycle.ended);
    const now = performance.now();
    const names = views.map(({ name }) => `"${name}"`).join(', ');
    this.logger.error(`${cause.message} Rebuilding ${names} from the tables.`, (cause.cause as Error).stack);
    for (const view of views) {
      view.thread = undefined;
      view.stale = true;
      view.outOfDate = view.started;
      view.deaths = [...view.deaths.filter((time) => now - time < DEATH_MEMORY), now];
      if (view.deaths.length >= MAX_DEATHS) view.stop(cause);
    }
    for (const source of this.catalog.sources) {
      const readers = [...source.readers].filter((reader) => reader instanceof ViewEntry);
      if (readers.every(({ stale, started }) => stale && !started)) source.followed = false;
    }
    const deaths = Math.max(0, ...views.map((view) => (view.lifecycle.ended ? 0 : view.deaths.length)));
    if (deaths >= 2) this.rebuildAt = Math.max(this.rebuildAt, now + REBUILD_BACKOFF * 2 ** (deaths - 2));
    void this.deploy();
  }
}

function inTime(circuit: Circuit): Promise<void> {
  const start = performance.now();
  const timeout = Math.min(...circuit.views.map(({ settings }) => settings.slowSubscriberTimeout));
  let timer: NodeJS.Timeout | undefined;
  const stalled = new Promise<never>((_, reject) => {
    timer = setInterval(() => {
      const stall = circuit.stall();
      if (!stall || performance.now() - Math.max(stall.since, start) < timeout) return;
      const [subscriber, topic] = [stall.cursor.reader.name, stall.cursor.feed.changes.topic];
      const message = `settled(): subscriber "${subscriber}" of "${topic}" made no progress for ${timeout} ms.`;
      reject(new RingsideError('SLOW_SUBSCRIBER', message, { source: topic, subscriber }));
    }, timeout / 16);
  });
  return Promise.race([circuit.caughtUp(), stalled]).finally(() => clearInterval(timer));
}
