import { ModuleRef, type LazyModuleLoader, type ModulesContainer } from '@nestjs/core';
import type { Module } from '@nestjs/core/injector/module.js';

/**
 * Has each load wait for `adopt`, which gets the module and all that it imports, and whether no other load is under
 * way. Nest runs no lifecycle hook for such modules, so this wraps the method on this app's own loader.
 */
export function onLazyLoad(
  loader: LazyModuleLoader,
  modules: ModulesContainer,
  adopt: (loaded: Iterable<Module>, isLast: () => boolean) => Promise<void>,
): void {
  const load = loader.load.bind(loader);
  let underWay = 0;
  loader.load = async (...args) => {
    underWay++;
    const loaded = new Set<Module>();
    try {
      const ref = await load(...args);
      for (const module of modules.values())
        if (module.getProviderByKey(ModuleRef)?.instance === ref) loaded.add(module);
      for (const module of loaded) for (const imported of module.imports) loaded.add(imported);
      return ref;
    } finally {
      await adopt(loaded, () => --underWay === 0);
    }
  };
}
