import {
  ContextIdFactory,
  ModuleRef,
  type ApplicationConfig,
  type ContextId,
  type NestContainer,
} from '@nestjs/core';
import { GuardsConsumer, GuardsContextCreator } from '@nestjs/core/guards/index.js';
import { ExecutionContextHost } from '@nestjs/core/helpers/execution-context-host.js';
import { InterceptorsConsumer, InterceptorsContextCreator } from '@nestjs/core/interceptors/index.js';
import { PipesConsumer, PipesContextCreator } from '@nestjs/core/pipes/index.js';
import { REQUEST_CONTEXT_ID } from '@nestjs/core/router/request/request-constants.js';
import { ExceptionFiltersContext } from '@nestjs/microservices/context/exception-filters-context.js';
import { RequestContextHost } from '@nestjs/microservices/context/request-context-host.js';
import { RpcContextCreator } from '@nestjs/microservices/context/rpc-context-creator.js';
import type { RpcProxy } from '@nestjs/microservices/context/rpc-proxy.js';
import type { RpcExceptionsHandler } from '@nestjs/microservices/exceptions/rpc-exceptions-handler.js';
import { isObservable, lastValueFrom } from 'rxjs';
import { isThenable, type Item } from '../../../core/src/index.js';
import type { RingsideContext } from '../transport/context.js';
import type { Argument } from './enhancers.js';
import type { Instance, Method } from './explorer.js';

/** Calls a handler. It gives a promise only if the handler has not finished. */
export type Invoker = (item: Item, context: RingsideContext) => unknown;

/** A handler has finished when its promise has settled and its Observable has completed. */
function finish(result: unknown): unknown {
  if (result === undefined) return undefined;
  if (isThenable(result)) return result.then(finish);
  return isObservable(result) ? lastValueFrom(result, { defaultValue: undefined }) : undefined;
}

export function directInvoker({ wrapper, key }: Method, args: readonly Argument[]): Invoker {
  const { instance } = wrapper;
  if (args.length === 1 && args[0] === 'item') return (item) => finish(instance[key](item));
  const valueOf = (argument: Argument, item: Item, context: RingsideContext): unknown => {
    if (argument === 'context') return context;
    return argument === 'item'
      ? item
      : argument && (item as unknown as Record<string, unknown>)[argument.property];
  };
  return (item, context) =>
    finish(instance[key](...args.map((argument) => valueOf(argument, item, context))));
}

/**
 * Stands in for Nest's own, which turns an error that no filter takes into "Internal server error". That suits a
 * remote caller. Here the error goes to the subscription, which reports it as it is.
 */
const unmaskedProxy = {
  create:
    (target: (...args: unknown[]) => unknown, filters: RpcExceptionsHandler) =>
    async (...args: unknown[]): Promise<void> => {
      try {
        await finish(target(...args));
      } catch (error) {
        const host = new ExecutionContextHost(args);
        host.setType('rpc');
        const handled: unknown = filters.invokeCustomFilters(error, host);
        if (handled === undefined || handled === null) throw error;
        await finish(handled);
      }
    },
} as unknown as RpcProxy;

/** Runs a handler as a microservice would: guards, interceptors, pipes, filters, and an instance for each call. */
export function pipelineInvoker(method: Method, config: ApplicationConfig): Invoker {
  const { wrapper, host, key } = method;
  const moduleRef = host.getProviderByKey<ModuleRef>(ModuleRef).instance;
  const { container } = moduleRef as unknown as { container: NestContainer };
  const creator = new RpcContextCreator(
    unmaskedProxy,
    new ExceptionFiltersContext(container, config),
    new PipesContextCreator(container, config),
    new PipesConsumer(),
    new GuardsContextCreator(container, config),
    new GuardsConsumer(),
    new InterceptorsContextCreator(container, config),
    new InterceptorsConsumer(),
    config,
  );
  const create = (instance: Instance, contextId?: ContextId): ((...args: unknown[]) => unknown) =>
    creator.create(instance, instance[key] as never, host.token, key, contextId, wrapper.id);
  if (wrapper.isDependencyTreeStatic()) return create(wrapper.instance);
  const durable = wrapper.isDependencyTreeDurable();
  return async (item, context) => {
    const request = RequestContextHost.create(context.getPattern(), item, context);
    const contextId = ContextIdFactory.getByRequest(request);
    Object.defineProperty(request, REQUEST_CONTEXT_ID, { value: contextId });
    moduleRef.registerRequestByContextId(
      durable ? contextId.payload : Object.assign(request, contextId.payload),
      contextId,
    );
    const instance = await moduleRef.resolve<Instance>(wrapper.token, contextId, { strict: true });
    await create(instance, contextId)(item, context);
  };
}
