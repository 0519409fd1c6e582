import { encodeArrow } from '../../data/src/arrow-output.js';
import {
  newEpoch,
  Schema,
  type SchemaSpec,
  type TopicDefinition,
  type TopicKind,
} from '../../data/src/index.js';
import { Topic, type Logger, type Scheduler } from '../../delivery/src/index.js';
import { mostEager, type WaitStrategy } from '../../threads/src/index.js';
import type { Membership } from './cluster.js';
import type { Lifecycle } from './component.js';
import type { ComponentEvents } from './components/events.js';
import { Publisher } from './publisher.js';
import type { ResolvedSettings } from './settings.js';
import { StartupHold } from './startup-hold.js';

/** What the topics of one app share. */
export interface Surroundings {
  readonly scheduler: Scheduler;
  readonly logger: Logger;
  readonly events: ComponentEvents;
  readonly app: Lifecycle;
  readonly cluster: Membership | undefined;
}

/** One topic, with all that the app's thread keeps for it. */
export abstract class Entry {
  readonly name: string;
  readonly kind: TopicKind;
  /** In a cluster it is replaced whenever the replica takes up another history. */
  topic: Topic;
  /** The views and sinks that read it. */
  readonly readers = new Set<Entry>();
  /** What sinks and their readers ask for in place of its own setting. */
  readonly preferences = new Map<object, WaitStrategy>();
  /** There while any worker's module reads the topic. */
  publishing: Publisher | undefined;
  /** There until the handlers of its module have been bound. */
  hold: StartupHold | undefined;
  dropped = false;

  constructor(
    spec: SchemaSpec,
    readonly settings: ResolvedSettings,
    readonly inputs: readonly Entry[],
    { scheduler, logger, cluster }: Surroundings,
  ) {
    this.name = spec.name;
    this.kind = spec.kind;
    const schema = new Schema(spec, () => scheduler.clock.now());
    this.topic = new Topic(
      schema,
      settings,
      { epoch: newEpoch(), sequence: 0 },
      scheduler,
      logger,
      encodeArrow,
    );
    if (cluster) this.topic.replication = { secret: undefined, caughtUp: () => cluster.deploy() };
    for (const input of inputs) input.readers.add(this);
  }

  /** Whether it is the topic that this definition describes. */
  abstract matches(definition: TopicDefinition): boolean;

  get subscribers(): number {
    return this.topic.feed.size - Number(this.hold !== undefined);
  }

  get mode(): 'spsc' | 'broadcast' {
    return this.subscribers + this.readers.size > 1 ? 'broadcast' : 'spsc';
  }

  /** How the dispatcher waits for the thread that writes it. */
  get waitStrategy(): WaitStrategy {
    return this.preferences.size > 0 ? mostEager([...this.preferences.values()]) : this.settings.waitStrategy;
  }

  /** It and all that is built on it, however far downstream. */
  family(): Entry[] {
    const found = new Set<Entry>([this]);
    for (const entry of found) for (const reader of entry.readers) found.add(reader);
    return [...found];
  }

  publisher(): Publisher {
    const { topic } = this;
    return (this.publishing ??= new Publisher(
      topic,
      () => topic === this.topic && (this.publishing = undefined),
    ));
  }

  /** Its subscribers are left for the caller to move. */
  replaceTopic(next: Topic): void {
    const { topic, hold } = this;
    next.held = topic.held;
    this.topic = next;
    this.publishing = undefined;
    hold?.release();
    this.hold = hold && new StartupHold(next);
  }

  release(): void {
    this.hold?.release();
    this.hold = undefined;
  }

  /** It has left the catalog. Changes that are on their way may still reach it. */
  drop(): void {
    this.dropped = true;
    this.release();
    for (const input of this.inputs) input.readers.delete(this);
  }

  /** It has been dropped, and has had its last change. */
  dispose(): void {}
}
