import type { CanActivate, ExecutionContext, Type } from '@nestjs/common';
import { ContextIdFactory, ModuleRef, type ModulesContainer } from '@nestjs/core';
import { isObservable, lastValueFrom } from 'rxjs';
import { RingsideError } from '../../core/src/index.js';

export type Guard = CanActivate | Type<CanActivate>;

function isGuard(value: unknown): boolean {
  // A class may make its canActivate in its constructor. An arrow function has no prototype.
  if (typeof value === 'function') return value.prototype !== undefined;
  return typeof (value as Partial<CanActivate> | null)?.canActivate === 'function';
}

/** The rule of a `guards` option. */
export function guardList(value: unknown, refuse: (reason: string) => never): Guard[] {
  return Array.isArray(value) && value.every(isGuard)
    ? (value as Guard[])
    : refuse('must be a list of guards: classes or objects that have canActivate().');
}

/** Runs the app's guards on our routes. `@UseGuards` would build a class in our module, where the app's providers cannot be injected. */
export class AppGuards implements CanActivate {
  private readonly built = new Map<Guard, CanActivate>();
  private moduleRef: ModuleRef | undefined = undefined;

  constructor(private readonly guards: readonly Guard[]) {}

  /** A class is the app's own provider if it has one, and is otherwise built in the module that imports the one with `controller`. */
  async resolve(modules: ModulesContainer, controller: Type): Promise<void> {
    const all = [...modules.values()];
    const importer =
      all.find(({ imports }) => [...imports].some(({ controllers }) => controllers.has(controller))) ??
      all[0];
    const moduleRef = importer.getProviderByKey<ModuleRef>(ModuleRef).instance;
    for (const guard of this.guards) {
      if (typeof guard !== 'function') this.built.set(guard, guard);
      else if (!all.some((each) => each.hasProvider(guard)))
        this.built.set(guard, checked(guard, await moduleRef.create(guard)));
    }
    this.moduleRef = moduleRef;
  }

  async canActivate(context: ExecutionContext): Promise<boolean> {
    const { moduleRef } = this;
    if (!moduleRef) return false;
    for (const guard of this.guards) {
      const instance =
        this.built.get(guard) ??
        checked(guard as Type, await provided(moduleRef, guard as Type<CanActivate>, context));
      const answer = await instance.canActivate(context);
      if (!(isObservable(answer) ? await lastValueFrom(answer, { defaultValue: false }) : answer))
        return false;
    }
    return true;
  }
}

function checked({ name }: Type, instance: CanActivate): CanActivate {
  if (isGuard(instance)) return instance;
  const message = `${name} is listed in "guards", but has no canActivate().`;
  throw new RingsideError('INVALID_OPTION', message, { option: 'guards' });
}

/** It may be request-scoped. */
function provided(
  moduleRef: ModuleRef,
  guard: Type<CanActivate>,
  context: ExecutionContext,
): Promise<CanActivate> {
  const request = context.switchToHttp().getRequest<object>();
  const id = ContextIdFactory.getByRequest(request);
  moduleRef.registerRequestByContextId(request, id);
  return moduleRef.resolve(guard, id, { strict: false });
}
