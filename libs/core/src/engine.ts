import { setImmediate as nextTurn } from 'node:timers/promises';
import { RingsideError, topicName, type SourceDefinition } from '../../data/src/index.js';
import {
  Registry,
  Scheduler,
  type Item,
  type Logger,
  type Subscriber,
  type Topic,
} from '../../delivery/src/index.js';
import { loadParser } from '../../sql/src/index.js';
import { Dispatcher } from '../../threads/src/index.js';
import { Catalog } from './catalog.js';
import { Lifecycle } from './component.js';
import { sourcesOf, type AnyConnector } from './connectors/connector.js';
import { LocalRunner } from './connectors/local-runner.js';
import type { Runner } from './connectors/runner.js';
import { WorkerRunner } from './connectors/worker-runner.js';
import { StandIn, type Harness } from './harness.js';
import { SOURCES_RULE, type Feature, type Root } from './module-options.js';
import { DEFAULT_SETTINGS } from './settings.js';
import { markOf, whenPassed } from './settling.js';
import { Shutdown } from './shutdown.js';
import { StartupHold } from './startup-hold.js';
import { statusOf, topicMetrics, type RingsideMetrics, type RingsideStatus } from './status.js';
import { Subscriptions } from './subscriptions.js';
import { closedSource, LocalSequencer } from './write/local.js';

/**
 * One app's Ringside, without Nest. Its life is `add` for each module, `prepare`, `holdHandler` for each handler,
 * `handlersBound` and `start`, all that again for each lazily loaded module, and then the three steps of closing.
 * Writes are taken from the first moment to the last.
 */
export class Engine {
  readonly lifecycle = new Lifecycle();
  readonly catalog: Catalog;
  readonly registry: Registry;
  readonly subscriptions: Subscriptions;
  readonly dispatcher: Dispatcher;
  private readonly scheduler: Scheduler;
  private readonly sequencer: LocalSequencer;
  private readonly shutdown: Shutdown;
  private readonly runners: Runner[] = [];
  private readonly unprepared: Feature[] = [];
  private readonly holds = new Map<Topic, StartupHold>();
  private readonly endedHandlers: { name: string; error: Error }[] = [];
  private stopping?: Promise<void>;

  /** The parser is loaded first, so that subscribing with a SQL condition need not wait for it. */
  static async create(root: Root, logger: Logger, harness?: Harness): Promise<Engine> {
    await loadParser();
    return new Engine(root, logger, harness);
  }

  private constructor(
    private readonly root: Root,
    readonly logger: Logger,
    private readonly harness: Harness | undefined,
  ) {
    this.scheduler = new Scheduler(harness);
    this.sequencer = new LocalSequencer(this.scheduler);
    this.catalog = new Catalog(root, this.scheduler, this.sequencer, logger);
    this.registry = new Registry(logger, this.scheduler, harness?.onFailure);
    this.subscriptions = new Subscriptions(this.catalog, this.registry, this.scheduler);
    this.dispatcher = new Dispatcher(root.dispatcher, () => this.scheduler.runReady());
    this.shutdown = new Shutdown(root.shutdownTimeout, this.catalog, this.registry);
    this.add(root);
  }

  /** The app's own `slowSubscriberTimeout`. */
  get patience(): number {
    return this.root.settings.slowSubscriberTimeout ?? DEFAULT_SETTINGS.slowSubscriberTimeout;
  }

  /** Its new sources keep all that is written to them until `handlersBound`. */
  add(feature: Feature): void {
    for (const definition of feature.sources) this.declare(definition, feature);
    this.unprepared.push(feature);
  }

  /** Resolves the schemas and connectors of the modules added so far. What is wrong with them is thrown here. */
  async prepare(): Promise<void> {
    const features = this.unprepared.splice(0);
    const described = new Map<Feature, string[]>();
    for (const feature of features) described.set(feature, await this.describe(feature));
    for (const feature of features) {
      const own = [...feature.sources.map(({ name }) => name), ...(described.get(feature) ?? [])];
      for (const name of feature.topics.keys()) {
        this.catalog.find(name, `${feature.owner}, option "topics"`);
        if (feature === this.root || own.includes(name)) continue;
        const message = `${feature.owner}: option "topics" names "${name}", which is not among its own sources.`;
        throw new RingsideError('INVALID_OPTION', message, { option: 'topics' });
      }
      for (const connector of feature.connectors)
        this.runners.push(this.createRunner(connector, feature.owner));
    }
  }

  /** Subscribes a handler, which gets nothing until its `release`. Before `handlersBound` it starts at sequence 0. */
  holdHandler(topics: unknown, options: unknown, name: string, call: (item: Item) => unknown): Subscriber {
    return this.registry.callback(this.subscriptions.planFor(name, topics, options, 'callback'), call, {
      handler: { name, heldFrom: (topic) => this.holds.get(topic)?.cursor.offset },
      onGone: (error) => error && this.endedHandlers.push({ name, error }),
    });
  }

  handlersBound(): void {
    for (const hold of this.holds.values()) hold.release();
    this.holds.clear();
  }

  /** Starts the connectors that have been prepared. */
  start(): void {
    this.lifecycle.moveTo('running');
    if (this.lifecycle.state === 'running') for (const runner of this.runners) runner.start();
  }

  /** Closing, step 1: stops the connectors and delivers what they wrote. */
  stop(): Promise<void> {
    this.lifecycle.moveTo('stopping');
    this.registry.hurry();
    return (this.stopping ??= this.shutdown.stopConnectors(this.runners).then(() => this.shutdown.drain()));
  }

  /** Step 2: completes channels and Observables. */
  async endStreams(): Promise<void> {
    await this.shutdown.drain();
    this.subscriptions.endStreams();
    // Lets their responses end before the HTTP server looks for idle connections to close.
    await nextTurn();
  }

  /** Step 3: delivers the app's last writes, refuses any more, and completes the other subscribers. */
  async close(): Promise<void> {
    await this.shutdown.drain(true);
    for (const { destination, gate } of this.catalog.all) {
      destination.closed = true;
      gate.refuse(closedSource(gate.name), true);
    }
    this.handlersBound();
    this.registry.close();
    this.lifecycle.moveTo('stopped');
  }

  async settled(): Promise<void> {
    const { harness, scheduler } = this;
    const entries = this.catalog.all;
    await Promise.all([this.dispatcher.caughtUp(), ...entries.map(({ gate }) => gate.flushedInTime())]);
    const marks = entries.map(({ topic }) => markOf(topic));
    // Subscribers must have been woken before they can say what they wait for, and reports follow in tasks of their own.
    await scheduler.flushed();
    await Promise.all(marks.map((mark) => whenPassed(mark, mark.topic.settings.slowSubscriberTimeout)));
    await scheduler.flushed();
    // A test wants to see what its handlers have written, too.
    if (harness && marks.some(({ topic, offset }) => topic.log.offset > offset)) return this.settled();
    harness?.throwFailures();
  }

  send(source: unknown, message: unknown): void {
    const entry = this.catalog.find(source, 'send()');
    const runners = this.runners.filter((runner) => runner.sources.includes(entry));
    const live = runners.filter((runner) => !runner.lifecycle.ended);
    if (live.length === 0) {
      const { name } = entry.topic;
      throw new RingsideError('NOT_CONNECTED', `send(): source "${name}" has no running connector.`, {
        source: name,
      });
    }
    for (const runner of live) runner.send(message);
  }

  status(): RingsideStatus {
    return statusOf(this.lifecycle, this.catalog.all, this.runners, [...this.endedHandlers]);
  }

  metrics(): RingsideMetrics {
    return { dispatcher: this.dispatcher.metrics(), topics: this.catalog.all.map(topicMetrics) };
  }

  private declare(definition: SourceDefinition, feature: Feature): void {
    const entry = this.catalog.declare(definition, feature);
    if (entry) this.holds.set(entry.topic, new StartupHold(entry.topic));
  }

  private async describe(feature: Feature): Promise<string[]> {
    const names: string[] = [];
    for (const connector of feature.connectors) {
      if (!('describe' in connector)) continue;
      const definitions = SOURCES_RULE(await connector.describe?.(), (reason) => {
        throw new RingsideError(
          'INVALID_DEFINITION',
          `${feature.owner}: what a connector's describe() gives ${reason}`,
        );
      });
      for (const definition of definitions) this.declare(definition, feature);
      names.push(...definitions.map(({ name }) => name));
    }
    return names;
  }

  private createRunner(connector: AnyConnector, owner: string): Runner {
    const references = sourcesOf(connector);
    const names = references.map((source) => topicName(source, `${owner}, a connector`));
    const name = connector.name ?? names.join(', ');
    if (names.length === 0 || new Set(names).size < names.length) {
      throw new RingsideError(
        'INVALID_OPTION',
        `${owner}: connector "${name}" must list one source or more, each once.`,
      );
    }
    const sources = references.map((source) => this.catalog.find(source, `${owner}, connector "${name}"`));
    const { logger, catalog, sequencer, dispatcher } = this;
    if (this.harness) {
      const standIn = new StandIn(name, sources, logger);
      this.harness.standIns.push(standIn);
      return standIn;
    }
    if ('run' in connector) return new LocalRunner(name, sources, logger, connector, this.scheduler);
    const services = { logger, catalog, sequencer, dispatcher, dispatcherSettings: this.root.dispatcher };
    return new WorkerRunner(name, sources, connector, services);
  }
}
