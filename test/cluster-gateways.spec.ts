import { describe, expect, it } from '@jest/globals';
import { Controller, Query } from '@nestjs/common';
import { WsAdapter } from '@nestjs/platform-ws';
import {
  defineSource,
  RingsideClient,
  RingsideIngestModule,
  RingsideManagementModule,
  SourceManager,
  ViewManager,
} from 'nestjs-ringside';
import { RemoteSubscriptions, RingsideSse } from 'nestjs-ringside/gateway';
import { lastValueFrom } from 'rxjs';
import { collect, range, until } from './app.js';
import { clientOf, proxyTo } from './client-rig.js';
import { rowsOf, useCluster } from './cluster.js';
import { dial, gatewayOf, lines, listen, longLines, openStream, order, orders } from './gateways.js';
import { describeRedis } from './redis-server.js';

/** Their functions have the same text. */
const [odd, even] = [1, 0].map((rest) => ({ where: ({ id }) => id % 2 === rest }));
const grantOf = (tenant = 'a') => ({ odd, even })[tenant] ?? { where: { tenant }, columns: ['total'] };
const totals = (changes) => changes.map(({ row }) => row.total);

@Controller()
class Routes {
  @RingsideSse('events', orders)
  events(@Query('tenant') tenant) {
    return grantOf(tenant);
  }
}

describeRedis('the edges of a cluster', () => {
  const rig = useCluster();

  async function serve(options = {}) {
    const metadata = {
      providers: [gatewayOf(({ credentials }) => grantOf(credentials)), RemoteSubscriptions],
      controllers: [Routes],
      imports: [
        RingsideIngestModule.register({ sources: [orders, lines], guards: [] }),
        RingsideManagementModule.register({ guards: [{ canActivate: () => true }] }),
      ],
    };
    const made = await listen(
      await rig.replica({ sources: [orders, lines], ...options }, metadata, ({ app }) =>
        app.useWebSocketAdapter(new WsAdapter(app)),
      ),
    );
    const call = async (path, json?) => {
      const headers = { 'content-type': 'application/json', connection: 'close' };
      const init = json ? { method: 'POST', body: JSON.stringify(json) } : {};
      const response = await fetch(`http://127.0.0.1:${made.port}/${path}`, { ...init, headers });
      const text = await response.text();
      const body = /^[[{]/.test(text) ? JSON.parse(text) : text;
      return { status: response.status, retryAfter: response.headers.get('retry-after'), body };
    };
    const push = (...ids) => made.ringside.source(orders).push(ids.map((id) => order(id)));
    return { ...made, call, push, remote: made.app.get(RemoteSubscriptions) };
  }

  async function newEpoch() {
    await rig.redis.client.save();
    await rig.redis.kill();
    await rig.redis.start();
  }

  /** Each gives what it is sent in one form. */
  const ways = {
    WebSocket: async ({ port }, position?, credentials?) =>
      (await dial('ws', port)).subscribe('orders', { position, credentials }),
    SSE: ({ port }, position?, tenant = 'a') =>
      openStream(port, `/events?tenant=${tenant}`, position ? { 'last-event-id': position } : {}),
    RemoteSubscriptions({ remote }, position?, tenant?) {
      const received = { types: [], changes: [], position, error: undefined };
      const read = async () => {
        for await (const event of remote.subscribe(orders, grantOf(tenant), { position })) {
          received.types.push(event.type);
          received.position = event.position ?? received.position;
          if (event.row) received.changes.push(event);
        }
      };
      read().catch((error) => (received.error = error));
      return received;
    },
  };
  const openAll = (made, from = [], tenant?) =>
    Promise.all(Object.values(ways).map((open, n) => open(made, from[n]?.position, tenant)));
  const each = (clients, read) =>
    [...new Set(clients.map((client) => JSON.stringify(read(client))))].map((text) => JSON.parse(text));
  const story = ({ types, changes }) => [
    types.includes('reset') ? 'snapshot' : 'resumed',
    ...totals(changes),
  ];
  const allReady = (clients) => until(() => clients.every(({ types }) => types.includes('ready')));
  const allHave = (clients, total) =>
    until(() => clients.every(({ changes }) => totals(changes).includes(total)));

  describe('a subscription by WebSocket, SSE or iterator', () => {
    it('resumes on another replica and after a restart of all, with the same keys', async () => {
      const [a, b] = [await serve(), await serve()];
      await a.push(1);
      const first = await openAll(a);
      await allReady(first);
      await a.push(2);
      await allHave(first, 2);
      await a.app.close();
      await b.push(3);
      await b.ringside.source(orders).push(order(1, 'a', 10));
      const second = await openAll(b, first);
      await allHave(second, 10);
      expect(each(second, story)).toEqual([['resumed', 3, 10]]);
      expect(second.map(({ changes }) => changes[1].key)).toEqual(first.map(({ changes }) => changes[0].key));
      await b.app.close();
      const c = await serve();
      await c.push(4);
      const third = await openAll(c, second);
      await allHave(third, 4);
      expect(each(third, story)).toEqual([['resumed', 4]]);
    });

    it('waits for a replica that is behind its position', async () => {
      const [a, b] = [await serve(), await serve({ capacity: 2, slowSubscriberTimeout: 30_000 })];
      const slow = b.subs.subscribe(orders);
      const first = await openAll(a);
      await allReady(first);
      for (const id of range(6)) await a.push(id);
      await allHave(first, 5);
      const asking = [];
      const opening = openAll(b, first);
      await until(
        () => b.remote.revoke(({ topic }) => void asking.push(topic)) === 0 && asking.splice(0).length === 3,
      );
      expect(b.ringside.metrics().topics[0].sequence).toBeLessThan(6);
      const revoked = ways.SSE(b, first[1].position, 'a&late');
      await until(() => b.remote.revoke(({ request }) => request?.url?.endsWith('late')) === 1);
      slow.cancel();
      expect((await revoked).response.statusCode).toBe(404);
      const clients = await opening;
      await a.push(6);
      await allHave(clients, 6);
      expect(each(clients, story)).toEqual([['resumed', 6]]);
    });

    it('gets a snapshot for a position of another grant, or of another predicate', async () => {
      const [a, b] = [await serve(), await serve()];
      await a.ringside.source(orders).push([order(1), order(2, 'b')]);
      const [mine, odds] = [await openAll(a), await openAll(a, [], 'odd')];
      await allReady([...mine, ...odds]);
      await until(() => b.ringside.metrics().topics[0].rows === 2);
      const [theirs, moved] = [await openAll(b, mine, 'b'), await openAll(b, odds, 'even')];
      await allReady([...theirs, ...moved]);
      expect([each(theirs, story), each(moved, story)]).toEqual([[['snapshot', 2]], [['snapshot', 2]]]);
    });

    it('is revoked only on the replica that is told to', async () => {
      const [a, b] = [await serve(), await serve()];
      const [here, there] = [await openAll(a), await openAll(b)];
      await allReady([...here, ...there]);
      expect(a.remote.revoke(() => true)).toBe(3);
      await a.push(1);
      await allHave(there, 1);
      expect(each(here, story)).toEqual([['snapshot']]);
    });
  });

  describe('a client', () => {
    it('moves to another replica with no snapshot, gap or repeat', async () => {
      const [a, b] = [await serve(), await serve()];
      const [proxy, messages] = [await proxyTo(a.port), []];
      clientOf('ws', proxy).stream(orders, (message) => messages.push(message));
      const seen = () => totals(messages.flatMap(({ changes = [] }) => changes));
      await until(() => messages.at(-1)?.type === 'ready');
      for (const id of range(60)) {
        await (id % 2 ? a : b).push(id);
        if (id % 15 !== 7) continue;
        proxy.target = proxy.target === a.port ? b.port : a.port;
        proxy.cut();
      }
      await until(() => seen().includes(59));
      expect([seen(), messages.filter(({ type }) => type === 'reset').length]).toEqual([range(60), 1]);
    });

    it('gets a reset by itself in a new epoch, as an iterator does, and an event stream is told to retry', async () => {
      const a = await serve();
      await a.push(1);
      const messages = [];
      clientOf('ws', a).stream(orders, (message) => messages.push(message));
      const [stream, ...iterators] = [
        await ways.SSE(a),
        ways.RemoteSubscriptions(a),
        ways.RemoteSubscriptions(a),
      ];
      const readies = () =>
        [messages.map(({ type }) => type), ...iterators.map(({ types }) => types)].map(
          (types) => types.filter((type) => type === 'ready').length,
        );
      await until(() => readies().every((count) => count === 1) && stream.position);
      await newEpoch();
      await until(() => readies().every((count) => count === 2) && stream.ended);
      await a.push(2);
      const again = await ways.SSE(a, stream.position);
      await allHave([again, ...iterators], 2);
      await until(() => messages.at(-1).type === 'changes');
      expect(each(iterators, ({ types }) => types.join(' '))).toEqual([
        'reset snapshot ready reset snapshot ready insert',
      ]);
      expect(totals(messages.flatMap(({ changes = [] }) => changes))).toEqual([1, 1, 2]);
      expect([stream.find('error').retry, story(again)]).toEqual([true, ['snapshot', 1, 2]]);
    });
  });

  it('tells the clients of a view on every replica that it has failed, and they go on once it runs', async () => {
    const sql = `CREATE VIEW big WITH (max_state_bytes = 65536) AS SELECT * FROM orders;
      CREATE VIEW above AS SELECT * FROM big`;
    const [a, b] = [await serve({ sql }), await serve({ sql })];
    await a.push(0);
    const clients = [a, b].map((made) => clientOf('ws', made));
    const lives = clients.flatMap((client) => ['big', 'above'].map((name) => client.live(name)));
    const allShow = (wanted, count?) =>
      until(() =>
        lives.every(({ state, rows }) => state === wanted && rows.length === (count ?? rows.length)),
      );
    await allShow('live', 1);
    await b.push(...range(5000, 1));
    await allShow('reconnecting');
    expect(each(clients, ({ error }) => error.message)).toEqual([
      expect.stringContaining('view has stopped'),
    ]);
    await b.ringside.source(orders).delete(range(4998, 3).map((id) => ({ id })));
    await b.app.get(ViewManager).start('big');
    await allShow('live', 3);
    await a.push(3);
    await allShow('live', 4);
  });

  describe('ingest', () => {
    it('answers once Redis has the rows, as emit() does', async () => {
      const a = await serve({ cluster: { leaseTimeout: 30_000 } });
      const done = [];
      await rig.redis.client.call('CLIENT', 'PAUSE', 10_000, 'WRITE');
      const writes = [
        a.call('ingest/orders', order(1)),
        lastValueFrom(a.app.get(RingsideClient).emit(orders, order(2))),
      ].map((write) => write.finally(() => done.push(write)));
      for (let n = 0; n < 5; n++) await a.call('ringside/status');
      const early = done.length;
      await rig.redis.client.call('CLIENT', 'UNPAUSE');
      expect([early, (await Promise.all(writes))[0].status]).toEqual([0, 200]);
      expect(await rowsOf(await rig.replica({ sources: [orders] }), orders)).toEqual([order(1), order(2)]);
    });

    it('tells a write that was refused from one that may be made, while health and metrics show the outage', async () => {
      const a = await serve({ slowSubscriberTimeout: 200 });
      const seen = collect(a.subs, orders, { onError() {} });
      const post = (id) => a.call('ingest/orders', order(id));
      rig.redis.signal('SIGSTOP');
      try {
        const unconfirmed = await post(1);
        expect(unconfirmed).toMatchObject({ status: 504, retryAfter: null, body: { code: 'UNCONFIRMED' } });
        expect(unconfirmed.body.message).not.toMatch(/Nothing was written|127\.0/);
        const refused = await post(2);
        expect(refused).toMatchObject({
          status: 503,
          retryAfter: '1',
          body: { code: 'CLUSTER_UNAVAILABLE' },
        });
        expect(refused.body.message).toBe('The cluster is out of reach. Nothing was written.');
        const problems = [{ kind: 'cluster', name: 'redis', reason: 'error', code: 'CLUSTER_UNAVAILABLE' }];
        for (const path of ['health', 'health/ready'])
          expect(await a.call(`ringside/${path}`)).toMatchObject({ status: 503, body: { problems } });
        expect((await a.call('ringside/metrics')).body).toContain('\nringside_cluster_connected 0\n');
        expect((await a.call('ringside/status')).body.cluster.error.code).toBe('CLUSTER_UNAVAILABLE');
      } finally {
        rig.redis.signal('SIGCONT');
      }
      await until(() => a.ringside.status().healthy);
      expect((await post(3)).status).toBe(200);
      await a.ringside.settled();
      expect(totals(seen)).toEqual([1, 3]);
    });

    it('answers 503 where a deploy has redefined the source', async () => {
      const a = await serve();
      const next = defineSource('orders', { columns: { id: 'text' }, key: ['id'] });
      await rig.replica({ sources: [next], cluster: { replace: [next] } });
      await until(() => a.ringside.status().cluster.superseded.length > 0);
      const answer = await a.call('ingest/orders', order(1));
      expect(answer).toMatchObject({ status: 503, retryAfter: '1', body: { code: 'SUPERSEDED' } });
    });

    it('answers 429 while a stream is full, and names nobody', async () => {
      const cluster = { maxBytes: 65_536 };
      const a = await serve({ cluster });
      const slow = (await rig.replica({ sources: [lines], capacity: 1, cluster })).subs.subscribe(lines);
      const changes = longLines(10);
      let answer;
      for (let n = 0; n < 50 && (answer?.status ?? 200) === 200; n++)
        answer = await a.call('ingest/lines', changes);
      slow.cancel();
      expect(answer).toMatchObject({ status: 429, retryAfter: '1' });
      expect(answer.body.message).not.toMatch(/replica/);
    });
  });

  describe('management', () => {
    it('shows the cluster as its schema says, and in the metrics', async () => {
      const connectors = [{ sources: [lines], run: ({ signal }) => until(() => signal.aborted) }];
      const [a, b] = [await serve({ connectors }), await serve({ connectors })];
      await a.push(1);
      const { body } = await b.call('ringside/status');
      const { paths } = (await b.call('ringside/openapi.json')).body;
      const [, { get }] = Object.entries(paths).find(([path]) => path.endsWith('/status'));
      const { cluster, connectors: listed } =
        get.responses[200].content['application/json'].schema.properties;
      expect(Object.keys(body.cluster).sort()).toEqual(cluster.required.toSorted());
      expect(Object.keys(body.cluster.streams[0])).toEqual(cluster.properties.streams.items.required);
      expect([body.connectors[0].standby, listed.items.properties.standby]).toEqual([
        true,
        { type: 'boolean' },
      ]);
      const metrics = (await a.call('ringside/metrics')).body;
      expect(metrics).toContain('\nringside_cluster_connected 1\n');
      expect(metrics).toContain(`\nringside_cluster_leases ${a.leases().length}\n`);
      expect(metrics).toMatch(/^ringside_stream_size_bytes\{stream="orders"\} [1-9]/m);
      expect(metrics).toContain('\nringside_stream_lag{stream="orders"} 0\n');
    });

    it('answers 503 to a change that Redis is not there for', async () => {
      const a = await serve({ cluster: { connectTimeout: 300 } });
      await rig.redis.client.save();
      await rig.redis.kill();
      const answer = await a.call('ringside/sources', { name: 'more', columns: { n: 'int' } });
      const isListed = a.app.get(SourceManager).get('more') !== undefined;
      await rig.redis.start();
      expect([answer.status, answer.body.code, isListed]).toEqual([503, 'CLUSTER_UNAVAILABLE', false]);
    });
  });
});
