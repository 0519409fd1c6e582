import { Worker } from 'node:worker_threads';
import { afterEach, beforeEach, expect, it, jest } from '@jest/globals';
import { defineSource } from 'nestjs-ringside';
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
    await until(() => written > 5000 * (round + 1));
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
