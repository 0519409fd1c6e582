import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, it } from '@jest/globals';
import { Injectable, Scope, UnauthorizedException, UseGuards } from '@nestjs/common';
import { WsAdapter } from '@nestjs/platform-ws';
import { MessageBody, SubscribeMessage, WebSocketGateway, WebSocketServer } from '@nestjs/websockets';
import { tableFromIPC } from 'apache-arrow';
import { defineSource, SubscriptionService } from 'nestjs-ringside';
import { RingsideGateway } from 'nestjs-ringside/gateway';
import { io } from 'socket.io-client';
import { create, range, until } from './app.js';
import { byId, gatewayOf, lines, order, orders, PLATFORMS, serve } from './gateways.js';

const values = defineSource('values', {
  columns: Object.fromEntries([
    ['id', 'bigint'],
    ['price', 'numeric(12,2)?'],
    ['blob', 'bytes?'],
    ['ratio', 'double?'],
    ['at', 'timestamp?'],
    ['doc', 'json?'],
    ['on', 'boolean?'],
    ['__proto__', 'text?'],
    ['a "b"', 'text?'],
  ]),
  key: ['id'],
});

describe.each(PLATFORMS)('a gateway on %s', (platform) => {
  it('sends a snapshot and then each change, to many subscriptions on one connection', async () => {
    const served = await serve(platform);
    await served.orders.push([order(1), order(2)]);
    const client = await served.dial();
    const [table, stream] = [client.subscribe('orders'), client.subscribe('lines')];
    await Promise.all([table.ready(), stream.ready()]);
    expect(table.messages[0]).toEqual({
      id: 1,
      type: 'subscribed',
      v: 1,
      topic: 'orders',
      keyed: true,
      columns: [
        { name: 'id', type: 'int', nullable: false },
        { name: 'tenant', type: 'text', nullable: false },
        { name: 'total', type: 'int', nullable: false },
        { name: 'note', type: 'text', nullable: true },
      ],
      order: [],
      resumed: false,
      heartbeat: 15_000,
    });
    expect(table.types).toEqual(['subscribed', 'reset', 'changes', 'ready']);

    await served.orders.push([order(2, 'a', 20), order(3)]);
    await served.orders.delete({ id: 1 });
    await served.lines.push({ n: 1, tenant: 'a', text: 'hi' });
    await until(() => table.changes.length === 5 && stream.size === 1);
    expect(table.changes.map(({ type, key }) => `${type} ${key}`)).toEqual([
      'snapshot 1',
      'snapshot 2',
      'update 2',
      'insert 3',
      'delete 1',
    ]);
    expect(stream.changes).toEqual([{ type: 'insert', row: { n: 1, tenant: 'a', text: 'hi' } }]);

    client.emit('ringside:unsubscribe', { id: table.id });
    await until(() => served.registry.size === 1);
    expect(served.registry.list()[0].metrics()).toMatchObject({ delivered: 1, lag: 0, dropped: 0 });
    client.ws.terminate();
    await until(() => served.registry.size === 0);
    expect(served.logs).toEqual([]);
  });

  it('keeps every value exact, in objects, arrays and Arrow', async () => {
    const served = await serve(platform, { root: { sources: [orders, lines, values] } });
    const text = 'a\n\ndata: "x" \\ \u2028 \ud800 😀';
    await served.ringside.source(values).push([
      {
        id: 9007199254740993n,
        price: '0.10',
        blob: new Uint8Array([0, 255]),
        ratio: NaN,
        at: '2024-01-01T00:00:00.000010Z',
        doc: { a: ['\n'] },
        on: false,
        ['__proto__']: 'p',
        'a "b"': text,
      },
      { id: -1n, ratio: -0 },
      { id: 0n, ratio: -Infinity },
    ]);
    const client = await served.dial();
    const [objects, arrays, arrow] = await Promise.all(
      ['objects', 'arrays', 'arrow'].map((format) => client.subscribe('values', { format }).ready()),
    );
    const first = [
      '9007199254740993',
      '0.10',
      'AP8=',
      'NaN',
      Date.UTC(2024, 0) + 0.01,
      { a: ['\n'] },
      false,
      'p',
      text,
    ];
    const sparse = (id, ratio) => [id, null, null, ratio, null, null, null, null, null];
    const rows = [first, sparse('-1', -0), sparse('0', '-Infinity')];
    expect(objects.changes.map(({ row }) => Object.entries(row))).toEqual(
      rows.map((row) => Object.keys(values.columns).map((name, n) => [name, row[n]])),
    );
    expect(arrays.changes).toEqual(rows.map((row) => ['s', row[0], ...row]));
    const table = tableFromIPC(arrow.find('changes').arrow);
    expect(table.schema.names).toEqual([...Object.keys(values.columns), '_change', '_key']);
    expect(['id', 'ratio', '_change', '_key'].map((name) => [...table.getChild(name)])).toEqual([
      [9007199254740993n, -1n, 0n],
      [NaN, -0, -Infinity],
      ['snapshot', 'snapshot', 'snapshot'],
      ['9007199254740993', '-1', '0'],
    ]);
  });

  it('resumes from a position with only what came after it, and authorizes again', async () => {
    const asked = [];
    const served = await serve(platform, {
      authorize: ({ credentials }) => (asked.push(credentials), credentials !== 'bad' && {}),
    });
    await served.orders.push(order(1));
    const { position } = await (await served.dial()).subscribe('orders', { credentials: 'one' }).ready();
    await served.orders.push(order(2));
    const client = await served.dial();
    const again = client.subscribe('orders', { position, credentials: 'two' });
    await again.first('changes');
    expect([again.messages[0].resumed, again.types, again.rows]).toEqual([
      true,
      ['subscribed', 'changes'],
      [order(2)],
    ]);
    const refused = client.subscribe('orders', { position, credentials: 'bad' });
    expect([(await refused.first('error')).code, asked]).toEqual(['UNKNOWN_TOPIC', ['one', 'two', 'bad']]);
  });

  it('gives a reset and a snapshot for a position from before a restart, too old, of another grant, or made up', async () => {
    const before = await serve(platform);
    const old = (await (await before.dial()).subscribe('orders').ready()).position;
    await before.app.close();
    const served = await serve(platform, { root: { capacity: 16 } });
    const client = await served.dial();
    const expired = (await client.subscribe('orders').ready()).position;
    for (const id of range(40)) await served.orders.push(order(id));
    const narrow = (await client.subscribe('orders', { credentials: { where: { id: 1 } } }).ready()).position;
    const own = (await served.subs.snapshot(orders)).position;
    for (const position of [old, expired, narrow, own, `w1.${'A'.repeat(43)}`, '']) {
      const received = await client.subscribe('orders', { position }).ready();
      expect([received.messages[0].resumed, received.types[1], received.size]).toEqual([false, 'reset', 40]);
    }
  });

  it('starts a client again after a silent commit', async () => {
    let context;
    const connectors = [
      {
        sources: [orders],
        run: (given) => new Promise((resolve) => (context = given).signal.addEventListener('abort', resolve)),
      },
    ];
    const served = await serve(platform, { root: { connectors } });
    const client = await served.dial();
    const all = await Promise.all(
      [{}, { where: { tenant: 'a' } }].map((credentials) =>
        client.subscribe('orders', { credentials }).ready(),
      ),
    );
    await context.load(orders, [order(1), order(2, 'b')]);
    await served.orders.push(order(3));
    await until(() => all[0].size === 3 && all[1].size === 2);
    for (const { types } of all) expect(types.filter((type) => type === 'reset')).toHaveLength(2);
  });

  it('limits the snapshot of an append-only topic to its last rows that match', async () => {
    const served = await serve(platform);
    for (const from of [0, 10, 20])
      await served.lines
        .push(range(10, from).map((n) => ({ n, tenant: 'ab'[n % 2], text: '' })))
        .then(() => sleep(2));
    const client = await served.dial();
    const ns = async (fields) => (await client.subscribe('lines', fields).ready()).rows.map(({ n }) => n);
    expect(await ns({ history: 12 })).toEqual(range(12, 18));
    expect(await ns({ history: 7, where: { tenant: 'a' } })).toEqual([16, 18, 20, 22, 24, 26, 28]);
    expect(await ns({ history: 0 })).toEqual([]);
    expect(await ns({ history: 100 })).toEqual(range(30));
  });

  it("names a view's order, or sends it where the client lacks the columns", async () => {
    const sql = `CREATE VIEW shown AS SELECT tenant, total FROM orders ORDER BY total DESC;
      CREATE VIEW hidden AS SELECT id FROM orders ORDER BY total DESC`;
    const served = await serve(platform, { root: { sql } });
    await served.orders.push([order(1), order(2), order(3)]);
    await served.ringside.settled();
    const client = await served.dial();
    const [shown, hidden, twin, unasked] = await Promise.all(
      [
        ['shown', true],
        ['hidden', true],
        ['hidden', true],
        ['hidden', false],
      ].map(([topic, ordered]) => client.subscribe(topic, { ordered }).ready()),
    );
    expect([shown, hidden, unasked].map(({ messages }) => messages[0].order)).toEqual([
      [{ column: 'total', descending: true, nullsFirst: true }],
      'server',
      [],
    ]);
    const ids = ({ rows }) => rows.map(({ id }) => id).join();
    expect(ids(hidden)).toBe('3,2,1');
    await served.orders.push(order(1, 'a', 777_777));
    await until(() => ids(hidden) === '1,3,2' && ids(twin) === '1,3,2');
    await served.orders.push(order(1, 'a', 888_888));
    await served.ringside.settled();
    await served.orders.push(order(4, 'a', 0));
    await until(() => hidden.size === 4 && hidden.types.at(-1) === 'order');
    expect(hidden.types.slice(4)).toEqual(['order', 'changes', 'order']);
    expect(JSON.stringify(hidden.messages)).not.toMatch(/777777|888888/);
  });

  it('never lets a client show half a commit, however it is cut and filtered', async () => {
    const served = await serve(platform);
    const all = (total) => range(3000).map((id) => order(id, 'ab'[(id + total) % 2], total));
    await served.orders.push(all(0));
    const clients = await Promise.all(range(3).map(() => served.dial()));
    const seen = clients.flatMap((client) =>
      [{}, { where: { tenant: client === clients[0] ? 'a' : { ne: 'b' } } }].map((fields) =>
        Object.assign(client.subscribe('orders', fields), { states: [] }),
      ),
    );
    await Promise.all(seen.map((received) => received.ready()));
    await served.orders.push(all(1));
    await until(() => seen.every(({ states }) => states.length === 2));
    for (const total of range(19, 2)) await served.orders.push(all(total)).then(() => sleep(total % 4));
    await until(() => seen.every(({ states }) => states.at(-1)?.[0].total === 20));
    for (const [n, { states }] of seen.entries())
      for (const rows of states)
        expect([rows.length, new Set(rows.map(({ total }) => total)).size]).toEqual([n % 2 ? 1500 : 3000, 1]);
    expect(seen.some(({ messages }) => messages.some(({ more }) => more))).toBe(true);
  });

  it("works beside the gateway's own handlers, hooks and guards", async () => {
    const calls = [];
    @Injectable()
    class Guard {
      async canActivate(context) {
        const { credentials } = context.switchToWs().getData();
        await sleep(credentials === 'slow' ? 50 : 0);
        if (credentials === 'broken') throw new Error('the database is down');
        return credentials !== 'denied';
      }
    }
    @WebSocketGateway({ path: '/live' })
    @UseGuards(Guard)
    class Chat extends RingsideGateway {
      constructor(private readonly subs: SubscriptionService) {
        super();
      }
      authorize({ credentials, request }) {
        calls.push(`authorize ${credentials} ${request.headers.cookie}`);
        return {};
      }
      afterInit() {
        calls.push('init');
      }
      handleConnection() {
        calls.push('connection');
      }
      @SubscribeMessage('echo')
      echo(@MessageBody() data) {
        return { event: 'echo', data };
      }
      @SubscribeMessage('plain')
      plain() {
        return this.subs.observe(values, { from: 'snapshot', events: ['snapshot', 'ready'] });
      }
    }
    const served = await serve(platform, { Gateway: Chat, root: { sources: [orders, lines, values] } });
    const client = await served.dial({ cookie: 'a=1' });
    const [slow, denied, broken, fine] = ['slow', 'denied', 'broken', 'fine'].map((credentials) =>
      client.subscribe('orders', { credentials }),
    );
    client.emit('ringside:unsubscribe', { id: slow.id });
    client.emit('echo', { n: 1 });
    await fine.ready();
    expect(await denied.first('error')).toMatchObject({ code: 'UNKNOWN_TOPIC', retry: false });
    expect(await broken.first('error')).toMatchObject({ code: 'UNAVAILABLE', retry: true });
    await sleep(100);
    expect([calls, slow.messages, served.registry.size]).toEqual([
      ['init', 'connection', 'authorize fine a=1'],
      [],
      1,
    ]);
    expect([client.others, client.text.includes('database')]).toEqual([
      [{ event: 'echo', data: { n: 1 } }],
      false,
    ]);
    expect(served.logs).toEqual([expect.stringContaining('Chat failed: the database is down')]);

    await served.ringside.source(values).push({ id: 2n ** 60n, ratio: NaN });
    client.emit('plain', {});
    await until(() => client.others.length === 3);
    const expected = [
      { type: 'snapshot', topic: 'values', row: { id: String(2n ** 60n), ratio: 'NaN' } },
      { type: 'ready' },
    ];
    expect(client.others.slice(1)).toMatchObject(
      platform === 'ws' ? expected : expected.map((data) => ({ event: 'values', data })),
    );
  });

  it('sends heartbeats, with a fresh position for a filter that has long matched nothing', async () => {
    const served = await serve(platform, { options: { heartbeat: 50 }, root: { capacity: 64 } });
    const client = await served.dial();
    const quiet = await client.subscribe('orders', { where: { tenant: 'a' } }).ready();
    await served.orders.push(range(200).map((id) => order(id, 'b')));
    await quiet.first('changes');
    await until(() => client.loose.length >= 5);
    expect([client.loose[0], quiet.changes, quiet.types.length]).toEqual([{ type: 'heartbeat' }, [], 4]);
    const again = client.subscribe('orders', { where: { tenant: 'a' }, position: quiet.position });
    expect((await again.first('subscribed')).resumed).toBe(true);
  });

  describe('and its grants:', () => {
    it('shows a tenant only its rows and columns, and nothing of the rest in keys, positions or timing', async () => {
      const served = await serve(platform, {
        authorize: ({ credentials }) => ({ where: 'tenant = $1', params: [credentials], columns: ['total'] }),
      });
      await served.orders.push([order(123456, 'a', 1, 'secret'), order(2, 'b', 424242)]);
      const client = await served.dial();
      const [all, narrowed] = await Promise.all(
        [{}, { total: { gt: 1 } }].map((where) =>
          client.subscribe('orders', { credentials: 'a', where }).ready(),
        ),
      );
      await served.orders.push([order(123456, 'a', 1, 'another secret'), order(3, 'b', 424242)]);
      await served.orders.delete({ id: 2 });
      await sleep(20);
      await served.orders.push([order(123456, 'b', 424242), order(4, 'a', 7)]);
      await until(() => all.changes.length === 3 && narrowed.size === 1);
      expect(all.changes.map(({ type, row }) => [type, row])).toEqual([
        ['snapshot', { total: 1 }],
        ['delete', { total: 1 }],
        ['insert', { total: 7 }],
      ]);
      expect([all.rows, narrowed.rows, all.types.length]).toEqual([[{ total: 7 }], [{ total: 7 }], 5]);
      expect(client.text).not.toMatch(/secret|123456|424242|tenant|p1:/);
    });

    it('answers alike for a column that is not granted and one that does not exist', async () => {
      const client = await (
        await serve(platform, { authorize: () => ({ columns: ['id', 'total'] }) })
      ).dial();
      const errorOf = async (where) => await client.subscribe('orders', { where }).first('error');
      const [hidden, missing, close] = await Promise.all(
        [{ tenant: 'b' }, { qwerty: 'b' }, { tenan: 'b' }].map(errorOf),
      );
      expect(hidden.code).toBe('INVALID_FILTER');
      expect(hidden.message).toContain('no column "tenant"');
      expect([missing.message, close.message].join()).not.toMatch(/tenant|note/);
      for (const where of [
        'id = 1',
        [],
        { id: 'x' },
        { id: { $gt: 1 } },
        { id: { in: range(1001) } },
        { id: { like: '%' } },
      ])
        expect((await errorOf(where)).code).toBe('INVALID_FILTER');
    });

    it('keeps apart grants that JSON would spell alike', async () => {
      class Where {
        constructor(readonly tenant) {}
        toJSON() {
          return {};
        }
      }
      const served = await serve(platform, {
        authorize: ({ credentials }) => ({ where: new Where(credentials) }),
      });
      const client = await served.dial();
      const both = await Promise.all(
        ['a', 'b'].map((credentials) => client.subscribe('orders', { credentials }).ready()),
      );
      const resumed = client.subscribe('orders', { credentials: 'b', position: both[0].position });
      expect((await resumed.first('subscribed')).resumed).toBe(false);
      const again = await client.subscribe('orders', { credentials: 'a' }).ready();
      expect(again.position).not.toBe(both[0].position);
    });

    it('filters by values as the wire writes them', async () => {
      const served = await serve(platform, { root: { sources: [orders, lines, values] } });
      await served.ringside.source(values).push([
        { id: 9007199254740993n, blob: new Uint8Array([1]), ratio: NaN },
        { id: 9007199254740992n, ratio: 1 },
      ]);
      const client = await served.dial();
      for (const where of [{ id: '9007199254740993' }, { blob: { in: ['AQ=='] } }, { ratio: 'NaN' }])
        expect((await client.subscribe('values', { where }).ready()).rows).toMatchObject([
          { id: '9007199254740993' },
        ]);
    });

    it('answers alike for a forbidden topic and a missing one, and exposes nothing without a grant', async () => {
      const answers = {
        no: () => false,
        yes: () => ({}),
        thrown: () => Promise.reject(new UnauthorizedException()),
        past: () => ({ expiresAt: new Date(Date.now() - 1) }),
      };
      const mistakes = [
        undefined,
        true,
        { wher: {} },
        { columns: [] },
        { columns: ['nope'] },
        { where: { tenant: undefined } },
      ];
      const served = await serve(platform, {
        authorize: ({ credentials }) =>
          answers[credentials] ? answers[credentials]() : mistakes[credentials],
      });
      const client = await served.dial();
      const outcome = async (topic, credentials) => {
        const received = client.subscribe(topic, { credentials });
        await received.first('error');
        return received.messages.map((message) => ({ ...message, id: 0 }));
      };
      const missing = await outcome('nothing', 'yes');
      expect(missing).toMatchObject([{ code: 'UNKNOWN_TOPIC' }]);
      for (const credentials of ['no', 'thrown', 'past'])
        expect(await outcome('orders', credentials)).toEqual(missing);
      expect(served.logs).toEqual([]);
      for (const n of mistakes.keys())
        expect(await outcome('orders', n)).toMatchObject([{ code: 'UNAVAILABLE' }]);
      expect(served.logs[0]).toContain('Live must give a grant or false, not undefined');
      expect(served.registry.size).toBe(0);
    });

    it('ends a subscription when its grant expires, and lets it resume with a new one', async () => {
      const served = await serve(platform, {
        authorize: ({ credentials }) => ({ expiresAt: Date.now() + credentials }),
      });
      const client = await served.dial();
      const brief = await client.subscribe('orders', { credentials: 300 }).ready();
      expect(await brief.first('error')).toMatchObject({ code: 'EXPIRED', retry: true });
      await served.orders.push(order(1));
      const long = client.subscribe('orders', { credentials: 1e11, position: brief.position });
      await long.first('changes');
      expect([long.types, brief.size, served.registry.size]).toEqual([['subscribed', 'changes'], 0, 1]);
    });

    it('revokes by socket, by function or through the registry, even while authorize is pending', async () => {
      const sockets = {};
      let grant;
      const authorize = ({ credentials, client }) => (
        (sockets[credentials] = client),
        credentials === 'late' ? new Promise((resolve) => (grant = resolve)) : {}
      );
      const served = await serve(platform, { authorize });
      const [ann, bob] = [await served.dial(), await served.dial()];
      const [annOrders, annLines, bobOrders] = await Promise.all(
        [
          [ann, 'orders', 'ann'],
          [ann, 'lines', 'ann'],
          [bob, 'orders', 'bob'],
        ].map(([client, topic, credentials]) => client.subscribe(topic, { credentials }).ready()),
      );
      const late = bob.subscribe('orders', { credentials: 'late' });
      await until(() => grant);
      expect(served.gateway.revoke(sockets.ann, orders)).toBe(1);
      expect(served.gateway.revoke(({ credentials }) => credentials === 'late')).toBe(1);
      grant({});
      served.registry.cancel(served.registry.list().find(({ topic }) => topic === 'lines').id);
      await served.orders.push(order(1));
      await until(() => bobOrders.size === 1);
      for (const received of [annOrders, annLines, late])
        expect([await received.first('error'), received.size]).toMatchObject([
          { code: 'REVOKED', retry: false },
          0,
        ]);
      expect(served.registry.size).toBe(1);
    });

    it('keeps no subscription for a client that leaves while authorize is pending', async () => {
      let grant, socket;
      const served = await serve(platform, {
        authorize: ({ client }) => new Promise((resolve) => ([grant, socket] = [resolve, client])),
      });
      const client = await served.dial();
      client.subscribe('orders');
      await until(() => grant);
      client.ws.terminate();
      await until(() => socket.disconnected ?? socket.readyState === socket.CLOSED);
      grant({});
      await sleep(10);
      expect([served.registry.size, served.gateway.revoke(() => true)]).toEqual([0, 0]);
    });
  });

  describe('given bad input', () => {
    it('answers each bad message with an error, and goes on', async () => {
      const served = await serve(platform);
      const client = await served.dial();
      for (const data of [null, 'x', [], { id: 1.5 }, { id: '1' }]) client.emit('ringside:subscribe', data);
      client.emit('ringside:unsubscribe', {});
      client.emit('ringside:other', { id: 1 });
      if (platform === 'ws') for (const text of ['{', 'null', '']) client.ws.send(text);
      const codes = [
        { v: 2 },
        { topic: 7 },
        { topic: 'x'.repeat(201) },
        { format: 'xml' },
        { history: -1 },
        { params: [] },
      ].map(async (fields) => (await client.subscribe('orders', fields).first('error')).code);
      expect(await Promise.all(codes)).toEqual([
        'UNSUPPORTED_VERSION',
        ...range(5).map(() => 'INVALID_MESSAGE'),
      ]);
      expect(client.loose.map(({ code }) => code)).toEqual(
        range(platform === 'ws' ? 10 : 7).map(() => 'INVALID_MESSAGE'),
      );
      await client.subscribe('orders').ready();
      expect(served.logs).toEqual([]);
    });

    it('refuses a pattern that would be costly to match', async () => {
      const client = await (await serve(platform)).dial();
      const costly = client.subscribe('lines', { where: { text: { like: `%${'_'.repeat(8)}z` } } });
      expect((await costly.first('error')).message).toContain('8 wildcards');
      await client.subscribe('lines', { where: { text: { like: `%${'\\_'.repeat(20)}%` } } }).ready();
    });

    it('refuses a message over 64 KiB and a 257th subscription', async () => {
      const served = await serve(platform);
      const client = await served.dial();
      const all = range(257).map(() => client.subscribe('orders'));
      expect((await all[256].first('error')).code).toBe('LIMIT_EXCEEDED');
      await all[255].ready();
      const other = await served.dial();
      const large = other.subscribe('orders', { credentials: { where: { note: 'x'.repeat(70_000) } } });
      await until(() => other.closed ?? large.find('error'));
      expect([other.closed ?? large.find('error').code, served.registry.size]).toEqual([
        platform === 'ws' ? 1009 : 'LIMIT_EXCEEDED',
        256,
      ]);
    });

    it('closes a connection that floods it with subscribes or uses an id again, and serves the others', async () => {
      let asked = 0;
      const served = await serve(platform, { authorize: () => (asked++, {}) });
      const [good, flooder, repeater] = await Promise.all(range(3).map(() => served.dial()));
      const received = await good.subscribe('orders').ready();
      for (const id of range(5000)) {
        flooder.emit('ringside:subscribe', { v: 1, id, topic: 'orders' });
        flooder.emit('ringside:unsubscribe', { id });
      }
      for (const topic of ['orders', 'lines']) repeater.emit('ringside:subscribe', { v: 1, id: 7, topic });
      await served.orders.push(order(1));
      await until(() => flooder.closed && repeater.closed && received.size === 1);
      expect(repeater.loose.at(-1)).toMatchObject({ code: 'INVALID_MESSAGE' });
      expect([asked < 2500, served.registry.size]).toEqual([true, 1]);
    });

    it('refuses a foreign Origin unless it is allowed', async () => {
      const served = await serve(platform, { options: { origins: ['https://app.example/'] } });
      for (const origin of ['https://app.example', `http://127.0.0.1:${served.port}`])
        await (await served.dial({ origin })).subscribe('orders').ready();
      for (const origin of ['https://other.example', 'http://app.example', 'http://127.0.0.1:1', 'null'])
        await expect(served.dial({ origin })).rejects.toThrow(/403|Forbidden origin/);
      expect(served.logs).toEqual([
        expect.stringMatching(/Live refused a page from "https:\/\/other.example".*`origins`/),
      ]);
      for (const origins of ['*', (origin) => origin.endsWith('.example')])
        await (
          await (await serve(platform, { options: { origins } })).dial({ origin: 'https://other.example' })
        )
          .subscribe('orders')
          .ready();
    });
  });

  it('can be paused and resumed through the registry', async () => {
    const served = await serve(platform);
    const received = await (await served.dial()).subscribe('orders').ready();
    const [subscription] = served.registry.list();
    subscription.pause();
    await served.orders.push([order(1), order(2)]);
    await sleep(20);
    expect([received.size, subscription.metrics().lag, subscription.name]).toEqual([
      0,
      2,
      'a client of Live',
    ]);
    subscription.resume();
    await until(() => received.size === 2);
    expect(byId(received.rows)).toEqual([order(1), order(2)]);
  });
});

describe('a gateway that is set up wrongly', () => {
  const boot = async (...providers) => {
    const { app } = await create({}, { providers });
    await app.useWebSocketAdapter(new WsAdapter(app)).init();
  };

  it.each([
    [{ origin: [] }, /unknown option "origin". Did you mean "origins"/],
    [{ origins: ['app.example'] }, /must list origins such as/],
    [{ origins: ['https://*.example'] }, /must list origins such as/],
    [{ heartbeat: 0 }, /longer than 0/],
  ])('is refused at boot for %j', async (options, message) => {
    await expect(boot(gatewayOf(() => false, options))).rejects.toThrow(message);
  });

  it('is refused if it shares its path with another, or is request-scoped', async () => {
    await expect(
      boot(
        gatewayOf(() => false),
        gatewayOf(() => false),
      ),
    ).rejects.toThrow(/would both answer/);
    const Scoped = gatewayOf(() => false);
    Injectable({ scope: Scope.REQUEST })(Scoped);
    await expect(boot(Scoped)).rejects.toThrow(/cannot be request-scoped/);
  });
});

describe('a gateway on socket.io', () => {
  it('keeps a busy client that polls, and answers a subscribe with two arguments', async () => {
    const served = await serve('socket.io', { options: { heartbeat: 100 } });
    const socket = io(`http://127.0.0.1:${served.port}`, {
      path: '/live',
      transports: ['polling'],
      reconnection: false,
    });
    const messages = [];
    socket.on('ringside', (data) => messages.push(JSON.parse(String(Buffer.from(data)))));
    socket.emit('ringside:subscribe', { v: 1, id: 1, topic: 'orders' }, 'more');
    socket.emit('ringside:subscribe', { v: 1, id: 2, topic: 'orders' }, () => {});
    await until(() => messages.length >= 4);
    for (let n = 0, end = Date.now() + 1000; Date.now() < end; n++)
      await served.orders.push(order(1, 'a', n)).then(() => nextTurn());
    expect([messages[0].code, served.registry.size]).toEqual(['INVALID_MESSAGE', 1]);
    socket.close();
  });

  it('has nothing kept for the recovery of connections', async () => {
    @WebSocketGateway({ path: '/live', connectionStateRecovery: {} })
    class Recovering extends RingsideGateway {
      @WebSocketServer() server;
      authorize() {
        return {};
      }
    }
    const served = await serve('socket.io', { Gateway: Recovering });
    const received = await (await served.dial()).subscribe('orders').ready();
    await served.orders.push(order(1));
    await until(() => received.size === 1);
    expect(served.gateway.server.sockets.adapter.packets).toEqual([]);
  });
});
