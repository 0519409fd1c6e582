import {
  Inject,
  Module,
  type BeforeApplicationShutdown,
  type OnApplicationBootstrap,
  type OnApplicationShutdown,
  type OnModuleDestroy,
  type OnModuleInit,
  type Type,
} from '@nestjs/common';
import { LazyModuleLoader, ModuleRef, ModulesContainer } from '@nestjs/core';
import { RingsideError, type Engine } from '../../core/src/index.js';
import { Binder } from './handlers/binder.js';
import { onLazyLoad } from './lazy-modules.js';
import { ENGINE } from './tokens.js';
import { Connection } from './transport/connection.js';

// Nest starts modules from the greatest distance down, and closes them in the opposite order. Ringside needs to act
// at both ends, so it has a module at each.
//
//   init       Core:  fix handlers' cursors    the app's modules
//   bootstrap                                  the app's modules    Start: release handlers, start connectors
//   destroy    Start: stop connectors, drain   the app's modules
//   before                                     the app's modules    Core:  complete streams, so that HTTP can close
//   shutdown                                   the app's modules    Core:  drain, refuse writes, complete the rest

function place(modules: ModulesContainer, type: Type, distance: number): void {
  const found = [...modules.values()].filter(({ metatype }) => metatype === type);
  if (found.length > 1) {
    const message =
      'RingsideModule.forRoot() is imported more than once. Use forFeature() in the other modules.';
    throw new RingsideError('INVALID_OPTION', message);
  }
  for (const module of found) module.distance = distance;
}

/** Those on which Nest calls hooks. */
function* instancesIn(modules: ModulesContainer): Iterable<unknown> {
  for (const { providers, controllers, injectables, middlewares } of modules.values())
    for (const wrapper of [providers, controllers, injectables, middlewares].flatMap((all) => [
      ...all.values(),
    ])) {
      if (!wrapper.isDependencyTreeStatic()) continue;
      if (!wrapper.isTransient) yield wrapper.instance;
      else for (const each of wrapper.getStaticTransientInstances()) yield each?.instance;
    }
}

@Module({})
class RingsideStartModule implements OnApplicationBootstrap, OnModuleDestroy {
  constructor(
    @Inject(ENGINE) private readonly engine: Engine,
    private readonly binder: Binder,
    modules: ModulesContainer,
  ) {
    place(modules, RingsideStartModule, -Infinity);
  }

  onApplicationBootstrap(): void {
    this.binder.start();
    this.engine.start();
  }

  onModuleDestroy(): Promise<void> {
    return this.engine.stop();
  }
}

@Module({ imports: [RingsideStartModule] })
export class RingsideCoreModule implements OnModuleInit, BeforeApplicationShutdown, OnApplicationShutdown {
  private prepared?: Promise<void>;

  constructor(
    @Inject(ENGINE) private readonly engine: Engine,
    private readonly binder: Binder,
    private readonly connection: Connection,
    private readonly modules: ModulesContainer,
    loader: LazyModuleLoader,
    moduleRef: ModuleRef,
  ) {
    place(modules, RingsideCoreModule, Infinity);
    engine.assembler.instanceOf = (type) => {
      try {
        return moduleRef.get<unknown>(type, { strict: false });
      } catch {
        return undefined;
      }
    };
    onLazyLoad(loader, modules, async (loaded, isLast) => {
      try {
        // The boot itself finds what was loaded before it.
        if (!this.prepared) return;
        await this.prepared;
        await engine.prepare();
        binder.bind(loaded);
      } finally {
        if (isLast() && this.prepared) {
          engine.handlersBound();
          if (engine.lifecycle.state === 'running') engine.start();
        }
      }
    });
  }

  /** Some versions of Nest run the start hooks twice when a microservice is initialised on its own. */
  onModuleInit(): Promise<void> {
    return (this.prepared ??= this.prepare());
  }

  beforeApplicationShutdown(): Promise<void> {
    return this.engine.endStreams();
  }

  async onApplicationShutdown(): Promise<void> {
    await this.engine.close();
    this.binder.close();
    this.connection.close();
  }

  private async prepare(): Promise<void> {
    const { engine } = this;
    try {
      await engine.prepare();
      this.binder.bind(this.modules.values());
      engine.handlersBound();
      if (engine.cluster) await engine.cluster.groupsKnown();
      engine.watchBoot(instancesIn(this.modules));
    } catch (error) {
      await engine.abandon();
      throw error;
    }
  }
}
