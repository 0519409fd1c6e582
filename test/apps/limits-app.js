// Tries one limit, checks that the app still works, and prints the most memory that the process had, in MiB.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { existsSync, readFileSync } from 'node:fs';
import { request } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { gzipSync } from 'node:zlib';
import { NestFactory } from '@nestjs/core';
import {
  defineSource,
  Ringside,
  RingsideIngestModule,
  RingsideModule,
  SubscriptionService,
  workerSource,
} from 'nestjs-ringside';
import { nested, refused, wide, WRITES } from './limits-worker.js';

const MIB = 2 ** 20;
const COLUMNS = { id: 'int', text: 'text?', blob: 'bytes?', doc: 'json?' };
const table = defineSource('t', { columns: COLUMNS, key: ['id'] });
const stream = defineSource('s', { columns: COLUMNS });
const pings = defineSource('pings', { columns: { n: 'int' }, key: ['n'] });

let app, ringside, subs;

async function start({ sources = [table, stream], ...options } = {}, web) {
  const imports = [RingsideModule.forRoot({ workers: 1, sources: [...sources, pings], ...options })];
  const root = {
    module: class App {},
    imports: [...imports, ...(web?.imports ?? [])],
    providers: web?.providers,
  };
  app = await NestFactory[web ? 'create' : 'createApplicationContext'](root, {
    logger: false,
    abortOnError: false,
  });
  [ringside, subs] = [app.get(Ringside), app.get(SubscriptionService)];
  if (!web) return undefined;
  if (web.Adapter) app.useWebSocketAdapter(new web.Adapter(app));
  await app.listen(0, '127.0.0.1');
  return app.getHttpServer().address().port;
}

async function until(condition) {
  while (!condition()) await sleep(5);
}

async function rowsOf(topic, options) {
  await ringside.settled();
  return (await subs.snapshot(topic, options)).rows;
}

/** Makes one of WRITES to `a` from the app's thread and to `b` from a worker, and gives the rows of a view of each. */
async function throughThreads(write, columns, select) {
  const sources = ['a', 'b'].map((name) =>
    defineSource(name, { columns, key: Object.keys(columns).slice(0, 1) }),
  );
  const module = new URL('./limits-worker.js', import.meta.url);
  await start({
    sources,
    sql: `CREATE VIEW va AS SELECT ${select} FROM a; CREATE VIEW vb AS SELECT ${select} FROM b`,
    connectors: [workerSource('b', { module, data: write, restart: false })],
    slowSubscriberTimeout: '5 min',
  });
  await until(() => ['stopped', 'error'].includes(ringside.status().connectors[0].state));
  assert.ifError(ringside.status().connectors[0].error);
  await WRITES[write](ringside.source('a'));
  const rows = await rowsOf('va');
  assert.deepEqual(await rowsOf('vb'), rows);
  return rows;
}

/** Posts `count` pieces, and stops early once it has an answer. */
async function post(port, count, pieceAt, headers = {}) {
  const path = '/ingest/s';
  const sent = request({
    host: '127.0.0.1',
    port,
    path,
    method: 'POST',
    agent: false,
    headers: { 'content-type': 'application/json', connection: 'keep-alive', ...headers },
  });
  const answer = once(sent, 'response').then(async ([response]) =>
    JSON.parse((await response.toArray()).join('')),
  );
  for (let n = 0; n < count && !sent.res; n++)
    await Promise.race([new Promise((done) => sent.write(pieceAt(n), done)), answer]);
  sent.end();
  return answer.finally(() => sent.destroy());
}

const LIMITS = {
  async row() {
    const [{ text }] = await throughThreads('row', COLUMNS, 'lower(text) AS text');
    assert.ok(text === 'é'.repeat(16 * MIB));
  },

  async overCommit() {
    assert.deepEqual(await throughThreads('overCommit', COLUMNS, 'sum(length(text))'), [{ sum: MIB }]);
  },

  async commit() {
    assert.deepEqual(await throughThreads('commit', COLUMNS, 'sum(length(blob))'), [
      { sum: 512 * (MIB - 100) },
    ]);
  },

  async columns() {
    const ints = (count) => wide(count, () => 'int');
    assert.deepEqual(await throughThreads('columns', ints(1600), '*'), [wide(1600, (n) => n)]);
    for (const count of [1601, 20_000]) {
      const declared = Object.keys(ints(count)).map((name) => `${name} int`);
      await refused(() => defineSource('c', { columns: ints(count) }), 'LIMIT_EXCEEDED', '1,600 columns');
      await refused(
        () => ringside.execute(`CREATE SOURCE c (${declared})`),
        'LIMIT_EXCEEDED',
        '1,600 columns',
      );
    }
    for (const more of ['1', Array(1000).fill('a.*')])
      await refused(
        () => ringside.execute(`CREATE VIEW c AS SELECT *, ${more} FROM a`),
        'LIMIT_EXCEEDED',
        '1,600 columns',
      );
  },

  async sql() {
    await start();
    await ringside.source(table).push([{ id: 1 }, { id: 1e9 }]);
    const condition = `id IN (${Array.from({ length: 95_000 }, (_, n) => 1e9 + n)})`;
    const script = `CREATE VIEW v AS SELECT id FROM t WHERE ${condition}`;
    // The text itself must fit in the heap.
    for (const size of [MIB + 1, 64 * MIB]) {
      await refused(() => ringside.execute(script.padEnd(size)), 'LIMIT_EXCEEDED', '1 MiB');
      await refused(() => rowsOf(table, { where: condition.padEnd(size) }), 'LIMIT_EXCEEDED', '1 MiB');
    }
    await ringside.execute(script.padEnd(MIB));
    assert.deepEqual(await rowsOf('v', { where: condition.padEnd(MIB) }), [{ id: 1e9 }]);
  },

  async nesting() {
    assert.deepEqual(await throughThreads('json', COLUMNS, 'doc'), [{ doc: nested(500) }]);
    const QUERIES = [
      (depth) => `SELECT ${'abs('.repeat(depth - 1)}id${')'.repeat(depth - 1)} AS id FROM a`,
      (depth) =>
        `SELECT ${'CASE WHEN id = 0 THEN '.repeat(depth - 2)}id${' END'.repeat(depth - 2)} AS id FROM a`,
      (depth) => `${'SELECT max(id) AS id FROM ('.repeat(depth - 1)}TABLE a${') s'.repeat(depth - 1)}`,
    ];
    for (const [n, query] of QUERIES.entries()) {
      const create = (depth) => ringside.execute(`CREATE VIEW v${n} AS ${query(depth)}`);
      for (const depth of n === 0 ? [502, 100_000] : [502])
        await refused(() => create(depth), 'LIMIT_EXCEEDED', '500 deep');
      await create(500);
      assert.deepEqual(await rowsOf(`v${n}`), [{ id: 0 }]);
    }
  },

  async body() {
    const port = await start(
      { sql: 'CREATE VIEW v AS SELECT count(*) FROM s' },
      { imports: [RingsideIngestModule.register({ sources: [stream], guards: [] })] },
    );
    const rows = `{"id": 1, "text": "${'x'.repeat(42)}"},`.repeat(1024);
    const pieceAt = (n) =>
      n === 0 ? `[${rows.replace(' ', '')}` : n === 511 ? `${rows.slice(0, -1)}]` : n < 511 ? rows : ' ';
    assert.equal(512 * rows.length, 32 * MIB);
    const blanks = Buffer.alloc(MIB, ' ');
    const zipped = gzipSync(blanks);
    for (const attempt of [
      () => post(port, 513, pieceAt),
      () => post(port, 1024, () => blanks),
      () => post(port, 1024, () => blanks, { 'content-length': 1024 * MIB }),
      () => post(port, 1024, () => zipped, { 'content-encoding': 'gzip' }),
    ]) {
      const { code, message } = await attempt();
      assert.deepEqual([code, message.includes(`${32 * MIB} bytes`)], ['LIMIT_EXCEEDED', true]);
    }
    const empty = '{},'.repeat(MIB / 4);
    for (const first of ['[', '[{"id": 1},']) {
      const { code } = await post(port, 42, (n) => (n === 0 ? first : n === 41 ? '{}]' : empty));
      assert.equal(code, 'INVALID_ROW');
    }
    assert.deepEqual(await post(port, 512, pieceAt), { accepted: 512 * 1024 });
    assert.deepEqual(await rowsOf('v'), [{ count: 512 * 1024 }]);
  },

  async grpc() {
    const { credentials, loadPackageDefinition } = await import('@grpc/grpc-js');
    const { loadSync } = await import('@grpc/proto-loader');
    const { grpcSource } = await import('nestjs-ringside/grpc');
    const proto = fileURLToPath(import.meta.resolve('nestjs-ringside/ringside.proto'));
    const { Ingest } = loadPackageDefinition(loadSync(proto)).ringside.v1;
    let port;
    const options = { port: 0, maxMessageBytes: 32 * MIB, onListening: (address) => ({ port } = address) };
    await start({
      sql: 'CREATE VIEW v AS SELECT count(*) FROM s',
      connectors: [grpcSource(stream, options)],
    });
    await until(() => port);
    const client = new Ingest(`127.0.0.1:${port}`, credentials.createInsecure());
    const write = (changes) => promisify(client.Write).call(client, { source: 's', changes });
    const pushOf = (jsonValue) => ({ push: { values: { id: { numberValue: 1 }, doc: { jsonValue } } } });
    const changes = Array(10_000).fill(pushOf(JSON.stringify(Array(1000).fill({}))));
    await assert.rejects(write([...changes.slice(0, 300), pushOf('{')]), /row 300\b/i);
    await write(changes);
    client.close();
    assert.deepEqual(await rowsOf('v'), [{ count: 10_000 }]);
  },

  async socket() {
    const { WsAdapter } = await import('@nestjs/platform-ws');
    const { WebSocketGateway } = await import('@nestjs/websockets');
    const { RingsideGateway } = await import('nestjs-ringside/gateway');
    const { WebSocket } = await import('ws');
    class Live extends RingsideGateway {
      authorize() {
        return {};
      }
    }
    WebSocketGateway()(Live);
    const port = await start({}, { providers: [Live], Adapter: WsAdapter });
    const dial = async () => {
      const socket = new WebSocket(`ws://127.0.0.1:${port}`);
      await once(socket, 'open');
      return socket.on('error', () => {});
    };
    const message = (id, size) =>
      JSON.stringify({ event: 'ringside:subscribe', data: { v: 1, id, topic: 't' } }).padEnd(size);
    for (const size of [2 ** 16 + 1, 16 * MIB]) {
      const socket = await dial();
      socket.send(message(1, size));
      assert.equal((await once(socket, 'close'))[0], 1009);
    }
    const [socket, received] = [await dial(), []];
    const ofType = (wanted) => received.filter(({ type }) => type === wanted);
    socket.on('message', (text) => received.push(JSON.parse(text).data));
    for (let id = 1; id <= 1000; id++) {
      socket.send(message(id, id <= 256 ? 2 ** 16 : 0));
      if (id === 256) await until(() => ofType('ready').length === 256);
    }
    await until(() => ofType('error').length === 744);
    assert.ok(
      ofType('error').every(({ code, message }) => code === 'LIMIT_EXCEEDED' && message.includes('256')),
    );
    await ringside.source(table).push({ id: 1 });
    await until(() => ofType('changes').length === 256);
    socket.terminate();
  },

  /** It writes more than the process may hold, past subscribers who take nothing. */
  async log() {
    await start({ sources: [stream, defineSource('numbers', { columns: { n: 'double' } })] });
    const stalled = (topic) =>
      subs.subscribe(topic, { backpressure: 'drop-oldest', events: ['insert', 'lagged'] });
    const [few, large] = [stalled('numbers'), stalled(stream)];
    const [n, blob] = [new Float64Array(2 ** 14), new Uint8Array(MIB)];
    for (let lap = 0; lap < 2048; lap++) await ringside.source('numbers').pushColumns({ n });
    for (let id = 0; id < 512; id++) await ringside.source(stream).push({ id, blob });
    assert.equal(2 ** 25 - few.poll().missed, 65_536);
    assert.ok([63, 64].includes(512 - large.poll().missed));
  },

  async state() {
    const maxStateBytes = Number(process.argv[3]) * MIB;
    await start({ maxStateBytes, sql: 'CREATE VIEW v AS SELECT text, count(*) FROM s GROUP BY text' });
    let id = 0;
    const some = () =>
      Array.from({ length: 1000 }, () => ({ id: ++id, text: Buffer.alloc(200, `${id}.`).toString() }));
    const fill = async () => {
      for (;;) await ringside.source(table).push(some());
    };
    await refused(fill, 'STATE_FULL', 'maxStateBytes');
    assert.ok(id * 200 > maxStateBytes / 4 && id * 200 < maxStateBytes);
    await ringside.source(table).delete({ id: 1 });
    while (ringside.status().views[0].state !== 'error') await ringside.source(stream).push(some());
    assert.equal(ringside.status().views[0].error.code, 'STATE_FULL');
  },

  async merge() {
    const sources = ['a', 'b'].map((name) => defineSource(name, { columns: { n: 'int' } }));
    await start({ sources });
    let [largest, total] = [0, 0];
    const take = ({ length }) => void ([largest, total] = [Math.max(largest, length), total + length]);
    subs.onChange(sources, take, { batch: true });
    const n = new Int32Array(50_000);
    for (let lap = 0; lap < 40; lap++) await ringside.source(sources[lap % 2]).pushColumns({ n });
    await ringside.settled();
    assert.deepEqual([largest, total], [10_000, 2e6]);
  },

  async subscribers() {
    await start();
    let calls = 0;
    const subscribe = () => subs.onChange(table, () => void calls++);
    const all = Array.from({ length: 100_000 }, subscribe);
    for (let n = 0; n < 100; n++) await refused(subscribe, 'TOO_MANY_SUBSCRIBERS', 'maxSubscribers');
    all[0].cancel();
    subscribe();
    await ringside.source(table).push({ id: 1 });
    await ringside.settled();
    assert.equal(calls, 100_000);
  },

  async unawaited() {
    await start({ slowSubscriberTimeout: '5 min' });
    const channel = subs.subscribe(stream);
    const outcomes = { written: 0, SOURCE_FULL: 0 };
    const [source, blob] = [ringside.source(stream), new Uint8Array(2 ** 14)];
    for (let id = 0; id < 40_000; id++) {
      source.push({ id, blob }).then(
        () => outcomes.written++,
        ({ code }) => outcomes[code]++,
      );
      if (id % 1000 === 0) await sleep(0);
    }
    await sleep(0);
    const taken = 40_000 - outcomes.SOURCE_FULL;
    assert.ok(taken > 8000 && taken <= 8192, `${taken} were taken.`);
    for (let id = 0; id < taken; id++) assert.equal((channel.poll() ?? (await channel.recv())).row.id, id);
    await until(() => outcomes.written === taken);
  },
};

/** On Linux, `maxRSS` starts at what the parent process had. */
function peakKibibytes() {
  const status = '/proc/self/status';
  return existsSync(status)
    ? /VmHWM:\s*(\d+)/.exec(readFileSync(status, 'utf8'))[1]
    : process.resourceUsage().maxRSS;
}

await LIMITS[process.argv[2]]();
await ringside.source(pings).push({ n: 1 });
assert.deepEqual(await rowsOf(pings), [{ n: 1 }]);
await app.close();
console.log(Math.round(peakKibibytes() / 1024));
