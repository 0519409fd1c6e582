export type { WorkerContext, WorkerModule } from '../connectors/connector.js';
