import type { Layout } from '../../../data/src/index.js';
import type { Scheduler } from '../../../delivery/src/index.js';
import type { DataRing } from '../../../ring/src/index.js';
import { allocateRing, type Dispatcher, type DispatcherSettings } from '../../../threads/src/index.js';
import type { Entry } from '../entry.js';
import type { Journal } from './journal.js';
import { RingWiring } from './ring-wiring.js';
import type { Runtime, StationPlan, Wiring } from './runtime.js';
import { ViewThread } from './view-thread.js';

export interface WorkerRuntimeSetup {
  readonly workers: number;
  /** The worker's file. */
  readonly entry: string;
  readonly scheduler: Scheduler;
  readonly dispatcher: Dispatcher;
  readonly dispatcherSettings: DispatcherSettings;
}

/** Reports cross in the heap. */
const MIN_HEAP_BYTES = 2 ** 16;

/** Runs views on a pool of worker threads. */
export class WorkerRuntime implements Runtime {
  readonly threads: readonly number[];
  private readonly running = new Map<number, ViewThread>();
  /** Empty rings, by layout. Each new view rewires its circuit, which would otherwise allocate all of them again. */
  private readonly spareRings = new WeakMap<Layout, DataRing[]>();
  private lastStation = 0;

  constructor(
    private readonly setup: WorkerRuntimeSetup,
    private readonly onDeath: (thread: number, cause: Error) => void,
  ) {
    this.threads = Array.from({ length: setup.workers }, (_, n) => n + 1);
  }

  wire(journal: Journal, topics: readonly Entry[], stations: readonly StationPlan[]): Wiring {
    const placed = stations.map((plan) => ({
      ...plan,
      id: ++this.lastStation,
      worker: this.worker(plan.thread),
    }));
    return new RingWiring(journal, topics, placed, {
      scheduler: this.setup.scheduler,
      dispatcher: this.setup.dispatcher,
      borrowRing: (layout, bounds) =>
        this.spareRings.get(layout)?.pop() ??
        allocateRing(layout, bounds, this.threads.length, MIN_HEAP_BYTES),
      returnRing: (layout, ring) =>
        this.spareRings.set(layout, [...(this.spareRings.get(layout) ?? []), ring]),
    });
  }

  async save(thread: number, views: readonly number[]): Promise<readonly unknown[]> {
    return (await this.running.get(thread)?.ask({ type: 'save', views })) ?? [];
  }

  forget(thread: number, views: readonly number[]): void {
    this.running.get(thread)?.post({ type: 'forget', views });
  }

  async keepOnly(threads: ReadonlySet<number | undefined>): Promise<void> {
    const unused = [...this.running].filter(([number]) => !threads.has(number));
    for (const [number] of unused) this.running.delete(number);
    await Promise.all(unused.map(([, worker]) => worker.terminate()));
  }

  private worker(number: number): ViewThread {
    const known = this.running.get(number);
    if (known) return known;
    const { entry, dispatcherSettings } = this.setup;
    // Grouping refs by source would change the order of commits across sources.
    const dispatcher = { ...dispatcherSettings, batchBySource: false };
    const worker = new ViewThread(number, entry, { role: 'views', dispatcher }, (cause) => {
      if (this.running.get(number) !== worker) return;
      this.running.delete(number);
      this.onDeath(number, cause);
    });
    this.running.set(number, worker);
    return worker;
  }
}
