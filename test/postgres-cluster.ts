import { execFile, execFileSync, spawn, type ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { chownSync, existsSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { createServer, type AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import pg from 'pg';

const DEBIAN = '/usr/lib/postgresql';

export const ADVICE = 'Run `apt-get install postgresql`, or set POSTGRES_BIN to the folder of initdb.';

/** The folder of Postgres's programs. */
export const programs =
  process.env.POSTGRES_BIN ??
  [
    ...(process.env.PATH ?? '').split(delimiter),
    ...(existsSync(DEBIAN) ? readdirSync(DEBIAN).reverse() : []).map((version) =>
      join(DEBIAN, version, 'bin'),
    ),
  ].find((folder) => ['initdb', 'postgres', 'pgbench'].every((name) => existsSync(join(folder, name))));

export async function freePort(): Promise<number> {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address() as AddressInfo;
  await once(server.close(), 'close');
  return port;
}

/** Postgres refuses to run as root. */
function account(): { uid?: number; gid?: number } {
  if (process.getuid?.() !== 0) return {};
  const id = (flag: string): number => Number(execFileSync('id', [flag, 'nobody'], { encoding: 'utf8' }));
  return { uid: id('-u'), gid: id('-g') };
}

/** A temporary cluster on loopback. Its superuser is `postgres`, and needs no password. */
export class Cluster {
  private server: ChildProcess | undefined;
  private readonly folder = mkdtempSync(join(tmpdir(), 'ringside-postgres-'));
  private readonly runAs = { ...account(), cwd: this.folder };
  private readonly kill = (): void => void this.server?.kill('SIGQUIT');

  private constructor(
    readonly port: number,
    private readonly settings: Record<string, string>,
  ) {}

  static async create(settings: Record<string, string> = {}): Promise<Cluster> {
    if (!programs) throw new Error(`Postgres is not installed. ${ADVICE}`);
    const cluster = new Cluster(await freePort(), settings);
    const { folder, runAs } = cluster;
    if (runAs.uid !== undefined) chownSync(folder, runAs.uid, runAs.gid ?? 0);
    const flags = ['-U', 'postgres', '-A', 'trust', '-E', 'UTF8', '--no-locale', '--no-sync'];
    await promisify(execFile)(cluster.program('initdb'), ['-D', folder, ...flags], runAs);
    process.once('exit', cluster.kill);
    await cluster.start();
    return cluster;
  }

  /** Writes one of the server's own files, which it reads when it next starts. */
  writeFile(name: string, text: string): void {
    const path = join(this.folder, name);
    writeFileSync(path, text, { mode: 0o600 });
    if (this.runAs.uid !== undefined) chownSync(path, this.runAs.uid, this.runAs.gid ?? 0);
  }

  program(name: string): string {
    return join(programs ?? '', name);
  }

  url(database = 'postgres', user = 'postgres'): string {
    return `postgres://${user}@127.0.0.1:${this.port}/${database}`;
  }

  async connect(database?: string): Promise<pg.Client> {
    const client = new pg.Client(this.url(database));
    // A restart ends it, which its next query tells.
    client.on('error', () => undefined);
    await client.connect();
    return client;
  }

  async start(overrides: Record<string, string> = {}): Promise<void> {
    const settings = {
      port: this.port,
      listen_addresses: '127.0.0.1',
      unix_socket_directories: '',
      wal_level: 'logical',
      fsync: 'off',
      full_page_writes: 'off',
      autovacuum: 'off',
      ...this.settings,
      ...overrides,
    };
    const flags = Object.entries(settings).flatMap(([name, value]) => ['-c', `${name}=${value}`]);
    this.server = spawn(this.program('postgres'), ['-D', this.folder, ...flags], {
      ...this.runAs,
      stdio: 'ignore',
    });
    for (const deadline = Date.now() + 60_000; ; await sleep(50)) {
      try {
        return await (await this.connect()).end();
      } catch (error) {
        if (Date.now() > deadline || this.server.exitCode !== null) throw error;
      }
    }
  }

  /** SIGINT is a fast shutdown, and SIGQUIT an immediate one. */
  async stop(signal: 'SIGINT' | 'SIGQUIT' = 'SIGINT'): Promise<void> {
    const { server } = this;
    if (server?.exitCode === null && server.kill(signal)) await once(server, 'exit');
    this.server = undefined;
  }

  async remove(): Promise<void> {
    await this.stop('SIGQUIT');
    process.off('exit', this.kill);
    rmSync(this.folder, { recursive: true, force: true });
  }
}
