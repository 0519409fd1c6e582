import { WIRE_VERSION, type Subscribed } from '../../client/src/protocol.js';
import {
  isAhead,
  type Encoding,
  type Ending,
  type Frame,
  type Outlet,
  type RemoteSubscriber,
  type Topic,
} from '../../core/src/index.js';
import { parsePositions, RingsideError, toError, type Point } from '../../data/src/index.js';
import { checkGrant } from './grant.js';
import type { Hub, Member, Seating } from './hub.js';
import { Refusal, revoked, unavailable, unknownTopic, viewStopped } from './refusal.js';
import { scopeOf, wireColumn, type Scope } from './scope.js';
import type { Seal } from './seal.js';
import { stoppedViewOf } from './stopped-views.js';
import type { Wish } from './wish.js';

/** Node fires a longer timer at once. */
const MAX_TIMER = 2 ** 31 - 1;
/** Read as milliseconds, any time in seconds is before this. */
const YEAR_1973 = 1e11;

function isBeyond(topic: Topic, point: Point): boolean {
  return (
    parsePositions(topic.feed.changes.positionAfter(point))?.some((place) => isAhead(topic, place)) === true
  );
}

/** All that waited was sent, unless it was `cut`. After `complete` the topic has nothing more to give. */
export type Manner = 'cut' | 'interrupted' | 'complete';

/** One client's subscription, from its asking to its end, whatever carries it. */
export abstract class GrantedSubscription<F extends Frame> implements Outlet<F>, Member {
  /** There if `start` has had to wait. It resolves once the subscription has begun, or ended. */
  starting: Promise<void> | undefined = undefined;
  protected ended = false;
  /** Whether its client asks again after a refusal that says to. An EventSource does not. */
  protected readonly outlastsRefusal: boolean = false;
  private subscriber: RemoteSubscriber<F> | undefined = undefined;
  private seating: Seating<F> | undefined = undefined;
  private stopTimer: (() => void) | undefined = undefined;

  constructor(
    protected readonly hub: Hub,
    /** The gateway, route or call that grants it. */
    protected readonly owner: string,
    readonly access: { readonly topic: string },
  ) {
    hub.subscriptions.add(this);
  }

  abstract readonly flushed: boolean;
  abstract hasRoom(): boolean;
  abstract send(frame: F): void;
  abstract reset(): void;
  abstract lagged(missed: number): void;
  protected abstract encoding(scope: Scope, seal: Seal, format: Wish['format']): Encoding<F>;
  protected abstract subscribed(message: Omit<Subscribed, 'heartbeat'>): void;
  protected abstract readyAt(position: string): void;
  /** Called once. There is no refusal if the client itself has left. */
  protected abstract finished(refusal: Refusal | undefined, manner: Manner): void;

  closing(): void {}

  wake(): void {
    this.subscriber?.wake();
  }

  refreshPosition(): void {
    this.subscriber?.refreshPosition();
  }

  /** Starts it with the app's answer, unless it has ended meanwhile. Throws what stands in the way. */
  start(answer: unknown, wish: Wish, mayWait = true): void {
    if (this.ended) return;
    const { hub, owner } = this;
    const { engine } = hub;
    const grant = checkGrant(owner, answer);
    const topic = engine.catalog.get(this.access.topic)?.topic;
    if (!grant || !topic || this.hasExpired(grant.expiresAt)) throw unknownTopic();
    // It only stands in for the cluster's topic, and its snapshot would say that there are no rows.
    if (topic.replication && topic.replication.secret === undefined && engine.lifecycle.state !== 'starting')
      throw unavailable();
    const scope = scopeOf(engine, owner, topic, grant, wish);
    const { seal, audience } = (this.seating = hub.seat(scope, wish.format, (own) =>
      this.encoding(scope, own, wish.format),
    ));
    const point = seal.pointOf(wish.position);
    // It has rows to show, and would only be told that they are live and at once that they are not.
    if (point !== undefined && this.outlastsRefusal && stoppedViewOf(engine, topic.name)) throw viewStopped();
    if (mayWait && point !== undefined && topic.replication && isBeyond(topic, point)) {
      // The client has come from a replica that was a little further on.
      return this.startAfter(topic.replication.caughtUp(), answer, wish, false);
    }
    const { resumed } = (this.subscriber = engine.subscriptions.remote({
      name: `a client of ${owner}`,
      topic,
      filters: scope.filters,
      point,
      history: wish.history,
      audience,
      outlet: this,
    }));
    if (grant.expiresAt !== undefined) this.expireAt(grant.expiresAt);
    const { name, schema } = topic;
    const columns = scope.columns.map(wireColumn);
    const { order } = scope;
    this.subscribed({
      type: 'subscribed',
      v: WIRE_VERSION,
      topic: name,
      keyed: schema.keyed,
      columns,
      order,
      resumed,
    });
    if (stoppedViewOf(engine, name)) this.subscriber?.windUp('stopped');
  }

  endIfStopped(view: string): void {
    if (stoppedViewOf(this.hub.engine, this.access.topic) === view) this.subscriber?.windUp('stopped');
  }

  /** What the client is told of an error. One that is not meant for it is logged instead. */
  refusalFor(thrown: unknown): Refusal {
    if (thrown instanceof Refusal) return thrown;
    const error = toError(thrown);
    const isOurs = thrown instanceof RingsideError;
    if (!isOurs || thrown.code !== 'CLOSED') {
      const message = isOurs ? error.message : `${this.owner} failed: ${error.message}`;
      this.hub.log('error', this.owner, message, isOurs ? undefined : error.stack);
    }
    return unavailable();
  }

  ready(point: Point): void {
    this.readyAt((this.seating as Seating<F>).seal.position(point));
  }

  revoke(): void {
    this.stop(revoked());
  }

  end(reason: Ending): void {
    if (reason === 'cancelled') this.revoke();
    else if (reason === 'stopped') this.stop(viewStopped(), 'interrupted');
    else
      this.stop(
        reason === 'dropped' ? unknownTopic() : unavailable(),
        reason === 'replaced' ? 'cut' : 'complete',
      );
  }

  stop(refusal?: Refusal, manner: Manner = 'cut'): void {
    if (this.ended) return;
    this.ended = true;
    this.stopTimer?.();
    this.subscriber?.cancel();
    if (this.seating) this.hub.leave(this.seating);
    this.hub.subscriptions.delete(this);
    this.finished(refusal, manner);
  }

  /** Gives up its place, and starts anew. */
  protected startAfter(waited: Promise<void>, answer: unknown, wish: Wish, mayWait: boolean): void {
    this.stopTimer?.();
    if (this.seating) this.hub.leave(this.seating);
    this.seating = this.subscriber = this.stopTimer = undefined;
    this.starting = waited
      .then(() => this.start(answer, wish, mayWait))
      .catch((thrown) => this.stop(this.refusalFor(thrown)));
  }

  private hasExpired(expiresAt = Infinity): boolean {
    const { hub, owner } = this;
    if (expiresAt < YEAR_1973)
      hub.log(
        'warn',
        'seconds',
        `${owner}: a grant's expiresAt of ${expiresAt} looks like seconds. It takes milliseconds.`,
      );
    return expiresAt <= hub.engine.registry.scheduler.clock.now();
  }

  private expireAt(time: number): void {
    const { clock } = this.hub.engine.registry.scheduler;
    const left = time - clock.now();
    const expire = (): void =>
      left > MAX_TIMER ? this.expireAt(time) : this.stop(new Refusal('EXPIRED', 'The grant has expired.'));
    this.stopTimer = clock.after(Math.min(left, MAX_TIMER), expire, false);
  }
}
