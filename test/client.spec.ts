import { describe, expect, it, jest } from '@jest/globals';
import { tableFromIPC } from 'apache-arrow';
import fc from 'fast-check';
import { defineSource, defineView, RingsideError } from 'nestjs-ringside';
import { connect } from 'nestjs-ringside/client';
import { numbered, range, until } from './app.js';
import { afterTest, clientOf, item, items, PLATFORMS, serve, ticks, watch } from './client-rig.js';

const ids = (live) => live.rows.map(({ id }) => id);
const ns = (live) => live.rows.map(({ n }) => n);
const allLive = (...lives) => until(() => lives.every(({ state }) => state === 'live'));

/** Jest's realm has its own Uint8Array and Object, so values are compared as text that keeps their types apart. */
const textOf = (rows) =>
  JSON.stringify(rows, (_, value) => {
    if (ArrayBuffer.isView(value)) return `bytes ${value.join()}`;
    if (Object.is(value, -0)) return 'number -0';
    return typeof value === 'bigint' || typeof value === 'number' ? `${typeof value} ${value}` : value;
  });

const mixed = defineSource('mixed', {
  columns: {
    id: 'int',
    text: 'text?',
    exact: 'numeric?',
    float: 'double?',
    big: 'bigint?',
    bytes: 'bytes?',
    flag: 'boolean?',
  },
  key: ['id'],
});
const orNull = (...values) => fc.constantFrom(null, ...values);
const mixedRow = fc.record({
  id: fc.nat(40),
  text: orNull('', 'a', 'B', 'ab', 'é', '\uffff', '😀'),
  exact: orNull('0', '-0.5', '-10', '9', '10', '1.5', '1.50', '9007199254740993', '9007199254740992.9'),
  float: orNull(0, -1.5, 2, 10, NaN, Infinity, -Infinity),
  big: orNull(-1n, 9n, 10n, 2n ** 62n, 2n ** 62n + 1n),
  bytes: orNull(...[[], [0], [9], [10], [9, 0], [255]].map((bytes) => Uint8Array.from(bytes))),
  flag: orNull(true, false),
});
const ORDERS = [
  ['text, id', ['text', 'id']],
  ['exact DESC, id', { exact: 'desc', id: 'asc' }],
  ['float, big DESC, id', ['float', { big: 'desc' }, 'id']],
  ['flag DESC, bytes, id DESC', [{ flag: 'desc', bytes: 'asc' }, { id: 'desc' }]],
];

describe.each(PLATFORMS)('a client on %s', (platform) => {
  it('holds the rows of a snapshot, in order, under random writes', async () => {
    const views = [
      ...ORDERS.map(([sql]) => `SELECT * FROM mixed ORDER BY ${sql}`),
      'SELECT * FROM mixed ORDER BY float DESC NULLS LAST, text NULLS FIRST, id',
      'SELECT id, flag FROM mixed ORDER BY exact, text DESC, id',
      'SELECT text FROM mixed ORDER BY big DESC, id LIMIT 7',
    ].map((sql, n) => defineView(`view${n}`, { sql }));
    const server = await serve(platform, { sources: [mixed], views });
    const source = server.ringside.source(mixed);
    const client = clientOf(platform, server);
    const cases = [
      ...views.flatMap((view) => [undefined, 3].map((limit) => [client.live(view, { limit }), view, limit])),
      ...ORDERS.map(([, orderBy], n) => [client.live(mixed, { orderBy }), views[n]]),
      [client.live(views[1], { orderBy: ORDERS[0][1], limit: 5 }), views[0], 5],
    ];
    const step = fc.oneof(
      fc.array(mixedRow, { minLength: 1, maxLength: 3 }),
      fc.array(mixedRow, { minLength: 20, maxLength: 40 }),
      fc.array(fc.record({ id: fc.nat(40) }), { minLength: 1, maxLength: 20 }),
    );
    const seed = Date.now();
    for (const steps of fc.sample(fc.array(step, { minLength: 1, maxLength: 3 }), { seed, numRuns: 25 })) {
      for (const rows of steps) await ('text' in rows[0] ? source.push(rows) : source.delete(rows));
      await server.ringside.settled();
      for (const [live, view, limit] of cases) {
        const expected = textOf((await server.subs.snapshot(view)).rows.slice(0, limit));
        await until(() => textOf(live.rows) === expected).catch(() =>
          expect([seed, view.sql, live.error, textOf(live.rows)]).toEqual([
            seed,
            view.sql,
            undefined,
            expected,
          ]),
        );
      }
    }
  });

  it('never shows half a commit or half a snapshot', async () => {
    const server = await serve(platform);
    const everyRow = (n) => range(20_000).map((id) => item(id, n));
    await server.push(items, everyRow(0));
    const live = clientOf(platform, server).live(items);
    const seen = watch(live);
    await allLive(live);
    for (const n of [1, 2, 3]) await server.push(items, everyRow(n));
    await until(() => live.rows[0].n === 3);
    for (const { rows } of seen) expect([rows.length, new Set(ns({ rows })).size]).toEqual([20_000, 1]);
  });

  it('gets every value exact, and can filter by each', async () => {
    const columns = {
      id: 'int',
      big: 'bigint',
      exact: 'numeric',
      float: 'double',
      bytes: 'bytes',
      at: 'timestamp',
      text: 'text',
      doc: 'json?',
      ['__proto__']: 'json?',
    };
    const values = defineSource('values', { columns, key: ['id'] });
    const server = await serve(platform, { sources: [values] });
    const rows = [NaN, Infinity, -Infinity, -0].map((float, id) => ({
      id,
      big: 2n ** 63n - 1n - BigInt(id),
      exact: `12345678901234567890.00000000000000000${id}`,
      float,
      bytes: Uint8Array.of(0, 10, 255, id),
      at: 1_700_000_000_000 + id * 1000 + (id ? 0.125 : 0),
      text: `NaN\n"😀${id}`,
      doc: id ? 'NaN' : null,
      ['__proto__']: { polluted: id },
    }));
    await server.push(values, rows);
    const client = clientOf(platform, server);
    const live = client.live(values, { orderBy: 'id' });
    const { big, exact, bytes, text, at } = rows[0];
    const filtered = [
      { big },
      { exact },
      { bytes },
      { text },
      { at: new Date(at) },
      { float: { in: [NaN] } },
    ].map((where) => client.live(values, { where }));
    await until(() => [live, ...filtered].every(({ state }) => state !== 'connecting'));
    expect(textOf(live.rows)).toBe(textOf(rows));
    expect(live.rows[0].polluted).toBeUndefined();
    expect(filtered.map((one) => one.error ?? ids(one))).toEqual(filtered.map(() => [0]));
  });

  it('streams each change, and resumes a new stream from the position of an old one', async () => {
    const server = await serve(platform);
    await server.push(items, item(1));
    const client = clientOf(platform, server);
    const messages = [];
    const stream = client.stream(items, (message) => messages.push(message));
    await allLive(stream);
    const key = expect.any(String);
    expect(messages).toEqual([
      { type: 'reset' },
      { type: 'changes', changes: [{ type: 'snapshot', key, row: item(1) }], more: expect.any(Boolean) },
      { type: 'ready' },
    ]);
    stream.close();
    await server.push(items, [item(1, 5), item(2)]);
    await server.ringside.source(items).delete({ id: 1 });
    const changes = [];
    client.stream('items', (message) => changes.push(...(message.changes ?? [message])), {
      position: stream.position,
    });
    await until(() => changes.length >= 3);
    expect(changes).toEqual([
      { type: 'update', key, row: item(1, 5) },
      { type: 'insert', key, row: item(2) },
      { type: 'delete', key, row: item(1, 5) },
    ]);
    expect([stream.state, messages.length]).toEqual(['closed', 3]);
  });

  it('streams Arrow', async () => {
    const server = await serve(platform);
    await server.push(items, item(1, 10));
    const rows = [];
    const stream = clientOf(platform, server).stream(
      items,
      ({ arrow }) =>
        arrow &&
        rows.push(
          ...tableFromIPC(arrow)
            .toArray()
            .map((row) => row.toArray()),
        ),
      { format: 'arrow' },
    );
    await allLive(stream);
    await server.push(items, item(1, 11));
    await until(() => rows.length === 2);
    expect(rows).toEqual([
      [1, 'a', 10, 'snapshot', expect.any(String)],
      [1, 'a', 11, 'update', rows[0][4]],
    ]);
  });

  it('fails one subscription for its own mistake, and leaves the others live', async () => {
    const docs = defineSource('docs', { columns: { doc: 'json' } });
    const server = await serve(platform, { sources: [items, docs] });
    const client = clientOf(platform, server);
    const failing = [
      client.live('missing'),
      client.live(items, { where: { missing: 1 } }),
      client.live(items, { orderBy: 'missing' }),
      client.live(docs, { orderBy: 'doc' }),
      client.live(items, { where: { tenant: 'é'.repeat(33_000) } }),
    ];
    const good = client.live(items);
    await until(() => failing.every(({ state }) => state === 'error'));
    expect(failing.map(({ error }) => error.code)).toEqual([
      'UNKNOWN_TOPIC',
      'INVALID_FILTER',
      'UNKNOWN_COLUMN',
      'INVALID_OPTION',
      'LIMIT_EXCEEDED',
    ]);
    expect(failing[0].error).toBeInstanceOf(RingsideError);
    const error = await new Promise((onError) => client.stream('nothing', () => {}, { onError }));
    expect(error).toMatchObject({ code: 'UNKNOWN_TOPIC' });
    await server.push(items, item(1));
    await until(() => good.rows.length === 1 && server.registry.size === 1);
  });
});

describe('live rows', () => {
  it('keep their identity, and listeners hear only of what they can see', async () => {
    const server = await serve('ws');
    await server.push(items, [item(1), item(2), item(3)]);
    const client = clientOf('ws', server);
    const [top, all] = [client.live(items, { orderBy: 'id', limit: 2 }), client.live(items)];
    await allLive(top, all);
    const { getSnapshot, subscribe } = top;
    const before = getSnapshot();
    const listener = jest.fn();
    subscribe(listener);
    subscribe(listener)();

    await server.push(items, item(3, 1));
    await until(() => all.rows[2].n === 1);
    expect(getSnapshot()).toBe(before);

    await server.push(items, item(2, 1));
    await until(() => top.rows[1].n === 1);
    expect(top.rows[0]).toBe(before.rows[0]);
    expect(before.rows).toEqual([item(1), item(2)]);
    expect(listener).toHaveBeenCalledTimes(1);

    await server.ringside.source(items).delete({ id: 1 });
    await until(() => ids(top).join() === '2,3' && ids(all).join() === '2,3');
  });

  it('of an append-only topic are the latest or the best, within a bound', async () => {
    const server = await serve('ws');
    await server.push(ticks, numbered(10));
    const client = clientOf('ws', server);
    const lives = [
      { limit: 3 },
      { limit: 3, orderBy: 'n' },
      {},
      { orderBy: { n: 'desc' } },
      { limit: 0 },
    ].map((options) => client.live(ticks, options));
    await allLive(...lives);
    expect(lives.map(ns)).toEqual([[7, 8, 9], [0, 1, 2], range(10), range(10).reverse(), []]);
    await server.push(ticks, numbered(25_000, 10));
    await server.push(ticks, { n: -1 });
    await until(() => lives.slice(0, 4).every((live) => ns(live).includes(-1)));
    const latest = range(9999, 15_011);
    expect(lives.map(ns)).toEqual([
      [25_008, 25_009, -1],
      [-1, 0, 1],
      [...latest, -1],
      [...latest.toReversed(), -1],
      [],
    ]);
  });

  it('count what an append-only topic left out for a client that was behind', async () => {
    const pages = defineSource('pages', { columns: { text: 'text' } });
    const server = await serve('ws', {
      sources: [pages],
      capacity: 200,
      gateway: { maxBufferedBytes: 2 ** 16 },
    });
    const live = clientOf('ws', server).live(pages);
    await allLive(live);
    const source = server.ringside.source(pages);
    const text = 'x'.repeat(10_000);
    await Promise.all(range(40).map(() => source.push(range(100).map(() => ({ text })))));
    await until(() => live.rows.length + live.missed >= 4000);
    expect(live.rows.length + live.missed).toBe(4000);
    expect(live.missed).toBeGreaterThan(0);
  });

  it('go on reaching other listeners when one throws', async () => {
    const logged = jest.spyOn(console, 'error').mockImplementation(() => {});
    afterTest(() => logged.mockRestore());
    const server = await serve('ws');
    const client = clientOf('ws', server);
    const fail = () => {
      throw new Error('A bug in the page');
    };
    const [stream, live] = [client.stream(items, fail), client.live(items)];
    live.subscribe(fail);
    const seen = watch(live);
    await allLive(live, stream);
    await server.push(items, item(1));
    await until(() => seen.at(-1).rows.length === 1);
    expect([stream.state, client.state]).toEqual(['live', 'open']);
    expect(logged.mock.calls[0][1].message).toBe('A bug in the page');
  });
});

describe('a client', () => {
  it('refuses a mistake at the call, by name', async () => {
    const client = clientOf('ws', await serve('ws'));
    const live = (options) => () => client.live(items, options);
    expect(live({ where: { tenant: undefined } })).toThrow('where.tenant is undefined');
    expect(live({ where: { id: { in: [1, undefined] } } })).toThrow('where.id.in[1] is undefined');
    expect(live({ where: { id: { in: new Set([1]) } } })).toThrow('where.id.in is a Set');
    expect(live({ where: { id: new Date(NaN) } })).toThrow('invalid Date');
    for (const where of ['id = 1', () => true, null, new Map()])
      expect(live({ where })).toThrow('is an object');
    expect(live({ orderBy: { id: 'down' } })).toThrow('`orderBy` is');
    expect(live({ limit: -1 })).toThrow('`limit` must');
    expect(live({ limt: 1 })).toThrow('no option "limt"');
    expect(() => client.live(undefined)).toThrow('A topic is');
    expect(() => client.stream(items, {})).toThrow('a listener');
    expect(() => client.stream(items, () => {}, { format: 'csv' })).toThrow('`format` is');
    for (const url of ['/live', 'ftp://127.0.0.1', undefined])
      expect(() => connect(url)).toThrow('connect() takes');
    expect(() => connect('ws://127.0.0.1', { token: 1 })).toThrow('no option "token"');
    expect(() => connect('ws://127.0.0.1', { backoff: { min: '1s' } })).toThrow('milliseconds');
    client.close();
    expect(live({})).toThrow('is closed');
  });

  it("stays within the server's limits on subscriptions and on their rate", async () => {
    const server = await serve('ws');
    const client = clientOf('ws', server);
    const lives = range(257).map(() => client.live(items));
    expect(lives.pop().error.code).toBe('LIMIT_EXCEEDED');
    await allLive(...lives);
    for (const live of lives) live.close();
    const again = range(256).map(() => client.live(items));
    await allLive(...again);
    for (const live of again) live.close();
    const paced = range(60).map(() => client.live(items));
    const seen = paced.map(watch);
    await allLive(...paced);
    expect(seen.flat().map(({ state }) => state)).toEqual(paced.map(() => 'live'));
    expect(server.registry.size).toBe(60);
  });
});
