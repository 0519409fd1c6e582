// Each case of apps/limits-app.js runs in a process of its own, with a cap on each thread's heap. Buffers lie outside
// the heap, so its peak resident memory has a ceiling too. LIMITS=all adds the cases that take gigabytes.
import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { expect, it } from '@jest/globals';

const APP = fileURLToPath(new URL('./apps/limits-app.js', import.meta.url));
const TIMEOUT = 240_000;

/** `heap` and `ceiling` are in MiB. */
async function holds(_, limit, heap, ceiling) {
  const args = [`--max-old-space-size=${heap}`, APP, ...limit.split(' ')];
  const { stdout, stderr } = await promisify(execFile)(process.execPath, args, { timeout: TIMEOUT - 5000 });
  expect([stdout, stderr]).toEqual([expect.stringMatching(/^\d+\n$/), '']);
  expect(Number(stdout)).toBeLessThan(ceiling);
}

it.each([
  ['takes a row of 16 MiB through a worker and a view, and no larger one', 'row', 128, 800],
  ['refuses a commit over 512 MiB without copying it', 'overCommit', 128, 350],
  ['takes 1,600 columns through a worker and a view, and no more', 'columns', 128, 400],
  ['takes 1 MiB of SQL in a view and in a filter, and no more', 'sql', 192, 420],
  ['takes SQL and JSON that nest 500 deep, and no deeper', 'nesting', 128, 450],
  ['takes an HTTP body of 32 MiB, and no more, however it is sent', 'body', 256, 550],
  ['takes a gRPC message of 29 MiB of JSON, if maxMessageBytes allows it', 'grpc', 128, 500],
  ['takes 256 subscribes of 64 KiB on a connection, and no larger or further one', 'socket', 64, 250],
  ['keeps only capacity and maxBytes of a log for a subscriber who has stalled', 'log', 64, 400],
  ['stops a table and a view at maxStateBytes', 'state 16', 128, 400],
  ['merges topics into batches of priorityQueueCapacity', 'merge', 64, 200],
  ['takes 100,000 subscribers, and no more', 'subscribers', 128, 320],
  ['keeps writes that are not awaited in order up to maxBytes, and refuses the rest', 'unawaited', 64, 500],
])('%s', holds, TIMEOUT);

(process.env.LIMITS === 'all' ? it : it.skip).each([
  ['takes a commit of 512 MiB through a worker and a view', 'commit', 128, 3200],
  ['stops a table and a view at the default maxStateBytes', 'state 1024', 2048, 3200],
])('%s', holds, TIMEOUT);
