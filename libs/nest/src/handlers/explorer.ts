import { MetadataScanner } from '@nestjs/core';
import type { InstanceWrapper } from '@nestjs/core/injector/instance-wrapper.js';
import type { Module } from '@nestjs/core/injector/module.js';
import {
  PATTERN_EXTRAS_METADATA,
  PATTERN_HANDLER_METADATA,
  PATTERN_METADATA,
  TRANSPORT_METADATA,
} from '@nestjs/microservices/constants.js';
import { PatternHandler } from '@nestjs/microservices/enums/pattern-handler.enum.js';
import { isDefinition, RingsideError } from '../../../core/src/index.js';
import { listingsOf, type Listing } from './on-change.js';

export type Instance = Record<string, (...args: unknown[]) => unknown>;

/** What `@EventPattern` or `@MessagePattern` says of a method. */
export interface Patterns {
  readonly isEvent: boolean;
  readonly patterns: readonly unknown[];
  readonly transport: unknown;
  readonly extras: unknown;
}

/** A decorated method, and where Nest keeps its class. */
export interface Method {
  /** `Class.method`. */
  readonly name: string;
  readonly key: string;
  readonly wrapper: InstanceWrapper<Instance>;
  readonly host: Module;
  readonly inController: boolean;
  readonly listings: readonly Listing[];
  readonly patterns: Patterns | undefined;
}

function patternsOf(method: object): Patterns | undefined {
  const kind = Reflect.getMetadata(PATTERN_HANDLER_METADATA, method) as PatternHandler | undefined;
  if (kind === undefined) return undefined;
  return {
    isEvent: kind === PatternHandler.EVENT,
    patterns: (Reflect.getMetadata(PATTERN_METADATA, method) as unknown[]).map((pattern) =>
      isDefinition(pattern) ? pattern.name : pattern,
    ),
    extras: Reflect.getMetadata(PATTERN_EXTRAS_METADATA, method),
    transport: Reflect.getMetadata(TRANSPORT_METADATA, method),
  };
}

/** A factory that runs for each request shows no instance at boot. Its token may still show what it is meant to have. */
function assertHasNoHandlers({ token }: InstanceWrapper, scanner: MetadataScanner): void {
  if (typeof token !== 'function') return;
  const prototype = token.prototype as object;
  const key = scanner.getAllMethodNames(prototype).find((name) => listingsOf(prototype, name).length > 0);
  if (key === undefined) return;
  throw new RingsideError(
    'INVALID_HANDLER',
    `${token.name}.${key}: @OnChange cannot be used on a scoped provider that a factory makes. Provide it as a class.`,
  );
}

/** Every decorated method of the instances that are not yet in `seen`, however many tokens lead to each. */
export function findMethods(modules: Iterable<Module>, seen: WeakSet<object>): Method[] {
  const scanner = new MetadataScanner();
  const methods: Method[] = [];
  const members = [...modules].flatMap((host) => [
    ...[...host.controllers.values()].map((wrapper) => ({ host, wrapper, inController: true })),
    ...[...host.providers.values()].map((wrapper) => ({ host, wrapper, inController: false })),
  ]);
  // Classes first: a factory may hand on an instance whose enhancers Nest knows only under its class.
  members.sort((a, b) => Number(a.wrapper.isNotMetatype) - Number(b.wrapper.isNotMetatype));
  for (const member of members) {
    const wrapper = member.wrapper as InstanceWrapper<Instance>;
    const { instance } = wrapper;
    const scoped = wrapper.isTransient || !wrapper.isDependencyTreeStatic();
    if (scoped && wrapper.isFactory && !wrapper.isAlias) assertHasNoHandlers(wrapper, scanner);
    if (wrapper.isAlias || typeof instance !== 'object' || instance === null || seen.has(instance)) continue;
    seen.add(instance);
    const prototype = Object.getPrototypeOf(instance) as Instance | null;
    for (const key of prototype ? scanner.getAllMethodNames(prototype) : []) {
      const listings = listingsOf(prototype as Instance, key);
      const patterns = member.inController ? patternsOf((prototype as Instance)[key]) : undefined;
      if (listings.length === 0 && !patterns) continue;
      methods.push({
        ...member,
        wrapper,
        key,
        name: `${instance.constructor.name}.${key}`,
        listings,
        patterns,
      });
    }
  }
  return methods;
}
