import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtemp, readFile, rm, writeFile } from 'node:fs/promises';
import { createServer, get } from 'node:http';
import { createInterface } from 'node:readline';
import { connect as connectSocket } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import * as grpc from '@grpc/grpc-js';
import { loadSync } from '@grpc/proto-loader';
import { afterAll, afterEach, beforeAll, describe, expect, it } from '@jest/globals';
import { connect } from 'nestjs-ringside/client';
import { WebSocket } from 'ws';
import { until } from './app.js';

const root = fileURLToPath(new URL('..', import.meta.url));
const BIN = join(root, 'dist/server/main.js');
const [ADMIN, READER, WRITER] = ['admin', 'reader', 'writer'].map((role) => `${role}-0123456789abcdef`);
const SECRET = 'hunter2-hunter2';

let folder;
let files = 0;
const cleanups = [];
beforeAll(async () => void (folder = await mkdtemp(join(tmpdir(), 'ringside-'))));
afterEach(() => cleanups.splice(0).forEach((cleanup) => cleanup()));
afterAll(() => rm(folder, { recursive: true, force: true }));

async function save(content) {
  const file = join(folder, `${++files}.yaml`);
  await writeFile(file, content);
  return file;
}

function run(args, env = {}) {
  const child = spawn(process.execPath, [BIN, ...args], { env });
  cleanups.push(() => child.kill('SIGKILL'));
  const result = { child, stdout: '', stderr: '', code: undefined };
  child.stdout.on('data', (text) => (result.stdout += text));
  child.stderr.on('data', (text) => (result.stderr += text));
  return Object.assign(result, {
    done: once(child, 'close').then(([code]) => Object.assign(result, { code })),
  });
}

async function serve(file, env?) {
  const server = run(['serve', file], env);
  await until(() => server.stdout.includes('Listening at') || server.code !== undefined);
  expect(server.stderr).toBe('');
  const [url] = /http:\S+/.exec(server.stdout);
  const call = (path, token?, json?) =>
    fetch(url + path, {
      ...(json && { method: 'POST', body: JSON.stringify(json) }),
      headers: { 'content-type': 'application/json', ...(token && { authorization: `Bearer ${token}` }) },
    });
  function live(topic, credentials?) {
    const client = connect(`${url}/live`, { credentials, WebSocket });
    cleanups.push(() => client.close());
    return client.live(topic);
  }
  return Object.assign(server, { url, call, live });
}

// Commands that end by themselves share one process, since each takes a second to load Nest.
const COMMANDS = `import { createInterface } from 'node:readline';
  const commands = await import(${JSON.stringify(new URL('../dist/server/commands.js', import.meta.url))});
  for await (const line of createInterface(process.stdin)) {
    const [command, path] = JSON.parse(line);
    const said = [];
    console.log = (text) => said.push(text);
    await commands[command](path).catch(({ code, message }) => said.push(code + ': ' + message));
    console.error(JSON.stringify(said.join('\\n')));
  }`;
let shared, answers;
beforeAll(() => {
  const options = { env: { PASSWORD: SECRET }, stdio: ['pipe', 'ignore', 'pipe'] };
  shared = spawn(process.execPath, ['--input-type=module', '-e', COMMANDS], options);
  answers = createInterface(shared.stderr)[Symbol.asyncIterator]();
});
afterAll(() => void shared.kill('SIGKILL'));

/** What the command prints, and its error. */
async function outputOf(command, file) {
  shared.stdin.write(`${JSON.stringify([command, file])}\n`);
  return JSON.parse((await answers.next()).value);
}

async function listening(onRequest?) {
  const server = createServer(onRequest).listen(0, '127.0.0.1');
  cleanups.push(() => server.close());
  await once(server, 'listening');
  return { server, port: server.address().port };
}

describe('ringside serve', () => {
  it('runs the example, refuses other hosts, and closes on SIGINT with connections open', async () => {
    const server = await serve(join(root, 'apps/server/example.yaml'), { PORT: '0', RATE: '200' });
    expect(server.url).toMatch(/^http:\/\/127\.0\.0\.1:/);
    const [volume, trades] = [server.live('volume'), server.live('trades')];
    expect((await server.call('/ingest/trades', undefined, { symbol: 'MINE', quantity: 999 })).status).toBe(
      200,
    );
    await until(() => volume.rows.length === 4 && trades.error && server.stdout.includes('"MINE"'));
    expect(trades.error.code).toBe('UNKNOWN_TOPIC');
    expect((await server.call('/live/trades')).status).toBe(404);

    const headers = { host: 'rebound.example' };
    const [response] = await once(get(`${server.url}/ringside/status`, { headers }), 'response');
    expect(response.resume().statusCode).toBe(403);
    const [refusal] = await once(new WebSocket(`${server.url}/live`, { headers }), 'error');
    expect(refusal.message).toMatch(/401/);

    const stream = await server.call('/live/volume');
    const spare = connectSocket(Number(new URL(server.url).port), '127.0.0.1').on('error', () => {});
    await once(spare, 'connect');
    server.child.kill('SIGINT');
    expect(await stream.text()).toContain('MINE');
    expect(await server.done).toMatchObject({ code: 0, stderr: '' });
  });

  it('gives each token its own routes, reads files beside the config, and delivers before SIGTERM ends it', async () => {
    const hooks = [];
    const { port } = await listening((request, response) =>
      request.on('data', (body) => hooks.push(String(body))).on('end', () => response.end()),
    );
    await writeFile(join(folder, 'people.csv'), 'id,name,pay\n1,Ada,5\n2,Bo,7\n');
    const file = await save(`
server: { port: 0, token: "\${ADMIN}" } # \${NOT_SET}
workers: 0
sql: CREATE SOURCE people (id int PRIMARY KEY, name text, pay int)
topics: { people: { capacity: 100 } }
bootstrap:
  - { type: file, sources: people, path: people.csv }
views:
  - name: note
    sql: SELECT '\${NOTE} $\${kept}' AS note
reactions:
  - { type: webhook, topics: people, url: "http://127.0.0.1:${port}", batch: { maxDelay: 1h } }
ingest: { sources: [people], token: ${WRITER} }
clients:
  token: ${READER}
  origins: [https://app.example/]
  topics: [{ name: people, where: id > 1, columns: [id, name] }]
management: { types: { connectors: [mock] } }
`);
    const { call, live, url, child, done } = await serve(file, { ADMIN, NOTE: 'a: b #\n- ${ADMIN}' });
    const statuses = (path, json?) =>
      Promise.all(
        [undefined, 'wrong', READER, WRITER, ADMIN].map(
          async (token) => (await call(path, token, json)).status,
        ),
      );
    const [people, refused] = [live('people', READER), live('people', WRITER)];
    await until(() => people.rows.length > 0 && refused.error);
    expect([people.rows, refused.rows]).toEqual([[{ id: 2, name: 'Bo' }], []]);
    expect(await statuses('/ringside/metrics')).toEqual([401, 401, 401, 401, 200]);
    expect(await statuses('/live/people')).toEqual([401, 401, 200, 401, 200]);
    expect(await statuses('/ingest/people', { id: 3, name: 'Cy', pay: 1 })).toEqual([
      401, 401, 401, 200, 200,
    ]);
    expect(await (await call('/health/ready')).json()).toEqual({ status: 'up' });
    const { rows } = await (await call('/ringside/topics/note/rows', ADMIN)).json();
    expect(rows).toEqual([{ note: 'a: b #\n- ${ADMIN} ${kept}' }]);

    const from = async (origin, path) => {
      const { status, headers } = await fetch(`${url}${path}?token=${READER}`, { headers: { origin } });
      return [status, headers.get('access-control-allow-origin')];
    };
    expect(await from('https://app.example', '/live/people')).toEqual([200, 'https://app.example']);
    expect(await from('https://other.example', '/live/people')).toEqual([403, null]);
    expect(await from('https://app.example', '/ringside/status')).toEqual([401, null]);

    const create = async (connector) =>
      (await call('/ringside/sources', ADMIN, { name: 'made', columns: { n: 'int' }, connector })).status;
    expect([await create({ type: 'file', path: 'people.csv' }), await create({ type: 'mock' })]).toEqual([
      400, 201,
    ]);

    child.kill('SIGTERM');
    expect((await done).code).toBe(0);
    expect(hooks.join()).toContain('"Cy"');
  });

  it('bootstraps from another server, takes writes over gRPC, and delivers them over gRPC', async () => {
    const { Ingest, Receiver } = grpc.loadPackageDefinition(loadSync(join(root, 'proto/ringside.proto')))
      .ringside.v1;
    const delivered = [];
    const receiver = new grpc.Server();
    cleanups.push(() => receiver.forceShutdown());
    receiver.addService(Receiver.service, {
      Deliver({ request, metadata }, reply) {
        for (const { row } of request.events)
          delivered.push([row.values.name.stringValue, ...metadata.get('authorization')]);
        reply(null, {});
      },
    });
    const target = await new Promise((resolve) =>
      receiver.bindAsync('127.0.0.1:0', grpc.ServerCredentials.createInsecure(), (_, port) => resolve(port)),
    );
    const origin = await serve(
      await save(`
server: { port: 0 }
sql: CREATE VIEW people AS SELECT 1 AS id, 'Ada' AS name
workers: 0
clients: { topics: people, token: ${READER} }
`),
    );
    const { server: reserved, port } = await listening();
    const file = await save(`
server: { port: 0 }
sources:
  - name: people
    bootstrap: { type: remote, url: "${origin.url}/live", credentials: "\${READER}", key: [id] }
    connector: { type: grpc, port: ${port}, token: ${WRITER} }
reactions:
  - { type: grpc, topics: people, target: "127.0.0.1:${target}", token: ${ADMIN} }
management: true
`);
    reserved.close();
    const { call, child, done } = await serve(file, { READER });

    const client = new Ingest(`127.0.0.1:${port}`, grpc.credentials.createInsecure());
    cleanups.push(() => client.close());
    function write(token) {
      const metadata = new grpc.Metadata({ waitForReady: true });
      metadata.set('authorization', `Bearer ${token}`);
      const values = { id: { int64Value: 2 }, name: { stringValue: 'Bo' } };
      const request = { source: 'people', changes: [{ push: { values } }] };
      return new Promise((resolve) => client.Write(request, metadata, (error) => resolve(error?.code)));
    }
    expect([await write(READER), await write(WRITER)]).toEqual([grpc.status.UNAUTHENTICATED, undefined]);
    expect((await (await call('/ringside/topics/people/rows')).json()).rows).toEqual([
      { id: 1, name: 'Ada' },
      { id: 2, name: 'Bo' },
    ]);
    const status = await (await call('/ringside/status')).text();
    child.kill('SIGTERM');
    const { code, stdout, stderr } = await done;
    expect([code, stderr, delivered]).toEqual([0, '', [['Bo', `Bearer ${ADMIN}`]]]);
    expect(status + stdout).not.toContain('0123456789abcdef');
  });

  it('exits without showing the password when its database hangs up', async () => {
    const { server, port } = await listening();
    server.on('connection', (socket) => socket.destroy());
    const connection = `postgres://app:${SECRET}@127.0.0.1:${port}/shop`;
    const file = await save(`server: { port: 0 }
connectors: [{ type: postgres, sources: orders, connection: "${connection}" }]`);
    const { code, stdout, stderr } = await run(['serve', file]).done;
    expect([code, stdout, stderr]).toEqual([1, '', expect.stringMatching(/^POSTGRES_FAILED: /)]);
    expect(stderr).not.toContain(SECRET);
  });

  it('points at the port when that is taken, before it starts a connector', async () => {
    const { server, port } = await listening();
    let connections = 0;
    server.on('connection', (socket) => (connections++, socket.destroy()));
    const file = await save(`server:
  port: ${port}
connectors: [{ type: postgres, sources: orders, connection: "postgres://127.0.0.1:${port}/shop" }]`);
    expect([await outputOf('serve', file), connections]).toEqual([
      `INVALID_CONFIG: ${file}:2:9: The server cannot listen on this port (EADDRINUSE).`,
      0,
    ]);
  });
});

describe('ringside check', () => {
  it('connects to nothing, listens on nothing, and says what it could not check', async () => {
    const { server, port } = await listening();
    let connections = 0;
    server.on('connection', (socket) => (connections++, socket.destroy()));
    const file = await save(`
server: { port: ${port} }
connectors:
  - { type: postgres, sources: [orders, customers], connection: "postgres://app:${SECRET}@127.0.0.1:${port}/shop" }
sources:
  - { name: pushed, columns: { n: int }, connector: { type: grpc, port: ${port} } }
views:
  - { name: top, sql: SELECT * FROM big LIMIT 1 }
  - { name: big, sql: SELECT * FROM orders WHERE total > 5 }
reactions:
  - { type: webhook, topics: top, url: "http://127.0.0.1:${port}" }
clients: { topics: [top] }
`);
    const stdout = await outputOf('check', file);
    expect(connections).toBe(0);
    expect(stdout).toMatch(
      /is valid[^]*connectors\[0\] \(postgres\)[^]*columns of "orders"[^]*views\[1\].sql[^]*views\[0\].sql/,
    );
    expect(stdout).not.toContain(SECRET);
  });

  it('prints its usage for a wrong command, and names a file that is missing', async () => {
    expect(await run(['start']).done).toMatchObject({ code: 2, stderr: expect.stringContaining('Usage') });
    expect(await outputOf('check', 'none.yaml')).toBe(
      'INVALID_CONFIG: none.yaml: The file cannot be read (ENOENT).',
    );
  });

  describe('of a file with a mistake', () => {
    const S = 'sources:\n  - name: s\n    columns: { n: int }\n';
    const HOOK = `${S}reactions:\n  - type: webhook\n    topics: [s]\n    url: http://127.0.0.1:1\n`;
    const PG =
      'connectors:\n  - type: postgres\n    sources: [a, b]\n    connection: postgres://127.0.0.1:1/db\n';
    // ^ marks the place that the error must name.
    const MISTAKES = [
      ['^', /is empty/],
      ['^- a', /must be a mapping/],
      ['^sorces: []', /Did you mean "sources"/],
      ['^managment: true', /Did you mean "management"/],
      ['capacity: 1\n^capacity: 2', /unique/],
      ['capacity: ^${PASSWORD}', /"capacity" must be a whole number/],
      ['capacity: ^"100"', /In quotes it is text/],
      ['server:\n  port:^\u00a01\n  host: localhost', /no-break space/],
      ['^```yaml\ncapacity: 1\n```', /Markdown fence/],
      ['capacity: ^${MISSING}', /MISSING is not set/],
      ['capacity: x^${A-b}', /is written/],
      ['server: { port: ^${PORT} }', /needs quotes/],
      ['dispatcher:\n  ^idleTim: 1', /Did you mean "idleTime"/],
      ['restart: { ^attemps: 1 }', /Did you mean "attempts"/],
      ['server:\n  ^prot: 1', /Did you mean "port"/],
      ['server:\n  port: ^70000', /0 to 65535/],
      ['server:\n  host: ^0.0.0.0', /needs a token/],
      [`server:\n  token: ^${SECRET}`, /at least 16/],
      [`server:\n  token: ^*${SECRET}`, /no anchor/],
      [`server:\n  token: ^!${SECRET}`, /in quotes/],
      [`server: { ^token:${SECRET} }`, /needs ": "/],
      ['sources:\n  - ^nmae: s', /Did you mean "name"/],
      ['sources:\n  - ^name: s', /needs "columns"/],
      ['sources:\n  - name: s\n    columns: { n: ^integr }', /unknown type/],
      [`${S}    key: ^[m]`, /unknown column "m"/],
      [`${S}    ^capacty: 1`, /Did you mean "capacity"/],
      [`${S}    watermark: { column: n, ^dealy: 1 }`, /Did you mean "delay"/],
      [`${S}  - name: ^s`, /already a topic/],
      [`${S}    connector: { type: ^mok }`, /Did you mean "mock"/],
      [`${S}    connector: { type: mock, rate: ^${SECRET} }`, /"rate" must be/],
      [
        `${S}    connector:\n      type: file\n      path: a.csv\n      replay: { ^sped: 2 }`,
        /Did you mean "speed"/,
      ],
      [`${S}    connector:\n      <<: { type: mock, ^rtae: 1 }`, /Did you mean "rate"/],
      [`${S}    bootstrap: ^{ type: file }`, /"path" is missing/],
      [`${HOOK}    retry:\n      attempts: ^0`, /at least 1/],
      [`${HOOK}    headers: ^Bearer ${SECRET}`, /must be an object/],
      [`${HOOK}    where: ^m > 1`, /"m"/],
      [`${S}reactions:\n  - { type: log, topics: [s, ^t] }`, /Unknown topic "t"/],
      [`${S}reactions:\n  - { type: log, topics: s }\n  - ^{ type: log, topics: s }`, /already a reaction/],
      [`${PG}    tables:\n      a: { schema: x }\n      b: { schema: ^1 }`, /"schema" must be/],
      [`${PG}views:\n  - { name: v, sql: SELECT * FROM a WHERE ^) }`, /syntax|parenthes/],
      [
        `${S}views:\n  - name: v\n    sql: |\n      SELECT n,\n        '😀\${PASSWORD}', ^m\n      FROM s`,
        /"m"/,
      ],
      [`${S}views:\n  - name: v\n    sql: >\n      SELECT n\n      FROM ^t`, /no source or view "t"/],
      [`${S}views:\n  - name: v\n    sql: 'SELECT ''a'' AS a, ^m FROM s'`, /"m"/],
      [`${S}views:\n  - name: v\n    sql: SELECT ^"\${PASSWORD}" FROM s`, /\$\{PASSWORD\}/],
      [`${S}views:\n  - { name: v, sql: SELECT n FROM s, backpressure: ^wait }`, /one of/],
      [
        `${S}sql:\n  - CREATE VIEW a AS SELECT n FROM s -- first\n  - CREATE VIEW b AS SELECT ^m FROM a`,
        /"m"/,
      ],
      [`${S}views:\n  - name: v\n    sql: SELECT ^\${PASSWORD} FROM s`, /value of \$\{PASSWORD\}/],
      [`${S}topics:\n  ^t: { capacity: 1 }`, /Unknown topic "t"/],
      [`${S}clients:\n  topics: [^t]`, /Unknown topic "t"/],
      [`${S}clients:\n  topics: [{ name: s, columns: [n, ^m] }]`, /"m"/],
      [`${S}clients:\n  topics:\n    - name: s\n      ^where:`, /a filter/],
      [`${S}clients:\n  topics: [s]\n  ^orgins: []`, /Did you mean "origins"/],
      [`${S}ingest:\n  sources: [^t]`, /Unknown source "t"/],
      [`${S}ingest:\n  sources: [s]\n  maxBodyBytes: ^0`, /whole number/],
      ['management: ^yes', /true, false, or a mapping/],
      [`server:\n  ^token: #${SECRET}`, /has no value/],
      [`${S}ingest:\n  sources: [s]\n  ^token: &${SECRET}`, /has no value/],
      [`${S}clients: ^{ heartbeat: 5s }`, /topics is missing/],
      [`${S}clients: { ^topic: s }`, /Did you mean "topics"/],
      [`${S}clients: { topics: s, origins: ^[a.example] }`, /: Option "origins"/],
      [`${S}ingest: ^{}`, /sources is missing/],
      [`${S}ingest: { sources: s, path: ^"in(" }`, /without parameters/],
      [`${S}ingest: { sources: s, path: ^/Ringside }`, /its own routes/],
      [`${PG}ingest: { sources: [^a] }`, /Only its postgres connector/],
      [`${S}    capacity: 5\ntopics: { s: { ^capacity: 7 } }`, /already sets "capacity"/],
      ['sources:\n  - name: s\n    columns: { n: numeric(10,^2) }', /Put the type in quotes/],
      [
        'sql: ^CREATE TABLE t (n int)\nreactions: [{ type: log, topics: t }]',
        /CREATE TABLE is not supported/,
      ],
      ['^cluster:', /"url" and "prefix"/],
      ['cluster:\n  url: redis://127.0.0.1:1\n  ^prefx: a', /Did you mean "prefix"/],
      [`cluster:\n  prefix: a\n  url: ^http://:${SECRET}@127.0.0.1:1`, /: Option "url" must be a URL/],
      [`${S}    connector: ^{ type: redis, url: "redis://127.0.0.1:1" }`, /"key" is missing/],
      ['management:\n  types: { reactions: [^mail] }', /Unknown type "mail"/],
    ];

    it.each(MISTAKES)('names the place and no secret in %j', async (text, reason) => {
      const file = await save(text.replace('^', ''));
      const message = await outputOf('check', file);
      const lines = text.split('^')[0].split('\n');
      expect(message).toContain(`INVALID_CONFIG: ${file}:${lines.length}:${lines.at(-1).length + 1}: `);
      expect(message).toMatch(reason);
      expect(message).not.toContain('hunter2');
    });
  });

  it('connects to no Redis', async () => {
    const { server, port } = await listening();
    let connections = 0;
    server.on('connection', () => connections++);
    const file = await save(`
cluster: { url: "redis://127.0.0.1:${port}", prefix: shop }
sources:
  - { name: s, columns: { n: int }, connector: { type: redis, url: "redis://127.0.0.1:${port}", key: in } }
reactions:
  - { type: webhook, topics: s, url: "http://127.0.0.1:${port}", group: billing }
  - { type: grpc, topics: s, target: "127.0.0.1:${port}", group: audit }
`);
    expect(await outputOf('check', file)).toMatch(/is valid[^]*Not checked: cluster/);
    expect(connections).toBe(0);
  });

  it('knows the topics of a script, whatever its comments say', async () => {
    const file = await save(`
sql: |
  -- CREATE SOURCE orders (id int);
  CREATE SOURCE /* kept */ notes (n int);
connectors: [{ type: postgres, sources: orders, connection: "postgres://127.0.0.1:1/shop" }]
reactions: [{ type: log, topics: [notes, orders] }]
`);
    expect(await outputOf('check', file)).toMatch(/is valid[^]*columns of "orders"/);
  });

  it.each(['utf8', 'utf16le'])('reads a file as Windows saves it, in %s', async (encoding) => {
    const example = await readFile(join(root, 'apps/server/example.yaml'), 'utf8');
    const file = await save(Buffer.from(`\ufeff${example.replaceAll('\n', '\r\n')}`, encoding));
    expect(await outputOf('check', file)).toContain(`${file} is valid.`);
  });
});
