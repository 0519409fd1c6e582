import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { pipeline } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { expect, it } from '@jest/globals';
import { defineSource, defineView, ReactionManager } from 'nestjs-ringside';
import { ALL_EVENTS, collect, drain, ns, numbered, range, until } from './app.js';
import { rowsOf, useCluster } from './cluster.js';
import { describeRedis } from './redis-server.js';

const events = defineSource('events', { columns: { n: 'int', text: 'text?' } });
const others = defineSource('others', { columns: { n: 'int', text: 'text?' } });
const stock = defineSource('stock', { columns: { id: 'int', n: 'int', text: 'text?' }, key: ['id'] });
const sources = [events];
const group = 'billing';
const maxBytes = 65_536;
const text = 'x'.repeat(4000);

setFlagsFromString('--expose-gc');
const collectGarbage = runInNewContext('gc');

const push = ({ ringside }, rows, source = events) => ringside.source(source).push(rows);
const streamOf = ({ ringside }) => ringside.status().cluster.streams[0];
const codesIn = (list) => (error) => list.push(error.details.missed ?? error.code);

/** Each is a commit of 4 KB, so that 16 fill a stream. */
async function fill(replica, count, from = 0) {
  for (const n of range(count, from)) await push(replica, { n, text });
}

/** Writes until a write fails. */
async function overfill(replica) {
  for (let n = 0; n < 200; n++) {
    const error = await push(replica, { n, text }).catch((thrown) => thrown);
    if (error) return { error, written: n };
  }
  throw new Error('No writer had to wait.');
}

async function establish({ subs, ringside }, topic, options = {}) {
  const subscription = subs.onChange(topic, () => undefined, { group, ...options });
  await ringside.settled();
  subscription.cancel();
}

describeRedis('retention', () => {
  const rig = useCluster();
  const small = (options = {}, cluster = {}) =>
    rig.replica({ sources, ...options, cluster: { maxBytes, ...cluster } });

  async function memory() {
    const { client } = rig.redis;
    const keys = await client.keys(`{${rig.prefix}[:}]*`);
    const sizes = await Promise.all(keys.map((key) => client.memory('USAGE', key, 'SAMPLES', 0)));
    return sizes.reduce((sum, size) => sum + size, 0);
  }

  it('keeps Redis small under load, with a group that keeps up and one whose filter matches nothing', async () => {
    const a = await small({ views: [defineView('counted', { sql: 'SELECT count(*) AS n FROM events' })] });
    const seen = collect(a.subs, events, { group });
    collect(a.subs, events, { group: 'picky', where: 'n < 0' });
    collect(a.subs, 'counted', { group: 'quiet', events: ['delete'] });
    const sizes = [];
    for (const round of range(4)) {
      await fill(a, 40, round * 40);
      sizes.push(await memory());
    }
    await a.ringside.settled();
    expect(ns(seen)).toEqual(range(160));
    expect(Math.max(...sizes)).toBeLessThan(3 * maxBytes);
    expect(a.logs).toEqual([]);
  });

  it('trims by age what every group has had, and keeps the rows', async () => {
    const options = { sources: [stock], cluster: { maxAge: 50, leaseTimeout: 500 } };
    const a = await rig.replica(options);
    const entries = () => rig.redis.client.xlen(`{${rig.prefix}:stock}:entries`);
    await establish(a, stock);
    for (const n of range(5)) await push(a, { id: n % 2, n }, stock);
    await sleep(800);
    expect(await entries()).toBeGreaterThanOrEqual(5);
    await a.app.close();
    const b = await rig.replica(options);
    const seen = collect(b.subs, stock, { group });
    while ((await entries()) > 0) await sleep(20);
    expect(ns(seen)).toEqual(range(5));
    expect(await rowsOf(await rig.replica(options), stock)).toMatchObject([{ n: 4 }, { n: 3 }]);
  });

  it('has writers wait for a stuck group however long it lives, names it, and goes on when it does', async () => {
    const a = await small({ slowSubscriberTimeout: 1200 }, { leaseTimeout: 1000, groupExpiry: 1000 });
    const seen = [];
    let open;
    const gate = new Promise((resolve) => (open = resolve));
    a.subs.onChange(events, ({ row }) => (seen.push(row.n), gate), { group });
    await a.ringside.settled();
    a.subs.subscribe(events, { group }).cancel();
    const { error, written } = await overfill(a);
    expect(error).toMatchObject({
      code: 'SLOW_SUBSCRIBER',
      details: { subscriber: 'group billing of events' },
    });
    await until(() => streamOf(a).stalledBy === 'group billing of events');
    open();
    await until(() => !streamOf(a).stalledBy);
    await fill(a, 20, written);
    await a.ringside.settled();
    expect([...new Set(seen)]).toEqual(range(written + 20));
  });

  it("has writers wait for another replica's blocking subscriber", async () => {
    const [a, b] = [await small({ slowSubscriberTimeout: 500 }), await small({ capacity: 2 })];
    const channel = b.subs.subscribe(events);
    const { error, written } = await overfill(a);
    expect(error.details.subscriber).toContain(b.ringside.status().cluster.replica);
    const seen = [];
    for await (const { row } of channel) if (seen.push(row.n) === written) break;
    expect(seen).toEqual(range(written));
    await until(() => !streamOf(a).stalledBy);
  });

  it('lets go of a group that is absent, and tells it exactly what it missed', async () => {
    const a = await small({ capacity: 2 }, { leaseTimeout: 500, groupExpiry: 500 });
    for (const name of [group, 'channel']) await establish(a, events, { group: name });
    await fill(a, 60);
    const told = [];
    const seen = collect(a.subs, events, { group, onError: codesIn(told) });
    // One that has not read the news yet is still told by the next replica.
    const options = { group: 'channel', events: ['lagged', 'insert'] };
    const unread = a.subs.subscribe(events, options);
    await a.ringside.settled();
    unread.cancel();
    expect(told).toEqual([seen[0].row.n]);
    expect(ns(seen)).toEqual(range(60).slice(told[0]));
    const channel = a.subs.subscribe(events, options);
    const [lagged, first] = [await channel.recv(), await channel.recv()];
    expect(lagged).toMatchObject({ type: 'lagged', missed: first.row.n });
  });

  it('tells a new group that its timestamp lies before what is kept', async () => {
    const a = await small();
    const timestamp = Date.now();
    await fill(a, 40);
    const told = [];
    const seen = collect(a.subs, events, { group, from: { timestamp }, onError: codesIn(told) });
    await a.ringside.settled();
    expect([told, seen.at(-1).row.n]).toEqual([['POSITION_EXPIRED'], 39]);
  });

  it('takes a table, and a commit, that are larger than the stream', async () => {
    const a = await small({ sources: [stock], capacity: 8 });
    const seen = collect(a.subs, stock, { group });
    await push(
      a,
      range(50).map((id) => ({ id, n: id, text })),
      stock,
    );
    for (const n of range(50, 50)) await push(a, { id: n % 50, n, text }, stock);
    await a.ringside.settled();
    expect(ns(seen)).toEqual(range(100));
    expect(await memory()).toBeLessThan(8 * 50 * text.length);
    expect(await rowsOf(await small({ sources: [stock] }), stock)).toHaveLength(50);
    expect(a.logs).toEqual([]);
  });
});

describeRedis('a subscriber whose topic is replaced', () => {
  const rig = useCluster();
  const { replica } = rig;

  /** Redis comes back with what it last saved. */
  async function newEpoch({ subs }) {
    const isNew = async () => (await subs.snapshot(stock)).position.endsWith(':0');
    await rig.redis.kill();
    await rig.redis.start();
    while (!(await isNew())) await sleep(5);
  }

  it('begins where it asked, if it was made before the cluster was reached', async () => {
    const a = await replica({ sources: [events, others] });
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
    let seen, channel;
    const b = await replica({ sources: [events, others] }, {}, ({ subs }) => {
      seen = [{}, { where: 'n >= 0' }, { group: 'g' }].map((options) =>
        froms.map((from, n) => collect(subs, events, { from, ...options, group: options.group && `g${n}` })),
      );
      channel = subs.subscribe([events, others], { from: 'earliest' });
    });
    await push(b, { n: 3 });
    await push(b, { n: 4 }, others);
    await b.ringside.settled();
    for (const lists of seen) expect(lists.map(ns)).toEqual([[3], range(4), range(4), [1, 2, 3], [2, 3]]);
    expect(ns(drain(channel))).toEqual(range(5));
    expect(b.logs).toEqual([]);
  });

  it('waits at a position that its replica has not come to', async () => {
    const [a, b] = [await replica({ sources }), await replica({ sources, capacity: 2 })];
    const blocker = b.subs.subscribe(events);
    for (const row of numbered(6)) await push(a, row);
    const seen = collect(b.subs, events, { from: { position: (await a.subs.snapshot(events)).position } });
    await push(a, { n: 6 });
    blocker.cancel();
    await until(() => seen.length > 0);
    expect([ns(seen), b.logs]).toEqual([[6], []]);
  });

  it('finishes the old epoch and goes on in the new, whatever its style', async () => {
    const a = await replica({ sources: [stock, events] });
    const write = (from) =>
      push(
        a,
        range(3, from).map((n) => ({ id: n, n })),
        stock,
      );
    const styles = [
      {},
      { where: 'n >= 0' },
      { concurrency: 2 },
      { throttle: 20 },
      { group },
      ...['drop-oldest', 'drop-newest', 'disconnect', 'conflate'].map((backpressure) => ({ backpressure })),
    ];
    const told = [];
    const onError = codesIn(told);
    const seen = styles.map((options) => collect(a.subs, stock, { ...options, onError }));
    const [paused, demanding, observed, batched] = range(4).map(() => []);
    const sleeper = a.subs.onChange(stock, (change) => paused.push(change), { onError });
    const asker = a.subs.onChange(stock, (change) => demanding.push(change), {
      backpressure: 'demand',
      onError,
    });
    a.subs.observe(stock, { onError }).subscribe((change) => observed.push(change));
    a.subs.onChange(stock, (batch) => batched.push(...batch), { batch: { maxDelay: 20 }, onError });
    const channels = [stock, [stock, events]].map((topics) => a.subs.subscribe(topics, { onError }));
    const resets = collect(a.subs, stock, { from: 'snapshot', events: ALL_EVENTS });
    await establish(a, stock, { group: 'absent' });
    sleeper.pause();
    await write(0);
    await a.ringside.settled();
    await rig.redis.client.save();
    await newEpoch(a);
    await write(3);
    sleeper.resume();
    asker.request(Infinity);
    const absent = collect(a.subs, stock, { group: 'absent', onError });
    const read = channels.map(() => []);
    const lists = [...seen, paused, demanding, observed, batched, absent, ...read];
    await until(() => {
      channels.forEach((channel, n) => read[n].push(...drain(channel)));
      return lists.every((list) => ns(list).includes(5)) && told.length > lists.length;
    });
    // A group may get again what it had not stored.
    expect(lists.map((list, n) => (styles[n]?.group ? [...new Set(ns(list))] : ns(list)))).toEqual(
      lists.map(() => range(6)),
    );
    expect(new Set(told)).toEqual(new Set(['POSITION_EXPIRED']));
    expect(resets.filter(({ type }) => type === 'reset')).toHaveLength(2);
  });

  it('has every epoch in turn if it was paused or slow through several, or is told how much it missed', async () => {
    const a = await replica({ sources: [stock] });
    const [paused, short, told] = [[], [], []];
    const sleepers = [
      a.subs.onChange(stock, (change) => paused.push(change), { onError() {} }),
      a.subs.onChange(stock, (change) => short.push(change), { bufferSize: 1, onError: codesIn(told) }),
    ];
    const slow = a.subs.subscribe(stock, { onError() {} });
    for (const sleeper of sleepers) sleeper.pause();
    for (const n of range(6)) {
      await push(a, { id: n, n }, stock);
      if (n !== 1 && n !== 3) continue;
      await rig.redis.client.save();
      await newEpoch(a);
    }
    for (const sleeper of sleepers) sleeper.resume();
    const read = [];
    for await (const { row } of slow) if (read.push(row.n) && row.n === 5) break;
    await until(() => ns(paused).includes(5) && ns(short).includes(5));
    expect([read, ns(paused)]).toEqual([range(6), range(6)]);
    expect(told.filter(Number.isInteger).reduce((sum, missed) => sum + missed, short.length)).toBe(6);
  });

  /** Has the stream take Redis for restarted, which is quicker than a restart. */
  async function feignRestart({ subs }, name) {
    const epochOf = async () => (await subs.snapshot(name)).position.split(':')[2];
    const before = await epochOf();
    await rig.redis.client.hset(`{${rig.prefix}:${name}}:state`, 'run', 'another');
    await rig.redis.client.publish(`{${rig.prefix}:${name}}:news:0`, '');
    while ((await epochOf()) === before) await sleep(2);
  }

  it('keeps only the last four epochs while it is paused, and is told what it missed of the others', async () => {
    const a = await replica({ sources });
    const styles = [{}, { where: 'n >= 0' }, { bufferSize: 1 }, { events: ['insert', 'lagged'] }];
    const sleepers = styles.map((options) => {
      const [seen, told] = [[], []];
      const take = (event) => void (event.row ? seen.push(event.row.n) : told.push(event.missed));
      const subscription = a.subs.onChange(events, take, { ...options, onError: codesIn(told) });
      subscription.pause();
      return { subscription, seen, told };
    });
    const resets = a.subs.subscribe(events, { events: ALL_EVENTS, backpressure: 'drop-oldest' });
    const logs = [];
    const noteLog = () =>
      logs.push(new WeakRef(a.subs.subscribe(events, { signal: AbortSignal.abort() }).inbox.feed.log));
    for (const epoch of range(7)) {
      noteLog();
      await push(a, numbered(2, 2 * epoch));
      await feignRestart(a, 'events');
    }
    await push(a, { n: 14 });
    await sleep(0);
    collectGarbage();
    expect(logs.map((log) => log.deref() !== undefined)).toEqual(range(7).map((epoch) => epoch >= 3));
    for (const { subscription } of sleepers) subscription.resume();
    await until(() => sleepers.every(({ seen }) => seen.includes(14)));
    for (const [n, { subscription, seen, told }] of sleepers.entries()) {
      if (!styles[n].bufferSize) expect(seen).toEqual(range(9, 6));
      const missed = told.filter(Number.isInteger).reduce((sum, count) => sum + count);
      expect([missed, subscription.metrics().dropped]).toEqual([15 - seen.length, 15 - seen.length]);
    }
    expect(drain(resets).map(({ type }) => type)).toEqual(expect.arrayContaining(['reset', 'lagged']));
  });

  it('holds up its topic after four epochs if it blocks writers, and misses nothing', async () => {
    const a = await replica({ sources, slowSubscriberTimeout: 200 });
    const channel = a.subs.subscribe(events, { name: 'idle', onError() {} });
    for (const n of range(4)) {
      await push(a, { n });
      await feignRestart(a, 'events');
    }
    await push(a, { n: 4 });
    await expect(a.ringside.settled()).rejects.toMatchObject({ details: { subscriber: 'idle' } });
    const seen = [];
    for await (const { row } of channel) if (seen.push(row.n) === 5) break;
    expect(seen).toEqual(range(5));
  });

  it('keeps no log of an epoch that has ended, if it is an Observable', async () => {
    const seen = [];
    const a = await replica({ sources: [stock] }, {}, ({ subs }) =>
      subs.observe(stock, { onError() {} }).subscribe((change) => seen.push(change.row.n)),
    );
    const weakLog = () => new WeakRef(a.registry.list()[0].inbox.cursors[0].feed.log);
    await push(a, { id: 0, n: 0 }, stock);
    const log = weakLog();
    await rig.redis.client.save();
    await newEpoch(a);
    await push(a, { id: 1, n: 1 }, stock);
    await until(() => seen.length === 2);
    collectGarbage();
    expect(log.deref() === undefined).toBe(true);
  });

  it.each(['its last writes', 'everything'])('goes on in its group when Redis has lost %s', async (what) => {
    const a = await replica({ sources: [stock] });
    const told = [];
    const seen = collect(a.subs, stock, { group, onError: codesIn(told) });
    await push(a, { id: 0, n: 0 }, stock);
    await rig.redis.client.save();
    await push(a, { id: 1, n: 1 }, stock);
    await a.ringside.settled();
    if (what === 'everything') await rig.redis.client.flushall();
    await newEpoch(a);
    await push(a, { id: 2, n: 2 }, stock);
    await until(() => seen.at(-1).row.n === 2);
    expect([...new Set(ns(seen))]).toEqual([0, 1, 2]);
    expect(told).toContain('POSITION_EXPIRED');
  });

  it('goes on in the new epoch if it is a reaction that had failed in the old', async () => {
    const [seen, told] = [[], []];
    const handle = ({ row }) => {
      if (seen.push(row.n) === 2) throw new Error('once');
    };
    const options = { onFailure: 'stop', onError: codesIn(told) };
    const reactions = [{ name: 'bill', topics: stock, options, handle, restart: false }];
    const a = await replica({ sources: [stock], reactions });
    for (const n of range(2)) await push(a, { id: n, n }, stock);
    await until(() => a.ringside.status().reactions[0].state === 'error');
    await rig.redis.client.save();
    await newEpoch(a);
    await push(a, { id: 2, n: 2 }, stock);
    await a.app.get(ReactionManager).start('bill');
    await a.ringside.settled();
    expect([seen, told.at(-1)]).toEqual([[0, 1, 2], 'POSITION_EXPIRED']);
  });

  it.each([1, 2])('is named if it holds up a new epoch, from %d behind', async (behind) => {
    const a = await replica({ sources: [stock], capacity: 4, slowSubscriberTimeout: 200 });
    const channel = a.subs.subscribe(stock, { name: 'idle', onError() {} });
    for (const n of range(behind)) {
      await push(a, { id: n, n }, stock);
      await rig.redis.client.save();
      await newEpoch(a);
    }
    for (const n of range(6 - behind, behind)) await push(a, { id: n, n }, stock);
    await expect(a.ringside.settled()).rejects.toMatchObject({ details: { subscriber: 'idle' } });
    const seen = [];
    for await (const { row } of channel) if (seen.push(row.n) === 6) break;
    expect(seen).toEqual(range(6));
  });

  it('is told what it missed, or reset, when its replica has fallen behind what Redis keeps', async () => {
    const cluster = { maxBytes, leaseTimeout: 1000 };
    const a = await replica({ sources, cluster });
    const link = await cuttableLink(rig.redis.port);
    const b = await replica({ sources, cluster: { ...cluster, url: link.url } });
    const told = [];
    const seen = collect(b.subs, events, { onError: codesIn(told) });
    const resets = collect(b.subs, events, { from: 'snapshot', events: ALL_EVENTS });
    await fill(a, 2);
    await until(() => seen.length === 2);
    link.cut(true);
    await fill(a, 58, 2);
    link.cut(false);
    await until(() => seen.at(-1).row.n === 59 && resets.at(-1).type === 'ready');
    expect(told).toHaveLength(1);
    expect(ns(seen)).toEqual([0, 1, ...range(60).slice(2 + told[0])]);
    expect(resets.filter(({ type }) => type === 'reset')).toHaveLength(2);
    await b.app.close();
    link.close();
  });
});

/** A way to Redis for one replica, which the test can cut. */
async function cuttableLink(port) {
  const sockets = new Set();
  let isCut = false;
  const server = createServer((near) => {
    if (isCut) return void near.destroy();
    const far = connect(port, '127.0.0.1');
    sockets.add(near);
    pipeline(near, far, near, () => sockets.delete(near));
  });
  await once(server.listen(0, '127.0.0.1').unref(), 'listening');
  return {
    url: `redis://127.0.0.1:${server.address().port}`,
    cut(cut) {
      isCut = cut;
      for (const socket of sockets) socket.destroy();
    },
    close: () => server.close(),
  };
}
