import { RingsideError, toError } from '../../../data/src/index.js';
import { addressOf, createClient, passwordsOf, type Client } from '../store/connect.js';
import type { Extent } from './bookmark.js';
import type { Entry } from './entry-reader.js';
import type { Settings } from './options.js';

const MAX_ENTRIES = 512;
/** A read that waits hears nothing of a stream's deletion, so it ends after so many milliseconds. */
const BLOCK = 1000;
const TIMEOUT = 10_000;

type Reply = [key: Buffer, entries: [id: Buffer, fields: Buffer[]][]][] | null;

/** One connection to a stream that another program writes. It is not made again once it is lost. */
export class PlainStream {
  private readonly client: Client;
  /** ioredis rejects a call with only "Connection is closed", and emits the reason. */
  private cause: Error | undefined = undefined;

  constructor(
    private readonly settings: Settings,
    private readonly signal: AbortSignal,
  ) {
    this.client = createClient(settings.owner, settings, TIMEOUT);
    this.client.on(
      'error',
      (error: Error & { lastNodeError?: Error }) => (this.cause ??= error.lastNodeError ?? error),
    );
  }

  async connect(): Promise<void> {
    await this.call(async () => {
      await this.client.connect();
      // A database that cannot be selected is only told of, and the connection would read from database 0.
      if (this.cause?.name === 'ReplyError') throw this.cause;
      this.cause = undefined;
    });
  }

  /** The entries after `id`. It waits a while for the first. */
  async read(id: string): Promise<Entry[]> {
    const args = ['COUNT', MAX_ENTRIES, 'BLOCK', BLOCK, 'STREAMS', this.settings.key, id];
    const reply = (await this.call(() => this.client.callBuffer('xread', args))) as Reply;
    return reply?.[0][1].map(([each, fields]) => ({ id: each.toString(), fields })) ?? [];
  }

  /** Gives nothing if there is no stream. */
  async extent(): Promise<Extent | undefined> {
    const reply = (await this.call(() =>
      this.client.xinfo('STREAM', this.settings.key).catch((error: Error) => {
        if (!error.message.includes('no such key')) throw error;
      }),
    )) as unknown[] | undefined;
    if (!reply) return undefined;
    if (!reply.includes('entries-added')) throw this.failure('it needs Redis 7 or later');
    const field = (name: string): unknown => reply[reply.indexOf(name) + 1];
    return {
      added: Number(field('entries-added')),
      length: Number(field('length')),
      firstId: (field('first-entry') as [string] | null)?.[0],
      lastId: field('last-generated-id') as string,
    };
  }

  close(): void {
    this.client.disconnect();
  }

  private async call<T>(send: () => Promise<T>): Promise<T> {
    const { signal } = this;
    signal.throwIfAborted();
    let giveUp!: () => void;
    const silence = new Promise<never>((_, reject) => {
      giveUp = () => reject(new Error(`it has not answered for ${TIMEOUT} ms`));
    });
    const timer = setTimeout(giveUp, TIMEOUT);
    signal.addEventListener('abort', giveUp);
    try {
      return await Promise.race([send(), silence]);
    } catch (error) {
      signal.throwIfAborted();
      const { message, code } = (this.cause ?? toError(error)) as Error & { code?: string };
      // Node gives no message when every address of a host has refused.
      throw this.failure(message || String(code));
    } finally {
      clearTimeout(timer);
      signal.removeEventListener('abort', giveUp);
    }
  }

  /** It has no `cause`, since the driver's errors can hold a password. */
  private failure(reason: string): RingsideError {
    const { settings } = this;
    const said = passwordsOf(settings).reduce((text, password) => text.replaceAll(password, '***'), reason);
    return new RingsideError(
      'NOT_CONNECTED',
      `${settings.owner} cannot read stream "${settings.key}" at ${addressOf(settings)}: ${said.replace(/\.$/, '')}.`,
      { key: settings.key },
    );
  }
}
