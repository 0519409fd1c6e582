import { setTimeout as sleep } from 'node:timers/promises';
import type { WorkerModule } from 'nestjs-ringside/worker';
import { devices } from '../topics.js';
import { Workload } from '../workload.js';
import { announce, Dial, type WorkerData } from './dials.js';

/** Writes each step as a transaction, and after a death goes on from its offset. */
const feed: WorkerModule<typeof devices, WorkerData> = async (_, context) => {
  const { plan, dials } = context.data;
  const workload = new Workload(plan);
  announce(dials);
  for (let done = Number(context.resumeFrom ?? 0); !context.signal.aborted;) {
    if (done >= Atomics.load(dials, Dial.goal)) {
      await sleep(5);
      continue;
    }
    const { rows, gone } = workload.step(devices.name, ++done);
    await context.transaction((tx) => {
      tx.delete(devices, gone);
      tx.push(devices, rows);
    }, String(done));
    Atomics.store(dials, Dial.written, done);
  }
};
export default feed;
