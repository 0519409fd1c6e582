import {
  EXCEPTION_FILTERS_METADATA,
  GUARDS_METADATA,
  INTERCEPTORS_METADATA,
  PIPES_METADATA,
  ROUTE_ARGS_METADATA,
} from '@nestjs/common/constants.js';
import type { ApplicationConfig } from '@nestjs/core';
import { RpcParamtype } from '@nestjs/microservices/enums/rpc-paramtype.enum.js';
import { RingsideError } from '../../../core/src/index.js';
import type { Method } from './explorer.js';

interface ParameterMetadata {
  readonly index: number;
  readonly data?: unknown;
  readonly pipes?: readonly unknown[];
  readonly schema?: unknown;
}

/** What a parameter is given: the item, one property of it, or the context. */
export type Argument = 'item' | 'context' | { readonly property: string } | undefined;

const KINDS = [GUARDS_METADATA, INTERCEPTORS_METADATA, PIPES_METADATA, EXCEPTION_FILTERS_METADATA];

function parametersOf({ wrapper, key }: Method): [string, ParameterMetadata][] {
  const metadata = Reflect.getMetadata(ROUTE_ARGS_METADATA, wrapper.instance.constructor, key) as
    Record<string, ParameterMetadata> | undefined;
  return Object.entries(metadata ?? {});
}

function ownEnhancers(method: Method): unknown[] {
  const { instance } = method.wrapper;
  const declared = KINDS.flatMap((kind) =>
    [instance.constructor, instance[method.key]].flatMap(
      (target) => (Reflect.getMetadata(kind, target) ?? []) as unknown[],
    ),
  );
  return [...declared, ...parametersOf(method).flatMap(([, { pipes }]) => pipes ?? [])];
}

function hasGlobalEnhancers(config: ApplicationConfig): boolean {
  return [
    config.getGlobalGuards(),
    config.getGlobalRequestGuards(),
    config.getGlobalInterceptors(),
    config.getGlobalRequestInterceptors(),
    config.getGlobalPipes(),
    config.getGlobalRequestPipes(),
    config.getGlobalFilters(),
    config.getGlobalRequestFilters(),
    (config as Partial<ApplicationConfig>).getGlobalPreRequestHooks?.() ?? [],
  ].some((enhancers) => enhancers.length > 0);
}

/** Refuses a method that would run without a guard that it names, without its item, or on the wrong instance. */
export function assertCallable(method: Method): void {
  const { wrapper, key, listings } = method;
  const refuse = (reason: string): never => {
    throw new RingsideError('INVALID_HANDLER', `${method.name}: ${reason}`);
  };
  if (wrapper.isTransient) refuse('a transient provider has no one instance to call. Use the default scope.');
  const indexes = parametersOf(method).map(([, { index }]) => index);
  if (indexes.length > 0 && !indexes.includes(0))
    refuse('its first parameter would be undefined, since others have decorators. Give it @Payload().');
  const enhancers = (target: object): unknown[] =>
    KINDS.flatMap((kind) => (Reflect.getMetadata(kind, target) ?? []) as unknown[]);
  const kept = enhancers(wrapper.instance[key]);
  if (listings.some(({ decorated }) => enhancers(decorated).some((each) => !kept.includes(each))))
    refuse('a decorator replaced the method, and with it its enhancers. Put that decorator below them.');
  // Nest passes over an enhancer class that it has no instance of.
  const missing = ownEnhancers(method).find(
    (each) => typeof each === 'function' && !method.host.injectables.has(each),
  );
  if (missing === undefined) return;
  refuse(
    `Nest has no instance of ${(missing as { name: string }).name}, because the class is provided by a ` +
      'factory or a value. Provide it as a class, or give the decorator an instance.',
  );
}

/** The method's arguments if it can be called directly, or `undefined` if it needs Nest's pipeline. */
export function directArguments(method: Method, config: ApplicationConfig): Argument[] | undefined {
  const { wrapper } = method;
  const perCall = !wrapper.isDependencyTreeStatic();
  if (perCall || ownEnhancers(method).length > 0 || hasGlobalEnhancers(config)) return undefined;
  const args: Argument[] = [];
  for (const [id, { index, data, schema }] of parametersOf(method)) {
    const type = id.split(':')[0];
    if (schema !== undefined) return undefined;
    if (type === String(RpcParamtype.CONTEXT)) args[index] = 'context';
    else if (type === String(RpcParamtype.PAYLOAD))
      args[index] = data ? { property: data as string } : 'item';
    else return undefined;
  }
  return args.length === 0 ? ['item'] : Array.from(args);
}
