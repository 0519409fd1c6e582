import { Module, type DynamicModule } from '@nestjs/common';
import { ModulesContainer } from '@nestjs/core';
import type { Engine } from '../../../core/src/index.js';
import { AppGuards } from '../app-guards.js';
import { ReactionManager, SourceManager, ViewManager } from '../managers.js';
import { RingsideMetricsExporter } from '../metrics/exporter.js';
import { ENGINE } from '../tokens.js';
import { controllerAt, SERVICES } from './controller.js';
import { Creator } from './creator.js';
import { ManagementGuards } from './guard.js';
import { documentOf } from './openapi.js';
import { parseManagement, type RingsideManagementOptions } from './options.js';
import type { Services } from './routes.js';

/** HTTP routes to inspect and change a running app, behind its guards. It needs `RingsideModule.forRoot()`. */
@Module({})
export class RingsideManagementModule {
  static register(options: RingsideManagementOptions): DynamicModule {
    const { path, guards, types } = parseManagement(options);
    const controller = controllerAt(path);
    return {
      module: RingsideManagementModule,
      controllers: [controller],
      providers: [
        RingsideMetricsExporter,
        {
          provide: ManagementGuards,
          useFactory: (modules: ModulesContainer) =>
            new ManagementGuards(new AppGuards(guards), controller, modules),
          inject: [ModulesContainer],
        },
        {
          provide: SERVICES,
          useFactory(
            engine: Engine,
            source: SourceManager,
            view: ViewManager,
            reaction: ReactionManager,
            exporter: RingsideMetricsExporter,
          ): Services {
            const managers = { source, view, reaction };
            return {
              engine,
              managers,
              exporter,
              creator: new Creator(managers, types),
              document: documentOf,
            };
          },
          inject: [ENGINE, SourceManager, ViewManager, ReactionManager, RingsideMetricsExporter],
        },
      ],
    };
  }
}
