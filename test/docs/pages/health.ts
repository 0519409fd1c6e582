import { Controller, Get } from '@nestjs/common';
import { HealthCheck, HealthCheckService, TerminusModule } from '@nestjs/terminus';
import { RingsideHealthIndicator, RingsideModule } from 'nestjs-ringside';
import { postgresSource } from 'nestjs-ringside/postgres';
import { Cluster } from '../../postgres-cluster.js';
import { create, defer, eventually, expect, listen } from '../rig.js';

const postgres = await Cluster.create();
defer(() => postgres.remove());
const db = await postgres.connect();
await db.query('CREATE TABLE orders (id int PRIMARY KEY)');
await db.end();

example('class HealthController');
const connectors = [postgresSource('orders', { connection: postgres.url() })];
const { app } = await create({
  imports: [RingsideModule.forRoot({ connectors }), TerminusModule.forRoot({ logger: false })],
  controllers: [HealthController],
  providers: [RingsideHealthIndicator],
});
const host = await listen(app);
const ready = () => fetch(`http://${host}/health/ready`);
await eventually(async () => expect((await ready()).status).toBe(200));

await postgres.stop('SIGQUIT');
const { ringside: shown } = JSON.parse(block('"problems"'));
await eventually(async () => {
  const { error } = (await (await ready()).json()) as { error: { ringside: typeof shown } };
  expect(error.ringside).toEqual(shown);
});
