import { Worker } from 'node:worker_threads';
import { workerFile } from './app.js';

/** The `postMessage` side of a benchmark: `use` gets a function that asks the worker for so many items. */
export async function withPosting<Message, T>(
  name: string,
  workerData: unknown,
  onMessage: (message: Message) => void,
  use: (send: (count: number) => void) => Promise<T>,
): Promise<T> {
  const worker = new Worker(workerFile(name), { workerData }).on('message', onMessage);
  try {
    return await use((count) => worker.postMessage(count));
  } finally {
    await worker.terminate();
  }
}
