// Compiled with `declaration`, as in an app from `nest new`, and never run. An export whose type is inferred fails to
// compile unless the package exports every type that its declaration has to name.
import {
  defineSource,
  defineView,
  json,
  OnChange,
  workerSource,
  type ChangeBatch,
  type ConnectorContext,
  type RingsideClient,
  type RingsideContext,
  type RingsideError,
  type RingsideHealthIndicator,
  type Ringside,
  type SourceManager,
  type SubscriptionService,
} from 'nestjs-ringside';
import { connect } from 'nestjs-ringside/client';
import { applicationBootstrap, logReaction, mockSource, webhookReaction } from 'nestjs-ringside/connectors';
import { RingsideSse, type RemoteSubscriptions } from 'nestjs-ringside/gateway';
import { grpcReaction } from 'nestjs-ringside/grpc';
import { postgresSource } from 'nestjs-ringside/postgres';
import { redisStreams } from 'nestjs-ringside/redis';
import type { RingsideTesting } from 'nestjs-ringside/testing';
import { clicks, orders } from './orders.js';

declare const ringside: Ringside;
declare const subs: SubscriptionService;
declare const sources: SourceManager;
declare const health: RingsideHealthIndicator;
declare const proxy: RingsideClient;
declare const remote: RemoteSubscriptions;
declare const testing: RingsideTesting;
declare const batch: ChangeBatch<{ n: number }>;
declare const context: RingsideContext;
declare const connector: ConnectorContext;
declare const error: RingsideError;

export const tagged = defineSource('tagged', { columns: { tags: json<string[]>() } });
export const untyped = defineView('untyped', { sql: 'SELECT 1' });
export const OnOrder = OnChange(orders);
export const OnEither = OnChange([orders, clicks], { batch: true });
export const Sse = RingsideSse('orders', orders);

export const cluster = redisStreams({ url: '' });
export const worker = workerSource(orders, { module: '' });
export const postgres = postgresSource(orders, { connection: '' });
export const mock = mockSource(orders);
export const seed = applicationBootstrap(orders, () => []);
export const log = logReaction(orders);
export const webhook = webhookReaction(orders, { url: '' });
export const grpc = grpcReaction(orders, { target: '' });

export const status = { ...ringside.status() };
export const streams = status.cluster?.streams;
export const metrics = { ...ringside.metrics() };
export const healthy = health.isHealthy();
export const problems = healthy.ringside.problems;
export const source = ringside.source(orders);
export const sink = ringside.sink('out');
export const events = sources.events;
export const channel = subs.subscribe(orders);
export const named = subs.subscribe('orders');
export const merged = subs.observe([orders, clicks]);
export const batches = subs.observe(orders, { batch: true });
export const snapshot = subs.snapshot(orders);
export const namedSnapshot = subs.snapshot('orders');
export const counts = channel.metrics();
export const sent = proxy.send(orders);
export const iterator = remote.subscribe(orders, {});
export const column = batch.column('n');
export const metadata = context.getMetadata();
export const definitions = connector.definitions;
export const failure = { code: error.code, details: error.details };
export const collected = testing.collect(orders);

export const client = connect('/live');
export const live = client.live(orders);
export const namedLive = client.live('orders');
export const stream = client.stream(orders, () => {});
export const shown = [{ ...live.getSnapshot() }, { ...client.getSnapshot() }] as const;
