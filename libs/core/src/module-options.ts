import {
  accepting,
  duration,
  isDefinition,
  listOf,
  parseOptions,
  record,
  type Duration,
  type SourceDefinition,
} from '../../data/src/index.js';
import type { DispatcherSettings } from '../../threads/src/index.js';
import { isConnector, type AnyConnector } from './connectors/connector.js';
import {
  DEFAULT_SHUTDOWN_TIMEOUT,
  resolveDispatcher,
  TOPIC_RULES,
  type DispatcherOptions,
  type SettingsLayer,
  type TopicSettings,
} from './settings.js';

export interface RingsideFeatureOptions extends TopicSettings {
  readonly sources?: readonly SourceDefinition[];
  readonly connectors?: readonly AnyConnector[];
  /** Settings of single topics, by name. */
  readonly topics?: Readonly<Record<string, TopicSettings>>;
}

export interface RingsideOptions extends RingsideFeatureOptions {
  readonly dispatcher?: DispatcherOptions;
  /** How long closing may take to stop connectors and deliver what is waiting. Default 10 s. */
  readonly shutdownTimeout?: Duration;
}

/** One module's options, checked. */
export interface Feature {
  readonly owner: string;
  readonly sources: readonly SourceDefinition[];
  readonly connectors: readonly AnyConnector[];
  readonly settings: SettingsLayer;
  readonly topics: ReadonlyMap<string, SettingsLayer>;
}

export interface Root extends Feature {
  readonly dispatcher: DispatcherSettings;
  readonly shutdownTimeout: number;
}

export const SOURCES_RULE = listOf(
  accepting<SourceDefinition>('a list of defineSource() results', isDefinition),
);

const FEATURE_RULES = {
  ...TOPIC_RULES,
  sources: SOURCES_RULE,
  connectors: listOf(
    accepting<AnyConnector>('a list of workerSource() results or { sources, run } objects', isConnector),
  ),
  topics: record,
};

export function parseFeature(owner: string, options: unknown): Feature {
  const {
    sources = [],
    connectors = [],
    topics = {},
    ...settings
  } = parseOptions(owner, options, FEATURE_RULES);
  const layers = Object.entries(topics).map(
    ([name, layer]) => [name, parseOptions(`${owner}, topic "${name}"`, layer, TOPIC_RULES)] as const,
  );
  return { owner, sources, connectors, settings, topics: new Map(layers) };
}

export function parseRoot(owner: string, options: unknown): Root {
  const rules = { ...FEATURE_RULES, dispatcher: record, shutdownTimeout: duration };
  const {
    dispatcher,
    shutdownTimeout = DEFAULT_SHUTDOWN_TIMEOUT,
    ...feature
  } = parseOptions(owner, options, rules);
  return {
    ...parseFeature(owner, feature),
    dispatcher: resolveDispatcher(owner, dispatcher),
    shutdownTimeout,
  };
}
