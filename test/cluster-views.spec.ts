// RINGSIDE_SEEDS=100 runs that many of the random scenarios.
import { inspect } from 'node:util';
import { Worker } from 'node:worker_threads';
import { afterEach, expect, it, jest } from '@jest/globals';
import { defineSource, defineView, ViewManager } from 'nestjs-ringside';
import { boot, collect, numbered, range, until } from './app.js';
import { rowsOf, useCluster } from './cluster.js';
import { forRingside } from './differential/dialect.js';
import { generate } from './differential/scenario.js';
import { createStatement, sources, writerOf } from './differential/subject.js';
import { describeRedis } from './redis-server.js';
import { brief, lent, withViews } from './views.js';

const SEEDS = range(Number(process.env.RINGSIDE_SEEDS ?? 2), Number(process.env.RINGSIDE_SEED ?? 1));
const EVENTS = 'CREATE SOURCE events (n INT);';
const ORDERS = 'CREATE SOURCE orders (id INT PRIMARY KEY, region TEXT, total INT);';
const shown = (value) => inspect(value, { depth: null, breakLength: Infinity });

afterEach(() => void jest.restoreAllMocks());

describeRedis('the views of a cluster', () => {
  const rig = useCluster();
  const replica = async (options, before?) => withViews(await rig.replica(options, {}, before));
  const keysOf = (name) => rig.redis.client.keys(`{${rig.prefix}:*}:${name}`);

  /** Voids the keepers' leases, so that each starts again from a checkpoint, here or on another replica. */
  async function unseat() {
    const { client } = rig.redis;
    for (const key of await keysOf('leases'))
      for (const name of await client.hkeys(key))
        if (name.startsWith('stream ')) await client.hdel(key, name);
  }

  /** Gives a function that gives each view's changes since its last call. Those of one commit have no order. */
  function watchAll({ subs, ringside }, names) {
    const seen = names.map((name) => [name, collect(subs, name)]);
    const facts = ({ type, row, before }) => shown([type, { ...row }, before && { ...before }]);
    return async () => {
      await ringside.settled();
      return Object.fromEntries(seen.map(([name, changes]) => [name, changes.splice(0).map(facts).sort()]));
    };
  }

  it.each(SEEDS)(
    'give the changes that an embedded app gives, through the keepers of seed %i',
    async (seed) => {
      const { views, steps } = generate(seed, 'inline');
      const definitions = views.map(({ name, sql, options }) =>
        defineView(name, { sql: forRingside(sql), ...options }),
      );
      const [own, shared] = [lent(sources), lent(sources)];
      const options = { sources, views: definitions };
      const embedded = await boot({ ...options, connectors: [own], workers: 0 });
      const cluster = { maxAge: 200 };
      const clustered = await replica({
        ...options,
        connectors: [shared],
        cluster,
        workers: seed % 4 === 0 ? 1 : 0,
      });
      await until(() => own.context && shared.context);
      const apps = [embedded, clustered];
      const writers = [own, shared].map(({ context }, n) => writerOf(apps[n].ringside, context.transaction));
      const watchers = [
        apps.map((app) =>
          watchAll(
            app,
            views.map(({ name }) => name),
          ),
        ),
      ];
      let changes = 0;
      for (const [n, step] of steps.entries()) {
        if (step.kind === 'commit') for (const write of writers) await write(step.writes);
        if (step.kind === 'drop')
          for (const { ringside } of apps) await ringside.execute(`DROP VIEW ${step.name} CASCADE`);
        if (step.kind === 'create') {
          for (const { ringside } of apps) await ringside.execute(createStatement(step.view));
          watchers.push(apps.map((app) => watchAll(app, [step.view.name])));
        }
        if (step.kind === 'relocate' || n % 7 === 0) await unseat();
        for (const [embeddedChanges, clusteredChanges] of watchers) {
          const expected = await embeddedChanges();
          expect([n, await clusteredChanges()]).toEqual([n, expected]);
          changes += Object.values(expected).flat().length;
        }
      }
      const late = await replica({ ...options, cluster });
      for (const { name } of embedded.ringside
        .status()
        .views.filter(({ name }) => views.some((view) => view.name === name))) {
        const rows = async ({ subs }) =>
          (await subs.snapshot(name)).rows.map((row) => shown({ ...row })).sort();
        expect(await rows(late)).toEqual(await rows(embedded));
      }
      expect(changes).toBeGreaterThan(20);
      expect(clustered.logs.filter((line) => /failed, and starts again/.test(line))).toEqual([]);
    },
  );

  it('carry every kind of operator from one replica to the next, under writes that do not wait for them', async () => {
    const sql = `${ORDERS}
      CREATE SOURCE clicks (id INT, ts TIMESTAMP, WATERMARK FOR ts AS ts - INTERVAL '2 seconds');
      CREATE VIEW sums AS SELECT region, sum(total), count(DISTINCT total), max(total) FROM orders GROUP BY region;
      CREATE VIEW best AS SELECT region, sum FROM sums ORDER BY sum DESC, region LIMIT 2;
      CREATE VIEW joined AS SELECT region, count(*) FROM clicks JOIN orders USING (id) GROUP BY region;
      CREATE VIEW closed AS SELECT window_end, count(*) FROM clicks GROUP BY TUMBLE(ts, INTERVAL '3 seconds') EMIT ON WINDOW CLOSE;
      CREATE VIEW recent WITH (retention = '4 seconds') AS
        SELECT window_end, count(*) FROM clicks GROUP BY HOP(ts, INTERVAL '1 second', INTERVAL '2 seconds');
      CREATE VIEW visits AS SELECT id, window_start, count(*) FROM clicks GROUP BY id, SESSION(ts, INTERVAL '3 seconds');
      CREATE VIEW pairs AS SELECT a.id, b.ts FROM clicks a JOIN clicks b ON a.id = b.id AND b.ts BETWEEN a.ts - INTERVAL '2 seconds' AND a.ts`;
    const names = ['sums', 'best', 'joined', 'closed', 'recent', 'visits', 'pairs'];
    const options = { sql, cluster: { maxAge: 40 } };
    const embedded = withViews(await boot({ sql, workers: 0 }));
    let keeper = await replica(options);
    const consumer = await replica(options);
    const [expected, actual] = [embedded, consumer].map((app) => watchAll(app, names));
    const sequences = collect(consumer.subs, 'sums');
    for (const round of range(5)) {
      const writing = (async () => {
        for (const n of range(25, round * 25))
          for (const { push, remove } of [embedded, consumer]) {
            await push('clicks', { id: (n * 5) % 7, ts: n * 400 - (n % 5 === 0 ? 4000 : 0) });
            if (n % 6 === 5) await remove('orders', { id: n % 7 });
            else await push('orders', { id: n % 7, region: `r${n % 4}`, total: (n * 13) % 10 });
          }
      })();
      const next = await replica(options);
      await keeper.app.close();
      await unseat();
      keeper = next;
      await writing;
    }
    const changes = await expected();
    expect(await actual()).toEqual(changes);
    expect(names.filter((name) => changes[name].length < 10)).toEqual([]);
    expect(sequences.map(({ sequence }) => sequence)).toEqual(range(sequences.length, 1));
    const lateRows = ({ metrics }) => names.map((name) => metrics(name).lateRows);
    expect(lateRows(consumer)).toEqual(lateRows(embedded));
  });

  it('key the rows of closed windows in a replay as they did the first time', async () => {
    const sql = `CREATE SOURCE clicks (id INT, pad TEXT, ts TIMESTAMP, WATERMARK FOR ts AS ts);
      CREATE VIEW closed AS SELECT id FROM clicks GROUP BY id, TUMBLE(ts, INTERVAL '1 second') EMIT ON WINDOW CLOSE;
      CREATE VIEW highest AS SELECT id FROM closed ORDER BY id DESC LIMIT 6`;
    const a = await replica({ sql, cluster: { maxBytes: 2 ** 18 } });
    const click = (ts, ...ids) =>
      a.push(
        'clicks',
        ids.map((id) => ({ id, ts })),
      );
    const [state] = await keysOf('state');
    const checkpoints = async () => Number(await rig.redis.client.hget(state, 'published'));
    await click(0, 1, 2);
    await a.ringside.settled();
    const before = await checkpoints();
    await a.push('clicks', { id: 3, ts: 0, pad: 'x'.repeat(2 ** 16) });
    while ((await checkpoints()) === before) await a.ringside.settled();
    await click(0, 4, 5, 6);
    await click(1000, 7, 8, 9);
    await a.ringside.settled();
    await unseat();
    await click(2000, 0);
    expect((await a.rows('highest')).map(({ id }) => id)).toEqual([9, 8, 7, 6, 5, 4]);
  });

  it('fire each deadline and close each idle window once, whoever runs them by then', async () => {
    const sql = `CREATE SOURCE jobs (id INT, ts TIMESTAMP, WATERMARK FOR ts AS ts) WITH (idle_timeout = '300 ms');
      CREATE VIEW due AS SELECT id FROM jobs WHERE ts < now();
      CREATE VIEW closed AS SELECT count(*) FROM jobs GROUP BY TUMBLE(ts, INTERVAL '100 milliseconds') EMIT ON WINDOW CLOSE`;
    const [a, b] = [await replica({ sql }), await replica({ sql })];
    const [due, closed] = [collect(b.subs, 'due'), collect(b.subs, 'closed')];
    const start = Date.now();
    await b.push(
      'jobs',
      range(8).map((id) => ({ id, ts: start + id * 100 })),
    );
    await until(() => due.length > 1);
    await a.app.close();
    await until(() => due.length > 4);
    await unseat();
    await until(() => due.length >= 8 && closed.length >= 8);
    await unseat();
    await b.push('jobs', { id: 8, ts: 0 });
    await b.ringside.settled();
    expect(due.map(brief).sort()).toEqual(range(9).map((id) => `+${id}`));
    expect(closed.map(brief)).toEqual(Array(8).fill('+1'));
  });

  it('lose nothing when their thread dies, even over an append-only source', async () => {
    const posts = jest.spyOn(Worker.prototype, 'postMessage');
    const a = await replica({
      sql: `${EVENTS} CREATE VIEW counted AS SELECT count(*) FROM events`,
      workers: 1,
    });
    const changes = a.watch('counted');
    await a.push('events', numbered(2));
    expect(await changes()).toEqual(['~2']);
    await Promise.all([a.push('events', { n: 2 }), (posts.mock.contexts.at(-1) as Worker).terminate()]);
    await a.push('events', { n: 3 });
    expect(await changes()).toEqual(['~3', '~4']);
    expect(a.status('counted')).toMatchObject({ state: 'running', incomplete: false });
    expect(a.logs).toEqual([expect.stringContaining('View worker 1 exited')]);
  });

  it('stop, and let the stream go on, when their thread dies at the same point again and again', async () => {
    const post = Worker.prototype.postMessage;
    let deaths = 0;
    jest.spyOn(Worker.prototype, 'postMessage').mockImplementation(function (message, ...rest) {
      if (message.type === 'open' && deaths++ < 3) void this.terminate();
      else post.call(this, message, ...rest);
    });
    const a = await replica({
      sql: `${ORDERS} CREATE VIEW counted AS SELECT count(*) FROM orders`,
      workers: 1,
    });
    await a.push('orders', { id: 1, region: 'eu', total: 1 });
    await until(() => a.status('counted').state === 'error');
    expect(a.status('counted').error.message).toContain('Its thread died 3 times');
    await a.app.get(ViewManager).start('counted');
    expect(await a.rows('counted')).toEqual([{ count: 1 }]);
  });

  it('store nothing of what the process last had in memory that it did not clear', async () => {
    const allocate = Buffer.allocUnsafeSlow;
    for (const name of ['allocUnsafe', 'allocUnsafeSlow'] as const)
      jest.spyOn(Buffer, name).mockImplementation((size) => allocate(size).fill('s3c'));
    const a = await replica({
      sql: `CREATE SOURCE t (id INT PRIMARY KEY, n DOUBLE PRECISION NULL, b BOOLEAN NULL);
        CREATE VIEW grouped AS SELECT id, n * 2 AS twice, max(n) FROM t GROUP BY 1, 2;
        CREATE VIEW joined AS SELECT x.id, y.n FROM t x LEFT JOIN t y ON x.id = y.id + 900 ORDER BY 2 LIMIT 2000`,
    });
    await a.push(
      't',
      range(1101).map((id) => ({ id, n: id % 2 ? id : null, b: id % 3 ? true : null })),
    );
    await a.ringside.execute('CREATE VIEW other AS SELECT id FROM t');
    await a.push('t', { id: -1 });
    await a.ringside.settled();
    const { client } = rig.redis;
    const stored = await Promise.all((await keysOf('blob:*')).map((key) => client.hvalsBuffer(key)));
    const entries = await client.xrangeBuffer((await keysOf('entries'))[0], '-', '+');
    const bytes = Buffer.concat([...stored.flat(), ...entries.flatMap(([, fields]) => fields)]);
    expect([stored.flat().some(({ length }) => length > 50_000), bytes.indexOf('s3cs3')]).toEqual([true, -1]);
  });

  const bounded = (bytes, query = 'SELECT id, max(total) FROM orders GROUP BY id') => ({
    sql: `${ORDERS} CREATE VIEW big WITH (max_state_bytes = ${bytes}) AS ${query};
      CREATE VIEW above AS SELECT count(*) FROM big; CREATE VIEW beside AS SELECT count(*) FROM orders`,
  });
  const many = range(2000).map((id) => ({ id, region: 'eu', total: 1 }));
  const states = ({ status }) => ['big', 'above', 'beside'].map((name) => status(name).state).join();

  it.each([
    ['its operators', undefined],
    ['its table', 'SELECT * FROM orders'],
  ])(
    'stop on every replica when one outgrows its bound in %s, until a manager starts it',
    async (_, query) => {
      const [a, b] = [await replica(bounded(65_536, query)), await replica(bounded(65_536, query))];
      for (const start of range(20)) await b.push('orders', many.slice(start * 100, start * 100 + 100));
      await until(() => [a, b].every((each) => states(each) === 'error,error,running'));
      await unseat();
      await b.remove(
        'orders',
        many.slice(3).map(({ id }) => ({ id })),
      );
      expect(await b.rows('beside')).toEqual([{ count: 3 }]);
      expect([states(b), b.status('big').error.code, b.ringside.status().healthy]).toEqual([
        'error,error,running',
        'STATE_FULL',
        false,
      ]);
      await b.app.get(ViewManager).start('big');
      await until(() => [a, b].every((each) => states(each) === 'running,running,running'));
      await b.push('orders', many[3]);
      expect([(await b.rows('big')).length, await b.rows('above')]).toEqual([4, [{ count: 4 }]]);
      expect([a, b].map(({ ringside }) => ringside.status().healthy)).toEqual([true, true]);
    },
  );

  it('come back from a stop with a deploy that gives them more room', async () => {
    const old = await replica(bounded(65_536));
    await old.push('orders', many);
    await until(() => states(old) === 'error,error,running');
    const next = await replica(bounded(2 ** 24));
    expect([states(next), await next.rows('above')]).toEqual(['running,running,running', [{ count: 2000 }]]);
    await until(() => states(old) === 'running,running,running');
    expect(await old.rows('above')).toEqual([{ count: 2000 }]);
  });

  it('pass metadata on, fill sinks and sort snapshots on a replica that does not run them', async () => {
    const sql = `${ORDERS} CREATE VIEW sums AS SELECT region, sum(total) FROM orders GROUP BY region ORDER BY max(id) DESC;
      CREATE VIEW regions AS SELECT count(*) FROM sums; CREATE SINK output FROM sums`;
    const [a, b] = [await replica({ sql, workers: 1 }), await replica({ sql })];
    const [counts, batches] = [collect(b.subs, 'regions'), b.ringside.sink('output').subscribe()];
    await Promise.all(['eu', 'us', 'af'].map((region, id) => a.push('orders', { id, region, total: 5 })));
    await b.ringside.source('orders').push({ id: 3, region: 'as', total: 1 }, { metadata: { trace: 't' } });
    expect((await b.rows('sums')).map(({ region }) => region)).toEqual(['as', 'af', 'us', 'eu']);
    expect(counts.map(({ metadata }) => metadata?.trace)).toEqual([undefined, undefined, undefined, 't']);
    const regions = [];
    for await (const batch of batches) if (regions.push(...batch.getChild('region')) >= 4) break;
    expect([regions, a.leases(), b.leases()]).toEqual([['eu', 'us', 'af', 'as'], ['stream orders'], []]);
  });

  it('take a silent load silently on every replica, and keep it through a change of keeper', async () => {
    const orders = defineSource('orders', { columns: { id: 'int' }, key: ['id'] });
    const options = { sources: [orders], sql: 'CREATE VIEW counted AS SELECT count(*) FROM orders' };
    const connector = lent([orders]);
    const [a, b] = [await replica({ ...options, connectors: [connector] }), await replica(options)];
    const changes = b.watch('counted');
    await until(() => connector.context);
    await connector.context.load(
      orders,
      range(3).map((id) => ({ id })),
    );
    await a.app.close();
    await b.push('orders', { id: 3 });
    expect([await changes(), await rowsOf(b, 'counted')]).toEqual([['~4'], [{ count: 4 }]]);
  });

  it('have the same keys and positions on a replica that started from a checkpoint', async () => {
    const sql = `${ORDERS} CREATE SOURCE notes (id INT, note TEXT);
      CREATE VIEW noted AS SELECT region, note FROM notes LEFT JOIN orders USING (id);
      CREATE VIEW copied AS SELECT id FROM notes`;
    const options = { sql, cluster: { maxBytes: 65_536 } };
    const a = await replica(options);
    for (const id of range(40)) await a.push('notes', { id: id % 4, note: 'x'.repeat(2000) });
    await a.ringside.settled();
    const [state] = await keysOf('state');
    expect(Number(await rig.redis.client.hget(state, 'trimmed'))).toBeGreaterThan(0);
    const b = await replica(options);
    const seen = [a, b].map(({ subs }) => ['noted', 'copied'].map((name) => collect(subs, name)));
    await b.push('orders', { id: 1, region: 'eu', total: 1 });
    await b.push('notes', { id: 1, note: 'y' });
    await until(() => seen.every(([noted, copied]) => noted.length === 11 && copied.length === 1));
    const [here, there] = seen.map((lists) =>
      lists.flat().map(({ type, key, position, timestamp }) => [type, key, position, timestamp]),
    );
    expect(there).toEqual(here);
  });
});
