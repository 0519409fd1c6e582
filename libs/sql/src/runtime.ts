// What it takes to run a plan. Unlike this library's index it does not load the parser, so workers can import it.
export type { Expression } from './expression.js';
export { generate, type Code } from './generate.js';
export * from './plan/fields.js';
export type * from './plan/plan.js';
export type { Scalar } from './types.js';
export { ORDERINGS } from './values/ordering.js';
export { keyFunction } from './values/value-set.js';
