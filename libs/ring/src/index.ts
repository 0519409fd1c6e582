export * from './counter.js';
export * from './data-ring.js';
export * from './doorbell.js';
export * from './notification-ring.js';
export * from './slot.js';
