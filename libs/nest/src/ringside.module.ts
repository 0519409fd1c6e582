import {
  ConfigurableModuleBuilder,
  Inject,
  Logger,
  Module,
  Optional,
  type ConfigurableModuleAsyncOptions,
  type DynamicModule,
  type FactoryProvider,
} from '@nestjs/common';
import { ModulesContainer } from '@nestjs/core';
import {
  anything,
  DEFINITION_RULES,
  Engine,
  parseFeature,
  parseOptions,
  parseRoot,
  record,
  RingsideError,
  sourceNamesIn,
  type Harness,
  type RingsideFeatureOptions,
  type RingsideOptions,
  type SourceRef,
} from '../../core/src/index.js';
import { FACADES } from './facades.js';
import { Binder } from './handlers/binder.js';
import { RingsideCoreModule } from './lifecycle.js';
import { MANAGERS } from './managers.js';
import { ENGINE, getSourceToken, HARNESS } from './tokens.js';
import { LocalClient, RingsideClient } from './transport/client.js';
import { Connection } from './transport/connection.js';
import { RingsideServer } from './transport/server.js';

type Definitions = Pick<RingsideOptions, 'sources' | 'views' | 'sql'>;

/** Definitions stand outside the factory, because the sources' injection tokens must exist before it runs. */
export interface RingsideAsyncOptions<Options = RingsideOptions>
  extends
    ConfigurableModuleAsyncOptions<Omit<Options, keyof Definitions>, 'createRingsideOptions'>,
    Definitions {}

const OPTIONS = Symbol.for('ringside.options');
const FEATURE = Symbol.for('ringside.feature');

const { ConfigurableModuleClass: OptionsHost } = new ConfigurableModuleBuilder<object>({
  optionsInjectionToken: OPTIONS,
})
  .setFactoryMethodName('createRingsideOptions')
  .build();

/** What the plain and the `Async` form of a module come to. */
interface Registration extends Pick<DynamicModule, 'imports' | 'providers'> {
  readonly owner: string;
  readonly definitions: Definitions;
}

const NO_DEFINITIONS = { sources: undefined, views: undefined, sql: undefined };

function plain(owner: string, options: RingsideOptions, parse: typeof parseFeature): Registration {
  const { sources, views, sql } = parse(owner, options);
  const providers = [{ provide: OPTIONS, useValue: { ...options, ...NO_DEFINITIONS } }];
  return { owner, definitions: { sources, views, sql }, providers };
}

function deferred(owner: string, options: RingsideAsyncOptions): Registration {
  const { sources, views, sql, ...rest } = parseOptions(owner, options, {
    ...DEFINITION_RULES,
    imports: anything,
    inject: anything,
    provideInjectionTokensFrom: anything,
    useFactory: anything,
    useClass: anything,
    useExisting: anything,
  });
  if (!rest.useFactory && !rest.useClass && !rest.useExisting) {
    throw new RingsideError('INVALID_OPTION', `${owner} needs useFactory, useClass or useExisting.`);
  }
  const { imports, providers } = OptionsHost.registerAsync(options);
  return { owner, definitions: { sources, views, sql }, imports, providers };
}

function withDefinitions(
  { owner, definitions }: Registration,
  options: RingsideOptions | undefined,
): RingsideOptions {
  record(options ?? {}, (reason) => {
    throw new RingsideError('INVALID_OPTION', `${owner}: what its factory returns ${reason}`);
  });
  const option = (Object.keys(NO_DEFINITIONS) as (keyof Definitions)[]).find(
    (name) => options?.[name] !== undefined,
  );
  if (!option) return { ...options, ...definitions };
  const message = `${owner}: list "${option}" beside the factory, not in what it returns, so that sources can be injected.`;
  throw new RingsideError('INVALID_OPTION', message, { option });
}

/** `engineToken` gives the engine once it has these sources. */
function sourceProviders({ owner, definitions }: Registration, engineToken: symbol): FactoryProvider[] {
  const sources: SourceRef[] = [
    ...(definitions.sources ?? []),
    ...[definitions.sql ?? []].flat().flatMap(sourceNamesIn),
  ];
  return sources.map((source) => ({
    provide: getSourceToken(source),
    useFactory: (engine: Engine) => engine.catalog.findSource(source, owner).source,
    inject: [engineToken],
  }));
}

function rootModule(registration: Registration): DynamicModule {
  const { owner, imports, providers = [] } = registration;
  const exported: FactoryProvider[] = [
    {
      provide: ENGINE,
      useFactory: (options?: RingsideOptions, harness?: Harness) =>
        Engine.create(
          parseRoot(owner, withDefinitions(registration, options)),
          new Logger('Ringside'),
          harness,
        ),
      inject: [OPTIONS, { token: HARNESS, optional: true }],
    },
    {
      provide: Connection,
      useFactory: (modules: ModulesContainer) => new Connection(modules),
      inject: [ModulesContainer],
    },
    {
      provide: Binder,
      useFactory: (engine: Engine, connection: Connection) => new Binder(engine, connection),
      inject: [ENGINE, Connection],
    },
    { provide: RingsideServer, useFactory: () => new RingsideServer() },
    {
      provide: RingsideClient,
      useFactory: (engine: Engine, connection: Connection) => new LocalClient(engine, connection),
      inject: [ENGINE, Connection],
    },
    ...FACADES,
    ...MANAGERS,
    ...sourceProviders(registration, ENGINE),
  ];
  const exports = exported.map(({ provide }) => provide);
  const core = { module: RingsideCoreModule, imports, providers: [...providers, ...exported], exports };
  return { module: RingsideModule, imports: [{ ...core, global: true }] };
}

function needsRoot(owner: string): RingsideError {
  return new RingsideError('INVALID_OPTION', `${owner} needs RingsideModule.forRoot() in the app.`);
}

function featureModule(registration: Registration): DynamicModule {
  const { owner, imports, providers = [] } = registration;
  const feature: FactoryProvider = {
    provide: FEATURE,
    useFactory(options: RingsideOptions | undefined, engine: Engine | undefined) {
      if (!engine) throw needsRoot(owner);
      engine.add(parseFeature(owner, withDefinitions(registration, options)));
      return engine;
    },
    inject: [OPTIONS, { token: ENGINE, optional: true }],
  };
  const sources = sourceProviders(registration, FEATURE);
  const exports = sources.map(({ provide }) => provide);
  return { module: RingsideModule, imports, providers: [...providers, feature, ...sources], exports };
}

@Module({})
export class RingsideModule {
  /** @internal */
  constructor(@Optional() @Inject(ENGINE) engine?: unknown) {
    if (!engine) throw needsRoot('Importing RingsideModule');
  }

  /** Import it once. Its providers and its sources can be injected in every module. */
  static forRoot(options: RingsideOptions = {}): DynamicModule {
    return rootModule(plain('RingsideModule.forRoot()', options, parseRoot));
  }

  static forRootAsync(options: RingsideAsyncOptions): DynamicModule {
    return rootModule(deferred('RingsideModule.forRootAsync()', options));
  }

  /** Its sources can be injected in the module that imports it, and subscribed to anywhere. */
  static forFeature(options: RingsideFeatureOptions): DynamicModule {
    return featureModule(plain('RingsideModule.forFeature()', options, parseFeature));
  }

  static forFeatureAsync(options: RingsideAsyncOptions<RingsideFeatureOptions>): DynamicModule {
    return featureModule(deferred('RingsideModule.forFeatureAsync()', options));
  }
}
