import type {
  Client,
  ConnectOptions,
  LiveOptions,
  SocketIoSocket,
  StreamOptions,
  WebSocketClass,
} from './api.js';
import { backoffOf } from './backoff.js';
import { Connection } from './connection.js';
import type { LinkFactory } from './link.js';
import { openLive } from './live.js';
import { checkNames, demand, topicName } from './options.js';
import { isSocketIo, socketIoLink } from './socket-io-link.js';
import { openStream, type StreamListener } from './stream.js';
import { socketUrl, webSocketLink } from './web-socket-link.js';

/** A URL, as a string or an object, or a socket of socket.io-client. */
export type Target = string | { readonly href: string } | SocketIoSocket;

type Fallback = () => WebSocketClass;

function linkTo(target: Target, given: WebSocketClass | undefined, fallback?: Fallback): LinkFactory {
  if (isSocketIo(target)) return (events) => socketIoLink(target, events);
  const address = typeof target === 'string' ? target : (target as { href?: unknown } | undefined)?.href;
  demand(typeof address === 'string', 'connect() takes a URL or a socket.io socket.');
  const url = socketUrl(address);
  const WebSocket = given ?? (globalThis as { WebSocket?: WebSocketClass }).WebSocket ?? fallback?.();
  demand(typeof WebSocket === 'function', 'There is no WebSocket class. Pass one as the `WebSocket` option.');
  return (events) => webSocketLink(url, WebSocket, events);
}

/** `fallback` gives a WebSocket class where there is no global one. */
export function openClient(target: Target, options: ConnectOptions = {}, fallback?: Fallback): Client {
  checkNames('connect()', options, ['credentials', 'backoff', 'WebSocket']);
  const link = linkTo(target, options.WebSocket, fallback);
  const connection = new Connection(link, options.credentials, backoffOf(options.backoff));
  return {
    get state() {
      return connection.state;
    },
    get error() {
      return connection.status.error;
    },
    getSnapshot: () => connection.status,
    subscribe(listener: () => void) {
      const own = (): void => listener();
      connection.listeners.add(own);
      return () => void connection.listeners.delete(own);
    },
    live: (topic: unknown, options?: LiveOptions) => openLive(connection, topicName(topic), options),
    stream: (topic: unknown, listener: StreamListener, options?: StreamOptions) =>
      openStream(connection, topicName(topic), listener, options),
    close: () => connection.close(),
  } as Client;
}
