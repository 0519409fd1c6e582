import { setImmediate as nextTurn } from 'node:timers/promises';
import { connect } from 'nestjs-ringside/client';

/** Stands for the id of the subscription in a frame. */
export const ID = 987654321;

/** Our client on a socket with no server, which takes whatever frames a test gives it. */
export async function mockClient(platform, subscribe) {
  const asked = [];
  const listeners = {};
  const mock = { hungUp: false, asked };
  const take = (event, data) => event === 'ringside:subscribe' && asked.push(data);
  const sockets = [];
  class WebSocket {
    constructor() {
      sockets.push(this);
    }
    send = (text) => take(JSON.parse(text).event, JSON.parse(text).data);
    close = () => (mock.hungUp = true);
  }
  const io = {
    connected: true,
    on: (event, listener) => (listeners[event] = listener),
    off: (event) => delete listeners[event],
    emit: take,
    connect() {},
    disconnect() {
      mock.hungUp = true;
      listeners.disconnect('io client disconnect');
    },
  };
  const backoff = { min: 60_000 };
  const client = connect(platform === 'ws' ? 'ws://127.0.0.1/unused' : io, { WebSocket, backoff });
  const [socket] = sockets;
  socket?.onopen();
  const subscription = subscribe(client);
  await nextTurn();
  const deliver = (data) => (platform === 'ws' ? socket.onmessage?.({ data }) : listeners.ringside(data));
  const frameOf = (json) => (platform === 'ws' ? `{"event":"ringside","data":${json}}` : json);
  const numbered = (json) => json.replace(ID, asked[0].id);
  return Object.assign(mock, {
    client,
    socket,
    subscription,
    /** `damage` may change the whole frame. */
    send: (json, damage = (frame) => frame) => deliver(damage(frameOf(numbered(json)))),
  });
}
