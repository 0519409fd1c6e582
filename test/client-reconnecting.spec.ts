import { once } from 'node:events';
import { createServer } from 'node:net';
import { describe, expect, it, jest } from '@jest/globals';
import { defineView } from 'nestjs-ringside';
import { connect } from 'nestjs-ringside/client';
import { WebSocketServer } from 'ws';
import { numbered, range, until } from './app.js';
import {
  afterTest,
  clientOf,
  item,
  items,
  PLATFORMS,
  proxyTo,
  serve,
  socketIoTo,
  ticks,
  watch,
} from './client-rig.js';

async function behindProxy(platform, serverOptions = {}, clientOptions = {}) {
  const server = await serve(platform, serverOptions);
  const proxy = await proxyTo(server.port);
  await server.push(items, [item(1), item(2, 0, 'b')]);
  const client = clientOf(platform, proxy, clientOptions);
  const live = client.live(items, { orderBy: 'id' });
  await until(() => live.state === 'live');
  return { server, proxy, client, live };
}

describe.each(PLATFORMS)('a client on %s', (platform) => {
  it('resumes after a cut without a new snapshot, and with fresh credentials', async () => {
    let token = 0;
    const { server, proxy, client, live } = await behindProxy(
      platform,
      {},
      { credentials: async () => ++token },
    );
    const seen = watch(live);
    proxy.refusing = true;
    proxy.cut();
    await until(() => proxy.connections > 2);
    expect([client.state, live.state, live.rows.length]).toEqual(['reconnecting', 'reconnecting', 2]);
    await server.push(items, item(3));
    proxy.refusing = false;
    await until(() => live.rows.length === 3);
    expect(proxy.heard).not.toContain('reset');
    expect(seen.map(({ state }) => state)).toEqual(['reconnecting', 'live', 'live']);
    expect([client.state, server.asked]).toEqual(['open', [1, 2]]);
  });

  it('neither loses nor repeats a row when it is cut off inside a commit', async () => {
    const server = await serve(platform, { gateway: { maxBufferedBytes: 2 ** 24 } });
    const proxy = await proxyTo(server.port);
    const client = clientOf(platform, proxy);
    const streamed = [];
    const live = client.live(ticks, { limit: 50_000 });
    const stream = client.stream(ticks, ({ changes = [] }) =>
      streamed.push(...changes.map(({ row }) => row.n)),
    );
    await until(() => live.state === 'live' && stream.state === 'live');
    const seen = watch(live);
    proxy.cutAfter = 400_000;
    await server.push(ticks, numbered(40_000));
    await until(() => live.rows.length > 0 && streamed.length >= 40_000);
    expect(proxy.connections).toBe(2);
    expect(live.rows.map(({ n }) => n).join()).toBe(range(40_000).join());
    expect(streamed.join()).toBe(range(40_000).join());
    expect(seen.filter(({ rows }) => rows.length % 40_000 !== 0)).toEqual([]);
  });

  it('resumes in the order of a column that it does not get', async () => {
    const ranked = defineView('ranked', { sql: 'SELECT id FROM items ORDER BY n, id' });
    const { server, proxy, client } = await behindProxy(platform, { views: [ranked] });
    const live = client.live(ranked);
    await until(() => live.rows.length === 2);
    const [one, two] = live.rows;
    proxy.cut();
    await server.push(items, item(1, 9));
    await until(() => live.rows[0] === two);
    expect(live.rows[1]).toBe(one);
    expect(proxy.heard).not.toContain('reset');
  });

  it("shows its old rows until it has a restarted server's snapshot", async () => {
    const { server, proxy, live } = await behindProxy(platform);
    const [first] = live.rows;
    const seen = watch(live);
    await server.app.close();
    await until(() => live.state === 'reconnecting');
    const next = await serve(platform);
    await next.push(items, [item(1), item(3)]);
    proxy.target = next.port;
    await until(() => live.state === 'live');
    expect(seen.map(({ rows }) => rows.map(({ id }) => id))).toEqual([
      [1, 2],
      [1, 3],
    ]);
    expect(live.rows[0]).toBe(first);
  });

  it('gives up a connection that has gone silent', async () => {
    const { server, proxy, live } = await behindProxy(platform, { gateway: { heartbeat: 100 } });
    proxy.silence();
    await server.push(items, item(3));
    await until(() => live.rows.length === 3);
    expect(proxy.connections).toBeGreaterThan(1);
  });

  it('renews a grant that expires, on the same connection', async () => {
    let token = 0;
    const authorize = ({ credentials }) => (credentials < 3 ? { expiresAt: Date.now() + 150 } : {});
    const { server, proxy, live } = await behindProxy(
      platform,
      { authorize },
      { credentials: () => ++token },
    );
    await until(() => server.asked.length === 3);
    await server.push(items, item(3));
    await until(() => live.rows.length === 3);
    expect([server.asked, proxy.connections, live.state]).toEqual([[1, 2, 3], 1, 'live']);
  });

  it('says why it asks for credentials, and gives a stale token a few more tries', async () => {
    const whys = [];
    const authorize = ({ credentials }) =>
      credentials === 1 ? { expiresAt: Date.now() + 150 } : credentials > 3 && {};
    const credentials = ({ expired }) => whys.push(expired);
    const { client, live } = await behindProxy(platform, { authorize }, { credentials, backoff: { min: 5 } });
    const errors = [];
    client.subscribe(() => errors.push(client.getSnapshot().error?.code));
    await until(() => whys.length === 4 && live.state === 'live');
    expect([whys, errors, live.rows.length]).toEqual([
      [false, true, true, true],
      ['UNKNOWN_TOPIC', undefined],
      2,
    ]);
  });

  it('says why it is reconnecting', async () => {
    const { server, client } = await behindProxy(platform, {}, {});
    await server.app.close();
    await until(() => client.state === 'reconnecting');
    expect(client.error).toMatchObject({
      code: 'NOT_CONNECTED',
      message: expect.stringMatching(/^The connection/),
    });
  });

  it('clears its rows for good when it is revoked', async () => {
    let allowed = true;
    const { server, live } = await behindProxy(
      platform,
      { authorize: () => allowed && {} },
      { credentials: 'ann' },
    );
    allowed = false;
    server.gateway.revoke(({ credentials }) => credentials === 'ann');
    await until(() => live.state === 'error');
    live.close();
    expect(live.getSnapshot()).toMatchObject({ state: 'error', rows: [], error: { code: 'REVOKED' } });
  });

  it.each([
    ['rows', { where: { tenant: 'b' } }, [item(2, 0, 'b')]],
    ['columns', { columns: ['id'] }, [{ id: 1 }, { id: 2 }]],
  ])('keeps nothing outside a grant whose %s changed while it was away', async (_, narrower, rows) => {
    let grant = {};
    const { proxy, live } = await behindProxy(platform, { authorize: () => grant });
    const seen = watch(live);
    grant = narrower;
    proxy.cut();
    await until(() => seen.at(-1)?.state === 'live');
    expect(live.rows).toEqual(rows);
  });
});

describe('a client', () => {
  it('tries again when it cannot get credentials', async () => {
    const logged = jest.spyOn(console, 'error').mockImplementation(() => {});
    afterTest(() => logged.mockRestore());
    const credentials = jest
      .fn(() => 'ann')
      .mockRejectedValueOnce(new Error('Offline'))
      .mockImplementationOnce(() => {
        throw new Error('Signed out');
      });
    const { server } = await behindProxy('ws', {}, { credentials });
    expect(server.asked).toEqual(['ann']);
    expect(logged.mock.calls.map(([, error]) => error.message)).toEqual(['Offline', 'Signed out']);
  });

  it('gives up a connect that hangs, and waits longer after each failure', async () => {
    const sockets = [];
    const server = createServer((socket) => sockets.push(socket.on('error', () => {}).resume()));
    afterTest(() => server.close());
    await once(server.listen(0, '127.0.0.1'), 'listening');
    jest.useFakeTimers({ doNotFake: ['nextTick', 'setImmediate', 'queueMicrotask'] });
    afterTest(() => jest.useRealTimers());
    const client = clientOf('ws', server.address(), { backoff: { min: 100, max: 800 } });
    for (const [attempt, longest] of [200, 400, 800, 800].entries()) {
      await until(() => sockets.length > attempt);
      jest.advanceTimersToNextTimer();
      expect(client.state).toBe('reconnecting');
      const failedAt = Date.now();
      jest.advanceTimersToNextTimer();
      expect(Date.now() - failedAt).toBeGreaterThanOrEqual(longest / 2);
      expect(Date.now() - failedAt).toBeLessThanOrEqual(longest);
    }
    client.close();
    expect(jest.getTimerCount()).toBe(0);
  });

  it('sends nothing for what was closed while it waited for credentials', async () => {
    const server = await serve('ws');
    let answer;
    const client = clientOf('ws', server, {
      credentials: () => new Promise((resolve) => (answer = resolve)),
    });
    const abandoned = client.live(items);
    await until(() => answer);
    abandoned.close();
    const live = client.live(items);
    answer('ann');
    await until(() => live.state === 'live');
    expect([abandoned.state, server.asked]).toEqual(['closed', ['ann']]);
  });

  it('ignores what is not its own, and reads its own from bytes', async () => {
    const server = new WebSocketServer({ port: 0, host: '127.0.0.1' });
    afterTest(() => server.close());
    await once(server, 'listening');
    const client = clientOf('ws', server.address());
    const live = client.live('items');
    const [socket] = await once(server, 'connection');
    const { id } = JSON.parse((await once(socket, 'message'))[0]).data;
    const frame = (data, event = 'ringside') => JSON.stringify({ event, data: { id, ...data } });
    const failure = { type: 'error', code: 'REVOKED', retry: false };
    const noise = ['hello', 'null', '{"event":"ringside"}', Buffer.of(255, 10), frame(failure, 'exception')];
    for (const message of [...noise, frame({ type: 'future' })]) socket.send(message);
    const columns = [{ name: 'text', type: 'text' }];
    for (const data of [
      { type: 'subscribed', keyed: false, columns, order: [], heartbeat: 15_000 },
      { type: 'reset' },
      { type: 'changes', changes: [['s', null, 'é\n']] },
      { type: 'ready', position: 'p' },
    ]) {
      socket.send(Buffer.from(frame(data)));
    }
    await until(() => live.state !== 'connecting');
    expect(live.rows).toEqual([{ text: 'é\n' }]);
  });
});

describe("a client on the user's socket.io socket", () => {
  it('shares it with another, and leaves it open', async () => {
    const server = await serve('socket.io');
    const socket = socketIoTo(server.port);
    const [first, second] = [connect(socket), connect(socket)];
    afterTest(() => second.close());
    const lives = [first.live(items), second.live(items)];
    await until(() => lives.every(({ state }) => state === 'live'));
    first.close();
    await until(() => server.registry.size === 1);
    await server.push(items, item(1));
    await until(() => lives[1].rows.length === 1);
    expect([socket.connected, first.state, lives[0].state]).toEqual([true, 'closed', 'closed']);
  });

  it('reconnects it after the server has disconnected it', async () => {
    let remote;
    const authorize = ({ client }) => ((remote = client), {});
    const { server, live } = await behindProxy('socket.io', { authorize });
    remote.disconnect();
    await server.push(items, item(3));
    await until(() => live.rows.length === 3);
    expect(server.asked).toHaveLength(2);
  });
});
