import { performance } from 'node:perf_hooks';
import type { DispatcherMetrics } from '../../threads/src/index.js';
import type { Entry } from './catalog.js';
import { combine, type ComponentState, type Lifecycle } from './component.js';
import type { Runner } from './connectors/runner.js';

export interface SourceStatus {
  readonly name: string;
  /** That of its connectors, or of the app if it has none. The app's own writes are taken until it closes. */
  readonly state: ComponentState;
  /** The cause, in state `error`. */
  readonly error?: Error;
  /** `'spsc'` with up to one consumer, `'broadcast'` with more. */
  readonly mode: 'spsc' | 'broadcast';
  /** The subscriber that has kept the source full, without progress, for `slowSubscriberTimeout`. */
  readonly stalledBy?: string;
}

export interface ConnectorStatus {
  readonly name: string;
  readonly sources: readonly string[];
  readonly state: ComponentState;
  readonly error?: Error;
  /** The offset of its last transaction that had one. */
  readonly offset?: string;
}

export interface RingsideStatus {
  readonly state: ComponentState;
  /** No source is in error or stalled, and no handler has ended in error. */
  readonly healthy: boolean;
  readonly sources: readonly SourceStatus[];
  readonly connectors: readonly ConnectorStatus[];
  /** The decorated methods that `onFailure: 'stop'` or `'disconnect'` has ended. */
  readonly endedHandlers: readonly { readonly name: string; readonly error: Error }[];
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

export interface RingsideMetrics {
  readonly dispatcher: DispatcherMetrics;
  readonly topics: readonly TopicMetrics[];
}

function sourceStatus(entry: Entry, app: Lifecycle, runners: readonly Runner[]): SourceStatus {
  const { name, feed, settings } = entry.topic;
  const own = runners.filter((runner) => runner.sources.includes(entry)).map((runner) => runner.lifecycle);
  const stall = feed.stall();
  const stalled = stall && performance.now() - stall.since >= settings.slowSubscriberTimeout;
  return {
    name,
    ...combine(own.length > 0 ? own : [app]),
    mode: feed.size > 1 ? 'broadcast' : 'spsc',
    stalledBy: stalled ? stall.cursor.reader.name : undefined,
  };
}

export function statusOf(
  app: Lifecycle,
  entries: readonly Entry[],
  runners: readonly Runner[],
  endedHandlers: RingsideStatus['endedHandlers'],
): RingsideStatus {
  const sources = entries.map((entry) => sourceStatus(entry, app, runners));
  return {
    state: app.state,
    endedHandlers,
    healthy:
      endedHandlers.length === 0 &&
      sources.every(({ state, stalledBy }) => state !== 'error' && stalledBy === undefined),
    sources,
    connectors: runners.map(({ name, sources: fed, lifecycle: { state, error }, offset }) => {
      return { name, sources: fed.map(({ topic }) => topic.name), state, error, offset };
    }),
  };
}

export function topicMetrics({ topic, gate }: Entry): TopicMetrics {
  return {
    name: topic.name,
    sequence: topic.log.sequence,
    subscribers: topic.feed.size,
    waitingWrites: gate.waiting,
    rows: topic.tableRows,
    stateBytes: topic.tableBytes,
  };
}
