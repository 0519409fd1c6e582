import { once } from 'node:events';
import { RingsideError } from '../../../data/src/index.js';
import type { SourceEntry } from '../source-entry.js';
import { SourceWriter } from '../write/source-writer.js';
import type { Connector } from './connector.js';
import { connectorWrites } from './context.js';
import { Mailbox } from './mailbox.js';
import { Runner, type RunnerServices } from './runner.js';

/** A connector on the app's thread. */
export class LocalRunner extends Runner {
  private readonly controller = new AbortController();
  private readonly onListenerError = (error: unknown): void => {
    this.fail(error);
    this.abandon();
  };
  private readonly messages = new Mailbox<unknown>(this.owner, this.onListenerError);
  private readonly offsets = new Mailbox<string>(this.owner, this.onListenerError);
  private writers: readonly SourceWriter[] = [];
  /** The run before it, if that has left writes waiting. */
  private last: Runner | undefined = undefined;

  constructor(
    name: string,
    sources: readonly SourceEntry[],
    private readonly connector: Connector,
    services: RunnerServices,
  ) {
    super(name, sources, services);
  }

  override follow(last: LocalRunner): void {
    super.follow(last);
    this.last = last.writers.some(({ writer }) => writer.waiting > 0) ? last : last.last;
  }

  protected async run(): Promise<void> {
    const { logger, scheduler } = this.services;
    const { route } = this;
    const gates = route?.gates ?? this.sources.map(({ gate }) => gate);
    this.writers = gates.map((gate) => new SourceWriter(gate, scheduler, true));
    if (this.last) {
      // Those writes may move the offset, and resuming from before them would repeat them.
      const aborted = once(this.controller.signal, 'abort');
      await Promise.race([Promise.all(gates.map((gate) => gate.flushed())), aborted]);
      this.controller.signal.throwIfAborted();
      this.offset = route ? route.offset : this.last.offset;
      this.last = undefined;
    }
    this.began();
    try {
      await this.connector.run({
        ...connectorWrites(this.owner, this.writers, (commit) => this.committed(commit)),
        resumeFrom: this.offset,
        cluster: this.cluster,
        unloaded: this.unloaded.map(({ name }) => name),
        signal: this.controller.signal,
        warn: (text) => logger.warn(`${this.owner}: ${text}`),
        anchor: (offset) => this.anchored(offset),
        onMessage: this.messages.listen,
        onProcessed: this.offsets.listen,
      });
      if (route) await route.flushed();
    } catch (error) {
      this.abandon();
      throw error;
    }
  }

  protected abort(): void {
    this.controller.abort();
    const reason = this.controller.signal.reason as Error;
    for (const source of this.held) this.writers[this.sources.indexOf(source)].giveUp(reason);
  }

  /** What a failed run has left going would otherwise write beside the next. */
  private abandon(): void {
    this.controller.abort();
    void this.kill();
  }

  /** Code on our own thread cannot be stopped. Its later writes fail. */
  protected kill(): Promise<void> {
    const refusal = (): Error =>
      new RingsideError('CLOSED', `${this.owner} has been stopped. Nothing was written.`);
    for (const writer of this.writers) writer.refusal = refusal;
    return Promise.resolve();
  }

  send(message: unknown): void {
    this.messages.post(message);
  }

  protected processed(offset: string): void {
    if (this.offsets.listening) this.offsets.post(offset);
  }
}
