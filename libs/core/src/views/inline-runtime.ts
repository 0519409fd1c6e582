import type { Scheduler, Task } from '../../../delivery/src/index.js';
import type { Journal } from './journal.js';
import type { Runtime, StationPlan, Wiring } from './runtime.js';
import type { Stepper } from './stepper.js';
import { ViewHost } from './view-host.js';

/** With no thread between there is no ring: views read the sources' logs, and write to their own. */
class InlineWiring implements Wiring, Task {
  queued = false;
  private readonly stepper: Stepper;
  private readonly unwatch: readonly (() => void)[];

  constructor(
    private readonly journal: Journal,
    { setup, results }: StationPlan,
    host: ViewHost,
    private readonly scheduler: Scheduler,
  ) {
    const { views } = results;
    this.stepper = host.open(setup, {
      hasRoom: (view) => views[view].topic.feed.hasRoom(),
      write: ({ parts, silent }, passage) =>
        results.write(
          { parts: parts.map((part) => ({ ...part, topic: views[part.topic] })), silent },
          passage,
        ),
      report: (report) => results.report(report),
    });
    this.unwatch = views.map(({ topic }) => topic.feed.watch(() => this.stepper.idle || this.wake()));
    this.wake();
  }

  wake(): void {
    this.scheduler.schedule(this);
  }

  run(): void {
    const { stepper, journal, scheduler } = this;
    for (let parcel; (parcel = journal.take());) stepper.offer(parcel);
    stepper.run(() => scheduler.isOverdue());
    stepper.report();
    if (!stepper.idle && !stepper.blocked) this.wake();
  }

  force(upTo: number): void {
    this.stepper.forcedTo = Math.max(this.stepper.forcedTo, upTo);
    this.wake();
  }

  close(): Promise<void> {
    for (const unwatch of this.unwatch) unwatch();
    return Promise.resolve();
  }
}

/** Runs views on the app's own thread, in turns of a millisecond. One commit is never split. */
export class InlineRuntime implements Runtime {
  readonly threads = [0];
  private readonly host = new ViewHost();

  constructor(private readonly scheduler: Scheduler) {}

  wire(journal: Journal, _topics: unknown, [station]: readonly StationPlan[]): Wiring {
    return new InlineWiring(journal, station, this.host, this.scheduler);
  }

  save(_thread: number, views: readonly number[]): Promise<readonly Uint8Array[]> {
    return Promise.resolve(this.host.save(views));
  }

  forget(_thread: number, views: readonly number[]): void {
    this.host.forget(views);
  }

  keepOnly(): Promise<void> {
    return Promise.resolve();
  }
}
