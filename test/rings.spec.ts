import { describe, expect, it } from '@jest/globals';
import fc from 'fast-check';
import { defineSource, SubscriptionDispatcher } from 'nestjs-ringside';
import {
  boot,
  bootSource,
  collect,
  create,
  drain,
  finished,
  ns,
  numbered,
  range,
  script,
  until,
} from './app.js';
import { COLUMNS, isIntact, rowOf } from './workers/rows.js';

// A source's rings are sized from its capacity and maxBytes, so small settings give tiny rings. Their counters start
// 1,024 short of wrapping, so each run here that writes more than that crosses the wrap.

const stream = defineSource('stream', { columns: COLUMNS });
const table = defineSource('table', { columns: COLUMNS, key: ['n'] });
const numbers = defineSource('numbers', { columns: { n: 'int' } });
const others = defineSource('others', { columns: { n: 'int' } });
const reports = defineSource('reports', {
  columns: { reader: 'int', first: 'int', count: 'int', faults: 'int' },
});

describe('from workers to the app', () => {
  it('keeps order, loses nothing and tears no row, over many laps of tiny rings', async () => {
    const step = fc.tuple(
      fc.constantFrom('try', 'try', 'each', 'unawaited', 'array', 'columns', 'transaction'),
      fc.integer({ min: 1, max: 90 }),
    );
    const run = fc.record({
      topic: fc.constantFrom(stream, table),
      capacity: fc.constantFrom(1, 4, 16, 64, 65_536),
      maxBytes: fc.constantFrom(256, 4096, 2 ** 26),
      waitStrategy: fc.constantFrom('adaptive', 'park'),
      dispatcher: fc.record({ batchBySource: fc.boolean(), maxBatchPerSource: fc.constantFrom(1, 3, 256) }),
      plans: fc.array(fc.array(step, { minLength: 3, maxLength: 8 }), { minLength: 1, maxLength: 3 }),
    });
    await fc.assert(
      fc.asyncProperty(run, async ({ topic, plans, ...settings }) => {
        const sizes = plans.map((steps) => steps.reduce((sum, [, count]) => sum + count, 0));
        const laps = sizes.map((size) => Math.ceil(3000 / size));
        const connectors = plans.map((steps, id) =>
          script(topic, 'plan', { steps, first: id * 1e6, laps: laps[id] }),
        );
        let events;
        const { app, ringside, logs } = await bootSource(topic, { ...settings, connectors }, ({ subs }) => {
          events = collect(subs, topic);
        });
        await finished(ringside);
        expect(logs).toEqual([]);
        expect(events.filter(({ row, sequence }, at) => !isIntact(row) || sequence !== at + 1)).toEqual([]);
        for (const id of plans.keys()) {
          const own = ns(events).filter((n) => Math.floor(n / 1e6) === id);
          expect(own).toEqual(range(sizes[id] * laps[id], id * 1e6));
        }
        expect(ringside.metrics().dispatcher).toMatchObject({
          dispatched: events.length,
          dropped: 0,
          unresolved: 0,
        });
        await app.close();
      }),
      { seed: 3, numRuns: 25, endOnFailure: true },
    );
  }, 180_000);

  it('delivers everything on two rings that hold more than a cycle drains, and starves neither', async () => {
    const written = [0, 1].map(() => new Int32Array(new SharedArrayBuffer(4)));
    const { app, subs } = await create({
      sources: [numbers, others],
      dispatcher: { maxDrainPerCycle: 2, batchBySource: false },
      connectors: [numbers, others].map((source, id) => script(source, 'spin', { written: written[id] })),
    });
    const next = [0, 0];
    [numbers, others].forEach((source, id) =>
      subs.onChange(source, ({ row }) => void (row.n === next[id] && next[id]++)),
    );
    await app.init();
    await until(() => Math.min(...next) > 50_000);
    await app.close();
    expect(next).toEqual(written.map(([count]) => count));
  });

  it('leaves a kept batch and its Arrow view as they were while the ring laps', async () => {
    const kept = [];
    const connectors = [script(numbers, 'columns', { count: 4000, size: 4 })];
    const { ringside } = await bootSource(numbers, { capacity: 16, connectors }, ({ subs }) => {
      subs.onChange(numbers, (batch) => void kept.push([batch, batch.column('n'), batch.toArrow()]), {
        batch: true,
      });
    });
    await finished(ringside);
    expect(kept.flatMap(([batch]) => batch.rows())).toEqual(numbered(4000));
    expect(kept.flatMap(([, column]) => [...column])).toEqual(range(4000));
    expect(kept.flatMap(([, , arrow]) => [...arrow.getChild('n')])).toEqual(range(4000));
  });

  it('delivers whole a row larger than the ring, even if the thread exits right after tryPush', async () => {
    const texts = defineSource('texts', { columns: { text: 'text' } });
    const connectors = [script(texts, 'largeThenExit', { size: 2_000_000 })];
    const { ringside, subs } = await bootSource(texts, { connectors });
    await finished(ringside);
    const { rows } = await subs.snapshot(texts);
    expect(rows.map(({ text }) => text === 'é☃'.repeat(2_000_000))).toEqual([true]);
  });

  it('shows nothing of a commit whose worker dies in the middle of it', async () => {
    let events;
    const connectors = [script(numbers, 'diesMidCommit')];
    const { ringside, app } = await bootSource(numbers, { capacity: 8, connectors }, ({ subs }) => {
      events = collect(subs, numbers);
    });
    await finished(ringside);
    expect(ns(events)).toEqual([1, 2]);
    expect(app.get(SubscriptionDispatcher).metrics().dropped).toBeGreaterThan(0);
  });

  it('lets one source of a worker flow while its other is full', async () => {
    const connectors = [script([numbers, others], 'twoSources', { count: 500 })];
    const { app, subs, ringside } = await create({ sources: [numbers, others], capacity: 8, connectors });
    const stalled = subs.subscribe(numbers);
    const flowing = collect(subs, others);
    await app.init();
    await until(() => flowing.length === 500);
    expect(stalled.metrics().lag).toBe(8);
    const late = [];
    while (late.length < 500) late.push(await stalled.recv());
    expect(ns(late)).toEqual(range(500));
    await finished(ringside);
  });

  it('never shows half of a transaction across two sources', async () => {
    const connectors = [script([numbers, others], 'transfers', { count: 200 })];
    const { app, subs, ringside } = await create({ sources: [numbers, others], capacity: 8, connectors });
    const gaps = new Set();
    subs.onChange(numbers, () => {
      const [debits, credits] = ringside.metrics().topics;
      gaps.add(debits.sequence - credits.sequence).add(debits.sequence % 20);
    });
    await app.init();
    await finished(ringside);
    expect([...gaps]).toEqual([0]);
    expect(ringside.metrics().topics[1].sequence).toBe(4000);
  });

  it('lends rows straight from the ring with unsafeZeroCopy, for the length of the call', async () => {
    const [seen, buffers, batches] = [[], new Set(), []];
    const connectors = [script(numbers, 'columns', { count: 4000, size: 4 })];
    const { ringside } = await bootSource(numbers, { capacity: 16, connectors }, ({ subs }) => {
      const read = (batch) => {
        seen.push(...batch.column('n'));
        buffers.add(batch.column('n').buffer[Symbol.toStringTag]);
        batches.push(batch);
      };
      subs.onChange(numbers, read, { batch: true, unsafeZeroCopy: true });
    });
    await finished(ringside);
    expect(seen).toEqual(range(4000));
    expect([...buffers]).toEqual(['SharedArrayBuffer']);
    expect(() => batches[0].rows()).toThrow(expect.objectContaining({ code: 'BATCH_EXPIRED' }));
  });

  it('copies lent rows for a subscriber that one callback pauses', async () => {
    const seen = [];
    let second;
    const connectors = [script(numbers, 'columns', { count: 12, size: 4 })];
    const { ringside } = await bootSource(numbers, { capacity: 16, connectors }, ({ subs }) => {
      const options = { batch: true, unsafeZeroCopy: true };
      subs.onChange(numbers, (batch) => void (batch.column('n')[0] === 0 && second.pause()), options);
      second = subs.onChange(numbers, (batch) => void seen.push(...batch.column('n')), options);
    });
    await finished(ringside);
    second.resume();
    await ringside.settled();
    expect(seen).toEqual(range(12));
  });

  it.each(['adaptive', 'spin', 'park'])('reports what it drained, waiting by %s', async (waitStrategy) => {
    const connectors = [script(numbers, 'count', { count: 5000 })];
    const { app, ringside } = await bootSource(numbers, { waitStrategy, connectors });
    await finished(ringside);
    const { latency, cycles, idleCycles, ...counts } = app.get(SubscriptionDispatcher).metrics();
    expect(counts).toEqual({ drained: 5000, dispatched: 5000, dropped: 0, unresolved: 0 });
    expect(cycles).toBeGreaterThan(idleCycles);
    expect(idleCycles).toBeGreaterThan(0);
    const ranks = [1, latency.p50, latency.p90, latency.p99, latency.p999, latency.max];
    expect(ranks).toEqual(ranks.toSorted((a, b) => a - b));
  });
});

describe('from the app to workers', () => {
  const reader = (id, data) => script(reports, 'reads', { topic: 'stream', reader: id, ...data });

  it('gives each of several readers an unbroken run of whole rows, as they join and leave under load', async () => {
    const run = fc.record({
      capacity: fc.constantFrom(4, 32, 4096),
      commit: fc.integer({ min: 1, max: 70 }),
    });
    await fc.assert(
      fc.asyncProperty(run, async ({ capacity, commit }) => {
        const connectors = [
          reader(0, { visits: 1, length: 4000 }),
          ...[1, 2].map((id) => reader(id, { visits: 40, length: id * 30 })),
        ];
        const topics = { stream: { capacity, maxBytes: capacity * 256 } };
        const { app, subs, ringside, logs } = await create({
          sources: [stream, reports],
          topics,
          connectors,
        });
        const events = collect(subs, reports);
        await app.init();
        for (
          let n = 0;
          ringside.status().connectors.some(({ state }) => state.match(/starting|running/));
          n += commit
        ) {
          await ringside.source(stream).push(range(commit, n).map(rowOf));
        }
        await finished(ringside);
        expect(logs).toEqual([]);
        const visits = events.map(({ row }) => row).filter(({ count }) => count >= 0);
        expect(visits).toHaveLength(81);
        expect(
          visits.filter(({ reader: id, count, faults }) => faults > 0 || count !== (id * 30 || 4000)),
        ).toEqual([]);
        expect(ringside.metrics().topics[0].subscribers).toBe(0);
        await app.close();
      }),
      { seed: 4, numRuns: 6, endOnFailure: true },
    );
  }, 180_000);

  it('loses nothing of a backlog when a second reader joins, and slows the writer instead', async () => {
    const gate = new Int32Array(new SharedArrayBuffer(4));
    const connectors = [reader(0, { visits: 1, length: 300, gate }), reader(1, { visits: 3, length: 2 })];
    const { app, subs, ringside } = await create({
      sources: [stream, reports],
      topics: { stream: { capacity: 8 } },
      connectors,
    });
    const events = collect(subs, reports);
    await app.init();
    await until(() => events.length === 2);
    const source = ringside.source(stream);
    const writes = range(400).map((n) => source.push(rowOf(n)));
    await until(() => events.some(({ row }) => row.reader === 1 && row.first > 0));
    expect(ringside.metrics().topics[0].waitingWrites).toBeGreaterThan(300);
    Atomics.store(gate, 0, 1);
    await Promise.all(writes);
    await finished(ringside);
    expect(events.map(({ row }) => row)).toContainEqual({ reader: 0, first: 1, count: 300, faults: 0 });
  });

  it('shows a worker the same events as the app, up to the close', async () => {
    const prices = defineSource('prices', { columns: { id: 'text', price: 'numeric?' }, key: ['id'] });
    const seen = defineSource('seen', { columns: { event: 'json' } });
    const { app, subs, ringside } = await boot({
      sources: [prices, seen],
      connectors: [script(seen, 'mirrors', { topic: prices })],
    });
    const here = subs.subscribe(prices, { events: ['insert', 'update', 'delete', 'watermark'] });
    const there = collect(subs, seen);
    await until(() => there.length === 1);
    const source = ringside.source(prices);
    await source.push([{ id: 'a', price: '1.10' }, { id: 'b' }, { id: 'a', price: 2 }]);
    await source.advanceWatermark(5);
    await source.delete({ id: 'b' });
    const expected = JSON.parse(JSON.stringify(drain(here)));
    await app.close();
    expect(expected).toHaveLength(5);
    expect(there.slice(1).map(({ row }) => row.event)).toEqual(expected);
  });

  it('fails a worker that reads an unknown topic, with the nearest name', async () => {
    const { ringside } = await boot({
      sources: [stream, reports],
      connectors: [reader(0, { visits: 1, topic: 'strem' })],
    });
    await finished(ringside);
    expect(ringside.status().connectors[0].error.message).toMatch(
      /unknown topic "strem". Did you mean "stream"/,
    );
  });
});
