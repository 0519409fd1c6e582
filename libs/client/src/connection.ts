import { Allowance } from './allowance.js';
import type { ClientError, ClientSnapshot, ClientState } from './api.js';
import type { Backoff, Timer } from './backoff.js';
import { asClientError, clientError, tell } from './errors.js';
import type { Link, LinkFactory, Received } from './link.js';
import { Proofreader } from './proofreader.js';
import {
  MAX_MESSAGE_BYTES,
  MAX_SUBSCRIPTIONS,
  SUBSCRIBE_EVENT,
  UNSUBSCRIBE_EVENT,
  WIRE_VERSION,
  type Failure,
} from './protocol.js';
import type { Subscription } from './subscription.js';
import { Watchdog } from './watchdog.js';

// Times are in milliseconds.
/** A connection or a grant that has lasted so long has proved good, and its backoff starts again. */
const STEADY = 2000;
const CREDENTIALS_TIMEOUT = 30_000;
const ALLOWANCE_WAIT = 250;
const RENEWALS = 4;
/** Room for what a link puts around a message. */
const ENVELOPE_BYTES = 64;

/** Shared by all clients, since ids must increase on a socket.io socket that several use. */
let lastId = 0;

/** While the connection is open, each is in `waiting`, or in `sent`, or has a `retry`. */
interface Member {
  readonly subscription: Subscription;
  id: number;
  failures: number;
  grantedAt: number;
  /** How many more refusals are taken to be of the credentials that have just expired. */
  renewals: number;
  /** Of the answers to its last subscribe. */
  proofreader?: Proofreader;
  retry?: Timer;
}

/** Keeps a link up, and every subscription subscribed on it. */
export class Connection {
  status: ClientSnapshot = { state: 'connecting', error: undefined };
  readonly listeners = new Set<() => void>();
  private readonly link: Link;
  private readonly members = new Map<Subscription, Member>();
  private readonly waiting = new Set<Member>();
  private readonly sent = new Map<number, Member>();
  private readonly allowance = new Allowance();
  private readonly watchdog = new Watchdog(() => this.link.hangUp('The server has gone silent.'));
  private failures = 0;
  private openedAt = 0;
  private redial: Timer | undefined;
  /** Set while a round of subscribes waits for credentials or for the allowance. */
  private round: Timer | undefined;

  constructor(
    makeLink: LinkFactory,
    private readonly credentials: unknown,
    private readonly backoff: Backoff,
  ) {
    this.link = makeLink({
      opened: () => this.opened(),
      received: (message) => this.received(message),
      lost: (redial, reason) => this.lost(redial, reason),
    });
    this.link.dial();
  }

  get state(): ClientState {
    return this.status.state;
  }

  add(subscription: Subscription): void {
    if (this.state === 'closed') throw clientError('CLOSED', 'This client is closed. Call connect() again.');
    if (this.members.size >= MAX_SUBSCRIPTIONS) {
      const advice = `A client holds at most ${MAX_SUBSCRIPTIONS} subscriptions. Close those that are not in use.`;
      return subscription.interrupt('error', clientError('LIMIT_EXCEEDED', advice));
    }
    const member = { subscription, id: 0, failures: 0, grantedAt: Infinity, renewals: 0 };
    this.members.set(subscription, member);
    this.enqueue(member);
  }

  /** Subscribes afresh, with whatever it now asks for. */
  restart(subscription: Subscription): void {
    const member = this.members.get(subscription)!;
    this.withdraw(member);
    this.enqueue(member);
  }

  end(subscription: Subscription, error?: ClientError): void {
    const member = this.members.get(subscription);
    if (!member) return;
    this.members.delete(subscription);
    this.withdraw(member);
    subscription.interrupt(error ? 'error' : 'closed', error);
  }

  close(): void {
    if (this.state === 'closed') return;
    this.report('closed');
    for (const subscription of this.members.keys()) this.end(subscription);
    this.stopTimers();
    this.link.close();
  }

  private opened(): void {
    clearTimeout(this.redial);
    this.openedAt = performance.now();
    this.report('open');
    for (const member of this.members.values()) this.enqueue(member);
  }

  private lost(redial: boolean, reason: string): void {
    if (this.state === 'closed') return;
    this.report('reconnecting', clientError('NOT_CONNECTED', reason));
    this.stopTimers();
    this.sent.clear();
    if (redial) this.redial = setTimeout(() => this.dialAgain(), this.backoff(this.failures++));
    for (const member of this.members.values()) {
      this.withdraw(member);
      member.subscription.interrupt('reconnecting');
    }
  }

  private dialAgain(): void {
    try {
      this.link.dial();
    } catch (error) {
      console.error('Ringside could not make a socket, and will try again.', error);
      this.lost(true, 'No socket could be made.');
    }
  }

  private received(message: Received): void {
    this.watchdog.heard();
    if (this.failures > 0 && performance.now() - this.openedAt >= STEADY) this.failures = 0;
    const member = this.sent.get((message as { id: number }).id);
    if (!member) return;
    try {
      member.proofreader!.check(message);
      if (message.type === 'error') return this.refused(member, message);
      if (message.type === 'subscribed') this.granted(member, message.heartbeat);
      member.subscription.receive(message);
    } catch (error) {
      this.end(member.subscription, asClientError(error as Error));
    }
  }

  private granted(member: Member, heartbeat: number): void {
    member.grantedAt = performance.now();
    member.renewals = 0;
    this.report('open');
    this.watchdog.start(heartbeat);
  }

  private refused(member: Member, { code, message, retry }: Failure): void {
    this.sent.delete(member.id);
    const error = clientError(code, message);
    const expired = code === 'EXPIRED';
    if (expired) member.renewals = RENEWALS;
    // A cached token may outlive its grant by the difference between two clocks.
    const isRenewal = code === 'UNKNOWN_TOPIC' && member.renewals-- > 0;
    if (!retry && !isRenewal) return this.end(member.subscription, error);
    if (!expired) this.report('open', error);
    this.retry(member, expired);
  }

  private retry(member: Member, expired: boolean): void {
    if (performance.now() - member.grantedAt >= STEADY) member.failures = 0;
    this.withdraw(member);
    const delay = expired && member.failures === 0 ? 0 : this.backoff(member.failures);
    member.failures++;
    member.retry = setTimeout(() => this.enqueue(member), delay);
    member.subscription.interrupt('reconnecting');
  }

  private withdraw(member: Member): void {
    clearTimeout(member.retry);
    member.grantedAt = Infinity;
    this.waiting.delete(member);
    if (this.sent.delete(member.id)) this.link.send(UNSUBSCRIBE_EVENT, `{"id":${member.id}}`);
    // The server owes no heartbeat to a connection without subscriptions.
    if (this.sent.size === 0) this.watchdog.stop();
  }

  private enqueue(member: Member): void {
    if (this.state !== 'open') return;
    this.waiting.add(member);
    if (this.round === undefined) this.startRound();
  }

  /** One call for credentials serves all that are waiting when it answers. */
  private startRound(): void {
    const settle = (finish: () => void): void => {
      if (this.round !== round) return;
      clearTimeout(round);
      this.round = undefined;
      finish();
    };
    const fail = (error: unknown): void =>
      settle(() => {
        console.error('Ringside got no credentials, and will try again.', error);
        for (const member of [...this.waiting]) if (this.waiting.has(member)) this.retry(member, false);
      });
    const round = setTimeout(() => fail(new Error('`credentials` did not answer.')), CREDENTIALS_TIMEOUT);
    this.round = round;
    const { credentials } = this;
    const expired = (): boolean => [...this.waiting].some(({ renewals }) => renewals > 0);
    Promise.resolve()
      .then(() =>
        typeof credentials === 'function'
          ? (credentials as (why: object) => unknown)({ expired: expired() })
          : credentials,
      )
      .then((fresh) => settle(() => this.sendWaiting(fresh)), fail);
  }

  private sendWaiting(credentials: unknown): void {
    for (const member of [...this.waiting]) {
      if (!this.waiting.has(member)) continue;
      if (!this.allowance.take()) {
        this.round ??= setTimeout(() => this.startRound(), ALLOWANCE_WAIT);
        return;
      }
      this.waiting.delete(member);
      this.send(member, credentials);
    }
  }

  private send(member: Member, credentials: unknown): void {
    const { subscription } = member;
    member.id = ++lastId;
    const request = subscription.request();
    member.proofreader = new Proofreader(request.format === 'arrow');
    let json: string;
    try {
      json = JSON.stringify({ v: WIRE_VERSION, id: member.id, credentials, ...request });
    } catch {
      return this.end(subscription, clientError('INVALID_OPTION', '`credentials` must be a JSON value.'));
    }
    if (new TextEncoder().encode(json).length > MAX_MESSAGE_BYTES - ENVELOPE_BYTES) {
      const advice = `A subscribe, with its \`where\` and credentials, must fit in ${MAX_MESSAGE_BYTES} bytes.`;
      return this.end(subscription, clientError('LIMIT_EXCEEDED', advice));
    }
    this.sent.set(member.id, member);
    this.watchdog.start();
    this.link.send(SUBSCRIBE_EVENT, json);
  }

  /** Listeners hear of it later, so that they cannot act in the middle of a change. */
  private report(state: ClientState, error?: ClientError): void {
    if (state === this.state && error?.message === this.status.error?.message) return;
    this.status = { state, error };
    for (const listener of this.listeners)
      queueMicrotask(() => this.listeners.has(listener) && tell(listener));
  }

  private stopTimers(): void {
    clearTimeout(this.redial);
    clearTimeout(this.round);
    this.round = undefined;
    this.watchdog.stop();
  }
}
