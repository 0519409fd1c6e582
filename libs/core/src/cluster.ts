// What the engine asks of a cluster. The one implementation is libs/cluster.
import type { Commit } from '../../data/src/index.js';
import type { JoinGroup, Logger, Registry, Scheduler } from '../../delivery/src/index.js';
import type { Catalog } from './catalog.js';
import type { Permit } from './components/supervisor.js';
import type { Feeder, Feeders } from './connectors/feeders.js';
import type { Credit } from './inlet.js';
import type { SourceEntry } from './source-entry.js';
import type { ClusterStatus } from './status.js';
import type { Runtime } from './views/runtime.js';
import type { Views } from './views/views.js';
import type { Destination, Sequencer, SourceDestination } from './write/destination.js';
import type { Gate } from './write/gate.js';

/** The key of a `Cluster`'s only method, which users do not call. */
export const JOIN = Symbol.for('ringside.join');

/** What `redisStreams()` gives. */
export interface Cluster {
  readonly kind: 'cluster';
}

export type Join = (host: ClusterHost) => Membership;

export interface ClusterHost {
  readonly catalog: Catalog;
  readonly registry: Registry;
  readonly scheduler: Scheduler;
  readonly logger: Logger;
  readonly feeders: () => Feeders;
  /** How long a component may take to stop. */
  readonly grace: number;
  /** The app's own `slowSubscriberTimeout`. */
  readonly patience: number;
  readonly createRuntime: (onDeath: (thread: number, cause: Error) => void) => Runtime;
}

/** The way from a connector or a bootstrap provider to the cluster. Nothing passes once its lease is gone. */
export interface Route {
  readonly cluster: { readonly name: string };
  /** One for each of its sources. */
  readonly gates: readonly Gate<Destination & { readonly topic: Credit }>[];
  /** That of the last commit to have taken this way, or else the one that the cluster had stored. */
  readonly offset: string | undefined;
  /** Takes a commit whether or not there is room, and resolves once it is stored. */
  commit(commit: Commit<Destination>): Promise<void>;
  flushed(): Promise<void>;
}

export interface FeederPermit extends Permit {
  /** There while it is held. */
  readonly route: Route | undefined;
}

/** One app's part in a cluster. `deploy` brings the cluster in line with the whole catalog, not only with its views. */
export interface Membership extends Views {
  readonly joinGroup: JoinGroup;
  /** For the app's own writes. */
  writingTo(source: SourceEntry): { destination: SourceDestination; sequencer: Sequencer };
  permitFor(feeder: () => Feeder): FeederPermit;
  /** Sends a message to the source's connectors on the other replicas. */
  forward(source: SourceEntry, message: unknown): void;
  /** Resolves once the cluster knows where each new group begins. */
  groupsKnown(): Promise<void>;
  /** Closing: leaves connectors and groups to the other replicas. */
  handOver(): Promise<void>;
  /** Closing: takes no more of the cluster's changes, of which there would be no end. */
  stopReading(): void;
  status(): ClusterStatus;
}
