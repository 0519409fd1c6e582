import { addressOf, createClient, databaseOf, isCluster, loadIORedis, type Client } from './connect.js';
import type { RedisConnection } from './connection-options.js';
import { explain } from './failures.js';
import { Link, type Send } from './link.js';
import { INSPECT } from './lua/inspect.js';
import { News } from './news.js';
import { RedisDirectory } from './redis-directory.js';
import { channelOf, type Access } from './redis-space.js';
import { RedisStream } from './redis-stream.js';
import { runScript } from './run-script.js';
import type { Directory, Store, Stream } from './store.js';

const MAX_CARRIED = 32 * 1024;

export interface StoreOptions extends RedisConnection {
  readonly prefix: string;
  /** Whether Redis is declared to keep every write that it has acknowledged. */
  readonly durable: boolean;
  /** How long Redis may be silent while it owes an answer, in milliseconds. */
  readonly commandTimeout: number;
}

/** From checked options. It touches no network before `connect`. `owner` starts each message. */
export function openStore(owner: string, options: StoreOptions): Store {
  return new RedisStore(owner, options);
}

class RedisStore implements Store {
  readonly address: string;
  readonly directory: Directory;
  private readonly streams = new Map<string, Stream>();
  private readonly commands: Link;
  private readonly access: Access;
  /** Those who wait in `connect`. */
  private readonly waiters = new Set<() => void>();
  private closed = false;
  private turn = 0;

  constructor(
    private readonly owner: string,
    private readonly options: StoreOptions,
  ) {
    const { Command } = loadIORedis(owner);
    const { commandTimeout: timeout, durable, sentinel, nodes, redis } = options;
    const servers = 1 + (sentinel?.nodes ?? nodes ?? []).length;
    const shared = {
      timeout,
      connectTimeout: servers * Math.max(timeout, Number(redis?.connectTimeout ?? 0)),
      slotOf: (key: string) => Number(new Command('get', [key]).getSlot()),
      explain: (error: unknown) =>
        explain(owner, options, typeof error === 'string' ? new Error(error) : error),
    };
    const news = new News({ ...shared, create: () => this.createSubscriber(), onChange: () => this.wake() });
    this.commands = new Link({
      ...shared,
      create: () => this.createClient(),
      prepare: (send) => this.inspect(send),
      onChange: () => {
        if (!this.commands.failure) {
          news.link.open();
          news.rouse();
        }
        this.wake();
      },
    });
    const database = databaseOf(options);
    // A Redis Cluster copies each message to all its nodes.
    const carried = options.nodes ? 0 : MAX_CARRIED;
    this.access = { send: this.commands.send, news, explain: shared.explain, durable, database, carried };
    this.address = addressOf(options);
    this.directory = new RedisDirectory(this.access, options.prefix);
  }

  stream(name: string): Stream {
    const stream = this.streams.get(name) ?? new RedisStream(this.access, this.options.prefix, name);
    this.streams.set(name, stream);
    return stream;
  }

  connect(timeout: number): Promise<void> {
    this.commands.open();
    return new Promise((resolve, reject) => {
      const settle = (isLate = false): void => {
        const { failure } = this.commands;
        // It waits for the subscriber too, so that no news is missed at first, but calls can be made without.
        const isReady = !failure && (isLate || !this.access.news.link.failure);
        if (!isReady && !isLate && !this.closed && failure?.code !== 'CLUSTER_SETUP') return;
        clearTimeout(timer);
        this.waiters.delete(settle);
        if (failure) reject(failure);
        else resolve();
      };
      const timer = setTimeout(() => setImmediate(settle, true), Math.min(timeout, 2 ** 31 - 1));
      this.waiters.add(settle);
      // After an earlier refusal, the next try decides.
      if (this.closed || !this.commands.failure) settle();
    });
  }

  close(): Promise<void> {
    this.closed = true;
    this.commands.close();
    this.access.news.link.close();
    return Promise.resolve();
  }

  private wake(): void {
    for (const waiter of this.waiters) waiter();
  }

  private createClient(): Client {
    return createClient(this.owner, this.options, this.options.commandTimeout);
  }

  /** Every node of a Cluster hears all that is published, so any one will do. Each try takes the next. */
  private createSubscriber(): Client {
    if (!this.options.nodes) return this.createClient();
    const { client, failure } = this.commands;
    const masters = client && isCluster(client) ? client.nodes('master') : [];
    if (masters.length === 0) throw failure ?? this.access.explain('it has no master');
    return masters[this.turn++ % masters.length].duplicate({ enableOfflineQueue: false, lazyConnect: true });
  }

  /** Refuses a server that could never do. */
  private async inspect(send: Send): Promise<void> {
    const { prefix, nodes } = this.options;
    const info = String(await send('info', ['server']));
    const version = /^redis_version:(\S+)/m.exec(info)?.[1] ?? 'unknown';
    if (!(parseInt(version, 10) >= 7)) throw new Error(`TOOOLD its version is ${version}`);
    const mode = /^(?:redis|server)_mode:(cluster|sentinel)/m.exec(info)?.[1];
    if (mode && !(nodes && mode === 'cluster')) throw new Error(`MODE ${mode} it runs in ${mode} mode`);

    const samples = [prefix, `${prefix}:stream`].map((tag) => ({
      key: `{${tag}}:state`,
      channel: channelOf(tag, this.access.database),
    }));
    await runScript(send, INSPECT, [samples[0].key], { samples, pattern: `{${prefix}}:* and {${prefix}:*` });
  }
}
