import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { cp, mkdir, mkdtemp, readFile, rm, symlink, writeFile } from 'node:fs/promises';
import { createServer, get } from 'node:http';
import { connect as connectSocket } from 'node:net';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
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

function run(args, env = {}, bin = BIN) {
  const child = spawn(process.execPath, [bin, ...args], { env });
  cleanups.push(() => child.kill('SIGKILL'));
  const result = { child, stdout: '', stderr: '', code: undefined };
  child.stdout.on('data', (text) => (result.stdout += text));
  child.stderr.on('data', (text) => (result.stderr += text));
  return Object.assign(result, {
    done: once(child, 'close').then(([code]) => Object.assign(result, { code })),
  });
}

async function serve(file, env?, bin?) {
  const server = run(['serve', file], env, bin);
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

  it('exits without showing the password when its database hangs up', async () => {
    const { server, port } = await listening();
    server.on('connection', (socket) => socket.destroy());
    const connection = `postgres://app:${SECRET}@127.0.0.1:${port}/shop`;
    const file = await save(`connectors: [{ type: postgres, sources: orders, connection: "${connection}" }]`);
    const { code, stdout, stderr } = await run(['serve', file]).done;
    expect([code, stdout, stderr]).toEqual([1, '', expect.stringMatching(/^POSTGRES_FAILED: /)]);
    expect(stderr).not.toContain(SECRET);
  });

  it('points at the port when that is taken', async () => {
    const { port } = await listening();
    const file = await save(`server:\n  port: ${port}\n`);
    expect(await run(['serve', file]).done).toMatchObject({
      code: 1,
      stderr: `INVALID_CONFIG: ${file}:2:9: The server cannot listen on this port (EADDRINUSE).\n`,
    });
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
    const { code, stdout, stderr } = await run(['check', file]).done;
    expect([code, stderr, connections]).toEqual([0, '', 0]);
    expect(stdout).toMatch(
      /is valid[^]*connectors\[0\] \(postgres\)[^]*columns of "orders"[^]*views\[1\].sql[^]*views\[0\].sql/,
    );
    expect(stdout).not.toContain(SECRET);
  });

  it('prints its usage for a wrong command, and exits with 1 for a file that is missing', async () => {
    expect(await run(['start']).done).toMatchObject({ code: 2, stderr: expect.stringContaining('Usage') });
    expect(await run(['check', 'none.yaml']).done).toMatchObject({
      code: 1,
      stderr: 'INVALID_CONFIG: none.yaml: The file cannot be read (ENOENT).\n',
    });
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
      ['management:\n  types: { reactions: [^mail] }', /Unknown type "mail"/],
    ];
    const paths = [];
    let messages;

    // One process for all, since each takes a second to load Nest.
    beforeAll(async () => {
      for (const [text] of MISTAKES) paths.push(await save(text.replace('^', '')));
      const script = `const { check } = await import(${JSON.stringify(new URL('../dist/server/commands.js', import.meta.url))});
        const messages = [];
        for (const path of process.argv.slice(1)) messages.push(await check(path).catch((e) => e.code + ' ' + e.message));
        console.error(JSON.stringify(messages));`;
      const args = ['--input-type=module', '-e', script, ...paths];
      messages = JSON.parse(
        (await promisify(execFile)(process.execPath, args, { env: { PASSWORD: SECRET } })).stderr,
      );
    });

    it.each(MISTAKES.map((mistake, n) => [...mistake, n]))(
      'names the place and no secret in %j',
      (text, reason, n) => {
        const lines = text.split('^')[0].split('\n');
        expect(messages[n]).toContain(
          `INVALID_CONFIG ${paths[n]}:${lines.length}:${lines.at(-1).length + 1}: `,
        );
        expect(messages[n]).toMatch(reason);
        expect(messages[n]).not.toContain('hunter2');
      },
    );
  });

  it('reads a file as Windows saves it', async () => {
    const text = `\ufeff${await readFile(join(root, 'apps/server/example.yaml'), 'utf8')}`.replaceAll(
      '\n',
      '\r\n',
    );
    for (const encoding of ['utf8', 'utf16le'])
      expect(await run(['check', await save(Buffer.from(text, encoding))]).done).toMatchObject({
        code: 0,
        stderr: '',
      });
  });
});

it('runs from the packed files, and says which optional packages to install', async () => {
  const modules = join(folder, 'node_modules');
  const installed = join(modules, 'nestjs-ringside');
  const options = { cwd: root, shell: process.platform === 'win32', maxBuffer: 2 ** 24 };
  const { stdout } = await promisify(execFile)(
    'npm',
    ['pack', '--dry-run', '--json', '--ignore-scripts'],
    options,
  );
  for (const { path } of JSON.parse(stdout)[0].files)
    if (!/^dist\/cjs|\.d\.ts$/.test(path)) await cp(join(root, path), join(installed, path));
  const manifest = JSON.parse(await readFile(join(installed, 'package.json'), 'utf8'));
  async function install(...names) {
    for (const name of names) {
      await mkdir(dirname(join(modules, name)), { recursive: true });
      await symlink(join(root, 'node_modules', name), join(modules, name), 'junction');
    }
  }
  const required = Object.keys(manifest.peerDependencies).filter(
    (name) => !manifest.peerDependenciesMeta[name],
  );
  await install(...Object.keys(manifest.dependencies), ...required);
  const [bin, example] = [manifest.bin.ringside, 'apps/server/example.yaml'].map((path) =>
    join(installed, path),
  );
  const attempt = (command) => run([command, example], { PORT: '0' }, bin).done;

  expect((await attempt('serve')).stderr).toMatch(
    /^MISSING_PACKAGE.*`npm install yaml @nestjs\/platform-express@\d+`/,
  );
  await install('yaml');
  expect(await attempt('check')).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/To serve it.*platform-ws/),
  });
  await install('@nestjs/platform-express');
  expect((await attempt('serve')).stderr).toMatch(
    /npm install @nestjs\/websockets@\d+ @nestjs\/platform-ws@\d+/,
  );
  await install('@nestjs/websockets', '@nestjs/platform-ws');
  const volume = (await serve(example, { PORT: '0' }, bin)).live('volume');
  await until(() => volume.rows.length > 0);
});
