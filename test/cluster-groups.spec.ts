import { setTimeout as sleep } from 'node:timers/promises';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { expect, it } from '@jest/globals';
import { Controller, Injectable } from '@nestjs/common';
import { EventPattern, Payload } from '@nestjs/microservices';
import {
  defineSource,
  defineView,
  OnChange,
  ReactionManager,
  Ringside,
  RINGSIDE_TRANSPORT,
  RingsideServer,
} from 'nestjs-ringside';
import { redisStreams } from 'nestjs-ringside/redis';
import { collect, create, drain, ns, numbered, range, until } from './app.js';
import { useCluster } from './cluster.js';
import { describeRedis } from './redis-server.js';

const events = defineSource('events', { columns: { n: 'int' } });
const others = defineSource('others', { columns: { n: 'int' } });
const stock = defineSource('stock', { columns: { id: 'int', n: 'int' }, key: ['id'] });
const total = defineView('total', { sql: 'SELECT sum(n) AS n FROM stock' });
const sources = [events];
const group = 'billing';

setFlagsFromString('--expose-gc');
const collectGarbage = runInNewContext('gc');

const push = ({ ringside }, rows, source = events) => ringside.source(source).push(rows);
const runs = (replica) => replica.leases().some((name) => name.startsWith('group'));

/** A subscriber whose calls wait, if `holds` says so, until `open`. */
function gated({ subs }, topic, options = {}, holds = (item) => Boolean(item)) {
  const { promise, resolve } = withResolvers();
  const seen = [];
  const call = (item) => (seen.push(item), holds(item) ? promise : undefined);
  return { seen, open: resolve, subscription: subs.onChange(topic, call, { group, ...options }) };
}

function withResolvers() {
  let resolve;
  const promise = new Promise((given) => (resolve = given));
  return { promise, resolve };
}

/** Makes the group, and leaves it where it is. */
async function establish(replica, topic, options = {}) {
  const subscription = replica.subs.onChange(topic, () => undefined, { group, ...options });
  await replica.ringside.settled();
  subscription.cancel();
  await until(() => !runs(replica));
}

describeRedis('a group', () => {
  const rig = useCluster();
  const { replica } = rig;
  const pair = async (options = {}) => [
    await replica({ sources, ...options }),
    await replica({ sources, ...options }),
  ];
  const deadLetters = async () =>
    (await rig.redis.client.xrange(`{${rig.prefix}}:dead:${group}`, '-', '+')).map(([, fields]) =>
      Object.fromEntries(range(fields.length / 2).map((n) => fields.slice(2 * n, 2 * n + 2))),
    );

  it('spreads over the replicas with the others, and each gets every change once', async () => {
    const [a, b] = await pair();
    const seen = range(4).map(() => []);
    for (const { subs, ringside } of [a, b]) {
      seen.forEach((list, n) => subs.onChange(events, ({ row }) => list.push(row.n), { group: `g${n}` }));
      await ringside.settled();
    }
    let count = 0;
    const share = () => b.leases().filter((name) => name.startsWith('group')).length;
    while (share() < 2) await push(a, { n: count++ });
    await until(() => seen.every(({ length }) => length >= count));
    expect(seen).toEqual(seen.map(() => range(count)));
  });

  it.each(['pause', 'cancel', 'close'])('is handed over only after the call, on %s', async (how) => {
    const [a, b] = await pair({ shutdownTimeout: 20_000 });
    const first = gated(a, events);
    await push(a, numbered(3));
    await until(() => first.seen.length === 1);
    const second = collect(b.subs, events, { group });
    const leaving = how === 'close' ? a.app.close() : first.subscription[how]();
    await b.ringside.settled();
    expect([second, runs(a)]).toEqual([[], true]);
    first.open();
    await leaving;
    await until(() => second.length === 2);
    expect([ns(first.seen), ns(second)]).toEqual([[0], [1, 2]]);
  });

  it.each([
    ['single changes', {}, [1, 2, 3]],
    ['calls that overlap', { concurrency: 4 }, [1, 2, 3]],
    ['batches', { batch: { maxSize: 2 } }, [0, 1, 2, 3]],
  ])(
    'gets again what was unfinished when its lease was lost, at the same positions: %s',
    async (_, options, again) => {
      const [a, b] = await pair({ cluster: { leaseTimeout: 1000 } });
      const flat = (items) => items.flatMap((item) => (item.row ? item : [...item]));
      const first = gated(a, events, options, (item) => ns(flat([item])).includes(1));
      await push(a, numbered(4));
      await until(() => flat(first.seen).length >= 2);
      const stored = () => rig.redis.client.hget(`{${rig.prefix}}:values`, 'group billing of events');
      while (!(await stored()).includes(`:${again[0]}"`)) await sleep(5);
      const second = collect(b.subs, events, { group });
      await rig.redis.client.del(`{${rig.prefix}}:leases`);
      await until(() => second.length === again.length && !runs(a));
      expect(ns(second)).toEqual(again);
      expect(second[0].position).toBe(flat(first.seen)[again[0]].position);
      first.open();
    },
  );

  it('keeps its latest dead letters, after the retries and time-outs', async () => {
    const big = defineSource('big', { columns: { n: 'bigint' } });
    const a = await replica({ sources: [big], cluster: { maxDeadLetters: 2 } });
    const calls = [];
    const call = ({ row: { n } }) => {
      calls.push(Number(n));
      if (n < 2) throw new Error(`no ${n}`);
      return n === 2n ? new Promise(() => undefined) : undefined;
    };
    a.subs.onChange(big, call, { group, retry: { attempts: 2, backoff: 1 }, timeout: 10, onError() {} });
    await push(a, numbered(4), big);
    await a.ringside.settled();
    await a.app.close();
    const letters = await deadLetters();
    expect(calls).toEqual([0, 0, 1, 1, 2, 2, 3]);
    expect(letters).toMatchObject([
      { v: '1', topic: 'big', error: 'no 1', attempts: '2', position: expect.stringMatching(/:2$/) },
      { error: expect.stringContaining('had not finished') },
    ]);
    expect(JSON.parse(letters[0].events)).toMatchObject([{ type: 'insert', row: { n: '1' } }]);
  });

  it.each([{ onFailure: 'stop' }, { retry: { attempts: 2, backoff: '1 minute' } }])(
    'leaves a change that it has not given up on to the next replica: %j',
    async (options) => {
      const [a, b] = await pair();
      const calls = [];
      const call = ({ row }) => (
        calls.push(row.n),
        row.n === 1 ? Promise.reject(new Error('no')) : undefined
      );
      a.subs.onChange(events, call, { group, ...options });
      await push(a, numbered(3));
      await until(() => calls.length === 2);
      await a.app.close();
      const next = collect(b.subs, events, { group });
      await b.ringside.settled();
      expect([calls, ns(next), await deadLetters()]).toEqual([[0, 1], [1, 2], []]);
    },
  );

  it('makes no dead letter of a call that fails because its reaction is being stopped', async () => {
    const [seen, options] = [[], { group, onError() {} }];
    const handle = ({ row }, { stopping }) => (seen.push(row.n), sleep(60_000, 0, { signal: stopping }));
    const a = await replica({ sources, reactions: [{ name: 'bill', topics: events, options, handle }] });
    await push(a, numbered(2));
    await until(() => seen.length === 1);
    await a.app.get(ReactionManager).stop('bill');
    await until(() => !runs(a));
    const next = collect(a.subs, events, { group });
    await a.ringside.settled();
    expect([ns(next), await deadLetters()]).toEqual([[0, 1], []]);
  });

  it('takes `from` only when it is new', async () => {
    const a = await replica({ sources });
    const past = collect(a.subs, events);
    await push(a, numbered(2));
    await sleep(5);
    await push(a, { n: 2 });
    await a.ringside.settled();
    const froms = [
      'now',
      'snapshot',
      'earliest',
      { position: past[0].position },
      { timestamp: past[2].timestamp },
    ];
    const join = ({ subs }) => froms.map((from, n) => collect(subs, events, { group: `g${n}`, from }));
    const first = join(a);
    await a.ringside.settled();
    expect(first.map(ns)).toEqual([[], [0, 1, 2], [0, 1, 2], [1, 2], [2]]);
    await a.app.close();
    const b = await replica({ sources });
    await push(b, { n: 3 });
    const second = join(b);
    await b.ringside.settled();
    expect(second.map(ns)).toEqual(froms.map(() => [3]));
    expect(() => collect(b.subs, events, { group, from: { timestamp: Date.now() + 1e6 } })).toThrow(/future/);
    expect([...a.logs, ...b.logs]).toEqual([]);
  });

  it('begins its snapshot again if that was cut short', async () => {
    const [a, b] = await pair({ sources: [stock] });
    await push(
      a,
      range(3).map((n) => ({ id: n, n })),
      stock,
    );
    const first = gated(a, stock, { from: 'snapshot' });
    await until(() => first.seen.length === 1);
    first.subscription.cancel();
    first.open();
    const second = collect(b.subs, stock, { group });
    await until(() => second.length === 3);
    expect(second.map(({ type, row }) => [type, row.n])).toEqual(range(3).map((n) => ['snapshot', n]));
  });

  it('gets what is written while its app starts, and nothing from before', async () => {
    await push(await replica({ sources }), { n: -1 });
    const seen = [];
    @Injectable()
    class Billing {
      constructor(private readonly ringside: Ringside) {
        ringside.source(events).tryPush({ n: 0 });
      }
      async onModuleInit() {
        await push(this as never, numbered(50, 1));
      }
      @OnChange(events, { group })
      bill({ row }) {
        seen.push(row.n);
      }
    }
    const provider = {
      provide: Billing,
      useFactory: (ringside) => new Billing(ringside),
      inject: [Ringside],
    };
    const a = await replica({ sources, capacity: 16 }, { providers: [provider] });
    await a.ringside.settled();
    expect(seen).toEqual(range(51));
  });

  it('gets the same changes from far behind as a live subscriber did: keyed, view, sink and filtered', async () => {
    const sql = 'CREATE SINK out FROM total';
    const a = await replica({ sources: [stock], views: [total], sql, capacity: 8 });
    const cases = [
      ['stock'],
      ['total'],
      ['out'],
      ['stock', { where: 'n % 3 = 0', group: 'thirds' }],
    ] as const;
    const live = cases.map(([topic, options]) => collect(a.subs, topic, { where: options?.where }));
    for (const [topic, options] of cases) await establish(a, topic, options);
    for (const n of range(60)) await push(a, { id: n % 4, n }, stock);
    await a.ringside.source(stock).delete({ id: 0 });
    await a.ringside.settled();
    const late = cases.map(([topic, options]) => collect(a.subs, topic, { group, ...options }));
    await a.ringside.settled();
    expect(live[0][5]).toMatchObject({ type: 'update', before: { n: 1 }, row: { n: 5 } });
    expect(JSON.stringify(late)).toEqual(JSON.stringify(live));
    expect(a.logs).toEqual([]);
  });

  it('loses nothing of one topic while it is busy with another, and keeps their positions apart', async () => {
    const [a, b] = await pair({ sources: [events, others], capacity: 8, cluster: { leaseTimeout: 1000 } });
    await establish(a, [events, others]);
    await push(a, numbered(20, 100), others);
    await push(a, { n: 0 });
    const first = gated(a, [events, others]);
    await until(() => first.seen.length === 1 && first.subscription.metrics().lag === 20);
    await sleep(120);
    const second = collect(b.subs, [events, others], { group });
    await rig.redis.client.del(`{${rig.prefix}}:leases`);
    await until(() => second.length === 21);
    expect(ns(second).sort((x, y) => x - y)).toEqual([0, ...range(20, 100)]);
    expect(second.find(({ row }) => row.n === first.seen[0].row.n).position).toBe(first.seen[0].position);
    first.open();
  });

  it('counts an item of a channel as finished when the next is asked for', async () => {
    const a = await replica({ sources });
    await establish(a, events);
    await push(a, numbered(5));
    const idle = a.subs.subscribe(events, { group });
    expect(idle.poll()).toBeUndefined();
    await a.ringside.settled();
    idle.cancel();
    const seen = [];
    for await (const { row } of a.subs.subscribe(events, { group })) if (seen.push(row.n) === 3) break;
    const last = a.subs.subscribe(events, { group });
    expect([seen, ns(await last.recvBatch(9))]).toEqual([
      [0, 1, 2],
      [2, 3, 4],
    ]);
    expect(drain(last)).toEqual([]);
    last.cancel();
    const observed = [];
    a.subs.observe(events, { group }).subscribe(({ row }) => observed.push(row.n));
    await push(a, { n: 5 });
    await until(() => observed.length > 0);
    expect(observed).toEqual([5]);
  });

  it('serves a reaction across a deploy, and after a failure that restarts it', async () => {
    const seen = [];
    const handle = ({ row }) => {
      if (seen.push(row.n) === 2) throw new Error('once');
    };
    const options = { group, onFailure: 'stop' };
    const reactions = [{ name: 'bill', topics: events, options, handle, restart: { backoff: 1 } }];
    const writer = await replica({ sources });
    await (await replica({ sources, reactions })).app.close();
    await push(writer, numbered(3));
    await replica({ sources, reactions });
    await until(() => seen.length === 4);
    expect(seen).toEqual([0, 1, 1, 2]);
  });

  it('runs in a microservice that only consumes', async () => {
    const seen = [];
    @Controller()
    class Billing {
      @EventPattern('total', RINGSIDE_TRANSPORT, { group })
      bill(@Payload() { row }) {
        seen.push(row.n);
      }
    }
    const topics = { sources: [stock], views: [total], workers: 0 };
    const start = async () => {
      const cluster = redisStreams({ url: rig.redis.url, prefix: rig.prefix });
      const extra = { strategy: new RingsideServer() };
      const made = await create(
        { ...topics, cluster },
        { controllers: [Billing] },
        'createMicroservice',
        extra,
      );
      await made.app.listen();
      return made;
    };
    const web = await replica(topics);
    const first = await start();
    await push(web, { id: 1, n: 1 }, stock);
    await until(() => seen.length === 1);
    await first.app.close();
    await push(web, { id: 2, n: 2 }, stock);
    await Promise.all([start(), start()]);
    await push(web, { id: 3, n: 3 }, stock);
    await until(() => seen.length >= 3);
    expect(seen).toEqual([1, 3, 6]);
  });

  it.each([
    ['changes', { capacity: 16 }, {}],
    ['bytes', { maxBytes: 65_536 }, {}],
    ['its snapshot', { capacity: 16 }, { from: 'snapshot' }],
    ['changes, in broadcast mode', { capacity: 16, dispatchMode: 'broadcast' }, {}],
  ])(
    'holds up nobody while it is behind in %s, and then has no gap and no repeat',
    async (_, settings, options) => {
      const wide = defineSource('wide', { columns: { n: 'int', text: 'text' }, key: ['n'] });
      const rows = (count, from) => range(count, from).map((n) => ({ n, text: 'x'.repeat(2000) }));
      const a = await replica({ sources: [wide], ...settings });
      const fast = collect(a.subs, wide, { backpressure: 'block' });
      if (options.from) await push(a, rows(5, 0), wide);
      const slow = gated(a, wide, options);
      if (!options.from) await push(a, rows(5, 0), wide);
      await until(() => slow.seen.length === 1);
      await push(a, rows(45, 5), wide);
      for (const n of range(10, 5)) await push(a, rows(10, n * 10), wide);
      await until(() => fast.length === 150);
      expect(slow.subscription.metrics()).toMatchObject({ delivered: 1, lag: 149, dropped: 0 });
      slow.open();
      await a.ringside.settled();
      expect(slow.seen).toHaveLength(150);
      let count = 150;
      for (const end = Date.now() + 150; Date.now() < end;) await push(a, rows(1, count++), wide);
      await a.ringside.settled();
      expect(ns(slow.seen)).toEqual(range(count));
      expect(a.logs).toEqual([]);
    },
  );

  it('makes settled() fail by name while it is stuck, though it has left the topic', async () => {
    const a = await replica({ sources, capacity: 8, slowSubscriberTimeout: 700 });
    const { open } = gated(a, events, { name: 'stuck' });
    await push(a, numbered(30));
    await expect(a.ringside.settled()).rejects.toMatchObject({ details: { subscriber: 'stuck' } });
    open();
  });

  it('follows its topic into another stream', async () => {
    const old = await replica({ sources: [stock, events], capacity: 8 });
    for (const topic of [stock, events]) await establish(old, topic);
    const write = (from) =>
      Promise.all([
        push(old, numbered(20, from)),
        push(
          old,
          range(20, from).map((n) => ({ id: n, n })),
          stock,
        ),
      ]);
    await write(0);
    const both = defineView('joined', { sql: 'SELECT id FROM events JOIN stock USING (n)' });
    const next = await replica({ sources: [stock, events], views: [both], capacity: 8 });
    await write(20);
    await next.ringside.source(events).push({ n: 40 });
    await push(next, { id: 40, n: 40 }, stock);
    const seen = [stock, events].map((topic) => collect(next.subs, topic, { group }));
    await next.ringside.settled();
    expect(seen.map(ns)).toEqual([range(41), range(41)]);
    expect(next.logs).toEqual([]);
  });

  it('reads what an older replica wrote with fewer columns', async () => {
    const old = await replica({ sources });
    await establish(old, events);
    await push(old, numbered(20));
    const wider = defineSource('events', { columns: { n: 'int', note: 'text?' } });
    const next = await replica({ sources: [wider], capacity: 8 });
    await next.ringside.source(wider).push({ n: 20, note: 'new' });
    const seen = collect(next.subs, wider, { group });
    await next.ringside.settled();
    expect(seen.map(({ row }) => [row.n, row.note])).toEqual(
      range(21).map((n) => [n, n < 20 ? null : 'new']),
    );
  });

  it('gets every row of a bootstrap that its topic cannot hold', async () => {
    const texts = defineSource('texts', { columns: { n: 'int', text: 'text' } });
    const { promise: subscribed, resolve } = withResolvers();
    async function run({ load }) {
      await subscribed;
      for (const n of range(100)) await load(texts, [{ n, text: 'x'.repeat(2000) }]);
    }
    const bootstrap = [{ sources: [texts], run }];
    const a = await replica({ sources: [texts], bootstrap, capacity: 8, maxBytes: 32_768 });
    const slow = gated(a, texts, { from: 'snapshot' });
    await a.ringside.settled();
    resolve();
    const fast = collect(a.subs, texts);
    await push(a, { n: 100, text: '' }, texts);
    await until(() => fast.length > 0);
    slow.open();
    await a.ringside.settled();
    expect([...new Set(ns(slow.seen))]).toEqual(range(101));
  });

  it('is told when a view that it was behind on has other columns, and can start from its rows', async () => {
    const old = await replica({ sources: [stock], views: [total] });
    for (const name of ['plain', 'resets']) await establish(old, total, { group: name });
    await push(old, { id: 1, n: 1 }, stock);
    await old.app.close();
    const view = defineView('total', { sql: 'SELECT sum(n)::text AS n, count(*) AS rows FROM stock' });
    const next = await replica({ sources: [stock], views: [view] });
    const errors = [];
    const plain = collect(next.subs, view, { group: 'plain', onError: ({ code }) => errors.push(code) });
    const resets = collect(next.subs, view, {
      group: 'resets',
      events: ['reset', 'snapshot', 'insert', 'update'],
    });
    await push(next, { id: 2, n: 2 }, stock);
    await next.ringside.settled();
    expect(errors).toEqual(['POSITION_EXPIRED']);
    expect(resets[0].type).toBe('reset');
    for (const seen of [plain, resets]) expect({ ...seen.at(-1).row }).toEqual({ n: '3', rows: 2 });
  });

  it('leaves nothing behind of subscribers that come and go', async () => {
    const a = await replica({ sources });
    const seen = [];
    const references = [];
    const visit = async (n) => {
      const subscription = a.subs.onChange(events, ({ row }) => seen.push(row.n), { group });
      references.push(new WeakRef(subscription));
      await push(a, { n });
      await until(() => seen.length > n);
      subscription.cancel();
    };
    for (const n of range(30)) await visit(n);
    await until(() => !runs(a));
    expect(seen).toEqual(range(30));
    for (let tries = 0; tries < 20 && references.some((each) => each.deref()); tries++) {
      await sleep(20);
      collectGarbage();
      await sleep(1);
    }
    expect(references.filter((each) => each.deref()).length).toBeLessThan(2);
  });
});
