import type { ServerMessage } from './protocol.js';

/** A message from the server, with the Arrow stream that followed its JSON, if one did. */
export type Received = ServerMessage & { arrow?: Uint8Array };

export interface LinkEvents {
  opened(): void;
  received(message: Received): void;
  /** `redial` is false if the link comes back by itself. */
  lost(redial: boolean, reason: string): void;
}

/** What differs between a plain WebSocket and socket.io. */
export interface Link {
  dial(): void;
  send(event: string, json: string): void;
  /** Gives up a connection that cannot be trusted, and reports it as lost. */
  hangUp(reason: string): void;
  /** No event follows. */
  close(): void;
}

export type LinkFactory = (events: LinkEvents) => Link;
