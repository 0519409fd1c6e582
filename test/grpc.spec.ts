import { createRequire } from 'node:module';
import { setTimeout as sleep } from 'node:timers/promises';
import { inspect, promisify } from 'node:util';
import { afterEach, describe, expect, it } from '@jest/globals';
import { defineSource, SourceManager } from 'nestjs-ringside';
import { grpcReaction, grpcSource } from 'nestjs-ringside/grpc';
import { boot, collect, drain, ns, numbered, range, until } from './app.js';
import { selfSigned } from './certificate.js';

const require = createRequire(import.meta.url);
const grpc = require('@grpc/grpc-js');
const { Ingest, Receiver } = grpc.loadPackageDefinition(
  require('@grpc/proto-loader').loadSync(require.resolve('nestjs-ringside/ringside.proto'), {
    longs: String,
    enums: String,
  }),
).ringside.v1;
const { status } = grpc;

const ticks = defineSource('ticks', { columns: { n: 'int', pad: 'text?' }, key: ['n'] });
const exact = defineSource('exact', {
  columns: {
    big: 'bigint',
    real: 'double',
    raw: 'bytes',
    doc: 'json',
    sum: 'numeric',
    ok: 'boolean',
    none: 'text?',
  },
});
const ROW = {
  big: 2n ** 63n - 1n,
  real: NaN,
  raw: Uint8Array.of(0, 255),
  doc: { a: [1] },
  sum: '0.10',
  ok: false,
  none: null,
};
const VALUES = {
  big: { int64Value: '9223372036854775807' },
  real: { numberValue: NaN },
  raw: { bytesValue: Buffer.of(0, 255) },
  doc: { jsonValue: '{"a":[1]}' },
  sum: { stringValue: '0.10' },
  ok: { boolValue: false },
  none: {},
};
const tick = (n, pad = '') => ({ values: { n: { int64Value: n }, pad: { stringValue: pad } } });
const pushOf = (n, pad?) => ({ source: 'ticks', changes: [{ push: tick(n, pad) }] });

const cleanups = [];
afterEach(() => cleanups.splice(0).forEach((cleanup) => cleanup()));

describe('grpcSource', () => {
  async function start(options = {}, factory = grpcSource) {
    const ports = [];
    const connector = factory([ticks, 'exact'], {
      port: 0,
      onListening: ({ port }) => ports.push(port),
      ...options,
    });
    const made = await boot({ sources: [ticks, exact], connectors: [connector], shutdownTimeout: 2000 });
    await until(() => ports.length > 0);
    function connect(credentials = grpc.credentials.createInsecure()) {
      const settings = { 'grpc.enable_http_proxy': 0, 'grpc.ssl_target_name_override': 'localhost' };
      const client = new Ingest(`127.0.0.1:${ports.at(-1)}`, credentials, settings);
      cleanups.push(() => client.close());
      const write = (...args) => promisify(client.Write.bind(client))(...args).catch((error) => error);
      function stream() {
        let call;
        const result = new Promise(
          (resolve) => (call = client.WriteStream((error, done) => resolve(error ?? done))),
        );
        return { call, result };
      }
      return { write, stream };
    }
    return { ...made, ...connect(), connect, ports };
  }

  it('writes exact values, from either build', async () => {
    for (const factory of [grpcSource, require('nestjs-ringside/grpc').grpcSource]) {
      const { write, subs } = await start({}, factory);
      const channel = subs.subscribe(exact);
      expect(await write({ source: 'exact', changes: [{ push: { values: VALUES } }] })).toEqual({
        commits: '1',
        changes: '1',
      });
      const { row } = channel.poll();
      expect({ ...row, raw: [...row.raw] }).toEqual({ ...ROW, raw: [0, 255] });
    }
  });

  it('makes each message one commit, all or nothing', async () => {
    const { write, subs } = await start({ maxMessageBytes: 1000 });
    const channel = subs.subscribe(ticks);
    const changes = [{ push: tick(1) }, { delete: tick(1) }];
    const bad = await write({ source: 'ticks', changes: [...changes, { push: tick('9007199254740993') }] });
    expect(bad).toMatchObject({
      code: status.INVALID_ARGUMENT,
      details: expect.stringContaining('row 2, column "n"'),
    });
    expect(bad.metadata.getMap()).toMatchObject({ 'ringside-row': '2', 'ringside-commits': '0' });
    expect((await write({ source: 'ticks', changes: [{}] })).code).toBe(status.INVALID_ARGUMENT);
    expect((await write({ source: 'öther', changes })).code).toBe(status.NOT_FOUND);
    expect((await write(pushOf(1, 'x'.repeat(2000)))).code).toBe(status.RESOURCE_EXHAUSTED);
    await write({ source: 'ticks', changes });
    expect(drain(channel).map(({ type }) => type)).toEqual(['insert', 'delete']);
  });

  it('ends a stream at its first bad message, and says how many were written', async () => {
    const { stream, subs } = await start();
    const channel = subs.subscribe(ticks);
    const { call, result } = stream();
    for (const n of [0, 1, 2 ** 40, 3]) call.write(pushOf(n));
    const error = await result;
    expect(error).toMatchObject({
      code: status.INVALID_ARGUMENT,
      details: expect.stringContaining('first 2 messages'),
    });
    expect(error.metadata.get('ringside-commits')).toEqual(['2']);
    expect(ns(drain(channel))).toEqual([0, 1]);
  });

  it('stops reading a stream while the source is full, and loses nothing', async () => {
    const { stream, subs } = await start();
    const channel = subs.subscribe(ticks, { bufferSize: 2, backpressure: 'block' });
    const { call, result } = stream();
    let sent = 0;
    for (const n of range(200)) call.write(pushOf(n, 'x'.repeat(30_000)), () => sent++);
    call.end();
    await until(() => channel.metrics().lag === 2);
    for (let last = -1; last !== sent; await sleep(200)) last = sent;
    expect(sent).toBeLessThan(50);
    for (const n of range(200)) expect((await channel.recv()).row.n).toBe(n);
    expect(await result).toEqual({ commits: '200', changes: '200' });
  });

  it('drops a waiting write whose caller has given up, and bounds the open calls', async () => {
    const { write, subs, ringside } = await start({ maxCalls: 2 });
    const channel = subs.subscribe(ticks, { bufferSize: 1, backpressure: 'block' });
    await write(pushOf(0));
    const waiting = write(pushOf(1));
    expect((await write(pushOf(2), { deadline: Date.now() + 400 })).code).toBe(status.DEADLINE_EXCEEDED);
    expect((await write(pushOf(3))).code).toBe(status.RESOURCE_EXHAUSTED);
    const events = collect(subs, ticks);
    channel.cancel();
    await waiting;
    await write(pushOf(4));
    await ringside.settled();
    expect(ns(events)).toEqual([1, 4]);
  });

  it('ends open streams when it stops, and listens again when it starts', async () => {
    const { app, stream, subs, connect, ports, logs } = await start();
    const events = collect(subs, ticks);
    const { call, result } = stream();
    call.write(pushOf(0));
    await until(() => events.length === 1);
    await app.get(SourceManager).stop(ticks);
    const error = await result;
    expect([error.code, error.metadata.get('ringside-commits')]).toEqual([status.UNAVAILABLE, ['1']]);
    await app.get(SourceManager).start(ticks);
    await until(() => ports.length === 2);
    expect(await connect().write(pushOf(1))).toMatchObject({ commits: '1' });
    expect(logs).toEqual([]);
  });

  it('takes calls only over its TLS, and with its token', async () => {
    const pems = selfSigned();
    const { write, connect, subs } = await start({ token: 'hush', tls: pems });
    const channel = subs.subscribe(ticks);
    const bearer = (token) => grpc.Metadata.fromHttp2Headers({ authorization: `Bearer ${token}` });
    const secure = connect(grpc.credentials.createSsl(Buffer.from(pems.cert)));
    expect((await write(pushOf(0), bearer('hush'))).code).toBe(status.UNAVAILABLE);
    expect((await secure.write(pushOf(1), bearer('other'))).code).toBe(status.UNAUTHENTICATED);
    const { call, result } = secure.stream();
    call.write(pushOf(2));
    expect((await result).code).toBe(status.UNAUTHENTICATED);
    await secure.write(pushOf(3), bearer('hush'));
    expect(ns(drain(channel))).toEqual([3]);
  });

  it('takes calls only with a certificate that its `ca` has signed', async () => {
    const [own, trusted, stranger] = [selfSigned(), selfSigned(), selfSigned()];
    const { connect, subs } = await start({ tls: { ...own, ca: trusted.cert } });
    const channel = subs.subscribe(ticks);
    const codes = [];
    for (const [n, { key, cert }] of [{}, stranger, trusted].entries()) {
      const pems = [own.cert, key, cert].map((pem) => pem && Buffer.from(pem));
      codes.push((await connect(grpc.credentials.createSsl(...pems)).write(pushOf(n))).code);
    }
    expect([codes, ns(drain(channel))]).toEqual([[status.UNAVAILABLE, status.UNAVAILABLE, undefined], [2]]);
  });

  it('logs the port that the system has picked, unless `onListening` is told', async () => {
    const { connect, ports, logs: quiet } = await start();
    const { logs, subs } = await boot({ sources: [ticks], connectors: [grpcSource(ticks, { port: 0 })] });
    const channel = subs.subscribe(ticks);
    await until(() => logs.length > 0);
    ports.push(/listens on 127\.0\.0\.1:(\d+)/.exec(logs[0])[1]);
    await connect().write(pushOf(1));
    expect([ns(drain(channel)), quiet]).toEqual([[1], []]);
  });

  it('is in error while its port is taken', async () => {
    const { ports } = await start();
    const { ringside } = await boot({
      sources: [ticks],
      connectors: [grpcSource(ticks, { port: ports[0] })],
    });
    await until(() => ringside.status().connectors[0].state === 'error');
    expect(ringside.status().connectors[0].error.message).toContain('EADDRINUSE');
  });

  it.each([
    [{}, 'port'],
    [{ port: 0, host: '0.0.0.0' }, 'token'],
    [{ port: 0, token: 'hush hush' }, 'token'],
    [{ port: 0, tls: {} }, 'tls'],
    [{ port: 0, prot: 1 }, 'prot'],
  ])('refuses %j', (options, option) => {
    expect(() => grpcSource(ticks, options)).toThrow(
      expect.objectContaining({
        details: expect.objectContaining({ option }),
        message: expect.not.stringContaining('hush'),
      }),
    );
  });
});

describe('grpcReaction', () => {
  /** `answers` are for the first calls: an error, or 'hang'. */
  async function start(source, options, answers = [], credentials = grpc.ServerCredentials.createInsecure()) {
    const calls = [];
    const server = new grpc.Server();
    server.addService(Receiver.service, {
      Deliver(call, answer) {
        calls.push(call);
        const error = answers.shift();
        if (error !== 'hang') answer(error, {});
      },
    });
    cleanups.push(() => server.forceShutdown());
    const port = await promisify(server.bindAsync.bind(server))('127.0.0.1:0', credentials);
    const target = `${options.tls ? 'localhost' : '127.0.0.1'}:${port}`;
    const reaction = grpcReaction(source, { target, retry: { backoff: 1 }, ...options });
    const made = await boot({ sources: [source], reactions: [reaction], shutdownTimeout: 400 });
    return { ...made, calls, source: made.ringside.source(source) };
  }

  it('sends batches of exact values, with its token and its certificate', async () => {
    const pems = selfSigned();
    const [cert, key] = [Buffer.from(pems.cert), Buffer.from(pems.key)];
    const credentials = grpc.ServerCredentials.createSsl(
      cert,
      [{ cert_chain: cert, private_key: key }],
      true,
    );
    const options = {
      batch: { maxSize: 2 },
      token: 'hush',
      metadata: { 'X-A': 'b' },
      tls: { ...pems, ca: cert },
    };
    const { source, calls, ringside } = await start(exact, options, [], credentials);
    await source.push([ROW, ROW, ROW]);
    await ringside.settled();
    expect(calls.map(({ request }) => request.events.length)).toEqual([2, 1]);
    const [{ request, metadata }] = calls;
    expect(request.events[1]).toMatchObject({ type: 'INSERT', topic: 'exact', sequence: '2' });
    expect(request.events[1].row.values).toEqual(VALUES);
    expect(metadata.getMap()).toMatchObject({
      authorization: 'Bearer hush',
      'x-a': 'b',
      'idempotency-key': request.idempotencyKey,
    });
  });

  it('retries with the same key after an error or its deadline', async () => {
    const answers = [null, { code: status.UNAVAILABLE }, 'hang'];
    const { source, calls, ringside, logs } = await start(ticks, { timeout: 2000, batch: false }, answers);
    await source.push(numbered(2));
    await ringside.settled();
    const keys = calls.map(({ request }) => request.idempotencyKey);
    expect(keys.slice(1)).toEqual([keys[1], keys[1], keys[1]]);
    expect([keys[0] === keys[1], calls[2].cancelled, logs]).toEqual([false, true, []]);
  });

  const pushingBack = (ms) => [
    { code: status.UNAVAILABLE, metadata: grpc.Metadata.fromHttp2Headers({ 'grpc-retry-pushback-ms': ms }) },
  ];

  it('waits as long as a pushback asks, up to `maxRetryAfter`', async () => {
    const patient = await start(ticks, {}, pushingBack('3600000'));
    await patient.source.push({ n: 1 });
    await until(() => patient.calls.length === 1);
    const hasty = await start(ticks, { retry: { backoff: 1, maxRetryAfter: 50 } }, pushingBack('3600000'));
    await hasty.source.push({ n: 1 });
    await hasty.ringside.settled();
    expect([patient.calls.length, hasty.calls.length]).toEqual([1, 2]);
  });

  it.each(['-1', 'never'])('does not retry after a pushback of "%s"', async (ms) => {
    const { source, calls, ringside } = await start(ticks, {}, pushingBack(ms));
    await source.push({ n: 1 });
    await until(() => ringside.status().reactions[0].state === 'error');
    expect([calls.length, ringside.status().reactions[0].error.details.restart]).toEqual([1, 'no']);
  });

  it('does not repeat a call that cannot succeed, and keeps its token out of the error', async () => {
    const answers = [{ code: status.UNAUTHENTICATED, details: 'hush is wrong' }];
    const { source, calls, ringside, logs } = await start(ticks, { token: 'hush' }, answers);
    await source.push({ n: 1 });
    await until(() => ringside.status().reactions[0].state === 'error');
    const { error } = ringside.status().reactions[0];
    expect(error).toMatchObject({
      code: 'DELIVERY_FAILED',
      details: { status: 'UNAUTHENTICATED', restart: 'no' },
    });
    expect(inspect([error, logs])).not.toContain('hush');
    expect(calls).toHaveLength(1);
  });
});
