// What libs/cluster builds on. None of it is exported from the package.
export {
  isAhead,
  placeOf,
  stamp,
  Topic,
  type Cursor,
  type Follower,
  type From,
  type GroupMember,
  type History,
  type Item,
  type JoinGroup,
  type Logger,
  type Replication,
  type Room,
  type Stall,
  type Subscriber,
} from '../../delivery/src/index.js';
export type { ViewPlan } from '../../sql/src/runtime.js';
export { holdsRows, timeSourcesOf, type ViewSpec } from '../../views/src/index.js';
export { atMost } from './at-most.js';
export * from './cluster.js';
export type { ComponentState } from './component.js';
export type { Feeder } from './connectors/feeders.js';
export type { Entry } from './entry.js';
export { EventTime } from './event-time.js';
export type { Credit } from './inlet.js';
export { DEFAULT_SETTINGS } from './settings.js';
export type { SourceEntry } from './source-entry.js';
export { StartupHold } from './startup-hold.js';
export type { ClusterStatus } from './status.js';
export { seedRows, timeOf } from './views/circuit.js';
export { Journal } from './views/journal.js';
export type { Passage, Reading, Report } from './views/protocol.js';
export { errorOf, tagAfter } from './views/results.js';
export type { Runtime, StationResults, WiredView, Wiring } from './views/runtime.js';
export { fromBytes, toBytes } from './views/saved-state.js';
export { tooLarge } from './views/view-gauges.js';
export type { ViewEntry } from './views/view-entry.js';
export { stateFull, type Sequencer, type SourceDestination } from './write/destination.js';
export { Gate } from './write/gate.js';
export { LocalDestination, LocalSequencer } from './write/local.js';
