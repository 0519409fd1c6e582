export type { RedisSourceOptions } from './stream-source/options.js';
export { redisSource } from './stream-source/redis-source.js';
export type { RedisStreamsOptions } from './options.js';
export { redisStreams } from './redis-streams.js';
export type { Cluster } from '../../core/src/replicating.js';
