import { setImmediate as nextTurn } from 'node:timers/promises';
import { RingsideError, type Row } from '../../data/src/index.js';
import { Registry, Scheduler, type Item, type Logger, type Subscriber } from '../../delivery/src/index.js';
import { loadParser } from '../../sql/src/index.js';
import { Dispatcher } from '../../threads/src/index.js';
import { Catalog } from './catalog.js';
import type { ClusterHost, Membership } from './cluster.js';
import { Lifecycle } from './component.js';
import { Assembler } from './components/assembler.js';
import { Control } from './components/control.js';
import { ComponentEvents } from './components/events.js';
import { Feeders } from './connectors/feeders.js';
import type { Harness } from './harness.js';
import type { Feature, Root } from './module-options.js';
import type { ReactionEntry } from './reactions/reaction-entry.js';
import { DEFAULT_SETTINGS } from './settings.js';
import { markOf, whenPassed } from './settling.js';
import { Shutdown } from './shutdown.js';
import type { Sink } from './sinks/api.js';
import { openSink } from './sinks/sink.js';
import { StartHooks } from './start-hooks.js';
import { Builder } from './statements/builder.js';
import { Declarations } from './statements/declarations.js';
import { Executor } from './statements/executor.js';
import { statusOf, topicMetrics, viewMetrics, type RingsideMetrics, type RingsideStatus } from './status.js';
import { Subscriptions } from './subscriptions.js';
import { createRuntime } from './views/create-runtime.js';
import { Deployer } from './views/deployer.js';
import type { Views } from './views/views.js';
import { LocalSequencer } from './write/local.js';

/**
 * One app's Ringside, without Nest. Its life is `add` for each module, `prepare`, `holdHandler` for each handler,
 * `handlersBound` and `start`, all that again for each lazily loaded module, and then the three steps of closing.
 * Writes are taken from the first moment to the last.
 */
export class Engine {
  readonly lifecycle = new Lifecycle();
  readonly catalog = new Catalog();
  readonly registry: Registry;
  readonly subscriptions: Subscriptions;
  readonly dispatcher: Dispatcher;
  readonly views: Views;
  /** Under test an app has none, whatever its options say. */
  readonly cluster: Membership | undefined;
  readonly events: ComponentEvents;
  readonly assembler: Assembler;
  readonly control: Control;
  private readonly declarations: Declarations;
  private readonly executor: Executor;
  private readonly scheduler: Scheduler;
  private readonly sequencer: LocalSequencer;
  private readonly shutdown: Shutdown;
  private readonly feeders: Feeders;
  private readonly unprepared: Feature[] = [];
  private readonly endedHandlers: { name: string; error: Error }[] = [];
  private readonly startHooks = new StartHooks(() => this.abandon());
  private isAbandoned = false;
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
    const { catalog } = this;
    const scheduler = (this.scheduler = new Scheduler(harness));
    const sequencer = (this.sequencer = new LocalSequencer(scheduler));
    const registry = (this.registry = new Registry(logger, scheduler, harness?.onFailure));
    const dispatcher = (this.dispatcher = new Dispatcher(root.dispatcher, () => scheduler.runReady()));
    const runtime: ClusterHost['createRuntime'] = (onDeath) =>
      createRuntime(
        { scheduler, dispatcher, dispatcherSettings: root.dispatcher },
        harness ? 0 : root.workers,
        logger,
        onDeath,
      );
    const grace = root.shutdownTimeout / 2;
    const host = {
      catalog,
      registry,
      scheduler,
      logger,
      grace,
      patience: this.patience,
      feeders: () => feeders,
      createRuntime: runtime,
    };
    const cluster = (this.cluster = harness ? undefined : root.join?.(host));
    registry.joinGroup = cluster?.joinGroup;
    const deployer = (this.views = cluster ?? new Deployer(catalog, scheduler, sequencer, logger, runtime));
    const events = (this.events = new ComponentEvents(scheduler));
    const subscriptions = (this.subscriptions = new Subscriptions(catalog, registry, scheduler));
    const shared = { catalog, scheduler, sequencer, logger, registry, events, cluster, app: this.lifecycle };
    const feeders: Feeders = (this.feeders = new Feeders(
      { ...shared, dispatcher, dispatcherSettings: root.dispatcher },
      harness,
    ));
    const assembler = (this.assembler = new Assembler(root, feeders, { ...shared, subscriptions, grace }));
    const userOf = (topic: string): string | undefined =>
      feeders.userOf(topic) ?? assembler.reactionTo(topic);
    const builder = new Builder({ ...shared, root, deployer, feeders, userOf });
    this.control = new Control({
      ...shared,
      builder,
      deployer,
      assembler,
      feeders,
      grace,
    });
    this.lifecycle.onMove = () => catalog.sources.forEach((source) => source.appMoved());
    this.declarations = new Declarations(catalog, builder);
    this.executor = new Executor(catalog, builder, deployer);
    this.shutdown = new Shutdown(root.shutdownTimeout, catalog, registry, deployer);
    this.add(root);
  }

  /** The app's own `slowSubscriberTimeout`. */
  get patience(): number {
    return this.root.settings.slowSubscriberTimeout ?? DEFAULT_SETTINGS.slowSubscriberTimeout;
  }

  /** Its new topics keep all that is written to them until `handlersBound`. */
  add(feature: Feature): void {
    this.declarations.add(feature);
    this.unprepared.push(feature);
  }

  /** Resolves the schemas and connectors of the modules added so far, and starts their views. What is wrong with them is thrown here. */
  async prepare(): Promise<void> {
    const { assembler, declarations } = this;
    const modules = this.unprepared.splice(0).map((feature) => assembler.partsOf(feature));
    for (const parts of modules) declarations.addSources(await assembler.describe(parts), parts.feature);
    declarations.finish();
    for (const parts of modules) {
      const { feature } = parts;
      for (const [name, { profile }] of feature.topics) {
        const { kind } = this.catalog.find(name, `${feature.owner}, option "topics"`);
        if (profile && kind !== 'source') {
          const message = `${feature.owner}: ${kind} "${name}" cannot have option "profile". Set it on its sources.`;
          throw new RingsideError('INVALID_OPTION', message, { option: 'profile' });
        }
        if (feature === this.root || this.declarations.lists(feature, name)) continue;
        const message = `${feature.owner}: option "topics" names "${name}", which is not among its own topics.`;
        throw new RingsideError('INVALID_OPTION', message, { option: 'topics' });
      }
      assembler.addFeeders(parts);
      assembler.addReactions(parts);
    }
    await this.views.deploy();
  }

  /** Subscribes a handler, which gets nothing until its `release`. Before `handlersBound` it starts at sequence 0. */
  holdHandler(topics: unknown, options: unknown, name: string, call: (item: Item) => unknown): Subscriber {
    return this.registry.callback(this.subscriptions.planFor(name, topics, options, 'callback'), call, {
      handler: { name, heldFrom: (topic) => this.catalog.get(topic.name)?.hold?.cursor.offset },
      onGone: (error) => error && this.endedHandlers.push({ name, error }),
    });
  }

  handlersBound(): void {
    for (const entry of this.catalog.all) entry.release();
  }

  /** For a boot that has failed, after which Nest calls no hook: connections to a cluster would keep the process alive. */
  async abandon(): Promise<void> {
    if (!this.cluster) return;
    this.isAbandoned = true;
    for (const source of this.catalog.sources) source.close('the app has failed to start.');
    await this.cluster.close();
  }

  /** Until `start`, a start hook of one of these that throws has the app abandoned. */
  watchBoot(instances: Iterable<unknown>): void {
    if (this.cluster) this.startHooks.watch(instances);
  }

  /** Starts the reactions, bootstrap providers and connectors that have been prepared. */
  start(): void {
    this.startHooks.end();
    if (this.isAbandoned)
      throw new RingsideError('CLOSED', 'The app left its cluster when its boot failed. Create a new app.');
    this.lifecycle.moveTo('running');
    if (this.lifecycle.state !== 'running') return;
    for (const { supervisor } of this.reactions) supervisor.begin();
    this.feeders.begin();
  }

  /** Closing, step 1: stops the connectors and delivers what they wrote. */
  stop(): Promise<void> {
    this.lifecycle.moveTo('stopping');
    this.registry.hurry();
    for (const { supervisor } of this.reactions) supervisor.retire();
    return (this.stopping ??= this.shutdown.stopConnectors(this.feeders.retire()).then(async () => {
      for (const source of this.catalog.sources)
        if (source.topic.held) source.close('the app is closing, and its bootstrap has not ended.');
      await this.shutdown.spendOn(this.cluster?.handOver());
      await this.shutdown.drain();
      await this.shutdown.awaitReactions(this.reactions);
    }));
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
    if (this.cluster) await this.shutdown.drain();
    this.cluster?.stopReading();
    await this.shutdown.drain(true);
    for (const source of this.catalog.sources) source.close('the app has closed.');
    const closing = this.views.close();
    this.handlersBound();
    this.registry.close();
    await Promise.all(this.reactions.map((reaction) => reaction.stop(this.root.shutdownTimeout / 10, true)));
    this.lifecycle.moveTo('stopped');
    await closing;
    await this.events.close();
  }

  async settled(): Promise<void> {
    const { harness, scheduler, catalog } = this;
    await Promise.all([
      this.dispatcher.caughtUp(),
      ...catalog.sources.map(({ gate }) => gate.flushedInTime()),
    ]);
    await this.views.caughtUp('time out');
    const marks = catalog.all.map(({ topic }) => markOf(topic));
    // Subscribers must have been woken before they can say what they wait for, and reports follow in tasks of their own.
    await scheduler.flushed();
    await Promise.all(marks.map((mark) => whenPassed(mark, mark.topic.settings.slowSubscriberTimeout)));
    await scheduler.flushed();
    // A test wants to see what its handlers have written, too.
    if (harness && (!this.views.idle || marks.some(({ topic, offset }) => topic.log.offset > offset)))
      return this.settled();
    harness?.throwFailures();
  }

  async execute(sql: unknown): Promise<Row[]> {
    if (this.lifecycle.ended) throw new RingsideError('CLOSED', 'execute(): the app has closed.');
    return this.executor.execute(sql);
  }

  sink(name: unknown, options: unknown): Sink {
    return openSink(name, options, this);
  }

  send(source: unknown, message: unknown): void {
    this.feeders.send(this.catalog.findSource(source, 'send()'), message);
  }

  status(): RingsideStatus {
    return statusOf(
      this.lifecycle,
      this.catalog,
      this.feeders.connectors,
      this.reactions,
      [...this.endedHandlers],
      this.cluster?.status(),
    );
  }

  metrics(): RingsideMetrics {
    const { dispatcher, catalog } = this;
    const views = catalog.views.map((view) => viewMetrics(view, this.views.lagOf(view)));
    return { dispatcher: dispatcher.metrics(), topics: catalog.all.map(topicMetrics), views };
  }

  get reactions(): ReactionEntry[] {
    return [...this.assembler.reactions.values()];
  }
}
