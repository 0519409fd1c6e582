import {
  RingsideError,
  sourceSpec,
  type ErrorCode,
  type Rows,
  type SchemaSpec,
  type TopicDefinition,
} from '../../data/src/index.js';
import { combine, type Lifecycle } from './component.js';
import { BootstrapProgress } from './components/bootstrap-progress.js';
import type { Feeder } from './connectors/feeders.js';
import { Entry, type Surroundings } from './entry.js';
import { EventTime } from './event-time.js';
import type { ResolvedSettings } from './settings.js';
import type { SourceDestination } from './write/destination.js';
import { Gate } from './write/gate.js';
import { LocalDestination, type LocalSequencer } from './write/local.js';
import { SourceWriter } from './write/source-writer.js';

function comparable({ columns, key, watermark }: SchemaSpec): string {
  return JSON.stringify([columns.map(({ name, type }) => [name, type]), key, watermark]);
}

export function specOf({ name, ...options }: TopicDefinition & { kind: 'source' }): SchemaSpec {
  return sourceSpec(name, { columns: options.columns, key: options.key, watermark: options.watermark });
}

export class SourceEntry extends Entry {
  readonly destination: SourceDestination;
  readonly gate: Gate;
  /** The app's own writer. */
  readonly source: SourceWriter;
  /** There if it declares a watermark. */
  readonly eventTime: EventTime | undefined;
  /** The running views that its writers wait for. */
  readonly circuits = new Set<{ caughtUp(): Promise<void> }>();
  /** Whether a view has been given its changes, so that its log is not to be replayed. */
  followed = false;
  feeders: readonly Feeder[] = [];
  /** By its manager. */
  stopped = false;
  /** The last attempt. */
  bootstrap: BootstrapProgress | undefined = undefined;
  /** It is append-only, and has rows of a bootstrap that has not succeeded. They cannot be taken back. */
  isPartlyLoaded = false;
  /** Its cluster says that a bootstrap has succeeded, on whichever replica. */
  isLoaded = false;
  private rowsBeforeBootstrap: readonly Rows[] = [];
  private bootstrapError: Error | undefined = undefined;
  /** The connector that allows no other writer. */
  private reservedFor: string | undefined = undefined;

  constructor(
    spec: SchemaSpec,
    settings: ResolvedSettings,
    private readonly surroundings: Surroundings,
    sequencer: LocalSequencer,
  ) {
    super(spec, settings, [], surroundings);
    const writing = surroundings.cluster?.writingTo(this);
    this.destination = writing?.destination ?? new LocalDestination(this.topic);
    this.gate = new Gate(this.destination, writing?.sequencer ?? sequencer);
    this.source = new SourceWriter(this.gate, surroundings.scheduler, false);
    this.eventTime = spec.watermark && new EventTime(this.topic, spec.watermark);
  }

  /** That of its connectors and its unfinished bootstrap, or of the app if it has neither. */
  get status(): Pick<Lifecycle, 'state' | 'error'> {
    const parts = this.unfinishedFeeders.map(({ supervisor }) => supervisor);
    if (parts.length > 0) return combine(parts);
    return this.stopped ? { state: 'stopped', error: undefined } : combine([this.surroundings.app]);
  }

  /** It, and those that start, stop and go with it because they share a connector or an unfinished bootstrap. */
  get fedTogether(): Set<SourceEntry> {
    const found = new Set<SourceEntry>([this]);
    for (const { unfinishedFeeders } of found)
      for (const source of unfinishedFeeders.flatMap(({ sources }) => sources)) found.add(source);
    return found;
  }

  get isReserved(): boolean {
    return this.reservedFor !== undefined;
  }

  /** No provider gives it its existing rows, and no connector has. */
  get needsRows(): boolean {
    const hasRows = this.surroundings.cluster ? this.isLoaded : this.bootstrap?.phase === 'completed';
    return !hasRows && !this.feeders.some(({ role }) => role === 'bootstrap');
  }

  /** Its state may have changed. */
  changed(): void {
    if (!this.dropped) this.surroundings.events.report(this, this.status);
  }

  /** The app has started, or is closing. */
  appMoved(): void {
    this.guardWrites();
    this.changed();
  }

  reserveFor(connector: string): void {
    this.reservedFor = connector;
    this.guardWrites();
  }

  /** Holds live writes. One that waits before the app has started would keep it from starting, and so calls `begin`. */
  awaitBootstrap(begin: () => void): void {
    this.topic.held = !this.isLoaded;
    this.topic.feed.moved();
    this.destination.onWait = () => queueMicrotask(begin);
  }

  beginBootstrap(): void {
    const { events, logger } = this.surroundings;
    this.bootstrap = new BootstrapProgress(this, events, logger);
    this.rowsBeforeBootstrap = this.surroundings.cluster ? [] : this.topic.currentRows();
    this.bootstrapError = undefined;
    this.guardWrites();
  }

  /** Takes its cluster's word on its bootstrap. One that has been lost with Redis's data is made again. */
  setLoaded(isLoaded: boolean, hasLoadedRows: boolean): void {
    const provider = this.feeders.find(({ role }) => role === 'bootstrap');
    const wasLoaded = this.isLoaded;
    this.isLoaded = isLoaded;
    this.isPartlyLoaded = !isLoaded && hasLoadedRows && !this.topic.schema.keyed;
    if (provider && isLoaded !== wasLoaded) {
      this.topic.held = !isLoaded;
      this.bootstrapError = undefined;
      this.guardWrites();
      this.topic.feed.moved();
      const { state } = this.surroundings.app;
      if (isLoaded) this.bootstrap?.end();
      else if (state === 'starting') provider.supervisor.arm();
      else if (state === 'running' && !this.stopped) provider.supervisor.start();
      if (provider.sources.every((source) => source.isLoaded)) provider.supervisor.dismiss();
    }
    // A connector on standby is `starting` until the last of its sources has been loaded.
    for (const source of this.fedTogether) source.changed();
  }

  /** With `undo`, a failed one leaves a keyed source as it found it, except in a cluster. */
  endBootstrap(error?: Error, undo = false): void {
    const { topic, rowsBeforeBootstrap: before } = this;
    this.rowsBeforeBootstrap = [];
    this.bootstrap?.end(error);
    if (!error) this.isPartlyLoaded = false;
    const { app, cluster } = this.surroundings;
    if (error && undo && topic.schema.keyed && app.state !== 'stopping' && !cluster) {
      for (const rows of [topic.deletesOfAllBut(before), ...before])
        if (rows.end > rows.start) topic.load(rows, this.surroundings.scheduler.now());
    }
    if (!topic.held) return;
    topic.held = error !== undefined;
    // Another replica may be taking over.
    this.bootstrapError =
      cluster && error instanceof RingsideError && error.code === 'STOPPED' ? undefined : error;
    this.guardWrites();
    topic.feed.moved();
  }

  /** Before the app has started, it only undoes `stop`. */
  start(isEarly: boolean): void {
    const { fedTogether } = this;
    for (const { supervisor } of SourceEntry.feedersOf(fedTogether)) supervisor[isEarly ? 'arm' : 'start']();
    for (const source of fedTogether) source.setStopped(false);
  }

  async stop(grace: number): Promise<void> {
    const { fedTogether } = this;
    for (const source of fedTogether) source.setStopped(true);
    await Promise.all(SourceEntry.feedersOf(fedTogether).map(({ supervisor }) => supervisor.stop(grace)));
  }

  matches(definition: TopicDefinition): boolean {
    return (
      definition.kind === 'source' && comparable(specOf(definition)) === comparable(this.topic.schema.spec)
    );
  }

  /** Refuses the writes that wait, and all later ones. */
  close(reason: string): void {
    const { name } = this;
    const refusal = (): RingsideError =>
      new RingsideError('CLOSED', `Source "${name}": ${reason} Nothing was written.`, { source: name });
    this.destination.refusal = refusal;
    this.gate.refuse(refusal(), true);
  }

  override drop(): void {
    super.drop();
    this.close('it has been dropped.');
  }

  private get unfinishedFeeders(): Feeder[] {
    return this.feeders.filter(({ role }) => role === 'connector' || this.topic.held);
  }

  private static feedersOf(sources: ReadonlySet<SourceEntry>): Feeder[] {
    return [...new Set([...sources].flatMap(({ unfinishedFeeders }) => unfinishedFeeders))];
  }

  private setStopped(stopped: boolean): void {
    this.stopped = stopped;
    this.guardWrites();
    this.changed();
  }

  /** Decides whether the app's own writes are taken. */
  private guardWrites(): void {
    const { name, reservedFor, stopped, bootstrapError: cause } = this;
    const { state } = this.surroundings.app;
    const isTooLate = this.topic.held && state !== 'starting' && state !== 'running';
    const refusal = (code: ErrorCode, reason: string) => (): RingsideError =>
      new RingsideError(
        code,
        `Source "${name}": ${reason} Nothing was written.`,
        { source: name },
        cause && { cause },
      );
    this.source.refusal = reservedFor
      ? refusal(
          'READ_ONLY',
          `only connector "${reservedFor}" writes to it. Write to what that reads instead.`,
        )
      : stopped
        ? refusal('STOPPED', 'it has been stopped.')
        : isTooLate
          ? refusal('CLOSED', 'the app is closing, and its bootstrap has not ended.')
          : cause && refusal('BOOTSTRAP_FAILED', `its bootstrap has not succeeded: ${cause.message}`);
    if (this.source.refusal && this.topic.held) this.gate.refuse(this.source.refusal(), false);
  }
}
