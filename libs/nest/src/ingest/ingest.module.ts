import type { IncomingMessage } from 'node:http';
import {
  Controller,
  HttpCode,
  HttpException,
  Inject,
  Module,
  Optional,
  Post,
  Req,
  Res,
  SetMetadata,
  UseGuards,
  type CanActivate,
  type DynamicModule,
  type OnModuleInit,
  type Type,
} from '@nestjs/common';
import { HttpAdapterHost, ModulesContainer } from '@nestjs/core';
import {
  Offer,
  parseOptions,
  RingsideError,
  topicName,
  type Engine,
  type SourceRef,
} from '../../../core/src/index.js';
import { AppGuards, guardList } from '../app-guards.js';
import { ENGINE } from '../tokens.js';
import { BodyReader } from './body-reader.js';
import { decoderFor } from './formats.js';
import { asRefusal, refusal } from './refusal.js';
import { leaveUnparsed, ROUTE_CONFIG, type RouteMark } from './unparsed-route.js';

export interface RingsideIngestOptions {
  /** Those that can be posted to: a list, or a test of the name that is made for each request. */
  readonly sources: readonly SourceRef[] | ((name: string) => boolean | Promise<boolean>);
  /** They run after the app's global guards, and before the body is read. `[]` adds none. */
  readonly guards: readonly (CanActivate | Type<CanActivate>)[];
  /** The route is `POST <path>/:source`. Default `ingest`. */
  readonly path?: string;
  /** Before and after gzip is undone. Default 32 MiB. */
  readonly maxBodyBytes?: number;
}

/** Express's request is Node's own. Fastify's holds it in `raw`. */
type Request = IncomingMessage & { readonly raw?: IncomingMessage; readonly params: { source: string } };
type Response = { header(name: string, value: string): unknown };
type Refuse = (reason: string) => never;

const OWNER = 'RingsideIngestModule.register()';
const DEFAULT_BODY_BYTES = 32 * 2 ** 20;
/** A body of JSON has to fit in one string. */
const MOST_BODY_BYTES = 256 * 2 ** 20;
const RETRY_AFTER_SECONDS = '1';

const RULES = {
  sources(value: unknown, refuse: Refuse): (name: string) => unknown {
    if (typeof value === 'function') return value as (name: string) => unknown;
    if (!Array.isArray(value)) refuse('must be a list of sources, or a function of the name.');
    const names = new Set(value.map((source) => topicName(source, OWNER)));
    return (name) => names.has(name);
  },
  guards: guardList,
  path: (value: unknown, refuse: Refuse): string =>
    typeof value === 'string' ? value : refuse('must be text, such as "ingest".'),
  maxBodyBytes: (value: unknown, refuse: Refuse): number =>
    typeof value === 'number' && Number.isInteger(value) && value >= 1 && value <= MOST_BODY_BYTES
      ? value
      : refuse(`must be a whole number from 1 to ${MOST_BODY_BYTES}.`),
};

function missing(option: string, advice: string): never {
  throw new RingsideError('INVALID_OPTION', `${OWNER}: option "${option}" is missing. ${advice}`, { option });
}

/** Takes changes over HTTP, as JSON, NDJSON or Arrow IPC. One request is one commit. */
@Module({})
export class RingsideIngestModule {
  /** It can be registered more than once, each with a `path` of its own. */
  static register(options: RingsideIngestOptions): DynamicModule {
    const parsed = parseOptions(OWNER, options, RULES);
    const isListed = parsed.sources ?? missing('sources', 'List those that can be posted to.');
    const guards = new AppGuards(
      parsed.guards ?? missing('guards', 'Say who may write, or pass [] to rely on the global guards.'),
    );
    const mark = Symbol('ingest');

    @Controller(parsed.path ?? 'ingest')
    @UseGuards(guards)
    class RingsideIngestController {
      private readonly bodies = new BodyReader(parsed.maxBodyBytes ?? DEFAULT_BODY_BYTES);

      constructor(@Optional() @Inject(ENGINE) private readonly engine: Engine) {
        if (!engine)
          throw new RingsideError('INVALID_OPTION', `${OWNER} needs RingsideModule.forRoot() in the app.`);
      }

      @Post(':source')
      @HttpCode(200)
      @SetMetadata(ROUTE_CONFIG, { ringsideIngest: mark } satisfies RouteMark)
      async ingest(
        @Req() request: Request,
        @Res({ passthrough: true }) response: Response,
      ): Promise<{ accepted: number }> {
        try {
          return { accepted: await this.write(request.params.source, request.raw ?? request) };
        } catch (thrown) {
          const error = asRefusal(thrown);
          if (error instanceof HttpException && [429, 503].includes(error.getStatus()))
            response.header('retry-after', RETRY_AFTER_SECONDS);
          throw error;
        }
      }

      private async write(name: string, request: IncomingMessage): Promise<number> {
        const { catalog } = this.engine;
        if (!(await isListed(name)) || !catalog.has(name))
          throw refusal(404, 'UNKNOWN_TOPIC', 'There is no such source here.');
        const decode = decoderFor(request.url ?? '', request.headers['content-type']);
        this.bodies.check(request);
        const offer = new Offer(catalog.findSource(name, 'Ingest'));
        await offer.whenTaken();
        await this.bodies.read(request, (body) => {
          decode(body, offer);
          return offer.commit();
        });
        return offer.size;
      }
    }

    // A class for each registration, so that the module which imports it can be found.
    @Module({ controllers: [RingsideIngestController] })
    class RingsideIngestRoutes implements OnModuleInit {
      constructor(
        private readonly host: HttpAdapterHost,
        private readonly modules: ModulesContainer,
      ) {}

      async onModuleInit(): Promise<void> {
        await guards.resolve(this.modules, RingsideIngestController);
        if (this.host.httpAdapter) leaveUnparsed(this.host.httpAdapter, mark);
      }
    }
    return { module: RingsideIngestRoutes };
  }
}
