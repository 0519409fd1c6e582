import { preview, RingsideError } from '../../data/src/index.js';
import { CallbackSubscriber } from './callback-subscriber.js';
import { ChannelSubscriber } from './channel-subscriber.js';
import { addCounts, NO_COUNTS, type Counts } from './counts.js';
import type { Cursor } from './cursor.js';
import type { Item } from './inbox.js';
import { JobSubscriber } from './job-subscriber.js';
import { Mover } from './mover.js';
import { forGroup, type Plan } from './plan.js';
import { Lane } from './remote/lane.js';
import type { Frame } from './remote/outlet.js';
import { remotePlan, type RemoteRequest } from './remote/remote-request.js';
import { RemoteSubscriber } from './remote/remote-subscriber.js';
import type { JoinGroup } from './replication.js';
import type { Scheduler } from './scheduler.js';
import type { Logger } from './settings.js';
import { refuseFuture, startOf } from './start.js';
import type { Host, Particulars, Subscriber, SubscriberSetup } from './subscriber.js';
import type { Topic } from './topic.js';

/** What the one who opens a plan adds to it. */
export interface Opening {
  /** A decorated method, which gets nothing until its `release`. */
  readonly handler?: {
    readonly name: string;
    /** The offset from which a topic's log has been kept for handlers, if it has. */
    readonly heldFrom: (topic: Topic) => number | undefined;
  };
  readonly onGone?: Particulars['onGone'];
  readonly resumes?: Particulars['resumes'];
}

/** All the subscriptions to one topic, or to one list of them. The counts include those that have ended. */
export interface Totals extends Counts {
  readonly name: string;
  readonly lag: number;
  readonly maxLag: number;
}

const NO_PARTICULARS: Particulars = Object.freeze({});

/** Makes the subscriptions of one thread, and knows them until they are cancelled. */
export class Registry implements Host {
  closed = false;
  readonly mover = new Mover();
  /** There in a cluster. */
  joinGroup: JoinGroup | undefined = undefined;
  private readonly subscribers = new Map<number, Subscriber>();
  /** What the forgotten ones had counted, by their `topic`. */
  private readonly past = new Map<string, Counts>();
  private readonly droppedFeeds = new WeakSet<Topic['feed']>();
  private readonly groups = new Set<string>();
  private lastId = 0;
  private hurried = false;
  private lane?: Lane;

  constructor(
    readonly logger: Logger,
    readonly scheduler: Scheduler,
    readonly onFailure: Host['onFailure'] = undefined,
  ) {}

  get size(): number {
    return this.subscribers.size;
  }

  channel(
    plan: Plan,
    opening: Opening = {},
    create = (setup: SubscriberSetup) => new ChannelSubscriber(setup),
  ): ChannelSubscriber {
    return this.add(this.setUp(plan, opening), create);
  }

  callback(plan: Plan, callback: (item: Item) => unknown, opening: Opening = {}): Subscriber {
    if (typeof callback !== 'function')
      throw new RingsideError(
        'INVALID_HANDLER',
        `${plan.owner}: expected a function, not ${preview(callback)}.`,
      );
    return this.add(
      this.setUp(plan, opening),
      (setup) => new (JobSubscriber.isNeededFor(setup) ? JobSubscriber : CallbackSubscriber)(setup, callback),
    );
  }

  remote<F extends Frame>(request: RemoteRequest<F>): RemoteSubscriber<F> {
    const lane = (this.lane ??= new Lane(this.scheduler));
    return this.add(
      this.setUp(remotePlan(request), {}),
      (setup) => new RemoteSubscriber(setup, request, lane),
    );
  }

  get(id: number): Subscriber | undefined {
    return this.subscribers.get(id);
  }

  list(): Subscriber[] {
    return [...this.subscribers.values()].filter(({ state }) => state !== 'cancelled');
  }

  forget(subscriber: Subscriber): void {
    if (!this.subscribers.delete(subscriber.id) || this.readsDropped(subscriber)) return;
    const { topic } = subscriber;
    this.past.set(topic, addCounts(this.past.get(topic) ?? NO_COUNTS, subscriber.metrics()));
  }

  /** A later topic of that name counts from 0, though this one's subscribers may have yet to end. */
  forgetTopic({ name, feed }: Topic): void {
    this.droppedFeeds.add(feed);
    for (const topics of this.past.keys()) if (topics.split(',').includes(name)) this.past.delete(topics);
  }

  totals(): Totals[] {
    const all = new Map<string, Totals>();
    for (const [name, counts] of this.past) all.set(name, { name, lag: 0, maxLag: 0, ...counts });
    for (const subscriber of this.subscribers.values()) {
      if (this.readsDropped(subscriber)) continue;
      const [name, own] = [subscriber.topic, subscriber.metrics()];
      const sum = all.get(name);
      const [lag, maxLag] = [own.lag + (sum?.lag ?? 0), Math.max(own.lag, sum?.maxLag ?? 0)];
      all.set(name, { name, lag, maxLag, ...addCounts(sum ?? NO_COUNTS, own) });
    }
    return [...all.values()];
  }

  hurry(): void {
    this.hurried = true;
    for (const subscriber of this.list()) subscriber.hurry();
  }

  close(): void {
    this.closed = true;
    for (const subscriber of this.list()) subscriber.complete();
  }

  private readsDropped({ inbox }: Subscriber): boolean {
    return inbox.cursors.some(({ feed }) => this.droppedFeeds.has(feed));
  }

  private setUp(planned: Plan, { handler, onGone, resumes }: Opening): SubscriberSetup {
    // An Observable's plan may be older than its topic.
    const current = planned.inputs.some(({ topic }) => topic.latest !== topic)
      ? { ...planned, inputs: planned.inputs.map((input) => ({ ...input, topic: input.topic.latest })) }
      : planned;
    const grouped = planned.options.group !== undefined && this.joinGroup !== undefined;
    const plan = grouped ? forGroup(current) : current;
    const { owner, inputs, options } = plan;
    if (this.closed) throw new RingsideError('CLOSED', `${owner}: the app has closed.`);
    const starts = inputs.map(({ topic, from, policy }) => {
      const { name, feed, settings } = topic;
      if (feed.router?.routing)
        throw new RingsideError('INVALID_FILTER', `${owner}: a predicate cannot subscribe to its own topic.`);
      if (grouped) refuseFuture(owner, topic, from);
      if (feed.size < settings.maxSubscribers)
        return startOf(
          owner,
          topic,
          grouped || Mover.mustWait(topic, from) ? 'now' : from,
          policy.interest,
          handler?.heldFrom(topic),
        );
      const message = `${owner}: topic "${name}" has ${settings.maxSubscribers} subscribers. Cancel some, or raise maxSubscribers.`;
      throw new RingsideError('TOO_MANY_SUBSCRIBERS', message, { topic: name });
    });
    if (options.group !== undefined && !grouped) this.warnOfGroup(owner, options.group);
    const { name = handler?.name, signal, unsafeZeroCopy: zeroCopy, onError, onComplete } = options;
    const given = { name, signal, zeroCopy, onError, onComplete, onGone, resumes };
    const particulars = Object.values(given).some((value) => value !== undefined) ? given : NO_PARTICULARS;
    return { id: ++this.lastId, host: this, plan, starts, particulars, held: handler !== undefined, grouped };
  }

  private add<S extends Subscriber>(setup: SubscriberSetup, create: (setup: SubscriberSetup) => S): S {
    const { plan, starts, held, grouped } = setup;
    const subscriber = create(setup);
    this.subscribers.set(subscriber.id, subscriber);
    try {
      if (grouped)
        subscriber.member = this.joinGroup?.(
          subscriber,
          plan,
          starts.map(({ offset }) => offset),
          held,
        );
    } catch (error) {
      subscriber.cancel();
      throw error;
    }
    for (const { topic, from } of grouped ? [] : plan.inputs) {
      const cursor = subscriber.inbox.cursors.find(({ feed }) => feed === topic.feed) as Cursor;
      if (Mover.mustWait(topic, from))
        this.mover.await(subscriber, cursor, topic, { owner: plan.owner, from });
    }
    if (this.hurried) subscriber.hurry();
    subscriber.open();
    return subscriber;
  }

  private warnOfGroup(owner: string, group: string): void {
    if (this.groups.has(group)) return;
    if (this.groups.size < 1000) this.groups.add(group);
    this.logger.warn(
      `${owner}: without a cluster, group "${group}" is neither once per cluster nor durable. ` +
        'Each subscriber of each process gets every change, and starts afresh after a restart.',
    );
  }
}
