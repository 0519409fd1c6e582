import { JOIN, type Cluster, type Join } from '../../core/src/replicating.js';
import { parseSettings, type RedisStreamsOptions } from './options.js';
import { Replica } from './replica.js';

/** For the `cluster` option of `RingsideModule.forRoot()`. It reaches Redis when the app starts. */
export function redisStreams(options: RedisStreamsOptions): Cluster {
  const settings = parseSettings(options);
  const join: Join = (host) => new Replica(host, settings);
  const cluster = { kind: 'cluster', [JOIN]: join } as const;
  return cluster;
}
