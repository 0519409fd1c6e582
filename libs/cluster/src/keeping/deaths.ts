import { RingsideError } from '../../../data/src/index.js';

const MAX_DEATHS = 3;

/** A commit that kills the views' thread does so in every replay, and would hold its stream until the writers had to wait. */
export class Deaths {
  /** Once there is one, the views are to stop with it. */
  verdict: RingsideError | undefined = undefined;
  private count = 0;

  note({ message }: Error): void {
    if (++this.count < MAX_DEATHS) return;
    const reason = `Its thread died ${MAX_DEATHS} times at the same point of its stream. ${message}`;
    this.verdict = new RingsideError('WORKER_EXITED', reason);
  }

  /** The views have got further. */
  clear(): void {
    this.count = 0;
    this.verdict = undefined;
  }
}
