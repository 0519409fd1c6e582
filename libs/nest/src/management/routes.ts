import { HttpStatus } from '@nestjs/common';
import { suggest, type ComponentKind, type Engine } from '../../../core/src/index.js';
import { healthOf, readinessOf, type Health } from '../health/problems.js';
import type { RingsideMetricsExporter } from '../metrics/exporter.js';
import { PROMETHEUS_TYPE } from '../metrics/prometheus.js';
import type { Creator, Managers } from './creator.js';
import { failureOf, refusal } from './failures.js';
import type { Query } from './query.js';
import { pageOf } from './rows.js';
import {
  APP_STATUS,
  BODY_OF,
  HEALTH,
  listOf,
  ROWS,
  STATUS_OF,
  SUBSCRIPTIONS,
  text,
  type Schema,
} from './schemas.js';

export interface Services {
  readonly engine: Engine;
  readonly managers: Managers;
  readonly creator: Creator;
  readonly exporter: RingsideMetricsExporter;
  /** The OpenAPI document, for routes that lie under `base`. */
  readonly document: (base: string) => object;
}

export interface Call extends Query {
  readonly url: string;
  /** The path's `:name`. */
  readonly name: string;
  readonly body: unknown;
}

export interface Answer {
  /** Default: the first of the route's `statuses`. */
  readonly status?: HttpStatus;
  /** Text is sent as it is. */
  readonly body?: object | string;
}

/** One entry makes both a controller's method and its part of the OpenAPI document. */
export interface Route {
  readonly id: string;
  readonly method: 'get' | 'post' | 'delete';
  readonly path: string;
  readonly summary: string;
  readonly query?: readonly (keyof Query)[];
  readonly takes?: Schema;
  readonly gives?: Schema;
  /** Those that come with what it `gives`. Default 200. */
  readonly statuses?: readonly HttpStatus[];
  /** Default JSON. */
  readonly contentType?: string;
  readonly run: (services: Services, call: Call) => Answer | Promise<Answer>;
}

function shown<Status extends { readonly name?: string; readonly error?: Error }>(status: Status): object {
  return { ...status, error: status.error && failureOf(status.error) };
}

function named<Item extends { readonly name: string }>(all: Item[], what: string, name: string): Item {
  const found = all.find((each) => each.name === name);
  if (found) return found;
  const hint = suggest(
    name,
    all.map((each) => each.name),
  );
  const code = what === 'topic' ? 'UNKNOWN_TOPIC' : 'UNKNOWN_COMPONENT';
  throw refusal(HttpStatus.NOT_FOUND, code, `There is no ${what} "${name}". ${hint}`);
}

function componentRoutes(kind: ComponentKind, Kind: string): Route[] {
  const [path, gives] = [`${kind}s`, STATUS_OF[kind]];
  const query = kind === 'reaction' ? [] : (['cascade'] as const);
  const statusOf = ({ managers }: Services, name: string): object =>
    shown(named<{ name: string }>(managers[kind].list(), kind, name));
  return [
    {
      id: `list${Kind}s`,
      method: 'get',
      path,
      summary: `List the ${kind}s`,
      gives: listOf(gives),
      run: ({ managers }) => ({ body: managers[kind].list().map(shown) }),
    },
    {
      id: `create${Kind}`,
      method: 'post',
      path,
      summary: kind === 'source' ? 'Create a source, or several with one connector' : `Create a ${kind}`,
      takes: BODY_OF[kind],
      gives: kind === 'source' ? { oneOf: [gives, listOf(gives)] } : gives,
      statuses: [HttpStatus.CREATED],
      async run(services, { body }) {
        const made = (await services.creator[kind](body)).map((name) => statusOf(services, name));
        return { body: kind === 'source' && 'sources' in (body as object) ? made : made[0] };
      },
    },
    {
      id: `get${Kind}`,
      method: 'get',
      path: `${path}/:name`,
      summary: `Get the status of a ${kind}`,
      gives,
      run: (services, { name }) => ({ body: statusOf(services, name) }),
    },
    {
      id: `start${Kind}`,
      method: 'post',
      path: `${path}/:name/start`,
      summary: `Start a ${kind}`,
      gives,
      async run(services, { name }) {
        await services.managers[kind].start(name);
        return { body: statusOf(services, name) };
      },
    },
    {
      id: `stop${Kind}`,
      method: 'post',
      path: `${path}/:name/stop`,
      summary: `Stop a ${kind}`,
      query,
      gives,
      async run(services, { name, cascade }) {
        await services.managers[kind].stop(name, { cascade });
        return { body: statusOf(services, name) };
      },
    },
    {
      id: `delete${Kind}`,
      method: 'delete',
      path: `${path}/:name`,
      summary: `Delete a ${kind}`,
      query,
      statuses: [HttpStatus.NO_CONTENT],
      async run({ managers }, { name, cascade }) {
        await managers[kind].remove(name, { cascade });
        return {};
      },
    },
  ];
}

function appStatus({ engine }: Services): Answer {
  const { state, healthy, cluster, ...lists } = engine.status();
  const parts = Object.entries(lists).map(([kind, list]) => [kind, list.map(shown)] as const);
  return {
    body: { state, healthy, ...Object.fromEntries(parts), ...(cluster && { cluster: shown(cluster) }) },
  };
}

function subscriptions({ engine }: Services, { topic: only, offset, limit }: Call): Answer {
  if (only !== undefined) named(engine.catalog.all, 'topic', only);
  const all = engine.registry
    .list()
    .filter(({ topic }) => only === undefined || topic.split(',').includes(only))
    .map((subscription) => {
      const { id, name, topic, state } = subscription;
      return { id, name, topic, state, ...subscription.metrics() };
    })
    .sort((a, b) => b.lag - a.lag);
  return { body: { total: all.length, subscriptions: all.slice(offset, offset + limit) } };
}

function verdict(body: Health): Answer {
  return { status: body.status === 'up' ? HttpStatus.OK : HttpStatus.SERVICE_UNAVAILABLE, body };
}

const PROBE = {
  method: 'get',
  gives: HEALTH,
  statuses: [HttpStatus.OK, HttpStatus.SERVICE_UNAVAILABLE],
} as const;

export const ROUTES: readonly Route[] = [
  {
    id: 'getStatus',
    method: 'get',
    path: 'status',
    summary: 'Get the status of the app and all its components',
    gives: APP_STATUS,
    run: appStatus,
  },
  ...componentRoutes('source', 'Source'),
  ...componentRoutes('view', 'View'),
  ...componentRoutes('reaction', 'Reaction'),
  {
    id: 'getRows',
    method: 'get',
    path: 'topics/:name/rows',
    summary: 'Get the current rows of a topic',
    query: ['limit', 'offset'],
    gives: ROWS,
    run: async ({ engine }, { name, offset, limit }) => ({
      body: await pageOf(named(engine.catalog.all, 'topic', name).topic, offset, limit),
    }),
  },
  {
    id: 'listSubscriptions',
    method: 'get',
    path: 'subscriptions',
    summary: 'List the subscriptions, those furthest behind first',
    query: ['topic', 'limit', 'offset'],
    gives: SUBSCRIPTIONS,
    run: subscriptions,
  },
  {
    ...PROBE,
    id: 'getHealth',
    path: 'health',
    summary: 'Check that nothing is in error or stalled',
    run: ({ engine }) => verdict(healthOf(engine.status())),
  },
  {
    ...PROBE,
    id: 'getReadiness',
    path: 'health/ready',
    summary: 'Check that it is healthy, and that nothing is starting or bootstrapping',
    run: ({ engine }) => verdict(readinessOf(engine.status())),
  },
  {
    id: 'getMetrics',
    method: 'get',
    path: 'metrics',
    summary: 'Get the metrics as Prometheus text',
    gives: text,
    contentType: PROMETHEUS_TYPE,
    run: ({ exporter }) => ({ body: exporter.prometheus() }),
  },
  {
    id: 'getOpenApi',
    method: 'get',
    path: 'openapi.json',
    summary: 'Get the OpenAPI document of these routes',
    gives: { type: 'object' },
    run: ({ document }, { url }) => ({ body: document(url.replace(/\/openapi\.json.*/i, '')) }),
  },
];
