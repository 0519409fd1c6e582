import type { IncomingMessage } from 'node:http';
import type { WireFrame } from '../frames/frame.js';

/** How long a client that is being closed has to take what was sent. */
export const CLOSE_GRACE = 1000;

/** What a socket tells its connection. */
export interface SocketListener {
  /** Gets every message as it arrives, before Nest's guards do. */
  received(event: unknown, data: unknown, bytes: () => number): void;
  malformed(): void;
  /** Something has left the process, so there may be room. */
  drained(): void;
  /** It has shown that it is there. */
  answered(): void;
  closed(): void;
}

/** One client's socket, on either of Nest's platforms. */
export interface Socket {
  readonly request: IncomingMessage;
  /** The bytes that have been sent and have not left the process. */
  readonly buffered: number;
  listen(listener: SocketListener): void;
  send(frame: WireFrame, id: number | undefined): void;
  /** Answers `false` where the platform has pings of its own. */
  ping(): boolean;
  /** Sends what waits, if that is quickly done. */
  close(reason: string): void;
  /** The app is closing, and this client must not hold it up. */
  closing(): void;
  destroy(): void;
}

/** What a gateway does to the server that Nest gives it. */
export interface Welcome {
  admits(request: IncomingMessage): boolean;
  connected(client: object, socket: Socket): void;
  /** The gateway has set its own limit on messages. */
  readonly hasMaxPayload: boolean;
}
