// Prints a fixture: node test/stored/make-aged.js redis://127.0.0.1:6379 > test/stored/v1-aged.json.br
// It has what only deploys, trimming and a crash leave behind.
import assert from 'node:assert';
import { applicationBootstrap } from 'nestjs-ringside/connectors';
import { SETTINGS, sources, SQL, STARTS, UNLISTED_SQL } from './aged-app.js';
import { print, redis, runReplica, until } from './making.js';

const run = (options, work) => runReplica({ sources, ...options }, { ...SETTINGS, leaseTimeout: 1000 }, work);
const stateOf = (stream, field) => redis.hget(`{aged:${stream}}:state`, field);
const sales = (length) => Array.from({ length }, () => ({ id: 2 }));
const positions = {};

const firstSql = `${UNLISTED_SQL}
  CREATE SOURCE stock (id INT PRIMARY KEY, n INT NOT NULL);
  CREATE VIEW held AS SELECT sum(n) FROM stock;
  CREATE VIEW sold AS SELECT count(*) FROM sales;
  CREATE VIEW large AS SELECT count(*) FROM sales WHERE id > 0;
  CREATE VIEW stopped WITH (max_state_bytes = 65536) AS SELECT * FROM sales ORDER BY id LIMIT 100000;`;
const stock = applicationBootstrap('stock', () => [1, 2, 3].map((id) => ({ id, n: id * 10 })));
await run({ sql: firstSql, bootstrap: [stock] }, async (ringside, subs) => {
  await ringside.source('stock').push({ id: 4, n: 40 });
  await ringside.source('sales').push(sales(3000));
  await until(() =>
    ringside.status().views.some(({ name, state }) => name === 'stopped' && state === 'error'),
  );
  positions.trimmed = (await subs.snapshot('sold')).position;
});

// It widens a source, rebuilds a view, leaves two out, and merges two streams.
await run({ sql: SQL.replace('n < 25', 'n < 15') }, async (ringside) => {
  await until(async () => (await stateOf('stock', 'cleared')) !== null);
  await ringside.source('stock').push({ id: 5, n: 50, note: 'new' });
  const head = Number(await stateOf('sales', 'head'));
  for (let n = 0; n < 20; n++) await ringside.source('sales').push(sales(500));
  await until(async () => Number(await stateOf('sales', 'trimmed')) > head);
});

const messages = [];
const listening = {
  sources: ['sales'],
  run({ signal, onMessage }) {
    onMessage((message) => void messages.push(message));
    return new Promise((resolve) => signal.addEventListener('abort', resolve));
  },
};
const bootstrap = [applicationBootstrap('shelves', () => [{ id: 1 }])];
const last = { sql: SQL, bootstrap, connectors: [listening], profile: true };
const lapsing = {};
await run(last, async (ringside, subs) => {
  await until(() => ringside.status().cluster.leases.includes('connector sales'));
  await run(last, async (other) => {
    other.send('sales', { hello: 1n });
    await until(() => messages.length > 0);
  });
  await ringside.settled();
  positions.kept = (await subs.snapshot('sold')).position;
  await ringside.source('sales').push(sales(1));
  // A group keeps its first `from` until its first turn, which this lease holds off.
  const lease = JSON.stringify({ token: 'another', expires: Date.now() + 60_000, claimants: {} });
  for (const [group, from] of Object.entries(STARTS)) {
    if (group !== 'begun') await redis.hset('{aged}:leases', `group ${group} of shelves`, lease);
    subs.onChange('shelves', () => {}, { group, from, backpressure: 'demand' });
  }
  await until(async () => (await redis.hlen('{aged}:values')) === 4);
  await until(async () =>
    (await redis.hget('{aged}:values', 'group begun of shelves')).includes(':snapshot'),
  );
  await until(() => redis.hexists('{aged:shelves}:pins', 'group begun of shelves'));
  for (const key of await redis.keys('*'))
    if (/:(leases|listings|pins)$/.test(key)) lapsing[key] = await redis.hgetall(key);
});

// As a crash would have left them. They have lapsed on any clock, but for the groups' pins.
for (const [key, fields] of Object.entries(lapsing))
  for (const [name, value] of Object.entries(fields)) {
    const isKept = key.endsWith(':pins') && name.startsWith('group');
    await redis.hset(key, name, isKept ? value : value.replace(/\d{13}(?=$|[,}])/g, '1'));
    await redis.persist(key);
  }
const [producer] = await redis.keys('{aged:sales}:producer:*');
assert(await redis.persist(producer));
await print({ positions });
