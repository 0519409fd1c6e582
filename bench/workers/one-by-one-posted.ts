import { parentPort, workerData, type MessagePort } from 'node:worker_threads';
import { writeOneByOne, type InFlight } from '../in-flight.js';

const port = parentPort as MessagePort;

port.on('message', (count: number) =>
  writeOneByOne(workerData as InFlight, count, (row) => port.postMessage(row)),
);
