import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { inspect } from 'node:util';
import { afterEach, describe, expect, it } from '@jest/globals';
import { WebSocketGateway } from '@nestjs/websockets';
import { defineSource, SourceManager } from 'nestjs-ringside';
import {
  applicationBootstrap,
  fileBootstrap,
  noBootstrap,
  remoteBootstrap,
} from 'nestjs-ringside/connectors';
import { RingsideGateway } from 'nestjs-ringside/gateway';
import { WebSocketServer } from 'ws';
import { collect, create, finished, ns, numbered, range, until } from './app.js';
import { byId, KILOBYTE, lines, longLines, order, orders, PLATFORMS, serve } from './gateways.js';

const numbers = defineSource('numbers', { columns: { n: 'int' } });
const table = defineSource('numbers', { columns: { n: 'int' }, key: ['n'] });
const SOON = { backoff: 1, maxBackoff: 5 };
const cleanups = [];
afterEach(() => cleanups.splice(0).forEach((cleanup) => cleanup()));

async function start(sources, provider, root = {}) {
  const made = await create({ sources, bootstrap: [provider], ...root });
  await made.app.init();
  const manager = made.app.get(SourceManager);
  async function rows(source = provider.sources[0]) {
    await until(() => manager.get(source).bootstrap?.phase === 'completed');
    return (await made.subs.snapshot(source)).rows;
  }
  async function failure(source = provider.sources[0]) {
    await until(() => manager.get(source).error ?? manager.get(source).bootstrap?.phase === 'completed');
    return manager.get(source).error;
  }
  return { ...made, manager, rows, failure };
}

describe('applicationBootstrap', () => {
  it.each([
    ['rows', () => numbered(2500)],
    ['a promise', async () => numbered(2500)],
    ['an iterable', () => new Set(numbered(2500))],
    ['an array of pages', () => [numbered(2000), [], numbered(500, 2000)]],
    [
      'rows and pages as they come',
      async function* () {
        yield* numbered(1100);
        yield numbered(1400, 1100);
      },
    ],
  ])('takes %s', async (_, give) => {
    expect(await (await start([numbers], applicationBootstrap(numbers, give))).rows()).toEqual(
      numbered(2500),
    );
  });

  it.each([
    ['an append-only', numbers],
    ['a keyed', table],
  ])('counts no row twice in %s source after a failure', async (_, source) => {
    let attempts = 0;
    function* give() {
      yield numbered(3, attempts++ === 0 ? 1 : 0);
      if (attempts === 1) throw new Error('lost');
    }
    const { rows } = await start([source], applicationBootstrap(source, give, { restart: SOON }));
    expect((await rows()).map(({ n }) => n).sort()).toEqual(range(3));
  });

  it('aborts its signal and closes its iterator when the source is stopped', async () => {
    const steps = [];
    async function* give({ signal }) {
      try {
        steps.push('began');
        await once(signal, 'abort');
        for (;;) yield numbered(1);
      } finally {
        steps.push('closed');
      }
    }
    const { manager } = await start([numbers], applicationBootstrap(numbers, give));
    await until(() => steps.length > 0);
    await manager.stop(numbers);
    expect([steps, manager.get(numbers).state]).toEqual([['began', 'closed'], 'stopped']);
  });

  it('says which row is bad, or that there were none', async () => {
    const failure = async (give) =>
      (await (await start([numbers], applicationBootstrap(numbers, give))).failure()).message;
    expect(await failure(() => [...numbered(1500), { n: 'x' }])).toMatch(/row 1500, column "n"/);
    expect(await failure(() => undefined)).toMatch(
      /must give an array or an iterable of rows, not undefined/,
    );
    expect(() => applicationBootstrap(numbers, [])).toThrow(/takes a function/);
  });
});

describe('fileBootstrap', () => {
  it('fills the source silently and before live writes, once its file is mended', async () => {
    const folder = mkdtempSync(join(tmpdir(), 'ringside-bootstrap-'));
    cleanups.push(() => rmSync(folder, { recursive: true }));
    const path = join(folder, 'numbers.jsonl');
    writeFileSync(path, '{"n":0}\n{"n":null}\n');
    const { subs, ringside, manager, failure, rows } = await start(
      [numbers],
      fileBootstrap(numbers, { path }),
    );
    const events = collect(subs, numbers);
    expect((await failure()).message).toMatch(/numbers.jsonl", line 2, column "n"/);
    writeFileSync(path, '{"n":0}\n{"n":1}\n');
    await manager.start(numbers);
    await ringside.source(numbers).push({ n: 2 });
    await ringside.settled();
    expect([await rows(), ns(events)]).toEqual([numbered(3), [2]]);
  });
});

describe('noBootstrap', () => {
  it('keeps a connector from copying the sources that it names', async () => {
    const copier = {
      sources: [numbers, lines],
      bootstraps: true,
      async run({ unloaded, load, ready }) {
        for (const name of unloaded) await load(name, name === 'lines' ? longLines(1) : numbered(1));
        await ready();
      },
    };
    const { ringside, rows } = await start([numbers, lines], noBootstrap(numbers), { connectors: [copier] });
    await finished(ringside);
    expect([await rows(numbers), await rows(lines)]).toEqual([[], longLines(1)]);
  });
});

describe.each(PLATFORMS)('remoteBootstrap through a %s gateway', (transport) => {
  const at = ({ port }, options = {}) => ({ url: `http://127.0.0.1:${port}/live`, transport, ...options });

  it('copies every type exactly', async () => {
    const row = {
      boolean: true,
      smallint: -3,
      int: 7,
      bigint: -(2n ** 63n),
      real: 0.1,
      double: -0,
      numeric: '0.10000000000000000001',
      text: 'é\0"',
      uuid: '00000000-0000-4000-8000-00000000000a',
      bytes: Uint8Array.of(0, 255),
      json: { a: ['1'] },
      timestamp: '2024-01-01T00:00:00.000001Z',
      date: '2024-02-29',
    };
    const all = defineSource('all', {
      columns: Object.fromEntries(Object.keys(row).map((type) => [type, `${type}?`])),
    });
    const remote = await serve(transport, { root: { sources: [orders, lines, all] } });
    await remote.ringside.source(all).push([row, {}, { real: NaN, double: -Infinity, json: 'NaN' }]);
    const { rows } = await remote.subs.snapshot(all);
    expect(await (await start([all], remoteBootstrap(all, at(remote)))).rows()).toEqual(rows);
  });

  it('copies large topics into sources with other names and fewer columns', async () => {
    const remote = await serve(transport);
    await remote.orders.push(range(3000).map((id) => order(id, id % 2 ? 'a' : 'b')));
    await remote.lines.push(longLines(3000));
    const totals = defineSource('totals', { columns: { id: 'int', total: 'bigint' }, key: ['id'] });
    const options = at(remote, { topic: { totals: 'orders' }, where: { tenant: 'a' } });
    const { rows, logs } = await start([totals, lines], remoteBootstrap([totals, lines], options));
    expect(byId(await rows(totals))).toEqual(
      range(1500).map((n) => ({ id: 2 * n + 1, total: BigInt(2 * n + 1) })),
    );
    expect([await rows(lines), logs]).toEqual([longLines(3000), []]);
  });

  it('fails when refused, and asks for credentials again', async () => {
    const remote = await serve(transport, { authorize: ({ credentials }) => credentials === 'right' && {} });
    await remote.orders.push(order(1));
    const tokens = ['wrong-secret', 'right'];
    const { rows, logs } = await start(
      [orders],
      remoteBootstrap(orders, at(remote, { credentials: async () => tokens.shift(), restart: SOON })),
    );
    expect(await rows()).toEqual([order(1)]);
    expect(logs).toEqual([expect.stringMatching(/refused topic "orders" with UNKNOWN_TOPIC/)]);
    expect(logs[0]).not.toContain('wrong-secret');
  });

  it('describes a source that is given by name', async () => {
    const remote = await serve(transport);
    await remote.orders.push(order(1));
    await remote.lines.push(longLines(2));
    expect(await (await start([], remoteBootstrap('lines', at(remote)))).rows()).toEqual(longLines(2));
    const keyed = await start([], remoteBootstrap('orders', at(remote, { key: ['id'] })));
    await keyed.ringside.source('orders').push(order(1, 'b'));
    expect(await keyed.rows()).toEqual([order(1, 'b')]);
    await expect(start([], remoteBootstrap('orders', at(remote)))).rejects.toThrow(/"key" is needed/);
  });

  it('refuses a column of another type, and names the transport when that is wrong', async () => {
    const remote = await serve(transport);
    const other = defineSource('orders', { columns: { total: 'timestamp' } });
    expect((await (await start([other], remoteBootstrap(other, at(remote)))).failure()).message).toMatch(
      /"total".*as int.*as timestamp/,
    );
    const wrong = at(remote, { transport: PLATFORMS.find((each) => each !== transport), timeout: 300 });
    expect((await (await start([orders], remoteBootstrap(orders, wrong))).failure()).message).toMatch(
      /`transport`/,
    );
  });
});

describe('remoteBootstrap', () => {
  it('reaches a socket.io namespace at the default path', async () => {
    @WebSocketGateway({ namespace: '/feed' })
    class Feed extends RingsideGateway {
      authorize() {
        return {};
      }
    }
    const remote = await serve('socket.io', { Gateway: Feed });
    await remote.orders.push(order(1));
    const options = { url: `http://127.0.0.1:${remote.port}`, transport: 'socket.io' };
    const { rows } = await start([orders], remoteBootstrap(orders, { ...options, namespace: '/feed' }));
    expect(await rows()).toEqual([order(1)]);
    const { failure } = await start([orders], remoteBootstrap(orders, { ...options, namespace: '/other' }));
    expect((await failure()).message).toMatch(/refused or ended the socket.io session/);
  });

  it('copies a table as of one commit while it changes, at the pace of a slow load', async () => {
    const remote = await serve('ws');
    const version = (total) => range(4000).map((id) => order(id, 'a', total, KILOBYTE));
    await remote.orders.push(version(0));
    const provider = remoteBootstrap(orders, { url: `ws://127.0.0.1:${remote.port}/live`, restart: SOON });
    let loads = 0;
    const slowed = (load) => async (source, rows) => {
      if (++loads < 4) await remote.orders.push(version(loads));
      await sleep(1);
      await load(source, rows);
    };
    const run = (context) => provider.run({ ...context, load: slowed(context.load) });
    const rows = await (await start([orders], { ...provider, run })).rows();
    expect([rows.length, new Set(rows.map(({ total }) => total)).size]).toEqual([4000, 1]);
  });
});

describe('remoteBootstrap from a server that misbehaves', () => {
  const OPENING = [
    {
      type: 'subscribed',
      topic: 'numbers',
      keyed: false,
      columns: [{ name: 'n', type: 'int', nullable: false }],
    },
    { type: 'reset' },
    { type: 'changes', changes: [['s', null, 0]] },
  ];

  async function scripted(answer) {
    const server = new WebSocketServer({ host: '127.0.0.1', port: 0 });
    cleanups.push(() => (server.clients.forEach((socket) => socket.terminate()), server.close()));
    server.on('connection', (socket, request) => {
      const send = (...all) =>
        all.forEach((data) => socket.send(JSON.stringify({ event: 'ringside', data: { id: 1, ...data } })));
      socket.on('message', () => answer(send, socket, request));
    });
    await once(server, 'listening');
    return { server, url: `ws://user:hunter2@127.0.0.1:${server.address().port}/live?token=hunter2` };
  }

  it.each([
    ['cuts the snapshot short', (_, socket) => socket.close(), /closed the connection before/],
    ['starts it again', (send) => send(...OPENING.slice(1), { type: 'ready' }), /started again/],
    ['leaves rows out', (send) => send({ type: 'lagged', missed: 4 }, { type: 'ready' }), /left 4 rows out/],
    [
      'sends only heartbeats',
      (send, socket) => {
        const timer = setInterval(send, 20, { type: 'heartbeat' });
        socket.on('close', () => clearInterval(timer));
      },
      /silent for 500 ms/,
    ],
  ])('fails the attempt if it %s, and counts no row twice', async (_, spoil, message) => {
    let attempts = 0;
    const { url } = await scripted((send, socket) => {
      send(...OPENING);
      if (attempts++ === 0) spoil(send, socket);
      else send({ type: 'ready' });
    });
    const { rows, logs } = await start(
      [numbers],
      remoteBootstrap(numbers, { url, timeout: 500, restart: SOON }),
    );
    expect(await rows()).toEqual(numbered(1));
    expect(logs.join()).toMatch(message);
    expect(logs.join()).not.toContain('hunter2');
  });

  it('fails if it cannot be reached, and shows no secret', async () => {
    const { server, url } = await scripted(() => {});
    await new Promise((resolve) => server.close(resolve));
    const error = await (await start([numbers], remoteBootstrap(numbers, { url }))).failure();
    expect(error.message).toMatch(/ECONNREFUSED/);
    expect(inspect(error)).not.toContain('hunter2');
    expect(() => remoteBootstrap(numbers, { url: 'ftp://a:hunter2@b' })).toThrow(/https: URL\.$/);
  });

  it('sends its headers, and hangs up when the source is stopped', async () => {
    let seen;
    const { server, url } = await scripted((_, __, request) => (seen = request.headers['x-key']));
    const { manager, logs } = await start(
      [numbers],
      remoteBootstrap(numbers, { url, headers: { 'x-key': 'k' } }),
    );
    await until(() => seen);
    await manager.stop(numbers);
    await until(() => server.clients.size === 0);
    expect([seen, manager.get(numbers).state, logs]).toEqual(['k', 'stopped', []]);
  });
});
