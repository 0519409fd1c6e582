// `nestjs-ringside/core`: what definitions and connectors need. It loads neither Nest nor Arrow, so a worker's
// module can import it. Every name here is also exported by `nestjs-ringside`.
export { defineSource, defineView, json, RingsideError } from '../../data/src/index.js';
export type {
  Change,
  ChangeBatch,
  ChangeEvent,
  ColumnSpec,
  CommitMetadata,
  Delete,
  ErrorCode,
  ErrorDetails,
  InputOf,
  Insert,
  JsonColumn,
  KeyOf,
  NumberArray,
  Profile,
  RowOf,
  Signal,
  SnapshotRow,
  SourceDefinition,
  SourceRef,
  Update,
  ViewDefinition,
} from '../../data/src/index.js';
export type {
  CallbackOptions,
  ChangeOf,
  ChangeType,
  SubscribeOptions,
  Topics,
  Where,
} from '../../delivery/src/index.js';
export { workerSource } from './connectors/connector.js';
export type {
  Connector,
  ConnectorContext,
  DescribeContext,
  Transaction,
  WorkerConnector,
} from './connectors/connector.js';
export type { BootstrapContext, BootstrapProvider } from './connectors/bootstrap-provider.js';
export type { Restart } from './components/restart.js';
export type { Reaction, ReactionContext } from './reactions/reaction.js';
export { Source } from './write/source.js';
