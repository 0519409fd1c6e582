import { on } from 'node:events';
import type { WebSocket } from 'ws';
import { readFrame } from '../../../client/src/frames.js';
import { SERVER_EVENT, SUBSCRIBE_EVENT, type ServerMessage } from '../../../client/src/protocol.js';
import { RingsideError, toError } from '../../../data/src/index.js';
import { loadPeer } from '../../../core/src/peer.js';

/** The socket is paused while so many messages wait. */
const MAX_WAITING = 16;

export interface Gateway {
  readonly owner: string;
  readonly url: string;
  readonly transport: 'ws' | 'socket.io';
  readonly namespace: string;
  readonly headers: Readonly<Record<string, string>> | undefined;
  /** Milliseconds. */
  readonly timeout: number;
}

/** It shows no more of the URL than its host and path, since the rest may hold a secret. */
export function remoteFailure({ owner, url }: Gateway, reason: string, details = {}): RingsideError {
  const { origin, pathname } = new URL(url);
  return new RingsideError('BOOTSTRAP_FAILED', `${owner}: ${origin}${pathname} ${reason}`, details);
}

/** Takes a frame, answers it if the transport calls for that, and gives the gateway's message if it is one. */
type FrameReader = (frame: Buffer, isBinary: boolean) => ServerMessage | undefined;

function plainReader(socket: WebSocket, request: string): FrameReader {
  socket.on('open', () => socket.send(`{"event":"${SUBSCRIBE_EVENT}","data":${request}}`));
  return (frame) => readFrame(frame, true);
}

/** Socket.IO 5 over Engine.IO 4. Its own client cannot be paused, so a snapshot would pile up in memory. */
function socketIoReader(socket: WebSocket, request: string, gateway: Gateway): FrameReader {
  const namespace = gateway.namespace === '/' ? '' : `${gateway.namespace},`;
  let awaitsBytes = false;
  return (frame, isBinary) => {
    if (isBinary) return awaitsBytes ? readFrame(frame, false) : undefined;
    const packet = frame.toString();
    const type = packet.slice(0, packet[0] === '4' ? 2 : 1);
    if (type === '0') socket.send(`40${namespace}`);
    else if (type === '2') socket.send('3');
    else if (type === '40') socket.send(`42${namespace}["${SUBSCRIBE_EVENT}",${request}]`);
    else if (type === '41' || type === '44')
      throw remoteFailure(gateway, 'refused or ended the socket.io session.');
    else if (type === '42' || type === '45') {
      const [event, argument] = JSON.parse(packet.slice(packet.indexOf('['))) as unknown[];
      awaitsBytes = event === SERVER_EVENT && type === '45';
      if (event === SERVER_EVENT && type === '42') return readFrame(argument, false);
    }
    return undefined;
  };
}

function addressOf({ url, transport }: Gateway): string {
  if (transport === 'ws') return url;
  const address = new URL(url);
  address.pathname = address.pathname === '/' ? '/socket.io/' : address.pathname.replace(/\/?$/, '/');
  address.searchParams.set('EIO', '4');
  address.searchParams.set('transport', 'websocket');
  return address.href;
}

/**
 * The answers to one subscribe, on a connection of its own, read only as fast as they are taken. Unlike the client it
 * never reconnects: it ends only by throwing, or when its reader leaves.
 */
export async function* answersTo(
  gateway: Gateway,
  subscribe: () => Promise<string>,
  signal?: AbortSignal,
): AsyncGenerator<ServerMessage, never> {
  const { owner, timeout, headers, transport } = gateway;
  const ws = loadPeer<{ WebSocket: typeof WebSocket }>(owner, 'ws');
  const silence = new AbortController();
  const watch = (): NodeJS.Timeout => setTimeout(() => silence.abort(), timeout);
  const stop = (): void => silence.abort();
  let timer = watch();
  let socket: WebSocket | undefined;
  signal?.addEventListener('abort', stop);
  try {
    signal?.throwIfAborted();
    const stopped = new Promise<undefined>((resolve) => (silence.signal.onabort = () => resolve(undefined)));
    const request = await Promise.race([subscribe(), stopped]);
    if (request === undefined)
      throw remoteFailure(gateway, `was not asked: \`credentials\` took over ${timeout} ms.`);
    // Without a listener, `ws` throws the error of a socket that is ended while it connects.
    socket = new ws.WebSocket(addressOf(gateway), { headers }).on('error', () => undefined);
    const read = transport === 'ws' ? plainReader(socket, request) : socketIoReader(socket, request, gateway);
    const frames = on(socket, 'message', {
      signal: silence.signal,
      close: ['close'],
      highWaterMark: MAX_WAITING,
    });
    for await (const [frame, isBinary] of frames as AsyncIterable<[Buffer, boolean]>) {
      const message = read(frame, isBinary);
      // A heartbeat shows that the server lives, not that the snapshot is coming.
      if (!message || message.type === 'heartbeat') continue;
      clearTimeout(timer);
      yield message;
      timer = watch();
    }
    throw remoteFailure(gateway, 'closed the connection before the snapshot was complete.');
  } catch (thrown) {
    signal?.throwIfAborted();
    if (thrown instanceof RingsideError) throw thrown;
    const hint = `Check \`url\`, and that the gateway's \`transport\` is "${transport}".`;
    if (silence.signal.aborted)
      throw remoteFailure(gateway, `was silent for ${timeout} ms (option "timeout"). ${hint}`);
    const { message, code } = toError(thrown) as NodeJS.ErrnoException;
    throw remoteFailure(gateway, `could not be read: ${message || code}. ${hint}`);
  } finally {
    clearTimeout(timer);
    signal?.removeEventListener('abort', stop);
    socket?.terminate();
  }
}
