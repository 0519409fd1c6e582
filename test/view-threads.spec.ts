import { setTimeout as sleep } from 'node:timers/promises';
import { Worker } from 'node:worker_threads';
import { afterEach, beforeEach, expect, it, jest } from '@jest/globals';
import { defineSource, Ringside } from 'nestjs-ringside';
import { collect, range, script, until } from './app.js';
import { bootSql } from './views.js';

const SOURCES = `
  CREATE SOURCE t (id INT PRIMARY KEY, g TEXT);
  CREATE SOURCE s (n INT NOT NULL);`;

/** Watches what the app posts, which is also how these tests get hold of its threads. */
let posts;
beforeEach(() => void (posts = jest.spyOn(Worker.prototype, 'postMessage')));
afterEach(() => posts.mockRestore());
const liveThreads = () => [...new Set<Worker>(posts.mock.contexts)].filter(({ threadId }) => threadId > 0);

it('starts threads on demand, spreads unconnected views over them, and ends those it no longer needs', async () => {
  const { ringside, push, rows, status } = await bootSql(SOURCES, { workers: 3 });
  const mode = () => ringside.status().sources.find(({ name }) => name === 's').mode;
  expect(liveThreads()).toHaveLength(0);
  await ringside.execute('CREATE VIEW a AS SELECT count(*) FROM s');
  expect([liveThreads().length, mode()]).toEqual([1, 'spsc']);
  await push('s', { n: 1 });
  await ringside.execute('CREATE VIEW b AS SELECT sum(n) FROM s; CREATE VIEW above AS SELECT * FROM a');
  expect([liveThreads().length, mode(), ...['a', 'b', 'above'].map((name) => status(name).thread)]).toEqual([
    2,
    'broadcast',
    1,
    2,
    1,
  ]);

  const rings = posts.mock.calls
    .filter(([{ type }]) => type === 'open')
    .slice(-2)
    .map(([{ input }]) => input.topics[1]);
  expect([rings[0].ring === rings[1].ring, rings.map(({ reader }) => reader)]).toEqual([true, [0, 1]]);
  posts.mock.calls.length = 0;
  for (const n of range(100_000)) await push('s', { n });
  expect([await rows('above'), await rows('b'), posts.mock.calls]).toEqual([
    [{ count: 100_001 }],
    [{ sum: 4_999_950_000 }],
    [],
  ]);
  await ringside.execute('DROP VIEW b');
  expect([liveThreads().length, mode()]).toEqual([1, 'spsc']);
});

it('moves a view, with its state, to the thread of one that it is joined with', async () => {
  const { ringside, push, rows, status } = await bootSql(
    `${SOURCES} CREATE VIEW a AS SELECT count(DISTINCT n) FROM s; CREATE VIEW b AS SELECT max(n) FROM s`,
    { workers: 2 },
  );
  await push('s', [{ n: 7 }, { n: 3 }]);
  expect(status('a').thread).not.toBe(status('b').thread);
  await ringside.execute('CREATE VIEW joined AS SELECT * FROM a, b');
  await push('s', [{ n: 3 }, { n: 4 }]);
  expect(await rows('joined')).toEqual([{ count: 3, max: 7 }]);
  expect(ringside.status().views.map(({ thread, incomplete }) => [thread, incomplete])).toEqual(
    Array(3).fill([status('a').thread, false]),
  );
});

it('rebuilds the views of a dead thread from the tables, and gives subscribers only the difference', async () => {
  const { push, remove, watch, rows, status, logs, ringside } = await bootSql(
    `${SOURCES} CREATE VIEW groups AS SELECT g, count(*) FROM t GROUP BY g; CREATE VIEW above AS SELECT count(*) FROM groups;
     CREATE VIEW stream AS SELECT count(*) FROM s; CREATE VIEW copy AS SELECT n FROM s`,
    { workers: 1 },
  );
  await push(
    't',
    ['a', 'b', 'c'].map((g, id) => ({ id, g })),
  );
  await push('s', { n: 1 });
  await ringside.settled();
  const [groups, above, copy] = [watch('groups'), watch('above'), watch('copy')];
  await liveThreads()[0].terminate();
  void remove('t', { id: 0 });
  void push('t', { id: 3, g: 'b' });
  expect([await groups(), await above()]).toEqual([['-a,1', '~b,2'], ['~2']]);
  await push('s', { n: 2 });
  expect([await rows('stream'), await copy()]).toEqual([[{ count: 1 }], ['+2']]);
  expect(['groups', 'above', 'stream', 'copy'].map((name) => status(name).incomplete)).toEqual([
    false,
    false,
    true,
    true,
  ]);
  expect([logs, ringside.status().healthy]).toEqual([
    [expect.stringContaining('View worker 1 exited with code 1. Rebuilding "groups"')],
    true,
  ]);
});

it('stays right when threads die under load, and in the middle of a change to the views', async () => {
  const { push, ringside, rows, subs } = await bootSql(
    `${SOURCES} CREATE VIEW a AS SELECT g, count(*) FROM t GROUP BY g; CREATE VIEW b AS SELECT count(*) FROM t`,
    { workers: 2 },
  );
  const folded = new Map();
  subs.onChange(
    'a',
    ({ type, key, row }) => void (type === 'delete' ? folded.delete(key) : folded.set(key, row.count)),
  );
  let written = 0;
  let writing = true;
  const writer = (async () => {
    for (; writing; written++) await push('t', { id: written % 5000, g: String(written % 7) });
  })();
  for (const round of range(4)) {
    await until(() => written > 5000 * (round + 1) && liveThreads().length > 0);
    const created = ringside.execute(
      `CREATE VIEW j${round} AS SELECT sum(a.count)::int - max(b.count) AS gap FROM a, b`,
    );
    await liveThreads()
      .at(round % 2 === 0 ? 0 : -1)
      .terminate();
    await created;
  }
  writing = false;
  await writer;
  expect([await rows('b'), await rows('j0'), await rows('j3')]).toEqual([
    [{ count: 5000 }],
    [{ gap: 0 }],
    [{ gap: 0 }],
  ]);
  expect([...folded.values()].reduce((sum, count) => sum + count)).toBe(5000);
  expect(ringside.status().views.filter(({ incomplete }) => incomplete)).toEqual([]);
});

it('says that a rebuilt view is incomplete if its windows over a table have closed', async () => {
  const { push, ringside, status } = await bootSql(
    `CREATE SOURCE t (id INT PRIMARY KEY, at TIMESTAMP, WATERMARK FOR at AS at);
     CREATE VIEW v AS SELECT count(*) FROM t GROUP BY TUMBLE(at, INTERVAL '1 second')`,
    { workers: 1 },
  );
  for (const [id, at] of [0, 5000, 1].entries()) await push('t', { id, at });
  await ringside.settled();
  await liveThreads()[0].terminate();
  await push('t', { id: 9, at: 5000 });
  await ringside.settled();
  expect(status('v')).toMatchObject({ state: 'running', incomplete: true });
});

it('loses nothing that was written at the start to a thread that dies at once', async () => {
  posts.mockImplementationOnce(function () {
    void this.terminate();
  });
  const early = {
    provide: 'early',
    inject: [Ringside],
    useFactory: (ringside) => ringside.source('s').push([{ n: 1 }, { n: 2 }]),
  };
  const { rows, status, logs } = await bootSql(
    `${SOURCES} CREATE VIEW v AS SELECT count(*) FROM s`,
    { workers: 1 },
    { providers: [early] },
  );
  expect([await rows('v'), status('v').incomplete, logs.length]).toEqual([[{ count: 2 }], false, 1]);
});

it('sends no more clock commits while the view that needs them is waiting for its subscriber', async () => {
  const { push, subs, ringside } = await bootSql(
    `CREATE SOURCE s (at TIMESTAMP DEFAULT now());
     CREATE VIEW recent WITH (capacity = 4) AS SELECT at FROM s WHERE at > now() - INTERVAL '0.05 seconds';
     CREATE VIEW other AS SELECT count(*) FROM s`,
    { workers: 2 },
  );
  const stalled = subs.subscribe('recent');
  await push('s', Array(20).fill({}));
  await sleep(400);
  expect(ringside.metrics().dispatcher.drained).toBeLessThan(30);
  const types = [];
  while (types.length < 40) types.push((await stalled.recv()).type);
  expect(types.lastIndexOf('insert')).toBe(19);
});

it('uses its shared memory again when views come and go', async () => {
  const { ringside } = await bootSql(`${SOURCES} CREATE VIEW kept AS SELECT count(*) FROM t`, { workers: 1 });
  for (let round = 0; round < 30; round++) {
    await ringside.execute('CREATE VIEW v AS SELECT * FROM t');
    await ringside.execute('DROP VIEW v');
  }
  const links = posts.mock.calls.flatMap(([{ input, output }]) => (input ? [input, output] : []));
  const rings = new Set(
    links.flatMap(({ notifications, topics }) => [notifications, ...topics.map(({ ring }) => ring)]),
  );
  expect([links.length, rings.size]).toEqual([122, 6]);
});

it('gives up on a view whose thread keeps dying, and lets its source go on', async () => {
  const { push, ringside, status } = await bootSql(`${SOURCES} CREATE VIEW v AS SELECT count(*) FROM t`, {
    workers: 1,
    capacity: 16,
  });
  for (let deaths = 0; deaths < 5; deaths++) {
    expect(status('v').state).toBe('running');
    await liveThreads()[0].terminate();
    await push('t', { id: deaths });
    await ringside.settled();
  }
  for (const id of range(100)) await push('t', { id });
  expect([status('v').error.code, liveThreads()]).toEqual(['WORKER_EXITED', []]);
});

it('drops a view in the middle of a join that would take hours, and spares the others on its thread', async () => {
  const { push, ringside, rows, logs } = await bootSql(
    `${SOURCES} CREATE VIEW runaway AS SELECT count(*) FROM s a JOIN s b USING (n); CREATE VIEW v AS SELECT count(*) FROM s`,
    { workers: 1 },
  );
  await ringside.source('s').pushColumns({ n: new Int32Array(1_000_000) });
  await ringside.execute('DROP VIEW runaway');
  await push('s', { n: 1 });
  expect([await rows('v'), logs]).toEqual([
    [{ count: 1_000_001 }],
    [expect.stringContaining('It was dropped while it was still working')],
  ]);
});

it('takes rows from a worker source, and gives a view to a worker that reads it', async () => {
  const numbers = defineSource('numbers', { columns: { n: 'int' } });
  const seen = defineSource('seen', { columns: { event: 'json' } });
  const { ringside, subs, app, push, rows } = await bootSql(
    `${SOURCES} CREATE VIEW total AS SELECT count(*), sum(n) FROM numbers; CREATE VIEW names AS SELECT g FROM t`,
    {
      sources: [numbers, seen],
      capacity: 256,
      connectors: [script(numbers, 'count', { count: 20_000 }), script(seen, 'mirrors', { topic: 'names' })],
    },
  );
  const events = collect(subs, seen, { from: 'earliest' });
  const changes = collect(subs, 'names');
  await until(() => events.length === 1 && ringside.status().connectors[0].state === 'stopped');
  expect(await rows('total')).toEqual([{ count: 20_000, sum: 199_990_000 }]);
  await push('t', { id: 5, g: 'a' });
  await app.close();
  expect(events[1].row.event).toMatchObject({ type: 'insert', row: { g: 'a' }, key: changes[0].key });
});
