import { parentPort, workerData, type MessagePort } from 'node:worker_threads';
import type { WorkerSetup } from './protocol.js';
import { runWorker } from './run.js';

runWorker(workerData as WorkerSetup, parentPort as MessagePort).then(
  // Ends this thread only, whatever timers or sockets the module left open.
  () => process.exit(0),
  // As an uncaught exception it reaches the app with its class, properties and stack, which a message would not keep.
  (error: unknown) => {
    process.removeAllListeners('uncaughtException');
    setImmediate(() => {
      throw error;
    });
  },
);
