// What the scripts that print fixtures share. They need a build, and the URL of an empty Redis 7.0, since an older
// Redis cannot restore a newer one's dumps.
import assert from 'node:assert';
import { setTimeout as sleep } from 'node:timers/promises';
import { brotliCompressSync } from 'node:zlib';
import { NestFactory } from '@nestjs/core';
import { Redis } from 'ioredis';
import { Ringside, RingsideModule, SubscriptionService } from 'nestjs-ringside';
import { redisStreams } from 'nestjs-ringside/redis';

const url = process.argv[2];
assert(url, 'Give the URL of a Redis.');
export const redis = new Redis(url);
assert.equal(await redis.dbsize(), 0, 'That Redis is not empty.');
assert.match(await redis.info('server'), /redis_version:7\.0\./, 'That is not Redis 7.0.');

/** Starts a replica, and closes it after `work`. */
export async function runReplica(options, settings, work) {
  const cluster = redisStreams({ url, ...settings });
  const root = { module: class {}, imports: [RingsideModule.forRoot({ workers: 0, cluster, ...options })] };
  const app = await NestFactory.createApplicationContext(root, { logger: false, abortOnError: false });
  await work(app.get(Ringside), app.get(SubscriptionService));
  await app.get(Ringside).settled();
  await app.close();
}

export async function until(holds) {
  for (const deadline = Date.now() + 20_000; !(await holds()); await sleep(10))
    assert(Date.now() < deadline, `Gave up waiting for ${holds}`);
}

/** Prints the keys that do not expire, with `more`. */
export async function print(more) {
  // The checkpoints repeat each other, which only compressing them together finds.
  await redis.config('SET', 'rdbcompression', 'no');
  const keys = {};
  for (const key of (await redis.keys('*')).sort())
    if ((await redis.pttl(key)) === -1) keys[key] = (await redis.dumpBuffer(key)).toString('hex');
  process.stdout.write(brotliCompressSync(JSON.stringify({ ...more, keys })));
  redis.disconnect();
}
