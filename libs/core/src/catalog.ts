import { encodeArrow } from '../../data/src/arrow-output.js';
import {
  newEpoch,
  RingsideError,
  Schema,
  suggest,
  topicName,
  type SourceDefinition,
} from '../../data/src/index.js';
import { Topic, type Logger, type Scheduler } from '../../delivery/src/index.js';
import type { Feature } from './module-options.js';
import { Publisher } from './publisher.js';
import { DEFAULT_SETTINGS, type ResolvedSettings } from './settings.js';
import { Gate } from './write/gate.js';
import { LocalDestination, type LocalSequencer } from './write/local.js';
import { SourceWriter } from './write/source-writer.js';

/** One source, with all that the app's thread keeps for it. */
export class Entry {
  readonly topic: Topic;
  readonly destination: LocalDestination;
  readonly gate: Gate;
  /** The app's own writer. */
  readonly source: SourceWriter;
  /** There while any worker reads the topic. */
  publishing: Publisher | undefined;

  constructor(
    schema: Schema,
    readonly settings: ResolvedSettings,
    scheduler: Scheduler,
    sequencer: LocalSequencer,
    logger: Logger,
  ) {
    this.topic = new Topic(
      schema,
      settings,
      { epoch: newEpoch(), sequence: 0 },
      scheduler,
      logger,
      encodeArrow,
    );
    this.destination = new LocalDestination(this.topic);
    this.gate = new Gate(this.destination, sequencer);
    this.source = new SourceWriter(this.gate, scheduler, false);
  }

  publisher(): Publisher {
    return (this.publishing ??= new Publisher(this.topic, () => (this.publishing = undefined)));
  }
}

/** The topics of one app, by name. */
export class Catalog {
  private readonly entries = new Map<string, Entry>();

  constructor(
    private readonly root: Feature,
    private readonly scheduler: Scheduler,
    private readonly sequencer: LocalSequencer,
    private readonly logger: Logger,
  ) {}

  get all(): Entry[] {
    return [...this.entries.values()];
  }

  has(name: string): boolean {
    return this.entries.has(name);
  }

  /** Several modules may list one source, as long as they agree about it. Gives the entry if it is new. */
  declare(definition: SourceDefinition, feature: Feature): Entry | undefined {
    const { root } = this;
    const { name } = definition;
    const own = { ...feature.settings, ...root.topics.get(name), ...feature.topics.get(name) };
    const known = this.entries.get(name);
    if (!known) {
      const settings = { ...DEFAULT_SETTINGS, ...root.settings, ...own };
      const entry = new Entry(Schema.of(definition), settings, this.scheduler, this.sequencer, this.logger);
      this.entries.set(name, entry);
      return entry;
    }
    this.find(definition, feature.owner);
    const option = (Object.keys(own) as (keyof ResolvedSettings)[]).find(
      (key) => own[key] !== known.settings[key],
    );
    if (option === undefined) return undefined;
    throw new RingsideError(
      'INVALID_OPTION',
      `${feature.owner}: another module lists source "${name}" with a different "${option}". ` +
        'Set it once, under `topics` in forRoot().',
      { source: name, option },
    );
  }

  /** `owner` starts the message if there is no such topic. */
  find(reference: unknown, owner: string): Entry {
    const name = topicName(reference, owner);
    const entry = this.entries.get(name);
    if (!entry) {
      throw new RingsideError(
        'UNKNOWN_TOPIC',
        `${owner}: unknown topic "${name}". ${suggest(name, [...this.entries.keys()])} ` +
          'A source must be listed in `sources` of forRoot() or forFeature().',
        { topic: name },
      );
    }
    if (typeof reference === 'string' || entry.topic.schema.matches(reference as SourceDefinition))
      return entry;
    const message = `${owner}: source "${name}" is already defined with other columns or another key.`;
    throw new RingsideError('INVALID_DEFINITION', message, { source: name });
  }
}
