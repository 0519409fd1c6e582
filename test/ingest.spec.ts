import { once } from 'node:events';
import { request } from 'node:http';
import { connect } from 'node:http2';
import { Gunzip, gzipSync } from 'node:zlib';
import { afterEach, describe, expect, it, jest } from '@jest/globals';
import { Body, Controller, Inject, Injectable, Module, Post, Scope, VersioningType } from '@nestjs/common';
import { APP_GUARD, NestFactory, REQUEST } from '@nestjs/core';
import { ExpressAdapter } from '@nestjs/platform-express';
import { Test } from '@nestjs/testing';
import { tableFromArrays, tableToIPC } from 'apache-arrow';
import {
  defineSource,
  Ringside,
  RingsideIngestModule,
  RingsideModule,
  SourceManager,
  SubscriptionService,
} from 'nestjs-ringside';
import { collect, drain, moduleOf, range, until } from './app.js';
import { FastifyAdapter } from './fastify.js';

const items = defineSource('items', { columns: { id: 'int', push: 'text?' }, key: ['id'] });
const exact = defineSource('exact', {
  columns: {
    big: 'bigint?',
    sum: 'numeric?',
    real: 'double?',
    raw: 'bytes?',
    doc: 'json?',
    text: 'text?',
    int: 'int?',
  },
});
const hidden = defineSource('hidden', { columns: { id: 'int' } });
const NDJSON = 'application/x-ndjson';
const ARROW = 'application/vnd.apache.arrow.stream';

@Controller()
class Echo {
  @Post(['echo', 'ingest/echo'])
  echo(@Body() body) {
    return body;
  }
}

@Injectable()
class KeyGuard {
  constructor(@Inject('KEY') private readonly key) {}

  canActivate(context) {
    const { headers } = context.switchToHttp().getRequest();
    return headers['x-key'] === this.key && headers['content-type'] !== undefined;
  }
}

const apps = [];
afterEach(async () => {
  for (const app of apps.splice(0)) {
    app.getHttpServer().closeAllConnections?.();
    await app.close();
  }
});

describe.each([
  ['Express', ExpressAdapter],
  ['Fastify', FastifyAdapter],
])('HTTP ingest on %s', (platform, Adapter) => {
  async function serve({ ingest = {}, root = {}, providers = [], before = (app) => void app } = {}) {
    const imports = [
      RingsideModule.forRoot({ sources: [items, exact, hidden], shutdownTimeout: 200, ...root }),
      RingsideIngestModule.register({ sources: [items, 'exact'], guards: [], ...ingest }),
    ];
    const app = await NestFactory.create(
      moduleOf({ imports, providers, controllers: [Echo] }),
      new Adapter(),
      {
        logger: false,
        abortOnError: false,
      },
    );
    apps.push(app);
    before(app);
    await app.listen(0, '127.0.0.1');
    const origin = await app.getUrl();
    const [ringside, subs] = [app.get(Ringside), app.get(SubscriptionService)];
    async function post(path, body, type = 'application/json', headers = {}) {
      const response = await fetch(new URL(path, `${origin}/ingest/`), {
        method: 'POST',
        body: typeof body === 'string' || ArrayBuffer.isView(body) ? body : JSON.stringify(body),
        headers: { ...(type && { 'content-type': type }), ...headers },
      });
      const retryAfter = response.headers.get('retry-after');
      return { status: response.status, retryAfter, ...(await response.json()) };
    }
    const watch = (topic) => {
      const channel = subs.subscribe(topic, { bufferSize: 100_000 });
      return async () => (await ringside.settled(), drain(channel));
    };
    return { app, origin, ringside, subs, post, watch };
  }
  const brief = (events) => events.map(({ type, row }) => `${type} ${row.id}`);

  it('takes rows, keys and mixed changes as JSON and NDJSON', async () => {
    const { post, watch } = await serve();
    const seen = watch(items);
    expect(await post('items', { id: 1, push: 'a column' })).toMatchObject({ status: 200, accepted: 1 });
    expect(await post('items', '\ufeff{"id":2}\r\n\r\n{"id":3}', NDJSON)).toMatchObject({ accepted: 2 });
    await post('items?op=delete', [{ id: 1 }]);
    await post('items?op=changes', [{ delete: { id: 2 } }, { push: { id: 4 } }, { delete: { id: 3 } }]);
    await post('items', gzipSync('{"id":5}'), 'application/json; charset=UTF-8', {
      'content-encoding': 'gzip',
    });
    expect(await post('items', [])).toMatchObject({ status: 200, accepted: 0 });
    expect(brief(await seen()).join()).toBe(
      'insert 1,insert 2,insert 3,delete 1,delete 2,insert 4,delete 3,insert 5',
    );
  });

  it('takes Arrow streams and files, and refuses damaged ones', async () => {
    const { post, watch } = await serve();
    const seen = watch(items);
    const ipc = (ids, kind?) => tableToIPC(tableFromArrays({ id: Float64Array.from(ids) }), kind);
    expect(await post('items', Buffer.concat([ipc([1, 2]), ipc([3])]), ARROW)).toMatchObject({ accepted: 3 });
    await post('items?op=delete', ipc([2], 'file'), 'application/vnd.apache.arrow.file');
    const bad = await post('items', Buffer.concat([ipc([7, 8]), ipc([9.5])]), ARROW);
    expect(bad).toMatchObject({ status: 400, row: 2, column: 'id' });
    // The count of its field nodes, which stands before the first node's length, becomes a billion.
    const endless = Buffer.from(ipc(range(77)));
    endless[endless.indexOf(Buffer.of(1, 0, 0, 0, 77, 0, 0, 0)) + 3] = 0x40;
    for (const body of ['', 'not arrow at all', endless, ipc(range(100)).subarray(0, -50)])
      expect(await post('items', body, ARROW)).toMatchObject({ status: 400, code: 'INVALID_BODY' });
    expect(brief(await seen())).toEqual(['insert 1', 'insert 2', 'insert 3', 'delete 2']);
  });

  it('keeps values exact, and refuses a number that it would have to round', async () => {
    const { post, watch } = await serve();
    const seen = watch(exact);
    const lines = [
      '{"big":9007199254740993,"sum":0.12345678901234567890123,"real":0.10000000000000001,"text":"\\"12345678901234567890"}',
      '{"big":"-9223372036854775808","real":"NaN","raw":"AP8=","doc":{"a":[1.5,0.10000000000000001]}}',
      '{"real":-0.0}',
    ];
    expect(await post('exact', lines.join('\n'), NDJSON)).toMatchObject({ status: 200 });
    for (const [column, value] of [
      ['doc', '{"id":9007199254740993}'],
      ['big', '9223372036854775808'],
      ['int', '1.0000000000000000001'],
      ['real', '1e999'],
      ['text', '12345678901234567890'],
      ['raw', '"!!"'],
    ])
      expect(await post('exact', `[{},{"${column}":${value}}]`)).toMatchObject({
        status: 400,
        row: 1,
        column,
      });
    const rows = (await seen()).map(({ row }) => row);
    expect(rows).toMatchObject([
      { big: 9007199254740993n, sum: '0.12345678901234567890123', real: 0.1, text: '"12345678901234567890' },
      { big: -(2n ** 63n), real: NaN, doc: { a: [1.5, 0.1] } },
      { real: -0 },
    ]);
    expect([...rows[1].raw]).toEqual([0, 255]);
  });

  it('writes nothing of a bad request, and says where it is bad', async () => {
    const { post, watch } = await serve();
    const seen = watch(items);
    const changes = [{ push: { id: 1 } }, { delete: { id: 1 } }, { push: { id: 2, psh: '' } }];
    expect(await post('items?op=changes', changes)).toMatchObject({
      status: 400,
      row: 2,
      column: 'psh',
      message: expect.stringContaining('row 2, column "psh"'),
    });
    expect(await post('items', '{"id":1}\n\n{"id":', NDJSON)).toMatchObject({ status: 400, row: 1, line: 3 });
    expect(await post('items?op=changes', { id: 1 })).toMatchObject({ status: 400, row: 0 });
    for (const body of [
      '',
      'null',
      '[[]]',
      '12345678901234567890',
      Buffer.from('{"id":1,"push":"\xff"}', 'latin1'),
    ])
      expect(await post('items', body)).toMatchObject({ status: 400 });
    expect(await post('items?op=upsert', { id: 1 })).toMatchObject({ status: 400 });
    expect(await post('exact?op=delete', {})).toMatchObject({ status: 400 });
    expect(await seen()).toEqual([]);
  });

  it('takes a body of many slices as one commit, and counts its rows from its start', async () => {
    const sql = 'CREATE VIEW total AS SELECT count(*) AS n FROM items';
    const { app, post, subs } = await serve({ root: { sql } });
    await app.get(Ringside).settled();
    const totals = subs.subscribe('total');
    const pushes = range(300).map((id) => ({ push: { id, push: 'x'.repeat(3000) } }));
    const lines = (changes) => changes.map((change) => JSON.stringify(change)).join('\n\n');
    for (const bad of [{ push: { id: 'x' } }, { delete: { id: 1.5 } }, { id: 1 }]) {
      const refused = { status: 400, row: 300, message: expect.stringMatching(/row 300\b/i) };
      expect(await post('items?op=changes', [...pushes, bad])).toMatchObject(refused);
      expect(await post('items?op=changes', lines([...pushes, bad]), NDJSON)).toMatchObject(refused);
    }
    expect(await post('items?op=changes', `${lines(pushes)}\n{`, NDJSON)).toMatchObject({
      row: 300,
      line: 600,
    });
    expect((await subs.snapshot(items)).rows).toEqual([]);
    expect(await post('items?op=changes', [...pushes, { delete: { id: 0 } }])).toMatchObject({
      accepted: 301,
    });
    await app.get(Ringside).settled();
    expect(drain(totals).map(({ row }) => row.n)).toEqual([299]);
  });

  it('refuses what a foreign page could post, and answers alike for unlisted and unknown sources', async () => {
    const { post } = await serve();
    for (const type of [
      'text/plain',
      'text/plain; application/json',
      'application/x-www-form-urlencoded',
      'multipart/form-data; boundary=x',
      'application/json; charset=utf-16',
      '',
    ])
      expect(await post('items', Buffer.from('{"id":1}'), type)).toMatchObject({ status: 415 });
    expect(await post('hidden', { id: 1 })).toMatchObject({ status: 404 });
    expect(await post('hidden', { id: 1 })).toEqual(await post('absent', { id: 1 }));
  });

  it('takes large bodies under a prefix and a version, while other routes keep their parser and its limit', async () => {
    const { post } = await serve({
      before(app) {
        app.setGlobalPrefix('api').enableVersioning({ type: VersioningType.URI, defaultVersion: '1' });
        if (platform === 'Express') app.useBodyParser('json');
      },
    });
    const large = { id: 1, push: 'x'.repeat(1_200_000) };
    expect(await post('/api/v1/ingest/items', large)).toMatchObject({ status: 200 });
    expect(await post('/api/v1/echo', large).catch(() => ({ status: 413 }))).toMatchObject({ status: 413 });
    for (const path of ['/api/v1/echo', '/api/v1/ingest/echo'])
      expect(await post(path, { a: 1 })).toMatchObject({ status: 201, a: 1 });
  });

  it('works in a testing module, behind middleware, and registered twice with guards of its own', async () => {
    let passed = 0;
    @Module({
      imports: [
        RingsideModule.forRoot({ sources: [items] }),
        RingsideIngestModule.register({ sources: [items], guards: [], path: 'open' }),
        RingsideIngestModule.register({ sources: [items], guards: [KeyGuard], path: 'shut' }),
      ],
      providers: [KeyGuard, { provide: 'KEY', useValue: 'open' }],
    })
    class App {
      configure(consumer) {
        consumer.apply((_, __, next) => (passed++, next())).forRoutes({ path: '*all', method: 1 });
      }
    }
    const module = await Test.createTestingModule({ imports: [App] }).compile();
    const app = module.createNestApplication(new Adapter());
    apps.push(app);
    await app.listen(0, '127.0.0.1');
    const init = { method: 'POST', body: '{"id":1}', headers: { 'content-type': 'application/json' } };
    const status = async (path) => (await fetch(`${await app.getUrl()}/${path}/items`, init)).status;
    expect([await status('open'), await status('shut'), passed]).toEqual([200, 403, 2]);
  });

  it('goes on after a sender has left in the middle of a body', async () => {
    const { post, origin, watch } = await serve();
    const seen = watch(items);
    const cut = request(`${origin}/ingest/items`, { method: 'POST', headers: { 'content-type': NDJSON } });
    await new Promise((resolve) => cut.write('{"id":1}\n', resolve));
    await post('items', { id: 2 });
    cut.on('error', () => undefined).destroy();
    await post('items', { id: 3 });
    expect(brief(await seen())).toEqual(['insert 2', 'insert 3']);
  });

  it('answers 413 for a declared, a chunked and an inflated body', async () => {
    const { post, origin } = await serve({
      ingest: { maxBodyBytes: 1000, path: 'in', sources: (name) => name === 'items' },
    });
    const body = JSON.stringify({ id: 1, push: 'x'.repeat(5000) });
    expect(await post('/in/items', body)).toMatchObject({ status: 413 });
    expect(await post('/in/items', gzipSync(body), NDJSON, { 'content-encoding': 'gzip' })).toMatchObject({
      status: 413,
    });
    expect(await post('/in/exact', {})).toMatchObject({ status: 404 });
    const chunked = request(`${origin}/in/items`, { method: 'POST', headers: { 'content-type': NDJSON } });
    chunked.write(body);
    expect((await once(chunked, 'response'))[0].statusCode).toBe(413);
    chunked.destroy();
  });

  it('inflates one body at a time, so that small requests cannot fill its memory', async () => {
    const { post } = await serve();
    const open = new Set();
    let most = 0;
    const { _transform: transform } = Gunzip.prototype;
    const spy = jest.spyOn(Gunzip.prototype, '_transform').mockImplementation(function (...given) {
      most = Math.max(most, open.add(this.prependOnceListener('end', () => open.delete(this))).size);
      transform.apply(this, given);
    });
    const bodies = range(4).map((id) => gzipSync(`{"id":${id}}`.padEnd(2 ** 21)));
    const answers = await Promise.all(
      bodies.map((body) => post('items', body, undefined, { 'content-encoding': 'gzip' })),
    ).finally(() => spy.mockRestore());
    expect([most, answers.map(({ status }) => status)]).toEqual([1, [200, 200, 200, 200]]);
  });

  it('runs a guard that is request-scoped', async () => {
    @Injectable({ scope: Scope.REQUEST })
    class Scoped {
      constructor(@Inject(REQUEST) private readonly request) {}
      canActivate() {
        return this.request.headers['x-key'] === 'open';
      }
    }
    const { post } = await serve({ ingest: { guards: [Scoped] }, providers: [Scoped] });
    const status = async (key) => (await post('items', { id: 1 }, undefined, { 'x-key': key })).status;
    expect([await status('open'), await status('shut')]).toEqual([200, 403]);
  });

  it('runs global guards and its own, which inject providers, before it reads the body', async () => {
    const global = { canActivate: (context) => !context.switchToHttp().getRequest().headers['x-banned'] };
    const { post, origin } = await serve({
      ingest: { guards: [KeyGuard] },
      providers: [
        { provide: 'KEY', useValue: 'open' },
        { provide: APP_GUARD, useValue: global },
      ],
    });
    const status = async (headers) => (await post('items', { id: 1 }, undefined, headers)).status;
    expect(await status({ 'x-key': 'open' })).toBe(200);
    expect(await status({ 'x-key': 'open', 'x-banned': '1' })).toBe(403);
    const headers = { 'content-type': 'application/json', 'content-length': 50_000 };
    const unfinished = request(`${origin}/ingest/items`, { method: 'POST', headers });
    unfinished.write('[');
    expect((await once(unfinished, 'response'))[0].statusCode).toBe(403);
    unfinished.destroy();
  });

  it('answers 429 while the source is full, and never writes the refused rows', async () => {
    const { post, subs } = await serve();
    const channel = subs.subscribe(items, { bufferSize: 2, backpressure: 'block' });
    await post('items', [{ id: 1 }, { id: 2 }]);
    expect(await post('items', { id: 3 })).toMatchObject({
      status: 429,
      code: 'SOURCE_FULL',
      retryAfter: '1',
    });
    expect(drain(channel)).toHaveLength(2);
    expect(await post('items', { id: 4 })).toMatchObject({ status: 200 });
    expect(brief(drain(channel))).toEqual(['insert 4']);
  });

  it('answers 507 once a table is full, and still takes the deletes that make room', async () => {
    const { post, subs } = await serve({ root: { maxStateBytes: 100_000 } });
    await post('items', { id: 1, push: 'x'.repeat(100_000) });
    expect(await post('items', { id: 2 })).toMatchObject({
      status: 507,
      code: 'STATE_FULL',
      retryAfter: null,
    });
    expect(await post('items?op=delete', { id: 1 })).toMatchObject({ status: 200 });
    expect(await post('items', { id: 3 })).toMatchObject({ status: 200 });
    expect((await subs.snapshot(items)).rows).toEqual([{ id: 3, push: null }]);
  });

  it('answers 429 while unfinished bodies hold 64 MiB, and takes requests again when they have gone', async () => {
    const { app, origin, post, subs } = await serve({ ingest: { maxBodyBytes: 2 ** 24 } });
    const sockets = [];
    app.getHttpServer().on('connection', (socket) => sockets.push(socket));
    const body = Buffer.alloc(2 ** 24, ' ');
    const options = { method: 'POST', headers: { 'content-type': 'application/json' }, agent: false };
    const unfinished = range(4).map(() => request(`${origin}/ingest/items`, options).on('error', () => {}));
    for (const each of unfinished) each.write(body);
    const sent = (n) => unfinished[n].socket?.bytesWritten ?? 0;
    await until(() => range(4).every((n) => sent(n) > body.length && sockets[n]?.bytesRead === sent(n)));
    expect(await post('items', { id: 1 })).toMatchObject({ status: 429, code: 'BUSY', retryAfter: '1' });
    for (const each of unfinished) each.destroy();
    await until(() => sockets.slice(0, 4).every(({ closed }) => closed));
    expect(await post('items', { id: 2 })).toMatchObject({ status: 200 });
    expect((await subs.snapshot(items)).rows).toEqual([{ id: 2, push: null }]);
  });

  it('takes a guard whose canActivate is a property, and refuses at boot a class that has none', async () => {
    class Shut {
      canActivate = () => false;
    }
    expect(await (await serve({ ingest: { guards: [Shut] } })).post('items', { id: 1 })).toMatchObject({
      status: 403,
    });
    await expect(serve({ ingest: { guards: [Echo] } })).rejects.toThrow(
      'Echo is listed in "guards", but has no canActivate()',
    );
  });

  it('answers 409 for a read-only source, and 503 for one that is bootstrapping or stopped', async () => {
    let finish;
    const { app, post, subs } = await serve({
      root: {
        connectors: [{ sources: [exact], exclusive: true, run: ({ signal }) => once(signal, 'abort') }],
        bootstrap: [{ sources: [items], run: () => new Promise((resolve) => (finish = resolve)) }],
      },
    });
    const events = collect(subs, items);
    expect(await post('exact', {})).toMatchObject({ status: 409, code: 'READ_ONLY' });
    expect(await post('items', { id: 1 })).toMatchObject({
      status: 503,
      code: 'BOOTSTRAPPING',
      retryAfter: '1',
    });
    finish();
    await until(() => app.get(Ringside).status().sources[0].state === 'running');
    await post('items', { id: 2 });
    await app.get(SourceManager).stop(items);
    expect(await post('items', { id: 3 })).toMatchObject({ status: 503, code: 'STOPPED' });
    expect(brief(events)).toEqual(['insert 2']);
  });
});

it('ingests over HTTP/2', async () => {
  const imports = [
    RingsideModule.forRoot({ sources: [items] }),
    RingsideIngestModule.register({ sources: [items], guards: [] }),
  ];
  const app = await NestFactory.create(moduleOf({ imports }), new FastifyAdapter({ http2: true }), {
    logger: false,
  });
  apps.push(app);
  await app.listen(0, '127.0.0.1');
  const session = connect(await app.getUrl());
  const stream = session.request({ ':method': 'POST', ':path': '/ingest/items', 'content-type': NDJSON });
  const answer = await stream.end('{"id":1}').toArray();
  session.close();
  expect(answer.join('')).toBe('{"accepted":1}');
});

it.each([
  [{ sources: [] }, 'guards'],
  [{ guards: [] }, 'sources'],
  [{ sources: [], guards: [undefined] }, 'guards'],
  [{ sources: [], guards: [], maxBody: 1 }, 'maxBody'],
])('the ingest module refuses the options %j', (options, option) => {
  expect(() => RingsideIngestModule.register(options)).toThrow(
    expect.objectContaining({ details: { option } }),
  );
});
