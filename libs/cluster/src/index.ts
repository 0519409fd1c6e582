export type { RedisSourceOptions } from './stream-source/options.js';
export { redisSource } from './stream-source/redis-source.js';
