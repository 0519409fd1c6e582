import { randomBytes } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, beforeEach, describe, expect, it } from '@jest/globals';
import { describeRedis, startRedis, type RedisServer } from '../../../../test/redis-server.js';
import {
  bytes,
  checkpoint,
  entry,
  eventually,
  lease,
  renew,
  report,
  take,
  useStores,
} from '../../../../test/redis-store.js';
import type { Report, Store, Stream } from './store.js';

describeRedis('the store', () => {
  const rig = useStores();
  let redis: RedisServer;
  let store: Store;
  let stream: Stream;
  const key = (name: string) => `{${rig.prefix}:s}:${name}`;
  const tell = (parts: Partial<Report> = {}) => stream.report(report(parts));
  const ids = async (after = 0) => (await stream.read(after, 100)).map(({ id }) => id);
  const fill = async (count: number) => {
    for (let i = 0; i < count; i++) await stream.append(entry());
  };

  beforeAll(async () => void (redis = await startRedis()));
  afterAll(() => redis.stop());
  beforeEach(async () => {
    store = await rig.connect({ url: redis.url });
    stream = store.stream('s');
    await tell();
  });

  describe('appending', () => {
    it('starts with an empty stream, which is one object', async () => {
      expect(store.stream('s')).toBe(stream);
      expect(await tell()).toEqual({
        generation: expect.stringMatching(/^[0-9a-f]{16}$/),
        time: expect.any(Number),
        ...{ verdicts: [], head: 0, trimmed: 0, total: 0, held: 0, version: '', listings: [] },
      });
      expect([await stream.manifest(), await stream.values(), await ids()]).toEqual([undefined, {}, []]);
    });

    it('numbers entries from 1, and reads back what it answered', async () => {
      const body = Uint8Array.from({ length: 256 }, (_, byte) => byte);
      const first = await stream.append(entry({ header: 'é', body: body.subarray(1) }));
      const second = await stream.append(entry({ kind: 'tick', header: '', body: bytes('') }));
      const { generation } = await tell();
      expect(first).toMatchObject({ outcome: 'appended', id: 1, generation, total: 357, held: 357 });
      expect(await stream.read(0, 5)).toEqual([
        {
          id: 1,
          generation,
          time: first.time,
          total: 357,
          kind: 'commits',
          header: 'é',
          body: body.slice(1),
        },
        { id: 2, generation, time: second.time, total: 457, kind: 'tick', header: '', body: bytes('') },
      ]);
      expect([(await stream.read(0, 1)).length, await ids(1), await ids(2)]).toEqual([1, [2], []]);
    });

    it('splits a large body over fields', async () => {
      const body = randomBytes(16 * 2 ** 20 + 3);
      await stream.append(entry({ body }));
      expect(body.equals((await stream.read(0, 1))[0].body)).toBe(true);
    });

    it('keeps time from falling, and counts beyond 14 digits', async () => {
      const [time, total] = [Date.now() + 3_600_000, 2 ** 52 + 1];
      await redis.client.hset(key('state'), { time, total });
      await fill(1);
      expect(await stream.read(0, 1)).toMatchObject([{ time, total: total + 105 }]);
    });

    it("drops a retry, even once its lease is gone, and forgets a producer's counter after a day", async () => {
      await tell({ claims: [take] });
      const append = entry({ lease });
      await stream.append(append);
      await stream.append(entry({ producer: 'other', counter: 0 }));
      await tell({ releases: [lease] });
      expect(await stream.append(append)).toEqual({ outcome: 'repeated', id: 1 });
      expect(await stream.append({ ...append, counter: 0 })).toEqual({ outcome: 'repeated', id: 1 });
      expect(await ids()).toEqual([1, 2]);
      expect(await redis.client.ttl(key('producer:p'))).toBeGreaterThan(86_000);
    });

    it('takes a named append once, whoever the producer', async () => {
      await stream.append(entry({ once: 'seed' }));
      await fill(1);
      expect(await stream.append(entry({ once: 'seed', producer: 'q' }))).toEqual({
        outcome: 'repeated',
        id: 1,
      });
    });

    it('leaves no trace of a refused append', async () => {
      const append = entry({ lease, once: 'seed', values: { job: '1' } });
      expect(await store.stream('missing').append(append)).toEqual({ outcome: 'stale' });
      expect(await redis.client.keys(`{${rig.prefix}:missing}*`)).toEqual([]);
      expect(await stream.append(append)).toEqual({ outcome: 'lease lost' });
      await tell({ claims: [take] });
      expect(await stream.append({ ...append, lease: { ...lease, token: 'x' } })).toEqual({
        outcome: 'lease lost',
      });
      expect(await stream.values()).toEqual({});
      expect(await stream.append(append)).toMatchObject({ outcome: 'appended', id: 1 });
      expect(await stream.values()).toEqual({ job: '1' });
    });

    it('changes the manifest only from the version that was named', async () => {
      const define = (version: string, nextVersion: string) =>
        stream.append(entry({ kind: 'define', version, nextVersion, body: bytes(nextVersion) }));
      expect(await define('', 'v1')).toMatchObject({ outcome: 'appended' });
      expect(await define('', 'v2')).toEqual({ outcome: 'stale' });
      expect(await stream.append(entry({ version: 'v0' }))).toEqual({ outcome: 'stale' });
      expect(await stream.append(entry({ version: 'v1' }))).toMatchObject({ id: 2 });
      expect(await stream.manifest()).toEqual({ version: 'v1', body: bytes('v1') });
      expect(await tell()).toMatchObject({ version: 'v1' });
    });

    it('takes only results and one move once it is sealed', async () => {
      await stream.append(entry({ kind: 'seal', header: 'next' }));
      const outcomes = [];
      for (const kind of ['commits', 'tick', 'define', 'seal', 'results', 'moved', 'moved'] as const) {
        outcomes.push((await stream.append(entry({ kind, header: kind }))).outcome);
      }
      expect(outcomes).toEqual(['sealed', 'sealed', 'sealed', 'sealed', 'appended', 'appended', 'sealed']);
      expect(await tell()).toMatchObject({ sealedTo: 'next', movedTo: 'moved', head: 3 });
    });

    it('refuses a state or an entry of a later format', async () => {
      await redis.client.xadd(key('entries'), '1-0', 'format', '2');
      await redis.client.hset(key('state'), 'format', '2');
      for (const call of [tell, ids, () => fill(1), () => stream.manifest(), () => stream.checkpoints()]) {
        await expect(call()).rejects.toMatchObject({ code: 'UNKNOWN_FORMAT' });
      }
    });
  });

  describe('leases', () => {
    const states = async (parts: Partial<Report>) => (await tell(parts)).verdicts.map(({ state }) => state);
    const rival = (load: number, token = 'second') => ({ replica: 'b', load, claims: [{ ...take, token }] });

    it('has one holder, and hands the stored value to each new one', async () => {
      expect((await tell({ claims: [take] })).verdicts).toEqual([{ state: 'held' }]);
      await stream.append(entry({ lease, values: { job: 'at 1' } }));
      expect((await tell({ claims: [take] })).verdicts).toEqual([{ state: 'held', value: 'at 1' }]);
      expect((await tell({ claims: [renew] })).verdicts).toEqual([{ state: 'held' }]);
      expect((await tell(rival(0))).verdicts).toEqual([{ state: 'denied' }]);
      await tell({ releases: [lease] });
      expect((await tell(rival(0))).verdicts).toEqual([{ state: 'held', value: 'at 1' }]);
    });

    it('never renews one that has expired, and sweeps it', async () => {
      await tell({ claims: [take], ttl: 5 });
      await sleep(10);
      expect(await stream.append(entry({ lease }))).toEqual({ outcome: 'lease lost' });
      expect(await states({ claims: [renew], ttl: 5 })).toEqual(['denied']);
      await sleep(10);
      await tell();
      expect(await redis.client.exists(key('leases'))).toBe(0);
    });

    it('asks a holder to yield while a claimant has a load that is smaller by 2', async () => {
      await tell({ claims: [take] });
      await tell(rival(1));
      expect(await states({ claims: [renew], load: 2 })).toEqual(['held']);
      expect(await states({ claims: [renew], load: 3 })).toEqual(['yield']);
      expect(await stream.append(entry({ lease }))).toMatchObject({ outcome: 'appended' });
      await tell({ replica: 'b', releases: [{ ...lease, token: 'second' }] });
      expect(await states({ claims: [renew], load: 3 })).toEqual(['held']);
    });

    it('keeps a free lease for a less loaded claimant, but not for long', async () => {
      await tell({ claims: [take] });
      await tell(rival(0));
      expect(await states({ releases: [lease], claims: [take], load: 1 })).toEqual(['denied']);
      await sleep(30);
      expect(await states({ claims: [take], load: 1, ttl: 100 })).toEqual(['held']);
    });

    it.each([
      ['has more work by now', rival(2)],
      ['withdraws', { replica: 'b', releases: [{ ...lease, token: 'second' }] }],
    ])('tells those who left a free lease to a claimant that %s', async (_, change) => {
      const heard: unknown[] = [];
      stream.watch((head) => heard.push(head));
      /** How much news has come before that of a new entry. */
      const news = async () => {
        const { id } = (await stream.append(entry())) as { id: number };
        await eventually(() => expect(heard).toContain(id));
        return heard.filter((head) => head === undefined).length;
      };
      await eventually(() => expect(heard).toHaveLength(1));
      await tell({ claims: [take] });
      await tell(rival(0));
      expect(await states({ releases: [lease], claims: [take], load: 1 })).toEqual(['denied']);
      const before = await news();
      await tell({ claims: [take], load: 1 });
      expect(await news()).toBe(before);
      await tell(change);
      expect(await news()).toBe(before + 1);
    });

    it('forgets a claimant after half of its time', async () => {
      await tell({ claims: [take] });
      await tell({ ...rival(0), ttl: 10 });
      await sleep(10);
      expect(await states({ releases: [lease], claims: [take], load: 5 })).toEqual(['held']);
    });

    it('counts each lease that it grants against the next', async () => {
      const claims = ['x', 'y'].map((name) => ({ ...take, name }));
      await tell({ replica: 'old', claims });
      await tell({ replica: 'b', claims: claims.map((claim) => ({ ...claim, token: 'b' })) });
      await tell({ replica: 'old', releases: claims });
      expect(await states({ claims })).toEqual(['held', 'denied']);
    });
  });

  describe('pins and listings', () => {
    it('gives the least unexpired pin, which is never above the head', async () => {
      await fill(3);
      const pins = [
        { name: 'far', id: 9, ttl: 30_000 },
        { name: 'near', id: 2, ttl: 30_000 },
      ];
      expect((await tell({ pins: [...pins, { name: 'brief', id: 1, ttl: 5 }] })).floor).toEqual({
        name: 'brief',
        id: 1,
      });
      await sleep(10);
      expect((await tell()).floor).toEqual({ name: 'near', id: 2 });
      expect((await tell({ unpins: ['near'] })).floor).toEqual({ name: 'far', id: 3 });
      expect(await redis.client.hkeys(key('pins'))).toEqual(['far']);
    });

    it('lists what the other live replicas last listed, each once', async () => {
      await tell({ replica: 'b', listings: ['old'] });
      await tell({ replica: 'b', listings: ['x', 'y'] });
      await tell({ replica: 'c', listings: ['y', 'z'] });
      await tell({ replica: 'd', listings: ['gone'], ttl: 5 });
      await sleep(10);
      await tell({ listings: ['own'] });
      expect((await tell()).listings).toEqual(['x', 'y', 'z']);
      expect((await redis.client.hkeys(key('listings'))).sort()).toEqual(['b', 'c']);
    });
  });

  describe('checkpoints', () => {
    const blobs = async () =>
      (await redis.client.keys(key('blob:*'))).map((name) => name.split(':').pop()).sort();
    const published = async () => (await stream.checkpoints()).map(({ blob }) => blob);
    beforeEach(async () => void (await tell({ claims: [take] })));

    it('stores sections of any size, each read into a buffer of its own', async () => {
      const data = randomBytes(2 * 2 ** 20 + 1);
      await stream.putSection('b', 'large', data);
      await stream.putSection('b', 'empty', bytes(''));
      const read = await stream.getSection('b', 'large');
      expect([data.equals(read), read.buffer.byteLength]).toEqual([true, data.length]);
      expect(await stream.getSection('b', 'empty')).toEqual(bytes(''));
      expect(await stream.getSection('none', 'large')).toBeUndefined();
      await redis.client.hdel(key('blob:b'), '1:large');
      expect(await stream.getSection('b', 'large')).toBeUndefined();
    });

    it.each(['2', '-1', 'x', '1e15'])('refuses a section of 3 bytes whose size is %s', async (size) => {
      await stream.putSection('b', 's', bytes('abc'));
      await redis.client.hset(key('blob:b'), 'size:s', size);
      await expect(stream.getSection('b', 's')).rejects.toMatchObject({ code: 'UNKNOWN_FORMAT' });
    });

    it('lets a blob expire unless it is published or attached', async () => {
      await stream.putSection('loose', 's', bytes('x'));
      await stream.putSection('attached', 's', bytes('x'));
      await stream.append(entry({ attach: 'attached' }));
      await checkpoint(stream, 'published', 1);
      const ttls = ['loose', 'attached', 'published'].map((blob) => redis.client.ttl(key(`blob:${blob}`)));
      expect((await Promise.all(ttls)).map(Math.sign)).toEqual([1, -1, -1]);
    });

    it('neither publishes nor attaches a blob that lost its start', async () => {
      await fill(1);
      await stream.putSection('b', 'first', bytes('x'));
      await redis.client.del(key('blob:b'));
      expect(await checkpoint(stream, 'b', 1)).toBe(false);
      expect(await stream.append(entry({ attach: 'b' }))).toEqual({ outcome: 'stale' });
    });

    it('lists them oldest first, replaces those named, and needs the lease', async () => {
      await fill(4);
      await checkpoint(stream, 'z', 1);
      await checkpoint(stream, 'y', 2);
      expect(await checkpoint(stream, 'x', 3, 4, ['y', 'unknown'])).toBe(true);
      expect(await checkpoint(stream, 'x', 3, 4, ['y', 'x'])).toBe(true);
      expect([await published(), await blobs()]).toEqual([
        ['z', 'x'],
        ['x', 'z'],
      ]);
      expect((await stream.checkpoints())[1]).toEqual({
        blob: 'x',
        from: 3,
        to: 4,
        total: 315,
        time: expect.any(Number),
        size: 1,
      });
      await tell({ releases: [lease] });
      expect([await checkpoint(stream, 'w', 4), await stream.trim(lease, 'x')]).toEqual([false, false]);
    });

    it('trims entries, attachments and earlier checkpoints, but not past a pin', async () => {
      for (const attach of ['early', 'twice', 'late', 'twice']) {
        await stream.putSection(attach, 's', bytes('x'));
        await stream.append(entry({ attach }));
      }
      await checkpoint(stream, 'c1', 1);
      await checkpoint(stream, 'c2', 2, 3);
      await checkpoint(stream, 'c4', 4);
      await tell({ pins: [{ name: 'group', id: 2, ttl: 30_000 }] });
      expect([await stream.trim(lease, 'c2'), await stream.trim(lease, 'unknown')]).toEqual([false, false]);
      await tell({ pins: [{ name: 'group', id: 3, ttl: 30_000 }] });
      expect(await stream.trim(lease, 'c2')).toBe(true);
      expect([await ids(), await published()]).toEqual([
        [3, 4],
        ['c2', 'c4'],
      ]);
      expect(await blobs()).toEqual(['c2', 'c4', 'late', 'twice']);
      expect(await tell({ unpins: ['group'] })).toMatchObject({ head: 4, trimmed: 2, total: 420, held: 210 });
      await stream.trim(lease, 'c4');
      expect(await stream.append(entry())).toMatchObject({ id: 5, total: 525, held: 105 });
    });

    it('clears a stream that has moved and has no pin, and still says where it went', async () => {
      await stream.append(entry({ kind: 'define', nextVersion: 'v1', once: 'x', values: { job: '1' } }));
      await checkpoint(stream, 'c', 1);
      await stream.append(entry({ kind: 'seal', header: 'next' }));
      expect(await stream.clear()).toBe(false);
      await stream.append(entry({ kind: 'moved', header: 'next at 7' }));
      await tell({ pins: [{ name: 'group', id: 3, ttl: 30_000 }], listings: ['x'] });
      expect(await stream.clear()).toBe(false);
      await tell({ unpins: ['group'], listings: ['x'] });
      expect(await stream.clear()).toBe(true);
      expect((await redis.client.keys(key('*'))).sort()).toEqual([key('producer:p'), key('state')]);
      expect(await tell()).toMatchObject({
        sealedTo: 'next',
        movedTo: 'next at 7',
        head: 3,
        trimmed: 3,
        held: 0,
      });
      expect(await stream.manifest()).toBeUndefined();
      expect(await stream.append(entry({ kind: 'results' }))).toEqual({ outcome: 'sealed' });
    });

    it('reports, reads and trims when Redis is full, and then takes appends again', async () => {
      for (let i = 0; i < 8; i++) await stream.append(entry({ body: new Uint8Array(2 ** 20) }));
      await checkpoint(stream, 'c', 8);
      await redis.client.config('SET', 'maxmemory', '1');
      try {
        await expect(fill(1)).rejects.toMatchObject({
          code: 'CLUSTER_UNAVAILABLE',
          message: expect.stringMatching(/OOM/),
        });
        const late = await rig.connect({ url: redis.url });
        expect(await late.directory.locate(['t'], 's')).toEqual(['s']);
        expect([(await tell({ claims: [renew] })).head, await ids(7)]).toEqual([8, [8]]);
        expect(await stream.trim(lease, 'c')).toBe(true);
      } finally {
        await redis.client.config('SET', 'maxmemory', '0');
      }
      expect(await stream.append(entry())).toMatchObject({ id: 9, held: 105 });
    });
  });

  describe('watching', () => {
    it('hears each entry and other news of its own space and database, until it ends', async () => {
      const heard = [];
      const end = stream.watch((head) => heard.push(head));
      await eventually(() => expect(heard).toEqual([undefined]));
      const elsewhere = await rig.connect({ url: `${redis.url}/1` });
      for (const other of [elsewhere.stream('s'), store.stream('t')]) {
        await other.report(report());
        await other.append(entry());
      }
      await tell({ claims: [take] });
      await fill(1);
      await stream.append(entry({ kind: 'define', nextVersion: 'v' }));
      await checkpoint(stream, 'c', 1);
      await stream.trim(lease, 'c');
      await tell({ releases: [lease] });
      await stream.append(entry({ kind: 'seal' }));
      const news = undefined;
      await eventually(() => expect(heard).toStrictEqual([news, 1, 2, news, news, news, 3, news]));
      end();
      await eventually(async () => expect(await redis.client.pubsub('CHANNELS')).toEqual([]));
    });

    it('hears a small entry whole, and of a large one only the id', async () => {
      const heard = [];
      stream.watch((head, whole) => heard.push([head, whole]));
      await eventually(() => expect(heard).toHaveLength(1));
      await stream.append(entry({ header: 'é \n', body: Uint8Array.of(10, 0, 255) }));
      await stream.append(entry({ body: new Uint8Array(40_000) }));
      const [small] = await stream.read(0, 1);
      await eventually(() =>
        expect(heard.slice(1)).toEqual([
          [1, small],
          [2, undefined],
        ]),
      );
    });

    it('has two connections, however many streams', async () => {
      for (const name of ['a', 'b', 'c']) store.stream(name).watch(() => undefined);
      await eventually(async () => expect(await redis.client.pubsub('CHANNELS')).toHaveLength(3));
      expect(await redis.client.info('clients')).toContain('connected_clients:3\r');
    });
  });

  describe('the directory', () => {
    it('gives a new topic the stream of the first that has one, or else the proposal', async () => {
      const { directory } = store;
      expect(await directory.locate(['a', 'b'], 'one')).toEqual(['one', 'one']);
      expect(await directory.locate(['c'], 'two')).toEqual(['two']);
      expect(await directory.locate(['d', 'c', 'a'], 'three')).toEqual(['two', 'two', 'one']);
      expect(await directory.locate([], 'four')).toEqual([]);
    });

    it('establishes a value once', async () => {
      expect(await store.directory.establish('job', 'first')).toBe('first');
      expect(await store.directory.establish('job', 'second')).toBe('first');
      expect((await store.directory.report(report({ claims: [take] }))).verdicts[0].value).toBe('first');
    });

    it('records a value with the latest dead letters, only under the lease', async () => {
      const { directory } = store;
      const letters = [{ n: '1' }, { n: '2', error: '\\ud83d' }, { n: '3', error: 'cut \ud83d' }];
      const dead = { group: 'billing', letters, max: 2 };
      const stored = async () =>
        (await redis.client.xrange(`{${rig.prefix}}:dead:billing`, '-', '+')).map(([, fields]) => fields);
      expect([await directory.record(lease, 'early', dead), await stored()]).toEqual([false, []]);
      await directory.report(report({ claims: [take] }));
      expect(await directory.record(lease, 'at 3', dead)).toBe(true);
      expect(await stored()).toEqual([
        ['n', '2', 'error', '\\ud83d'],
        ['n', '3', 'error', 'cut \ufffd'],
      ]);
      expect(await directory.establish('job', 'other')).toBe('at 3');
    });
  });
});
