import { RingsideError, topicName, type SourceRef } from '../../../data/src/index.js';
import { policyOf, type RestartPolicy } from '../components/restart.js';
import { Supervisor } from '../components/supervisor.js';
import type { Membership } from '../cluster.js';
import type { Entry } from '../entry.js';
import { StandIn, type Harness } from '../harness.js';
import type { SourceEntry } from '../source-entry.js';
import { Anchor } from './anchor.js';
import type { BootstrapProvider } from './bootstrap-provider.js';
import { BootstrapRunner } from './bootstrap-runner.js';
import { sourcesOf, type AnyConnector } from './connector.js';
import { LocalRunner } from './local-runner.js';
import type { Runner } from './runner.js';
import { checkWorker, WorkerRunner, type WorkerServices } from './worker-runner.js';

/** A connector or a bootstrap provider, with the sources that it writes. */
export interface Feeder {
  readonly role: 'connector' | 'bootstrap';
  readonly name: string;
  readonly sources: readonly SourceEntry[];
  readonly exclusive: boolean;
  readonly everyReplica: boolean;
  /** It is `starting` until its sources have their existing rows. */
  readonly bootstraps: boolean;
  /** What its sources' bootstrap providers wait for. */
  readonly anchor?: Anchor;
  readonly supervisor: Supervisor<Runner>;
}

function liveConnectorsOf({ feeders }: SourceEntry): Feeder[] {
  return feeders.filter(
    ({ role, supervisor: { state } }) => role === 'connector' && state !== 'stopped' && state !== 'error',
  );
}

/** An app's connectors and bootstrap providers. */
export class Feeders {
  all: readonly Feeder[] = [];

  constructor(
    private readonly services: WorkerServices & { readonly cluster: Membership | undefined },
    private readonly harness: Harness | undefined,
  ) {}

  get connectors(): Feeder[] {
    return this.all.filter(({ role }) => role === 'connector');
  }

  /** The connector that writes or reads a topic, and has not ended for good. */
  userOf(topic: string): string | undefined {
    const uses = ({ sources, supervisor }: Feeder): boolean =>
      supervisor.active &&
      [...sources, ...(supervisor.current?.inputs ?? [])].some(({ name }) => name === topic);
    const found = this.all.find(uses);
    return found && `${found.role === 'connector' ? 'connector' : 'bootstrap provider'} "${found.name}"`;
  }

  /** A connector that subscribes to a topic, and would not stop with these sources. */
  readerOf(topic: Entry, stopping: ReadonlySet<unknown>): string | undefined {
    return this.all.find(
      ({ sources, supervisor }) => supervisor.current?.inputs.includes(topic) && !stopping.has(sources[0]),
    )?.name;
  }

  addConnector(connector: AnyConnector, owner: string, inherited: Partial<RestartPolicy>): void {
    const { services, harness } = this;
    const { name, sources } = this.resolve(sourcesOf(connector), connector.name, `${owner}, connector`);
    const label = `Connector "${name}"`;
    const exclusive = connector.exclusive === true;
    for (const source of sources) {
      const rival = source.feeders.find(
        (other) => other.role === 'connector' && (exclusive || other.exclusive),
      );
      if (!rival) continue;
      const message = `${owner}: source "${source.name}" cannot be fed by both "${rival.name}" and "${name}", since one of them allows no other writer.`;
      throw new RingsideError('INVALID_OPTION', message, { source: source.name });
    }
    const module = 'run' in connector || harness ? '' : checkWorker(label, connector);
    const anchor = connector.anchors && !harness ? new Anchor() : undefined;
    const create = (last: Runner | undefined): Runner => {
      const runner: Runner = harness
        ? harness.standIn(new StandIn(name, sources, services))
        : 'run' in connector
          ? new LocalRunner(name, sources, connector, services)
          : new WorkerRunner(name, sources, connector, module, services);
      if (last) runner.follow(last);
      runner.anchor = anchor;
      runner.bootstraps = connector.bootstraps === true && !harness;
      return runner;
    };
    const policy = policyOf(label, inherited, connector.restart);
    const [everyReplica, bootstraps] = [connector.everyReplica === true, connector.bootstraps === true];
    this.add(
      { role: 'connector', name, sources, exclusive, everyReplica, bootstraps, anchor },
      label,
      policy,
      create,
    );
    if (exclusive && !harness) for (const source of sources) source.reserveFor(name);
  }

  /** Under test, a source starts empty. */
  addProvider(provider: BootstrapProvider, owner: string, inherited: Partial<RestartPolicy>): void {
    const { name, sources } = this.resolve(provider.sources, provider.name, `${owner}, bootstrap provider`);
    const label = `Bootstrap provider "${name}"`;
    const taken = sources.find(({ feeders }) => feeders.some(({ role }) => role === 'bootstrap'));
    if (taken)
      throw new RingsideError(
        'INVALID_OPTION',
        `${owner}: source "${taken.name}" has two bootstrap providers.`,
      );
    const policy = policyOf(label, inherited, provider.restart);
    if (this.harness) return;
    const create = (): Runner => new BootstrapRunner(name, sources, provider, this.services);
    const parts = { name, sources, exclusive: false, everyReplica: false, bootstraps: true };
    const feeder = this.add({ role: 'bootstrap', ...parts }, label, policy, create);
    for (const source of sources) source.awaitBootstrap(() => feeder.supervisor.begin());
  }

  begin(): void {
    for (const { supervisor } of this.all) supervisor.begin();
  }

  /** Those that write a source that has been dropped cannot start again. */
  forget(source: SourceEntry): void {
    const gone = source.feeders;
    this.all = this.all.filter((feeder) => !gone.includes(feeder));
    for (const other of gone.flatMap(({ sources }) => sources))
      other.feeders = other.feeders.filter((each) => !gone.includes(each));
  }

  /** Ends the restarts, and gives the runs that have yet to be stopped. */
  retire(): Runner[] {
    for (const { supervisor } of this.all) supervisor.retire();
    return this.all
      .map(({ supervisor }) => supervisor.prepared())
      .filter(({ lifecycle }) => !lifecycle.ended);
  }

  send(source: SourceEntry, message: unknown): void {
    const live = liveConnectorsOf(source);
    if (live.length === 0) {
      const { name } = source;
      throw new RingsideError('NOT_CONNECTED', `send(): source "${name}" has no running connector.`, {
        source: name,
      });
    }
    if (live.some(({ supervisor }) => supervisor.standby)) this.services.cluster?.forward(source, message);
    for (const { supervisor } of live) if (!supervisor.standby) supervisor.prepared().send(message);
  }

  /** Takes what another replica has sent, for the connectors that only this one runs. */
  receive(source: SourceEntry, message: unknown): void {
    for (const { supervisor, everyReplica } of liveConnectorsOf(source))
      if (!supervisor.standby && !everyReplica) supervisor.prepared().send(message);
  }

  /** Starts anew the connectors whose threads read a topic that has been replaced. */
  restartReadersOf(topic: Entry, grace: number): void {
    for (const { supervisor } of this.all) {
      if (!supervisor.current?.inputs.includes(topic)) continue;
      const reason = `"${topic.name}", which it reads, has begun another history. It may miss changes.`;
      this.services.logger.warn(`${supervisor.owner} starts again, because ${reason}`);
      void supervisor.revoke(grace).then(() => supervisor.granted());
    }
  }

  private resolve(
    references: readonly SourceRef[],
    given: string | undefined,
    owner: string,
  ): Pick<Feeder, 'name' | 'sources'> {
    const names = references.map((source) => topicName(source, owner));
    const name = given ?? names.join(', ');
    if (names.length === 0 || new Set(names).size < names.length)
      throw new RingsideError(
        'INVALID_OPTION',
        `${owner} "${name}" must list one source or more, each once.`,
      );
    return {
      name,
      sources: references.map((source) => this.services.catalog.findSource(source, `${owner} "${name}"`)),
    };
  }

  private add(
    parts: Omit<Feeder, 'supervisor'>,
    label: string,
    policy: RestartPolicy,
    create: (last: Runner | undefined) => Runner,
  ): Feeder {
    const { logger, scheduler, cluster } = this.services;
    const permit = cluster?.permitFor(() => feeder);
    const consequence = `, so source ${parts.sources.map(({ name }) => `"${name}"`).join(', ')} is in error`;
    const permitted = (last: Runner | undefined): Runner => Object.assign(create(last), { permit });
    const supervisor = new Supervisor(label, () => consequence, policy, permitted, {
      logger,
      clock: scheduler.clock,
      permit,
    });
    const feeder: Feeder = { ...parts, supervisor };
    supervisor.onChange = () => parts.sources.forEach((source) => source.changed());
    for (const source of parts.sources) source.feeders = [...source.feeders, feeder];
    this.all = [...this.all, feeder];
    return feeder;
  }
}
