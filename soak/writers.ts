import type { Ringside } from 'nestjs-ringside';
import type { Ledger } from './checks/ledger.js';
import { accounts, clicks } from './topics.js';
import { Dial, type WorkerData } from './workers/dials.js';
import { EVENTS_PER_STEP, range, type Workload } from './workload.js';

/** Takes all four sources through the workload's steps: two by writing, and two by raising their workers' goals. */
export class Writers {
  steps = 0;

  constructor(
    private readonly ringside: Ringside,
    private readonly workers: readonly WorkerData[],
    private readonly workload: Workload,
    private readonly ledger: Ledger,
  ) {}

  async step(): Promise<void> {
    const { workload } = this;
    const step = ++this.steps;
    for (const { dials } of this.workers) Atomics.store(dials, Dial.goal, step);

    const table = this.ringside.source(accounts);
    const { rows, gone } = workload.step(accounts.name, step);
    await Promise.all([table.delete(gone), table.push(rows)]);

    const stream = this.ringside.source(clicks);
    const events = range(EVENTS_PER_STEP, (step - 1) * EVENTS_PER_STEP + 1).map((n) => workload.event(n));
    if (step % 2 === 0) return stream.push(events);
    for (const event of events) if (!stream.tryPush(event)) await stream.push(event);
  }

  /** Counts it, if a write of the app's is waiting for room. */
  heldUp(): boolean {
    const held = this.ringside.metrics().topics.some(({ waitingWrites }) => waitingWrites > 0);
    if (held) this.ledger.count('writes held up');
    return held;
  }
}
