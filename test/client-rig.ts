import { once } from 'node:events';
import { connect as dial, createServer } from 'node:net';
import { afterEach } from '@jest/globals';
import { WsAdapter } from '@nestjs/platform-ws';
import { WebSocketGateway } from '@nestjs/websockets';
import { defineSource } from 'nestjs-ringside';
import { connect } from 'nestjs-ringside/client';
import { RingsideGateway } from 'nestjs-ringside/gateway';
import { io } from 'socket.io-client';
import { create } from './app.js';

export const PLATFORMS = ['ws', 'socket.io'];

export const items = defineSource('items', {
  columns: { id: 'int', tenant: 'text', n: 'int' },
  key: ['id'],
});
export const ticks = defineSource('ticks', { columns: { n: 'int' } });
export const item = (id: number, n = 0, tenant = 'a') => ({ id, tenant, n });

const cleanups = [];
export const afterTest = (cleanup: () => unknown) => void cleanups.push(cleanup);
afterEach(async () => {
  for (const cleanup of cleanups.splice(0).reverse()) await cleanup();
});

/** Starts an app with a gateway at /live. */
export async function serve(
  platform,
  { authorize, gateway, controllers = [], ...options }: Record<string, never> = {},
) {
  const asked = [];
  @WebSocketGateway({ path: '/live' })
  class Live extends RingsideGateway {
    constructor() {
      super(gateway);
    }
    authorize(request) {
      asked.push(request.credentials);
      return authorize ? authorize(request) : {};
    }
  }
  const made = await create(
    { sources: [items, ticks], workers: 0, ...options },
    { providers: [Live], controllers },
    'create',
    {
      forceCloseConnections: true,
    },
  );
  if (platform === 'ws') made.app.useWebSocketAdapter(new WsAdapter(made.app));
  await made.app.listen(0, '127.0.0.1');
  const push = (topic, rows) => made.ringside.source(topic).push(rows);
  return { ...made, asked, push, gateway: made.app.get(Live), port: made.app.getHttpServer().address().port };
}

/** A TCP proxy that plays a bad network, and gives successive servers one address. */
export async function proxyTo(port: number) {
  const pairs = new Set<{ near; far; silent: boolean; deaf?: boolean }>();
  const proxy = {
    port: 0,
    target: port,
    refusing: false,
    connections: 0,
    /** What the server has sent since the last cut. */
    heard: '',
    /** What clients have sent on silenced connections. */
    swallowed: [] as Buffer[],
    /** Cuts the connection once so many more bytes have come from the server. */
    cutAfter: Infinity,
    cut() {
      proxy.heard = '';
      for (const { near, far } of pairs) for (const socket of [near, far]) socket.destroy();
    },
    silence() {
      for (const pair of pairs) pair.silent = true;
    },
    /** The server still hears the present connections, and they hear nothing of it. */
    deafen() {
      for (const pair of pairs) pair.deaf = true;
    },
  };
  const server = createServer({ noDelay: true }, (near) => {
    proxy.connections++;
    if (proxy.refusing) return void near.destroy();
    const far = dial({ port: proxy.target, host: '127.0.0.1', noDelay: true });
    const pair = { near, far, silent: false };
    pairs.add(pair);
    near.on('data', (data) => (pair.silent ? proxy.swallowed.push(data) : far.write(data)));
    far.on('data', (data) => {
      if (pair.silent || pair.deaf) return;
      if (data.length > proxy.cutAfter) {
        near.end(data.subarray(0, proxy.cutAfter));
        far.destroy();
        proxy.cutAfter = Infinity;
        return;
      }
      proxy.cutAfter -= data.length;
      proxy.heard += data.toString('latin1');
      near.write(data);
    });
    for (const socket of [near, far]) socket.on('error', () => {});
    far.on('close', () => pair.silent || near.end());
    near.on('close', () => {
      far.destroy();
      pairs.delete(pair);
    });
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  proxy.port = server.address().port;
  afterTest(() => {
    server.close();
    proxy.cut();
  });
  return proxy;
}

export function socketIoTo(port: number) {
  const socket = io(`http://127.0.0.1:${port}`, {
    path: '/live',
    transports: ['websocket'],
    forceNew: true,
    reconnectionDelay: 5,
    reconnectionDelayMax: 20,
  });
  afterTest(() => socket.disconnect());
  return socket;
}

export function clientOf(platform, { port }, options = {}) {
  const target = platform === 'ws' ? `http://127.0.0.1:${port}/live` : socketIoTo(port);
  const client = connect(target, { backoff: { min: 5, max: 20 }, ...options });
  afterTest(() => client.close());
  return client;
}

/** Every snapshot that a listener is told of. */
export function watch(live) {
  const seen = [];
  live.subscribe(() => seen.push(live.getSnapshot()));
  return seen;
}
