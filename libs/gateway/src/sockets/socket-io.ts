import type { IncomingMessage } from 'node:http';
import { SERVER_EVENT } from '../../../client/src/protocol.js';
import type { WireFrame } from '../frames/frame.js';
import { CLOSE_GRACE, type Socket, type SocketListener, type Welcome } from './socket.js';

// As much of socket.io as is used, so that an app without it needs none of its types.

interface Client {
  readonly request: IncomingMessage;
  readonly conn: {
    on(event: 'drain', listener: () => void): void;
    off(event: 'drain', listener: () => void): void;
    close(discard: boolean): void;
    /** It has a `socket` unless it is polling. */
    readonly transport: { readonly socket?: { terminate?(): void } };
  };
  on(event: 'disconnect', listener: () => void): void;
  onAny(listener: (event: unknown, ...data: unknown[]) => void): void;
  emit(event: string, data: Buffer | string): void;
  readonly nsp: { readonly server: { readonly opts?: { readonly connectionStateRecovery?: unknown } } };
  /** What `emit` calls when nothing is kept for recovery. */
  packet(packet: { type: number; data: unknown[] }): void;
  disconnect(close: boolean): void;
}

/** A server or a namespace. */
export interface IoServer {
  use(middleware: (client: Client, next: (error?: Error) => void) => void): void;
  on(event: 'connection', listener: (client: Client) => void): void;
}

/** socket.io escapes a string again for each client. Bytes go as they are, at the price of a second frame. */
const MAX_TEXT = 1024;
const EVENT_PACKET = 2;

function sizeOf(data: unknown): number {
  try {
    return Buffer.byteLength(JSON.stringify(data) ?? '');
  } catch {
    return Infinity;
  }
}

class IoSocket implements Socket {
  /** Since the engine last handed its queue to the transport, which it does once the queue before has left. */
  private queued = 0;
  private deadline: NodeJS.Timeout | undefined = undefined;

  constructor(private readonly client: Client) {}

  get request(): IncomingMessage {
    return this.client.request;
  }

  /** The queue before it may be as large. */
  get buffered(): number {
    return 2 * this.queued;
  }

  listen(listener: SocketListener): void {
    const { client } = this;
    const drained = (): void => {
      this.queued = 0;
      listener.answered();
      listener.drained();
    };
    client.conn.on('drain', drained);
    client.onAny((event, ...given) => {
      // As Nest does, it takes several arguments for a list, and a last function for an acknowledgement.
      const all = given.filter((each) => typeof each !== 'function');
      const data = all.length === 1 ? all[0] : all;
      listener.received(event, data, () => sizeOf(data));
    });
    client.on('disconnect', () => {
      client.conn.off('drain', drained);
      listener.closed();
    });
  }

  send(frame: WireFrame, id: number | undefined): void {
    const message = frame.between(id === undefined ? '{' : `{"id":${id},`, '}');
    this.queued += message.length;
    const { client } = this;
    // Recovery would keep a copy of every message for every client. Its client takes a last string for an offset.
    if (client.nsp.server.opts?.connectionStateRecovery)
      client.packet({ type: EVENT_PACKET, data: [SERVER_EVENT, message] });
    else client.emit(SERVER_EVENT, frame.arrow || message.length > MAX_TEXT ? message : message.toString());
  }

  ping(): boolean {
    return false;
  }

  close(): void {
    this.client.disconnect(true);
    this.closing();
  }

  closing(): void {
    this.deadline ??= setTimeout(() => this.destroy(), CLOSE_GRACE).unref();
  }

  destroy(): void {
    const { conn } = this.client;
    const { socket } = conn.transport;
    conn.close(true);
    // Its WebSocket would wait half a minute more for the client to answer.
    socket?.terminate?.();
  }
}

export function attachToSocketIo(server: IoServer, welcome: Welcome): void {
  server.use((client, next) =>
    next(welcome.admits(client.request) ? undefined : new Error('Forbidden origin')),
  );
  server.on('connection', (client) => welcome.connected(client, new IoSocket(client)));
}
