import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, it } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import { LazyModuleLoader } from '@nestjs/core';
import { defineView, ReactionManager, RingsideModule, SourceManager, ViewManager } from 'nestjs-ringside';
import { RingsideTesting, RingsideTestingModule } from 'nestjs-ringside/testing';
import { collect, finished, moduleOf, ns, numbered, until } from './app.js';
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

const total = defineView('total', { sql: 'SELECT sum(n)::int AS n FROM items' });
const doubled = defineView('doubled', { sql: 'SELECT n * 2 AS n FROM total' });
const states = (...managers) => managers.flatMap((manager) => manager.list().map(({ state }) => state));
const timers = () => process.getActiveResourcesInfo().filter((kind) => kind === 'Timeout').length;

function recorder(topics, more = {}) {
  const calls = [];
  return {
    name: 'recorder',
    topics,
    calls,
    start: () => void calls.push('start'),
    handle: ({ row }) => void calls.push(row.n),
    stop: () => void calls.push('stop'),
    ...more,
  };
}

describe('the managers', () => {
  it.each([0, 1])(
    'add, stop, start and remove in dependency order, with %i view threads',
    async (workers) => {
      const { sources, views, reactions, push, events, history, ringside, subs, logs } = await started({
        workers,
      });
      const reaction = recorder(doubled);
      await sources.add(items);
      await views.add(total);
      await views.add(doubled);
      await reactions.ready(await reactions.add(reaction));
      await push(items, item(1));

      await sources.stop(items, { cascade: true });
      expect([reaction.calls, await codeOf(push(items, item(2)))]).toEqual([['start', 2, 'stop'], 'STOPPED']);
      await reactions.start('recorder');
      await reactions.ready('recorder');
      await push(items, item(2));
      await sources.remove(items, { cascade: true });
      await ringside.settled();

      expect([reaction.calls.slice(3), states(sources, views, reactions), logs]).toEqual([
        ['start', 6, 'stop'],
        [],
        [],
      ]);
      const order = (state) => events.filter((event) => event.state === state).map(({ name }) => name);
      expect(order('stopped').slice(0, 4)).toEqual(['items', 'recorder', 'doubled', 'total']);
      expect(order('running').slice(4)).toEqual(['items', 'total', 'doubled', 'recorder']);
      expect(history('items')).toEqual(['added', 'running', 'stopped', 'running', 'stopped', 'removed']);
      expect(history('total')).toEqual([
        'added',
        'running',
        'stopped',
        'starting',
        'running',
        'stopped',
        'removed',
      ]);
      await sources.add(items);
      await views.add(total);
      expect((await subs.snapshot(total)).rows).toEqual([{ n: null }]);
    },
  );

  it('refuse what would break a dependent, and what they do not know', async () => {
    const { sources, views, reactions, ringside } = await started({
      sources: [items],
      views: [total, doubled],
      reactions: [recorder(doubled)],
    });
    const codes = [
      sources.remove(items),
      views.stop(total),
      views.remove(doubled),
      ringside.execute('DROP VIEW doubled'),
      sources.stop('total'),
      reactions.ready('recoder'),
      sources.add(items),
      sources.add('nameless'),
      reactions.add(recorder(items)),
      sources.stop(items, { cascad: true }),
      sources.add(numbers, { connector: { sources: [items], run() {} } }),
    ];
    expect(await Promise.all(codes.map(codeOf))).toEqual([
      ...Array(4).fill('TOPIC_IN_USE'),
      ...Array(2).fill('UNKNOWN_COMPONENT'),
      ...Array(3).fill('INVALID_DEFINITION'),
      ...Array(2).fill('INVALID_OPTION'),
    ]);
    expect(states(sources, views, reactions)).toEqual(Array(4).fill('running'));
  });

  it('refuse to remove a topic that a worker reads', async () => {
    const runs = counter();
    const { sources, push, rows, ringside } = await started({
      sql: 'CREATE SOURCE copy (n INT)',
      sources: [numbers],
      connectors: [on('a worker', 'copy', 'relays', { topic: 'numbers', runs })],
    });
    await until(() => runs[0] === 1);
    await expect(sources.remove(numbers, { cascade: true })).rejects.toThrow(
      'connector "copy" reads "numbers"',
    );
    await push(numbers, { n: 1 });
    await until(() => ringside.metrics().topics.every(({ sequence }) => sequence === 1));
    await sources.stop('copy');
    await sources.remove(numbers);
    expect(await rows('copy')).toEqual([{ n: 1 }]);
  });

  it('work before the app has started, and run nothing until it does', async () => {
    const { app, sources, views, reactions, push, rows } = await managed({});
    const [reaction, idle] = [recorder(total), recorder(items, { name: 'idle' })];
    const runs = counter();
    await sources.add(items, { connector: on(THREADS[0], items, 'writes', { rows: [item(2)], runs }) });
    await views.add(total);
    await reactions.add(reaction);
    await reactions.add(idle, { start: false });
    await push(items, item(1));
    await reactions.stop('recorder');
    await reactions.start('recorder');
    expect([runs[0], reaction.calls]).toEqual([0, []]);
    await app.init();
    await reactions.ready('recorder');
    expect([await rows(total), reaction.calls, idle.calls]).toEqual([[{ n: 3 }], ['start', 1, 3], []]);
  });

  it.each(['onModuleInit', 'onApplicationBootstrap'])(
    'fail the boot, and do not hang it, when %s awaits what starts only after it',
    async (hook) => {
      const waits = [
        (sources) => sources.ready(items),
        async (_, reactions) => void (await Promise.all([reactions.ready('recorder')])),
        async (sources) => {
          const ready = sources.ready(items);
          await sleep(20);
          await ready;
        },
      ];
      for (const wait of waits) {
        const inject = [SourceManager, ReactionManager];
        const useFactory = (sources, reactions) => ({ [hook]: () => wait(sources, reactions) });
        const { app } = await managed(
          { sources: [items], reactions: [recorder(items)] },
          { providers: [{ provide: 'waiter', inject, useFactory }] },
        );
        await expect(app.init()).rejects.toThrow(/ready\(\): \w+ "\w+" starts only after every module has/);
      }
    },
  );

  it('let a start hook await a view, and leave a wait for a source to end after the boot', async () => {
    let later;
    const useFactory = (sources, views) => ({
      async onModuleInit() {
        later = codeOf(sources.ready(items));
        await views.ready(total);
        await sleep(150);
      },
    });
    await started(
      { sources: [items], views: [total] },
      { providers: [{ provide: 'waiter', inject: [SourceManager, ViewManager], useFactory }] },
    );
    expect(await later).toBe('resolved');
  });

  it('give up on a describe() that never answers, and go on to the next change', async () => {
    const { app, sources } = await started({}, { imports: [RingsideTestingModule] });
    const connector = { sources: ['numbers'], describe: () => new Promise(() => {}), run() {} };
    const [stuck, next] = [sources.add('numbers', { connector }).catch((error) => error), sources.add(items)];
    await app.get(RingsideTesting).clock.advance('60s');
    expect(await stuck).toMatchObject({
      code: 'TIMEOUT',
      message: 'SourceManager.add(): the describe() of "numbers" has not answered in 60 s.',
    });
    await next;
    expect(sources.list().map(({ name }) => name)).toEqual(['items']);
  });

  it('report no loss to a channel that is waiting for a change as its topic is dropped', async () => {
    const { ringside, subs, push, logs } = await started({ sources: [numbers] });
    const channel = subs.subscribe(numbers);
    const first = channel.recv();
    void push(numbers, numbered(2));
    await ringside.execute('DROP SOURCE numbers');
    expect([ns([await first, await channel.recv()]), logs]).toEqual([[0, 1], []]);
  });

  it('rebuild a stopped view, whose subscribers get the difference', async () => {
    const { views, push, rows, subs } = await started({ sources: [items], views: [total] });
    const events = collect(subs, total);
    await push(items, item(1));
    await views.add(doubled, { start: false });
    await views.stop(total);
    await push(items, [item(2), item(3)]);
    await expect(views.add(defineView('late', { sql: 'SELECT * FROM total' }))).rejects.toThrow(
      'Start it first',
    );
    expect([await rows(total), views.get(total)]).toMatchObject([
      [{ n: 1 }],
      { state: 'stopped', incomplete: true },
    ]);
    await expect(views.ready(total)).rejects.toMatchObject({ code: 'STOPPED' });
    await views.start(doubled);
    expect([await rows(doubled), ns(events), views.get(total).incomplete]).toEqual([
      [{ n: 12 }],
      [1, 6],
      false,
    ]);
  });

  it('say that a view of an append-only source has lost its rows by being stopped', async () => {
    const { views, push, rows } = await started({
      sources: [numbers],
      sql: 'CREATE VIEW v AS SELECT count(*) FROM numbers',
    });
    await push(numbers, numbered(3));
    await views.stop('v');
    await views.start('v');
    await push(numbers, { n: 1 });
    expect([await rows('v'), views.get('v').incomplete]).toEqual([[{ count: 1 }], true]);
  });

  it('run a connector once for all the sources that it describes, and stop those together', async () => {
    const { sources, ringside } = await started({});
    const names = [...'abcdefgh'];
    let runs = 0;
    const describe = async () => names.map((name) => ({ ...numbers, name }));
    await sources.add(names, { connector: { sources: names, describe, run: () => void runs++ } });
    await sources.ready('h');
    expect([runs, await codeOf(sources.remove('a'))]).toEqual([1, 'TOPIC_IN_USE']);
    await sources.remove('a', { cascade: true });
    expect([sources.list(), ringside.status().connectors]).toEqual([[], []]);
  });

  it('stop every connector of the sources that stop together', async () => {
    const run = ({ signal }) => aborted(signal);
    const { sources, ringside } = await started({
      sources: [items, numbers],
      connectors: [
        { sources: [items, numbers], run },
        { sources: [numbers], run },
      ],
    });
    const connectors = { list: () => ringside.status().connectors };
    await sources.stop(items);
    expect(states(sources, connectors)).toEqual(Array(4).fill('stopped'));
    await sources.start(items);
    expect(states(sources, connectors)).toEqual(Array(4).fill('running'));
  });
});

describe.each(THREADS)('a connector on %s', (thread) => {
  it('starts again from its offset after a failure, and after a stop', async () => {
    const { sources, rows, history, ringside, logs } = await started({
      sources: [numbers],
      connectors: [on(thread, numbers, 'flaky', { last: 2 })],
      restart: SOON,
    });
    await until(() => ringside.status().connectors[0].offset === '2');
    await sources.stop(numbers);
    await sources.start(numbers);
    await until(() => ringside.status().connectors[0].offset === '3');
    await sources.ready(numbers);
    expect([await rows(numbers), ringside.status().connectors[0].restarts]).toEqual([numbered(3, 1), 1]);
    expect(history('numbers').join()).toMatch(/error,starting,(running,)?stopping,stopped,starting,running$/);
    expect(logs).toEqual([expect.stringMatching(/lost after 1.*starts again/)]);
  });

  it('stays in error once its attempts are used up, or if its error is final', async () => {
    const connectors = [
      on(thread, numbers, 'flaky', { last: 9 }, { restart: { attempts: 1 } }),
      on(thread, items, 'hopeless'),
    ];
    const { logs, ringside } = await started({ sources: [numbers, items], connectors, restart: SOON });
    await until(() => logs.length === 3);
    await sleep(30);
    expect(ringside.status().connectors).toMatchObject([
      { state: 'error', restarts: 1, offset: '2' },
      { state: 'error', restarts: 0 },
    ]);
  });

  it('replaces a table in one commit, of which subscribers and views get the difference', async () => {
    const tables = [[item(1), item(2), item(3)], [item(2), item(3, 4), item(5)], [item(2)], []];
    const { app, subs, ringside } = await managed({
      sources: [items],
      views: [total],
      connectors: [on(thread, items, 'replaces', { tables })],
    });
    const events = collect(subs, items);
    const totals = [];
    await app.init();
    subs.onChange(total, ({ row }) => void totals.push(row.n), { from: 'earliest' });
    await finished(ringside);
    expect(events.slice(3, 6).map(({ type, row }) => [type, row.id])).toEqual([
      ['delete', 1],
      ['update', 3],
      ['insert', 5],
    ]);
    expect([events.length, totals.slice(-4)]).toEqual([9, [6, 11, 2, null]]);
  });

  it('can filter rows and write to the log', async () => {
    const { ringside, rows, logs } = await started({
      sources: [numbers],
      connectors: [on(thread, numbers, 'filters', { rows: numbered(4) })],
    });
    await finished(ringside);
    expect([await rows(numbers), logs]).toEqual([
      numbered(2, 2),
      [expect.stringContaining('Connector "numbers": filtered numbers')],
    ]);
  });
});

describe('a failed connector', () => {
  it('waits twice as long after each failure, up to maxBackoff', async () => {
    const connectors = [
      on(THREADS[0], numbers, 'flaky', { last: 9 }, { restart: { backoff: 130, maxBackoff: 249 } }),
    ];
    const { logs } = await started({ sources: [numbers], connectors });
    await until(() => logs.length >= 3);
    expect(logs.slice(0, 3).map((line) => /again in (\S+)/.exec(line)[1])).toEqual(['0.1', '0.2', '0.2']);
  });

  it('cannot write beside its next run, which resumes after the writes that it left waiting', async () => {
    const { open, opened } = latch();
    const contexts = [];
    const run = (context) => {
      if (contexts.push(context) > 1) return;
      void context.transaction((tx) => tx.push(numbers, { n: 1 }), 'one');
      throw new Error('lost');
    };
    const { ringside, rows } = await started({
      sources: [numbers],
      bootstrap: [{ sources: [numbers], run: () => opened }],
      connectors: [{ sources: [numbers], run, restart: SOON }],
    });
    await until(() => ringside.status().connectors[0].restarts === 1);
    open();
    await finished(ringside);
    expect([
      contexts[1].resumeFrom,
      await codeOf(contexts[0].sources[0].push({ n: 2 })),
      await rows(numbers),
    ]).toEqual(['one', 'CLOSED', [{ n: 1 }]]);
  });

  it('takes a method named restart for no setting', async () => {
    const connector = { sources: [items], run: ({ signal }) => aborted(signal), restart() {} };
    const { sources } = await started({ sources: [items], connectors: [connector] });
    expect(sources.get(items).state).toBe('running');
  });

  it('restarts by its own setting where its module has none', async () => {
    const connectors = [on(THREADS[0], numbers, 'flaky', { last: 3 }, { restart: SOON })];
    const { ringside } = await started({ sources: [numbers], connectors, restart: false });
    await until(() => ringside.status().connectors[0].offset === '3');
    expect(ringside.status().connectors).toMatchObject([{ state: 'running', restarts: 2 }]);
  });

  it('cannot share a source with an exclusive one', async () => {
    const connectors = [true, false].map((exclusive) => ({ sources: [numbers], exclusive, run() {} }));
    await expect(started({ sources: [numbers], connectors })).rejects.toThrow('allows no other writer');
  });
});

describe('a reaction', () => {
  it('can be a provider’s class, on several topics', async () => {
    @Injectable()
    class Audit {
      topics = [items, numbers];
      options = { batch: true };
      seen = [];
      handle(batch) {
        this.seen.push(...Array.from(batch, ({ topic }) => topic));
      }
    }
    const { app, reactions, push, ringside } = await started(
      { sources: [items, numbers], reactions: [Audit] },
      { providers: [Audit] },
    );
    await reactions.ready('Audit');
    await Promise.all([push(items, item(1)), push(numbers, { n: 1 })]);
    await ringside.settled();
    expect(app.get(Audit).seen.sort()).toEqual(['items', 'numbers']);
    await expect(reactions.add(class Stranger {})).rejects.toThrow('must be a singleton');
  });

  it('finishes its call before it stops, and keeps its place without slowing writers', async () => {
    const { open, opened } = latch();
    const reaction = recorder(numbers, { handle: ({ row }) => (reaction.calls.push(row.n), opened) });
    const { reactions, push, ringside } = await started({ sources: [numbers], reactions: [reaction] });
    await push(numbers, numbered(2));
    await until(() => reaction.calls.length === 2);
    const stopped = reactions.stop('recorder');
    await sleep(10);
    expect(reactions.get('recorder').state).toBe('stopping');
    open();
    await stopped;
    await push(numbers, { n: 2 });
    await ringside.settled();
    await reactions.start('recorder');
    await until(() => reaction.calls.length === 6);
    expect(reaction.calls).toEqual(['start', 0, 'stop', 'start', 1, 2]);
  });

  it('starts again after a failure of its start or its handler, with the change that failed', async () => {
    const fails = new Set(['start', 1]);
    const call = (what) => {
      reaction.calls.push(what);
      if (fails.delete(what)) throw new Error('down');
    };
    const reaction = recorder(numbers, {
      options: { onFailure: 'stop' },
      start: () => call('start'),
      handle: ({ row }) => call(row.n),
    });
    const { reactions, push, logs } = await started({
      sources: [numbers],
      reactions: [reaction],
      restart: SOON,
    });
    await push(numbers, numbered(3));
    await until(() => reaction.calls.includes(2));
    expect(logs).toEqual([
      expect.stringContaining('Reaction "recorder" failed: down It starts again'),
      expect.stringContaining('failed at sequence 2 of "numbers", with 2 changes undelivered: down'),
    ]);
    expect([reaction.calls, reactions.get('recorder').restarts]).toEqual([
      ['start', 'start', 0, 1, 'stop', 'start', 1, 2],
      2,
    ]);
  });

  it('reports what it misses while it is stopped, and what is left for it at close', async () => {
    const reaction = recorder(numbers);
    const { app, reactions, push, logs } = await started({
      sources: [numbers],
      reactions: [reaction],
      capacity: 4,
    });
    await reactions.stop('recorder');
    for (const row of numbered(10)) await push(numbers, row);
    await reactions.start('recorder');
    await until(() => reaction.calls.includes(9));
    await reactions.stop('recorder');
    await push(numbers, numbered(2));
    await app.close();
    expect(reaction.calls.filter(Number.isInteger)).toEqual([6, 7, 8, 9]);
    expect(logs).toEqual([
      expect.stringMatching(/recorder.*\b6\b/),
      expect.stringContaining('2 changes were undelivered'),
    ]);
  });

  const failingOnce = (topics, options = {}) => {
    let hasFailed = false;
    const reaction = recorder(topics, {
      restart: false,
      options: { onFailure: 'stop', ...options },
      handle({ row }) {
        if (row.n !== 0 || hasFailed) return void reaction.calls.push(row.n);
        hasFailed = true;
        throw new Error('down');
      },
    });
    return reaction;
  };

  it('counts what one topic has let go of since it failed, and repeats nothing of another', async () => {
    const errors = [];
    const reaction = failingOnce([items, numbers], { onError: (error) => errors.push(error) });
    const { reactions, push, ringside } = await started({
      sources: [items, numbers],
      reactions: [reaction],
      capacity: 4,
    });
    await push(items, item(100));
    await push(numbers, { n: 0 });
    await until(() => reactions.get('recorder').state === 'error');
    for (const row of numbered(9, 1)) await push(numbers, row);
    await reactions.start('recorder');
    await until(() => reaction.calls.includes(9));
    await ringside.settled();
    expect(reaction.calls.filter(Number.isInteger)).toEqual([100, 6, 7, 8, 9]);
    expect(errors.at(-1)).toMatchObject({ code: 'LAGGED', details: { topic: 'numbers', missed: 6 } });
  });

  it('hears nothing of a bootstrap after a restart either', async () => {
    const { open, opened } = latch();
    const reaction = failingOnce([items, numbers]);
    const { sources, reactions, push, ringside } = await started({
      sources: [items, numbers],
      bootstrap: [{ sources: [items], run: ({ load }) => opened.then(() => load(items, [item(100)])) }],
      reactions: [reaction],
    });
    await push(numbers, { n: 0 });
    await until(() => reactions.get('recorder').state === 'error');
    await reactions.start('recorder');
    open();
    await sources.ready(items);
    await push(items, item(1));
    await ringside.settled();
    expect(reaction.calls.filter(Number.isInteger)).toEqual([0, 1]);
  });

  it('is not started again while the stop() that follows its failure is under way', async () => {
    const reaction = failingOnce(numbers);
    reaction.stop = async () => void reaction.calls.push(await sleep(30, 'stop'));
    const { open, opened } = latch();
    const watched = { ...reaction, stop: () => (open(), reaction.stop()) };
    const { reactions, push } = await started({ sources: [numbers], reactions: [watched] });
    await push(numbers, { n: 0 });
    await opened;
    await Promise.all([reactions.stop('recorder'), reactions.start('recorder')]);
    await until(() => reaction.calls.includes(0));
    expect(reaction.calls).toEqual(['start', 'stop', 'start', 0]);
  });

  it('restarts after a failure even if its stop() never returns', async () => {
    const reaction = { ...failingOnce(numbers), restart: SOON, stop: () => new Promise(() => undefined) };
    const { push } = await started({ sources: [numbers], reactions: [reaction], shutdownTimeout: 200 });
    await push(numbers, { n: 0 });
    await until(() => reaction.calls.includes(0));
    expect(reaction.calls).toEqual(['start', 'start', 0]);
  });

  it('has not failed if it is stopped in its start', async () => {
    const start = ({ signal }) => sleep(60_000, undefined, { signal });
    const { reactions, logs, history, ringside } = await started({
      sources: [numbers],
      reactions: [recorder(numbers, { start })],
    });
    const ready = codeOf(reactions.ready('recorder'));
    await reactions.stop('recorder');
    await ringside.settled();
    expect([await ready, logs, history('recorder')]).toEqual([
      'STOPPED',
      [],
      ['added', 'starting', 'stopping', 'stopped'],
    ]);
  });
});

describe('closing', () => {
  it('delivers to a reaction that is still starting', async () => {
    const reaction = recorder(numbers, { start: () => sleep(100) });
    const { app, push, logs } = await started({ sources: [numbers], reactions: [reaction] });
    await push(numbers, numbered(2));
    await app.close();
    expect([reaction.calls, logs]).toEqual([[0, 1, 'stop'], []]);
  });

  it('ends restarts, events and the managers, and leaves no timer', async () => {
    const down = () => Promise.reject(new Error('down'));
    const before = timers();
    const { app, sources, logs } = await started({
      sources: [numbers, items],
      connectors: [{ sources: [numbers], run: down }],
      bootstrap: [{ sources: [items], run: down }],
      reactions: [recorder(numbers, { start: down })],
      restart: { backoff: '1 minute' },
    });
    let completed = false;
    sources.events.subscribe({ complete: () => (completed = true) });
    await until(() => logs.length === 3);
    expect(timers()).toBeGreaterThanOrEqual(3);
    await app.close();
    expect([completed, await codeOf(sources.start(numbers))]).toEqual([true, 'CLOSED']);
    expect(timers()).toBeLessThanOrEqual(before);
  });

  it('waits for a connector that a manager is stopping, and delivers its last write', async () => {
    const run = async ({ signal, sources: [source] }) => {
      await aborted(signal);
      await sleep(50);
      await source.push({ n: 1 });
    };
    const { app, sources, subs } = await started({
      sources: [numbers],
      connectors: [{ sources: [numbers], run }],
    });
    const events = collect(subs, numbers);
    const stopped = sources.stop(numbers);
    await until(() => sources.get(numbers).state !== 'running');
    await Promise.all([app.close(), stopped]);
    expect(ns(events)).toEqual([1]);
  });

  it('starts no connector that was still being described, and rejects those who wait for one to be ready', async () => {
    const { open, opened } = latch();
    let runs = 0;
    const { app, sources } = await started({
      sources: [items],
      connectors: [{ sources: [items], bootstraps: true, run: ({ signal }) => aborted(signal) }],
    });
    const connector = {
      sources: ['numbers'],
      describe: () => opened.then(() => [numbers]),
      run: () => void runs++,
    };
    const outcomes = [sources.add('numbers', { connector }), sources.ready(items)].map(codeOf);
    await app.close();
    expect(await Promise.all(outcomes)).toEqual(['CLOSED', 'STOPPED']);
    open();
    await sleep(0);
    expect(runs).toBe(0);
  });
});

it('starts the providers, connectors and reactions of a lazy module', async () => {
  const { app, rows, sources } = await started({});
  const reaction = recorder(total);
  const feature = RingsideModule.forFeature({
    sources: [items],
    views: [total],
    bootstrap: [{ sources: [items], run: ({ load }) => load(items, [item(1)]) }],
    connectors: [on(THREADS[0], items, 'writes', { rows: [item(2)], runs: counter() })],
    reactions: [reaction],
  });
  await app.get(LazyModuleLoader).load(() => moduleOf({ imports: [feature] }));
  await sources.ready(items);
  expect([await rows(total), reaction.calls]).toEqual([[{ n: 3 }], ['start', 3]]);
});

it('runs reactions under the testing module, restarts them by its clock, and leaves sources to the test', async () => {
  let starts = 0;
  const never = () => Promise.reject(new Error('no database'));
  const reaction = recorder(items, { start: () => (starts++ === 0 ? never() : undefined) });
  const { app, sources, reactions } = await started(
    {
      sources: [items],
      bootstrap: [{ sources: [items], run: never }],
      connectors: [{ sources: [items], exclusive: true, bootstraps: true, run: never }],
      reactions: [reaction],
    },
    { imports: [RingsideTestingModule] },
  );
  const testing = app.get(RingsideTesting);
  await sources.ready(items);
  await testing.source(items).push(item(1));
  await until(() => reactions.get('recorder').state === 'error');
  await testing.clock.advance('1s');
  await testing.settled();
  expect(reaction.calls).toEqual([1]);
});
