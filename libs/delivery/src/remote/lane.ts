import type { Scheduler, Task } from '../scheduler.js';

/**
 * A queue of tasks that takes one place in the scheduler's. A round of sends to thousands of clients is long, and
 * handlers, the router and so writers would otherwise wait for the whole of it.
 */
export class Lane implements Task {
  queued = false;
  private round: (Task | undefined)[] = [];
  private next = 0;
  private later: Task[] = [];

  constructor(private readonly scheduler: Scheduler) {}

  schedule(task: Task): void {
    if (task.queued) return;
    task.queued = true;
    this.later.push(task);
    this.scheduler.schedule(this);
  }

  run(): void {
    if (this.next === this.round.length) [this.round, this.next, this.later] = [this.later, 0, []];
    const { round, scheduler } = this;
    try {
      while (this.next < round.length) {
        const task = round[this.next] as Task;
        round[this.next++] = undefined;
        task.queued = false;
        task.run();
        if (scheduler.isOverdue()) break;
      }
    } finally {
      if (this.next < round.length || this.later.length > 0) scheduler.schedule(this);
    }
  }
}
