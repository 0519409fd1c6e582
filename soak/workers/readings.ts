import { setTimeout as sleep } from 'node:timers/promises';
import type { WorkerModule } from 'nestjs-ringside/worker';
import type { readings } from '../topics.js';
import { EVENTS_PER_STEP, Workload } from '../workload.js';
import { announce, Dial, type WorkerData } from './dials.js';

/** Writes one row at a time, with no offsets. */
const feed: WorkerModule<typeof readings, WorkerData> = async (source, { data: { plan, dials }, signal }) => {
  const workload = new Workload(plan);
  announce(dials);
  while (Atomics.load(dials, Dial.resumeAfter) < 0 && !signal.aborted) await sleep(5);
  for (let done = Atomics.load(dials, Dial.resumeAfter); !signal.aborted;) {
    if (done >= Atomics.load(dials, Dial.goal) * EVENTS_PER_STEP) {
      await sleep(5);
      continue;
    }
    const row = workload.event(++done);
    if (!source.tryPush(row)) await source.push(row);
    Atomics.store(dials, Dial.written, done);
  }
};
export default feed;
