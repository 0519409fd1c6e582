// What the Nest layer builds on. Only `public.ts` is exported from the package.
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
  type Duration,
  type EventType,
  type InputOf,
  type Row,
  type RowOf,
  type SourceDefinition,
  type SourceRef,
  type TopicDefinition,
  type TopicRef,
} from '../../data/src/index.js';
export {
  type AnyRowOf,
  type Batching,
  type CallbackOptions,
  type FilterOptions,
  type Subscriber,
  type Topics,
  type ChangeType,
  type Channel,
  type Item,
  type ItemOf,
  type SubscribeOptions,
  type Subscription,
} from '../../delivery/src/index.js';
export { sourceNamesIn } from '../../sql/src/index.js';
export type { DispatcherMetrics } from '../../threads/src/index.js';
export { Engine } from './engine.js';
export { Harness } from './harness.js';
export * from './module-options.js';
export type { Sink, SinkOptions, SinkSubscribeOptions } from './sinks/api.js';
export type { TopicSettings } from './settings.js';
export type { ComponentState } from './component.js';
export type {
  ConnectorStatus,
  RingsideMetrics,
  RingsideStatus,
  SinkStatus,
  SourceStatus,
  TopicMetrics,
  ViewMetrics,
  ViewStatus,
} from './status.js';
export { Source } from './write/source.js';
