import {
  accepting,
  anything,
  duration,
  integer,
  isDefinition,
  label,
  listOf,
  parseOptions,
  record,
  type Duration,
  type Rule,
  type SourceDefinition,
  type ViewDefinition,
} from '../../data/src/index.js';
import type { DispatcherSettings } from '../../threads/src/index.js';
import { JOIN, type Cluster, type Join } from './cluster.js';
import { restart, type Restart, type RestartPolicy } from './components/restart.js';
import type { BootstrapProvider } from './connectors/bootstrap-provider.js';
import { isConnector, type AnyConnector } from './connectors/connector.js';
import { isReaction, type AnyReaction } from './reactions/reaction.js';
import {
  DEFAULT_SHUTDOWN_TIMEOUT,
  resolveDispatcher,
  TOPIC_RULES,
  type DispatcherOptions,
  type SettingsLayer,
  type TopicSettings,
} from './settings.js';

/** Stands for the app's instance of it, so it must be among some module's `providers`. */
export type Class<T> = abstract new (...args: never[]) => T;

export interface RingsideFeatureOptions extends TopicSettings {
  readonly sources?: readonly SourceDefinition[];
  readonly views?: readonly ViewDefinition[];
  /** CREATE SOURCE, CREATE MATERIALIZED VIEW and CREATE SINK statements: one script, or several. */
  readonly sql?: string | readonly string[];
  readonly connectors?: readonly (AnyConnector | Class<AnyConnector>)[];
  readonly bootstrap?: readonly (BootstrapProvider | Class<BootstrapProvider>)[];
  readonly reactions?: readonly (AnyReaction | Class<AnyReaction>)[];
  /** What follows the failure of a connector, a bootstrap provider or a reaction that has no `restart` of its own. */
  readonly restart?: Restart;
  /** Settings of single topics, by name. */
  readonly topics?: Readonly<Record<string, TopicSettings>>;
}

export interface RingsideOptions extends RingsideFeatureOptions {
  /** Makes the app one of several replicas that share their topics. See `redisStreams` in `nestjs-ringside/redis`. */
  readonly cluster?: Cluster;
  /** Threads for views, started on demand. Default: one fewer than the cores, from 1 to 4. With 0 they run inline. */
  readonly workers?: number;
  readonly dispatcher?: DispatcherOptions;
  /** How long closing may take to stop connectors and deliver what is waiting. Default 10 s. */
  readonly shutdownTimeout?: Duration;
}

/** One module's options, checked. */
export interface Feature {
  readonly owner: string;
  readonly sources: readonly SourceDefinition[];
  readonly views: readonly ViewDefinition[];
  readonly sql: readonly string[];
  readonly connectors: NonNullable<RingsideFeatureOptions['connectors']>;
  readonly bootstrap: NonNullable<RingsideFeatureOptions['bootstrap']>;
  readonly reactions: NonNullable<RingsideFeatureOptions['reactions']>;
  readonly restart: Partial<RestartPolicy> | undefined;
  readonly settings: SettingsLayer;
  readonly topics: ReadonlyMap<string, SettingsLayer>;
}

export interface Root extends Feature {
  readonly join: Join | undefined;
  readonly workers: number | undefined;
  readonly dispatcher: DispatcherSettings;
  readonly shutdownTimeout: number;
}

/** Each has a cursor in the rings of its sources. */
const MAX_WORKERS = 64;

const scripts: Rule<string[]> = (value, refuse) => listOf(label)([value].flat(), refuse);
const workers: Rule<number> = (value, refuse) =>
  integer(0)(value, refuse) <= MAX_WORKERS ? (value as number) : refuse(`must be at most ${MAX_WORKERS}.`);

const cluster = accepting<{ [JOIN]: Join }>(
  'what redisStreams() gives',
  (value) => typeof (value as { [JOIN]?: unknown } | null)?.[JOIN] === 'function',
);

export const DEFINITION_RULES = {
  sources: listOf(
    accepting<SourceDefinition>(
      'a list of defineSource() results',
      (value) => isDefinition(value) && value.kind === 'source',
    ),
  ),
  views: listOf(
    accepting<ViewDefinition>(
      'a list of defineView() results',
      (value) => isDefinition(value) && value.kind === 'view',
    ),
  ),
  sql: scripts,
};

function partsOf<T>(expected: string, fits: (value: unknown) => boolean): Rule<(T | Class<T>)[]> {
  const isClass = (value: unknown): boolean => typeof value === 'function' && value.prototype !== undefined;
  return listOf(
    accepting(`a list of ${expected}, or their classes`, (value) => isClass(value) || fits(value)),
  );
}

const FEATURE_RULES = {
  ...TOPIC_RULES,
  ...DEFINITION_RULES,
  connectors: partsOf<AnyConnector>('workerSource() results or { sources, run } objects', isConnector),
  bootstrap: partsOf<BootstrapProvider>(
    'bootstrap providers, which are { sources, run } objects',
    (value) => isConnector(value) && 'run' in (value as object),
  ),
  reactions: partsOf<AnyReaction>('reactions, which are { topics, handle } objects', isReaction),
  restart: anything,
  topics: record,
};

export function parseFeature(owner: string, options: unknown): Feature {
  const {
    sources = [],
    views = [],
    sql = [],
    connectors = [],
    bootstrap = [],
    reactions = [],
    restart: given,
    topics = {},
    ...settings
  } = parseOptions(owner, options, FEATURE_RULES);
  const layers = Object.entries(topics).map(
    ([name, layer]) => [name, parseOptions(`${owner}, topic "${name}"`, layer, TOPIC_RULES)] as const,
  );
  const policy = parseOptions(owner, { restart: given }, { restart }).restart;
  return {
    owner,
    sources,
    views,
    sql,
    connectors,
    bootstrap,
    reactions,
    restart: policy,
    settings,
    topics: new Map(layers),
  };
}

export function parseRoot(owner: string, options: unknown): Root {
  const rules = { ...FEATURE_RULES, cluster, workers, dispatcher: record, shutdownTimeout: duration };
  const {
    cluster: joinable,
    workers: count,
    dispatcher,
    shutdownTimeout = DEFAULT_SHUTDOWN_TIMEOUT,
    ...feature
  } = parseOptions(owner, options, rules);
  return {
    ...parseFeature(owner, feature),
    join: joinable?.[JOIN],
    workers: count,
    dispatcher: resolveDispatcher(owner, dispatcher),
    shutdownTimeout,
  };
}
