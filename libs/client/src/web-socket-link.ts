import type { WebSocketClass } from './api.js';
import type { Timer } from './backoff.js';
import { takeFrame } from './frames.js';
import type { Link, LinkEvents } from './link.js';
import { demand } from './options.js';

/** Milliseconds. */
const CONNECT_TIMEOUT = 10_000;

interface Socket {
  binaryType: string;
  onopen: (() => void) | null;
  onmessage: ((event: { data: unknown }) => void) | null;
  onclose: ((event: { code: number; reason: string }) => void) | null;
  onerror: ((event: { message?: string }) => void) | null;
  send(data: string): void;
  close(): void;
  /** Only `ws` has it. */
  terminate?(): void;
}

export function socketUrl(address: string): string {
  let url: URL | undefined;
  try {
    url = new URL(address, (globalThis as { location?: { href: string } }).location?.href);
  } catch {
    // It is refused below. The address stays out of the message, since it may hold a secret.
  }
  demand(
    url && /^(ws|http)s?:$/.test(url.protocol),
    'connect() takes a ws:, wss:, http: or https: URL or, in a browser, a path.',
  );
  url.hash = '';
  return url.href.replace(/^http/, 'ws');
}

export function webSocketLink(url: string, WebSocket: WebSocketClass, events: LinkEvents): Link {
  let socket: Socket | undefined;
  let deadline: Timer | undefined;

  function close(): void {
    clearTimeout(deadline);
    if (!socket) return;
    socket.onopen = socket.onmessage = socket.onclose = null;
    // Without a listener, `ws` throws its errors.
    socket.onerror = () => {};
    socket.close();
    // Else `ws` keeps the process alive for 30 s, waiting for a dead server to answer the close.
    socket.terminate?.();
    socket = undefined;
  }

  function hangUp(reason: string): void {
    close();
    events.lost(true, reason);
  }

  const link: Link = {
    dial() {
      socket = new WebSocket(url) as Socket;
      socket.binaryType = 'arraybuffer';
      socket.onopen = () => {
        clearTimeout(deadline);
        events.opened();
      };
      socket.onmessage = ({ data }) => takeFrame(data, true, link, events);
      socket.onclose = ({ code, reason }) =>
        hangUp(`The connection closed with code ${code}. ${reason}`.trim());
      // A browser does not say why, and Node 24 gives an empty message.
      socket.onerror = ({ message }) =>
        hangUp(`The connection failed. ${message || 'Check its URL and Origin.'}`);
      deadline = setTimeout(() => hangUp('The connection did not open in time.'), CONNECT_TIMEOUT);
    },
    send: (event, json) => socket?.send(`{"event":"${event}","data":${json}}`),
    hangUp,
    close,
  };
  return link;
}
