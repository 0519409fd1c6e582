import type { Socket } from 'node:net';
import type { Client, ClientConfig } from 'pg';
import { loadPeer } from '../../../core/src/peer.js';
import { failure } from './failure.js';
import type { Settings } from './options.js';

/** A value as Postgres prints it. */
export type Text = string | null;

/** They fix how values are printed, keep a role's time-outs from ending a long copy, and spare catalog queries the JIT. */
const PARAMETERS = `('TimeZone', 'UTC'), ('DateStyle', 'ISO, YMD'), ('IntervalStyle', 'postgres'),
  ('bytea_output', 'hex'), ('extra_float_digits', '3'), ('client_encoding', 'UTF8'),
  ('statement_timeout', '0'), ('lock_timeout', '0'), ('transaction_timeout', '0'),
  ('idle_in_transaction_session_timeout', '0'), ('idle_session_timeout', '0'), ('jit', 'off')`;

const AS_TEXT = { getTypeParser: () => (text: string) => text } as ClientConfig['types'];
/** One connection, whose values come as text and whose errors are ours. */
export class Session {
  private readonly client: Client;
  /** `pg` is to be given one query at a time. */
  private idle: Promise<unknown> = Promise.resolve();
  private lost: Error | undefined = undefined;

  /** Aborting `signal` cuts the connection, whatever it is doing. */
  constructor(
    private readonly settings: Settings,
    private readonly signal?: AbortSignal,
    replication = false,
  ) {
    const pg = loadPeer<{ Client: typeof Client }>(settings.owner, 'pg');
    try {
      this.client = new pg.Client({
        fallback_application_name: 'ringside',
        connectionTimeoutMillis: 10_000,
        keepAlive: true,
        keepAliveInitialDelayMillis: 10_000,
        ...(settings.connection as ClientConfig),
        ...(replication && { replication: 'database' }),
        types: AS_TEXT,
      });
    } catch (error) {
      throw failure(settings, 'cannot use its connection options', error);
    }
    this.client.on('error', (error) => (this.lost ??= error));
  }

  get socket(): Socket {
    return this.client.connection.stream as Socket;
  }

  async connect(): Promise<void> {
    const { host, port } = this.client;
    this.signal?.throwIfAborted();
    this.signal?.addEventListener('abort', this.cut);
    try {
      await this.client.connect();
    } catch (error) {
      throw failure(this.settings, `cannot connect to ${host}:${port}`, error);
    }
  }

  /** Set for the transaction only, they do not outlive it on a pooler's connection. */
  async setParameters(scope: 'session' | 'transaction'): Promise<void> {
    await this.query(
      `SELECT set_config(name, value, ${scope === 'transaction'})
       FROM (VALUES ${PARAMETERS}) AS wanted (name, value) WHERE current_setting(name, true) IS NOT NULL`,
    );
  }

  async query(text: string, values?: unknown[]): Promise<Text[][]> {
    const result = this.idle.then(() => this.client.query<Text[]>({ text, values, rowMode: 'array' }));
    this.idle = result.catch(() => undefined);
    try {
      return (await result).rows;
    } catch (error) {
      throw failure(this.settings, 'got an error from Postgres', this.lost ?? error);
    }
  }

  /** For a query that gives one JSON value. */
  async json<T>(text: string, values?: unknown[]): Promise<T> {
    return JSON.parse((await this.query(text, values))[0][0] ?? 'null') as T;
  }

  /** Says goodbye, but does not wait long for a server that may be gone. */
  async close(): Promise<void> {
    this.signal?.removeEventListener('abort', this.cut);
    const timer = setTimeout(this.cut, 500);
    if (!this.socket.destroyed) await this.client.end().catch(() => undefined);
    clearTimeout(timer);
  }

  private readonly cut = (): void => void this.socket.destroy();
}

/** Runs `use` in one read-only transaction, which sees one snapshot. */
export async function withSnapshot<T>(
  settings: Settings,
  signal: AbortSignal | undefined,
  use: (session: Session) => Promise<T>,
): Promise<T> {
  const session = new Session(settings, signal);
  try {
    await session.connect();
    await session.query('BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY');
    await session.setParameters('transaction');
    const result = await use(session);
    await session.query('COMMIT');
    return result;
  } finally {
    await session.close();
  }
}
