import { spawn, type ChildProcess } from 'node:child_process';
import { randomInt } from 'node:crypto';
import { once } from 'node:events';
import { existsSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe } from '@jest/globals';
import { Redis } from 'ioredis';

const HOST = '127.0.0.1';
const SLOTS = 16_384;
const ADVICE =
  'The Redis tests need Redis 7 or Valkey. Run `apt-get install redis-server`, or set REDIS_SERVER to its path.';

const program =
  process.env.REDIS_SERVER ??
  (process.env.PATH ?? '')
    .split(delimiter)
    .flatMap((folder) => ['redis-server', 'valkey-server'].map((name) => join(folder, name)))
    .find(existsSync);

if (!program) {
  if (process.env.CI === 'true') throw new Error(ADVICE);
  console.warn(`${ADVICE} They are skipped.`);
}

export const describeRedis = program ? describe : describe.skip;

const running = new Set<ChildProcess>();
process.once('exit', () => running.forEach((child) => child.kill('SIGKILL')));

/** Below the ports that the system hands out, so that no connection takes it while its server is down. */
async function freePort(): Promise<number> {
  const port = randomInt(10_000, 32_000);
  const server = createServer().listen(port, HOST);
  try {
    await once(server, 'listening');
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'EADDRINUSE') return freePort();
    throw error;
  }
  await once(server.close(), 'close');
  return port;
}

async function until(what: string, test: () => Promise<boolean>): Promise<void> {
  for (const deadline = Date.now() + 30_000; !(await test()); await sleep(20)) {
    if (Date.now() > deadline) throw new Error(`Gave up waiting until ${what}.`);
  }
}

export interface RedisSettings {
  /** Further arguments, such as `['--maxmemory', '8mb']`. */
  args?: string[];
  /** Whether every write is synced to disk. Otherwise only `SAVE` keeps anything. */
  durable?: boolean;
  /** The lines of its configuration file. */
  config?: string[];
}

/** A temporary server on loopback. */
export class RedisServer {
  readonly url: string;
  /** For the test's own use. Its commands wait while the server is down. */
  readonly client: Redis;
  private child: ChildProcess | undefined;
  private readonly folder = mkdtempSync(join(tmpdir(), 'ringside-redis-'));
  private readonly args: string[];

  constructor(
    readonly port: number,
    { args = [], durable = false, config = [] }: RedisSettings,
  ) {
    const file = join(this.folder, 'redis.conf');
    writeFileSync(file, ['save ""', ...config, ''].slice(args.includes('--sentinel') ? 1 : 0).join('\n'));
    const persistence = durable ? ['--appendonly', 'yes', '--appendfsync', 'always'] : [];
    this.args = [file, '--port', `${port}`, '--bind', HOST, '--dir', this.folder, ...persistence, ...args];
    this.url = `redis://${HOST}:${port}`;
    this.client = new Redis(port, HOST, {
      lazyConnect: true,
      password: args.includes('--requirepass') ? args[args.indexOf('--requirepass') + 1] : undefined,
      retryStrategy: () => 20,
      maxRetriesPerRequest: null,
      disconnectTimeout: 0,
    });
    // A kill ends its connection, which it makes again.
    this.client.on('error', () => undefined);
  }

  /** Starts it, again if it was killed, on the same port and with the same files. */
  async start(): Promise<void> {
    if (!program) throw new Error(ADVICE);
    const child = (this.child = spawn(program, this.args, { stdio: ['ignore', 'pipe', 'pipe'] }));
    running.add(child.once('exit', () => running.delete(child)));
    await new Promise<void>((resolve, reject) => {
      let log = '';
      const hear = (text: Buffer): void => {
        log = (log + text.toString()).slice(-4000);
        if (/ready to accept connections|\+monitor/i.test(log)) resolve();
      };
      child.stdout.on('data', hear);
      child.stderr.on('data', hear);
      child.once('error', reject).once('close', () => reject(new Error(`Redis did not start:\n${log}`)));
    });
    await this.client.ping();
  }

  /** For SIGSTOP and SIGCONT. */
  signal(signal: NodeJS.Signals): void {
    this.child?.kill(signal);
  }

  async kill(): Promise<void> {
    const { child } = this;
    this.child = undefined;
    if (child?.exitCode === null && child.kill('SIGKILL')) await once(child, 'exit');
  }

  /** Ends it for good, and deletes its files. */
  async stop(): Promise<void> {
    this.client.disconnect();
    await this.kill();
    rmSync(this.folder, { recursive: true, force: true, maxRetries: 3 });
  }
}

async function launch(settings: () => RedisSettings | Promise<RedisSettings>): Promise<RedisServer> {
  for (let attempt = 1; ; attempt++) {
    const server = new RedisServer(await freePort(), await settings());
    try {
      await server.start();
      return server;
    } catch (error) {
      await server.stop();
      // Another suite may take a port between our finding it and the server's binding it.
      if (attempt === 3 || !/already in use/.test((error as Error).message)) throw error;
    }
  }
}

export function startRedis(settings: RedisSettings = {}): Promise<RedisServer> {
  return launch(() => settings);
}

const QUICK_SYNC = ['--repl-diskless-sync-delay', '0'];

/** A master, its replica and one Sentinel, which fails over soon after `master.kill()`. */
export async function startSentinel() {
  const name = 'main';
  const args = [...QUICK_SYNC, '--replica-announce-ip', HOST];
  const master = await startRedis({ args });
  const replica = await startRedis({ args: [...args, '--replicaof', HOST, `${master.port}`] });
  await until('the replica has synced', async () =>
    (await replica.client.info('replication')).includes('master_link_status:up'),
  );
  const sentinel = await startRedis({
    args: ['--sentinel'],
    config: [
      `sentinel announce-ip ${HOST}`,
      `sentinel monitor ${name} ${HOST} ${master.port} 1`,
      `sentinel down-after-milliseconds ${name} 1000`,
      `sentinel failover-timeout ${name} 3000`,
    ],
  });
  await until('the Sentinel knows the replica', async () =>
    JSON.stringify(await sentinel.client.call('SENTINEL', 'REPLICAS', name)).includes(
      '"master-link-status","ok"',
    ),
  );
  return {
    options: { sentinel: { name, nodes: [`${HOST}:${sentinel.port}`] } },
    master,
    replica,
    sentinel,
    stop: async () => void (await Promise.all([sentinel, master, replica].map((server) => server.stop()))),
  };
}

/** Three masters that share the slots evenly. `addReplica` gives one of them a replica. */
export async function startRedisCluster() {
  const servers: RedisServer[] = [];
  let meet: (string | number)[] | undefined;
  const addNode = async (): Promise<RedisServer> => {
    let bus = 0;
    const server = await launch(async () => {
      bus = await freePort();
      const flags = { enabled: 'yes', port: bus, 'announce-ip': HOST, 'node-timeout': 2000 };
      const args = Object.entries(flags).flatMap(([name, value]) => [`--cluster-${name}`, `${value}`]);
      return { args: [...args, ...QUICK_SYNC] };
    });
    servers.push(server);
    await server.client.call('CLUSTER', 'SET-CONFIG-EPOCH', servers.length);
    if (meet) await server.client.call('CLUSTER', 'MEET', ...meet);
    meet ??= [HOST, server.port, bus];
    return server;
  };
  const says = async (server: RedisServer, command: string, text: string): Promise<boolean> =>
    String(await server.client.call('CLUSTER', command)).includes(text);

  const masters = [await addNode(), await addNode(), await addNode()];
  for (const [index, { client }] of masters.entries()) {
    const [first, next] = [index, index + 1].map((share) => Math.floor((share * SLOTS) / masters.length));
    await client.call('CLUSTER', 'ADDSLOTSRANGE', first, next - 1);
  }
  for (const server of masters) await until('the Cluster is up', () => says(server, 'INFO', 'state:ok'));
  return {
    options: { nodes: masters.map(({ port }) => `${HOST}:${port}`) },
    masters,
    async addReplica(master: RedisServer): Promise<RedisServer> {
      const id = String(await master.client.call('CLUSTER', 'MYID'));
      const replica = await addNode();
      await until('the replica knows its master', () => says(replica, 'NODES', id));
      await replica.client.call('CLUSTER', 'REPLICATE', id);
      await until('the replica has synced', async () =>
        (await replica.client.info('replication')).includes('master_link_status:up'),
      );
      for (const server of masters) {
        await until('every master knows the replica', () => says(server, 'NODES', `slave ${id}`));
      }
      return replica;
    },
    stop: async () => void (await Promise.all(servers.map((server) => server.stop()))),
  };
}
