import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { afterEach, expect, it } from '@jest/globals';
import { until } from './app.js';

let child;
afterEach(() => void child.kill('SIGKILL'));

function start(file, env = {}, ...args) {
  child = spawn(process.execPath, ['--expose-gc', fileURLToPath(new URL(file, import.meta.url)), ...args], {
    env: { ...process.env, NO_COLOR: '1', ...env },
  });
  const run = { output: '', exited: once(child, 'close') };
  for (const stream of [child.stdout, child.stderr]) stream.on('data', (text) => (run.output += text));
  return run;
}

it('stays up while only a parked dispatcher and a quiet worker remain, and exits by itself after close()', async () => {
  const run = start('./apps/quiet-app.js');
  await until(() => run.output.includes('started'));
  await sleep(500);
  expect(child.exitCode).toBeNull();
  child.kill('SIGTERM');
  expect([await run.exited, run.output]).toEqual([[0, null], 'started\nclosed\n']);
});

it("stays up until a view's thread has finished what was written, and no longer", async () => {
  const run = start('./apps/view-app.js');
  expect([await run.exited, run.output]).toEqual([[0, null], '2\n']);
});

it('reads times the same in any time zone', async () => {
  const run = start('./apps/zoned-app.js', { TZ: 'America/Los_Angeles' });
  await run.exited;
  expect(JSON.parse(run.output)).toEqual({
    offset: 480,
    at: Date.UTC(2024, 2, 10, 2, 30) + 0.01,
    day: Date.UTC(2024, 2, 10),
  });
});

it.each([
  ['a million subscribe-and-cancel cycles', 'churn'],
  ['ten million rows that a filter rejects', 'rejected'],
  ['sixty views that are dropped with their sources and sinks', 'replaced'],
  ['views that are dropped while others of their script run on', 'outlived'],
  ['two million changes for stalled subscribers that do not block', 'stalled'],
])(
  'keeps memory flat through %s',
  async (_, work) => {
    const run = start('./apps/memory-app.js', {}, work);
    expect([await run.exited, run.output]).toEqual([[0, null], expect.stringMatching(/^-?\d+\n$/)]);
    expect(Number(run.output)).toBeLessThan(3 * 2 ** 20);
  },
  180_000,
);
