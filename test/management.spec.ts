import { afterEach, describe, expect, it } from '@jest/globals';
import { Inject, Injectable, Scope, UnauthorizedException } from '@nestjs/common';
import { NestFactory, REQUEST } from '@nestjs/core';
import { ExpressAdapter } from '@nestjs/platform-express';
import { DocumentBuilder, SwaggerModule } from '@nestjs/swagger';
import {
  defineSource,
  Ringside,
  RingsideManagementModule,
  RingsideModule,
  SubscriptionService,
} from 'nestjs-ringside';
import { of } from 'rxjs';
import { moduleOf, range, until } from './app.js';
import { FastifyAdapter } from './fastify.js';

const orders = defineSource('orders', { columns: { id: 'int', total: 'numeric(10,2)' }, key: ['id'] });
const ORDERS = { name: 'orders', columns: orders.columns, key: ['id'] };
const OPEN = { canActivate: () => true };
const QUIET = { restart: false };

const apps = [];
afterEach(async () => {
  for (const app of apps.splice(0)) await app.close();
});

it.each([
  [undefined, /at least one guard/],
  [{ guards: [] }, /at least one guard/],
  [{ guards: [undefined] }, /list of guards/],
  [{ guards: [() => true] }, /list of guards/],
  [{ guards: [OPEN], types: { connector: {} } }, /Did you mean "connectors"/],
  [{ guards: [OPEN], types: { reactions: { log: 'log' } } }, /"log" is not/],
  [{ guards: [OPEN], path: ':name' }, /without parameters/],
])('refuses to register with %j', (options, message) => {
  expect(() => RingsideManagementModule.register(options)).toThrow(message);
});

describe.each([
  ['Express', ExpressAdapter],
  ['Fastify', FastifyAdapter],
])('management on %s', (platform, Adapter) => {
  async function serve(options = {}, management = {}, providers = [], before = (app) => void app) {
    const imports = [
      RingsideModule.forRoot({ workers: 0, ...options }),
      RingsideManagementModule.register({ guards: [OPEN], ...management }),
    ];
    const logs = [];
    const logger = { log() {}, warn() {}, error: (message) => logs.push(message) };
    const app = await NestFactory.create(moduleOf({ imports, providers }), new Adapter(), {
      logger,
      abortOnError: false,
    });
    apps.push(app);
    before(app);
    await app.listen(0, '127.0.0.1');
    const origin = await app.getUrl();
    async function call(line, json?, headers = {}) {
      const [method, path] = line.split(' ');
      const response = await fetch(new URL(path, `${origin}/ringside/`), {
        method,
        headers: { ...(json && { 'content-type': 'application/json' }), ...headers },
        body: json && JSON.stringify(json),
      });
      const [text, type] = [await response.text(), response.headers.get('content-type')];
      return { status: response.status, text, type, body: type?.includes('json') ? JSON.parse(text) : text };
    }
    return { app, call, origin, logs, ringside: app.get(Ringside), subs: app.get(SubscriptionService) };
  }

  it("runs each guard on every route, with the app's providers in any scope", async () => {
    @Injectable()
    class Keys {
      valid = 'sesame';
    }
    @Injectable()
    class KeyGuard {
      constructor(@Inject(Keys) readonly keys) {}
      canActivate(context) {
        if (context.switchToHttp().getRequest().headers.key === this.keys.valid) return of(true);
        throw new UnauthorizedException();
      }
    }
    @Injectable({ scope: Scope.REQUEST })
    class RoleGuard {
      constructor(@Inject(REQUEST) readonly request) {}
      async canActivate() {
        return this.request.headers.role === 'admin';
      }
    }
    const { call } = await serve({}, { guards: [KeyGuard, RoleGuard] }, [Keys, RoleGuard]);
    const { body } = await call('GET openapi.json', undefined, { key: 'sesame', role: 'admin' });
    const lines = Object.entries(body.paths).flatMap(([path, methods]) =>
      Object.keys(methods).map((method) => `${method.toUpperCase()} .${path.replace('{name}', 'x')}`),
    );
    expect(lines).toHaveLength(25);
    for (const line of lines) {
      expect([line, (await call(line)).status]).toEqual([line, 401]);
      expect([line, (await call(line, undefined, { key: 'sesame' })).status]).toEqual([line, 403]);
    }
  });

  it('creates, stops, starts and deletes a source, a view and a reaction', async () => {
    const seen = [];
    const keep = (topics, { name, tag }) => ({
      name,
      topics,
      handle: ({ row }) => seen.push([tag, row.total]),
    });
    const { call, ringside } = await serve({}, { types: { reactions: { keep } } });
    expect(await call('POST sources', { ...ORDERS, capacity: 100 })).toMatchObject({
      status: 201,
      body: { name: 'orders', state: 'running' },
    });
    await call('POST views', { name: 'big', sql: 'SELECT id, total FROM orders WHERE total > 5' });
    await call('POST reactions', { name: 'keeper', type: 'keep', topics: ['big'], tag: 't' });
    await ringside.source('orders').push([
      { id: 1, total: 1 },
      { id: 2, total: 9 },
    ]);
    await until(() => seen.length > 0);
    expect(seen).toEqual([['t', '9.00']]);
    expect((await call('GET topics/big/rows')).body.rows).toEqual([{ id: 2, total: '9.00' }]);

    expect((await call('POST sources/orders/stop?cascade=true')).body.state).toBe('stopped');
    expect((await call('GET views')).body).toMatchObject([{ name: 'big', state: 'stopped' }]);
    expect((await call('POST reactions/keeper/start')).status).toBe(200);
    expect((await call('GET sources/orders')).body.state).toBe('running');

    expect(await call('DELETE sources/orders')).toMatchObject({
      status: 409,
      body: { code: 'TOPIC_IN_USE' },
    });
    expect((await call('DELETE sources/orders?cascade=false')).status).toBe(409);
    expect(await call('DELETE sources/orders?cascade')).toMatchObject({ status: 204, text: '' });
    expect((await call('GET status')).body).toMatchObject({ sources: [], views: [], reactions: [] });
  });

  it('feeds several sources from one connector, and never shows its options or a stack', async () => {
    const database = (sources, { connection }) => ({
      ...QUIET,
      sources,
      describe: () => [defineSource('b', { columns: { n: 'int' } })],
      run: () => Promise.reject(new Error(`Cannot reach ${connection}`)),
    });
    const seed = (sources, { rows }) => ({ sources: [sources], run: ({ load }) => load(sources, rows) });
    const { call, ringside } = await serve({}, { types: { connectors: { database }, bootstrap: { seed } } });
    const made = await call('POST sources', {
      sources: [{ name: 'a', columns: { n: 'int' } }, 'b'],
      connector: { type: 'database', connection: 'postgres://app:hunter2@db/shop' },
    });
    expect(made).toMatchObject({ status: 201, body: [{ name: 'a' }, { name: 'b' }] });
    await call('POST sources', { ...ORDERS, bootstrap: { type: 'seed', rows: [{ id: 1, total: 2 }] } });
    await until(() => !ringside.status().healthy && ringside.status().sources[2].state === 'running');
    const { body, text } = await call('GET status');
    expect(body.connectors).toMatchObject([{ sources: ['a', 'b'], state: 'error' }]);
    expect(body.sources[0].error).toEqual({ message: 'Cannot reach postgres://***@db/shop' });
    expect(text).not.toMatch(/hunter2|\.js:/);
    expect((await call('GET topics/orders/rows')).body.total).toBe(1);
    expect(await call('GET health')).toMatchObject({
      status: 503,
      body: { problems: [{ name: 'a' }, { name: 'b' }] },
    });
  });

  it('answers each mistake with a fitting status and its cause', async () => {
    const broken = () => {
      throw new TypeError('an inner secret');
    };
    const { call, logs } = await serve({ sources: [orders] }, { types: { connectors: { broken } } });
    for (const [line, json, status, message] of [
      ['GET sources/order', undefined, 404, /Did you mean "orders"/],
      ['POST views/orders/stop', undefined, 404, /no view "orders"/],
      ['GET topics/none/rows', undefined, 404, /no topic/],
      ['GET topics/orders/rows?limit=10001', undefined, 400, /0 to 10000/],
      ['DELETE sources/orders?cascade=yes', undefined, 400, /true or false/],
      ['POST sources', ORDERS, 409, /already a topic/],
      ['POST sources', [], 400, /JSON object/],
      ['POST sources', { name: 'x' }, 400, /needs a definition/],
      ['POST sources', { name: 'x', sources: ['y'] }, 400, /in place of/],
      ['POST sources', { ...ORDERS, name: 'x', capacty: 1 }, 400, /Did you mean "capacity"/],
      ['POST sources', { name: 'x', connector: { type: 'file' } }, 400, /"file" is not among/],
      ['POST sources', { name: 'x', connector: { type: 'constructor' } }, 400, /not among/],
      ['POST sources', { name: 'x', connector: { type: 'broken' } }, 500, /^It failed/],
      ['POST views', { name: 'v', sql: 'SELECT nope FROM orders' }, 400, /nope/],
      ['POST views', { name: 'v', sql: 'SELECT 1 FROM nowhere' }, 400, /nowhere/],
      ['POST reactions', { name: 'r', type: 'log', topics: 'orders' }, 400, /There are none/],
      ['POST reactions', { name: 'r', type: 'log' }, 400, /needs "topics"/],
    ]) {
      const answer = await call(line, json);
      expect([line, answer.status, answer.body.message]).toEqual([
        line,
        status,
        expect.stringMatching(message),
      ]);
    }
    expect(logs).toEqual([expect.stringContaining('an inner secret')]);
    expect((await call('GET sources')).body).toHaveLength(1);
  });

  it('takes no change from a foreign page, even with CORS on', async () => {
    const { call, origin } = await serve({ sources: [orders] }, {}, [], (app) => app.enableCors());
    for (const headers of [
      { origin: 'https://other.example' },
      { origin: 'null' },
      { 'sec-fetch-site': 'same-site' },
    ])
      for (const line of ['POST sources/orders/stop', 'DELETE sources/orders'])
        expect((await call(line, undefined, headers)).status).toBe(403);
    expect((await call('POST views', { name: 'v' }, { 'content-type': 'text/plain' })).status).toBe(415);
    expect((await call('GET sources/orders')).body.state).toBe('running');
    expect((await call('POST sources/orders/stop', undefined, { origin })).body.state).toBe('stopped');
  });

  it('writes rows exactly, as the wire does', async () => {
    const columns = {
      b: 'bigint',
      d: 'double',
      n: 'numeric',
      y: 'bytes',
      j: 'json',
      t: 'timestamp',
      f: 'boolean',
      s: 'text?',
      i: 'int?',
    };
    const { call, ringside } = await serve({ sources: [defineSource('all', { columns })] });
    const row = { b: 2n ** 62n, n: '0.10', y: Uint8Array.of(1, 255), j: { a: [1] }, t: 1.5, f: false };
    await ringside.source('all').push([
      { ...row, d: -0, s: '"\n' },
      { ...row, d: NaN, i: 0 },
    ]);
    const written = { b: '4611686018427387904', n: '0.10', y: 'Af8=', j: { a: [1] }, t: 1.5, f: false };
    expect((await call('GET topics/all/rows')).body).toMatchObject({
      columns: Object.entries(columns).map(([name, type]) => ({ name, type })),
      rows: [
        { ...written, d: -0, s: '"\n', i: null },
        { ...written, d: 'NaN', s: null, i: 0 },
      ],
    });
  });

  it('lists the subscriptions that lag most first, and serves health and metrics', async () => {
    const { call, ringside, subs } = await serve({ sources: [orders] });
    subs.onChange(orders, () => {}, { name: 'quick' });
    subs.subscribe(orders, { name: 'idle' });
    await ringside.source(orders).push({ id: 1, total: 1 });
    await ringside.settled();
    expect((await call('GET subscriptions?topic=orders&limit=1')).body).toMatchObject({
      total: 2,
      subscriptions: [{ name: 'idle', topic: 'orders', lag: 1 }],
    });
    expect(await call('GET health/ready')).toMatchObject({ status: 200, body: { status: 'up' } });
    const { type, text } = await call('GET metrics');
    expect(type).toMatch(/^text\/plain;.*version=0\.0\.4/);
    expect(text).toContain('ringside_subscriptions_max_lag{topic="orders"} 1\n');
  });

  it("documents just the routes that it has, in its own OpenAPI and in the app's", async () => {
    const registered = [];
    const { app, call } = await serve({ sources: [orders] }, { path: '/admin/live/' }, [], (made) => {
      made.setGlobalPrefix('api');
      if (platform === 'Express') return;
      made
        .getHttpAdapter()
        .getInstance()
        .addHook('onRoute', ({ method, url }) => {
          if (method !== 'HEAD') registered.push(`${method.toLowerCase()} ${url}`);
        });
    });
    for (const { route } of app.getHttpAdapter().getInstance().router?.stack ?? [])
      if (route) registered.push(`${Object.keys(route.methods)} ${route.path}`);
    const { body: own } = await call('GET /api/admin/live/openapi.json');
    const apps = SwaggerModule.createDocument(app, new DocumentBuilder().build());
    const documented = [];
    for (const [path, methods] of Object.entries(own.paths)) {
      for (const [method, { operationId, ...operation }] of Object.entries(methods)) {
        documented.push(`${method} ${own.servers[0].url}${path.replace('{name}', ':name')}`);
        expect(apps.paths[`/api/admin/live${path}`][method]).toMatchObject({
          ...operation,
          operationId: `RingsideManagementController_${operationId}`,
        });
      }
    }
    expect(documented.sort()).toEqual(registered.sort());
    for (const path of ['/status', '/sources/{name}', '/topics/{name}/rows', '/subscriptions', '/health']) {
      const { schema } = own.paths[path].get.responses[200].content['application/json'];
      const { body } = await call(`GET /api/admin/live${path.replace('{name}', 'orders')}`);
      expect(Object.keys(body).sort()).toEqual([...schema.required].sort());
    }
  });

  // Paging does not depend on the platform.
  if (platform !== 'Express') return;

  it("pages through rows in a view's order, and ends a page of large rows early", async () => {
    const notes = defineSource('notes', { columns: { text: 'text' } });
    const sql = 'CREATE VIEW latest AS SELECT id FROM orders ORDER BY id DESC LIMIT 9000';
    const { call, ringside } = await serve({ sources: [orders, notes], sql });
    await ringside.source(orders).push(range(9000).map((id) => ({ id, total: 1 })));
    for (let n = 0; n < 20; n++) await ringside.source(notes).push({ text: 'x'.repeat(2 ** 19) });
    await ringside.settled();
    expect((await call('GET topics/orders/rows')).body.rows).toHaveLength(100);
    const { body } = await call('GET topics/latest/rows?offset=3000&limit=5000');
    expect([body.total, body.rows.map(({ id }) => id)]).toEqual([9000, range(5000, 1000).reverse()]);
    const large = (await call('GET topics/notes/rows')).body;
    expect([large.total, large.rows.length]).toEqual([20, 16]);
  });

  it('gives any page of an ordered view as its snapshot has it', async () => {
    const sql = 'CREATE VIEW cheap AS SELECT id, total FROM orders ORDER BY total';
    const { call, ringside, subs } = await serve({ sources: [orders], sql });
    expect((await call('GET topics/cheap/rows')).body.rows).toEqual([]);
    await ringside.source(orders).push(range(5000).map((id) => ({ id, total: (id * 7919) % 101 })));
    await ringside.settled();
    const { rows } = await subs.snapshot('cheap');
    for (const [offset, limit] of [
      [0, 1],
      [0, 0],
      [2040, 100],
      [4990, 100],
      [5000, 1],
    ])
      expect((await call(`GET topics/cheap/rows?offset=${offset}&limit=${limit}`)).body.rows).toEqual(
        rows.slice(offset, offset + limit),
      );
  });
});
