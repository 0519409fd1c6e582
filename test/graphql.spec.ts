import { setTimeout as sleep } from 'node:timers/promises';
import { afterEach, expect, it } from '@jest/globals';
import { ApolloDriver } from '@nestjs/apollo';
import { Args, Context, GraphQLModule, Resolver, Subscription } from '@nestjs/graphql';
import { createClient } from 'graphql-ws';
import { SubscriptionService } from 'nestjs-ringside';
import { RemoteSubscriptions } from 'nestjs-ringside/gateway';
import { WebSocket } from 'ws';
import { boot, create, range, until } from './app.js';
import { lines, listen, longLines, order, orders } from './gateways.js';

const typeDefs = `
  type Row { id: Int, tenant: String, total: Int, n: Int, text: String }
  type Event { type: String!, key: String, row: Row, position: String, missed: Int }
  type Query { unused: Int }
  type Subscription { orders(position: String, tenant: String): Event!, lines: Event!, large: Event! }`;

@Resolver()
class Live {
  constructor(
    private readonly streams: RemoteSubscriptions,
    private readonly subs: SubscriptionService,
  ) {}

  @Subscription('orders', { resolve: (event) => event })
  orders(@Context('user') user, @Args('position') position, @Args('tenant') tenant) {
    const grant = user !== 'nobody' && { where: { tenant: user }, columns: ['id', 'total'] };
    return this.streams.subscribe(orders, grant, {
      position,
      where: { tenant, total: undefined },
      credentials: user,
    });
  }

  @Subscription('lines', { resolve: (event) => event })
  lines() {
    return this.streams.subscribe(lines, {});
  }

  @Subscription('large', { resolve: (change) => change, filter: ({ row }) => row.total > 10 })
  large() {
    return this.subs.subscribe(orders, { backpressure: 'conflate' });
  }
}

const clients = [];
afterEach(() => clients.splice(0).forEach((client) => client.terminate()));

async function start(root = {}) {
  const graphql = GraphQLModule.forRoot({
    driver: ApolloDriver,
    typeDefs,
    graphiql: false,
    subscriptions: { 'graphql-ws': true },
    context: ({ connectionParams }) => ({ user: connectionParams?.user }),
  });
  const made = await listen(
    await create(
      { sources: [orders, lines], ...root },
      { imports: [graphql], providers: [Live, RemoteSubscriptions] },
    ),
  );
  const subscribe = (user, field) => {
    const seen = { events: [], errors: undefined, socket: undefined, stop: undefined };
    const client = createClient({
      url: `ws://127.0.0.1:${made.port}/graphql`,
      webSocketImpl: WebSocket,
      connectionParams: { user },
      retryAttempts: 0,
      on: { opened: (socket) => (seen.socket = socket) },
    });
    clients.push(client);
    seen.stop = client.subscribe(
      {
        query: `subscription { event: ${field} { type key position missed row { id tenant total n text } } }`,
      },
      {
        next: ({ data, errors }) => (errors ? (seen.errors = errors) : seen.events.push(data.event)),
        error: (errors) => (seen.errors = errors),
        complete() {},
      },
    );
    return seen;
  };
  return { ...made, subscribe, source: made.ringside.source(orders) };
}

it('serves a granted subscription to a graphql-ws client, resumes it, and ends it when the client does', async () => {
  const { source, subscribe, registry, logs } = await start();
  await source.push([order(1), order(2, 'b')]);
  const first = subscribe('a', 'orders');
  await until(() => first.events.length === 3);
  await source.push([order(3), order(4, 'b'), order(1, 'a', 9)]);
  await until(() => first.events.length === 5);
  expect(first.events).toMatchObject([
    { type: 'reset' },
    { type: 'snapshot', key: '1', row: { id: 1, tenant: null, total: 1 }, position: null },
    { type: 'ready' },
    { type: 'insert', key: '3' },
    { type: 'update', key: '1', row: { total: 9 } },
  ]);
  first.stop();
  await until(() => registry.size === 0);
  const again = subscribe('a', `orders(position: "${first.events[3].position}")`);
  await until(() => again.events.length === 1);
  expect([again.events, logs]).toEqual([[{ ...first.events[4], position: expect.any(String) }], []]);
});

it('gives the client an error for a refusal, a filter on a column that is not granted, and a revocation', async () => {
  const { app, subscribe, registry, logs } = await start();
  const seen = [
    subscribe('nobody', 'orders'),
    subscribe('a', 'orders(tenant: "b")'),
    subscribe('c', 'orders'),
  ];
  await until(() => seen[2].events.length === 2);
  expect(app.get(RemoteSubscriptions).revoke(({ credentials }) => credentials === 'c')).toBe(1);
  await until(() => seen.every(({ errors }) => errors));
  expect(seen.map(({ errors }) => errors[0]?.message ?? errors.reason)).toEqual([
    expect.stringContaining('no such topic'),
    expect.stringContaining('no column "tenant"'),
    expect.stringContaining('revoked'),
  ]);
  const codes = seen.map(({ errors }) => errors[0].extensions.code);
  expect([codes, registry.size, logs]).toEqual([['UNKNOWN_TOPIC', 'INVALID_FILTER', 'REVOKED'], 0, []]);
});

it('lets a client that does not read slow no writer, and tells it what it missed', async () => {
  const { ringside, subscribe } = await start({ capacity: 1000, slowSubscriberTimeout: 50 });
  const slow = subscribe('a', 'lines');
  await until(() => slow.events.length === 2);
  slow.socket.pause();
  for (const n of range(32))
    await ringside
      .source(lines)
      .push(longLines(500, n * 500))
      .then(() => sleep(5));
  slow.socket.resume();
  await until(() => slow.events.at(-1).row?.n === 15_999);
  const missed = slow.events.reduce((sum, event) => sum + event.missed, 0);
  expect([missed > 0, missed + slow.events.filter(({ row }) => row).length]).toEqual([true, 16_000]);
});

it("takes a plain channel as a resolver's return value, with Nest's filter", async () => {
  const { source, subscribe, registry } = await start();
  const seen = subscribe('a', 'large');
  await until(() => registry.size === 1);
  await source.push([order(1), order(11)]);
  await until(() => seen.events.length === 1);
  expect(seen.events).toMatchObject([{ type: 'insert', key: '11', row: { total: 11 } }]);
  seen.stop();
  await until(() => registry.size === 0);
});

it('settles a pending next() at return(), and gives the tail after the app has closed', async () => {
  const { app, ringside, registry } = await boot({ sources: [lines] }, { providers: [RemoteSubscriptions] });
  const [left, kept] = range(2).map(() => app.get(RemoteSubscriptions).subscribe(lines, {}));
  await Promise.all([left.next(), left.next(), kept.next(), kept.next()]);
  const next = left.next();
  await left.return();
  expect([(await next).done, registry.size]).toEqual([true, 1]);
  await ringside.source(lines).push(longLines(3000));
  await app.close();
  const seen = [];
  for await (const { row } of kept) seen.push(row.n);
  expect(seen).toEqual(range(3000));
});

it('ends a reader that takes nothing for stallTimeout, and none that reads slowly or has nothing to read', async () => {
  const { app, ringside, registry } = await boot(
    { sources: [lines, orders] },
    { providers: [RemoteSubscriptions] },
  );
  await ringside.source(lines).push(longLines(1000));
  const remote = app.get(RemoteSubscriptions);
  const [idle, slow, stalled] = [orders, lines, lines].map((topic) =>
    remote.subscribe(topic, {}, { stallTimeout: 400 }),
  );
  await Promise.all([idle.next(), idle.next()]);
  const awaited = idle.next();
  await stalled.next();
  while (registry.size > 2) await slow.next().then(() => sleep(2));
  await expect(stalled.next()).rejects.toMatchObject({
    message: 'Nothing was read for 400 ms.',
    extensions: { code: 'UNAVAILABLE', retry: true },
  });
  await ringside.source(orders).push(order(1));
  expect([(await awaited).value.type, (await slow.next()).value.type]).toEqual(['insert', 'snapshot']);
  await Promise.all([idle.return(), slow.return()]);
  expect(() => remote.subscribe(lines, {}, { stallTimeout: 0 })).toThrow(
    '"stallTimeout" must be longer than 0',
  );
  expect(() => remote.revoke('ann')).toThrow('revoke() takes a function');
});

it('spares a reader that is busy with the last event that there is, until another waits', async () => {
  const { app, ringside, registry } = await boot(
    { sources: [lines, orders] },
    { providers: [RemoteSubscriptions] },
  );
  const subscribe = (topic) => app.get(RemoteSubscriptions).subscribe(topic, {}, { stallTimeout: 200 });
  const [busy, overtaken] = [subscribe(orders), subscribe(lines)];
  await Promise.all([busy, busy, overtaken, overtaken].map((each) => each.next()));
  await ringside.source(lines).push(longLines(1));
  await until(() => registry.size < 2);
  await expect(overtaken.next()).rejects.toThrow('Nothing was read');
  const [{ value }] = await Promise.all([busy.next(), ringside.source(orders).push(order(1))]);
  expect(value.type).toBe('insert');
  await busy.return();
});

it('starts afresh from a position whose halves are swapped', async () => {
  const { app, ringside, logs } = await boot({ sources: [orders] }, { providers: [RemoteSubscriptions] });
  await ringside.source(orders).push(order(1));
  const subscribe = (position?) => app.get(RemoteSubscriptions).subscribe(orders, {}, { position });
  const first = subscribe();
  const [, , ready] = await Promise.all(range(3).map(() => first.next()));
  const bytes = Buffer.from(ready.value.position.slice(3), 'base64url');
  const again = subscribe(
    `w1.${Buffer.concat([bytes.subarray(16), bytes.subarray(0, 16)]).toString('base64url')}`,
  );
  expect([(await again.next()).value, logs]).toEqual([{ type: 'reset' }, []]);
  await Promise.all([first.return(), again.return()]);
});
