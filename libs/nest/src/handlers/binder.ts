import { ApplicationConfig, type ModulesContainer } from '@nestjs/core';
import {
  RingsideError,
  topicName,
  type CallbackSubscriber,
  type Engine,
  type Item,
  type SubscribeOptions,
} from '../../../core/src/index.js';
import { RingsideContext } from '../transport/context.js';
import type { Connection } from '../transport/connection.js';
import { RINGSIDE_TRANSPORT } from '../transport/server.js';
import { assertEnhancersExist, directArguments } from './enhancers.js';
import { findMethods, type Method } from './explorer.js';
import { directInvoker, pipelineInvoker } from './invoker.js';

interface Handler {
  readonly method: Method;
  readonly options: unknown;
  readonly subscriber: CallbackSubscriber;
  /** Set before the subscriber is released. */
  invoke: (item: Item) => unknown;
}

/**
 * The one place that subscribes decorated methods, which is why a change arrives once however the app boots. A
 * transport adds `@EventPattern` methods, and lends controllers its app-wide enhancers and processing hooks.
 */
export class Binder {
  private readonly handlers: Handler[] = [];
  private methods?: readonly Method[];
  private patternsBound = false;
  private started = false;

  constructor(
    private readonly engine: Engine,
    private readonly modules: ModulesContainer,
    private readonly connection: Connection,
  ) {
    connection.onChange = () => this.update();
  }

  /** Fixes every handler's cursor. What is wrong with a handler is thrown here. */
  bind(): void {
    this.methods = findMethods(this.modules);
    for (const method of this.methods)
      for (const { topic, options } of method.listings) this.hold(method, topic, options);
    this.update();
  }

  start(): void {
    this.started = true;
    this.update();
  }

  private update(): void {
    const { server, config } = this.connection;
    if (server && this.methods && !this.patternsBound) {
      this.patternsBound = true;
      for (const method of this.methods) this.bindPatterns(method);
    }
    if (!this.started) return;
    // A transport that is connected but not yet initialised may still be given a guard, so its handlers wait.
    const ready = this.handlers.filter(({ method }) => !method.inController || !server || config);
    for (const handler of ready) handler.invoke = this.invokerOf(handler);
    for (const { subscriber } of ready) subscriber.release();
  }

  private bindPatterns(method: Method): void {
    const { patterns = [], transport, isEvent } = method.patterns ?? {};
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
      const listed = method.listings.some(({ topic }) => topicName(topic, method.name) === pattern);
      if (isEvent && (isTopic || onlyOurs) && !listed) this.hold(method, pattern, undefined);
    }
  }

  private hold(method: Method, topic: unknown, options: unknown): void {
    assertEnhancersExist(method);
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
    const newContext = (): RingsideContext => new RingsideContext([subscriber.topic, subscriber]);
    // Each call that can see its context gets its own, since enhancers keep their state on it.
    const unseen = args && !args.includes('context') ? newContext() : undefined;
    return (item) => {
      if (!server?.hooked) return invoke(item, unseen ?? newContext());
      const context = newContext();
      return server.process(context, () => invoke(item, context));
    };
  }
}
