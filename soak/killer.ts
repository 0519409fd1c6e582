import { setImmediate as turn } from 'node:timers/promises';
import type { Worker } from 'node:worker_threads';
import type { Ledger } from './checks/ledger.js';
import type { CheckedLog } from './checks/log.js';
import type { Random } from './random.js';
import { untilNone } from './waiting.js';
import { Dial, type WorkerData } from './workers/dials.js';

/** A view is given up at its fifth death in a minute. */
const VIEW_KILL_SPACING = 20_000;

/** Terminates this process's worker threads behind Ringside's back. Make it before the app, so that it sees them start. */
export class Killer {
  /** Keeps the oldest view thread alive. Killing a thread frees its heap, which would hide a slow leak there. */
  sparesOne = false;
  private readonly threads = new Set<Worker>();
  private lastViewKill = -Infinity;

  constructor(
    private readonly sources: Readonly<Record<string, WorkerData>>,
    private readonly log: CheckedLog,
    private readonly ledger: Ledger,
  ) {
    process.on('worker', (worker) => {
      this.threads.add(worker);
      worker.once('exit', () => this.threads.delete(worker));
    });
  }

  async untilSourcesRun(): Promise<void> {
    await untilNone(() =>
      Object.keys(this.sources).map((name) => !this.workerOf(name) && `The worker of ${name} is not running`),
    );
  }

  /** Resolves once its successor runs, with how far its writes had been acknowledged. */
  async killSource(name: string): Promise<number> {
    const { dials } = this.sources[name];
    // The best moment is just after a write, when the next is likely to be under way.
    const before = Atomics.load(dials, Dial.written);
    for (const end = Date.now() + 50; Atomics.load(dials, Dial.written) === before && Date.now() < end;)
      await turn();
    Atomics.store(dials, Dial.resumeAfter, -1);
    this.log.expect(new RegExp(`"${name}".* exited`, 's'));
    await this.workerOf(name)!.terminate();
    const acknowledged = Atomics.load(dials, Dial.written);
    this.ledger.count('source workers killed');
    await this.untilSourcesRun();
    return acknowledged;
  }

  /** Does nothing if the last was too recent. */
  async killViewThread(random: Random): Promise<void> {
    if (Date.now() - this.lastViewKill < VIEW_KILL_SPACING) return;
    this.lastViewKill = Date.now();
    const sources = Object.keys(this.sources).map((name) => this.workerOf(name));
    this.log.expect(/^View worker \d+ exited .* Rebuilding/);
    const threads = [...this.threads].filter((worker) => !sources.includes(worker));
    await random.pick(this.sparesOne && threads.length > 1 ? threads.slice(1) : threads).terminate();
    this.ledger.count('view threads killed');
  }

  private workerOf(source: string): Worker | undefined {
    const id = Atomics.load(this.sources[source].dials, Dial.thread);
    return [...this.threads].find(({ threadId }) => threadId === id);
  }
}
