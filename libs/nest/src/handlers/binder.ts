import { ApplicationConfig } from '@nestjs/core';
import type { Module } from '@nestjs/core/injector/module.js';
import {
  RingsideError,
  topicName,
  type Engine,
  type Item,
  type SubscribeOptions,
  type Subscriber,
} from '../../../core/src/index.js';
import { RingsideContext } from '../transport/context.js';
import type { Connection } from '../transport/connection.js';
import { RINGSIDE_TRANSPORT } from '../transport/server.js';
import { assertCallable, directArguments } from './enhancers.js';
import { findMethods, type Method } from './explorer.js';
import { directInvoker, pipelineInvoker } from './invoker.js';

interface Handler {
  readonly method: Method;
  readonly options: unknown;
  readonly subscriber: Subscriber;
  /** Set before the subscriber is released. */
  invoke: (item: Item) => unknown;
}

/**
 * The one place that subscribes decorated methods, which is why a change arrives once however the app boots. A
 * transport adds `@EventPattern` methods, and lends controllers its app-wide enhancers and processing hooks.
 */
export class Binder {
  private readonly handlers: Handler[] = [];
  private readonly seen = new WeakSet<object>();
  /** Methods whose patterns wait for a server. */
  private readonly unserved: Method[] = [];
  private started = false;
  private reminder?: NodeJS.Timeout;

  constructor(
    private readonly engine: Engine,
    private readonly connection: Connection,
  ) {
    connection.onChange = () => this.update();
  }

  /** Fixes every handler's cursor. What is wrong with a handler is thrown here. */
  bind(modules: Iterable<Module>): void {
    for (const method of findMethods(modules, this.seen)) {
      for (const { topic, options } of method.listings) this.hold(method, topic, options);
      if (method.patterns) this.unserved.push(method);
    }
    this.update();
  }

  start(): void {
    this.started = true;
    this.update();
    // A transport may still be connected and started after the app has.
    this.reminder ??= setTimeout(() => this.remind(), this.engine.patience).unref();
  }

  close(): void {
    clearTimeout(this.reminder);
  }

  private remind(): void {
    const { server, config } = this.connection;
    const waiting = server
      ? this.handlers.map(({ method }) => method).filter(({ inController }) => inController && !config)
      : this.unserved.filter(({ patterns }) => patterns?.transport === RINGSIDE_TRANSPORT);
    if (waiting.length === 0) return;
    const names = [...new Set(waiting.map(({ name }) => name))].join(', ');
    const connect = server ? '' : 'app.connectMicroservice({ strategy: app.get(RingsideServer) }) and ';
    this.engine.logger.warn(
      `${names} will get nothing until you call ${connect}app.startAllMicroservices().`,
    );
  }

  private update(): void {
    const { server, config } = this.connection;
    if (server) for (const method of this.unserved.splice(0)) this.bindPatterns(method);
    if (!this.started) return;
    // A transport that is connected but not yet initialised may still be given a guard, so its handlers wait.
    const ready = this.handlers.filter(({ method }) => !method.inController || !server || config);
    for (const handler of ready) handler.invoke = this.invokerOf(handler);
    for (const { subscriber } of ready) subscriber.release();
  }

  private bindPatterns(method: Method): void {
    const { patterns = [], transport, isEvent, extras } = method.patterns ?? {};
    const { catalog } = this.engine;
    if (transport !== undefined && transport !== this.connection.server?.transportId) return;
    for (const pattern of patterns) {
      const isTopic = typeof pattern === 'string' && catalog.has(pattern);
      if (!isEvent && isTopic) {
        throw new RingsideError(
          'INVALID_HANDLER',
          `${method.name}: the message pattern "${pattern}" is also a topic, so send() could mean either. Rename one.`,
        );
      }
      // A pattern that is no topic may be meant for another transport, if there is one.
      const onlyOurs = transport === RINGSIDE_TRANSPORT || !this.connection.hasOtherTransports;
      const listed = method.listings.some(({ topic }) =>
        [topic].flat().some((each) => topicName(each, method.name) === pattern),
      );
      // Extras that another transport may read are none of our options.
      const options = transport === RINGSIDE_TRANSPORT ? extras : undefined;
      if (isEvent && (isTopic || onlyOurs) && !listed) this.hold(method, pattern, options);
    }
  }

  private hold(method: Method, topic: unknown, options: unknown): void {
    assertCallable(method);
    const subscriber = this.engine.holdHandler(topic, options, method.name, (item) => handler.invoke(item));
    const handler: Handler = { method, options, subscriber, invoke: () => undefined };
    this.handlers.push(handler);
  }

  private invokerOf({ method, options, subscriber }: Handler): Handler['invoke'] {
    const server = method.inController ? this.connection.server : undefined;
    const config = (server && this.connection.config) ?? new ApplicationConfig();
    const args = directArguments(method, config);
    if (!args && (options as SubscribeOptions | undefined)?.unsafeZeroCopy) {
      throw new RingsideError(
        'INVALID_OPTION',
        `${method.name}: option "unsafeZeroCopy" needs a direct call, but enhancers or request scope defer this one.`,
        { option: 'unsafeZeroCopy' },
      );
    }
    const invoke = args ? directInvoker(method, args) : pipelineInvoker(method, config);
    const { topic } = subscriber;
    const newContext = (item?: Item): RingsideContext =>
      new RingsideContext(
        [item && 'topic' in item ? item.topic : topic, subscriber],
        item && 'row' in item ? item.metadata : undefined,
      );
    // Each call that can see its context gets its own, since enhancers keep their state on it.
    const unseen = args && !args.includes('context') ? newContext() : undefined;
    return (item) => {
      if (!server?.hooked) return invoke(item, unseen ?? newContext(item));
      const context = newContext(item);
      return server.process(context, () => invoke(item, context));
    };
  }
}
