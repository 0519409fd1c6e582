import { parseOptions, RingsideError, topicName, type Row } from '../../data/src/index.js';
import {
  FILTER_RULES,
  Filters,
  Pace,
  Planner,
  type ChannelSubscriber,
  type Frame,
  type Item,
  type Plan,
  type Registry,
  type RemoteRequest,
  type RemoteSubscriber,
  type Scheduler,
  type Style,
  type Subscriber,
} from '../../delivery/src/index.js';
import { FilterCompiler } from '../../sql/src/index.js';
import type { Catalog } from './catalog.js';

function ownerOf(call: string, topics: unknown): string {
  return `${call}(${[topics]
    .flat()
    .map((topic) => `"${topicName(topic, `${call}()`)}"`)
    .join(', ')})`;
}

/** Subscribing by a topic's name or definition. */
export class Subscriptions {
  /** Those that may be feeding a response, which an HTTP server would wait for when it closes. */
  private readonly streams = new WeakSet<Subscriber>();
  private streamsEnded = false;
  readonly filters = new Filters((schema) => new FilterCompiler(schema));
  private readonly planner = new Planner(this.filters);

  constructor(
    private readonly catalog: Catalog,
    private readonly registry: Registry,
    private readonly scheduler: Scheduler,
  ) {}

  /** For a user's `call`, such as `subscribe`. */
  plan(call: string, topics: unknown, options: unknown, style: Style): Plan {
    return this.planFor(ownerOf(call, topics), topics, options, style);
  }

  planFor(owner: string, references: unknown, options: unknown, style: Style): Plan {
    const topics = [references].flat().map((topic) => this.catalog.find(topic, owner).topic);
    if (topics.length === 0 || new Set(topics).size < topics.length)
      throw new RingsideError('INVALID_OPTION', `${owner}: list one topic or more, each once.`);
    return this.planner.plan({ topics, options, owner }, style);
  }

  get closed(): boolean {
    return this.registry.closed;
  }

  channel(...opening: Parameters<Registry['channel']>): ChannelSubscriber {
    return this.asStream(this.registry.channel(...opening));
  }

  /** `end` is called however the subscription ends, with the error if one ended it. */
  stream(plan: Plan, next: (item: Item) => void, end: (error?: Error) => void): Subscriber {
    return this.asStream(this.registry.callback(plan, next, { onGone: end }));
  }

  remote<F extends Frame>(request: RemoteRequest<F>): RemoteSubscriber<F> {
    return this.asStream(this.registry.remote(request));
  }

  /** Completes channels and Observables, and from now on each new one as it is made. */
  endStreams(): void {
    this.streamsEnded = true;
    for (const subscriber of this.registry.list()) if (this.streams.has(subscriber)) subscriber.complete();
  }

  /** The rows as they are at the call. Building them gives the event loop back as it goes. */
  async snapshot(reference: unknown, options: unknown): Promise<{ rows: Row[]; position: string }> {
    const owner = `snapshot("${topicName(reference, 'snapshot()')}")`;
    const { topic } = this.catalog.find(reference, owner);
    const { feed, log } = topic;
    const filter = this.filters.compile(owner, topic, parseOptions(owner, options, FILTER_RULES));
    const position = feed.changes.positionAfter(log.pointAt(log.sequence, log.offset));
    const select = filter && feed.selector.join(filter);
    const pace = new Pace(this.scheduler);
    const rows: Row[] = [];
    for (const run of feed.snapshot(filter).runs) {
      const selection = select?.(run);
      if (selection?.failures) {
        const { message } = selection.error as Error;
        const details = { topic: topic.name };
        throw new RingsideError(
          'FILTER_FAILED',
          `${owner}: the filter failed on a row: ${message}`,
          details,
          { cause: selection.error },
        );
      }
      for (let n = 0; n < (selection?.rows.length ?? run.end - run.start); n++) {
        rows.push(feed.changes.decodeRow(run.chunk, selection?.rows[n] ?? run.start + n));
        if (pace.spend()) await this.scheduler.nextTurn();
      }
      if (selection && this.scheduler.isOverdue()) await this.scheduler.nextTurn();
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

  private asStream<S extends Subscriber>(subscriber: S): S {
    this.streams.add(subscriber);
    if (this.streamsEnded) subscriber.complete();
    return subscriber;
  }
}
