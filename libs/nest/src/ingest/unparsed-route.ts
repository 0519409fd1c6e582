import type { IncomingHttpHeaders, IncomingMessage } from 'node:http';
import type { HttpServer } from '@nestjs/common';

// Both platforms parse a body before any guard runs, to a limit of their own, and round large numbers. Neither has a
// switch for one route. So on our route alone, the headers that announce a body are hidden until the parsers are past.

/** What `@RouteConfig` of @nestjs/platform-fastify sets. Nest copies it to the handler on either platform. */
export const ROUTE_CONFIG = '__fastify_route_config__';

export interface RouteMark {
  readonly ringsideIngest?: symbol;
}

interface ExpressRequest extends IncomingMessage {
  readonly path: string;
}

type ExpressHandler = (request: ExpressRequest, response: unknown, next: () => void) => unknown;

interface ExpressLayer {
  handle: ExpressHandler;
  match(path: string): boolean;
  readonly route?: { readonly stack: ExpressLayer[]; readonly methods: Record<string, boolean> };
}

interface Express {
  readonly router: { readonly stack: ExpressLayer[] };
  use(handler: ExpressHandler): void;
}

interface FastifyRequest {
  readonly raw: IncomingMessage;
  readonly routeOptions: { readonly config?: RouteMark };
}

interface Fastify {
  addHook(name: string, hook: (request: FastifyRequest, reply: unknown, ...rest: never[]) => void): void;
}

class HiddenHeaders {
  private readonly hidden = new WeakMap<IncomingMessage, IncomingHttpHeaders>();

  constructor(private readonly names: readonly string[]) {}

  hide(request: IncomingMessage): void {
    const { headers } = request;
    const present = this.names.filter((name) => name in headers);
    this.hidden.set(request, Object.fromEntries(present.map((name) => [name, headers[name]])));
    for (const name of present) delete headers[name];
  }

  restore(request: IncomingMessage): void {
    Object.assign(request.headers, this.hidden.get(request));
  }
}

function matches(layer: ExpressLayer, path: string): boolean {
  try {
    return layer.match(path);
  } catch {
    // A malformed escape, which the router is going to refuse.
    return false;
  }
}

function onExpress(app: Express, mark: symbol): void {
  const headers = new HiddenHeaders(['content-type']);
  const { stack } = app.router;
  const isMarked = ({ handle }: ExpressLayer): boolean =>
    (Reflect.getMetadata(ROUTE_CONFIG, handle) as RouteMark | undefined)?.ringsideIngest === mark;
  // The router knows the whole path, with any global prefix and version.
  const ours = stack.filter(({ route }) => route?.stack.some(isMarked));
  for (const layer of ours.flatMap(({ route }) => route?.stack ?? [])) {
    const { handle } = layer;
    layer.handle = (request, response, next) => {
      headers.restore(request);
      return handle(request, response, next);
    };
  }
  const isOurs = (path: string): boolean => {
    if (!ours.some((layer) => matches(layer, path))) return false;
    // A route of the app's own may come first, and must keep its parser.
    const first = stack.find(
      (layer) => (ours.includes(layer) || isPostHandler(layer)) && matches(layer, path),
    );
    return ours.includes(first as ExpressLayer);
  };
  app.use((request, _, next) => {
    if (request.method === 'POST' && isOurs(request.path)) headers.hide(request);
    next();
  });
  stack.unshift(stack.pop() as ExpressLayer);
}

/** Nest binds middleware as routes too, whose handlers carry no metadata. */
function isPostHandler({ route }: ExpressLayer): boolean {
  return !!route?.methods.post && route.stack.some(({ handle }) => Reflect.hasMetadata('path', handle));
}

function onFastify(app: Fastify, mark: symbol): void {
  const headers = new HiddenHeaders(['content-type', 'content-length', 'transfer-encoding']);
  app.addHook(
    'preParsing',
    ({ raw, routeOptions }, _, payload: unknown, done: (...all: unknown[]) => void) => {
      if (routeOptions.config?.ringsideIngest === mark) headers.hide(raw);
      done(null, payload);
    },
  );
  app.addHook('preValidation', ({ raw }, _, done: () => void) => {
    headers.restore(raw);
    done();
  });
}

/** Keeps the app's body parsers off the routes that carry `mark`. Those must have been registered. */
export function leaveUnparsed(adapter: HttpServer, mark: symbol): void {
  if (adapter.getType() === 'express') onExpress(adapter.getInstance() as Express, mark);
  else if (adapter.getType() === 'fastify') onFastify(adapter.getInstance() as Fastify, mark);
}
