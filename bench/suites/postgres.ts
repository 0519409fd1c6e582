import { setTimeout as sleep } from 'node:timers/promises';
import { defineSource, Ringside, SubscriptionService } from 'nestjs-ringside';
import { postgresSource } from 'nestjs-ringside/postgres';
import type { Client } from 'pg';
import { LogicalReplicationService, PgoutputPlugin, type Pgoutput } from 'pg-logical-replication';
import { Cluster } from '../../test/postgres-cluster.js';
import { withRingside } from '../app.js';
import { Tally, timed } from '../measure.js';
import { inRelay, inServer, type Backlog } from '../postgres/backlog.js';
import { timesAsHigh, type Sample, type Suite } from '../suite.js';
import { digest, type Trade } from '../trades.js';

const ROWS = 1_000_000;
const WARM_UP = 100_000;
const PER_TRANSACTION = 1000;

const trades = defineSource('trades', {
  columns: { id: 'int', symbol: 'text', price: 'double', qty: 'int', ts: 'timestamp' },
  key: ['id'],
});
const tally = new Tally();

async function withDatabase(
  place: (cluster: Cluster, client: Client) => Backlog | Promise<Backlog>,
  use: (backlog: Backlog, client: Client) => Promise<Sample>,
): Promise<Sample> {
  const cluster = await Cluster.create({ timezone: 'UTC', max_wal_size: '4GB', wal_sender_timeout: '10min' });
  try {
    const client = await cluster.connect();
    await client.query(`CREATE TABLE trades (id int PRIMARY KEY, symbol text NOT NULL, price float8 NOT NULL,
      qty int NOT NULL, ts timestamptz NOT NULL)`);
    const backlog = await place(cluster, client);
    return await use(backlog, client).finally(() => backlog.close());
  } finally {
    await cluster.remove();
  }
}

async function drain(backlog: Backlog, client: Client, first: number, count: number): Promise<Sample> {
  const senders = `SELECT pid FROM pg_stat_replication WHERE state = 'streaming'`;
  while ((await client.query(senders)).rowCount === 0) await sleep(10);
  const [{ pid }] = (await client.query<{ pid: number }>(senders)).rows;
  const release = await backlog.hold(pid, async () => {
    for (let from = first; from < first + count; from += PER_TRANSACTION)
      await client.query(
        `INSERT INTO trades SELECT n, 'SYM' || n % 1000, 100.25 + n % 64, 1 + n % 16,
           timestamptz '2026-01-01Z' + n * interval '1 ms' FROM generate_series($1::int, $2) n`,
        [from, from + PER_TRANSACTION - 1],
      );
  });
  let checksum = 0;
  for (let n = first; n < first + count; n++)
    checksum += `SYM${n % 1000}`.length + 101.25 + (n % 64) + (n % 16) + n;
  const before = process.cpuUsage();
  const { seconds, loopP99Ms } = await timed(() => {
    const arrived = tally.expect(count);
    release();
    return arrived;
  });
  const { user, system } = process.cpuUsage(before);
  tally.check(checksum);
  return { value: count / seconds / 1e6, loopP99Ms, cpuMicrosecondsPerRow: (user + system) / count };
}

async function measure(backlog: Backlog, client: Client): Promise<Sample> {
  await drain(backlog, client, 0, WARM_UP);
  return drain(backlog, client, WARM_UP, ROWS);
}

/** It acknowledges once a transaction, and not each message as it does by default. */
async function baseline(backlog: Backlog, client: Client): Promise<Sample> {
  await client.query('CREATE PUBLICATION bench FOR TABLE trades');
  await client.query(`SELECT pg_create_logical_replication_slot('bench', 'pgoutput')`);
  const service = new LogicalReplicationService(
    { connectionString: backlog.url },
    { acknowledge: { auto: false, timeoutSeconds: 0 } },
  );
  service.on('data', (lsn: string, message: Pgoutput.Message) => {
    // Its `ts` is a Date, which `digest` subtracts from as it does from a number.
    if (message.tag === 'insert') tally.add(digest(message.new as Trade));
    else if (message.tag === 'commit') void service.acknowledge(lsn);
  });
  const subscribed = service.subscribe(
    new PgoutputPlugin({ protoVersion: 1, publicationNames: ['bench'] }),
    'bench',
  );
  const sample = await measure(backlog, client);
  await Promise.all([service.stop(), subscribed]);
  return sample;
}

function ringside(backlog: Backlog, client: Client): Promise<Sample> {
  return withRingside(
    { sources: [trades], connectors: [postgresSource(trades, { connection: backlog.url })] },
    async (app) => {
      app.get(SubscriptionService).onChange(trades, ({ row }) => tally.add(digest(row)));
      while (app.get(Ringside).status().connectors[0].state === 'starting') await sleep(10);
      return measure(backlog, client);
    },
  );
}

export default {
  work: 'a backlog of 1M inserts, 1,000 a transaction, to a callback: as Postgres has sent it, and with its decoding too',
  unit: 'M rows/s',
  cases: {
    'pg-logical-replication': () => withDatabase(inRelay, baseline),
    ringside: () => withDatabase(inRelay, ringside),
    'the baseline, with the server': () => withDatabase(inServer, baseline),
    'ringside, with the server': () => withDatabase(inServer, ringside),
  },
  targets: [
    timesAsHigh('ringside', 'pg-logical-replication', 1.5),
    timesAsHigh('ringside, with the server', 'the baseline, with the server', 1.5),
  ],
} satisfies Suite;
