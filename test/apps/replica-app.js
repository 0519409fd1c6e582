// One replica under load. What it does and sees goes to its journal at once, so that a SIGKILL loses none of that.
import { openSync, writeSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { NestFactory } from '@nestjs/core';
import { OnChange, Ringside, RingsideModule, SubscriptionService } from 'nestjs-ringside';
import { redisStreams } from 'nestjs-ringside/redis';

const { name, journal, cluster, workers, isWriting: writesAtOnce } = JSON.parse(process.argv[2]);
const file = openSync(journal, 'a');
const note = (...facts) => void writeSync(file, `${JSON.stringify(facts)}\n`);

const sql = `
  CREATE SOURCE events (writer TEXT, n INT, padding TEXT);
  CREATE SOURCE orders (id TEXT PRIMARY KEY, region TEXT, total INT);
  CREATE SOURCE regions (region TEXT PRIMARY KEY, boss TEXT);
  CREATE SOURCE feed (n INT);
  CREATE SOURCE invoices (id INT PRIMARY KEY, placed_at TIMESTAMP);
  CREATE SOURCE payments (invoice INT PRIMARY KEY);
  CREATE VIEW tally AS SELECT writer, count(*) AS writes, sum(n) AS total FROM events GROUP BY writer;
  CREATE VIEW revenue AS SELECT region, count(*) AS orders, sum(total) AS total FROM orders GROUP BY region;
  CREATE VIEW assigned AS SELECT id, boss FROM orders JOIN regions USING (region);
  CREATE VIEW overall AS SELECT sum(orders) AS orders, sum(total) AS total FROM revenue;
  CREATE VIEW fed AS SELECT count(*) AS count, max(n) AS last FROM feed;
  CREATE VIEW unpaid AS SELECT id FROM invoices i
    WHERE placed_at < now() - INTERVAL '15 minutes' AND NOT EXISTS (SELECT FROM payments WHERE invoice = i.id)`;

let isWriting = writesAtOnce;

const counter = {
  name: 'counter',
  sources: ['feed'],
  async run({ resumeFrom, transaction, signal }) {
    for (let n = Number(resumeFrom ?? 0); !signal.aborted; await sleep(10))
      if (isWriting) await transaction((tx) => tx.push('feed', { n }), String(++n));
  },
};

class Handlers {
  bill({ row, position }) {
    note('billed', position, `${row.writer}/${row.n}`);
  }
  remind({ type, row }) {
    note('reminded', type, row.id);
  }
}
const decorate = (method, decorator) =>
  decorator(Handlers.prototype, method, Object.getOwnPropertyDescriptor(Handlers.prototype, method));
decorate('bill', OnChange('events', { group: 'billing' }));
decorate('remind', OnChange('unpaid', { group: 'reminders' }));

const log = (message) => note('logged', String(message));
const options = { sql, workers, connectors: [counter], cluster: redisStreams(cluster) };
const app = await NestFactory.createApplicationContext(
  { module: class App {}, imports: [RingsideModule.forRoot(options)], providers: [Handlers] },
  { logger: { log() {}, warn: log, error: log } },
);
const [ringside, subs] = [app.get(Ringside), app.get(SubscriptionService)];

for (const topic of ['events', 'feed', 'revenue']) {
  const see = ({ type, sequence, position, row }) =>
    row ? note('seen', topic, sequence, position, type, { ...row, padding: undefined }) : note('told', topic);
  subs.onChange(topic, see, {
    events: ['insert', 'update', 'delete', 'lagged'],
    onError: () => note('told', topic),
  });
}

const pick = (count) => Math.floor(Math.random() * count);
let written = 0;

async function writeEvents() {
  const rows = Array.from({ length: 1 + pick(4) }, () => ({
    writer: name,
    n: ++written,
    padding: 'x'.repeat(300),
  }));
  await ringside.source('events').push(rows.length === 1 ? rows[0] : rows);
  for (const { n } of rows) note('acknowledged', `${name}/${n}`);
}

async function writeOrder() {
  const [id, region] = [`${name}/${pick(30)}`, `r${pick(5)}`];
  const total = pick(5) === 0 ? null : pick(1000);
  note('ordering', id, total);
  await (total === null
    ? ringside.source('orders').delete({ id })
    : ringside.source('orders').push({ id, region, total }));
  note('ordered', id, total);
  if (pick(10) === 0) await ringside.source('regions').push({ region, boss: `b${pick(3)}` });
}

async function keep(write) {
  for (; isWriting; await sleep(10)) await write().catch((error) => note('refused', error.message));
}

const writing = Promise.all([writeEvents, writeEvents, writeOrder].map(keep));

const commands = {
  status() {
    const { healthy, cluster } = ringside.status();
    return { healthy, ...cluster };
  },
  async rest() {
    isWriting = false;
    await writing;
  },
  settle: () => ringside.settled(),
  push: (source, rows) => ringside.source(source).push(rows),
  rows: async (topic) => (await subs.snapshot(topic)).rows.map((row) => ({ ...row })),
};

process.on('message', async ({ id, command, args }) => {
  try {
    process.send({ id, result: await commands[command](...args) });
  } catch (error) {
    process.send({ id, error: error.stack });
  }
});
process.once('SIGTERM', async () => {
  process.disconnect();
  isWriting = false;
  await app.close();
});
process.send({ id: 0 });
