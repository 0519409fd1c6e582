import { once } from 'node:events';
import { get } from 'node:http';
import { afterEach } from '@jest/globals';
import { IoAdapter } from '@nestjs/platform-socket.io';
import { WsAdapter } from '@nestjs/platform-ws';
import { WebSocketGateway } from '@nestjs/websockets';
import { defineSource } from 'nestjs-ringside';
import { RingsideGateway } from 'nestjs-ringside/gateway';
import { io } from 'socket.io-client';
import { WebSocket } from 'ws';
import { create, range, until } from './app.js';

export const PLATFORMS = ['ws', 'socket.io'];

export const orders = defineSource('orders', {
  columns: { id: 'int', tenant: 'text', total: 'int', note: 'text?' },
  key: ['id'],
});
export const lines = defineSource('lines', { columns: { n: 'int', tenant: 'text', text: 'text' } });

export const order = (id, tenant = 'a', total = id, note = null) => ({ id, tenant, total, note });
export const KILOBYTE = 'x'.repeat(1000);
export const longLines = (count, from = 0, tenant = 'a') =>
  range(count, from).map((n) => ({ n, tenant, text: KILOBYTE }));

const closers = [];
afterEach(() => closers.splice(0).forEach((close) => close()));

export async function listen(made, port = 0) {
  await made.app.listen(port, '127.0.0.1');
  return { ...made, port: made.app.getHttpServer().address().port };
}

export function gatewayOf(authorize, options = {}) {
  @WebSocketGateway({ path: '/live' })
  class Live extends RingsideGateway {
    constructor() {
      super(options);
    }

    authorize(access) {
      return authorize(access);
    }
  }
  return Live;
}

/** An app with `orders`, `lines` and one gateway. By default a client's credentials are its grant. */
export async function serve(
  platform,
  {
    authorize = ({ credentials }) => credentials ?? {},
    options = {},
    Gateway = gatewayOf(authorize, options),
    root = {},
    metadata = {},
  } = {},
) {
  const made = await create(
    { sources: [orders, lines], ...root },
    { ...metadata, providers: [Gateway, ...(metadata.providers ?? [])] },
  );
  made.app.useWebSocketAdapter(platform === 'ws' ? new WsAdapter(made.app) : new IoAdapter(made.app));
  const served = await listen(made);
  return {
    ...served,
    gateway: made.app.get(Gateway),
    orders: made.ringside.source(orders),
    lines: made.ringside.source(lines),
    dial: (headers?) => dial(platform, served.port, headers),
  };
}

/** What one subscription has been sent, and the rows that follow from it. Written from docs/wire.md. */
class Received {
  messages = [];
  changes = [];
  position = undefined;
  /** The rows at each moment when they could be shown. Kept only if it is set to a list. */
  states = undefined;
  private table = new Map();
  private inSnapshot = false;

  take(message) {
    this.messages.push(message);
    this.position = message.position ?? this.position;
    if (message.type === 'reset') [this.table, this.position, this.inSnapshot] = [new Map(), undefined, true];
    if (message.type === 'ready') this.inSnapshot = false;
    for (const change of message.changes ?? []) {
      this.changes.push(change);
      if (change.type === 'delete') this.table.delete(change.key);
      else this.table.set(change.key ?? this.changes.length, change.row);
    }
    if (message.type === 'order') this.table = new Map(message.keys.map((key) => [key, this.table.get(key)]));
    if (!this.inSnapshot && !message.more && ['ready', 'changes', 'order'].includes(message.type))
      this.states?.push(this.rows);
  }

  get rows() {
    return [...this.table.values()];
  }

  get size() {
    return this.table.size;
  }

  get types() {
    return this.messages.map(({ type }) => type);
  }

  get missed() {
    return this.messages.reduce((sum, { missed = 0 }) => sum + missed, 0);
  }

  find(type) {
    return this.messages.find((message) => message.type === type);
  }

  async first(type) {
    await until(() => this.find(type) ?? this.find('error'));
    if (!this.find(type)) throw new Error(`Expected ${type}, and got ${JSON.stringify(this.find('error'))}`);
    return this.find(type);
  }

  async ready() {
    await this.first('ready');
    return this;
  }
}

function decode(data) {
  const bytes = Buffer.from(data);
  const end = bytes.indexOf('\n');
  const message = JSON.parse(String(end < 0 ? bytes : bytes.subarray(0, end)));
  if (end >= 0) (message.data ?? message).arrow = new Uint8Array(bytes.subarray(end + 1));
  return message;
}

/** A client that speaks the wire protocol itself, and can stop reading. */
export async function dial(platform, port, headers = {}) {
  const subscriptions = new Map();
  const client = { loose: [], others: [], text: '', closed: undefined };
  const take = (message) =>
    (subscriptions.get(message.id)?.take(message) ?? subscriptions.has(message.id)) ||
    client.loose.push(message);
  let socket, ws;
  if (platform === 'ws') {
    ws = socket = new WebSocket(`ws://127.0.0.1:${port}/live`, { headers });
    closers.push(() => ws.terminate());
    ws.on('message', (bytes) => {
      if (client.text.length < 1e5) client.text += bytes;
      const message = decode(bytes);
      if (message.event === 'ringside') take(message.data);
      else client.others.push(message);
    });
    ws.on('close', (code) => (client.closed = code));
    await once(ws, 'open');
    ws.on('error', () => {});
  } else {
    const options = { path: '/live', transports: ['websocket'], reconnection: false, extraHeaders: headers };
    socket = io(`http://127.0.0.1:${port}`, { ...options, forceNew: true });
    closers.push(() => (ws?.terminate(), socket.close()));
    socket.onAny((event, data) => {
      if (event !== 'ringside') return client.others.push({ event, data });
      if (client.text.length < 1e5) client.text += data;
      take(decode(data));
    });
    socket.on('disconnect', (reason) => (client.closed = reason));
    await new Promise((resolve, reject) => socket.on('connect', resolve).on('connect_error', reject));
    ws = socket.io.engine.transport.ws;
  }
  const emit = (event, data) =>
    platform === 'ws' ? ws.send(JSON.stringify({ event, data })) : socket.emit(event, data);
  return Object.assign(client, {
    ws,
    emit,
    subscribe(topic, fields = {}) {
      const received = Object.assign(new Received(), { id: subscriptions.size + 1 });
      subscriptions.set(received.id, received);
      emit('ringside:subscribe', { v: 1, id: received.id, topic, ...fields });
      return received;
    },
  });
}

/** Reads an event stream. A response that is not one has its JSON in `body`. */
export async function openStream(port, path, headers = {}) {
  const request = get({ host: '127.0.0.1', port, path, headers, agent: false });
  closers.push(() => request.destroy());
  const [response] = await once(request, 'response');
  request.on('error', () => {});
  const stream = Object.assign(new Received(), {
    request,
    response,
    events: [],
    comments: 0,
    ended: false,
    body: undefined,
  });
  let text = '';
  response.setEncoding('utf8').on('error', () => {});
  response.on('close', () => (stream.ended = true));
  if (response.statusCode !== 200)
    return Object.assign(stream, { body: JSON.parse((await response.toArray()).join('')) });
  response.on('data', (part) => {
    const blocks = (text + part).split('\n\n');
    text = blocks.pop();
    for (const block of blocks.map((each) => each.trim())) {
      if (block.startsWith(':')) stream.comments++;
      if (!/^data: /m.test(block)) continue;
      const event = Object.fromEntries(block.split(/\r\n?|\n/).map((line) => line.split(/: (.*)/s, 2)));
      stream.events.push(event);
      stream.take(JSON.parse(event.data));
    }
  });
  return stream;
}

export const byId = (rows) => rows.toSorted((a, b) => a.id - b.id);
