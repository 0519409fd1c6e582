import type { Client } from './connect.js';
import { Link, type LinkSettings, type Send } from './link.js';

export type Listener = (head: number | undefined, message?: Buffer) => void;

/** Hears what the scripts publish, on one connection for all spaces. A message starts with an entry's id, or is empty for other news. */
export class News {
  readonly link: Link;
  private readonly channels = new Map<string, Set<Listener>>();

  constructor(settings: Omit<LinkSettings, 'prepare'>) {
    this.link = new Link({
      ...settings,
      create: () => this.listenTo(settings.create()),
      prepare: async (send: Send) => void (await send('ping', [])),
      onChange: () => {
        if (!this.link.failure) for (const channel of this.channels.keys()) this.subscribe(channel);
        settings.onChange();
      },
    });
  }

  watch(channel: string, listener: Listener): () => void {
    const listeners = this.channels.get(channel) ?? new Set();
    // Its own function, so that one listener can be given twice and ended once.
    const own: Listener = (head, message) => listener(head, message);
    this.channels.set(channel, listeners.add(own));
    if (listeners.size === 1) this.subscribe(channel);
    return () => {
      if (!listeners.delete(own) || listeners.size > 0) return;
      this.channels.delete(channel);
      // If this fails, the subscription has ended with its connection.
      this.link.send('unsubscribe', [channel]).catch(() => undefined);
    };
  }

  /** Has every listener look for itself. */
  rouse(): void {
    for (const channel of this.channels.keys()) this.tell(channel, undefined);
  }

  private listenTo(client: Client): Client {
    client.on('messageBuffer', (channel: Buffer, message: Buffer) => {
      const head = parseInt(message.toString('latin1', 0, 16), 10);
      if (client === this.link.client) this.tell(channel.toString(), head > 0 ? head : undefined, message);
    });
    return client;
  }

  private subscribe(channel: string): void {
    const { client, failure } = this.link;
    if (failure) return;
    this.link.send('subscribe', [channel]).then(
      // Whatever was published before now has been missed.
      () => this.tell(channel, undefined),
      (error) => client === this.link.client && this.link.reset(error),
    );
  }

  private tell(channel: string, head: number | undefined, message?: Buffer): void {
    for (const listener of this.channels.get(channel) ?? []) listener(head, message);
  }
}
