import type { Logger, Scheduler } from '../../../delivery/src/index.js';
import type { SourceEntry } from '../source-entry.js';
import { SourceWriter } from '../write/source-writer.js';
import type { Connector } from './connector.js';
import { connectorWrites } from './context.js';
import { Mailbox } from './mailbox.js';
import { Runner } from './runner.js';

/** A connector on the app's thread. */
export class LocalRunner extends Runner {
  private readonly controller = new AbortController();
  private readonly onListenerError = (error: unknown): void => {
    this.fail(error);
    this.abort();
  };
  private readonly messages = new Mailbox<unknown>(this.owner, this.onListenerError);
  private readonly offsets = new Mailbox<string>(this.owner, this.onListenerError);

  constructor(
    name: string,
    sources: readonly SourceEntry[],
    logger: Logger,
    private readonly connector: Connector,
    private readonly scheduler: Scheduler,
  ) {
    super(name, sources, logger);
  }

  protected async run(): Promise<void> {
    const writers = this.sources.map(({ gate }) => new SourceWriter(gate, this.scheduler, true));
    this.lifecycle.moveTo('running');
    await this.connector.run({
      ...connectorWrites(this.owner, writers, (offset) => this.committed(offset)),
      signal: this.controller.signal,
      onMessage: this.messages.listen,
      onProcessed: this.offsets.listen,
    });
  }

  protected abort(): void {
    this.controller.abort();
  }

  /** Code on our own thread cannot be stopped. Its writes fail once the app has closed. */
  protected kill(): Promise<void> {
    return Promise.resolve();
  }

  send(message: unknown): void {
    this.messages.post(message);
  }

  protected processed(offset: string): void {
    if (this.offsets.listening) this.offsets.post(offset);
  }
}
