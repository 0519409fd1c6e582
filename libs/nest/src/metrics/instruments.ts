import type { ClusterStatus } from '../../../core/src/index.js';
import { healthOf, readinessOf } from '../health/problems.js';
import type { Sample } from './sample.js';

/** A label names a component, and never a subscription, so the number of series does not grow with the clients. */
export type Point = readonly [value: number, labels: Record<string, string>];

export interface Instrument {
  /** OpenTelemetry's. Prometheus's follows from it, the kind and the unit. */
  readonly name: string;
  readonly kind: 'counter' | 'gauge';
  readonly unit?: 'By' | 's';
  readonly description: string;
  readonly read: (sample: Sample) => Point[];
}

type Reader = Instrument['read'];

function counter(name: string, description: string, read: Reader): Instrument {
  return { name: `ringside.${name}`, kind: 'counter', description, read };
}

function gauge(name: string, description: string, read: Reader, unit?: Instrument['unit']): Instrument {
  return { name: `ringside.${name}`, kind: 'gauge', description, read, unit };
}

/** Items that share a name, as two connectors may, are one series. */
function per<Item extends { readonly name: string }>(
  label: string,
  list: (sample: Sample) => readonly Item[],
) {
  return (value: (item: Item) => number | boolean): Reader =>
    (sample) => {
      const sums = new Map<string, number>();
      for (const item of list(sample)) sums.set(item.name, (sums.get(item.name) ?? 0) + Number(value(item)));
      return [...sums].map(([name, sum]) => [sum, { [label]: name }]);
    };
}

function single(value: (sample: Sample) => number | boolean): Reader {
  return (sample) => [[Number(value(sample)), {}]];
}

/** An app without a cluster has no such series. */
function ofCluster(value: (cluster: ClusterStatus) => number | boolean): Reader {
  return ({ status: { cluster } }) => (cluster ? [[Number(value(cluster)), {}]] : []);
}

const streams = per('stream', ({ status }) => status.cluster?.streams ?? []);
const topics = per('topic', ({ metrics }) => metrics.topics);
const flows = per('topic', ({ status }) => [...status.sources, ...status.views, ...status.sinks]);
const audiences = per('topic', (sample) => sample.audiences);
const bootstrapped = per('source', ({ status }) => status.sources.filter(({ bootstrap }) => bootstrap));
const connectors = per('connector', ({ status }) => status.connectors);
const views = per('view', ({ metrics }) => metrics.views);
const viewStatuses = per('view', ({ status }) => status.views);
const reactions = per('reaction', (sample) => sample.reactions);
const reactionStatuses = per('reaction', ({ status }) => status.reactions);

const STATES = ['starting', 'running', 'stopping', 'stopped', 'error'] as const;
const QUANTILES = { p50: '0.5', p90: '0.9', p99: '0.99', p999: '0.999', max: '1' };

const states: Reader = ({ status }) =>
  (['source', 'view', 'reaction'] as const).flatMap((kind) =>
    status[`${kind}s`].flatMap(({ name, state: actual }) =>
      STATES.map((state): Point => [Number(state === actual), { kind, name, state }]),
    ),
  );

const latencies: Reader = ({ metrics: { dispatcher } }) =>
  Object.entries(dispatcher.latency.samples > 0 ? QUANTILES : {}).map(([field, quantile]) => [
    dispatcher.latency[field as keyof typeof QUANTILES] / 1e9,
    { quantile },
  ]);

// prettier-ignore
export const INSTRUMENTS: readonly Instrument[] = [
  gauge('healthy', '1 unless something is in error or stalled', single(({ status }) => healthOf(status).status === 'up')),
  gauge('ready', '1 if it is healthy, and nothing is starting or closing', single(({ status }) => readinessOf(status).status === 'up')),
  gauge('component.state', '1 for the state that a component is in, and 0 for the others', states),

  counter('topic.changes', 'Changes committed', topics((topic) => topic.sequence)),
  gauge('topic.rows', 'Rows in the table of a keyed topic', topics((topic) => topic.rows)),
  gauge('topic.state', 'The size of that table', topics((topic) => topic.stateBytes), 'By'),
  gauge('topic.subscribers', 'Subscribers', topics((topic) => topic.subscribers)),
  gauge('topic.waiting_writes', 'Writes that wait for room', topics((topic) => topic.waitingWrites)),
  gauge('topic.stalled', '1 while a subscriber keeps it full without progress', flows((flow) => flow.stalledBy !== undefined)),

  gauge('subscriptions.lag', 'Changes that wait, over all subscriptions', audiences((all) => all.lag)),
  gauge('subscriptions.max_lag', 'Changes that wait for the subscription that is furthest behind', audiences((all) => all.maxLag)),
  counter('subscriptions.delivered', 'Changes and snapshot rows handed over', audiences((all) => all.delivered)),
  counter('subscriptions.dropped', 'Changes that subscriptions missed', audiences((all) => all.dropped)),
  counter('subscriptions.failed', 'Calls that failed for good', audiences((all) => all.failed)),
  counter('subscriptions.retried', 'Calls made again', audiences((all) => all.retried)),

  gauge('source.bootstrap_rows', 'Rows that its last bootstrap has loaded', bootstrapped((source) => source.bootstrap?.rows ?? 0)),
  counter('connector.restarts', 'Starts after a failure', connectors((connector) => connector.restarts)),

  gauge('view.lag', 'Changes that wait for it', views((view) => view.lag)),
  gauge('view.state', 'The size of its operators and its table', views((view) => view.stateBytes), 'By'),
  gauge('view.incomplete', '1 if it has missed changes', viewStatuses((view) => view.incomplete)),
  counter('view.late_rows', 'Rows that came after their watermark', views((view) => view.lateRows)),
  counter('view.failed_rows', 'Rows on which an expression failed', views((view) => view.failedRows)),
  counter('view.missed', 'Changes that it skipped', views((view) => view.missed)),

  gauge('reaction.lag', 'Changes that wait for it', reactions((reaction) => reaction.lag)),
  counter('reaction.delivered', 'Changes and snapshot rows handed to it', reactions((reaction) => reaction.delivered)),
  counter('reaction.dropped', 'Changes that it missed', reactions((reaction) => reaction.dropped)),
  counter('reaction.failed', 'Calls that failed for good', reactions((reaction) => reaction.failed)),
  counter('reaction.restarts', 'Starts after a failure', reactionStatuses((reaction) => reaction.restarts)),

  gauge('cluster.connected', '1 while this replica has its topics and reaches Redis', ofCluster(({ state }) => state === 'running')),
  gauge('cluster.leases', 'Streams, connectors and groups that this replica runs for all', ofCluster(({ leases }) => leases.length)),
  gauge('cluster.superseded', 'Topics whose stored definition this replica cannot follow', ofCluster(({ superseded }) => superseded.length)),
  gauge('stream.size', 'What Redis holds of it', streams((stream) => stream.bytes), 'By'),
  gauge('stream.lag', 'Entries that this replica has yet to read', streams((stream) => stream.lag)),
  gauge('stream.stalled', '1 while it is full, and its writers have waited too long', streams((stream) => stream.stalledBy !== undefined)),

  counter('dispatcher.dispatched', 'Rows committed from workers', single(({ metrics }) => metrics.dispatcher.dispatched)),
  counter('dispatcher.dropped', 'Rows of commits whose worker died', single(({ metrics }) => metrics.dispatcher.dropped)),
  counter('dispatcher.unresolved', 'Corrupt notifications', single(({ metrics }) => metrics.dispatcher.unresolved)),
  gauge('dispatcher.latency', 'From a notification to its pop, since the start', latencies, 's'),
];
