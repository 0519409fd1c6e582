// `nestjs-ringside`. A type is exported if an app has to write it, or if an app's declarations would have to name it.
export * from '../../core/src/public.js';
export type {
  Channel,
  ClusterStatus,
  ComponentEvent,
  ComponentState,
  ConnectorStatus,
  DispatcherMetrics,
  ReactionStatus,
  RingsideFeatureOptions,
  RingsideMetrics,
  RingsideOptions,
  RingsideStatus,
  Sink,
  SinkOptions,
  SinkStatus,
  SinkSubscribeOptions,
  SourceStatus,
  StreamStatus,
  Subscription,
  SubscriptionMetrics,
  SubscriptionState,
  TopicMetrics,
  TopicSettings,
  ViewMetrics,
  ViewStatus,
} from '../../core/src/index.js';
export { OnChange, type OnChangeDecorator } from './handlers/on-change.js';
export { RingsideHealthIndicator } from './health/indicator.js';
export type { Health, HealthProblem } from './health/problems.js';
export { RingsideManagementModule } from './management/management.module.js';
export type { RingsideManagementOptions } from './management/options.js';
export { RingsideMetricsExporter } from './metrics/exporter.js';
export { ReactionManager, SourceManager, ViewManager } from './managers.js';
export { Ringside, SubscriptionDispatcher, SubscriptionRegistry, SubscriptionService } from './providers.js';
export { RingsideModule, type RingsideAsyncOptions } from './ringside.module.js';
export { getSourceToken, InjectSource } from './tokens.js';
export { RingsideClient } from './transport/client.js';
export { RingsideContext } from './transport/context.js';
export { RINGSIDE_TRANSPORT, RingsideServer } from './transport/server.js';
export { RingsideIngestModule, type RingsideIngestOptions } from './ingest/ingest.module.js';
