// Prints a fixture: node test/stored/make.js redis://127.0.0.1:6379 > test/stored/v1.json.br
// It needs a build, and an empty Redis 7.0, since an older Redis cannot restore a newer one's dumps.
import assert from 'node:assert';
import { setTimeout as sleep } from 'node:timers/promises';
import { brotliCompressSync } from 'node:zlib';
import { NestFactory } from '@nestjs/core';
import { Redis } from 'ioredis';
import { Ringside, RingsideModule, SubscriptionService } from 'nestjs-ringside';
import { redisStreams } from 'nestjs-ringside/redis';
import { LAST_SQL, LATER_SQL, SETTINGS, sources, SQL, WRITES } from './app.js';

const url = process.argv[2];
assert(url, 'Give the URL of a Redis.');
const redis = new Redis(url);
assert.equal(await redis.dbsize(), 0, 'That Redis is not empty.');
assert.match(await redis.info('server'), /redis_version:7\.0\./, 'That is not Redis 7.0.');

async function run(options, work, settings = {}) {
  const cluster = redisStreams({ url, ...SETTINGS, ...settings });
  const root = {
    module: class {},
    imports: [RingsideModule.forRoot({ sources, workers: 0, cluster, ...options })],
  };
  const app = await NestFactory.createApplicationContext(root, { logger: false, abortOnError: false });
  await work(app.get(Ringside), app.get(SubscriptionService));
  await app.get(Ringside).settled();
  await app.close();
}

// An epoch entry, as after a restart of Redis.
await run({}, () => {});
await redis.hset('{v1:clicks}:state', 'run', 'another');
await run({}, () => {}, { durable: false });

let context;
const connector = {
  sources: ['clicks'],
  run: (given) => new Promise((resolve) => (context = given).signal.addEventListener('abort', resolve)),
};
const returning = { sources: ['things'], run: () => Promise.resolve() };
const positions = {};
await run({ sql: SQL, connectors: [connector, returning] }, async (ringside, subs) => {
  const handle = ({ row }) => assert.notEqual(row.id, 1);
  subs.onChange('things', handle, { group: 'audit', from: 'earliest', onError() {} });
  // A tick.
  const due = subs.subscribe('pending', { events: ['delete'] });
  await ringside.source('things').push({ id: 1, at: Date.now() + 500 });
  await due.recv();
  due.cancel();
  await WRITES[0](ringside);
  while (!context || !(await redis.hexists('{v1:things}:values', 'returned connector things')))
    await sleep(10);
  await context.transaction((tx) => tx.advanceWatermark('clicks', 0), 'offset 7');
  await ringside.settled();
  for (const topic of ['things', 'totals']) positions[topic] = (await subs.snapshot(topic)).position;
});
// The group is away from here on, so its place stays in the stream that is merged.
await run({ sql: SQL + LATER_SQL }, async (ringside) => {
  await WRITES[1](ringside);
  await ringside.execute(LAST_SQL);
  await WRITES[2](ringside);
});

// The checkpoints repeat each other, which only compressing them together finds.
await redis.config('SET', 'rdbcompression', 'no');
const keys = {};
for (const key of (await redis.keys('*')).sort())
  if ((await redis.pttl(key)) === -1) keys[key] = (await redis.dumpBuffer(key)).toString('hex');
process.stdout.write(brotliCompressSync(JSON.stringify({ positions, keys })));
redis.disconnect();
