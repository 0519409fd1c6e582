import { RingsideError, topicName, type Row } from '../../data/src/index.js';
import {
  Pace,
  type CallbackSubscriber,
  type ChannelSubscriber,
  type Item,
  type Registry,
  type Scheduler,
  type SubscribeRequest,
  type Subscriber,
} from '../../delivery/src/index.js';
import type { Catalog } from './catalog.js';

/** Subscribing by a topic's name or definition. */
export class Subscriptions {
  /** Those that may be feeding a response, which an HTTP server would wait for when it closes. */
  readonly streams = new WeakSet<Subscriber>();

  constructor(
    private readonly catalog: Catalog,
    private readonly registry: Registry,
    private readonly scheduler: Scheduler,
  ) {}

  request(call: string, topic: unknown, options: unknown): SubscribeRequest {
    const owner = `${call}("${topicName(topic, `${call}()`)}")`;
    return { topic: this.catalog.find(topic, owner).topic, options, owner };
  }

  channel(request: SubscribeRequest): ChannelSubscriber {
    const subscriber = this.registry.channel(request);
    this.streams.add(subscriber);
    return subscriber;
  }

  callback(request: SubscribeRequest, callback: (item: Item) => unknown): CallbackSubscriber {
    return this.registry.callback(request, callback);
  }

  /** `complete` is called however the subscription ends. */
  stream(request: SubscribeRequest, next: (item: Item) => void, complete: () => void): CallbackSubscriber {
    const subscriber = this.callback({ ...request, onGone: complete }, next);
    this.streams.add(subscriber);
    return subscriber;
  }

  /** The rows as they are at the call. Building them gives the event loop back as it goes. */
  async snapshot({ topic }: SubscribeRequest): Promise<{ rows: Row[]; position: string }> {
    const { changes } = topic.feed;
    const position = changes.positionAfter(topic.log.sequence);
    const pace = new Pace(this.scheduler);
    const rows: Row[] = [];
    for (const run of topic.snapshot()) {
      for (let at = run.start; at < run.end; at++) {
        rows.push(changes.decodeRow(run.chunk, at));
        if (pace.spend()) await this.scheduler.nextTurn();
      }
    }
    return { rows, position };
  }

  byId(id: number): Subscriber {
    const subscriber = this.registry.get(id);
    if (subscriber) return subscriber;
    throw new RingsideError(
      'UNKNOWN_SUBSCRIPTION',
      `There is no subscription ${id}. It may have been cancelled.`,
    );
  }
}
