import { describe, expect, it } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import { Ctx, Payload } from '@nestjs/microservices';
import { tableFromArrays } from 'apache-arrow';
import { defineSource, OnChange, Ringside } from 'nestjs-ringside';
import { collect, drain, finished, numbered, range, until } from './app.js';
import { codeOf, counter, item, items, latch, managed, numbers, on, started, THREADS } from './components.js';
import { order, serve } from './gateways.js';

const VIEWS = `
  CREATE VIEW total AS SELECT sum(n)::int AS n FROM items;
  CREATE VIEW doubled AS SELECT n * 2 AS n FROM total;
  CREATE SINK output FROM doubled`;
const traced = (trace) => ({ metadata: { trace } });
const traces = (events) => Array.from(events, ({ metadata }) => metadata?.trace);
const now = () => Number(process.hrtime.bigint()) / 1e6;

describe.each(THREADS)('metadata written on %s', (thread) => {
  it('comes with every write call, and with no other commit', async () => {
    const calls = [
      ['push', item(1), traced('row')],
      ['push', item(2)],
      ['push', [item(3), item(4)], traced('rows')],
      ['push', item(1), traced('no change')],
      ['tryPush', item(5)],
      ['tryPush', item(6), traced('try')],
      ['pushColumns', { id: [7], n: [7] }, { wait: false, ...traced('columns') }],
      ['delete', { id: 1 }, traced('delete')],
    ];
    const { app, subs, ringside } = await managed({
      sources: [items],
      connectors: [on(thread, items, 'calls', { calls })],
    });
    const events = collect(subs, items);
    await app.init();
    await finished(ringside);
    expect(traces(events)).toEqual(['row', undefined, 'rows', 'rows', undefined, 'try', 'columns', 'delete']);
  });

  it('covers all of a transaction', async () => {
    const metadata = { trace: 'é'.repeat(4000) };
    const writes = [
      ['items', item(1)],
      ['numbers', { n: 1 }],
      ['items', item(2)],
    ];
    const connectors = [on(thread, [items, numbers], 'tagged', { writes, metadata })];
    const { subs, ringside } = await started({ sources: [items, numbers], sql: VIEWS, connectors });
    const events = collect(subs, [items, numbers, 'total'], { from: 'earliest' });
    await finished(ringside);
    expect(events.filter(({ row }) => row.n !== null).map((change) => change.metadata)).toEqual(
      Array(4).fill(metadata),
    );
    expect(ringside.status().connectors[0].offset).toBe('offset');
  });
});

describe.each([0, 1])('with %i view threads, metadata', (workers) => {
  it('follows each commit through views and sinks, however many wait', async () => {
    const { subs, ringside } = await started({
      workers,
      sources: [items],
      sql: VIEWS,
      topics: { total: { capacity: 8 } },
    });
    const heard = ['total', 'doubled', 'output'].map((topic) => collect(subs, topic));
    const expected = range(3000).map((n) => (n % 7 < 2 ? n : undefined));
    const source = ringside.source(items);
    await Promise.all(
      expected.map((trace, n) => source.push(item(n, 1), trace === undefined ? undefined : traced(trace))),
    );
    await ringside.settled();
    for (const events of heard) expect(traces(events)).toEqual(expected);
  });

  it('of a watermark is on the windows that it closes', async () => {
    const sql = `CREATE SOURCE s (at TIMESTAMP NOT NULL, WATERMARK FOR at AS at);
      CREATE VIEW v AS SELECT count(*) FROM s GROUP BY TUMBLE(at, INTERVAL '1 second') EMIT ON WINDOW CLOSE`;
    const { subs, ringside, push } = await started({ workers, sql });
    const events = collect(subs, 'v');
    await push('s', { at: 1 }, traced('row'));
    await ringside.source('s').advanceWatermark(5000, traced('watermark'));
    await ringside.settled();
    expect(traces(events)).toEqual(['watermark']);
  });

  it('reaches handlers and their context, even from before the views started', async () => {
    const heard = [];
    @Injectable()
    class Handlers {
      @OnChange('total') total(@Payload() change, @Ctx() context) {
        heard.push([change.row.n, change.metadata?.trace, context.getMetadata()?.trace]);
      }
    }
    const { app, ringside } = await managed(
      { workers, sources: [items], sql: VIEWS },
      { providers: [Handlers] },
    );
    const source = app.get(Ringside).source(items);
    for (const n of [1, 2, 3]) source.tryPush(item(n), n === 2 ? traced('early') : undefined);
    await app.init();
    await ringside.settled();
    expect(heard).toEqual([
      [1, undefined, undefined],
      [3, 'early', 'early'],
      [6, undefined, undefined],
    ]);
  });
});

describe('metadata', () => {
  it('reaches every kind of subscriber, and none can change it', async () => {
    const { subs, ringside } = await started({ sources: [numbers, items] });
    const crowd = range(70).map(() => collect(subs, numbers));
    const filtered = [{ where: { n: 1 } }, { where: 'n = 1' }].map((options) =>
      collect(subs, numbers, options),
    );
    const batches = [numbers, [numbers, items]].map((topics) => collect(subs, topics, { batch: true }));
    const channel = subs.subscribe(numbers);
    const tries = [];
    const flaky = (change) => tries.push(change) === 2 && Promise.reject(new Error('again'));
    subs.onChange(numbers, flaky, { retry: { attempts: 2, backoff: 0 } });
    const metadata = { trace: 'a', span: { ids: [1] } };
    const source = ringside.source(numbers);
    const arrow = tableFromArrays({ n: Int32Array.of(1) });
    const written = [source.push({ n: 0 }), source.pushArrow(arrow, { metadata }), source.push({ n: 2 })];
    metadata.trace = 'changed by the writer';
    await Promise.all(written);
    await ringside.settled();

    for (const events of [
      ...crowd,
      drain(channel),
      ...batches.map((all) => all.flatMap((batch) => [...batch])),
    ])
      expect(traces(events)).toEqual([undefined, 'a', undefined]);
    expect([...filtered, tries].map(traces)).toEqual([['a'], ['a'], [undefined, 'a', 'a', undefined]]);
    const change = crowd[0][1];
    for (const alter of [
      () => change.metadata.span.ids.push(2),
      () => (change.metadata.trace = 'b'),
      () => (change.metadata = {}),
    ])
      expect(alter).toThrow();
    expect(crowd[1][1].metadata).toEqual({ trace: 'a', span: { ids: [1] } });
  });

  it('reaches a worker that reads the topic', async () => {
    const runs = counter();
    const connectors = [on('a worker', 'copy', 'relays', { topic: 'numbers', runs })];
    const { subs, push } = await started({
      sql: 'CREATE SOURCE copy (n INT)',
      sources: [numbers],
      connectors,
    });
    const events = collect(subs, 'copy');
    await until(() => runs[0] === 1);
    await Promise.all([
      push(numbers, { n: 0 }),
      push(numbers, numbered(2), traced('a')),
      push(numbers, { n: 0 }, traced('b')),
      push(numbers, { n: 0 }),
    ]);
    await until(() => events.length === 5);
    expect(traces(events)).toEqual([undefined, 'a', 'a', 'b', undefined]);
  });

  it('is that of the last commit in a conflated change, is replayed, and is in no snapshot', async () => {
    const { subs, push } = await started({ sources: [items, numbers] });
    const conflated = subs.subscribe(items, { backpressure: 'conflate' });
    await push(items, [item(1), item(2)], traced('first'));
    await push(items, item(1, 5), traced('last'));
    await push(numbers, { n: 1 }, traced('appended'));
    const from = (topic, start) => traces(drain(subs.subscribe(topic, { from: start })));
    expect([traces(drain(conflated)), from(numbers, 'earliest')]).toEqual([['first', 'last'], ['appended']]);
    expect([from(items, 'snapshot'), from(numbers, 'snapshot')]).toEqual([
      [undefined, undefined],
      [undefined],
    ]);
  });

  it('counts towards maxBytes, and stays with the changes and batches that are kept', async () => {
    const { subs, ringside, push } = await started({ sources: [numbers], maxBytes: 2 ** 16, capacity: 100 });
    const { open, opened } = latch();
    const kept = [];
    subs.onChange(numbers, (batch) => (kept.push(batch), opened), { batch: true });
    const filtered = collect(subs, numbers, { where: 'n >= 0' });
    const large = (n) => ({ metadata: { trace: n, padding: 'x'.repeat(4000) } });
    let n = 0;
    while (ringside.source(numbers).tryPush({ n }, large(n))) n++;
    expect(n).toBeLessThan(10);
    open();
    for (; n < 2000; n++) await push(numbers, { n }, large(n));
    await ringside.settled();
    expect([kept.flatMap(traces), traces(filtered)]).toEqual([range(2000), range(2000)]);
  });

  it('is refused, with its rows, unless it is a small JSON object', async () => {
    const { push, rows, ringside } = await started({ sources: [numbers] });
    const cyclic: Record<string, unknown> = {};
    cyclic.self = cyclic;
    for (const metadata of [
      'id',
      null,
      [],
      new Map(),
      { id: 1n },
      cyclic,
      { toJSON: () => 1 },
      { id: 'x'.repeat(4096) },
    ]) {
      await expect(push(numbers, { n: 1 }, { metadata })).rejects.toMatchObject({
        code: 'INVALID_OPTION',
        details: { option: 'metadata' },
      });
      expect(() => ringside.source(numbers).tryPush({ n: 1 }, { metadata })).toThrow('option "metadata"');
    }
    expect(await rows(numbers)).toEqual([]);
  });

  it('is in no JSON, spread or event data of a change, and neither is a profile', async () => {
    const { subs, push, ringside } = await started({ sources: [numbers], profile: true });
    const events = collect(subs, numbers);
    await push(numbers, { n: 1 }, traced('secret'));
    await ringside.settled();
    const [change] = events;
    expect([change.metadata.trace, typeof change.profile.written]).toEqual(['secret', 'number']);
    expect(JSON.stringify([change, { ...change }, change.data])).not.toMatch(/secret|metadata|profile/);
  });
});

it('sends neither metadata nor profiles to a gateway’s clients', async () => {
  const { orders, dial } = await serve('ws', { root: { profile: true } });
  const client = await dial();
  const received = client.subscribe('orders');
  await until(() => received.position);
  await orders.push(order(1), traced('secret'));
  await until(() => received.changes.length === 1);
  expect(client.text).toContain('"tenant"');
  expect(client.text).not.toMatch(/secret|metadata|profile|written/);
});

describe('a profile', () => {
  it.each([
    [THREADS[0], 0],
    [THREADS[1], 1],
  ])('has the stages in order, from a write on %s', async (thread, workers) => {
    const before = now();
    const connectors = [
      on(thread, items, 'calls', {
        calls: [
          ['tryPush', item(1)],
          ['push', item(2), traced('both')],
        ],
      }),
    ];
    const { subs, ringside } = await started({
      workers,
      sources: [items],
      sql: VIEWS,
      connectors,
      topics: { items: { profile: true } },
    });
    const heard = [items, 'output'].map((topic) => collect(subs, topic, { from: 'earliest' }));
    await finished(ringside);
    const stages = [
      ['written', 'committed', 'delivered'],
      ['written', 'committed', 'viewStarted', 'viewFinished', 'viewCommitted', 'delivered'],
    ];
    heard.forEach((events, n) => {
      for (const { profile } of events.slice(-2)) {
        const times = [before, ...Object.values<number>(profile), now()];
        expect([Object.keys(profile), times]).toEqual([stages[n], times.toSorted((a, b) => a - b)]);
      }
    });
    const [written, derived] = heard.map((events) => events.at(-1));
    expect([derived.profile.written, derived.metadata]).toEqual([written.profile.written, { trace: 'both' }]);
  });

  it('is taken of one commit in n, and is each subscriber’s own', async () => {
    const { subs, ringside, push } = await started({
      sql: 'CREATE SOURCE s (n INT) WITH (profile = 3)',
      sources: [numbers],
    });
    const [one, other, batches, plain] = [
      collect(subs, 's'),
      collect(subs, 's'),
      collect(subs, 's', { batch: true }),
      collect(subs, numbers),
    ];
    for (const row of numbered(8)) await (row.n % 2 ? push('s', row) : ringside.source('s').tryPush(row));
    await push(numbers, { n: 1 });
    await ringside.settled();
    expect([one.filter(({ profile }) => profile).map(({ row }) => row.n), plain[0].profile]).toEqual([
      [0, 3, 6],
      undefined,
    ]);
    one[0].profile.written = 0;
    expect(other[0].profile.written).toBeGreaterThan(0);
    const taken = now();
    expect([...batches[0]][0].profile.delivered).toBeLessThan(taken);
  });

  it('is a setting of sources alone', async () => {
    const { ringside, sources } = await started({ sources: [items] });
    const codes = [
      started({ sources: [items], sql: VIEWS, topics: { total: { profile: true } } }),
      ringside.execute('CREATE VIEW v WITH (profile = true) AS SELECT * FROM items'),
      sources.add(defineSource('s', { columns: { n: 'int' } }), { profile: 0.5 }),
    ];
    expect(await Promise.all(codes.map(codeOf))).toEqual(Array(3).fill('INVALID_OPTION'));
  });
});
