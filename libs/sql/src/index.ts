export type { Arguments, Equality, Filter, Program } from './filter.js';
export { FilterCompiler } from './filters/filter-compiler.js';
export { sameArguments } from './filters/same-arguments.js';
export { loadParser } from './parse/parse.js';
