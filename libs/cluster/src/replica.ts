import { hostname } from 'node:os';
import { performance } from 'node:perf_hooks';
import {
  atMost,
  type ClusterHost,
  type ClusterStatus,
  type Feeder,
  type FeederPermit,
  type JoinGroup,
  type Membership,
  type SourceEntry,
  type ViewEntry,
} from '../../core/src/replicating.js';
import { RingsideError, toError } from '../../data/src/index.js';
import { Arrivals, slowSubscriberOf, unlessStuck } from './catching-up.js';
import { newToken, type Context } from './context.js';
import { Deployment } from './deploying/deployment.js';
import { Groups } from './groups/groups.js';
import { ViewThreads } from './keeping/view-threads.js';
import type { Ledger } from './ledger.js';
import { OWNER, type Settings } from './options.js';
import { Presence } from './presence.js';
import { Mirrors } from './reading/mirrors.js';
import { Setbacks } from './setbacks.js';
import { openStore } from './store/redis-store.js';
import type { SpaceState } from './store/store.js';
import { Streams } from './streams.js';
import { Troubles } from './troubles.js';
import { controllerUnder, pause } from './waiting.js';
import { Workload } from './workload.js';
import type { Outbox } from './writing/outbox.js';
import { Posts } from './writing/posts.js';
import { Writers } from './writing/writers.js';

/** A write that is awaited before the app's modules are all known has the cluster reached after so long. */
const EARLY_WRITE = 250;
/** How long closing waits to tell Redis, which otherwise finds out by the leases' expiry. */
const FAREWELL = 1000;

/** A review looks at every stream, so with so many those of a burst of changes are joined. */
const MANY_STREAMS = 32;

/** One app's part in a cluster. */
export class Replica implements Membership {
  readonly joinGroup: JoinGroup;
  private readonly context: Context;
  private readonly controller = controllerUnder();
  private readonly streams: Streams;
  private readonly troubles: Troubles;
  private readonly directory: Presence<SpaceState>;
  private readonly viewThreads: ViewThreads;
  private readonly deployment: Deployment;
  private readonly mirrors: Mirrors;
  private readonly arrivals: Arrivals;
  private readonly writers: Writers;
  private readonly posts: Posts;
  private readonly groups: Groups;
  private connecting: Promise<void> | undefined = undefined;
  /** Changes to definitions and mirrors are made one at a time. */
  private last: Promise<unknown> = Promise.resolve();
  private isMending = false;
  private isReviewDue = false;
  private hasStarted = false;
  /** Until the app's modules are all known. A failure before then is followed by no hook that would close it. */
  private isBooting = true;
  private earlyTimer: NodeJS.Timeout | undefined;
  private earlyError: Error | undefined = undefined;
  private closing: Promise<void> | undefined = undefined;

  constructor(host: ClusterHost, settings: Settings) {
    const store = openStore(OWNER, {
      ...settings,
      commandTimeout: Math.max(1000, settings.leaseTimeout / 2),
    });
    const replica = `${hostname()}:${process.pid}:${newToken().slice(0, 6)}`;
    const { signal: closed } = this.controller;
    const context = (this.context = {
      ...host,
      settings,
      store,
      replica,
      closed,
      workload: new Workload(),
      setbacks: new Setbacks(settings.leaseTimeout, host.logger),
      ledger: (name: string) => this.streams.ledger(name),
    });
    const owner = {
      applied: (ledger: Ledger, id: number) => this.arrivals.applied(ledger, id),
      impatient: () => void (this.earlyTimer ??= setTimeout(() => this.deployEarly(), EARLY_WRITE)),
    };
    this.directory = new Presence(store.directory, context);
    this.directory.onReport = () => this.reviewSoon();
    this.viewThreads = new ViewThreads(host);
    this.streams = new Streams(
      {
        foldsOf: (ledger) => this.arrivals.mirrorsIn(ledger).map(({ fold }) => fold),
        listingsIn: (ledger) => this.deployment.listingsIn(ledger),
        onReport: () => this.reviewSoon(),
      },
      this.viewThreads,
      context,
    );
    this.troubles = new Troubles(() => [this.directory, ...this.streams.all], context);
    this.deployment = new Deployment(
      context,
      (ledger) => this.streams.keep(ledger),
      (error) => this.troubles.setOwn(error),
    );
    this.mirrors = new Mirrors(this.deployment, (error) => this.mirrorChanged(error), context);
    this.arrivals = new Arrivals(this.mirrors, () => !this.troubles.hasOwn && !this.closing, context);
    this.writers = new Writers(owner, context);
    this.posts = new Posts(owner, this.mirrors.of, context);
    this.groups = new Groups(this.directory, this.mirrors.of, context);
    this.joinGroup = this.groups.join;
  }

  get idle(): boolean {
    return this.outboxes.every(({ isEmpty }) => isEmpty);
  }

  get threads(): readonly number[] {
    return this.viewThreads.runtime.threads;
  }

  private get outboxes(): Outbox[] {
    return [...this.writers.outboxes, ...this.posts.outboxes];
  }

  /** In entries, since another replica may be the one that knows their rows. */
  lagOf(view: ViewEntry): number {
    return this.mirrors.of(view)?.fold.uncomputed ?? 0;
  }

  writingTo(source: SourceEntry): ReturnType<Membership['writingTo']> {
    return { destination: this.writers.add(source), sequencer: this.writers };
  }

  permitFor(feeder: () => Feeder): FeederPermit {
    return this.posts.add(feeder);
  }

  forward(source: SourceEntry, message: unknown): void {
    this.writers.forward(source, message);
  }

  deploy(): Promise<void> {
    this.isBooting = false;
    const deploying = this.troubles.inTime(this.inTurn(() => this.deployAll()));
    // A view that stops calls it, and does not wait.
    deploying.catch(() => undefined);
    return deploying;
  }

  groupsKnown(): Promise<void> {
    return this.troubles.inTime(this.groups.known());
  }

  flushTo(): Promise<void> {
    return atMost(this.context.grace, this.caughtUp());
  }

  async caughtUp(ifFull: 'wait' | 'time out' | 'hurry' = 'wait'): Promise<void> {
    const { closed, patience, setbacks } = this.context;
    const since = performance.now();
    const work = async (): Promise<void> => {
      await Promise.all(this.outboxes.map((outbox) => outbox.flushed()));
      for (const ledger of this.streams.all) if (ledger.written > 0) await this.arrivals.computed(ledger);
      if (ifFull !== 'time out') return;
      for (const isSettled = this.groups.settling(); !isSettled() && !closed.aborted;) await pause(5, closed);
    };
    if (ifFull !== 'time out') return work();
    const obstacle = (): Error | undefined =>
      this.troubles.lasting(patience, since) ??
      (performance.now() - since >= patience ? setbacks.error : undefined) ??
      this.mirrors.all.map((mirror) => slowSubscriberOf(mirror, since)).find(Boolean);
    return unlessStuck(work(), obstacle, this.context);
  }

  async handOver(): Promise<void> {
    await Promise.all([this.posts.retire(), this.groups.retire()]);
  }

  stopReading(): void {
    this.mirrors.stop();
  }

  close(): Promise<void> {
    return (this.closing ??= this.leave());
  }

  status(): ClusterStatus {
    const { replica, workload, setbacks, closed } = this.context;
    const error = this.troubles.error ?? setbacks.error;
    const { superseded } = this.mirrors;
    return {
      state: closed.aborted ? 'stopped' : error ? 'error' : this.hasStarted ? 'running' : 'starting',
      error: closed.aborted ? undefined : error,
      replica,
      leases: workload.names,
      superseded: Array.from(superseded, ({ name }) => name),
      streams: this.streams.status(),
    };
  }

  private inTurn(change: () => Promise<void>): Promise<void> {
    const done = this.last.then(change);
    this.last = done.catch(() => undefined);
    return done;
  }

  private deployEarly(): void {
    const { lobby } = this.writers;
    const deploying = this.inTurn(async () => {
      this.earlyTimer = undefined;
      this.context.closed.throwIfAborted();
      if (!lobby.isEmpty) await this.deployAll();
    });
    this.troubles.inTime(deploying).catch((error: Error) => {
      lobby.abandon(error);
      if (!this.isBooting) return;
      this.earlyError = error;
      void this.close();
    });
  }

  private async deployAll(): Promise<void> {
    const { store, settings, catalog, closed } = this.context;
    if (this.earlyError) throw this.earlyError;
    if (this.closing) return;
    await (this.connecting ??= store.connect(settings.connectTimeout).then(() => {
      closed.addEventListener('abort', store.directory.watch(this.directory.poke));
    }));
    const news = catalog.views.filter((view) => !this.deployment.homeOf(view));
    if (this.deployment.hasDrops) await this.flushTo();
    await this.deployment.assertNew().finally(() => this.attach());
    // As without a cluster, a start gives a view that has stopped another chance.
    const stopped = news.filter(({ lifecycle }) => lifecycle.state === 'error');
    for (const view of stopped) view.resume();
    if (stopped.length > 0) await this.deployment.assertNew();
    const isStarting = (view: ViewEntry): boolean =>
      view.lifecycle.state === 'starting' && this.mirrors.of(view)?.blockedBy === undefined;
    const deadline = performance.now() + 2 * settings.leaseTimeout;
    while (
      catalog.views.filter(this.mirrors.of).some(isStarting) &&
      performance.now() < deadline &&
      !closed.aborted
    )
      await pause(2, closed);
    this.hasStarted = true;
  }

  private async attach(): Promise<void> {
    this.mirrors.review();
    while (!(await this.mirrors.attach())) await pause(20, this.context.closed);
    this.review();
  }

  private mirrorChanged(error: Error | undefined): void {
    const isExpected = !error || (error instanceof RingsideError && error.code === 'POSITION_EXPIRED');
    if (!isExpected) this.troubles.setOwn(error);
    if (this.streams.size < MANY_STREAMS) this.review();
    else this.reviewSoon();
  }

  /** With many streams, one look serves the reports of all. */
  private reviewSoon(): void {
    if (this.isReviewDue) return;
    this.isReviewDue = true;
    void pause(
      Math.min(this.context.settings.leaseTimeout / 20, this.streams.size),
      this.context.closed,
    ).then(() => {
      this.isReviewDue = false;
      this.review();
    });
  }

  private review(): void {
    const { mirrors, deployment } = this;
    if (this.context.closed.aborted) return;
    if (this.hasStarted) this.troubles.log();
    mirrors.review();
    this.arrivals.review((entry) => deployment.homeOf(entry));
    this.writers.review((source) =>
      mirrors.of(source) || mirrors.superseded.has(source) ? deployment.homeOf(source) : undefined,
    );
    this.posts.review();
    this.groups.review();
    this.streams.review();
    if (this.isMending || this.closing || !this.hasStarted) return;
    if (mirrors.missing.length > 0 || deployment.hasOrphans) void this.mend();
  }

  /** Puts right what an outage, a freeze or another replica's deploy has left undone. */
  private async mend(): Promise<void> {
    this.isMending = true;
    try {
      await this.inTurn(async () => {
        await this.deployment.assertOrphans();
        await this.attach();
      });
      this.troubles.setOwn(undefined);
    } catch (thrown) {
      this.troubles.setOwn(toError(thrown));
      await pause(1000, this.context.closed);
    }
    this.isMending = false;
  }

  private async leave(): Promise<void> {
    const { store, catalog } = this.context;
    clearTimeout(this.earlyTimer);
    this.streams.stopOffering();
    this.mirrors.stop();
    const presences = [this.directory, ...Array.from(this.streams.all, ({ presence }) => presence)];
    const farewell = this.handOver().then(() => Promise.all(presences.map((presence) => presence.leave())));
    await atMost(
      FAREWELL,
      farewell.then(() => undefined),
    );
    const unconfirmed = new RingsideError(
      'UNCONFIRMED',
      'The app closed before Redis had confirmed the write.',
    );
    for (const outbox of this.outboxes) outbox.abandon(unconfirmed);
    this.controller.abort(new RingsideError('CLOSED', 'The app has closed.'));
    for (const view of catalog.views) view.lifecycle.moveTo('stopped');
    await Promise.all([store.close(), this.viewThreads.close()]);
  }
}
