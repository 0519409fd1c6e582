import { preview, RingsideError } from '../../data/src/index.js';
import { CallbackSubscriber } from './callback-subscriber.js';
import { ChannelSubscriber } from './channel-subscriber.js';
import type { Cursor } from './cursor.js';
import type { Logger } from './settings.js';
import { resolveOptions } from './subscribe-options.js';
import type { Item, Subscriber, SubscriberSetup } from './subscriber.js';
import type { Topic } from './topic.js';

export interface SubscribeRequest {
  readonly topic: Topic;
  /** As the user gave them. */
  readonly options: unknown;
  /** Starts each error message. */
  readonly owner: string;
  /** The name to use if the options give none. */
  readonly name?: string;
  readonly heldAt?: Cursor | 'now';
  /** Called once it has ended, for whatever reason. */
  readonly onGone?: () => void;
}

/** Makes the subscriptions of one thread, and knows them until they are cancelled. */
export class Registry {
  private readonly subscribers = new Map<number, Subscriber>();
  private lastId = 0;
  private closed = false;

  constructor(private readonly logger: Logger) {}

  get size(): number {
    return this.subscribers.size;
  }

  channel(request: SubscribeRequest): ChannelSubscriber {
    return this.add(request, (setup) => new ChannelSubscriber(setup));
  }

  callback(request: SubscribeRequest, callback: (item: Item) => unknown): CallbackSubscriber {
    if (typeof callback !== 'function') {
      throw new RingsideError(
        'INVALID_HANDLER',
        `${request.owner}: expected a function, not ${preview(callback)}.`,
      );
    }
    return this.add(request, (setup) => new CallbackSubscriber(setup, callback, request.name));
  }

  private add<S extends Subscriber>(request: SubscribeRequest, create: (setup: SubscriberSetup) => S): S {
    const { topic, owner, heldAt } = request;
    const { feed, settings } = topic;
    const resolved = resolveOptions(owner, request.options, settings);
    const options = { ...resolved, name: resolved.name ?? request.name };
    if (this.closed) throw new RingsideError('CLOSED', `${owner}: the app has closed.`);
    if (feed.readers.size >= settings.maxSubscribers) {
      throw new RingsideError(
        'TOO_MANY_SUBSCRIBERS',
        `${owner}: topic "${topic.name}" has ${settings.maxSubscribers} subscribers. Cancel some, or raise maxSubscribers.`,
        { topic: topic.name },
      );
    }
    const id = ++this.lastId;
    const onGone = (): void => {
      this.subscribers.delete(id);
      request.onGone?.();
    };
    const subscriber = create({ id, feed, options, heldAt, logger: this.logger, onGone });
    this.subscribers.set(id, subscriber);
    subscriber.open();
    return subscriber;
  }

  get(id: number): Subscriber | undefined {
    return this.subscribers.get(id);
  }

  list(): Subscriber[] {
    return [...this.subscribers.values()];
  }

  close(): void {
    this.closed = true;
    for (const subscriber of this.list()) subscriber.complete();
  }
}
