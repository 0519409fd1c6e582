export type { Arguments, Equality, Filter, Program } from './filter.js';
export { FilterCompiler } from './filters/filter-compiler.js';
export { sameArguments } from './filters/same-arguments.js';
export { loadParser } from './parse/parse.js';
export { sourceInput, type Catalog, type Input, type PlannedView } from './planner/catalog.js';
export { Refusal } from './refusal.js';
export { Script } from './script/script.js';
export { sourceNamesIn } from './script/source-names.js';
export type { Default, Name, Option, Query, Statement } from './statement.js';
