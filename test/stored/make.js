// Prints a fixture: node test/stored/make.js redis://127.0.0.1:6379 > test/stored/v1.json.br
import assert from 'node:assert';
import { LAST_SQL, LATER_SQL, SETTINGS, sources, SQL, WRITES } from './app.js';
import { print, redis, runReplica, until } from './making.js';

const run = (options, work, settings) =>
  runReplica({ sources, ...options }, { ...SETTINGS, ...settings }, work);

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
  await until(() => context && redis.hexists('{v1:things}:values', 'returned connector things'));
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

await print({ positions });
