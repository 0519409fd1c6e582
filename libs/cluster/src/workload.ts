import { performance } from 'node:perf_hooks';
import type { Job } from './presence.js';

/** Every report carries the load, so one of many jobs is counted afresh only after a millisecond for each so many. */
const JOBS_PER_MS = 10;

/** The jobs that a replica runs, over all spaces. */
export class Workload {
  /** The other replicas' loads are a report old, so it hands over one job at a time. */
  yieldedAt = -Infinity;
  private readonly jobs = new Set<Job>();
  private count = 0;
  private countedAt = -Infinity;

  get names(): string[] {
    return Array.from(this.jobs, ({ name }) => name).sort();
  }

  /** A job may become heavy, or light, while it runs. */
  get load(): number {
    const now = performance.now();
    if (now - this.countedAt < Math.floor(this.jobs.size / JOBS_PER_MS)) return this.count;
    this.countedAt = now;
    this.count = 0;
    for (const { isHeavy } of this.jobs) if (isHeavy) this.count++;
    return this.count;
  }

  add(job: Job): void {
    this.jobs.add(job);
    if (job.isHeavy) this.countedAt = -Infinity;
  }

  delete(job: Job): void {
    this.jobs.delete(job);
    if (job.isHeavy) this.countedAt = -Infinity;
  }
}
