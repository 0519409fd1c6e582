import { performance } from 'node:perf_hooks';
import type { DispatcherMetrics } from '../../threads/src/index.js';
import type { Catalog } from './catalog.js';
import { combine, type ComponentState, type Lifecycle } from './component.js';
import type { Feeder } from './connectors/feeders.js';
import type { Entry } from './entry.js';
import type { ReactionEntry } from './reactions/reaction-entry.js';
import { SourceEntry } from './source-entry.js';
import type { ViewEntry } from './views/view-entry.js';

export interface SourceStatus {
  readonly name: string;
  /** That of its connectors and its unfinished bootstrap, or of the app if it has neither. */
  readonly state: ComponentState;
  /** The cause, in state `error`. */
  readonly error?: Error;
  /** `'spsc'` with up to one consumer, `'broadcast'` with more. */
  readonly mode: 'spsc' | 'broadcast';
  /** The subscriber that has kept the source full, without progress, for `slowSubscriberTimeout`. */
  readonly stalledBy?: string;
  /** Its last bootstrap, if it has had one. */
  readonly bootstrap?: { readonly phase: 'started' | 'completed' | 'failed'; readonly rows: number };
}

export interface ViewStatus {
  readonly name: string;
  readonly state: ComponentState;
  /** Why it has stopped, in state `error`. */
  readonly error?: Error;
  readonly mode: 'spsc' | 'broadcast';
  /** The number of its worker. It has none before it starts or after it stops. */
  readonly thread?: number | 'inline';
  /** It has missed changes, so its rows may differ from its query's. */
  readonly incomplete: boolean;
  readonly stalledBy?: string;
}

export interface SinkStatus {
  readonly name: string;
  readonly mode: 'spsc' | 'broadcast';
  readonly stalledBy?: string;
}

export interface ConnectorStatus {
  readonly name: string;
  readonly sources: readonly string[];
  readonly state: ComponentState;
  readonly error?: Error;
  /** The offset of its last transaction that had one. */
  readonly offset?: string;
  /** There, and `true`, while it leaves the work to another replica of its cluster. */
  readonly standby?: true;
  /** How often it has started again after a failure. */
  readonly restarts: number;
}

export interface ReactionStatus {
  readonly name: string;
  readonly topics: readonly string[];
  readonly state: ComponentState;
  readonly error?: Error;
  readonly restarts: number;
  /** The id of its subscription in the `SubscriptionRegistry`. */
  readonly subscription: number;
}

export interface StreamStatus {
  readonly name: string;
  /** What Redis holds of it, as `maxBytes` counts that. */
  readonly bytes: number;
  /** The entries that this replica has yet to read. */
  readonly lag: number;
  /** The group, replica or checkpoint for which writers have waited for `slowSubscriberTimeout`. */
  readonly stalledBy?: string;
}

export interface ClusterStatus {
  /** `starting` until this replica has its topics, and `error` while Redis is away or refuses it, or its work keeps failing. */
  readonly state: ComponentState;
  readonly error?: Error;
  /** How the other replicas' errors name this one. */
  readonly replica: string;
  /** The work that it does for them all. */
  readonly leases: readonly string[];
  /** The topics that another replica has defined in a way that this one cannot follow. */
  readonly superseded: readonly string[];
  readonly streams: readonly StreamStatus[];
}

export interface RingsideStatus {
  readonly state: ComponentState;
  /** No source, view, sink, reaction or cluster is in error or stalled, and no handler has ended in error. */
  readonly healthy: boolean;
  readonly sources: readonly SourceStatus[];
  readonly views: readonly ViewStatus[];
  readonly sinks: readonly SinkStatus[];
  readonly connectors: readonly ConnectorStatus[];
  readonly reactions: readonly ReactionStatus[];
  /** The decorated methods that `onFailure: 'stop'` or `'disconnect'` has ended. */
  readonly endedHandlers: readonly { readonly name: string; readonly error: Error }[];
  /** There if the app has one. */
  readonly cluster?: ClusterStatus;
}

export interface TopicMetrics {
  readonly name: string;
  /** That of its last change, and so how many it has had. */
  readonly sequence: number;
  readonly subscribers: number;
  readonly waitingWrites: number;
  /** The rows of its table, and their size as `maxStateBytes` counts it. 0 if it is append-only. */
  readonly rows: number;
  readonly stateBytes: number;
}

/** Totals since the view was created. */
export interface ViewMetrics {
  readonly name: string;
  /** Its operators' state and its table, as `maxStateBytes` counts them. */
  readonly stateBytes: number;
  readonly lateRows: number;
  /** Rows left out because an expression failed on them, and the last such failure. */
  readonly failedRows: number;
  readonly lastFailure?: string;
  /** Changes of its sources that `backpressure: 'drop'` skipped. */
  readonly missed: number;
  /** Changes that wait for it, or for another view of the same sources. */
  readonly lag: number;
}

export interface RingsideMetrics {
  readonly dispatcher: DispatcherMetrics;
  readonly topics: readonly TopicMetrics[];
  readonly views: readonly ViewMetrics[];
}

function flowOf({ name, mode, topic: { feed, settings } }: Entry): SinkStatus {
  const stall = feed.stall();
  const stalled = stall && performance.now() - stall.since >= settings.slowSubscriberTimeout;
  return { name, mode, stalledBy: stalled ? stall.cursor.reader.name : undefined };
}

export function threadOf({ thread }: ViewEntry): ViewStatus['thread'] {
  return thread === 0 ? 'inline' : thread;
}

export function statusOf(
  app: Lifecycle,
  catalog: Catalog,
  connectors: readonly Feeder[],
  reactionEntries: readonly ReactionEntry[],
  endedHandlers: RingsideStatus['endedHandlers'],
  cluster: ClusterStatus | undefined,
): RingsideStatus {
  const sources = catalog.sources.map((entry) => {
    const { bootstrap } = entry;
    return {
      ...flowOf(entry),
      ...entry.status,
      bootstrap: bootstrap && { phase: bootstrap.phase, rows: bootstrap.rows },
    };
  });
  const views = catalog.views.map((view) => {
    return {
      ...flowOf(view),
      ...combine([view.lifecycle]),
      thread: threadOf(view),
      incomplete: view.incomplete,
    };
  });
  const sinks = catalog.sinks.map(flowOf);
  const reactions = reactionEntries.map(
    ({ name, inputs, subscriber, supervisor: { state, error, restarts } }) => {
      return {
        name,
        topics: inputs.map((input) => input.name),
        state,
        error,
        restarts,
        subscription: subscriber.id,
      };
    },
  );
  return {
    state: app.state,
    endedHandlers,
    healthy:
      endedHandlers.length === 0 &&
      cluster?.state !== 'error' &&
      [...sources, ...views, ...reactions].every(({ state }) => state !== 'error') &&
      [...sources, ...views, ...sinks, ...(cluster?.streams ?? [])].every(
        ({ stalledBy }) => stalledBy === undefined,
      ),
    sources,
    views,
    sinks,
    connectors: connectors.map(
      ({ name, sources: fed, supervisor: { state, error, current, restarts, standby } }) => {
        return {
          name,
          sources: fed.map(({ topic }) => topic.name),
          state,
          error,
          offset: current?.offset,
          ...(standby && { standby }),
          restarts,
        };
      },
    ),
    reactions,
    ...(cluster && { cluster }),
  };
}

export function topicMetrics(entry: Entry): TopicMetrics {
  const { topic } = entry;
  return {
    name: topic.name,
    sequence: topic.log.sequence,
    subscribers: topic.feed.size,
    waitingWrites: entry instanceof SourceEntry ? entry.gate.waiting : 0,
    rows: topic.tableRows,
    stateBytes: topic.tableBytes,
  };
}

export function viewMetrics({ name, gauges }: ViewEntry, lag: number): ViewMetrics {
  const { stateBytes, lateRows, failedRows, lastFailure, missed } = gauges;
  return { name, stateBytes, lateRows, failedRows, lastFailure, missed, lag };
}
