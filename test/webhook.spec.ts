import { createHmac } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import { text } from 'node:stream/consumers';
import { inspect } from 'node:util';
import { afterEach, describe, expect, it } from '@jest/globals';
import { defineSource, ReactionManager } from 'nestjs-ringside';
import { webhookReaction } from 'nestjs-ringside/connectors';
import { boot, numbered, ns, range, until } from './app.js';
import { selfSigned } from './certificate.js';

const ticks = defineSource('ticks', { columns: { n: 'int' }, key: ['n'] });
const servers = [];
afterEach(() => {
  for (const server of servers.splice(0)) server.close().closeAllConnections();
});

/** `answers` are for the first requests: a status, with headers, or 'hang' or 'drop'. The rest get 200. */
async function receiver(answers = [], tls?) {
  const got = [];
  const server = (tls ? createTlsServer(tls) : createServer()).on('request', async (request, response) => {
    const body = await text(request);
    const call = { url: request.url, headers: request.headers, body, ...JSON.parse(body), closed: false };
    got.push(call);
    response.on('close', () => (call.closed = true));
    const [status, headers] = [answers.shift() ?? 200].flat();
    if (status === 'drop') request.socket.destroy();
    else if (status !== 'hang') response.writeHead(status, headers).end('ok');
  });
  servers.push(server.listen(0, '127.0.0.1'));
  await once(server, 'listening');
  return { got, url: `http${tls ? 's' : ''}://127.0.0.1:${server.address().port}/hook` };
}

async function start(options, source = ticks, root = {}) {
  const reaction = webhookReaction(source, { retry: { backoff: 1 }, ...options });
  const made = await boot({ sources: [source], reactions: [reaction], shutdownTimeout: 400, ...root });
  const status = () => made.ringside.status().reactions[0];
  return { ...made, status, source: made.ringside.source(source), manager: made.app.get(ReactionManager) };
}

const sent = (got) => got.map(({ changes }) => ns(changes));
const ids = (got) => got.map(({ headers }) => headers['webhook-id']);
const sign = (key, id, timestamp, body) =>
  `v1,${createHmac('sha256', key).update(`${id}.${timestamp}.${body}`).digest('base64')}`;

describe('webhookReaction', () => {
  it('posts filtered batches in order, each with a key of its own', async () => {
    const { got, url } = await receiver();
    const { source } = await start({
      url,
      where: 'n > 0',
      events: ['insert'],
      batch: { maxSize: 2 },
      headers: { 'X-A': 'b' },
    });
    await source.push(numbered(5));
    await source.delete({ n: 1 });
    await source.push({ n: 9 });
    await until(() => got.length === 3);
    expect(sent(got)).toEqual([[1, 2], [3, 4], [9]]);
    expect(new Set(ids(got)).size).toBe(3);
    expect(got[0]).toMatchObject({
      reaction: 'webhook.ticks',
      headers: { 'x-a': 'b', 'idempotency-key': ids(got)[0] },
    });
  });

  it('writes values as the wire does, and splits a batch at maxBytes', async () => {
    const columns = { id: 'bigint', real: 'double', raw: 'bytes', doc: 'json?' };
    const { got, url } = await receiver();
    const { source } = await start(
      { url, batch: { maxBytes: 100 } },
      defineSource('exact', { columns, key: ['id'] }),
    );
    const row = { id: 2n ** 62n + 1n, real: NaN, raw: Uint8Array.of(0, 255), doc: { a: 1 } };
    await source.push([row, { ...row, real: -0, doc: null }]);
    await until(() => got.length === 2);
    const before = { id: '4611686018427387905', real: 'NaN', raw: 'AP8=', doc: { a: 1 } };
    expect(got[1].changes).toMatchObject([
      { type: 'update', before, row: { real: -0, doc: null }, sequence: 2 },
    ]);
  });

  it('signs as Standard Webhooks does, with each secret', async () => {
    const encoded = 'MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw';
    const keys = [Buffer.from(encoded, 'base64'), 'a plain secret of some length'];
    // The scheme's published example shows that `sign` is the scheme.
    expect(sign(keys[0], 'msg_p5jXN8AQM9LWM0D4loKWxJek', 1614265330, '{"test": 2432232314}')).toBe(
      'v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=',
    );
    const { got, url } = await receiver();
    await (await start({ url, secret: [`whsec_${encoded}`, keys[1]] })).source.push({ n: 1 });
    await until(() => got.length === 1);
    const [{ headers, body }] = got;
    expect(headers['webhook-signature'].split(' ')).toEqual(
      keys.map((key) => sign(key, headers['webhook-id'], headers['webhook-timestamp'], body)),
    );
  });

  it('retries with the same key and body, and aborts a request that times out', async () => {
    const { got, url } = await receiver([500, 'drop', 'hang', 429]);
    const { source, logs, ringside } = await start({ url, timeout: 1500 });
    await source.push({ n: 1 });
    await ringside.settled();
    expect(got).toHaveLength(5);
    expect(new Set([...ids(got), ...got.map(({ body }) => body)]).size).toBe(2);
    expect(got[2].closed).toBe(true);
    expect(logs).toEqual([]);
  });

  it.each([['3600'], [new Date(Date.now() + 3_600_000).toUTCString()]])(
    'waits as Retry-After says, and a stop ends the wait and keeps the changes (%#)',
    async (after) => {
      const { got, url } = await receiver([[503, { 'retry-after': after }]]);
      const { source, manager, status } = await start({ url }, ticks, { shutdownTimeout: 2000 });
      await source.push({ n: 1 });
      await until(() => got[0]?.closed);
      await new Promise((resolve) => setTimeout(resolve, 100));
      await manager.stop('webhook.ticks');
      expect([got.length, status().state]).toEqual([1, 'stopped']);
      await source.push({ n: 2 });
      await manager.start('webhook.ticks');
      await until(() => got.length === 3);
      expect(sent(got)).toEqual([[1], [1], [2]]);
      expect(ids(got)[1]).toBe(ids(got)[0]);
    },
  );

  it('bounds Retry-After', async () => {
    const { got, url } = await receiver([[429, { 'retry-after': '86400' }]]);
    await (await start({ url, retry: { backoff: 1, maxRetryAfter: 5 } })).source.push({ n: 1 });
    await until(() => got.length === 2);
    expect(sent(got)).toEqual([[1], [1]]);
  });

  it('aborts a request that outlasts a stop, and sends it again at the next start', async () => {
    const { got, url } = await receiver(['hang']);
    const { source, manager } = await start({ url, timeout: '1h', restart: { backoff: 1 } });
    await source.push({ n: 1 });
    await until(() => got.length === 1);
    await manager.stop('webhook.ticks');
    await until(() => got[0].closed);
    await manager.start('webhook.ticks');
    await until(() => got.length === 2);
    expect(ids(got)[1]).toBe(ids(got)[0]);
  });

  it('restarts after the last attempt, and loses nothing that was written meanwhile', async () => {
    const { got, url } = await receiver([500, 500]);
    const { source, status } = await start({ url, retry: { attempts: 1 }, restart: { backoff: 100 } });
    await source.push(numbered(3));
    await until(() => status().state === 'error');
    for (const row of numbered(2000, 3)) await source.push(row);
    await until(() => sent(got).flat().includes(2002));
    expect(sent(got.slice(2)).flat()).toEqual(range(2003));
    expect(new Set(ids(got.slice(0, 3))).size).toBe(1);
  });

  it('sends the whole snapshot again after a failure in the middle of it', async () => {
    const { got, url } = await receiver([200, 500]);
    const { app, ringside } = await boot({ sources: [ticks] });
    await ringside.source(ticks).push(numbered(3));
    const options = { url, from: 'snapshot', batch: false, retry: { attempts: 1 }, restart: { backoff: 1 } };
    await app.get(ReactionManager).add(webhookReaction('ticks', options));
    await until(() => got.length === 5);
    expect(sent(got).flat()).toEqual([0, 1, 0, 1, 2]);
  });

  it.each([400, 307])('neither repeats nor follows a %i, and shows no secret', async (code) => {
    const { got, url } = await receiver([[code, { location: '/elsewhere' }]]);
    const { source, status, logs, manager } = await start({
      url: `${url.replace('//', '//me:hush1@')}/hush2?key=hush3`,
      headers: { 'x-key': 'hush4' },
      secret: 'hush5'.repeat(4),
      restart: { backoff: 1 },
    });
    await source.push({ n: 1 });
    await until(() => status().state === 'error');
    expect(status().error).toMatchObject({
      code: 'DELIVERY_FAILED',
      details: { status: code, restart: 'no' },
    });
    expect(inspect([logs, status()], { depth: 9 })).not.toContain('hush');
    expect(got).toMatchObject([
      { url: '/hook/hush2?key=hush3', headers: { authorization: `Basic ${btoa('me:hush1')}` } },
    ]);
    await manager.start('webhook.ticks');
    await until(() => got.length === 2);
    expect(sent(got)).toEqual([[1], [1]]);
  });

  it(`with onFailure 'skip', reports the batch and goes on`, async () => {
    const { got, url } = await receiver([422]);
    const errors = [];
    const onError = (error, batch) => errors.push([error.code, batch.rows()]);
    const { source, ringside, status } = await start({ url, batch: false, onFailure: 'skip', onError });
    await source.push(numbered(2));
    await ringside.settled();
    expect([sent(got), errors, status().state]).toEqual([
      [[0], [1]],
      [['DELIVERY_FAILED', [{ n: 0 }]]],
      'running',
    ]);
  });

  it('checks the certificate of an https server', async () => {
    const pems = selfSigned();
    const { got, url } = await receiver([], pems);
    const wary = await start({ url, retry: { attempts: 1 }, restart: false });
    await wary.source.push({ n: 1 });
    await until(() => wary.status().state === 'error');
    expect(wary.status().error.message).toContain('SELF_SIGNED');
    await (await start({ url, tls: { ca: pems.cert } })).source.push({ n: 2 });
    await until(() => got.length === 1);
    expect(sent(got)).toEqual([[2]]);
  });

  it.each([
    [{ url: undefined }, 'url'],
    [{ url: 'ftp://me:hush@127.0.0.1' }, 'url'],
    [{ url: 'http://me:hush%@127.0.0.1' }, 'url'],
    [{ secret: 'hush' }, 'secret'],
    [{ headers: { a: 'hush\r\n' } }, 'headers'],
    [{ headers: { 'Webhook-Id': 'hush' } }, 'headers'],
    [{ tls: { key: 'hush' } }, 'tls'],
    [{ retries: 3 }, 'retries'],
  ])('refuses %j without quoting it', (options, option) => {
    expect(() => webhookReaction(ticks, { url: 'http://127.0.0.1', ...options })).toThrow(
      expect.objectContaining({ details: { option }, message: expect.not.stringContaining('hush') }),
    );
  });
});
