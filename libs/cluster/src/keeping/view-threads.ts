import type { ClusterHost, Runtime } from '../../../core/src/replicating.js';

/** Spreads the graphs that this replica runs over its threads, and ends the threads that have none. */
export class ViewThreads {
  private chosen: Runtime | undefined = undefined;
  private readonly users = new Map<(cause: Error) => void, number>();
  private lastId = 0;

  constructor(private readonly host: ClusterHost) {}

  get runtime(): Runtime {
    return (this.chosen ??= this.host.createRuntime((thread, cause) => {
      for (const [onDeath, own] of this.users) if (own === thread) onDeath(cause);
    }));
  }

  /** For a view. It is never used again. */
  nextId(): number {
    return ++this.lastId;
  }

  take(onDeath: (cause: Error) => void): number {
    const loadOf = (thread: number): number =>
      [...this.users.values()].filter((own) => own === thread).length;
    const [thread] = this.runtime.threads.toSorted((a, b) => loadOf(a) - loadOf(b));
    this.users.set(onDeath, thread);
    return thread;
  }

  async close(): Promise<void> {
    await this.chosen?.keepOnly(new Set());
  }

  async giveBack(onDeath: (cause: Error) => void): Promise<void> {
    this.users.delete(onDeath);
    await this.chosen?.keepOnly(new Set(this.users.values()));
  }
}
