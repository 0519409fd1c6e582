import type { Redis } from 'ioredis';
import type { RingsideError } from '../../../data/src/index.js';
import { isCluster, type Client } from './connect.js';
import { Watchdog, type Wait } from './watchdog.js';

export type Argument = string | number | Buffer;

/** Sends one command, whose name is in lower case. Text comes back as Buffers. `key` says which node has it. */
export type Send = (command: string, args: Argument[], key?: string) => Promise<unknown>;

export interface LinkSettings {
  /** For the answer to a command, in milliseconds. */
  readonly timeout: number;
  /** For a new connection, which may have to try several servers. */
  readonly connectTimeout: number;
  readonly create: () => Client;
  /** What a new connection must get through before it is used. */
  readonly prepare: (send: Send) => Promise<void>;
  readonly slotOf: (key: string) => number;
  readonly explain: (error: unknown) => RingsideError;
  /** Called when it has become usable, and when it has failed. */
  readonly onChange: () => void;
}

const REFRESH_INTERVAL = 100;

/** Milliseconds before the given try, which counts from 1. */
function reconnectDelay(attempt: number): number {
  return Math.min(25 * 2 ** (attempt - 1), 400) * (1 + Math.random() / 4);
}

/**
 * A connection that is made again for as long as it is open. Each try has a new client, so that nothing of a failed one can
 * be sent or heard later. In a Cluster, the failure of one node drops only the connection to that node.
 */
export class Link {
  /** Why calls cannot be made, if they cannot. */
  failure: RingsideError | undefined;
  client: Client | undefined;
  private readonly watchdog: Watchdog;
  private readonly pending = new Map<Wait, (error: RingsideError) => void>();
  private state: 'new' | 'open' | 'closed' = 'new';
  private retry: NodeJS.Timeout | undefined;
  private attempts = 0;
  private refreshed = -Infinity;

  constructor(private readonly settings: LinkSettings) {
    this.failure = settings.explain('it has not answered yet');
    // A connection that has died silently is found only by using it.
    this.watchdog = new Watchdog(settings.timeout, () => void this.send('ping', []).catch(() => undefined));
  }

  open(): void {
    if (this.state !== 'new') return;
    this.state = 'open';
    this.watchdog.start();
    void this.attempt();
  }

  close(): void {
    this.state = 'closed';
    clearTimeout(this.retry);
    this.watchdog.stop();
    this.drop(this.client, 'the connection has been closed');
  }

  readonly send: Send = (command, args, key) =>
    this.failure || !this.client
      ? Promise.reject(this.failure ?? this.settings.explain('it is not connected'))
      : this.sendOn(this.client, command, args, key);

  /** Gives up the connection, and makes another. */
  reset(reason: unknown): void {
    if (this.client) this.drop(this.client, reason);
  }

  private async attempt(): Promise<void> {
    let client: Client | undefined;
    try {
      const made = (this.client = client = this.settings.create());
      // Any error ends it. After a failed SELECT, ioredis would go on in database 0.
      made.on('error', (error) => this.drop(made, error));
      made.on('end', () => this.drop(made, 'the connection was lost'));
      made.on('node error', (error) => {
        if (this.failure && this.settings.explain(error).code === 'CLUSTER_SETUP') this.drop(made, error);
      });
      await this.track(made, made.connect(), 0, undefined, this.settings.connectTimeout);
      await this.settings.prepare((command, args, key) => this.sendOn(made, command, args, key));
    } catch (error) {
      return this.drop(client, error);
    }
    if (client !== this.client) return;
    this.failure = undefined;
    this.attempts = 0;
    this.settings.onChange();
  }

  private drop(client: Client | undefined, reason: unknown): void {
    if (client !== this.client) return;
    const failure = (this.failure = this.settings.explain(reason));
    this.client = undefined;
    if (client?.status !== 'end') client?.disconnect();
    for (const [wait, reject] of this.pending) {
      this.watchdog.delete(wait);
      reject(failure);
    }
    this.pending.clear();
    if (this.state === 'open') {
      this.retry = setTimeout(() => void this.attempt(), reconnectDelay(++this.attempts));
    }
    this.settings.onChange();
  }

  private sendOn(client: Client, command: string, args: Argument[], key?: string): Promise<unknown> {
    let bytes = 0;
    for (const arg of args) if (typeof arg !== 'number') bytes += arg.length;
    return this.track(client, client.callBuffer(command, args), bytes, key, this.settings.timeout);
  }

  private track<T>(
    client: Client,
    answer: Promise<T>,
    bytes: number,
    key: string | undefined,
    timeout: number,
  ): Promise<T> {
    return new Promise((resolve, reject) => {
      // Found when the watchdog first looks, since by the time-out the slot may belong to another node.
      let node: Redis | undefined;
      const fail = (error: unknown): void => {
        if (!this.pending.delete(wait)) return;
        this.watchdog.delete(wait);
        reject(this.settings.explain(error));
        this.recover(client, error);
      };
      const wait: Wait = {
        bytes,
        socket: () => (node ??= this.nodeOf(client, key))?.stream,
        expire: () => {
          const reason = `it has not answered for ${timeout} ms`;
          if (!isCluster(client)) return this.drop(client, reason);
          node?.disconnect();
          fail(reason);
        },
      };
      this.pending.set(wait, reject);
      this.watchdog.add(wait, timeout);
      answer.then((value) => {
        this.pending.delete(wait);
        this.watchdog.delete(wait);
        resolve(value);
      }, fail);
    });
  }

  private recover(client: Client, error: unknown): void {
    const said = String(error);
    if (!isCluster(client)) {
      // It has become a replica. A new connection asks the Sentinels, or DNS, for the master.
      if (/READONLY|MASTERDOWN/.test(said)) this.drop(client, error);
    } else if (client.status === 'ready' && !/^ReplyError: (?!CLUSTERDOWN|READONLY)/.test(said)) {
      if (performance.now() - this.refreshed < REFRESH_INTERVAL) return;
      this.refreshed = performance.now();
      client.refreshSlotsCache((failed) => {
        // No node that it knows of answers, so it starts again from those that were given.
        if (failed) this.drop(client, failed);
      });
    }
  }

  private nodeOf(client: Client, key: string | undefined): Redis | undefined {
    if (!isCluster(client)) return client;
    const address = key === undefined ? undefined : client.slots[this.settings.slotOf(key)]?.[0];
    return client.nodes().find(({ options }) => `${options.host}:${options.port}` === address);
  }
}
