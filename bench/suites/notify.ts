import { once } from 'node:events';
import { performance } from 'node:perf_hooks';
import { GCProfiler, getHeapStatistics } from 'node:v8';
import { Worker } from 'node:worker_threads';
import { workerFile } from '../app.js';
import { BARE, CAPACITY, ring, type DrainRequest } from '../ring.js';
import type { Sample, Suite } from '../suite.js';

const COUNT = 2 ** 24;

interface Writer {
  readonly buffer: SharedArrayBuffer;
  readonly write: (count: number) => void;
}

function bareWriter(): Writer {
  const buffer = new SharedArrayBuffer((BARE.items + CAPACITY) * 4);
  const words = new Int32Array(buffer);
  const write = (count: number): void => {
    for (let head = 0, limit = CAPACITY; head < count;) {
      while (head === limit) limit = Atomics.load(words, BARE.tail) + CAPACITY;
      words[BARE.items + (head & (CAPACITY - 1))] = head & 255;
      Atomics.store(words, BARE.head, ++head);
    }
  };
  return { buffer, write };
}

function pushRefs(writer: InstanceType<typeof ring.NotificationWriter>, count: number): void {
  const slot = new ring.Slot(ring.Slot.allocate(1), 0);
  const notification = new ring.Notification();
  for (let n = 0; n < count; n++) {
    notification.rows = n & 255;
    while (!writer.push(slot, notification));
  }
}

function refWriter(): Writer {
  const buffer = ring.allocateNotificationRing(CAPACITY);
  return { buffer, write: (count) => pushRefs(new ring.NotificationWriter(buffer), count) };
}

/** Bytes that `work` allocated on this thread's heap, collected or not. */
function allocatedBy(work: () => void): number {
  const profiler = new GCProfiler();
  profiler.start();
  const before = getHeapStatistics().used_heap_size;
  work();
  const grown = getHeapStatistics().used_heap_size - before;
  const { statistics } = profiler.stop();
  return statistics.reduce(
    (sum, { beforeGC, afterGC }) =>
      sum + beforeGC.heapStatistics.usedHeapSize - afterGC.heapStatistics.usedHeapSize,
    grown,
  );
}

async function measure(bare: boolean): Promise<Sample> {
  const worker = new Worker(workerFile('drain'));
  let sample = { value: 0, bytesPerPush: 0 };
  for (const count of [COUNT / 8, COUNT / 8, COUNT]) {
    const { buffer, write } = bare ? bareWriter() : refWriter();
    worker.postMessage({ buffer, bare, count } satisfies DrainRequest);
    const start = performance.now();
    const bytes = allocatedBy(() => write(count));
    // To two places, which leaves out the few kilobytes of setting up and of measuring.
    sample = {
      value: ((performance.now() - start) * 1e6) / count,
      bytesPerPush: Math.round((bytes / count) * 100) / 100,
    };
    const [sum] = (await once(worker, 'message')) as [number];
    if (sum !== count * 127.5) throw new Error(`The checksum is ${sum}, not ${count * 127.5}.`);
  }
  await worker.terminate();
  return sample;
}

export default {
  work: 'slot and notification push, another thread draining',
  unit: 'ns a push',
  cases: { 'bare ring': () => measure(true), ringside: () => measure(false) },
  targets: [
    {
      label: 'ringside ÷ bare ring',
      measure: (median) => median('ringside') / median('bare ring'),
      atMost: 2,
    },
    { label: 'bytes allocated a push', measure: (median) => median('ringside', 'bytesPerPush'), atMost: 0 },
  ],
} satisfies Suite;
