import type { CanActivate, ExecutionContext, Type } from '@nestjs/common';
import { ContextIdFactory, ModuleRef, type ModulesContainer } from '@nestjs/core';
import { isObservable, lastValueFrom } from 'rxjs';

export type Guard = CanActivate | Type<CanActivate>;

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
        this.built.set(guard, await moduleRef.create(guard));
    }
    this.moduleRef = moduleRef;
  }

  async canActivate(context: ExecutionContext): Promise<boolean> {
    const { moduleRef } = this;
    if (!moduleRef) return false;
    for (const guard of this.guards) {
      const instance =
        this.built.get(guard) ?? (await provided(moduleRef, guard as Type<CanActivate>, context));
      const answer = await instance.canActivate(context);
      if (!(isObservable(answer) ? await lastValueFrom(answer, { defaultValue: false }) : answer))
        return false;
    }
    return true;
  }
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
