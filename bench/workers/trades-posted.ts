import { parentPort, workerData, type MessagePort } from 'node:worker_threads';
import { trade } from '../trades.js';

const port = parentPort as MessagePort;
const size = workerData as number;

port.on('message', (count: number) => {
  for (let n = 0; n < count; n += size) {
    if (size === 1) port.postMessage(trade(n));
    else {
      const array = [];
      for (let at = n; at < Math.min(count, n + size); at++) array.push(trade(at));
      port.postMessage(array);
    }
  }
});
