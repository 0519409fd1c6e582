import { parentPort, type MessagePort } from 'node:worker_threads';
import { COMMIT_ROWS, fillTicks, ticksIn } from '../ticks.js';

const port = parentPort as MessagePort;

port.on('message', (count: number) => {
  for (let first = 0; first < count; first += COMMIT_ROWS) {
    // One buffer for all four columns: each transfer has a cost of its own.
    const buffer = new ArrayBuffer(COMMIT_ROWS * 32);
    fillTicks(ticksIn(buffer), first);
    port.postMessage(buffer, [buffer]);
  }
});
