import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { createServer, type AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Redis } from 'ioredis';

export const HOST = '127.0.0.1';

export interface TemporaryRedis {
  readonly port: number;
  /** The seconds of CPU that it has used, and the bytes that it has sent. */
  usage(): Promise<{ cpu: number; sent: number }>;
  stop(): Promise<void>;
}

export async function startRedis(fsync: boolean): Promise<TemporaryRedis> {
  const probe = createServer().listen(0, HOST);
  await once(probe, 'listening');
  const { port } = probe.address() as AddressInfo;
  await once(probe.close(), 'close');
  const dir = mkdtempSync(join(tmpdir(), 'ringside-bench-'));
  const persistence = fsync ? ['--appendonly', 'yes', '--appendfsync', 'always'] : [];
  const args = ['--port', `${port}`, '--bind', HOST, '--dir', dir, '--save', '', ...persistence];
  const server = spawn(process.env.REDIS_SERVER ?? 'redis-server', args, { stdio: 'ignore' });
  process.once('exit', () => server.kill('SIGKILL'));
  await once(server, 'spawn');
  const client = new Redis(port, HOST, { retryStrategy: () => 20, maxRetriesPerRequest: 500 });
  client.on('error', () => undefined);
  await client.ping();
  return {
    port,
    async usage() {
      const info = await client.info();
      const read = (name: string): number => Number(new RegExp(`^${name}:(.*)`, 'm').exec(info)?.[1]);
      return { cpu: read('used_cpu_sys') + read('used_cpu_user'), sent: read('total_net_output_bytes') };
    },
    async stop() {
      client.disconnect();
      server.kill('SIGKILL');
      await once(server, 'exit');
      rmSync(dir, { recursive: true, force: true });
    },
  };
}
