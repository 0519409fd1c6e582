import { setImmediate as nextTurn } from 'node:timers/promises';
import { describe, expect, it } from '@jest/globals';
import fc from 'fast-check';
import { defineSource, OnChange } from 'nestjs-ringside';
import { lastValueFrom } from 'rxjs';
import { ALL_EVENTS, bootSource, collect, create, drain, ns, numbered, range, until } from './app.js';
import { bootTesting } from './styles.js';

const numbers = defineSource('numbers', { columns: { n: 'int' } });
const keyed = defineSource('keyed', { columns: { n: 'int' }, key: ['n'] });
const accounts = defineSource('accounts', {
  columns: { id: 'int', tenant: 'int', total: 'int' },
  key: ['id'],
});
const brief = (events) => events.map(({ type, row }) => (row ? `${type} ${row.n}` : type));

/** An app with a connector that lends out its `load`. */
async function withLoad(source, options = {}) {
  let context;
  const made = await bootSource(source, {
    ...options,
    connectors: [{ sources: [source], run: (given) => void (context = given) }],
  });
  return { ...made, load: (rows) => context.load(source, rows) };
}

describe.each([{}, { where: 'n >= 0' }])('with %j', (filter) => {
  const read = (subs, topic, from, events?) =>
    drain(subs.subscribe(topic, { ...filter, from, events, backpressure: 'drop-oldest' }));

  it('earliest is the oldest change that the log holds', async () => {
    const { source, subs } = await bootSource(numbers, { capacity: 5 });
    for (const row of numbered(30_000)) {
      source.tryPush(row);
      if (row.n > 29_990) await source.advanceWatermark(row.n);
    }
    expect(ns(read(subs, numbers, 'earliest'))).toEqual(range(5, 29_995));
  });

  it('a position resumes after its change, or says that it is too old', async () => {
    const { source, subs } = await bootSource(keyed, { capacity: 3 });
    const seen = collect(subs, keyed, { bufferSize: 9 });
    await source.push(numbered(5));
    await until(() => seen.length === 5);
    expect(ns(read(subs, keyed, { position: seen[1].position }))).toEqual([2, 3, 4]);
    expect(read(subs, keyed, { position: seen[4].position })).toEqual([]);
    const from = { position: seen[0].position };
    expect(() => read(subs, keyed, from)).toThrow(expect.objectContaining({ code: 'POSITION_EXPIRED' }));
    await expect(lastValueFrom(subs.observe(keyed, { from }))).rejects.toThrow(
      /4 changes old, and the log of "keyed" holds 3/,
    );
    expect(brief(read(subs, keyed, from, ALL_EVENTS))).toEqual([
      'reset',
      ...range(5).map((n) => `snapshot ${n}`),
      'ready',
    ]);
  });

  it('a timestamp starts at the first commit from then on, and never skips silently', async () => {
    const { source, subs, clock } = await bootTesting({ sources: [numbers], capacity: 4 });
    const start = clock.now();
    const since = (ms) => ns(read(subs, numbers, { timestamp: new Date(start + ms) }));
    for (const n of range(2)) await source.push(numbered(2, n * 2)).then(() => clock.advance(10));
    expect([since(-1000), since(0), since(1), since(10), since(20)]).toEqual([
      range(4),
      range(4),
      [2, 3],
      [2, 3],
      [],
    ]);
    await source.push({ n: 4 });
    expect(since(1)).toEqual([2, 3, 4]);
    expect(() => since(0)).toThrow(/no longer reaches back/);
    expect(() => since(60_000)).toThrow(/is in the future/);
  });

  it('one who resumes gets a reset if, and only if, it has missed a silent commit', async () => {
    const { source, subs, load } = await withLoad(keyed);
    const before = (await subs.snapshot(keyed)).position;
    await load([{ n: 0 }]);
    const channel = subs.subscribe(keyed, { ...filter, from: 'snapshot' });
    drain(channel);
    const positions = [channel.position, (await subs.snapshot(keyed)).position];
    await source.push({ n: 1 });
    for (const position of positions)
      expect(brief(read(subs, keyed, { position }, ALL_EVENTS))).toEqual(['insert 1']);
    expect(brief(read(subs, keyed, { position: before }))).toEqual(['snapshot 0', 'insert 1']);
    expect(brief(read(subs, keyed, { position: before }, ['insert']))).toEqual(['insert 1']);
    expect(brief(read(subs, keyed, { position: before }, ALL_EVENTS))).toEqual([
      'reset',
      'snapshot 0',
      'snapshot 1',
      'ready',
    ]);
  });

  it.each(['block', 'conflate', 'drop-newest'])(
    'a silent commit brings a %s snapshot up to date',
    async (backpressure) => {
      const { source, subs, load } = await withLoad(keyed);
      const options = { ...filter, from: 'snapshot', backpressure };
      const [plain, resetting] = [
        subs.subscribe(keyed, options),
        subs.subscribe(keyed, { ...options, events: ALL_EVENTS }),
      ];
      drain(resetting);
      await source.push({ n: 0 });
      await load([{ n: 1 }]);
      await source.push({ n: 2 });
      expect(brief(drain(plain))).toEqual(['insert 0', 'snapshot 1', 'insert 2']);
      expect(brief(drain(resetting))).toEqual([
        'insert 0',
        'reset',
        'snapshot 0',
        'snapshot 1',
        'snapshot 2',
        'ready',
      ]);
    },
  );

  it('a handler starts with all that was written before the app started', async () => {
    const seen = [];
    class Handlers {
      @OnChange(numbers, { ...filter, from: 'earliest', backpressure: 'disconnect' })
      @OnChange(numbers, { ...filter, from: { timestamp: 0 }, backpressure: 'drop-newest' })
      @OnChange(numbers, { ...filter, throttle: 1 })
      handle() {
        seen.push(1);
      }
    }
    const { app, ringside, logs } = await create(
      { sources: [numbers], capacity: 2 },
      { providers: [Handlers] },
    );
    await ringside.source(numbers).push(numbered(20_000));
    await app.init();
    await ringside.settled();
    expect([seen.length, logs]).toEqual([60_000, []]);
  });
});

it('refuses a malformed, foreign or future position, and resets one from before a restart', async () => {
  const earlier = await bootSource(numbers);
  const { subs } = await bootSource(numbers, { sources: [numbers, keyed] });
  const { position } = await subs.snapshot(numbers);
  const from =
    (given, topic = numbers, events?) =>
    () =>
      drain(subs.subscribe(topic, { from: { position: given }, events }));
  for (const bad of [
    '',
    'x',
    7,
    null,
    `${position}x`,
    position.replace('p1', 'p9'),
    position.replace(/0$/, '-1'),
  ])
    expect(from(bad)).toThrow(
      expect.objectContaining({
        code: 'INVALID_POSITION',
        message: expect.stringMatching(/is not a position/),
      }),
    );
  expect(from(position, keyed)).toThrow(/is one of "numbers", not of "keyed"/);
  expect(from(position.replace(/0$/, '1'), numbers, ALL_EVENTS)).toThrow(/is in the future/);
  const old = (await earlier.subs.snapshot(numbers)).position;
  expect(from(old)).toThrow(/from before "numbers" last started/);
  expect(brief(from(old, numbers, ALL_EVENTS)())).toEqual(['reset', 'ready']);
});

it('resets one who can be, and starts from a time before the app did', async () => {
  const { source, subs } = await bootSource(numbers);
  await source.push({ n: 0 });
  const since = (events?) => brief(drain(subs.subscribe(numbers, { from: { timestamp: 0 }, events })));
  expect([since(), since(ALL_EVENTS)]).toEqual([['insert 0'], ['reset', 'snapshot 0', 'ready']]);
  expect(() => since(['reset', 'insert'])).toThrow(/lists "reset" without "snapshot"/);
});

it('reports the changes of an append-only topic that a new snapshot no longer has', async () => {
  const { source, subs, load } = await withLoad(numbers, { capacity: 4 });
  const channel = subs.subscribe(numbers, {
    from: 'snapshot',
    events: ['insert', 'snapshot', 'reset', 'lagged'],
  });
  drain(channel);
  await load([{ n: 0 }]);
  await source.push(numbered(3, 1));
  await load(numbered(3, 4));
  expect(drain(channel).map((event) => event.missed ?? event.row?.n)).toEqual([2, undefined, 3, 4, 5, 6]);
});

it('ends on the right rows when it resumes, conflating, from any conflated change', async () => {
  const writes = fc.array(fc.tuple(fc.nat(3), fc.nat(2)), { maxLength: 14, size: 'max' });
  const { source, subs } = await bootSource(accounts);
  const property = fc.asyncProperty(writes, fc.nat(3), fc.boolean(), async (plan, reads, byChange) => {
    const held = new Map((await subs.snapshot(accounts)).rows.map((row) => [row.id, row]));
    const apply = ({ type, row }) => (type === 'delete' ? held.delete(row.id) : held.set(row.id, row));
    const first = subs.subscribe(accounts, { backpressure: 'conflate' });
    for (const [id, total] of plan)
      await (total ? source.push({ id, tenant: 0, total }) : source.delete({ id }));
    const read = range(reads).flatMap(() => first.poll() ?? []);
    const position = (byChange && read.at(-1)?.position) || first.position;
    const second = subs.subscribe(accounts, { backpressure: 'conflate', from: { position } });
    [...read, ...drain(second)].forEach(apply);
    for (const channel of [first, second]) channel.cancel();
    expect(held).toEqual(new Map((await subs.snapshot(accounts)).rows.map((row) => [row.id, row])));
  });
  await fc.assert(property, { seed: 7, numRuns: 1500 });
});

describe('a large snapshot', () => {
  async function filled(count) {
    const made = await bootSource(accounts, { capacity: 100 });
    const id = Int32Array.from(range(count));
    await made.source.pushColumns({ id, tenant: id.map((n) => n % 1000), total: new Int32Array(count) });
    return made;
  }

  it('of a million rows comes in pieces, at the subscriber’s pace, between turns of the event loop', async () => {
    const { subs, ringside } = await filled(1_000_000);
    const channel = subs.subscribe(accounts, { from: 'snapshot', batch: true });
    const { length } = await channel.recv();
    expect([length, channel.metrics().lag]).toEqual([16_384, 1_000_000 - 16_384]);
    let [sum, turn, rows] = [0, 0, 0];
    const turnsSeen = new Set();
    subs.onChange(accounts, ({ row }) => void ((sum += row.id), rows++, turnsSeen.add(turn)), {
      from: 'snapshot',
    });
    for (; rows < 1_000_000; turn++) await nextTurn();
    await ringside.settled();
    expect([sum, turnsSeen.size > 5]).toEqual([(999_999 * 1_000_000) / 2, true]);
  });

  it('is searched between turns too, by a filter that finds little', async () => {
    const { subs } = await filled(300_000);
    let turn = 0;
    const turnsSeen = new Set();
    const found = collect(subs, accounts, {
      from: 'snapshot',
      where: ({ id }) => (turnsSeen.add(turn), id === 299_999),
    });
    for (; found.length === 0; turn++) await nextTurn();
    expect(turnsSeen.size).toBeGreaterThan(1);
  });

  it('is not searched when the app closes, and can be read afterwards', async () => {
    const { subs, app } = await filled(50_000);
    let calls = 0;
    const channel = subs.subscribe(accounts, {
      from: 'snapshot',
      where: ({ id }) => (calls++, id === 49_999),
      onError() {},
    });
    await app.close();
    expect([calls, (await channel.recv()).row.id, await channel.recv()]).toEqual([0, 49_999, undefined]);
  });

  it('is filtered once for a thousand who arrive together with one filter', async () => {
    const { subs, ringside } = await filled(20_000);
    let calls = 0;
    const where = ({ tenant }) => (calls++, tenant === 7);
    const all = range(1000).map(() => collect(subs, accounts, { from: 'snapshot', where }));
    await ringside.settled();
    expect([calls, new Set(all.map(({ length }) => length))]).toEqual([20_000, new Set([20])]);
  });

  it('gives each of a thousand tenants its own rows, while writes go on', async () => {
    const { subs, source, ringside } = await filled(50_000);
    const all = [];
    for (const tenant of range(1000)) {
      all.push(collect(subs, accounts, { from: 'snapshot', where: { tenant } }));
      await source.push({ id: (tenant * 7) % 1000, tenant: (tenant * 7) % 1000, total: 1 });
    }
    await ringside.settled();
    for (const [tenant, changes] of all.entries()) {
      const held = new Map(changes.map(({ row }) => [row.id, row.total]));
      expect(held).toEqual(new Map(range(50).map((n) => [tenant + n * 1000, n === 0 ? 1 : 0])));
    }
  });

  it.each(['drop-oldest', 'drop-newest', 'disconnect'])(
    'ends on the right rows when %s is overrun in it',
    async (backpressure) => {
      const { subs, source } = await filled(3000);
      const channel = subs.subscribe(accounts, { from: 'snapshot', backpressure, events: ALL_EVENTS });
      const [held, types] = [new Map(), []];
      for (let step = 0, event; (event = channel.poll()); step++) {
        if (!event.row) types.push(event.type);
        else if (event.type === 'delete') held.delete(event.row.id);
        else held.set(event.row.id, event.row);
        if (step > 3500) continue;
        await source.push(range(5).map((n) => ({ id: (step * 13 + n) % 4000, tenant: 0, total: step })));
        await source.delete({ id: (step * 17) % 4000 });
      }
      expect(types).toEqual(['reset', 'ready']);
      expect(held).toEqual(new Map((await subs.snapshot(accounts)).rows.map((row) => [row.id, row])));
    },
  );
});
