import type { OutgoingHttpHeaders, ServerResponse } from 'node:http';
import type { Subscribed } from '../../client/src/protocol.js';
import { WireFrame } from './frames/frame.js';
import type { Access } from './grant.js';
import type { Manner } from './granted-subscription.js';
import type { Hub } from './hub.js';
import type { Refusal } from './refusal.js';
import { PATIENCE, type ConnectionSettings } from './settings.js';
import { WireSubscription } from './wire-subscription.js';

/** Once a stream has to end, how long its client has to take the rest. The server cannot close before. */
const END_GRACE = 1000;

/** One subscription, as the body of an HTTP response. */
export class EventStream extends WireSubscription {
  /** What ended it before the response began. */
  refusal: Refusal | undefined = undefined;
  private begun = false;
  /** The first message, until the head has been written. That waits a turn, since interceptors may yet set headers. */
  private greeting: WireFrame | undefined = undefined;
  private waits = false;
  private silentBeats = 0;
  private timer: NodeJS.Timeout | undefined = undefined;
  private deadline: NodeJS.Timeout | undefined = undefined;

  constructor(
    hub: Hub,
    owner: string,
    access: Access<undefined, unknown>,
    private readonly settings: ConnectionSettings,
    private readonly response: ServerResponse,
    /** Those that the app has set. */
    private readonly headers: () => OutgoingHttpHeaders,
  ) {
    super(hub, owner, access);
    response.once('close', () => {
      this.stop();
      clearTimeout(this.deadline);
    });
    // It may have left while the guards ran.
    if (response.destroyed || response.socket?.destroyed) this.stop();
  }

  get flushed(): boolean {
    return this.response.writableLength === 0;
  }

  hasRoom(): boolean {
    this.writeHead();
    this.waits = this.response.writableLength >= this.settings.maxBufferedBytes;
    return !this.waits;
  }

  /** JSON has no raw line break, so a message is always one `data` line, whatever its rows hold. */
  send(frame: WireFrame): void {
    const head = frame.position === undefined ? 'data: {' : `id: ${frame.position}\ndata: {`;
    if (!this.response.writableEnded) this.response.write(frame.between(head, '}\n\n'), this.sent);
  }

  override closing(): void {
    this.deadline ??= setTimeout(() => this.response.destroy(), END_GRACE).unref();
  }

  protected subscribed(message: Omit<Subscribed, 'heartbeat'>): void {
    this.begun = true;
    this.greeting = WireFrame.of({ ...message, heartbeat: this.settings.heartbeat });
  }

  private writeHead(): void {
    const { response, settings, greeting } = this;
    if (!greeting) return;
    this.greeting = undefined;
    // An interceptor has failed, and the app has answered.
    if (response.headersSent) return this.stop();
    const { httpVersionMajor, method } = response.req;
    response.writeHead(200, {
      ...this.headers(),
      'content-type': 'text/event-stream',
      // With `no-transform`, compression middleware does not hold events back. The next does the same for nginx.
      'cache-control': 'no-store, no-transform',
      'x-accel-buffering': 'no',
      // A connection kept alive after the stream would hold up the server's close.
      ...(httpVersionMajor === 1 && { connection: 'close' }),
    });
    if (httpVersionMajor === 1) response.socket?.setNoDelay(true).setTimeout(0);
    if (method === 'HEAD') return this.stop();
    if (!this.ended) this.timer = setInterval(() => this.beat(), settings.heartbeat).unref();
    this.send(greeting);
  }

  protected finished(refusal: Refusal | undefined, manner: Manner): void {
    const { response, settings } = this;
    clearInterval(this.timer);
    if (!this.begun) return void (this.refusal = refusal);
    this.writeHead();
    if (refusal) this.send(WireFrame.of(refusal.failure));
    response.end();
    // A dropped topic's tail is worth a longer wait, but not one that outlasts the app.
    const grace = manner === 'cut' ? END_GRACE : settings.heartbeat;
    this.deadline ??= setTimeout(() => response.destroy(), grace).unref();
  }

  private beat(): void {
    const { response } = this;
    if (response.writableLength === 0) {
      this.silentBeats = 0;
      response.write(':\n\n', this.sent);
      this.refreshPosition();
    } else if (++this.silentBeats > PATIENCE) response.destroy();
  }

  private readonly sent = (): void => {
    this.silentBeats = 0;
    if (!this.waits || this.response.writableLength > this.settings.maxBufferedBytes / 2) return;
    this.waits = false;
    this.wake();
  };
}
