import type { IncomingMessage } from 'node:http';
import {
  Controller,
  Delete,
  Get,
  HttpCode,
  HttpStatus,
  Inject,
  Injectable,
  Logger,
  Post,
  Req,
  Res,
  UseGuards,
  type CanActivate,
  type ExecutionContext,
  type Type,
} from '@nestjs/common';
import { HttpAdapterHost } from '@nestjs/core';
import { httpErrorOf, refusal } from './failures.js';
import { ManagementGuards } from './guard.js';
import { describeToSwagger } from './openapi.js';
import { parseQuery } from './query.js';
import { ROUTES, type Answer, type Route, type Services } from './routes.js';

export const SERVICES = Symbol.for('ringside.management');

/** Express's, or Fastify's. */
interface Request extends Pick<IncomingMessage, 'headers'> {
  readonly url: string;
  readonly params: { readonly name: string };
  readonly body?: unknown;
}

const METHODS = { get: Get, post: Post, delete: Delete };

@Injectable()
class ManagementGuard implements CanActivate {
  constructor(@Inject(ManagementGuards) private readonly guards: ManagementGuards) {}

  canActivate(context: ExecutionContext): Promise<boolean> {
    return this.guards.admit(context);
  }
}

async function answer(
  route: Route,
  services: Services,
  { headers, url, params, body }: Request,
): Promise<Answer> {
  // A form can send neither this type nor an Origin of its choosing.
  if (route.takes && !/^application\/json\s*(;|$)/i.test(headers['content-type'] ?? ''))
    throw refusal(HttpStatus.UNSUPPORTED_MEDIA_TYPE, 'INVALID_OPTION', 'The body must be application/json.');
  try {
    return await route.run(services, { ...parseQuery(url, route.query ?? []), url, name: params.name, body });
  } catch (thrown) {
    throw httpErrorOf(thrown, new Logger('Ringside'));
  }
}

/** A class for each registration, since Nest keeps a controller's path on its class. */
export function controllerAt(path: string): Type {
  @Controller(path)
  @UseGuards(ManagementGuard)
  class RingsideManagementController {
    constructor(
      @Inject(SERVICES) readonly services: Services,
      @Inject(HttpAdapterHost) readonly host: HttpAdapterHost,
    ) {}
  }

  const { prototype } = RingsideManagementController;
  for (const route of ROUTES) {
    const {
      id,
      statuses: [success] = [HttpStatus.OK],
      contentType = 'application/json; charset=utf-8',
    } = route;
    // It sends the response itself, so that an interceptor that wraps the app's answers leaves these as documented.
    async function handle(
      this: RingsideManagementController,
      request: Request,
      response: unknown,
    ): Promise<void> {
      const { status = success, body } = await answer(route, this.services, request);
      const { httpAdapter } = this.host;
      httpAdapter.setHeader(response, 'Cache-Control', 'no-store');
      if (body !== undefined) httpAdapter.setHeader(response, 'Content-Type', contentType);
      httpAdapter.reply(response, typeof body === 'object' ? JSON.stringify(body) : body, status);
    }
    const descriptor = {
      value: Object.defineProperty(handle, 'name', { value: id }),
      writable: true,
      configurable: true,
    };
    Object.defineProperty(prototype, id, descriptor);
    Req()(prototype, id, 0);
    Res()(prototype, id, 1);
    HttpCode(success)(prototype, id, descriptor);
    METHODS[route.method](route.path)(prototype, id, descriptor);
    describeToSwagger(route, RingsideManagementController, handle);
  }
  return RingsideManagementController;
}
