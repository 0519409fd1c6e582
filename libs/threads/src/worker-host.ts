import { Worker } from 'node:worker_threads';
import { RingsideError, toError } from '../../data/src/index.js';

/** One worker thread, seen from the app. Its port carries control only: rows go through links. */
export class WorkerHost<Sent, Received> {
  /** Resolves when the thread has gone, with what it threw, or else an error that gives its exit code. */
  readonly exited: Promise<Error>;
  private readonly worker: Worker;

  constructor(name: string, entry: string, workerData: unknown, onMessage: (message: Received) => void) {
    // The worker stays ref'd: it is what keeps the process alive while the dispatcher is parked.
    this.worker = new Worker(entry, { name, workerData }).on('message', onMessage);
    this.exited = new Promise((resolve) => {
      let thrown: Error | undefined;
      this.worker.on('error', (error) => (thrown ??= toError(error)));
      this.worker.once('exit', (exitCode) => {
        const message = `The worker thread exited with code ${exitCode} before its module had finished.`;
        resolve(thrown ?? new RingsideError('WORKER_EXITED', message, { exitCode }));
      });
    });
  }

  post(message: Sent): void {
    this.worker.postMessage(message);
  }

  /** Whether the thread keeps the process alive, as it does at first. */
  keepProcessAlive(keep: boolean): void {
    if (keep) this.worker.ref();
    else this.worker.unref();
  }

  terminate(): void {
    void this.worker.terminate();
  }
}
