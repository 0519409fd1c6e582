import { get } from 'node:http';
import { connect } from 'node:http2';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterEach, describe, expect, it } from '@jest/globals';
import {
  BadRequestException,
  Controller,
  Header,
  Injectable,
  Param,
  Query,
  Req,
  Sse,
  UseGuards,
  UseInterceptors,
} from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { ExpressAdapter } from '@nestjs/platform-express';
import {
  defineSource,
  Ringside,
  RingsideModule,
  SubscriptionRegistry,
  SubscriptionService,
} from 'nestjs-ringside';
import { RingsideSse, RemoteSubscriptions } from 'nestjs-ringside/gateway';
import { map } from 'rxjs';
import { moduleOf, range, until } from './app.js';
import { lines, listen, longLines, openStream, order, orders } from './gateways.js';
import { FastifyAdapter } from './fastify.js';

const big = defineSource('big', { columns: { n: 'bigint' } });
let pending;

@Injectable()
class Session {
  canActivate(context) {
    const request = context.switchToHttp().getRequest();
    request.user = request.headers['x-user'];
    return request.user !== undefined;
  }
}

/** It leaves out what is undefined, wraps the rest, and then sets a header. */
const wrapping = {
  intercept: (context, next) =>
    next.handle().pipe(
      map((body) => {
        context.switchToHttp().getResponse().header('x-after', 'yes');
        return { data: JSON.parse(JSON.stringify(body ?? null)) };
      }),
    ),
};

@Controller('live')
class Routes {
  constructor(private readonly subs: SubscriptionService) {}

  @RingsideSse('mine', orders)
  @UseGuards(Session)
  mine(@Req() { user }, @Query('for') time) {
    return {
      where: { tenant: user },
      columns: ['id', 'total'],
      expiresAt: time && Date.now() + Number(time),
    };
  }

  @Header('x-app', 'yes')
  @RingsideSse('topics/:topic', undefined, { heartbeat: 50, history: 3 })
  any(@Param('topic') topic) {
    if (topic === 'odd') throw new BadRequestException('odd');
    return topic === 'big' ? undefined : topic !== 'orders' && {};
  }

  @UseInterceptors(wrapping)
  @RingsideSse('intercepted', orders)
  @UseInterceptors(wrapping)
  intercepted(@Query('tenant') tenant) {
    return { where: { tenant } };
  }

  @RingsideSse('lines', lines)
  lines() {
    return {};
  }

  @RingsideSse('pending', orders)
  pending(@Req() request) {
    return new Promise((resolve) => (pending = { resolve, request }));
  }

  @Sse('plain')
  plain() {
    return this.subs.observe(big, { from: 'snapshot', events: ['snapshot', 'ready', 'insert'] });
  }
}

const apps = [];
afterEach(async () => {
  for (const app of apps.splice(0)) await app.close();
});

describe.each([
  ['Express', ExpressAdapter],
  ['Fastify', FastifyAdapter],
])('an event stream on %s', (_, Adapter) => {
  async function start(prepare = (app) => void app) {
    const logs = [];
    const imports = [RingsideModule.forRoot({ sources: [orders, lines, big] })];
    const app = await NestFactory.create(
      moduleOf({ imports, controllers: [Routes], providers: [RemoteSubscriptions] }),
      new Adapter(),
      {
        logger: { log() {}, warn: (line) => logs.push(line), error: (line) => logs.push(line) },
      },
    );
    apps.push(app);
    prepare(app);
    const { port } = await listen({ app });
    const source = (topic) => app.get(Ringside).source(topic);
    const open = (path, headers?) => openStream(port, `/live/${path}`, headers);
    return { app, logs, port, source, open, registry: app.get(SubscriptionRegistry) };
  }

  it("streams what the route's method grants, behind its guards, and resumes from Last-Event-ID", async () => {
    const { source, open, registry, logs } = await start();
    await source(orders).push([order(1), order(2, 'b')]);
    expect((await open('mine')).response.statusCode).toBe(403);
    const first = await (await open('mine', { 'x-user': 'a' })).ready();
    expect(first.response.headers).toMatchObject({
      'content-type': 'text/event-stream',
      'cache-control': 'no-store, no-transform',
    });
    await source(orders).push(order(3));
    await until(() => first.size === 2);
    expect(first.rows).toEqual([
      { id: 1, total: 1 },
      { id: 3, total: 3 },
    ]);
    const position = expect.stringMatching(/^w1\./);
    expect(first.events.map(({ id }) => id)).toEqual([undefined, 'none', undefined, position, position]);
    first.request.destroy();
    await until(() => registry.size === 0);

    await source(orders).push([order(4), order(5, 'b')]);
    const headers = { 'last-event-id': first.events.at(-1).id };
    const again = await open(`mine?position=${first.events[3].id}`, { 'x-user': 'a', ...headers });
    await again.first('changes');
    expect([again.types, again.rows]).toEqual([['subscribed', 'changes'], [{ id: 4, total: 4 }]]);
    const other = await (await open('mine', { 'x-user': 'b', ...headers })).ready();
    expect([other.types[1], other.rows.map(({ id }) => id), logs]).toEqual(['reset', [2, 5], []]);
  });

  it('keeps a text with blank lines and "data:" in it as one event, intact', async () => {
    const { source, open } = await start();
    const stream = await (await open('lines')).ready();
    const text = 'a\n\ndata: {"type":"reset"}\n\n\r\rid: 7\r\nevent: x\n\n\0';
    await source(lines).push({ n: 1, tenant: '', text });
    await stream.first('changes');
    expect([stream.rows[0].text, stream.types]).toEqual([text, ['subscribed', 'reset', 'ready', 'changes']]);
  });

  it("takes a client's filter and history from the query, keeps the app's headers, and sends heartbeats", async () => {
    const { source, open } = await start();
    await source(lines).push(longLines(10));
    const stream = await (await open('topics/lines?history=2&where={"n":{"lt":5}}&other=1')).ready();
    for (const query of ['', '?history=5'])
      expect((await (await open(`topics/lines${query}`)).ready()).size).toBe(3);
    await until(() => stream.comments >= 2);
    expect([stream.rows.map(({ n }) => n), stream.response.headers['x-app']]).toEqual([[3, 4], 'yes']);
  });

  it('answers a refusal with a status, the same for a forbidden topic as for a missing one', async () => {
    const { open, registry, logs, port } = await start();
    const bodyOf = async (path) => (await open(`topics/${path}`)).body;
    expect(await bodyOf('nothing')).toMatchObject({ statusCode: 404, code: 'UNKNOWN_TOPIC' });
    expect(await bodyOf('orders?where={"x":1}')).toEqual(await bodyOf('nothing?where={"x":1}'));
    for (const query of ['where=n>1', 'where="n>1"', 'where={"x":1}'])
      expect(await bodyOf(`lines?${query}`)).toMatchObject({ statusCode: 400, code: 'INVALID_FILTER' });
    for (const query of ['history=x', 'format=arrow'])
      expect(await bodyOf(`lines?${query}`)).toMatchObject({ statusCode: 400, code: 'INVALID_MESSAGE' });
    expect(await bodyOf('odd')).toMatchObject({ statusCode: 400, message: 'odd' });
    expect(await bodyOf('big')).toMatchObject({ statusCode: 503 });
    expect((await fetch(`http://127.0.0.1:${port}/live/lines`, { method: 'HEAD' })).status).toBe(200);
    expect([registry.size, logs]).toEqual([
      0,
      [expect.stringContaining('Routes.any must give a grant or false')],
    ]);
  });

  it('keeps the grant from interceptors, and lets them set headers', async () => {
    const { source, open } = await start();
    await source(orders).push([order(1), order(2, 'b')]);
    const stream = await (await open('intercepted?tenant=b')).ready();
    expect([stream.rows, stream.response.headers['x-after']]).toEqual([[order(2, 'b')], 'yes']);
    expect((await open('intercepted')).body).toMatchObject({ statusCode: 503 });
  });

  it('refuses a foreign Origin unless CORS allows it', async () => {
    const { open, port } = await start((app) => app.enableCors({ origin: ['https://app.example'] }));
    expect((await open('lines', { origin: 'https://other.example' })).response.statusCode).toBe(403);
    await (await open('lines', { origin: `http://127.0.0.1:${port}` })).ready();
    const allowed = await (await open('lines', { origin: 'https://app.example' })).ready();
    expect(allowed.response.headers['access-control-allow-origin']).toBe('https://app.example');
  });

  it('ends when its grant expires or is revoked', async () => {
    const { app, open, registry } = await start();
    const [brief, revoked, kept] = await Promise.all(
      [
        ['mine?for=200', 'a'],
        ['mine', 'b'],
        ['mine', 'c'],
      ].map(([path, user]) => open(path, { 'x-user': user })),
    );
    expect(app.get(RemoteSubscriptions).revoke(({ request }) => request.user === 'b')).toBe(1);
    await until(() => brief.ended && revoked.ended);
    expect([brief.find('error').code, revoked.find('error').code, kept.ended, registry.size]).toEqual([
      'EXPIRED',
      'REVOKED',
      false,
      1,
    ]);
  });

  it('keeps no subscription for a client that leaves while its grant is pending', async () => {
    const { app, port, registry, logs } = await start();
    pending = undefined;
    const request = get(`http://127.0.0.1:${port}/live/pending`).on('error', () => {});
    await until(() => pending);
    request.destroy();
    await until(() => pending.request.socket.destroyed);
    pending.resolve({});
    await sleep(10);
    expect([registry.size, app.get(RemoteSubscriptions).revoke(() => true), logs]).toEqual([0, 0, []]);
  });

  it('stops writing to a client that does not read, loses nothing, and lets the app close', async () => {
    const { app, source, open } = await start();
    const stream = await (await open('lines')).ready();
    stream.response.pause();
    await source(lines).push(longLines(16_000));
    const [subscription] = app.get(SubscriptionRegistry).list();
    await sleep(300);
    expect(subscription.metrics().lag).toBeGreaterThan(0);
    stream.response.resume();
    await app.close();
    await until(() => stream.ended);
    expect(stream.rows.map(({ n }) => n).join() === range(16_000).join()).toBe(true);
  });

  it('can also be a plain @Sse route that returns an Observable', async () => {
    const { source, open } = await start();
    await source(big).push({ n: 2n ** 60n });
    const stream = await (await open('plain')).ready();
    await source(big).push({ n: 1n });
    await stream.first('insert');
    expect(stream.events.map(({ event }) => event)).toEqual(['snapshot', 'ready', 'insert']);
    expect(stream.messages[0]).toMatchObject({
      row: { n: String(2n ** 60n) },
      position: stream.events[0].id,
    });
  });
});

it('refuses a route that names no topic', () => {
  expect(() => RingsideSse('live')).toThrow(/@RingsideSse\("live"\): a topic is a name/);
  expect(() => RingsideSse(orders)).toThrow(/the path comes first/);
});

it('streams over HTTP/2', async () => {
  const imports = [RingsideModule.forRoot({ sources: [lines] })];
  const adapter = new FastifyAdapter({ http2: true, forceCloseConnections: true });
  const app = await NestFactory.create(moduleOf({ imports, controllers: [Routes] }), adapter, {
    logger: false,
  });
  apps.push(app);
  const origin = `http://127.0.0.1:${(await listen({ app })).port}`;
  const session = connect(origin);
  let text = '';
  session.request({ ':path': '/live/lines', origin }).on('data', (part) => (text += part));
  await until(() => text.includes('"ready"'));
  await app.get(Ringside).source(lines).push(longLines(3000));
  await until(() => text.includes('"n":2999'));
  session.destroy();
  await until(() => app.get(SubscriptionRegistry).size === 0);
  expect(text.match(/"insert"/g)).toHaveLength(3000);
});
