export { Dataflow, type Input } from './dataflow.js';
export { compileOrder } from './order.js';
export type { SourceTime } from './source-time.js';
export { holdsRows, timeSourcesOf, View, type ViewSpec } from './view.js';
export { lanesRead } from './lanes-read.js';
