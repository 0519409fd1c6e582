import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, symlinkSync } from 'node:fs';
import { defer, eventually, expect, folderOf, shell } from '../rig.js';

const RINGSIDE = `"${process.execPath}" node_modules/nestjs-ringside/dist/server/main.js`;
// `check` connects to nothing, so these are only read.
const NOWHERE = '127.0.0.1:1';
const variables = {
  RINGSIDE_TOKEN: 'a'.repeat(32),
  DASHBOARD_TOKEN: 'b'.repeat(32),
  HOOK_SECRET: 'c'.repeat(32),
  DATABASE_URL: `postgres://${NOWHERE}/shop`,
  REDIS_URL: `redis://${NOWHERE}`,
};
const hook = `http://${NOWHERE}`;
const mock = 'sources:\n  - name: orders\n    columns: { id: int }\n    connector:\n      type: mock\n';
const folder = folderOf({
  'whole.yaml': block('management: true', {
    '0.0.0.0': '127.0.0.1',
    'https://billing.example.com/hook': hook,
  }),
  'cluster.yaml': mock + block('cluster:', { 'https://billing.example.com/hook': hook }),
  'config.yaml': `${'\n'.repeat(8)}${mock}      rtae: 5\n`,
});
mkdirSync(`${folder}/node_modules`);
symlinkSync(process.cwd(), `${folder}/node_modules/nestjs-ringside`);

/** Leaves a command running, and keeps what it prints. */
function start(command: string) {
  const env = { ...process.env, HOST: '127.0.0.1', PORT: '0', RINGSIDE_TOKEN: '', no_proxy: '*' };
  const child = spawn('bash', ['-c', `exec ${command}`], {
    cwd: folder,
    env,
    stdio: ['ignore', 'pipe', 'ignore'],
  });
  const exited = once(child, 'exit');
  const running = { output: '', stop: () => (child.kill(), exited) };
  child.stdout.on('data', (text) => (running.output += text));
  defer(running.stop);
  return running;
}

notTried('npm install', 'It needs the registry. The server below loads these packages.');
const server = start(block('ringside serve', { 'npx ringside': RINGSIDE }));
const host = await eventually(() => /127\.0\.0\.1:\d+/.exec(server.output)![0]);
const curl = start(block('curl -N', { 'localhost:3000': host }));
await eventually(() => expect(curl.output).toMatch(/^data: .*"symbol":"(ACME|BOLT|CORK)"/m));
expect(await server.stop()).toEqual([0, null]);

Object.assign(process.env, variables);
const [command, output] = block('ringside check', { '$ npx ringside': RINGSIDE }).split('\n');
await Promise.all([
  expect(shell(`${RINGSIDE} check whole.yaml`, folder)).resolves.toContain('is valid'),
  expect(shell(`${RINGSIDE} check cluster.yaml`, folder)).resolves.toContain('is valid'),
  expect(shell(command, folder)).rejects.toMatchObject({ code: 1, stderr: `${output}\n` }),
]);
