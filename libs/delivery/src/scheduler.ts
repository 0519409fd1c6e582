import { AsyncResource } from 'node:async_hooks';
import { performance } from 'node:perf_hooks';
import { setImmediate } from 'node:timers';
import { SYSTEM_CLOCK, type Clock } from './clock.js';

export interface Task {
  /** Owned by the scheduler. */
  queued: boolean;
  run(): void;
}

/** How long our work may keep the event loop, in milliseconds. */
const SLICE = 1;
const MAX_STRIDE = 256;

/** Runs delivery outside of writes, in turn, and gives the event loop back every millisecond. */
export class Scheduler {
  private queue: (Task | undefined)[] = [];
  private next = 0;
  private turnRequested = false;
  private turn?: { promise: Promise<void>; resolve: () => void };
  /** When the current slice ends, or 0 if none has begun. */
  private deadline = 0;
  private lastCheck = 0;
  private time = 0;
  private timeReads = 0;
  private awaitsMicrotasks = false;
  private readonly pace = new Pace(this);
  /** Tasks run in the async context of our construction, so they do not inherit a writer's AsyncLocalStorage. */
  private readonly context = new AsyncResource('Ringside');

  constructor(readonly clock: Clock = SYSTEM_CLOCK) {}

  get idle(): boolean {
    return this.next === this.queue.length;
  }

  /** Runs `work` after the tasks that are waiting now. */
  defer(work: () => void): void {
    this.schedule({ queued: false, run: work });
  }

  /** Resolves after the tasks that are waiting now. */
  flushed(): Promise<void> {
    return new Promise((resolve) => this.defer(() => (this.expectMicrotasks(), resolve())));
  }

  /** Runs a user's code from within a write, without the writer's AsyncLocalStorage. */
  detached(work: () => void): void {
    this.context.runInAsyncScope(work);
  }

  schedule(task: Task): void {
    if (task.queued) return;
    task.queued = true;
    this.queue.push(task);
    this.requestTurn();
  }

  /** Runs tasks until none is left or the slice ends. Answers whether work now waits on the event loop. */
  runReady(): boolean {
    const { queue } = this;
    this.awaitsMicrotasks = false;
    while (this.next < queue.length) {
      const task = queue[this.next] as Task;
      queue[this.next++] = undefined;
      task.queued = false;
      task.run();
      if (this.pace.spend() || this.overdue) break;
    }
    // Shortening an array makes V8 drop and regrow its storage, so the front is cut off only now and then.
    if (this.next >= 1024) {
      this.queue = queue.slice(this.next);
      this.next = 0;
    }
    return this.awaitsMicrotasks || this.next < this.queue.length;
  }

  /** A task says that it settled or awaits a promise, which a spinning caller of `runReady` would hold up. */
  expectMicrotasks(): void {
    this.awaitsMicrotasks = true;
  }

  /** Resolves on the event loop's next turn. */
  nextTurn(): Promise<void> {
    if (!this.turn) {
      let resolve!: () => void;
      this.turn = { promise: new Promise<void>((done) => (resolve = done)), resolve };
      this.requestTurn();
    }
    return this.turn.promise;
  }

  /** Epoch milliseconds. The clock costs as much as a write, so in a burst it is read for every 64th. */
  now(): number {
    const reads = this.timeReads++;
    if (reads < 16 || this.clock.manual || (reads & 63) === 0) {
      this.time = this.clock.now();
      this.requestTurn();
    }
    return this.time;
  }

  /** Reads the clock, and gives the time since anyone last did. */
  check(): number {
    const now = performance.now();
    const elapsed = now - this.lastCheck;
    this.lastCheck = now;
    if (this.deadline === 0) {
      this.deadline = now + SLICE;
      this.requestTurn();
    }
    return elapsed;
  }

  /** Reads the clock, and answers whether the slice is over. */
  isOverdue(): boolean {
    this.check();
    return this.overdue;
  }

  /** As of the last reading. */
  get overdue(): boolean {
    return this.deadline !== 0 && this.lastCheck > this.deadline;
  }

  private requestTurn(): void {
    if (this.turnRequested) return;
    this.turnRequested = true;
    this.context.runInAsyncScope(setImmediate, undefined, this.takeTurn);
  }

  private readonly takeTurn = (): void => {
    this.turnRequested = false;
    this.timeReads = 0;
    this.deadline = 0;
    try {
      if (this.next < this.queue.length) {
        this.check();
        this.runReady();
      }
    } finally {
      // Writers that waited for this turn get a slice of their own.
      this.deadline = 0;
      this.turn?.resolve();
      this.turn = undefined;
      if (this.next < this.queue.length) this.requestTurn();
    }
  };
}

/** Tells one loop when to give way. It reads the clock at every step of slow work, and rarely during fast work. */
export class Pace {
  /** Steps until the clock is next read. */
  left = 1;
  private stride = 1;

  constructor(private readonly scheduler: Scheduler) {}

  /** Makes it read the clock at every step again. */
  reset(): void {
    this.left = this.stride = 1;
  }

  /** Whether its steps have lately been quick. */
  get brisk(): boolean {
    return this.stride >= 16;
  }

  /** Answers whether the slice is over. */
  spend(steps = 1): boolean {
    return (this.left -= steps) <= 0 && this.check();
  }

  private check(): boolean {
    const elapsed = this.scheduler.check();
    if (elapsed < SLICE / 8) this.stride = Math.min(this.stride * 2, MAX_STRIDE);
    else this.stride = Math.max(1, Math.floor((this.stride * SLICE) / 8 / elapsed));
    this.left = this.stride;
    return this.scheduler.overdue;
  }
}
