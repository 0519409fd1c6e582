import { RingsideError, toError, type Commit } from '../../../data/src/index.js';
import type { Logger, Scheduler } from '../../../delivery/src/index.js';
import { atMost } from '../at-most.js';
import type { FeederPermit, Route } from '../cluster.js';
import { Lifecycle } from '../component.js';
import type { Entry } from '../entry.js';
import { markOf, whenPassed, type Mark } from '../settling.js';
import type { SourceEntry } from '../source-entry.js';
import type { Destination } from '../write/destination.js';
import type { LocalSequencer } from '../write/local.js';
import type { Anchor } from './anchor.js';
import type { ConnectorContext } from './connector.js';

export interface RunnerServices {
  readonly logger: Logger;
  readonly scheduler: Scheduler;
  readonly sequencer: LocalSequencer;
}

/** No restart follows it. */
export function partlyLoaded({ name }: SourceEntry, cause?: Error): Error {
  const reason =
    `Append-only source "${name}" has some of its bootstrap's rows, and another attempt would count them twice. ` +
    'Remove it and add it again, or give it a key.';
  const details = { source: name, restart: 'no' };
  const message = cause ? `${cause.message} ${reason}` : reason;
  return new RingsideError('BOOTSTRAP_FAILED', message, details, cause && { cause });
}

/** One run of a connector, on whichever thread it runs. */
export abstract class Runner {
  readonly lifecycle = new Lifecycle();
  /** The offset of its last commit that had one. */
  offset: string | undefined;
  /** It is `starting` until it says that it is ready. */
  bootstraps = false;
  anchor: Anchor | undefined = undefined;
  permit: FeederPermit | undefined = undefined;
  /** There from its start, in a cluster. */
  protected route: Route | undefined = undefined;
  /** Those whose existing rows this run is to load. */
  protected unloaded: readonly SourceEntry[] = [];
  /** The topics that it reads, once for each subscription. */
  readonly inputs: Entry[] = [];
  /** The route by which it, or a run before it, has said that it is ready. The sources may have yet to hear of that. */
  private readyBy: Route | undefined = undefined;
  private finished?: Promise<void>;
  private stopping?: Promise<void>;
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

  protected get cluster(): ConnectorContext['cluster'] {
    const waiting = this.sources.filter(({ topic }) => topic.held && this.anchor?.isLifted);
    return this.route && { ...this.route.cluster, awaitingAnchor: waiting.map(({ name }) => name) };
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
    this.route = this.permit?.route;
    if (this.route) this.offset = this.route.offset;
    const hasLoaded = this.route !== undefined && this.route === this.readyBy;
    if (this.bootstraps && !hasLoaded) this.unloaded = this.sources.filter(({ needsRows }) => needsRows);
    const spoilt = this.unloaded.find(({ isPartlyLoaded }) => isPartlyLoaded);
    if (spoilt) {
      this.unloaded = [];
      return this.fail(partlyLoaded(spoilt));
    }
    for (const source of this.unloaded) source.beginBootstrap();
    this.takeBack(this.unloaded.filter(({ isReserved, topic }) => isReserved && topic.log.loadedTo > 0));
    this.finished = this.run().then(
      () => this.end(),
      (thrown) => this.fail(thrown),
    );
  }

  /** The app may close while a manager is stopping it, and then waits for the same end. */
  stop(grace: number): Promise<void> {
    return (this.stopping ??= this.halt(grace));
  }

  /** Takes over from the run before it. */
  follow(last: Runner): void {
    this.offset = last.offset;
    this.readyBy = last.readyBy;
  }

  /** While it is being stopped, the sources whose bootstrap its writes would wait for in vain. */
  protected get held(): SourceEntry[] {
    return this.lifecycle.state === 'stopping' ? this.sources.filter(({ topic }) => topic.held) : [];
  }

  private async halt(grace: number): Promise<void> {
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

  protected anchored(offset: string): void {
    this.offset = offset;
    if (!this.route) return this.anchor?.drop();
    // A successor must never find the provider's rows without the offset.
    this.route.commit({ parts: [], note: { offset } }).then(
      () => this.anchor?.drop(),
      () => undefined,
    );
  }

  /** In a cluster, empties the keyed ones of what an attempt has left there. That attempt's replica may be dead. */
  protected takeBack(sources: readonly SourceEntry[]): void {
    const { route } = this;
    const keyed = sources.filter(({ topic }) => topic.schema.keyed);
    if (!route || keyed.length === 0) return;
    // A watermark that moves nothing gives a source a part in the commit.
    const parts = keyed.map((source) => ({
      topic: route.gates[this.sources.indexOf(source)].destination,
      watermark: -Infinity,
    }));
    const note = { replaced: keyed.map(({ name }) => name) };
    // If it fails the lease is lost, which ends the run.
    route.commit({ parts, silent: true, note }).catch(() => undefined);
  }

  /** In a cluster, resolves once its sources show here what has been stored. */
  protected async shown(): Promise<void> {
    await Promise.allSettled(this.sources.flatMap(({ topic }) => topic.replication?.caughtUp() ?? []));
  }

  protected fail(thrown: unknown): void {
    const error = toError(thrown);
    const wasCut =
      error.name === 'AbortError' || (error instanceof RingsideError && error.code === 'LEASE_LOST');
    if (this.lifecycle.state === 'stopping' && wasCut) return this.end();
    const spoilt = this.unloaded.find(({ isPartlyLoaded }) => isPartlyLoaded);
    this.endBootstrap(error);
    this.lifecycle.fail(spoilt ? partlyLoaded(spoilt, error) : error);
  }

  /** A commit has reached its topics. */
  protected committed({ parts, silent, note }: Commit<Destination>): void {
    for (const { topic, rows } of silent ? parts : []) {
      const source = this.unloaded.find(({ name }) => name === topic.stager.schema.name);
      if (!source || !rows) continue;
      source.bootstrap?.add(rows.end - rows.start);
      source.isPartlyLoaded = !source.topic.schema.keyed;
    }
    if (note?.ready) {
      this.endBootstrap();
      this.readyBy = this.route;
      if (this.route) void this.shown().then(() => this.lifecycle.moveTo('running'));
      else this.lifecycle.moveTo('running');
    }
    if (note?.offset === undefined) return;
    this.offset = note.offset;
    // Groups read from the cluster, so nothing upstream has to be kept for them.
    if (this.route) return this.lifecycle.ended ? undefined : this.processed(note.offset);
    this.unprocessed = { offset: note.offset, marks: this.sources.map(({ topic }) => markOf(topic)) };
    if (!this.tracking) void this.track();
  }

  private end(): void {
    const wasCut = this.lifecycle.state !== 'starting';
    // To return is to be ready, which the other replicas wait to hear.
    if (this.unloaded.length > 0 && !wasCut)
      this.route?.commit({ parts: [], note: { ready: true } }).catch(() => undefined);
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
