import type { IncomingMessage } from 'node:http';
import { MAX_MESSAGE_BYTES, SERVER_EVENT } from '../../../client/src/protocol.js';
import type { WireFrame } from '../frames/frame.js';
import { CLOSE_GRACE, type Socket, type SocketListener, type Welcome } from './socket.js';

// As much of `ws` as is used, so that an app without it needs none of its types.

interface Client {
  readonly bufferedAmount: number;
  on(event: 'message', listener: (data: Buffer, isBinary: boolean) => void): void;
  on(event: 'pong' | 'close', listener: () => void): void;
  send(data: Buffer, options: { binary: boolean }, sent: () => void): void;
  ping(): void;
  pause(): void;
  close(code: number, reason: string): void;
  terminate(): void;
}

type Verdict = (accepted: boolean, status?: number) => void;
type Verifier = (info: { req: IncomingMessage }, verdict?: Verdict) => unknown;

export interface WsServer {
  readonly options: { maxPayload?: number; verifyClient?: Verifier | null };
  handleUpgrade: unknown;
  on(event: 'connection', listener: (client: Client, request: IncomingMessage) => void): void;
}

const POLICY_VIOLATION = 1008;
const [TEXT, BINARY] = [{ binary: false }, { binary: true }];

class WsSocket implements Socket {
  private sending = 0;
  private listener?: SocketListener;

  constructor(
    private readonly client: Client,
    readonly request: IncomingMessage,
  ) {}

  /** With none of ours among them, no callback would say that the gateway's other messages have gone. */
  get buffered(): number {
    return this.sending > 0 ? this.client.bufferedAmount : 0;
  }

  listen(listener: SocketListener): void {
    const { client } = this;
    this.listener = listener;
    client.on('pong', () => listener.answered());
    client.on('close', () => listener.closed());
    client.on('message', (bytes, isBinary) => {
      let message: { event?: unknown; data?: unknown } | null;
      try {
        message = JSON.parse(String(bytes)) as typeof message;
      } catch {
        // Bytes may be for the app's own message parser.
        return isBinary ? undefined : listener.malformed();
      }
      if (message?.event === undefined) listener.malformed();
      else listener.received(message.event, message.data, () => bytes.length);
    });
  }

  send(frame: WireFrame, id: number | undefined): void {
    const head = `{"event":"${SERVER_EVENT}","data":{${id === undefined ? '' : `"id":${id},`}`;
    this.sending++;
    this.client.send(frame.between(head, '}}'), frame.arrow ? BINARY : TEXT, this.sent);
  }

  ping(): boolean {
    this.client.ping();
    return true;
  }

  close(reason: string): void {
    this.client.close(POLICY_VIOLATION, reason);
    // A closing socket is still read, and Nest 11 would run the guards for all that it goes on sending.
    this.client.pause();
    setTimeout(() => this.destroy(), CLOSE_GRACE).unref();
  }

  /** Nest's adapter ends its clients itself. */
  closing(): void {}

  destroy(): void {
    this.client.terminate();
  }

  private readonly sent = (): void => {
    this.sending--;
    this.listener?.drained();
  };
}

export function attachToWs(server: WsServer, welcome: Welcome): void {
  const { options } = server;
  const { verifyClient: own } = options;
  if (!welcome.hasMaxPayload)
    options.maxPayload = Math.min(options.maxPayload || Infinity, MAX_MESSAGE_BYTES);
  // `ws` tells the two forms of this hook apart by the number of their parameters.
  options.verifyClient = (info, verdict) => {
    if (!welcome.admits(info.req)) verdict?.(false, 403);
    else if (own?.length === 2) own(info, verdict);
    else verdict?.(!own || Boolean(own(info)), 401);
  };
  server.on('connection', (client, request) => welcome.connected(client, new WsSocket(client, request)));
}
