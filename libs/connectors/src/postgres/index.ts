export { postgresBootstrap } from './bootstrap.js';
export type { PostgresBootstrapOptions, PostgresSourceOptions } from './options.js';
export { postgresSource } from './source.js';
