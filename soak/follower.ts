import {
  RingsideError,
  type SubscribeOptions,
  type Subscription,
  type SubscriptionRegistry,
  type SubscriptionService,
} from 'nestjs-ringside';
import type { Ledger } from './checks/ledger.js';
import { INTERRUPTED_VIEW, PLANNED_FAILURE } from './checks/log.js';
import { replicaOf, type Delivery, type Replica } from './checks/replica.js';
import type { Expectations } from './model.js';
import { STREAMS, type Row } from './topics.js';
import type { Workload } from './workload.js';

export const STYLES = ['callback', 'batch', 'channel', 'observable'] as const;
export const STRATEGIES = [
  'block',
  'demand',
  'conflate',
  'throttle',
  'drop-oldest',
  'drop-newest',
  'disconnect',
  'sample',
] as const;
export const FILTERS = ['object', 'sql', 'predicate'] as const;

const EVENTS = ['reset', 'snapshot', 'insert', 'update', 'delete', 'lagged'] as const;
const BUFFER_SIZE = 256;
const SAMPLE = 5;
const CREDIT = 64;
const FAIL_EVERY = 499;

export interface Role {
  readonly topic: string;
  readonly style: (typeof STYLES)[number];
  readonly strategy: (typeof STRATEGIES)[number];
  readonly filter?: { readonly form: (typeof FILTERS)[number]; readonly lane: number };
}

export interface Surroundings {
  readonly subs: SubscriptionService;
  readonly registry: SubscriptionRegistry;
  readonly workload: Workload;
  readonly ledger: Ledger;
  readonly sequenceOf: (topic: string) => number;
}

/** These leave a table's rows unknown, so only its sequence can be checked, and that needs every change. */
export function drops(strategy: Role['strategy']): boolean {
  return strategy === 'drop-oldest' || strategy === 'drop-newest' || strategy === 'sample';
}

function filterOptions(filter: Role['filter']): SubscribeOptions {
  if (!filter) return {};
  const { form, lane } = filter;
  if (form === 'object') return { where: { lane } };
  if (form === 'sql') return { where: 'lane + 1 = $1', params: [lane + 1] };
  return { where: (row: Row) => row.lane === lane };
}

function strategyOptions(strategy: Role['strategy']): SubscribeOptions {
  if (strategy === 'throttle') return { throttle: 20 };
  return { backpressure: strategy === 'sample' ? { sample: SAMPLE } : strategy, bufferSize: BUFFER_SIZE };
}

/** One subscriber in the app, which checks all that it gets. */
export class Follower {
  private readonly name: string;
  private readonly replica: Replica;
  private readonly leaving = new AbortController();
  private subscription!: Pick<Subscription, 'pause' | 'resume' | 'request' | 'state'>;
  private stalled: Promise<void> | undefined;
  private release: (() => void) | undefined;
  private calls = 0;
  private unreported = 0;

  constructor(
    readonly role: Role,
    serial: number,
    private readonly around: Surroundings,
  ) {
    const { topic, style, strategy, filter } = role;
    const stream = STREAMS.includes(topic);
    this.name = `${style} ${serial} of ${topic} (${strategy}${filter ? `, ${filter.form} filter` : ''})`;
    const terms = {
      topic,
      lane: filter?.lane,
      from: around.sequenceOf(topic),
      lossy: drops(strategy) || (stream && strategy === 'conflate'),
      // One that is overrun during a snapshot conflates, and 'disconnect' takes a snapshot once its position has expired.
      conflates: strategy === 'conflate' || strategy === 'throttle' || strategy === 'disconnect',
      sample: strategy === 'sample' ? SAMPLE : undefined,
    };
    this.replica = replicaOf(terms, around.workload);
    this.open(stream || drops(strategy) ? 'now' : 'snapshot');
  }

  /** Whether writers wait for it. */
  get blocks(): boolean {
    const { strategy, topic } = this.role;
    return (
      strategy === 'block' || strategy === 'demand' || (strategy === 'throttle' && STREAMS.includes(topic))
    );
  }

  /** Takes nothing more until `recover`. An Observable can only be paused, and one that blocks would then lose changes. */
  stall(): void {
    const observable = this.role.style === 'observable';
    if (this.release || (observable && this.blocks)) return;
    this.around.ledger.count('subscribers stalled');
    if (observable) {
      this.subscription.pause();
      this.release = () => this.subscription.resume();
    } else this.stalled = new Promise((resolve) => (this.release = resolve));
  }

  recover(): void {
    this.release?.();
    this.stalled = this.release = undefined;
  }

  leave(): void {
    this.leaving.abort();
    this.recover();
  }

  get ended(): boolean {
    return this.subscription.state === 'cancelled';
  }

  differenceFrom(expected: Expectations): string | undefined {
    const difference =
      this.unreported === 0
        ? this.replica.differenceFrom(expected[this.role.topic])
        : `threw ${this.unreported} errors that onError did not get`;
    return difference && `${this.name} ${difference}`;
  }

  /** With retries, a disconnected subscriber's position is before the call in hand, which would then come twice. */
  private get retries(): boolean {
    return this.role.strategy !== 'disconnect';
  }

  private open(from: SubscribeOptions['from']): void {
    const { subs, registry } = this.around;
    const { topic, style, strategy, filter } = this.role;
    const { name } = this;
    const options = {
      ...filterOptions(filter),
      ...strategyOptions(strategy),
      name,
      from,
      events: EVENTS,
      signal: this.leaving.signal,
      onError: (error: unknown): void => this.onError(error),
    };
    // `onError` hears of a disconnection too.
    const onEnd = (error: unknown): void => (this.isDisconnection(error) ? undefined : this.onError(error));
    if (style === 'callback') {
      this.subscription = subs.onChange(topic, (event) => this.call(event), options);
    } else if (style === 'batch') {
      const retry = this.retries ? { attempts: 2, backoff: 1 } : undefined;
      const batched = { ...options, retry, batch: { maxSize: 100 } };
      this.subscription = subs.onChange(topic, (batch) => this.callOrRefuse(batch), batched);
    } else if (style === 'channel') {
      const channel = subs.subscribe(topic, options);
      this.subscription = channel;
      this.read(channel).catch(onEnd);
    } else {
      subs.observe(topic, options).subscribe({ next: (event) => this.take(event), error: onEnd });
      this.subscription = registry.list().findLast((each) => each.name === name)!;
    }
    if (strategy === 'demand') this.subscription.request(CREDIT);
  }

  private async read(channel: AsyncIterable<Delivery>): Promise<void> {
    for await (const event of channel) {
      this.take(event);
      if (this.stalled) await this.stalled;
    }
  }

  /** Now and then it throws once it has its change, which must not come again. */
  private call(event: Delivery): Promise<void> | undefined {
    this.take(event);
    if (++this.calls % FAIL_EVERY !== 0) return this.stalled;
    this.unreported++;
    this.around.ledger.count('callbacks that threw');
    throw new Error(PLANNED_FAILURE);
  }

  /** Now and then it rejects before it has read its batch, which must come again. */
  private async callOrRefuse(batch: Iterable<Delivery>): Promise<void> {
    if (this.retries && ++this.calls % 50 === 0) {
      this.around.ledger.count('calls retried');
      throw new Error(PLANNED_FAILURE);
    }
    for (const event of batch) this.take(event);
    await this.stalled;
  }

  private take(event: Delivery): void {
    const { ledger } = this.around;
    // That counts what it is about to resume with.
    if (event.type === 'lagged' && this.role.strategy === 'disconnect') return;
    if ('row' in event) ledger.count('changes delivered in the app');
    else if (event.type === 'lagged' && this.role.strategy !== 'sample')
      ledger.count('subscribers told of a gap');
    ledger.note(this.name, this.replica.take(event));
    if (this.role.strategy === 'demand') this.subscription.request(1);
  }

  private isDisconnection(error: unknown): error is RingsideError {
    return (
      this.role.strategy === 'disconnect' && error instanceof RingsideError && error.code === 'DISCONNECTED'
    );
  }

  private onError(error: unknown): void {
    const { ledger } = this.around;
    if (this.isDisconnection(error)) {
      ledger.count('subscribers disconnected');
      if (!this.leaving.signal.aborted) this.open({ position: error.details.position as string });
    } else if (error instanceof Error && error.message === PLANNED_FAILURE) this.unreported--;
    else if (!String(error).includes(INTERRUPTED_VIEW))
      ledger.note(this.name, `failed with ${String(error)}`);
  }
}
