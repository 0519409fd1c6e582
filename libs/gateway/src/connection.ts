import type { IncomingMessage } from 'node:http';
import { performance } from 'node:perf_hooks';
import {
  MAX_MESSAGE_BYTES,
  MAX_SUBSCRIPTIONS,
  SUBSCRIBE_BURST,
  SUBSCRIBE_EVENT,
  SUBSCRIBES_A_SECOND,
  UNSUBSCRIBE_EVENT,
  WIRE_VERSION,
  type Subscribed,
} from '../../client/src/protocol.js';
import { tagOf } from '../../data/src/index.js';
import { WireFrame } from './frames/frame.js';
import type { Access } from './grant.js';
import type { Hub } from './hub.js';
import { isDenial, Refusal, unknownTopic } from './refusal.js';
import { PATIENCE, type ConnectionSettings } from './settings.js';
import type { Socket, SocketListener } from './sockets/socket.js';
import { parseWish, type Wish } from './wish.js';
import { WireSubscription } from './wire-subscription.js';

export interface GatewayAccess<
  Credentials = unknown,
  Client = unknown,
  Request = IncomingMessage,
> extends Access<Credentials, Request> {
  /** The socket, as `@ConnectedSocket()` gives it. */
  readonly client: Client;
}

type Message = Record<string, unknown> & { readonly id: number };

const HEARTBEAT = WireFrame.of({ type: 'heartbeat' });
const MAX_TOPIC = 200;

function hasId(data: unknown): data is Message {
  return tagOf(data) === 'Object' && Number.isSafeInteger((data as Message).id) && (data as Message).id >= 0;
}

class SocketSubscription extends WireSubscription {
  declare readonly access: GatewayAccess;
  /** Nest's guards have let it through. */
  admitted = false;
  protected override readonly outlastsRefusal = true;

  constructor(
    private readonly connection: Connection,
    readonly id: number,
    access: GatewayAccess,
    readonly wish: Wish,
  ) {
    super(connection.hub, connection.owner, access);
  }

  get flushed(): boolean {
    return this.connection.flushed;
  }

  hasRoom(): boolean {
    return this.connection.hasRoomFor(this);
  }

  send(frame: WireFrame): void {
    this.connection.send(frame, this.id);
  }

  deny(thrown: unknown): void {
    this.stop(isDenial(thrown) ? unknownTopic() : this.refusalFor(thrown));
  }

  override closing(): void {
    this.connection.socket.closing();
  }

  protected subscribed(message: Omit<Subscribed, 'heartbeat'>): void {
    this.send(WireFrame.of({ ...message, heartbeat: this.connection.settings.heartbeat }));
  }

  protected finished(refusal: Refusal | undefined): void {
    this.connection.forget(this);
    if (refusal) this.send(WireFrame.of(refusal.failure));
  }
}

/**
 * The subscriptions of one socket. It sees each message as it arrives, and so keeps their order and their limits, while
 * a subscribe also makes its way through Nest's guards and is started only by `admit`.
 */
export class Connection implements SocketListener {
  private readonly subscriptions = new Map<number, SocketSubscription>();
  private waiting: Set<SocketSubscription> | undefined = undefined;
  private lastId = -1;
  private credit = SUBSCRIBE_BURST;
  private creditAt = 0;
  /** Subscribes whose guards or `authorize` are still running, though the client may have unsubscribed. */
  private authorizing = 0;
  private timer: NodeJS.Timeout | undefined = undefined;
  private silentBeats = 0;
  private isClosed = false;

  constructor(
    readonly hub: Hub,
    readonly owner: string,
    readonly settings: ConnectionSettings,
    readonly socket: Socket,
    private readonly client: object,
  ) {
    socket.listen(this);
  }

  get flushed(): boolean {
    return this.socket.buffered === 0;
  }

  hasRoomFor(subscription: SocketSubscription): boolean {
    if (this.socket.buffered < this.settings.maxBufferedBytes) return true;
    (this.waiting ??= new Set()).add(subscription);
    return false;
  }

  send(frame: WireFrame, id?: number): void {
    if (!this.isClosed) this.socket.send(frame, id);
  }

  forget(subscription: SocketSubscription): void {
    this.subscriptions.delete(subscription.id);
    this.waiting?.delete(subscription);
  }

  received(event: unknown, data: unknown, bytes: () => number): void {
    if (this.isClosed || typeof event !== 'string' || !event.startsWith('ringside:')) return;
    if (event === UNSUBSCRIBE_EVENT && hasId(data)) return this.subscriptions.get(data.id)?.stop();
    if (event !== SUBSCRIBE_EVENT || !hasId(data)) return this.malformed();
    if (!this.spend()) return;
    // Were an id used twice, the guards' yes to one message could start the other.
    if (data.id <= this.lastId)
      return this.close('INVALID_MESSAGE', 'Each id must be greater than the last.');
    this.lastId = data.id;
    try {
      this.subscriptions.set(data.id, this.parse(data, bytes()));
    } catch (error) {
      this.send(WireFrame.of((error as Refusal).failure), data.id);
    }
  }

  /** Nest's guards have passed this subscribe. */
  async admit(data: unknown, authorize: (access: GatewayAccess) => unknown): Promise<void> {
    const subscription = hasId(data) ? this.subscriptions.get(data.id) : undefined;
    if (!subscription || subscription.admitted) return;
    subscription.admitted = true;
    this.authorizing++;
    try {
      if (this.authorizing > SUBSCRIBE_BURST)
        return this.close('LIMIT_EXCEEDED', 'Too many subscribes are waiting.');
      subscription.start(await authorize(subscription.access), subscription.wish);
    } catch (thrown) {
      subscription.deny(thrown);
    } finally {
      this.authorizing--;
    }
  }

  /** A guard or an interceptor has thrown. One that does so after `authorize` is too late to refuse. */
  deny(data: unknown, thrown: unknown): void {
    const subscription = hasId(data) ? this.subscriptions.get(data.id) : undefined;
    if (subscription?.admitted) subscription.refusalFor(thrown);
    else subscription?.deny(thrown);
  }

  malformed(): void {
    if (this.isClosed || !this.spend()) return;
    const expected = `Expected JSON with the event "${SUBSCRIBE_EVENT}" or "${UNSUBSCRIBE_EVENT}", and an id in its data.`;
    this.send(WireFrame.of(new Refusal('INVALID_MESSAGE', expected).failure));
  }

  drained(): void {
    const { waiting } = this;
    // Until the system's own buffer is full, a send says nothing of the client.
    if (!waiting) return;
    this.silentBeats = 0;
    if (this.socket.buffered > this.settings.maxBufferedBytes / 2) return;
    this.waiting = undefined;
    for (const subscription of waiting) subscription.wake();
  }

  answered(): void {
    this.silentBeats = 0;
  }

  closed(): void {
    this.isClosed = true;
    clearInterval(this.timer);
    for (const subscription of this.subscriptions.values()) subscription.stop();
  }

  private parse({ id, v, topic, credentials, ...fields }: Message, bytes: number): SocketSubscription {
    if (bytes > MAX_MESSAGE_BYTES) throw new Refusal('LIMIT_EXCEEDED', 'A message may have at most 64 KiB.');
    if (v !== WIRE_VERSION)
      throw new Refusal('UNSUPPORTED_VERSION', `This server speaks "v": ${WIRE_VERSION}.`);
    if (typeof topic !== 'string' || topic.length > MAX_TOPIC)
      throw new Refusal('INVALID_MESSAGE', `"topic" must be a string of at most ${MAX_TOPIC} characters.`);
    if (this.subscriptions.size >= MAX_SUBSCRIPTIONS)
      throw new Refusal(
        'LIMIT_EXCEEDED',
        `A connection may have at most ${MAX_SUBSCRIPTIONS} subscriptions.`,
      );
    const wish = parseWish(fields, 'objects');
    const { client, socket } = this;
    return new SocketSubscription(this, id, { topic, credentials, request: socket.request, client }, wish);
  }

  /** Charges a subscribe or a bad message, and closes the connection if it cannot pay. */
  private spend(): boolean {
    const now = performance.now();
    // The answers are small, but one who never read them could otherwise ask for ever.
    const rate = this.socket.buffered < this.settings.maxBufferedBytes ? SUBSCRIBES_A_SECOND : 0;
    this.timer ??= setInterval(() => this.beat(), this.settings.heartbeat).unref();
    this.credit = Math.min(SUBSCRIBE_BURST, this.credit + ((now - this.creditAt) / 1000) * rate) - 1;
    this.creditAt = now;
    if (this.credit < 0) this.close('LIMIT_EXCEEDED', 'Too many messages.');
    return !this.isClosed;
  }

  private beat(): void {
    const { socket } = this;
    const isAsked = socket.ping() || socket.buffered > 0;
    this.silentBeats = isAsked ? this.silentBeats + 1 : 0;
    if (this.silentBeats > PATIENCE) {
      this.closed();
      return socket.destroy();
    }
    if (socket.buffered > 0) return;
    this.send(HEARTBEAT);
    for (const subscription of this.subscriptions.values()) subscription.refreshPosition();
  }

  private close(code: Refusal['code'], reason: string): void {
    this.send(WireFrame.of(new Refusal(code, reason).failure));
    this.closed();
    this.socket.close(reason);
  }
}
