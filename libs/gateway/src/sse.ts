import type { IncomingMessage, ServerResponse } from 'node:http';
import {
  ForbiddenException,
  Get,
  HttpException,
  Inject,
  mixin,
  Res,
  UseInterceptors,
  type CallHandler,
  type ExecutionContext,
  type NestInterceptor,
  type Type,
} from '@nestjs/common';
import { lastValueFrom, of, type Observable } from 'rxjs';
import type { Engine } from '../../core/src/index.js';
import { integer, parseOptions, RingsideError, topicName, type TopicRef } from '../../data/src/index.js';
import { foreignOrigin } from '../../nest/src/foreign-origin.js';
import { ENGINE } from '../../nest/src/tokens.js';
import { EventStream } from './event-stream.js';
import type { Grant } from './grant.js';
import { Hub } from './hub.js';
import { Refusal, unknownTopic } from './refusal.js';
import {
  CONNECTION_RULES,
  DEFAULT_CONNECTION,
  type ConnectionOptions,
  type ConnectionSettings,
} from './settings.js';
import { parseWish, type Wish } from './wish.js';

export interface RingsideSseOptions extends ConnectionOptions {
  /** The most rows in a snapshot of an append-only topic. A client can ask for fewer. Default: all that its log holds. */
  readonly history?: number;
}

type Granting = (...args: never[]) => Grant | false | PromiseLike<Grant | false>;

/** The method must give a grant or `false`. */
export type RingsideSseDecorator = <Method extends Granting>(
  target: object,
  key: string | symbol,
  descriptor: TypedPropertyDescriptor<Method>,
) => void;

const ANSWER = Symbol('grant');

/** Express's, or Fastify's. */
type Request = Pick<IncomingMessage, 'headers' | 'url'> & { readonly params?: Record<string, string> };
type Reply = Pick<ServerResponse, 'getHeader' | 'getHeaders'> & {
  readonly raw?: ServerResponse;
  hijack?(): void;
  [ANSWER]?: unknown;
};

interface Route {
  readonly owner: string;
  readonly topic: string | undefined;
  readonly settings: ConnectionSettings & { readonly history?: number };
}

const STATUSES: Partial<Record<Refusal['code'], number>> = {
  UNKNOWN_TOPIC: 404,
  REVOKED: 404,
  UNAVAILABLE: 503,
};

function httpError(given: Refusal): HttpException {
  const statusCode = STATUSES[given.code] ?? 400;
  const { code, message } = statusCode === 404 ? unknownTopic() : given;
  return new HttpException({ statusCode, code, message }, statusCode);
}

/** Other parameters are the app's own. */
function wishOf({ url = '', headers }: Request): Wish {
  const query = new URLSearchParams(url.includes('?') ? url.slice(url.indexOf('?')) : '');
  const json = (name: string): unknown => {
    try {
      return JSON.parse(query.get(name) ?? 'null');
    } catch {
      throw new Refusal(name === 'where' ? 'INVALID_FILTER' : 'INVALID_MESSAGE', `"${name}" must be JSON.`);
    }
  };
  const format = query.get('format');
  if (format === 'arrow')
    throw new Refusal('INVALID_MESSAGE', 'An event stream is text. Arrow needs a WebSocket.');
  const position = headers['last-event-id'] ?? query.get('position');
  return parseWish(
    { where: json('where'), history: json('history'), ordered: json('ordered'), format, position },
    'objects',
  );
}

async function serve(hub: Hub, route: Route, context: ExecutionContext, next: CallHandler): Promise<void> {
  const { owner, settings } = route;
  const [request, reply] = context.getArgs<[Request, Reply]>();
  const origin = foreignOrigin(request.headers);
  if (
    origin !== undefined &&
    ![origin, '*'].includes(reply.getHeader('access-control-allow-origin') as string)
  ) {
    const message = `${owner} refused a page from ${JSON.stringify(origin.slice(0, 200))}. If it is yours, allow it in enableCors().`;
    hub.log('warn', 'origin', message);
    throw new ForbiddenException('Forbidden origin');
  }
  const access = { topic: route.topic ?? request.params?.topic ?? '', credentials: undefined, request };
  const stream = new EventStream(hub, owner, access, settings, reply.raw ?? (reply as ServerResponse), () =>
    reply.getHeaders(),
  );
  try {
    await lastValueFrom(next.handle(), { defaultValue: undefined });
  } catch (thrown) {
    stream.stop();
    throw thrown;
  }
  try {
    const wish = wishOf(request);
    const history = Math.min(wish.history ?? Infinity, settings.history ?? Infinity);
    stream.start(reply[ANSWER], history < Infinity ? { ...wish, history } : wish);
  } catch (thrown) {
    stream.stop(stream.refusalFor(thrown));
  }
  if (stream.starting) await stream.starting;
  if (stream.refusal) throw httpError(stream.refusal);
  reply.hijack?.();
}

function interceptorFor(route: Route): Type<NestInterceptor> {
  class SseInterceptor implements NestInterceptor {
    constructor(@Inject(ENGINE) private readonly engine: Engine) {}

    async intercept(context: ExecutionContext, next: CallHandler): Promise<Observable<undefined>> {
      await serve(Hub.of(this.engine), route, context, next);
      return of(undefined);
    }
  }
  return mixin(SseInterceptor);
}

/** An interceptor would take the grant for a response, and might cache it or strip a condition. So none sees it. */
function keepingAnswer(method: Granting, count: number): (...args: never[]) => Promise<void> {
  async function route(this: unknown, ...args: never[]): Promise<void> {
    const answer = await method.apply(this, args.slice(0, count));
    (args[count] as Reply)[ANSWER] = answer;
  }
  for (const key of Reflect.getOwnMetadataKeys(method))
    Reflect.defineMetadata(key, Reflect.getOwnMetadata(key, method), route);
  return Object.defineProperty(route, 'name', { value: method.name });
}

/**
 * A GET route that streams a topic as server-sent events. The method runs as any route's does, behind its guards, and
 * gives the grant. Without a `topic`, the path's `:topic` names it.
 */
export function RingsideSse(
  path: string,
  topic?: TopicRef,
  options?: RingsideSseOptions,
): RingsideSseDecorator {
  const call = `@RingsideSse(${JSON.stringify(path)})`;
  if (typeof path !== 'string')
    throw new RingsideError('INVALID_OPTION', '@RingsideSse(path, topic): the path comes first.');
  const name = topic === undefined && /:topic\b/.test(path) ? undefined : topicName(topic, call);
  const settings = {
    ...DEFAULT_CONNECTION,
    ...parseOptions(call, options, { ...CONNECTION_RULES, history: integer(0) }),
  };
  return (target, key, descriptor) => {
    const owner = `${target.constructor.name}.${String(key)}`;
    const parameters = Reflect.getMetadata('design:paramtypes', target, key) as unknown[] | undefined;
    const count = parameters?.length ?? descriptor.value?.length ?? 0;
    // A parameter that the method never sees. It also tells Nest that the response is not its to send.
    Res()(target, key, count);
    (descriptor as PropertyDescriptor).value = keepingAnswer(descriptor.value as Granting, count);
    UseInterceptors(interceptorFor({ owner, topic: name, settings }))(target, key, descriptor);
    Get(path)(target, key, descriptor);
  };
}
