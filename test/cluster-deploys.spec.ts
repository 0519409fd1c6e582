import { setTimeout as sleep } from 'node:timers/promises';
import { expect, it } from '@jest/globals';
import { LazyModuleLoader } from '@nestjs/core';
import { defineSource, defineView, RingsideModule, SourceManager, ViewManager } from 'nestjs-ringside';
import { collect, moduleOf, range, until } from './app.js';
import { rowsOf, useCluster } from './cluster.js';
import { describeRedis } from './redis-server.js';
import { brief, withViews } from './views.js';

const ORDERS = 'CREATE SOURCE orders (id INT PRIMARY KEY, region TEXT, total INT NOT NULL);';
const EVENTS = 'CREATE SOURCE events (n INT);';
const COUNTED = 'CREATE VIEW counted AS SELECT count(*) FROM events;';
const revenue = (list = 'sum(total) AS total', where = '') =>
  `CREATE VIEW revenue AS SELECT region, ${list} FROM orders ${where} GROUP BY region;`;
const OVERALL = 'CREATE VIEW overall AS SELECT sum(total)::int AS total FROM revenue;';
const SOME = [
  { id: 1, region: 'eu', total: 5 },
  { id: 2, region: 'eu', total: 50 },
  { id: 3, region: 'us', total: 70 },
];
const numbering = (changes) => changes.map(({ type, position }) => [type, position]);
/** For tests that wait for one replica to notice that another has gone. */
const QUICK = { leaseTimeout: 600 };

describeRedis('a deploy to a cluster', () => {
  const rig = useCluster();
  const replica = async (sql, cluster = {}, options = {}) =>
    withViews(await rig.replica({ sql, cluster, ...options }));
  const superseded = ({ ringside }) => ringside.status().cluster.superseded.join();
  const streamsOf = ({ ringside }) => ringside.status().cluster.streams.map(({ name }) => name);
  const stateOf = (stream, ...fields) => rig.redis.client.hmget(`{${rig.prefix}:${stream}}:state`, ...fields);
  const failures = (...replicas) =>
    replicas.flatMap(({ logs }) => logs.filter((line) => /failed/.test(line)));
  /** A keeper that closes may leave a blob unfinished, which expires by itself. */
  async function areCleared(...streams) {
    const { client } = rig.redis;
    for (const stream of streams)
      for (const key of await client.keys(`{${rig.prefix}:${stream}}:[eb]*`))
        if (!key.includes(':blob:') || (await client.pttl(key)) === -1) return false;
    return true;
  }
  async function eventually(condition) {
    for (const deadline = Date.now() + 40_000; !(await condition()); await sleep(5))
      if (Date.now() > deadline) throw new Error(`Gave up waiting for ${condition}`);
  }

  it('gives the difference when a view keeps its columns, also downstream, on a restart and on a rollback', async () => {
    const [v1, v2] = [revenue(), revenue(undefined, 'WHERE total > 10')].map((view) => ORDERS + view);
    const old = await replica(v1 + OVERALL, QUICK);
    await old.push('orders', SOME);
    await old.ringside.settled();
    const [changes, totals] = [collect(old.subs, 'revenue'), collect(old.subs, 'overall')];
    const next = await replica(v2, QUICK);
    expect(await rowsOf(next, 'revenue')).toEqual([
      { region: 'eu', total: 50 },
      { region: 'us', total: 70 },
    ]);
    await old.push('orders', { id: 4, region: 'us', total: 1 });
    const restarted = await replica(v1 + OVERALL, QUICK);
    await restarted.app.close();
    const last = await replica(v2, QUICK);
    await Promise.all([next.app.close(), last.app.close()]);
    await until(() => totals.length === 4);
    expect(totals.map(brief)).toEqual(['~120', '~126', '~120', '~126']);
    expect(changes.map(brief).sort().join(' ')).toBe('~eu,50 ~eu,50 ~eu,55 ~eu,55 ~us,70 ~us,71 ~us,71');
    expect(changes.map(({ sequence }) => sequence)).toEqual(range(7, 3));
    expect([old.status('overall').incomplete, superseded(old), failures(old, next)]).toEqual([false, '', []]);
  });

  it('starts a new epoch when a view gets other columns, and supersedes the old replica until a rollback', async () => {
    const old = await replica(ORDERS + revenue() + OVERALL, QUICK);
    const errors = [];
    const events = ['insert', 'update', 'snapshot', 'reset'];
    const changes = collect(old.subs, 'revenue', { events, onError: ({ code }) => errors.push(code) });
    await old.push('orders', SOME[0]);
    await old.ringside.settled();
    const next = await replica(ORDERS + revenue('count(*) AS n'), QUICK);
    await until(() => superseded(old) === 'revenue,overall');
    await old.push('orders', SOME[1]);
    await eventually(async () => (await rowsOf(next, 'revenue'))[0].n === 2);
    const resumed = next.subs.subscribe('revenue', { from: { position: changes[0].position }, events });
    expect((await resumed.recv()).type).toBe('reset');
    resumed.cancel();
    await next.app.close();
    await until(
      () => changes.length === 3 && old.status('overall').state === 'running' && superseded(old) === '',
    );
    expect(changes.map((change) => (change.row ? brief(change) : change.type))).toEqual([
      '+eu,5',
      'reset',
      '=eu,55',
    ]);
    expect([errors, await old.rows('overall')]).toEqual([['SUPERSEDED'], [{ total: 55 }]]);
  });

  it('rebuilds nothing for a change of spelling', async () => {
    const old = await replica(`${EVENTS} CREATE VIEW v AS SELECT sum(10 / n) AS s FROM events WHERE n <> 3`);
    await old.push('events', [{ n: 1 }, { n: 2 }]);
    const next = await replica(
      `${EVENTS} CREATE VIEW v AS select  SUM(10/n) as s -- all\n from events\n where n != 3`,
    );
    await next.push('events', { n: 5 });
    expect([await next.rows('v'), next.status('v').incomplete, next.logs]).toEqual([[{ s: 17 }], false, []]);
  });

  it.each(['drop', 'detach'])("warns once that it ignores a view's backpressure '%s'", async (value) => {
    const made = await replica(
      `${EVENTS} CREATE VIEW v WITH (backpressure = '${value}') AS SELECT count(*) FROM events;
      CREATE VIEW above AS SELECT * FROM v`,
    );
    await made.ringside.execute(COUNTED);
    await made.push('events', { n: 1 });
    expect([await made.rows('above'), made.logs]).toEqual([
      [{ count: 1 }],
      [expect.stringContaining(`View "v" has backpressure '${value}', which a cluster ignores`)],
    ]);
  });

  it('keeps the state of a view whose append-only input changes, and says which views have lost their past', async () => {
    const sql = (least) => `${EVENTS} CREATE VIEW big AS SELECT n FROM events WHERE n > ${least};
      CREATE VIEW kept AS SELECT count(*) FROM big;
      CREATE VIEW lost AS SELECT count(*) FROM events WHERE n > ${least}; CREATE VIEW above AS SELECT * FROM lost`;
    const old = await replica(sql(1));
    await old.push('events', [{ n: 2 }, { n: 3 }]);
    const next = await replica(sql(5));
    await next.push('events', [{ n: 4 }, { n: 6 }]);
    expect([await next.rows('kept'), await next.rows('above')]).toEqual([[{ count: 3 }], [{ count: 1 }]]);
    const names = ['big', 'kept', 'lost', 'above'];
    await until(() => old.status('above').incomplete);
    for (const { status } of [old, next])
      expect(names.filter((name) => status(name).incomplete)).toEqual(['lost', 'above']);
  });

  it('removes an old view that followed the time of a source which its input no longer reads', async () => {
    const sql = (
      from,
    ) => `CREATE SOURCE a (ts TIMESTAMP, WATERMARK FOR ts AS ts); CREATE SOURCE b (ts TIMESTAMP, WATERMARK FOR ts AS ts);
      CREATE VIEW times AS SELECT ts FROM ${from};`;
    const old = await replica(
      `${sql('a')} CREATE VIEW w AS SELECT count(*) FROM times GROUP BY TUMBLE(ts, INTERVAL '1 second')`,
    );
    const next = await replica(sql('b'));
    await next.push('b', { ts: 1 });
    expect([await next.rows('times'), failures(old, next)]).toEqual([[{ ts: 1 }], []]);
    expect(next.logs).toContainEqual(expect.stringContaining('View "w" is removed'));
  });

  it('says that a view has lost its past when a running replica puts it back', async () => {
    const copied = 'CREATE VIEW copied AS SELECT * FROM events;';
    const old = await replica(`${EVENTS} ${copied} CREATE VIEW v AS SELECT count(*) FROM copied`, QUICK);
    await old.push('events', { n: 1 });
    const next = await replica(EVENTS.replace('INT', 'INT, m INT NULL') + copied, QUICK);
    await until(() => superseded(old) === 'copied,v');
    await next.app.close();
    await eventually(async () => superseded(old) === '' && (await old.rows('v'))[0]?.count === 0);
    expect([old.status('copied').incomplete, old.status('v').incomplete]).toEqual([false, true]);
  });

  it('runs a removed view on for a rollback, and retires it later', async () => {
    const hasty = { leaseTimeout: 400, groupExpiry: 400, maxAge: 400 };
    const old = await replica(EVENTS + COUNTED);
    await old.push('events', { n: 1 });
    const next = await replica(EVENTS);
    await old.app.close();
    await next.push('events', { n: 2 });
    const back = await replica(EVENTS + COUNTED);
    await back.push('events', { n: 3 });
    expect(await back.rows('counted')).toEqual([{ count: 3 }]);
    await Promise.all([back.app.close(), next.app.close()]);
    const last = await replica(EVENTS, hasty);
    await eventually(async () => !(await stateOf('events', 'manifest'))[0].includes('counted'));
    await last.push('events', { n: 4 });
    const again = await replica(EVENTS + COUNTED, hasty);
    await again.push('events', { n: 5 });
    expect(await again.rows('counted')).toEqual([{ count: 1 }]);
  });

  it.each([0, 1])(
    'lets sources gain and lose columns under views that keep their state (%d workers)',
    async (workers) => {
      const sql = (
        more,
      ) => `CREATE SOURCE orders (id INT PRIMARY KEY, ${more} region TEXT, total INT NOT NULL);
      CREATE SOURCE events (${more} n INT, region TEXT); ${revenue()}
      CREATE VIEW sums AS SELECT region, sum(n) FROM events GROUP BY region`;
      const old = await replica(sql(''), {}, { workers });
      await old.push('orders', SOME);
      await old.push('events', { n: 1, region: 'eu' });
      const next = await replica(sql('note TEXT NULL, rank INT NOT NULL DEFAULT 7,'));
      const [here, there] = [old, next].map(({ subs }) => collect(subs, 'orders'));
      expect((await rowsOf(next, 'orders'))[0]).toEqual({ ...SOME[0], note: null, rank: 7 });
      await next.push('orders', { ...SOME[0], note: 'only this' });
      await old.push('orders', { ...SOME[1], total: 51 });
      await next.push('events', { note: 'x', n: 2, region: 'eu' });
      await old.push('events', { n: 4, region: 'eu' });
      await until(() => here.length === 2 && there.length === 2);
      expect(numbering(here)).toEqual(numbering(there));
      expect([here, there].map((changes) => changes.map(brief))).toEqual([
        ['~1,eu,5', '~2,eu,51'],
        ['~1,only this,7,eu,5', '~2,null,7,eu,51'],
      ]);
      await Promise.all([old.app.close(), next.app.close()]);
      const back = await replica(sql(''));
      await back.push('events', { n: 8, region: 'eu' });
      expect([await back.rows('sums'), back.status('sums').incomplete]).toEqual([
        [{ region: 'eu', sum: 15 }],
        false,
      ]);
      expect((await rowsOf(back, 'revenue'))[0]).toEqual({ region: 'eu', total: 56 });
      expect([...old.logs, ...next.logs, ...back.logs]).toEqual([]);
    },
  );

  it('has a running keeper take up an added column, in its checkpoints and for new views', async () => {
    const wider = ORDERS.replace('region', 'note TEXT NULL, region') + revenue();
    const old = await replica(ORDERS + revenue());
    const next = await replica(wider);
    await next.push('orders', { ...SOME[0], note: 'kept' });
    // Each change of definitions is followed by a checkpoint, from which the next keeper starts.
    await old.ringside.execute('CREATE VIEW ids AS SELECT id FROM revenue JOIN orders USING (region)');
    await next.push('orders', SOME[1]);
    await next.ringside.settled();
    await Promise.all([old.app.close(), next.app.close()]);
    const last = await replica(`${wider} CREATE VIEW notes AS SELECT max(note) FROM orders`);
    expect([await last.rows('notes'), failures(old, next, last)]).toEqual([[{ max: 'kept' }], []]);
  });

  it("has a running keeper close windows by a source's new watermark delay", async () => {
    const sql = (delay) => `CREATE SOURCE e (ts TIMESTAMP, WATERMARK FOR ts AS ts - INTERVAL '${delay}');
      CREATE VIEW v AS SELECT count(*) FROM e GROUP BY TUMBLE(ts, INTERVAL '1 second') EMIT ON WINDOW CLOSE`;
    await (await replica(sql('1 hour'))).push('e', { ts: 0 });
    const next = await replica(sql('1 second'));
    await next.push('e', { ts: 5000 });
    expect(await next.rows('v')).toEqual([{ count: 1 }]);
  });

  it('refuses a source that no longer fits, with the reason, and changes nothing at all', async () => {
    const sql = (orders, counted = COUNTED) => `${EVENTS} ${counted} CREATE SOURCE orders (${orders});`;
    const columns = 'id INT PRIMARY KEY, n INT NOT NULL, a TIMESTAMP, b TIMESTAMP, WATERMARK FOR a AS a';
    const old = await replica(sql(columns));
    await old.push('events', { n: 1 });
    const stored = () =>
      Promise.all(['events', 'orders'].map((name) => stateOf(name, 'version', 'sealedTo')));
    const before = await stored();
    const changed = 'CREATE VIEW counted AS SELECT max(n) FROM events;';
    const joined = 'CREATE VIEW joined AS SELECT id FROM orders JOIN events ON id = events.n';
    for (const [from, to, reason] of [
      ['n INT', 'n TEXT', 'column "n" is stored as int, and is now text'],
      ['id INT PRIMARY KEY', 'id INT', 'its stored key is "id", and its new key is none'],
      ['a AS a', 'b AS b', 'its stored watermark is on column "a"'],
      ['n INT NOT NULL,', '', 'it lacks the stored column "n"'],
      ['n INT', 'm INT NOT NULL, n INT', 'no value for its new column "m"'],
      ['n INT NOT NULL', 'n INT NULL', 'column "n" becomes nullable'],
    ]) {
      const refused = { code: 'SCHEMA_MISMATCH', message: expect.stringContaining(reason) };
      const next = sql(columns.replace(from, to), changed);
      for (const script of [next, next + joined])
        await expect(replica(script)).rejects.toMatchObject(refused);
    }
    await old.push('events', { n: 2 });
    expect([await stored(), await old.rows('counted'), old.logs]).toEqual([before, [{ count: 2 }], []]);
  });

  it('throws the rows of a source away if it is listed in "replace", once', async () => {
    const old = await replica(ORDERS + revenue());
    await old.push('orders', SOME);
    const sql = ORDERS.replace('id INT', 'id TEXT') + revenue();
    const next = await replica(sql, { replace: ['orders'] });
    expect([await next.rows('orders'), await next.rows('revenue')]).toEqual([[], []]);
    await until(() => superseded(old).includes('orders'));
    await expect(old.push('orders', SOME)).rejects.toMatchObject({ code: 'SUPERSEDED' });
    await expect(replica(ORDERS)).rejects.toMatchObject({ code: 'SCHEMA_MISMATCH' });
    await next.push('orders', { id: 'a', region: 'eu', total: 1 });
    await next.ringside.settled();
    expect(await (await replica(sql, { replace: ['orders'] })).rows('revenue')).toEqual([
      { region: 'eu', total: 1 },
    ]);
  });

  it('leaves alone what a consumer does not list, and lets it run those views', async () => {
    const sql = `${ORDERS} ${EVENTS} CREATE VIEW hits AS SELECT sum(total) FROM events JOIN orders ON id = n`;
    const full = await replica(sql);
    await full.push('orders', SOME);
    await full.push('events', { n: 1 });
    const consumer = await replica(EVENTS);
    await full.app.close();
    await consumer.push('events', { n: 2 });
    await consumer.ringside.settled();
    expect([await (await replica(sql)).rows('hits'), consumer.logs]).toEqual([[{ sum: 55 }], []]);
  });

  it.each(['stays', 'closes'])(
    'merges three streams from two replicas at once, under writes, while their keeper %s',
    async (fate) => {
      const names = ['a', 'b', 'c'];
      const sql = names
        .map(
          (name) =>
            `CREATE SOURCE ${name} (n INT); CREATE VIEW ${name}_count AS SELECT count(*) AS n FROM ${name};`,
        )
        .join('');
      const both = (x, y) =>
        `CREATE VIEW ${x}${y}_sum AS SELECT x.n + y.n AS n FROM ${x}_count x, ${y}_count y;`;
      const cluster = { leaseTimeout: 1000 };
      const [keeper, writer] = [await replica(sql, cluster), await replica(sql, cluster)];
      const counts = names.map((name) => collect(writer.subs, `${name}_count`));
      let [written, isWriting] = [0, true];
      const write = async () => {
        await Promise.all(names.map((name) => writer.push(name, { n: written })));
        written++;
      };
      await write();
      const writing = (async () => {
        while (isWriting) await write();
      })();
      const starting = [both('b', 'c'), both('a', 'c')].map((view) => replica(sql + view, cluster));
      if (fate === 'closes') {
        await eventually(async () => (await stateOf('c', 'sealedTo'))[0]);
        await keeper.app.close();
      }
      const [first, second] = await Promise.all(starting);
      isWriting = false;
      await writing;
      await write();
      await writer.ringside.settled();
      for (const changes of counts) expect(changes.map(({ row }) => row.n)).toEqual(range(written, 1));
      await eventually(async () => (await first.rows('bc_sum'))[0].n === 2 * written);
      await eventually(async () => (await second.rows('ac_sum'))[0].n === 2 * written);
      await eventually(() => areCleared('b', 'c'));
      const rolledBack = await replica(sql, cluster);
      await rolledBack.push('c', { n: 0 });
      expect([await rolledBack.rows('c_count'), streamsOf(rolledBack)]).toEqual([
        [{ n: written + 1 }],
        ['a'],
      ]);
      expect(failures(keeper, writer, first, second)).toEqual([]);
    },
  );

  it('clears a stream that was sealed just as another was about to join it', async () => {
    const sql = ['a', 'b', 'c'].map((name) => `CREATE SOURCE ${name} (n INT PRIMARY KEY);`).join('');
    const old = await replica(sql, QUICK);
    await old.push('c', { n: 1 });
    await old.app.close();
    // What is left if all replicas die at that moment.
    const { client } = rig.redis;
    await client.hset(`{${rig.prefix}:c}:state`, 'sealedTo', 'b');
    await client.hset(
      `{${rig.prefix}:b}:pins`,
      'stream c, which was merged into it',
      `1 ${Date.now() + 3_600_000}`,
    );
    await client.hset(`{${rig.prefix}:b}:state`, 'sealedTo', 'a');
    const next = await replica(sql, QUICK);
    await eventually(() => areCleared('b', 'c'));
    expect([await next.rows('c'), streamsOf(next)]).toEqual([[{ n: 1 }], ['a']]);
  });

  it('drops for the whole cluster only what no other replica has', async () => {
    const [a, b] = [await replica(EVENTS), await replica(EVENTS)];
    await a.ringside.execute(COUNTED);
    await a.push('events', { n: 1 });
    await b.ringside.execute(COUNTED);
    await a.ringside.execute('DROP VIEW counted');
    await b.push('events', { n: 2 });
    expect(await b.rows('counted')).toEqual([{ count: 2 }]);
    await b.ringside.execute(`DROP VIEW counted; ${COUNTED}`);
    expect(await b.rows('counted')).toEqual([{ count: 0 }]);
    await a.ringside.execute(ORDERS);
    await a.push('orders', SOME);
    const other = 'CREATE SOURCE orders (id TEXT PRIMARY KEY);';
    await expect(b.ringside.execute(`CREATE VIEW v AS SELECT n FROM events; ${other}`)).rejects.toMatchObject(
      { code: 'SCHEMA_MISMATCH' },
    );
    expect((await stateOf('events', 'manifest'))[0]).not.toContain('SELECT n FROM');
    await a.ringside.execute('DROP SOURCE orders');
    await b.ringside.execute(other);
    await b.push('orders', { id: 'a' });
    expect([await b.rows('orders'), a.logs, b.logs]).toEqual([[{ id: 'a' }], [], []]);
  });

  it('takes topics from the managers and from lazy modules, and goes on after refusing one', async () => {
    const orders = defineSource('orders', { columns: { id: 'int' }, key: ['id'] });
    const counted = defineView('counted', { sql: 'SELECT count(*) FROM orders' });
    const [a, b, c] = [await replica(EVENTS), await replica(EVENTS), await replica(EVENTS)];
    const load = ({ app }, options) =>
      app.get(LazyModuleLoader).load(() => moduleOf({ imports: [RingsideModule.forFeature(options)] }));
    await a.app.get(SourceManager).add(orders);
    await a.push('orders', { id: 1 });
    await a.app.get(ViewManager).add(counted);
    await expect(a.app.get(ViewManager).stop(counted)).rejects.toThrow('runs for all its replicas');
    await load(b, { sources: [orders], views: [counted] });
    await a.app.get(SourceManager).remove(orders, { cascade: true });
    await expect(load(c, { sql: 'CREATE SOURCE orders (id TEXT)' })).rejects.toMatchObject({
      code: 'SCHEMA_MISMATCH',
    });
    await c.ringside.execute('CREATE VIEW copied AS SELECT n FROM events');
    await c.push('events', { n: 1 });
    await b.push('orders', { id: 2 });
    expect([await b.rows('counted'), await c.rows('copied')]).toEqual([[{ count: 2 }], [{ n: 1 }]]);
  });
});
