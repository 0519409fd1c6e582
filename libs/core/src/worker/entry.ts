import { parentPort, workerData, type MessagePort } from 'node:worker_threads';
import { tagOf } from '../../../data/src/index.js';
import type { WorkerSetup } from './protocol.js';
import { runWorker } from './run.js';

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
runWorker(workerData as WorkerSetup, parentPort as MessagePort).then(
  // Ends this thread only, whatever timers or sockets the module left open.
  () => process.exit(0),
  die,
);
