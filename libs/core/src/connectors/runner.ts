import { RingsideError, toError, type Commit } from '../../../data/src/index.js';
import type { Logger, Scheduler } from '../../../delivery/src/index.js';
import { Lifecycle } from '../component.js';
import type { Entry } from '../entry.js';
import { markOf, whenPassed, type Mark } from '../settling.js';
import type { SourceEntry } from '../source-entry.js';
import type { Destination } from '../write/destination.js';
import type { LocalSequencer } from '../write/local.js';

export interface RunnerServices {
  readonly logger: Logger;
  readonly scheduler: Scheduler;
  readonly sequencer: LocalSequencer;
}

export async function atMost(ms: number, promise: Promise<void>): Promise<void> {
  let timer: NodeJS.Timeout | undefined;
  await Promise.race([promise, new Promise((resolve) => (timer = setTimeout(resolve, ms)))]);
  clearTimeout(timer);
}

/** One run of a connector, on whichever thread it runs. */
export abstract class Runner {
  readonly lifecycle = new Lifecycle();
  /** The offset of its last commit that had one. */
  offset: string | undefined;
  /** It is `starting` until it says that it is ready. */
  bootstraps = false;
  /** Those whose existing rows this run is to load. */
  protected unloaded: readonly SourceEntry[] = [];
  /** The topics that it reads, once for each subscription. */
  readonly inputs: Entry[] = [];
  private finished?: Promise<void>;
  private unprocessed?: { readonly offset: string; readonly marks: readonly Mark[] };
  private tracking = false;

  constructor(
    readonly name: string,
    readonly sources: readonly SourceEntry[],
    protected readonly services: RunnerServices,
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
    if (this.bootstraps) this.unloaded = this.sources.filter(({ needsRows }) => needsRows);
    for (const source of this.unloaded) source.beginBootstrap();
    this.finished = this.run().then(
      () => this.end(),
      (thrown) => this.fail(thrown),
    );
  }

  async stop(grace: number): Promise<void> {
    const { finished, lifecycle } = this;
    if (finished && lifecycle.moveTo('stopping')) {
      this.abort();
      await atMost(grace, finished);
      if (lifecycle.moveTo('stopped')) {
        this.services.logger.warn(
          `${this.owner} had not returned ${Math.round(grace)} ms after its signal was aborted.`,
        );
        // A thread cannot be ended while it is in a native call.
        await atMost(grace / 2, this.kill(finished));
      }
    }
    this.end();
  }

  protected began(): void {
    if (!this.bootstraps) this.lifecycle.moveTo('running');
  }

  protected fail(thrown: unknown): void {
    const error = toError(thrown);
    if (this.lifecycle.state === 'stopping' && error.name === 'AbortError') return this.end();
    this.endBootstrap(error);
    this.lifecycle.fail(error);
  }

  /** A commit has reached its topics. */
  protected committed({ parts, silent, note }: Commit<Destination>): void {
    if (silent)
      for (const { topic, rows } of parts)
        this.unloaded
          .find(({ name }) => name === topic.stager.schema.name)
          ?.bootstrap?.add(rows ? rows.end - rows.start : 0);
    if (note?.ready) {
      this.endBootstrap();
      this.lifecycle.moveTo('running');
    }
    if (note?.offset === undefined) return;
    this.offset = note.offset;
    this.unprocessed = { offset: note.offset, marks: this.sources.map(({ topic }) => markOf(topic)) };
    if (!this.tracking) void this.track();
  }

  private end(): void {
    const wasCut = this.lifecycle.state !== 'starting';
    if (this.unloaded.length > 0)
      this.endBootstrap(wasCut ? new RingsideError('STOPPED', `${this.owner} was stopped.`) : undefined);
    this.lifecycle.moveTo('stopped');
  }

  /** Where others write too, their rows cannot be told from those to take back. */
  private endBootstrap(error?: Error): void {
    for (const source of this.unloaded) source.endBootstrap(error, source.isReserved);
    this.unloaded = [];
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
