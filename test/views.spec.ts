import { describe, expect, it } from '@jest/globals';
import { collect, range, until } from './app.js';
import { bootSql, brief, lent, PLACES } from './views.js';

const T = 'CREATE SOURCE t (id INT PRIMARY KEY, g TEXT, n INT, x DOUBLE PRECISION);';
const U = 'CREATE SOURCE u (id INT PRIMARY KEY, g TEXT);';
const view = (sql, name = 'v') => `CREATE MATERIALIZED VIEW ${name} AS ${sql};`;

describe.each(PLACES)('a view that runs %s', (_, workers) => {
  const start = (sql, options = {}) => bootSql(T + U + sql, { workers, ...options });

  it('has sum NULL, count(col) 0 and count(*) 1 for a group that is left with a NULL', async () => {
    const { push, remove, rows } = await start(
      view('SELECT sum(n), count(n) AS present, count(*) FROM t GROUP BY g'),
    );
    await push('t', [{ id: 1, n: 5 }, { id: 2 }]);
    await remove('t', { id: 1 });
    expect(await rows('v')).toEqual([{ sum: null, present: 0, count: 1 }]);
  });

  it('emits nothing when one of two greatest values goes', async () => {
    const { push, remove, watch } = await start(view('SELECT max(n) FROM t'));
    const changes = watch('v');
    await push(
      't',
      [1, 2, 3, 3].map((n, id) => ({ id, n })),
    );
    expect(await changes()).toEqual(['~3']);
    await remove('t', { id: 3 });
    expect(await changes()).toEqual([]);
    await remove('t', { id: 2 });
    expect(await changes()).toEqual(['~2']);
  });

  it("deletes a group with its last row, but keeps a global aggregate's one row", async () => {
    const { push, remove, watch, rows } = await start(
      view('SELECT g, count(*) FROM t GROUP BY g') + view('SELECT count(*), sum(n) FROM t', 'total'),
    );
    expect(await rows('total')).toEqual([{ count: 0, sum: null }]);
    const [groups, total] = [watch('v'), watch('total')];
    await push('t', { id: 1, g: 'a', n: 2 });
    await remove('t', { id: 1 });
    expect([await groups(), await total()]).toEqual([
      ['+a,1', '-a,1'],
      ['~1,2', '~0,null'],
    ]);
  });

  it('sums floats without drift', async () => {
    const { push, remove, rows } = await start(view('SELECT sum(x) FROM t'));
    await push('t', { id: 1, x: 1e20 });
    await push('t', { id: 2, x: 1 });
    await remove('t', { id: 1 });
    expect(await rows('v')).toEqual([{ sum: 1 }]);
  });

  it('drops a deleted row from a top 20, and brings in the 21st if there is one', async () => {
    const { push, remove, watch, rows } = await start(view('SELECT id FROM t ORDER BY n DESC LIMIT 20'));
    const changes = watch('v');
    await push(
      't',
      range(5).map((id) => ({ id, n: id })),
    );
    await changes();
    await remove('t', { id: 4 });
    expect(await changes()).toEqual(['-4']);
    await push(
      't',
      range(25).map((id) => ({ id, n: id })),
    );
    await changes();
    await remove('t', { id: 24 });
    expect((await changes()).sort()).toEqual(['+4', '-24']);
    expect(await rows('v')).toEqual(
      range(20, 4)
        .reverse()
        .map((id) => ({ id })),
    );
  });

  it('does not join NULL keys', async () => {
    const { push, rows } = await start(view('SELECT t.id, u.id AS other FROM t JOIN u ON t.g = u.g'));
    await push('t', [{ id: 1 }, { id: 2, g: 'a' }]);
    await push('u', [{ id: 3 }, { id: 4, g: 'a' }]);
    expect(await rows('v')).toEqual([{ id: 2, other: 4 }]);
  });

  it('gives one update when the right row of a left join arrives later', async () => {
    const { push, watch } = await start(view('SELECT t.id, u.g FROM t LEFT JOIN u ON t.n = u.id'));
    const changes = watch('v');
    await push('t', { id: 1, n: 7 });
    await push('u', { id: 7, g: 'a' });
    expect(await changes()).toEqual(['+1,null', '~1,a']);
  });

  it('never mixes old and new where two views of one source are joined', async () => {
    const { push, watch } = await start(
      view('SELECT id, n AS up FROM t', 'a') +
        view('SELECT id, -n AS down FROM t', 'b') +
        view('SELECT up, up + down AS zero FROM a JOIN b USING (id)'),
    );
    const changes = watch('v');
    for (const n of range(2000)) void push('t', { id: 1, n });
    expect(await changes()).toEqual(range(2000).map((n) => `${n === 0 ? '+' : '~'}${n},0`));
  });

  it('never shows half of a transaction, and keeps the order of commits across sources', async () => {
    const connector = lent(['t', 'u']);
    const { push, watch } = await start(view('SELECT n, u.g FROM t JOIN u USING (id)'), {
      connectors: [connector],
    });
    const changes = watch('v');
    for (const n of range(300)) {
      void connector.context.transaction((tx) => {
        tx.push('t', { id: 1, n: -1 });
        tx.push('u', { id: 1, g: String(n) });
        tx.push('t', { id: 1, n });
      });
    }
    expect((await changes()).map((change) => change.slice(1))).toEqual(range(300).map((n) => `${n},${n}`));
    for (const n of range(300)) {
      void push('t', { id: 1, n });
      void push('u', { id: 1, g: String(n) });
    }
    expect(await changes()).toEqual(
      range(300).flatMap((n) => [`~${n},${n === 0 ? 299 : n - 1}`, `~${n},${n}`]),
    );
  });

  it('takes a commit far larger than its rings as one step', async () => {
    const { push, watch } = await start(view('SELECT count(*), sum(length(g)) FROM t'));
    const changes = watch('v');
    await push(
      't',
      range(100_000).map((id) => ({ id, g: id === 5 ? 'x'.repeat(3e6) : 'a text of twenty-one' })),
    );
    expect(await changes()).toEqual([`~100000,${99_999 * 20 + 3e6}`]);
  });

  it('leaves out, reports and counts a row that fails, and is right again once that is deleted', async () => {
    const { push, remove, rows, metrics, status, logs } = await start(
      view('SELECT count(*), sum(100 / n) FROM t'),
    );
    await push('t', [
      { id: 1, n: 10 },
      { id: 2, n: 0 },
    ]);
    expect(await rows('v')).toEqual([{ count: 1, sum: 10 }]);
    expect(logs).toEqual([
      expect.stringContaining('View "v" left out 1 rows on which an expression failed: division by zero.'),
    ]);
    await remove('t', { id: 2 });
    await push('t', { id: 3, n: 50 });
    expect(await rows('v')).toEqual([{ count: 2, sum: 12 }]);
    expect(metrics('v')).toMatchObject({ failedRows: 1, lastFailure: 'division by zero.' });
    expect(status('v')).toMatchObject({ state: 'running', incomplete: false });
  });

  it('tells rows apart by a key that is hidden, NULL or JSON', async () => {
    const { push, subs, ringside } = await start(
      view('SELECT g FROM t') +
        view('SELECT g, count(*) FROM t GROUP BY g', 'groups') +
        view('SELECT g::jsonb AS doc, count(*) FROM u GROUP BY 1', 'docs'),
    );
    const [plain, groups, docs] = ['v', 'groups', 'docs'].map((name) => collect(subs, name));
    await push('t', [{ id: 1, g: 'null' }, { id: 2, g: 'null' }, { id: 3 }]);
    await push('t', { id: 1 });
    await push('u', { id: 1, g: '{"a":1,"b":2}' });
    await push('u', { id: 2, g: '{"b":2,"a":1}' });
    await ringside.settled();
    const firstOfKey = (changes) => changes.map(({ key }) => changes.findIndex((other) => other.key === key));
    expect([plain.map(brief), firstOfKey(plain)]).toEqual([
      ['+null', '+null', '+null', '~null'],
      [0, 1, 2, 0],
    ]);
    expect([plain[3].before, plain[3].row]).toEqual([{ g: 'null' }, { g: null }]);
    expect(firstOfKey(groups)).toEqual([0, 1, 0, 1]);
    expect([docs.map(({ type }) => type), firstOfKey(docs)]).toEqual([
      ['insert', 'update'],
      [0, 0],
    ]);
  });

  it('emits nothing when only the spelling of a hidden key changes', async () => {
    const { push, watch } = await start(view('SELECT count(*) FROM t GROUP BY g::numeric'));
    const changes = watch('v');
    for (const g of ['1.0', '1.00']) await push('t', { id: 1, g });
    expect(await changes()).toEqual(['+1']);
  });

  it('gives a filter both sides of an update, so that a handler hears of a threshold once', async () => {
    const { push, watch } = await start(view('SELECT g, count(*) AS n FROM t GROUP BY g'));
    const [sql, object] = [
      watch('v', { where: 'n > $1', params: [1], events: ['insert'] }),
      watch('v', { where: { n: 2 } }),
    ];
    for (const id of range(4)) await push('t', { id, g: 'a' });
    expect([await sql(), await object()]).toEqual([['+a,2'], ['+a,2', '-a,2']]);
  });

  it('is filled by a silent commit, which fires only those who started from a snapshot', async () => {
    const connector = lent(['t']);
    const { push, watch, rows, subs } = await start(
      view('SELECT g, sum(n) FROM t GROUP BY g HAVING sum(n) > 0'),
      { connectors: [connector] },
    );
    await push('t', [
      { id: 1, g: 'a', n: 1 },
      { id: 2, g: 'b', n: 1 },
    ]);
    await rows('v');
    const [live, mirror] = [watch('v'), watch('v', { from: 'snapshot' })];
    const resets = collect(subs, 'v', { from: 'snapshot', events: ['reset', 'snapshot'] });
    await mirror();
    await connector.context.load('t', [
      { id: 1, g: 'a', n: 5 },
      { id: 2, g: 'b', n: -1 },
    ]);
    expect([await live(), await mirror(), await rows('v')]).toEqual([
      [],
      ['=a,5', '-b,1'],
      [{ g: 'a', sum: 5 }],
    ]);
    expect(resets.slice(3).map(({ type, row }) => row ?? type)).toEqual(['reset', { g: 'a', sum: 5 }]);
  });

  it("starts silently from its inputs' rows when it is created later, or empty with bootstrap = false", async () => {
    const { push, remove, ringside, watch, rows } = await start(
      view('SELECT g, count(*) AS n FROM t GROUP BY g'),
    );
    await push(
      't',
      range(3000).map((id) => ({ id, g: id < 1000 ? 'a' : 'b' })),
    );
    const created = ringside.execute(`
      CREATE MATERIALIZED VIEW later AS SELECT max(n) AS most, count(*) FROM v;
      CREATE MATERIALIZED VIEW empty WITH (bootstrap = false) AS SELECT count(*) FROM t`);
    const [later, empty] = [watch('later'), watch('empty')];
    await created;
    expect([await rows('later'), await rows('empty'), await later()]).toEqual([
      [{ most: 2000, count: 2 }],
      [{ count: 0 }],
      [],
    ]);
    await remove('t', { id: 2999 });
    await push('t', { id: 0, g: 'c' });
    expect([await later(), await empty()]).toEqual([['~1999,2', '~1999,3'], ['~1']]);
  });

  it('misses and repeats nothing while views are created and dropped under load', async () => {
    const { push, ringside, watch, rows } = await start(view('SELECT count(*) FROM t'), { capacity: 500 });
    const changes = watch('v');
    let written = 0;
    let writing = true;
    const writer = (async () => {
      while (writing) await push('t', { id: written++ });
    })();
    for (const n of range(8)) {
      await ringside.execute(
        view('SELECT count(*) FROM t', `c${n}`) +
          view(`SELECT v.count - c.count AS gap FROM v, c${n} c`, `gap${n}`),
      );
      if (n % 2 === 0) await ringside.execute(`DROP VIEW c${n} CASCADE`);
    }
    writing = false;
    await writer;
    const seen = await changes();
    expect([seen.length, seen.findIndex((change, n) => change !== `~${n + 1}`)]).toEqual([written, -1]);
    expect([await rows('c7'), await rows('gap1'), await rows('gap7')]).toEqual([
      [{ count: written }],
      [{ gap: 0 }],
      [{ gap: 0 }],
    ]);
    expect(ringside.metrics().topics.find(({ name }) => name === 'gap1').sequence).toBe(0);
  });

  it('warns near maxStateBytes and stops at it, with the views on it and no others', async () => {
    const { push, ringside, subs, rows, status, logs } = await start(
      `CREATE VIEW v WITH (max_state_bytes = 200000) AS SELECT id, count(*) FROM t GROUP BY id;` +
        view('SELECT count(*) FROM v', 'above') +
        view('SELECT count(*) FROM t', 'beside'),
    );
    const errors = [];
    subs.onChange('v', () => undefined, { onError: (error) => errors.push(error.code) });
    let written = 0;
    while (status('v').state === 'running' && written < 100_000) {
      await push(
        't',
        range(50, written).map((id) => ({ id })),
      );
      written += 50;
      await ringside.settled();
    }
    await push('t', { id: -1 });
    expect(await rows('beside')).toEqual([{ count: written + 1 }]);
    expect(status('v')).toMatchObject({
      state: 'error',
      error: { code: 'STATE_FULL' },
      incomplete: true,
      thread: undefined,
    });
    expect(status('above')).toMatchObject({ state: 'error', error: { code: 'STOPPED' } });
    expect(logs.slice(0, 2)).toEqual([
      expect.stringContaining('will stop at maxStateBytes'),
      expect.stringContaining('"v" has stopped'),
    ]);
    expect([errors, ringside.status().healthy]).toEqual([['STOPPED'], false]);
    await ringside.execute('DROP VIEW v CASCADE');
    expect(ringside.status().healthy).toBe(true);
  });

  it('stops a join that explodes within one commit, and shows none of that commit', async () => {
    const { push, rows, status } = await start(
      'CREATE VIEW v WITH (max_state_bytes = 10000000) AS SELECT a.id, b.id AS other FROM t a JOIN t b USING (g)',
    );
    await push(
      't',
      range(30_000).map((id) => ({ id, g: 'hot' })),
    );
    expect([await rows('v'), status('v').error.code]).toEqual([[], 'STATE_FULL']);
  });

  it("makes its source's writers wait for its subscriber, names that, and holds up no other source", async () => {
    const { push, ringside, subs, rows, status } = await start(
      view('SELECT id FROM t') + view('SELECT count(*) FROM u', 'other'),
      {
        capacity: 64,
        slowSubscriberTimeout: 100,
      },
    );
    const stalled = subs.subscribe('v', { name: 'sleeper' });
    let written = 0;
    const error = await (async () => {
      for (;;) await push('t', { id: written }).then(() => written++);
    })().catch((thrown) => thrown);
    expect(error).toMatchObject({ code: 'SLOW_SUBSCRIBER', details: { source: 't', subscriber: 'sleeper' } });
    expect(written).toBeLessThan(64 * 4);
    expect(status('v').stalledBy).toBe('sleeper');
    await expect(ringside.settled()).rejects.toMatchObject({ details: { subscriber: 'sleeper' } });
    for (const id of range(500)) await push('u', { id });
    const ids = [];
    while (ids.length < written) ids.push((await stalled.recv()).row.id);
    expect([ids, await rows('other')]).toEqual([range(written), [{ count: 500 }]]);
  });

  it('gains no room for its writers from changes to other views', async () => {
    const { ringside, subs } = await start(view('SELECT id FROM t'), { capacity: 50, shutdownTimeout: 50 });
    subs.subscribe('v', { onError() {} });
    let written = 0;
    for (let round = 0; round < 10; round++) {
      while (ringside.source('t').tryPush({ id: written })) written++;
      await ringside.execute('CREATE VIEW other AS SELECT count(*) FROM t; CREATE SINK out FROM v');
      await ringside.execute('DROP VIEW other; DROP SINK out');
    }
    expect(written).toBe(100);
  });

  describe('and must not slow its source', () => {
    const S = 'CREATE SOURCE s (id INT);';
    async function overrun(source, backpressure) {
      const made = await start(
        `${S} CREATE VIEW v WITH (backpressure = '${backpressure}', capacity = 32) AS SELECT id FROM ${source};` +
          view('SELECT count(*) FROM v', 'above') +
          view(`SELECT count(*) FROM ${source}`, 'beside'),
        { topics: { [source]: { capacity: 32 } } },
      );
      const stalled = made.subs.subscribe('v');
      for (const id of range(1000)) await made.push(source, { id });
      stalled.cancel();
      expect(await made.rows('beside')).toEqual([{ count: 1000 }]);
      return made;
    }

    it('skips rows of a stream, counts them, and says that it is incomplete', async () => {
      const { push, rows, status, metrics, logs } = await overrun('s', 'drop');
      await push('s', { id: -1 });
      const [{ count }] = await rows('above');
      expect([count < 200, count + metrics('v').missed, (await rows('v')).at(-1)]).toEqual([
        true,
        1001,
        { id: -1 },
      ]);
      expect(['v', 'above', 'beside'].map((name) => status(name).incomplete)).toEqual([true, true, false]);
      expect(logs[0]).toContain('so it is incomplete');
    });

    it('starts again from the table of a keyed source', async () => {
      const { rows, status, metrics } = await overrun('t', 'drop');
      await until(() => !status('v').incomplete);
      expect([await rows('above'), (await rows('v')).length, metrics('v').missed > 0]).toEqual([
        [{ count: 1000 }],
        1000,
        true,
      ]);
    });

    it('starts again also if a view is put on it while it is out of date', async () => {
      const { push, remove, ringside, rows } = await start(
        `CREATE VIEW v WITH (backpressure = 'drop', capacity = 4) AS SELECT count(*) FROM t`,
      );
      for (const id of range(20)) void push('t', { id });
      await ringside.execute(view('SELECT * FROM v', 'above'));
      await remove('t', { id: 19 });
      expect([await rows('v'), await rows('above')]).toEqual([[{ count: 19 }], [{ count: 19 }]]);
    });

    it('detaches', async () => {
      const { status } = await overrun('s', 'detach');
      expect(status('v')).toMatchObject({
        state: 'error',
        error: { code: 'DISCONNECTED' },
        incomplete: true,
      });
    });
  });

  it("delivers what was written before the app's close, also past a channel that nobody reads", async () => {
    const { app, push, subs } = await start(view('SELECT id FROM t'), { topics: { v: { capacity: 16 } } });
    const seen = collect(subs, 'v');
    subs.subscribe('v', { onError() {} });
    for (const id of range(5000)) void push('t', { id });
    await app.close();
    expect(seen.map(({ row }) => row.id)).toEqual(range(5000));
  });

  it("says that a connector's offset is processed only once its views' handlers have finished", async () => {
    const connector = lent(['t']);
    const { subs } = await start(view('SELECT id FROM t'), { connectors: [connector] });
    const order = [];
    let release;
    subs.onChange('v', () => new Promise((resolve) => (release = resolve)).then(() => order.push('handled')));
    connector.context.onProcessed((offset) => order.push(offset));
    await connector.context.transaction((tx) => tx.push('t', { id: 1 }), 'first');
    await until(() => release);
    release();
    await until(() => order.length === 2);
    expect(order).toEqual(['handled', 'first']);
  });
});
