import { RingsideError, sourceSpec, type SchemaSpec, type TopicDefinition } from '../../data/src/index.js';
import { Entry, type Surroundings } from './entry.js';
import { EventTime } from './event-time.js';
import type { ResolvedSettings } from './settings.js';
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
  readonly destination: LocalDestination;
  readonly gate: Gate;
  /** The app's own writer. */
  readonly source: SourceWriter;
  /** There if it declares a watermark. */
  readonly eventTime: EventTime | undefined;
  /** The running views that its writers wait for. */
  readonly circuits = new Set<{ caughtUp(): Promise<void> }>();
  /** Whether a view has been given its changes, so that its log is not to be replayed. */
  followed = false;

  constructor(
    spec: SchemaSpec,
    settings: ResolvedSettings,
    surroundings: Surroundings,
    sequencer: LocalSequencer,
  ) {
    super(spec, settings, [], surroundings);
    this.destination = new LocalDestination(this.topic);
    this.gate = new Gate(this.destination, sequencer);
    this.source = new SourceWriter(this.gate, surroundings.scheduler, false);
    this.eventTime = spec.watermark && new EventTime(this.topic, spec.watermark);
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
}
