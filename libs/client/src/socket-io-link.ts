import type { SocketIoSocket } from './api.js';
import { takeFrame } from './frames.js';
import type { Link, LinkEvents } from './link.js';
import { SERVER_EVENT } from './protocol.js';

type Listener = (argument: unknown) => void;

export interface Socket extends SocketIoSocket {
  /** Whether socket.io is going to reconnect it. */
  readonly active: boolean;
  on(event: string, listener: Listener): unknown;
  off(event: string, listener: Listener): unknown;
  emit(event: string, argument: unknown): unknown;
}

export function isSocketIo(target: unknown): target is Socket {
  const socket = target as Partial<Socket> | undefined;
  return typeof socket?.emit === 'function' && typeof socket.disconnect === 'function';
}

/** The socket is the user's: one that they have not connected, or have disconnected, is left so. */
export function socketIoLink(socket: Socket, events: LinkEvents): Link {
  let started = false;
  let redialing = false;
  /** Why, if it was this link that disconnected the socket. */
  let hungUp: string | undefined;

  const listeners = Object.entries<Listener>({
    connect() {
      redialing = false;
      hungUp = undefined;
      events.opened();
    },
    disconnect: (reason) =>
      events.lost(
        !!hungUp || reason === 'io server disconnect',
        hungUp ?? `The connection closed: ${String(reason)}.`,
      ),
    connect_error: (error) =>
      events.lost(redialing && !socket.active, `The connection failed. ${(error as Error).message}`),
    [SERVER_EVENT]: (frame) => takeFrame(frame, false, link, events),
  });

  const link: Link = {
    dial() {
      if (started) {
        redialing = true;
        hungUp = undefined;
        socket.connect();
        return;
      }
      started = true;
      for (const [event, listener] of listeners) socket.on(event, listener);
      if (socket.connected) events.opened();
    },
    send: (event, json) => void socket.emit(event, JSON.parse(json)),
    hangUp(reason) {
      hungUp = reason;
      socket.disconnect();
    },
    close() {
      for (const [event, listener] of listeners) socket.off(event, listener);
      if (hungUp) socket.connect();
    },
  };
  return link;
}
