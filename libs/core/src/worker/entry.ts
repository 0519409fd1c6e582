import { parentPort, workerData, type MessagePort } from 'node:worker_threads';
import { tagOf } from '../../../data/src/index.js';
import type { ViewWorkerSetup } from '../views/protocol.js';
import type { WorkerSetup } from './protocol.js';

/** A DOMException, which is what an AbortSignal throws, would reach the app as an empty object. */
function portable(thrown: unknown): unknown {
  if (tagOf(thrown) !== 'DOMException') return thrown;
  const { name, message, code, stack } = thrown as DOMException;
  return Object.assign(new Error(message), { name, code, stack });
}

/** As an uncaught exception it reaches the app with its class, properties and stack, which a message would not keep. */
function die(thrown: unknown): void {
  process.nextTick(() => {
    process.removeAllListeners('uncaughtException');
    throw portable(thrown);
  });
}

process.on('uncaughtException', (thrown) => {
  // The module may have a listener of its own, which keeps the thread alive.
  if (process.listenerCount('uncaughtException') === 1) die(thrown);
});

/** Each role loads only its own code. */
async function run(setup: WorkerSetup | ViewWorkerSetup, port: MessagePort): Promise<void> {
  if (setup.role === 'views') return (await import('./views.js')).runViews(setup, port);
  await (await import('./run.js')).runWorker(setup, port);
  // Ends this thread only, whatever timers or sockets the module left open.
  process.exit(0);
}

run(workerData as WorkerSetup | ViewWorkerSetup, parentPort as MessagePort).catch(die);
