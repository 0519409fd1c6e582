import type { Provider } from '@nestjs/common';
import { Observable } from 'rxjs';
import { type Engine, type Item } from '../../core/src/index.js';
import { Ringside, SubscriptionDispatcher, SubscriptionRegistry, SubscriptionService } from './providers.js';
import { ENGINE } from './tokens.js';

/** A class's members without their generics, which only users' code can know. */
type Untyped<Api> = Record<keyof Api, unknown>;

/** Gives a signal what a change has for `@Sse` and `@SubscribeMessage`, out of sight of everyone else. */
function asMessage(item: Item): Item {
  if (!('topic' in item) || 'row' in item) return item;
  return Object.defineProperties({ ...item }, { event: { value: item.topic }, data: { value: item } });
}

export function observe(
  { subscriptions }: Engine,
  call: string,
  topic: unknown,
  options: unknown,
): Observable<Item> {
  // A mistake is thrown where it was made, not when someone subscribes.
  const plan = subscriptions.plan(call, topic, options, 'Observable');
  const takesSignals = plan.options.events !== undefined;
  return new Observable((observer) => {
    const subscription = subscriptions.stream(
      plan,
      takesSignals ? (item) => observer.next(asMessage(item)) : (item) => observer.next(item),
      (error) => (error ? observer.error(error) : observer.complete()),
    );
    return () => subscription.cancel();
  });
}

function ringside(engine: Engine): Untyped<Ringside> {
  return {
    source: (source: unknown) => engine.catalog.findSource(source, 'source()').source,
    sink: (name: unknown, options: unknown) => engine.sink(name, options),
    execute: (sql: unknown) => engine.execute(sql),
    send: (source: unknown, message: unknown) => engine.send(source, message),
    settled: () => engine.settled(),
    status: () => engine.status(),
    metrics: () => engine.metrics(),
  };
}

function service(engine: Engine): Untyped<SubscriptionService> {
  const { subscriptions } = engine;
  return {
    subscribe: (topic: unknown, options: unknown) =>
      subscriptions.channel(subscriptions.plan('subscribe', topic, options, 'channel')),
    onChange: (topic: unknown, callback: (item: Item) => unknown, options: unknown) =>
      engine.registry.callback(subscriptions.plan('onChange', topic, options, 'callback'), callback),
    observe: (topic: unknown, options: unknown) => observe(engine, 'observe', topic, options),
    snapshot: (topic: unknown, options: unknown) => subscriptions.snapshot(topic, options),
  };
}

function registry({ registry: all, subscriptions }: Engine): SubscriptionRegistry {
  return {
    get size() {
      return all.size;
    },
    get: (id) => all.get(id),
    list: () => all.list(),
    pause: (id) => subscriptions.byId(id).pause(),
    resume: (id) => subscriptions.byId(id).resume(),
    cancel(id) {
      const subscription = all.get(id);
      subscription?.cancel();
      return subscription !== undefined;
    },
  };
}

function dispatcher(engine: Engine): SubscriptionDispatcher {
  return { metrics: () => engine.dispatcher.metrics() };
}

/** The public providers. They only delegate to the engine. */
export const FACADES = [
  { provide: Ringside, useFactory: ringside, inject: [ENGINE] },
  { provide: SubscriptionService, useFactory: service, inject: [ENGINE] },
  { provide: SubscriptionRegistry, useFactory: registry, inject: [ENGINE] },
  { provide: SubscriptionDispatcher, useFactory: dispatcher, inject: [ENGINE] },
] satisfies Provider[];
