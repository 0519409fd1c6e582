import { parentPort, type MessagePort } from 'node:worker_threads';
import { BARE, CAPACITY, ring, type DrainRequest } from '../ring.js';

function drainBare(buffer: SharedArrayBuffer, count: number): number {
  const words = new Int32Array(buffer);
  let sum = 0;
  for (let tail = 0; tail < count;) {
    const head = Atomics.load(words, BARE.head);
    if (head === tail) continue;
    for (; tail < head; tail++) sum += words[BARE.items + (tail & (CAPACITY - 1))];
    Atomics.store(words, BARE.tail, tail);
  }
  return sum;
}

function drainRefs(buffer: SharedArrayBuffer, count: number): number {
  const reader = new ring.NotificationReader(buffer);
  const { Rows } = ring.Ref;
  let sum = 0;
  for (let left = count; left > 0;) {
    const waiting = reader.waiting();
    if (waiting === 0) continue;
    for (let n = 0; n < waiting; n++) sum += reader.words[reader.ref(n) + Rows];
    reader.advance(waiting);
    left -= waiting;
  }
  return sum;
}

const port = parentPort as MessagePort;
port.on('message', ({ buffer, bare, count }: DrainRequest) =>
  port.postMessage((bare ? drainBare : drainRefs)(buffer, count)),
);
