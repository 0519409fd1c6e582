import { randomBytes } from 'node:crypto';
import { Audience, FrameBudget, type Encoding, type Engine, type Frame } from '../../core/src/index.js';
import type { Scope } from './scope.js';
import { Seal } from './seal.js';
import { afterViewStops } from './stopped-views.js';

/** On the engine, so that an app that loads both copies of the package still has one. */
const HUB = Symbol.for('ringside.hub');
const QUIET = 10_000;

export interface Seating<F extends Frame> {
  readonly key: string;
  readonly seal: Seal;
  readonly audience: Audience<F>;
}

export interface Member {
  readonly access: unknown;
  revoke(): void;
  /** Ends it, after what waits, if its rows come from this view, and that has stopped. */
  endIfStopped(view: string): void;
}

/** What all of an app's remote subscriptions share, whichever way they came. */
export class Hub {
  /** Those that wait for their grant too, since one that arrives late must not outlive a revocation. */
  readonly subscriptions = new Set<Member>();
  private readonly seatings = new Map<string, Seating<Frame>>();
  private readonly budget = new FrameBudget();
  private readonly secret = randomBytes(32);
  private readonly quietUntil = new Map<string, number>();

  private constructor(readonly engine: Engine) {
    afterViewStops(engine, (view) => this.subscriptions.forEach((each) => each.endIfStopped(view)));
  }

  static of(engine: Engine): Hub {
    return ((engine as { [HUB]?: Hub })[HUB] ??= new Hub(engine));
  }

  /** `leave` must follow, whether or not a subscriber joined the audience. */
  seat<F extends Frame>(scope: Scope, format: string, encode: (seal: Seal) => Encoding<F>): Seating<F> {
    const ranked = scope.order === 'server';
    const key = `${scope.digest} ${format} ${ranked}`;
    let seating = this.seatings.get(key) as Seating<F> | undefined;
    if (!seating) {
      const seal = new Seal(scope.topic.replication?.secret ?? this.secret, scope);
      seating = { key, seal, audience: new Audience(encode(seal), ranked, this.budget) };
      this.seatings.set(key, seating);
    }
    return seating;
  }

  leave({ key, audience }: Seating<Frame>): void {
    if (audience.size === 0) this.seatings.delete(key);
  }

  /** If `matches` throws for one, the rest are still asked, and then the error is thrown. */
  revoke(matches: (access: never) => boolean): number {
    let count = 0;
    const errors: unknown[] = [];
    for (const subscription of [...this.subscriptions]) {
      try {
        if (!matches(subscription.access as never)) continue;
        subscription.revoke();
        count++;
      } catch (error) {
        errors.push(error);
      }
    }
    if (errors.length > 0) throw errors[0];
    return count;
  }

  /** For what clients can set off at will: one line of each kind in ten seconds. */
  log(level: 'warn' | 'error', kind: string, message: string, stack?: string): void {
    const now = Date.now();
    if (now < (this.quietUntil.get(kind) ?? 0)) return;
    this.quietUntil.set(kind, now + QUIET);
    if (level === 'warn') this.engine.logger.warn(message);
    else this.engine.logger.error(message, stack);
  }
}
