import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterEach, describe, expect, it } from '@jest/globals';
import { defineSource, RingsideHealthIndicator, SourceManager, workerSource } from 'nestjs-ringside';
import { collect, ns, numbered, range, until } from './app.js';
import { rowsOf, useCluster } from './cluster.js';
import { describeRedis } from './redis-server.js';
import { scripts } from './workers/replicated.js';

const events = defineSource('events', { columns: { n: 'int' } });
const others = defineSource('others', { columns: { n: 'int' } });
const table = defineSource('table', { columns: { n: 'int' }, key: ['n'] });
const SOON = { backoff: 1, maxBackoff: 1 };
const SHORT = { leaseTimeout: 600 };

const newTally = () => new Int32Array(new SharedArrayBuffer(8));
const aborted = (signal) => signal.aborted || once(signal, 'abort');
const connectorOf = ({ ringside }, n = 0) => ringside.status().connectors[n];
const runs = (made, n = 0) => connectorOf(made, n).state === 'running' && !connectorOf(made, n).standby;
const history = ({ subs }, topic) => collect(subs, topic, { from: 'earliest' });
const ready = ({ app }, source) => app.get(SourceManager).ready(source);
const isReady = ({ app }) => app.get(RingsideHealthIndicator).isReady().ringside.status === 'up';
const HEALTH = { providers: [RingsideHealthIndicator] };

function onApp(sources, run, data = {}, options = {}) {
  return { sources, run: (context) => scripts[run]({ ...context, data }), ...options };
}

function onWorker(sources, run, data = {}, options = {}) {
  const module = new URL('./workers/replicated.js', import.meta.url);
  return workerSource(sources, { module, data: { run, ...data }, ...options });
}

describeRedis('in a cluster', () => {
  const rig = useCluster();
  const { replica } = rig;
  const closers = [];
  afterEach(() => closers.splice(0).forEach((close) => close()));

  /** One replica's way to Redis. While it is cut, that replica is as good as dead to the others. */
  async function wire(cutAfter = Infinity) {
    const sockets = new Set();
    let isCut = false;
    const cut = () => ((isCut = true), sockets.forEach((socket) => socket.destroy()));
    const server = createServer({ noDelay: true }, (near) => {
      if (isCut) return void near.destroy();
      const far = connect({ port: rig.redis.port, host: '127.0.0.1', noDelay: true });
      for (const socket of [near, far]) sockets.add(socket.on('error', () => {}));
      near.pipe(far).pipe(near);
      near.on('data', ({ length }) => cutAfter >= 0 && (cutAfter -= length) < 0 && cut());
    });
    await once(server.listen(0, '127.0.0.1'), 'listening');
    closers.push(() => server.close());
    return {
      url: `redis://127.0.0.1:${server.address().port}`,
      cut,
      mend: () => void (isCut = false),
    };
  }

  describe.each([
    ["the app's thread", onApp],
    ['a worker', onWorker],
  ])('a connector on %s', (_, on) => {
    it('runs on one replica, and the next goes on from its offset', async () => {
      const options = { sources: [events], connectors: [on([events], 'counts')] };
      const [a, b] = [await replica(options), await replica(options)];
      const seen = history(b, events);
      const states = [];
      b.app.get(SourceManager).events.subscribe(({ state }) => states.push(state));
      await until(() => seen.length > 5);
      expect(connectorOf(b)).toMatchObject({ state: 'running', standby: true });
      expect(a.leases()).toContain('connector events');
      await a.app.close();
      const before = Number(connectorOf(a).offset);
      await until(() => seen.length > before + 5);
      expect(ns(seen)).toEqual(range(seen.length));
      expect([runs(b), states, a.logs, b.logs]).toEqual([true, [], [], []]);
    });

    it('cannot write once it has lost its lease', async () => {
      const way = await wire();
      const options = { sources: [events], shutdownTimeout: 4000 };
      const a = await replica({
        ...options,
        connectors: [on([events], 'stubborn')],
        cluster: { ...SHORT, url: way.url },
      });
      const b = await replica({ ...options, connectors: [onApp([events], 'counts')] });
      const [here, there] = [history(a, events), history(b, events)];
      await until(() => there.length > 3);
      way.cut();
      // Nest has one logger for a process, which is that of the last app.
      await until(() => runs(b) && b.logs.join().includes('refused with LEASE_LOST'));
      way.mend();
      const before = there.length;
      await until(() => here.length > before + 5);
      expect(ns(here)).toEqual(range(here.length));
      expect(connectorOf(a)).toMatchObject({ state: 'running', standby: true, restarts: 0 });
    });

    it('has its awaited writes resolve only once Redis has them', async () => {
      const tally = newTally();
      const a = await replica({
        sources: [events],
        connectors: [on([events], 'confirms', { tally })],
        cluster: { leaseTimeout: 30_000 },
      });
      const seen = history(a, events);
      await until(() => runs(a));
      a.ringside.send(events, 'write');
      await until(() => tally[0] === 4 && tally[1] === 1);
      await rig.redis.client.call('CLIENT', 'PAUSE', 10_000, 'WRITE');
      a.ringside.send(events, 'write');
      await until(() => tally[1] === 2);
      const resolved = tally[0];
      await rig.redis.client.call('CLIENT', 'UNPAUSE');
      expect(resolved).toBe(4);
      await until(() => tally[0] === 8 && seen.length === 10);
      expect(ns(seen)).toEqual([...range(5), ...range(5)]);
    });

    it('loses nothing that it has not awaited', async () => {
      const connectors = [on([events], 'floods', { count: 20_000 })];
      let seen;
      const options = { sources: [events], connectors, capacity: 2000 };
      const a = await replica(options, {}, ({ subs }) => (seen = collect(subs, events)));
      await until(() => connectorOf(a).state === 'stopped' && seen.length >= 20_000);
      expect(ns(seen).every((n, at) => n === at)).toBe(true);
    });

    it('loads once, and takes messages from any replica for transactions over its sources', async () => {
      const connectors = [on([table, events], 'loads', {}, { bootstraps: true, exclusive: true })];
      const options = { sources: [table, events], connectors };
      const [a, b] = [await replica(options), await replica(options)];
      for (const each of [a, b]) {
        await ready(each, table);
        expect(await rowsOf(each, table)).toEqual([{ n: 1 }, { n: 2 }]);
        await expect(each.ringside.source(table).push({ n: 9 })).rejects.toMatchObject({ code: 'READ_ONLY' });
      }
      const [changes, log] = [collect(b.subs, table), collect(b.subs, events)];
      b.ringside.send(table, { n: 3 });
      await until(() => log.length === 2);
      await a.app.close();
      await until(() => runs(b));
      b.ringside.send(table, { n: 4 });
      await until(() => log.length === 4);
      expect(ns(log)).toEqual([3, 300, 4, 400]);
      expect(changes.map(({ type, row }) => `${type} ${row.n}`)).toEqual([
        'delete 1',
        'insert 3',
        'delete 3',
        'insert 4',
      ]);
      expect(await rowsOf(b, table)).toEqual([{ n: 2 }, { n: 4 }]);
      expect([...a.logs, ...b.logs]).toEqual([]);
    });

    it('anchors before the bootstrap, and again when Redis has lost everything', async () => {
      const tally = newTally();
      const a = await replica({
        sources: [table],
        connectors: [on([table], 'anchors', { tally }, { anchors: true })],
        bootstrap: [{ sources: [table], run: ({ load }) => load(table, [{ n: tally[0] }]) }],
        cluster: { leaseTimeout: 1500 },
      });
      const rows = () => a.ringside.metrics().topics[0].rows;
      await until(() => rows() === 2);
      expect(await rowsOf(a, table)).toEqual([{ n: 100 }, { n: 1 }]);
      await rig.redis.client.flushall();
      await until(() => tally[0] === 2);
      await ready(a, table);
      await until(() => rows() === 2);
      expect(await rowsOf(a, table)).toEqual([{ n: 100 }, { n: 2 }]);
    });
  });

  describe('connectors', () => {
    it('spread when a replica joins, but only those that can resume', async () => {
      let starts = 0;
      const plain = { name: 'plain', sources: [table], run: ({ signal }) => (starts++, aborted(signal)) };
      const connectors = [plain, onApp([events], 'counts'), onApp([others], 'counts')];
      const options = { sources: [table, events, others], connectors, cluster: { leaseTimeout: 1000 } };
      const a = await replica(options);
      await until(() => range(3).every((n) => runs(a, n)));
      const b = await replica(options);
      const seen = [history(b, events), history(b, others)];
      await until(() => runs(b, 1) || runs(b, 2));
      const before = seen.map(({ length }) => length);
      await until(() => seen.every(({ length }, n) => length > before[n] + 5));
      for (const each of seen) expect(ns(each)).toEqual(range(each.length));
      expect([starts, runs(a)]).toEqual([1, true]);
    });

    it('stay where they are if none has an offset', async () => {
      let starts = 0;
      const run = ({ signal }) => (starts++, aborted(signal));
      const connectors = range(3).map(() => ({ sources: [events], run }));
      const options = { sources: [events], connectors, cluster: { leaseTimeout: 1000 } };
      const a = await replica(options);
      await until(() => starts === 3);
      await replica(options);
      await sleep(700);
      expect([starts, ...range(3).map((n) => runs(a, n))]).toEqual([3, true, true, true]);
    });

    it('that have returned run again only on a replica that started later, once theirs has left', async () => {
      const [resumed, go] = [[], new AbortController()];
      const run = async ({ transaction, resumeFrom }) => {
        await aborted(go.signal);
        await transaction(() => {}, `${resumed.push(resumeFrom)}`);
      };
      const options = { sources: [events], connectors: [{ sources: [events], run }] };
      const [a, b] = [await replica(options), await replica(options)];
      // Replicas know Redis's clock only to within a round trip, so the start and the return must lie further apart.
      await sleep(200);
      go.abort();
      await until(() => connectorOf(a).state === 'stopped');
      await a.app.close();
      await until(() => connectorOf(b).state === 'stopped');
      const c = await replica(options);
      expect(resumed).toEqual([undefined]);
      await b.app.close();
      await until(() => connectorOf(c).state === 'stopped');
      expect(resumed).toEqual([undefined, '1']);
    });

    it('restart where they failed, and move on when they have no attempt left', async () => {
      const started = [];
      const start = (name) => {
        const run = async ({ transaction, resumeFrom = '0', signal }) => {
          started.push(name);
          await transaction((tx) => tx.push(events, { n: Number(resumeFrom) }), `${Number(resumeFrom) + 1}`);
          if (name === 'a') throw new Error('no luck');
          await aborted(signal);
        };
        return replica({
          sources: [events],
          connectors: [{ sources: [events], run, restart: { attempts: 2, ...SOON } }],
        });
      };
      const a = await start('a');
      await until(() => started.length > 0);
      const b = await start('b');
      const seen = history(b, events);
      await until(() => seen.length === 4);
      expect([started.join(''), ns(seen)]).toEqual(['aaab', range(4)]);
      expect([connectorOf(a).state, connectorOf(a).restarts, runs(b)]).toEqual(['error', 2, true]);
    });

    it('take back what a failed load has left in an exclusive source', async () => {
      let [attempts, loaded] = [0, []];
      const run = async ({ load, ready: isUpToDate, signal }) => {
        await load(table, [{ n: ++attempts }]);
        await until(() => loaded.some(({ row }) => row));
        if (attempts === 1) throw new Error('no luck');
        await isUpToDate();
        await aborted(signal);
      };
      const connectors = [{ sources: [table], run, bootstraps: true, exclusive: true, restart: SOON }];
      const a = await replica({ sources: [table], connectors }, {}, ({ subs }) => {
        loaded = collect(subs, table, { from: 'snapshot', events: ['snapshot', 'reset'], where: { n: 1 } });
      });
      await until(() => attempts === 2);
      await ready(a, table);
      expect(await rowsOf(a, table)).toEqual([{ n: 2 }]);
    });

    it('that return without calling ready() leave no replica waiting', async () => {
      const connectors = [{ sources: [table], run: ({ load }) => load(table, [{ n: 1 }]), bootstraps: true }];
      await replica({ sources: [table], connectors });
      const b = await replica({ sources: [table], connectors });
      await ready(b, table);
      expect(await rowsOf(b, table)).toEqual([{ n: 1 }]);
    });

    it('that fail for good before their anchor leave the bootstrap to another replica', async () => {
      const bootstrap = [{ sources: [table], run: ({ load }) => load(table, [{ n: 1 }]) }];
      const start = (run) =>
        replica({
          sources: [table],
          bootstrap,
          connectors: [{ sources: [table], run, anchors: true, restart: false }],
        });
      const a = await start(() => Promise.reject(new Error('no luck')));
      await until(() => connectorOf(a).state === 'error');
      const b = await start(({ anchor, signal }) => (anchor('0'), aborted(signal)));
      await ready(b, table);
      expect(await rowsOf(b, table)).toEqual([{ n: 1 }]);
      expect([...a.logs, ...b.logs].join()).not.toContain('had not returned');
    });

    it('run on every replica if they ask to, and each gets only its own messages', async () => {
      const start = (k) => {
        const run = ({ sources: [source], onMessage, signal }) => (
          onMessage((n) => source.push({ n: n + k })),
          aborted(signal)
        );
        return replica({ sources: [events], connectors: [{ sources: [events], run, everyReplica: true }] });
      };
      const [a, b] = [await start(10), await start(20)];
      const seen = collect(a.subs, events);
      a.ringside.send(events, 1);
      await until(() => seen.length === 1);
      b.ringside.send(events, 2);
      await until(() => seen.length === 2);
      expect([ns(seen), runs(a), runs(b)]).toEqual([[11, 22], true, true]);
    });

    it('that are pipelined do not wait for Redis', async () => {
      const tally = newTally();
      const connectors = [onWorker([events], 'confirms', { tally }, { pipelined: true })];
      const a = await replica({ sources: [events], connectors, cluster: { leaseTimeout: 60_000 } });
      const seen = history(a, events);
      await until(() => runs(a));
      await rig.redis.client.call('CLIENT', 'PAUSE', 60_000, 'WRITE');
      a.ringside.send(events, 'write');
      await until(() => tally[0] === 4).finally(() => rig.redis.client.call('CLIENT', 'UNPAUSE'));
      await until(() => seen.length === 5);
      expect(ns(seen)).toEqual(range(5));
    });

    it('on a worker read what any replica writes, also in a new epoch', async () => {
      const tally = newTally();
      const connectors = [onWorker([others], 'doubles', { topic: 'events', tally })];
      const options = { sources: [events, others], connectors };
      const [a, b] = [await replica(options), await replica(options)];
      const seen = collect(b.subs, others, { events: ['insert', 'reset'] });
      await until(() => tally[0] === 1);
      await b.ringside.source(events).push({ n: 1 });
      await until(() => seen.length === 1);
      await rig.redis.client.save();
      await rig.redis.kill();
      await rig.redis.start();
      await until(
        () => tally[0] >= 2 && seen.length === 2 && [a, b].every(({ ringside }) => ringside.status().healthy),
      );
      await b.ringside.source(events).push({ n: 2 });
      await until(() => seen.length === 3);
      expect(seen.map(({ type, row }) => row?.n ?? type)).toEqual([2, 'reset', 4]);
    });

    it('are added, stopped, started and removed on one replica, while the other carries on', async () => {
      const [a, b] = [await replica({}), await replica({})];
      const [here, there] = [a, b].map(({ app }) => app.get(SourceManager));
      await here.add(events, { connector: onApp([events], 'counts') });
      await until(() => runs(a));
      await there.add(events, { connector: onApp([events], 'counts') });
      const seen = history(b, events);
      const flows = async (made) => {
        await until(() => runs(made));
        const before = seen.length;
        await until(() => seen.length > before + 3);
      };
      await here.stop(events);
      await flows(b);
      expect([here.get(events).state, there.get(events).state]).toEqual(['stopped', 'running']);
      await here.start(events);
      await there.stop(events);
      await flows(a);
      await there.start(events);
      expect(ns(seen)).toEqual(range(seen.length));
      await there.remove(events);
      await here.remove(events);
      await until(() => ![...a.leases(), ...b.leases()].includes('connector events'));
      await here.add(events, { connector: onApp([events], 'counts') });
      const anew = history(a, events);
      await until(() => anew.length > 3);
      expect(ns(anew)).toEqual(range(anew.length));
    });

    it('are stopped on a replica that closes without having run them', async () => {
      const options = { sources: [events], connectors: [onApp([events], 'counts')] };
      await replica(options);
      const b = await replica(options);
      const states = [];
      b.app.get(SourceManager).events.subscribe(({ state }) => states.push(state));
      await b.app.close();
      expect([connectorOf(b).state, states]).toEqual(['stopped', ['stopped']]);
    });
  });

  describe('a bootstrap provider', () => {
    it('runs once for all, holds their writes and readiness, and does not run after a deploy', async () => {
      let attempts = 0;
      const go = new AbortController();
      const run = async ({ load }) => {
        attempts++;
        await load(table, [{ n: 1 }]);
        await load(events, [{ n: 1 }]);
        await aborted(go.signal);
      };
      const start = () =>
        replica({ sources: [table, events], bootstrap: [{ sources: [table, events], run }] }, HEALTH);
      const [a, b] = [await start(), await start()];
      const live = collect(a.subs, events);
      const written = b.ringside.source(events).push({ n: 2 });
      expect([isReady(a), isReady(b), b.ringside.source(table).tryPush({ n: 3 })]).toEqual([
        false,
        false,
        false,
      ]);
      go.abort();
      await ready(a, events);
      expect((await rowsOf(a, events))[0]).toEqual({ n: 1 });
      await written;
      await until(
        () => live.length === 1 && isReady(a) && isReady(b) && !a.leases().join().includes('bootstrap'),
      );
      for (const { app } of [a, b]) await app.close();
      const c = await start();
      expect(isReady(c)).toBe(true);
      await c.ringside.source(events).push({ n: 3 });
      expect([attempts, ns(live), await rowsOf(c, events)]).toEqual([1, [2], numbered(3, 1)]);
      expect([...a.logs, ...b.logs, ...c.logs]).toEqual([]);
    });

    it.each([table, events])('leaves nothing in $name of a replica that died half-way', async (source) => {
      const way = await wire();
      let isHalfWay = false;
      const dies = async ({ load, signal }) => {
        await load(source, numbered(3));
        isHalfWay = true;
        await aborted(signal);
      };
      const start = (run, cluster = {}) =>
        replica({ sources: [source], bootstrap: [{ sources: [source], run }], cluster });
      const a = await start(dies, { ...SHORT, url: way.url });
      await until(() => isHalfWay);
      const b = await start(({ load }) => load(source, numbered(3, 2)));
      way.cut();
      await ready(b, source);
      way.mend();
      await ready(a, source);
      for (const each of [a, b]) expect(await rowsOf(each, source)).toEqual(numbered(3, 2));
    });

    it('takes back the part of a large load that a replica had stored when it died', async () => {
      const pages = defineSource('pages', { columns: { n: 'int', text: 'text' }, key: ['n'] });
      const way = await wire(4_000_000);
      const start = (run, cluster = {}) =>
        replica({ sources: [pages], bootstrap: [{ sources: [pages], run }], cluster });
      const go = new AbortController();
      const dies = async ({ load }) => {
        await aborted(go.signal);
        for (const n of range(10)) await load(pages, [{ n, text: 'x'.repeat(2 ** 20) }]);
      };
      const a = await start(dies, { ...SHORT, url: way.url });
      await until(() => a.leases().includes('bootstrap pages'));
      let found;
      const b = await start(
        ({ load }) => ((found = b.ringside.metrics().topics[0].rows), load(pages, [{ n: 20, text: '' }])),
      );
      go.abort();
      await ready(b, pages);
      way.mend();
      expect([found > 0, (await rowsOf(b, pages)).map(({ n }) => n)]).toEqual([true, [20]]);
    });

    it('that fails for good is left to another replica, and keeps the rows that were there', async () => {
      const first = await replica({ sources: [table] });
      await first.ringside.source(table).push({ n: 7 });
      await first.app.close();
      const start = (run) =>
        replica({ sources: [table], bootstrap: [{ sources: [table], run, restart: false }] }, HEALTH);
      const a = await start(() => Promise.reject(new Error('no luck')));
      await expect(ready(a, table)).rejects.toThrow('no luck');
      await expect(a.ringside.source(table).push({ n: 1 })).rejects.toMatchObject({
        code: 'BOOTSTRAP_FAILED',
      });
      await start(({ load }) => load(table, [{ n: 2 }]));
      await until(() => isReady(a));
      await a.ringside.source(table).push({ n: 1 });
      expect(await rowsOf(a, table)).toEqual([{ n: 1 }, { n: 2 }, { n: 7 }]);
    });

    it('runs again, once, when Redis has lost everything', async () => {
      let attempts = 0;
      const bootstrap = [{ sources: [table], run: ({ load }) => load(table, [{ n: ++attempts }]) }];
      const both = [
        await replica({ sources: [table], bootstrap }),
        await replica({ sources: [table], bootstrap }),
      ];
      await ready(both[1], table);
      const seen = both.map(({ subs }) =>
        collect(subs, table, { from: 'snapshot', events: ['reset', 'snapshot'] }),
      );
      await rig.redis.client.flushall();
      await until(() => seen.every((each) => each.at(-1)?.row?.n === 2));
      await both[1].ringside.source(table).push({ n: 9 });
      expect([attempts, await rowsOf(both[1], table)]).toEqual([2, [{ n: 2 }, { n: 9 }]]);
    });
  });
});
