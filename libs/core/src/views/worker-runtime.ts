import type { Scheduler } from '../../../delivery/src/index.js';
import type { Dispatcher, DispatcherSettings } from '../../../threads/src/index.js';
import type { Journal } from './journal.js';
import { RingPool } from './ring-pool.js';
import { RingWiring } from './ring-wiring.js';
import type { Runtime, StationPlan, WiredTopic, Wiring } from './runtime.js';
import { ViewThread } from './view-thread.js';

export interface WorkerRuntimeSetup {
  readonly workers: number;
  /** The worker's file. */
  readonly entry: string;
  readonly scheduler: Scheduler;
  readonly dispatcher: Dispatcher;
  readonly dispatcherSettings: DispatcherSettings;
}

/** Runs views on a pool of worker threads. */
export class WorkerRuntime implements Runtime {
  readonly threads: readonly number[];
  private readonly running = new Map<number, ViewThread>();
  private readonly pool: RingPool;
  private lastStation = 0;

  constructor(
    private readonly setup: WorkerRuntimeSetup,
    private readonly onDeath: (thread: number, cause: Error) => void,
  ) {
    this.threads = Array.from({ length: setup.workers }, (_, n) => n + 1);
    this.pool = new RingPool(setup.workers);
  }

  wire(journal: Journal, topics: readonly WiredTopic[], stations: readonly StationPlan[]): Wiring {
    const placed = stations.map((plan) => ({
      ...plan,
      id: ++this.lastStation,
      worker: this.worker(plan.thread),
    }));
    return new RingWiring(journal, topics, placed, { ...this.setup, pool: this.pool });
  }

  async save(thread: number, views: readonly number[]): Promise<readonly Uint8Array[]> {
    return (await this.running.get(thread)?.ask({ type: 'save', views })) ?? [];
  }

  forget(thread: number, views: readonly number[]): void {
    this.running.get(thread)?.post({ type: 'forget', views });
  }

  async keepOnly(threads: ReadonlySet<number | undefined>): Promise<void> {
    this.pool.trim();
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
