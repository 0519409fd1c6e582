import { toError } from '../../../data/src/index.js';
import type { Logger } from '../../../delivery/src/index.js';
import { Lifecycle } from '../component.js';
import type { Entry } from '../entry.js';
import { markOf, whenPassed, type Mark } from '../settling.js';
import type { SourceEntry } from '../source-entry.js';

async function atMost(ms: number, promise: Promise<void>): Promise<void> {
  let timer: NodeJS.Timeout | undefined;
  await Promise.race([promise, new Promise((resolve) => (timer = setTimeout(resolve, ms)))]);
  clearTimeout(timer);
}

/** One connector through its life, on whichever thread it runs. */
export abstract class Runner {
  readonly lifecycle = new Lifecycle();
  /** The offset of its last commit that had one. */
  offset: string | undefined;
  /** The topics that it reads, once for each subscription. */
  readonly inputs: Entry[] = [];
  private finished?: Promise<void>;
  private unprocessed?: { readonly offset: string; readonly marks: readonly Mark[] };
  private tracking = false;

  constructor(
    readonly name: string,
    readonly sources: readonly SourceEntry[],
    protected readonly logger: Logger,
  ) {}

  protected get owner(): string {
    return `Connector "${this.name}"`;
  }

  /** Settles when the connector has ended, and all that it committed is in its topics. */
  protected abstract run(): Promise<void>;
  /** Asks it to end. */
  protected abstract abort(): void;
  /** Ends it as far as can be done, and resolves when that has been. */
  protected abstract kill(finished: Promise<void>): Promise<void>;
  abstract send(message: unknown): void;
  protected abstract processed(offset: string): void;

  start(): void {
    if (this.finished || this.lifecycle.ended) return;
    this.finished = this.run().then(
      () => void this.lifecycle.moveTo('stopped'),
      (thrown) => this.fail(thrown),
    );
  }

  async stop(grace: number): Promise<void> {
    const { finished, lifecycle } = this;
    if (finished && lifecycle.moveTo('stopping')) {
      this.abort();
      await atMost(grace, finished);
      if (lifecycle.moveTo('stopped')) {
        this.logger.warn(
          `${this.owner} had not returned ${Math.round(grace)} ms after its signal was aborted.`,
        );
        // A thread cannot be ended while it is in a native call.
        await atMost(grace / 2, this.kill(finished));
      }
    }
    lifecycle.moveTo('stopped');
  }

  protected fail(thrown: unknown): void {
    const error = toError(thrown);
    if (this.lifecycle.state === 'stopping' && error.name === 'AbortError') this.lifecycle.moveTo('stopped');
    else if (this.lifecycle.fail(error)) {
      const sources = this.sources.map(({ topic }) => `"${topic.name}"`).join(', ');
      this.logger.error(
        `${this.owner} failed, so source ${sources} is in error: ${error.message}`,
        error.stack,
      );
    }
  }

  /** A commit with an offset has reached its topics. */
  protected committed(offset: string): void {
    this.offset = offset;
    this.unprocessed = { offset, marks: this.sources.map(({ topic }) => markOf(topic)) };
    if (!this.tracking) void this.track();
  }

  /** Resolves once the handlers of its views and sinks have had all that it has committed. */
  private async passedDownstream(): Promise<void> {
    const { sources } = this;
    await Promise.all(
      sources.flatMap(({ circuits }) => Array.from(circuits, (circuit) => circuit.caughtUp())),
    );
    const derived = sources.flatMap((source) => source.family().slice(1));
    await Promise.all(derived.map(({ topic }) => whenPassed(markOf(topic))));
  }

  /** Follows one offset at a time, so that a stalled handler makes nothing pile up. */
  private async track(): Promise<void> {
    this.tracking = true;
    for (let next; (next = this.unprocessed);) {
      this.unprocessed = undefined;
      await Promise.all(next.marks.map((mark) => whenPassed(mark)));
      if (this.sources.some(({ readers }) => readers.size > 0)) await this.passedDownstream();
      if (!this.lifecycle.ended) this.processed(next.offset);
    }
    this.tracking = false;
  }
}
