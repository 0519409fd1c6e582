import { RingsideError } from '../../../data/src/index.js';

const MAX_UNREAD = 1024;

/** Hands control messages to a connector's listeners, and keeps them until it has one. */
export class Mailbox<Message> {
  private readonly listeners: ((message: Message) => unknown)[] = [];
  private readonly unread: Message[] = [];

  constructor(
    private readonly owner: string,
    /** Gets what a listener throws. */
    private readonly onError: (error: unknown) => void,
  ) {}

  get listening(): boolean {
    return this.listeners.length > 0;
  }

  readonly listen = (listener: (message: Message) => unknown): void => {
    this.listeners.push(listener);
    for (const message of this.unread.splice(0)) this.post(message);
  };

  post(message: Message): void {
    for (const listener of this.listeners)
      Promise.resolve()
        .then(() => listener(message))
        .catch(this.onError);
    if (this.listening) return;
    if (this.unread.length === MAX_UNREAD) {
      const reason = `${MAX_UNREAD} messages are waiting for it to call onMessage().`;
      throw new RingsideError('LIMIT_EXCEEDED', `${this.owner}: ${reason}`);
    }
    this.unread.push(message);
  }
}
