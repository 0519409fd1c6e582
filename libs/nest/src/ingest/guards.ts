import type { CanActivate, ExecutionContext, Type } from '@nestjs/common';
import { ModuleRef, type ModulesContainer } from '@nestjs/core';
import { isObservable, lastValueFrom } from 'rxjs';

export type Guard = CanActivate | Type<CanActivate>;

/** `@UseGuards` would build a class within our module, where none of the app's providers can be injected. */
export class ImportersGuards implements CanActivate {
  private instances: CanActivate[] | undefined = undefined;

  constructor(private readonly guards: readonly Guard[]) {}

  /** A class is the app's own provider if it has one, and is otherwise built in the module that imports `ours`. */
  async resolve(modules: ModulesContainer, ours: Type): Promise<void> {
    const all = [...modules.values()];
    const importer =
      all.find(({ imports }) => [...imports].some(({ metatype }) => metatype === ours)) ?? all[0];
    const moduleRef = importer.getProviderByKey<ModuleRef>(ModuleRef).instance;
    const instances: CanActivate[] = [];
    for (const guard of this.guards) {
      if (typeof guard !== 'function') instances.push(guard);
      else if (all.some((each) => each.hasProvider(guard)))
        instances.push(moduleRef.get(guard, { strict: false }));
      else instances.push(await moduleRef.create(guard));
    }
    this.instances = instances;
  }

  async canActivate(context: ExecutionContext): Promise<boolean> {
    if (!this.instances) return false;
    for (const guard of this.instances) {
      const answer = await guard.canActivate(context);
      if (!(isObservable(answer) ? await lastValueFrom(answer) : answer)) return false;
    }
    return true;
  }
}
