import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, afterEach, beforeAll, beforeEach, describe } from '@jest/globals';
import { postgresSource } from 'nestjs-ringside/postgres';
import { boot, until } from './app.js';
import { ADVICE, Cluster, programs } from './postgres-cluster.js';

if (!programs) {
  if (process.env.CI === 'true') throw new Error(`The Postgres tests need Postgres. ${ADVICE}`);
  console.warn(`The Postgres tests are skipped. ${ADVICE}`);
}

export const describeWithPostgres = programs ? describe : describe.skip;
export const restart = { backoff: 50, maxBackoff: 200 };

export async function eventually(check: () => unknown) {
  for (const deadline = Date.now() + 40_000; ; await sleep(20)) {
    try {
      return await check();
    } catch (error) {
      if (Date.now() > deadline) throw error;
    }
  }
}

/** One cluster for the enclosing suite, and an empty schema for each test. */
export function usePostgres(settings = {}) {
  const apps = [];
  const proxies = [];
  const db = {
    cluster: undefined as Cluster,
    client: undefined,
    url: '',
    async sql(text: string, values?) {
      return [await db.client.query(text, values)].flat().at(-1).rows;
    },
    slots: () => db.sql('SELECT * FROM pg_replication_slots'),
    publications: async () => (await db.sql('SELECT pubname FROM pg_publication')).map((row) => row.pubname),
    disconnect: () => db.sql('SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots'),
    async restart(whileDown = async () => {}, overrides = {}) {
      await db.cluster.stop();
      await whileDown();
      await db.cluster.start(overrides);
      db.client = await db.cluster.connect();
    },
    /** Gives a URL through which the first query that has `text` waits for `meanwhile`. */
    async pausedAt(text: string, meanwhile: () => Promise<unknown>) {
      let paused = false;
      const proxy = createServer({ noDelay: true }, (near) => {
        const far = connect({ port: db.cluster.port, host: '127.0.0.1', noDelay: true });
        far.on('error', () => near.destroy()).pipe(near);
        near.on('error', () => undefined).on('close', () => far.destroy());
        near.on('data', (chunk) => {
          if (paused || !chunk.includes(text)) return void far.write(chunk);
          paused = true;
          void meanwhile().then(() => far.write(chunk));
        });
      });
      proxies.push(proxy);
      await once(proxy.listen(0, '127.0.0.1'), 'listening');
      return db.url.replace(`:${db.cluster.port}`, `:${proxy.address().port}`);
    },

    /** Boots an app that follows tables, without waiting for the copy. */
    async start(sources, options = {}, module = {}) {
      const made = await boot({
        sources: [sources].flat().filter((source) => typeof source !== 'string'),
        connectors: [postgresSource(sources, { connection: db.url, restart, ...options })],
        ...module,
      });
      apps.push(made.app);
      const connector = () => made.ringside.status().connectors[0];
      const rows = async (topic, by = 'id') =>
        [...(await made.subs.snapshot(topic)).rows].sort((a, b) => (a[by] < b[by] ? -1 : 1));
      return { ...made, connector, rows };
    },
    async follow(sources, options = {}, module = {}) {
      const made = await db.start(sources, options, module);
      await until(() => made.connector().state !== 'starting');
      if (made.connector().state !== 'running') throw new Error(made.logs.join('\n'));
      return made;
    },
  };
  beforeAll(async () => {
    db.cluster = await Cluster.create(settings);
    db.client = await db.cluster.connect();
    db.url = db.cluster.url();
  });
  beforeEach(async () => {
    for (const name of await db.publications()) await db.sql(`DROP PUBLICATION "${name}"`);
    await db.sql('DROP SCHEMA public CASCADE; CREATE SCHEMA public; GRANT USAGE ON SCHEMA public TO PUBLIC');
  });
  afterEach(async () => {
    for (const app of apps.splice(0)) await app.close();
    for (const proxy of proxies.splice(0)) proxy.close();
  });
  afterAll(() => db.cluster?.remove());
  return db;
}

export const brief = (changes) => changes.map(({ type, row }) => `${type} ${row.id}`);
