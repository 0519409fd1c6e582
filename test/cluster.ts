import { afterAll, beforeAll, beforeEach } from '@jest/globals';
import { redisStreams } from 'nestjs-ringside/redis';
import { create } from './app.js';
import { startRedis } from './redis-server.js';

/** One Redis for a suite, and a cluster of its own on it for each test. Its replicas are apps in this process. */
export function useCluster(settings = {}) {
  let tests = 0;
  const rig = {
    redis: undefined,
    prefix: '',
    /** Makes a replica, and starts it once `before` has subscribed. `cluster` adds to the options of `redisStreams`. */
    async replica({ cluster = {}, ...options }, metadata = {}, before = (made) => void made) {
      const streams = redisStreams({
        url: rig.redis.url,
        prefix: rig.prefix,
        leaseTimeout: 2000,
        ...cluster,
      });
      const made = await create({ workers: 0, ...options, cluster: streams }, metadata);
      before(made);
      await made.app.init();
      return { ...made, leases: () => made.ringside.status().cluster.leases };
    },
  };
  beforeAll(async () => void (rig.redis = await startRedis(settings)));
  beforeEach(() => void (rig.prefix = `test${++tests}`));
  afterAll(() => rig.redis?.stop());
  return rig;
}

export async function rowsOf({ subs }, topic) {
  const { rows } = await subs.snapshot(topic);
  return rows.map((row) => ({ ...row })).sort((a, b) => (JSON.stringify(a) < JSON.stringify(b) ? -1 : 1));
}
