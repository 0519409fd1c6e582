import { Controller, Get, Injectable, Module } from '@nestjs/common';
import { HealthCheck, HealthCheckService, TerminusModule } from '@nestjs/terminus';
import { MeterProvider, MetricReader } from '@opentelemetry/sdk-metrics';
import {
  defineSource,
  RingsideHealthIndicator,
  RingsideManagementModule,
  RingsideMetricsExporter,
  RingsideModule,
  SourceManager,
} from 'nestjs-ringside';
import { mockSource, webhookReaction } from 'nestjs-ringside/connectors';
import { postgresSource } from 'nestjs-ringside/postgres';
import { Cluster } from '../../postgres-cluster.js';
import { create, defer, eventually, expect, listen, receiver } from '../rig.js';

const postgres = await Cluster.create();
defer(() => postgres.remove());
const db = await postgres.connect();
await db.query('CREATE TABLE orders (id int PRIMARY KEY); CREATE TABLE customers (id int PRIMARY KEY)');
await db.query('INSERT INTO customers VALUES (5)');
await db.end();

@Injectable()
class AdminGuard {
  canActivate = () => true;
}
example('RingsideManagementModule.register');
example('class HealthController');
const { app, ringside, subs } = await create({
  imports: [AppModule, TerminusModule.forRoot({ logger: false })],
  controllers: [HealthController],
  providers: [RingsideHealthIndicator, RingsideMetricsExporter],
});
const host = await listen(app);
const ready = () => fetch(`http://${host}/health/ready`);
expect((await ready()).status).toBe(200);

const hook = await receiver();
const requests = block('// POST views', {
  'postgres://app@db/shop': postgres.url(),
  'https://example.com/hook': hook.url,
});
for (const request of requests.split('\n\n')) {
  const [, kind, body] = /^\/\/ POST (\w+).*?\n(.*)/s.exec(request)!;
  const headers = { 'content-type': 'application/json' };
  const response = await fetch(`http://${host}/ringside/${kind}`, { method: 'POST', headers, body });
  expect([response.status, await response.text()]).toEqual([201, expect.any(String)]);
}
await ringside.source('ticks').push({ id: -1, price: 101 });
await eventually(() => expect(hook.requests.map(({ body }) => body).join()).toContain('"price":101'));
await app.get(SourceManager).ready('customers');
expect((await subs.snapshot('customers')).rows).toEqual([{ id: 5 }]);

class Reader extends MetricReader {
  async onForceFlush() {}
  async onShutdown() {}
}
const reader = new Reader();
const metrics = new MeterProvider({ readers: [reader] });
const exporter = app.get(RingsideMetricsExporter);
const [, text] = example('exporter.register');
expect(text).toContain('ringside_topic_changes_total{topic="ticks"}');
const [scope] = (await reader.collect()).resourceMetrics.scopeMetrics;
expect(scope.metrics.map(({ descriptor }) => descriptor.name)).toContain('ringside.topic.changes');

await postgres.stop('SIGQUIT');
const { ringside: shown } = JSON.parse(block('"problems"'));
await eventually(async () => {
  const { error } = (await (await ready()).json()) as { error: { ringside: typeof shown } };
  expect(error.ringside).toEqual({ ...shown, problems: expect.arrayContaining(shown.problems) });
});
