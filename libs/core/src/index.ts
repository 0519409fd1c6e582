// What the Nest layer and the gateways build on. Only `public.ts` is exported from the package.
export {
  anything,
  isDefinition,
  isThenable,
  parseOptions,
  RingsideError,
  record,
  suggest,
  toError,
  topicName,
  type CommitMetadata,
  type Duration,
  type EventType,
  type InputOf,
  type RowOf,
  type SourceDefinition,
  type SourceRef,
  type TopicDefinition,
  type TopicRef,
  type ViewDefinition,
} from '../../data/src/index.js';
export {
  Audience,
  FILTER_RULES,
  FrameBudget,
  isAhead,
  sameBytes,
  type AnyRowOf,
  type Batching,
  type CallbackOptions,
  type Encoding,
  type Ending,
  type FilterOptions,
  type Frame,
  type Outlet,
  type RemoteFilters,
  type RemoteSubscriber,
  type Topic,
  type Where,
  type Subscriber,
  type Topics,
  type ChangeType,
  type Channel,
  type Item,
  type ItemOf,
  type SubscribeOptions,
  type Subscription,
  type SubscriptionMetrics,
  type SubscriptionState,
} from '../../delivery/src/index.js';
export { bothFilters, sourceNamesIn, type Filter } from '../../sql/src/index.js';
export type { DispatcherMetrics } from '../../threads/src/index.js';
export type * from './components/api.js';
export type { ComponentEvent, ComponentKind } from './components/events.js';
export type { AnyReaction, Reaction } from './reactions/reaction.js';
export { Engine } from './engine.js';
export { Harness } from './harness.js';
export * from './module-options.js';
export type { Sink, SinkOptions, SinkSubscribeOptions } from './sinks/api.js';
export type { TopicSettings } from './settings.js';
export type { ComponentState } from './component.js';
export type {
  ClusterStatus,
  ConnectorStatus,
  ReactionStatus,
  RingsideMetrics,
  RingsideStatus,
  SinkStatus,
  SourceStatus,
  StreamStatus,
  TopicMetrics,
  ViewMetrics,
  ViewStatus,
} from './status.js';
export { Source } from './write/source.js';
export { Offer } from './write/offer.js';
export { checkArrow, endOfString, parseExactJson, type WireChange } from '../../data/src/index.js';
