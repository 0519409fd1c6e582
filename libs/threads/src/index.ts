export * from './dispatcher.js';
export * from './link.js';
export * from './link-reader.js';
export * from './link-writer.js';
export * from './worker-host.js';
export * from './worker-module.js';
