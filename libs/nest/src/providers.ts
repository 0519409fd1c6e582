import type { Observable } from 'rxjs';
import type {
  AnyRowOf,
  Batching,
  CallbackOptions,
  ChangeType,
  Channel,
  EventType,
  DispatcherMetrics,
  FilterOptions,
  ItemOf,
  RingsideMetrics,
  RingsideStatus,
  RowOf,
  Sink,
  SinkOptions,
  Source,
  SourceRef,
  SubscribeOptions,
  Subscription,
  TopicRef,
  Topics,
} from '../../core/src/index.js';

// Abstract classes, so that each is both an injection token and a type that shows only what is public.

export abstract class Ringside {
  abstract source<T extends SourceRef>(source: T): Source<T>;

  /** The Arrow face of a topic that CREATE SINK has made. */
  abstract sink(name: string, options?: SinkOptions): Sink;

  /**
   * Runs CREATE, DROP, SHOW and EXPLAIN statements, and gives the rows of the last. A script that is refused changes
   * nothing. It resolves once its views are running. Never build one from a user's text.
   */
  abstract execute(sql: string): Promise<Record<string, unknown>[]>;

  /** Passes a control message to the `onMessage` listeners of the source's connectors. */
  abstract send(source: SourceRef, message: unknown): void;

  /**
   * Resolves once all that this process wrote before the call has passed through every view, handler, callback and
   * Observable. It skips channels and subscribers that are paused or have no demand, and times out as a write does.
   */
  abstract settled(): Promise<void>;

  abstract status(): RingsideStatus;

  abstract metrics(): RingsideMetrics;
}

/** Every style starts from the topic's position at the moment that it subscribes. */
export abstract class SubscriptionService {
  abstract subscribe<
    const T extends Topics,
    Type extends EventType = ChangeType,
    Batched extends Batching = false,
  >(
    topic: T,
    options?: SubscribeOptions<AnyRowOf<NoInfer<T>>, Type, Batched>,
  ): Channel<ItemOf<T, NoInfer<Type>, NoInfer<Batched>>>;

  /** A promise that `callback` returns is awaited before the next call. What it throws goes to `onError`. */
  abstract onChange<
    const T extends Topics,
    Type extends EventType = ChangeType,
    Batched extends Batching = false,
  >(
    topic: T,
    callback: (item: ItemOf<T, NoInfer<Type>, NoInfer<Batched>>) => unknown,
    options?: CallbackOptions<AnyRowOf<NoInfer<T>>, Type, Batched>,
  ): Subscription;

  /** Cold: each subscriber has a subscription of its own. It completes when that is cancelled or the app closes, and fails on a `'disconnect'`. */
  abstract observe<
    const T extends Topics,
    Type extends EventType = ChangeType,
    Batched extends Batching = false,
  >(
    topic: T,
    options?: SubscribeOptions<AnyRowOf<NoInfer<T>>, Type, Batched>,
  ): Observable<ItemOf<T, NoInfer<Type>, NoInfer<Batched>>>;

  /** A keyed topic's rows, or what an append-only topic's log holds, as they are at the call. A view's are in its ORDER BY. */
  abstract snapshot<T extends TopicRef>(
    topic: T,
    options?: FilterOptions<RowOf<NoInfer<T>>>,
  ): Promise<{ rows: RowOf<T>[]; position: string }>;
}

/** Every subscription that has not been cancelled, handlers included. */
export abstract class SubscriptionRegistry {
  abstract readonly size: number;
  abstract get(id: number): Subscription | undefined;
  abstract list(): Subscription[];
  abstract pause(id: number): void;
  abstract resume(id: number): void;
  /** Answers whether there was such a subscription. */
  abstract cancel(id: number): boolean;
}

export abstract class SubscriptionDispatcher {
  abstract metrics(): DispatcherMetrics;
}
