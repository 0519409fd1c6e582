import { RingsideError } from '../../../data/src/index.js';
import { WorkerHost } from '../../../threads/src/index.js';
import type { FromViewWorker, ToViewWorker, ViewWorkerSetup } from './protocol.js';

/** A worker that runs views, seen from the app. It keeps the process alive only while someone waits for it. */
export class ViewThread {
  /** Resolves when it has gone, with the cause. */
  readonly exited: Promise<Error>;
  /** Called then, after the runtime has heard of it. */
  readonly mourners = new Set<() => void>();
  private readonly host: WorkerHost<ToViewWorker, FromViewWorker>;
  private readonly answers: ((answer: FromViewWorker) => void)[] = [];
  private readonly holders = new Set<object>();
  private gone = false;

  constructor(number: number, entry: string, setup: ViewWorkerSetup, onExit: (cause: Error) => void) {
    this.host = new WorkerHost(`views ${number}`, entry, setup, (answer) => this.answers.shift()?.(answer));
    this.host.keepProcessAlive(false);
    this.exited = this.host.exited.then((thrown) => {
      const silent = thrown instanceof RingsideError && thrown.code === 'WORKER_EXITED';
      const reason = silent ? `exited with code ${thrown.details.exitCode}.` : `died: ${thrown.message}`;
      const cause = new RingsideError(
        'WORKER_EXITED',
        `View worker ${number} ${reason}`,
        {},
        { cause: thrown },
      );
      this.gone = true;
      onExit(cause);
      for (const mourn of this.mourners) mourn();
      for (const answer of this.answers.splice(0)) answer([]);
      return cause;
    });
  }

  post(message: ToViewWorker): void {
    this.host.post(message);
  }

  /** The answer is empty if it dies first. */
  async ask(message: ToViewWorker): Promise<FromViewWorker> {
    if (this.gone) return [];
    this.hold(message, true);
    this.post(message);
    const answer = await new Promise<FromViewWorker>((resolve) => this.answers.push(resolve));
    this.hold(message, false);
    return answer;
  }

  hold(holder: object, holds: boolean): void {
    const { holders } = this;
    const held = holders.size > 0;
    if (holds) holders.add(holder);
    else holders.delete(holder);
    if (held !== holders.size > 0 && !this.gone) this.host.keepProcessAlive(!held);
  }

  async terminate(): Promise<void> {
    this.hold(this, true);
    this.host.terminate();
    await this.exited;
  }
}
