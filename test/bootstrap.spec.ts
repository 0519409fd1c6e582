import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, it } from '@jest/globals';
import { Inject, Injectable } from '@nestjs/common';
import { OnChange, Ringside } from 'nestjs-ringside';
import { collect, ns, numbered, until } from './app.js';
import {
  aborted,
  codeOf,
  counter,
  item,
  items,
  latch,
  managed,
  numbers,
  on,
  SOON,
  started,
  THREADS,
} from './components.js';

const TOTAL = 'CREATE VIEW total AS SELECT count(*)::int AS count, sum(n)::int AS n FROM';
const typed = (events) => events.map(({ type, row }) => [type, row.n]);
const loading = (source, rows, before = async (context) => void context) => ({
  sources: [source],
  async run(context) {
    await context.load(source, rows);
    await before(context);
  },
});

describe('a bootstrap provider', () => {
  it.each([0, 1])('fills tables and views in silence, with %i view threads', async (workers) => {
    const heard = [];
    @Injectable()
    class Handlers {
      @OnChange('items') item({ type, row }) {
        heard.push(['items', type, row.n]);
      }
      @OnChange('total') total({ type, row }) {
        heard.push(['total', type, row.n]);
      }
    }
    const reaction = { topics: ['items', 'total'], handle: () => void heard.push('reaction') };
    const { sources, rows, push, history, ringside } = await started(
      {
        workers,
        sources: [items],
        sql: `${TOTAL} items`,
        bootstrap: [loading(items, [item(1), item(2)])],
        reactions: [reaction],
      },
      { providers: [Handlers] },
    );
    await sources.ready(items);
    expect([await rows(items), await rows('total'), heard]).toEqual([
      [item(1), item(2)],
      [{ count: 2, n: 3 }],
      [],
    ]);
    expect(sources.get(items)).toMatchObject({
      state: 'running',
      bootstrap: { phase: 'completed', rows: 2 },
    });
    expect(history('items')).toEqual(['starting', 'started', 'completed', 'running']);
    await push(items, item(1, 10));
    await ringside.settled();
    expect(heard.filter(Array.isArray)).toEqual([
      ['items', 'update', 10],
      ['total', 'update', 12],
    ]);
  });

  it('holds the writes of the app and of connectors on both threads until it ends', async () => {
    const { open, opened } = latch();
    const runs = counter();
    const { subs, push, rows, ringside } = await started({
      sources: [items],
      bootstrap: [
        {
          sources: [items],
          run: ({ load }) =>
            opened.then(() =>
              load(
                items,
                [1, 2, 3].map((id) => item(id, 0)),
              ),
            ),
        },
      ],
      connectors: THREADS.map((thread, n) => on(thread, items, 'writes', { rows: [item(n + 2)], runs })),
    });
    const events = collect(subs, items);
    const written = push(items, item(1));
    await until(() => runs[0] === 2);
    await sleep(20);
    expect([events, ringside.source(items).tryPush(item(7)), (await subs.snapshot(items)).rows]).toEqual([
      [],
      false,
      [],
    ]);
    expect(await codeOf(push(items, item(8), { wait: false }))).toBe('SOURCE_FULL');
    open();
    await written;
    await until(() => events.length === 3);
    expect([events.map(({ before }) => before.n), await rows(items)]).toEqual([
      [0, 0, 0],
      [item(1), item(2), item(3)],
    ]);
  });

  it('runs early for a push that onModuleInit awaits, which handlers then get', async () => {
    const heard = [];
    @Injectable()
    class Seeder {
      constructor(@Inject(Ringside) private readonly ringside) {}
      onModuleInit() {
        return this.ringside.source(items).push(item(1, 5));
      }
      @OnChange('items') item(change) {
        heard.push(change);
      }
      @OnChange('total') total(change) {
        heard.push(change);
      }
    }
    let runs = 0;
    const bootstrap = [loading(items, [item(1), item(2)], async () => void runs++)];
    const { rows } = await started(
      { sources: [items], sql: `${TOTAL} items`, bootstrap },
      { providers: [Seeder] },
    );
    // Two handlers have no order between them.
    expect([await rows('total'), typed(heard).sort(), runs]).toEqual([
      [{ count: 2, n: 7 }],
      [
        ['update', 5],
        ['update', 7],
      ],
      1,
    ]);
  });

  it.each([items, numbers])(
    'loads far more than the capacity of $name through a view’s thread',
    async (source) => {
      const run = async ({ load }) => {
        for (let from = 0; from < 20_000; from += 100)
          await load(
            source,
            numbered(100, from).map(({ n }) => (source === items ? item(n, 1) : { n: 1 })),
          );
      };
      const { app, sources, rows, subs } = await managed({
        workers: 1,
        capacity: 64,
        maxBytes: 4096,
        sources: [source],
        sql: `${TOTAL} ${source.name}`,
        bootstrap: [{ sources: [source], run }],
      });
      const live = collect(subs, source);
      await app.init();
      await sources.ready(source);
      expect([await rows('total'), live]).toEqual([[{ count: 20_000, n: 20_000 }], []]);
    },
  );

  it('reports progress', async () => {
    const run = async ({ load }) => {
      await load(numbers, numbered(3));
      await sleep(520);
      await load(numbers, numbered(4));
    };
    const { sources, events } = await started({
      sources: [numbers],
      bootstrap: [{ sources: [numbers], run }],
    });
    await sources.ready(numbers);
    const reports = events.filter(({ type }) => type === 'bootstrap').map(({ phase, rows }) => [phase, rows]);
    expect(reports.slice(-2)).toEqual([
      ['progress', 7],
      ['completed', 7],
    ]);
  });

  it('puts its source in error when it fails, refuses writes, and can be started again', async () => {
    const { open, opened } = latch();
    let broken = true;
    const provider = loading(items, [item(1)], async () => {
      await opened;
      if (broken) throw new Error('no database');
    });
    const { sources, push, rows, ringside, logs } = await started({
      sources: [items],
      bootstrap: [provider],
      restart: false,
    });
    const waiting = codeOf(push(items, item(5)));
    open();
    await expect(sources.ready(items)).rejects.toThrow('no database');
    expect([await waiting, await codeOf(push(items, item(6))), await rows(items)]).toEqual([
      'BOOTSTRAP_FAILED',
      'BOOTSTRAP_FAILED',
      [],
    ]);
    expect([sources.get(items).state, ringside.status().healthy, logs]).toEqual([
      'error',
      false,
      [expect.stringContaining('no database')],
    ]);
    broken = false;
    await sources.start(items);
    await push(items, item(2));
    expect(await rows(items)).toEqual([item(1), item(2)]);
  });

  it.each([items, numbers])('counts no row of $name twice when it is repeated', async (source) => {
    const copies = [[1, 2, 9], [1], [1, 2, 3]];
    const run = async ({ load }) => {
      for (const n of copies.shift()) await load(source, [source === items ? item(n) : { n }]);
      if (copies.length > 0) throw new Error('broke off');
    };
    const { sources, rows, subs } = await started({
      sources: [source],
      sql: `${TOTAL} ${source.name}`,
      bootstrap: [{ sources: [source], run, restart: SOON }],
    });
    const live = collect(subs, [source, 'total']);
    await until(() => sources.get(source).state === 'running');
    expect([await rows('total'), (await rows(source)).map(({ n }) => n), live]).toEqual([
      [{ count: 3, n: 6 }],
      [1, 2, 3],
      [],
    ]);
  });

  it('is not run again once an append-only source has rows that it cannot take back', async () => {
    const texts = 'CREATE SOURCE texts (body TEXT)';
    const body = 'x'.repeat(2 ** 20);
    let runs = 0;
    const run = async ({ load }) => {
      runs++;
      for (let n = 0; n < 520; n++) await load('texts', [{ body }]);
      throw new Error('broke off.');
    };
    const { sources, rows } = await started({
      sql: `${texts}; CREATE VIEW size AS SELECT count(*) FROM texts`,
      bootstrap: [{ sources: ['texts'], run }],
      restart: SOON,
    });
    await expect(sources.ready('texts')).rejects.toThrow(/broke off.*count them twice/);
    await sources.start('texts');
    await expect(sources.ready('texts')).rejects.toThrow('count them twice');
    expect([runs, await rows('size')]).toEqual([1, [{ count: 520 }]]);
  });

  it('does not undo a later attempt when it returns late from being stopped', async () => {
    const { open, opened } = latch();
    let runs = 0;
    const run = async ({ load }) => {
      const id = ++runs;
      await load(items, [item(id)]);
      if (id === 1) await opened;
    };
    const { sources, rows, push } = await started({
      sources: [items],
      bootstrap: [{ sources: [items], run }],
      shutdownTimeout: 100,
    });
    await sources.stop(items);
    expect([sources.get(items).state, await rows(items)]).toEqual(['stopped', []]);
    await sources.start(items);
    await sources.ready(items);
    open();
    await push(items, item(3));
    expect(await rows(items)).toEqual([item(2), item(3)]);
  });

  it('leaves its sources free of each other once it has ended', async () => {
    const { sources } = await started({
      sources: [items, numbers],
      bootstrap: [{ sources: [items, numbers], run() {} }],
    });
    await sources.ready(items);
    await sources.remove(numbers);
    expect(sources.list()).toMatchObject([{ name: 'items', state: 'running' }]);
  });

  it.each(['close', 'stop', 'close after a failure'])('lets waiting writers go at %s', async (how) => {
    const runs = counter();
    const fails = how === 'close after a failure';
    const provider = loading(items, [item(1)], async ({ signal }) => {
      if (!fails) await aborted(signal);
      throw new Error('connection ended');
    });
    const { app, sources, push, logs, ringside } = await started({
      sources: [items],
      bootstrap: [{ ...provider, restart: { backoff: '1 minute' } }],
      connectors: THREADS.map((thread) => on(thread, items, 'writes', { rows: [item(2)], runs })),
      shutdownTimeout: '10 minutes',
    });
    const waiting = codeOf(push(items, item(3)));
    await until(() => runs[0] === 2);
    await (how === 'stop' ? sources.stop(items) : app.close());
    expect(await waiting).toBe(fails ? 'BOOTSTRAP_FAILED' : how === 'stop' ? 'STOPPED' : 'CLOSED');
    expect([logs.length, ringside.status().connectors.map(({ state }) => state)]).toEqual([
      Number(fails),
      ['stopped', 'stopped'],
    ]);
  });

  it('waits to be started if its source is added stopped, and starts with the app if that comes first', async () => {
    const { app, sources, rows } = await managed({});
    await sources.add(items, { bootstrap: loading(items, [item(1)]), start: false });
    await sources.add(numbers, { bootstrap: loading(numbers, numbered(1)), start: false });
    await sources.start(numbers);
    expect(sources.get(numbers).bootstrap).toBeUndefined();
    await app.init();
    await sources.ready(numbers);
    expect([await rows(items), await rows(numbers)]).toEqual([[], [{ n: 0 }]]);
    await sources.start(items);
    await sources.ready(items);
    expect(await rows(items)).toEqual([item(1)]);
  });
});

describe.each(THREADS)('a connector that bootstraps on %s', (thread) => {
  const options = { bootstraps: true, exclusive: true, restart: SOON };

  it('is starting until it is ready, and what a failed copy loaded is taken back', async () => {
    const runs = counter();
    const copies = [
      [item(1), item(9)],
      [item(1), item(2)],
    ];
    const connectors = [on(thread, items, 'copies', { copies, runs }, options)];
    const { sources, rows, ringside, subs, push } = await started({
      sources: [items],
      sql: `${TOTAL} items`,
      connectors,
    });
    const live = collect(subs, [items, 'total']);
    await until(() => runs[0] === 2 && sources.get(items).bootstrap.rows === 2);
    expect(sources.get(items).state).toBe('starting');
    ringside.send(items, 'go on');
    await sources.ready(items);
    expect([await rows('total'), ns(live), await codeOf(push(items, item(3)))]).toEqual([
      [{ count: 2, n: 3 }],
      [],
      'READ_ONLY',
    ]);
    expect(sources.get(items).bootstrap).toEqual({ phase: 'completed', rows: 2 });
  });

  it('does not load an append-only source twice', async () => {
    const runs = counter();
    const connectors = [on(thread, numbers, 'copies', { copies: [numbered(2), numbered(3)], runs }, options)];
    const { sources, rows } = await started({ sources: [numbers], connectors });
    await expect(sources.ready(numbers)).rejects.toThrow(/the copy broke off.*count them twice/);
    await sources.start(numbers);
    expect([sources.get(numbers).error.code, runs[0], await rows(numbers)]).toEqual([
      'BOOTSTRAP_FAILED',
      1,
      numbered(2),
    ]);
  });
});
