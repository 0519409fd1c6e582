import type { Observable } from 'rxjs';
import type {
  ChangeType,
  Channel,
  EventType,
  DispatcherMetrics,
  ItemOf,
  RingsideMetrics,
  RingsideStatus,
  RowOf,
  Source,
  SubscribeOptions,
  Subscription,
  TopicRef,
} from '../../core/src/index.js';

// Abstract classes, so that each is both an injection token and a type that shows only what is public.

export abstract class Ringside {
  abstract source<T extends TopicRef>(source: T): Source<T>;

  /** Passes a control message to the `onMessage` listeners of the source's connectors. */
  abstract send(source: TopicRef, message: unknown): void;

  /**
   * Resolves once all that this process wrote before the call has passed through every handler, callback and
   * Observable. It skips channels and paused subscribers, and times out as a write does.
   */
  abstract settled(): Promise<void>;

  abstract status(): RingsideStatus;

  abstract metrics(): RingsideMetrics;
}

/** Every style starts from the topic's position at the moment that it subscribes. */
export abstract class SubscriptionService {
  abstract subscribe<
    T extends TopicRef,
    Type extends EventType = ChangeType,
    Batched extends boolean = false,
  >(topic: T, options?: SubscribeOptions<Type, Batched>): Channel<ItemOf<T, NoInfer<Type>, NoInfer<Batched>>>;

  /** A promise that `callback` returns is awaited before the next call. What it throws goes to `onError`. */
  abstract onChange<T extends TopicRef, Type extends EventType = ChangeType, Batched extends boolean = false>(
    topic: T,
    callback: (item: ItemOf<T, NoInfer<Type>, NoInfer<Batched>>) => unknown,
    options?: SubscribeOptions<Type, Batched>,
  ): Subscription;

  /** Cold: each subscriber has a subscription of its own. It completes when that is cancelled or the app closes. */
  abstract observe<T extends TopicRef, Type extends EventType = ChangeType, Batched extends boolean = false>(
    topic: T,
    options?: SubscribeOptions<Type, Batched>,
  ): Observable<ItemOf<T, NoInfer<Type>, NoInfer<Batched>>>;

  /** A keyed topic's rows, or what an append-only topic's log holds, as they are at the call. */
  abstract snapshot<T extends TopicRef>(topic: T): Promise<{ rows: RowOf<T>[]; position: string }>;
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
