import { Controller, Injectable, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { EventPattern, Payload } from '@nestjs/microservices';
import {
  defineSource,
  OnChange,
  RINGSIDE_TRANSPORT,
  RingsideModule,
  RingsideServer,
  type Change,
  type RowOf,
} from 'nestjs-ringside';
import { redisStreams } from 'nestjs-ringside/redis';
import { startRedis } from '../../redis-server.js';
import { boot, defer, eventually, expect } from '../rig.js';

const redis = await startRedis();
defer(() => redis.stop());
const cluster = redisStreams({ url: redis.url, prefix: 'shop' });
const orders = defineSource('orders', { columns: { id: 'int' }, key: ['id'] });

const billed: number[] = [];
const invoices = {
  async createOnce(_key: string, { id }: RowOf<typeof orders>) {
    if (id < 0) throw new Error('No such customer.');
    billed.push(id);
  },
};

@Injectable()
class Invoicing {
  invoices = invoices;
  _ = example('attempts: 5');
}

const replica = (providers = [Invoicing]) =>
  boot({ imports: [RingsideModule.forRoot({ sources: [orders], cluster })], providers });
const source = (await replica([])).ringside.source(orders);
const both = [await replica(), await replica()];
await source.push([{ id: 1 }, { id: 2 }]);
await eventually(() => expect(billed).toEqual([1, 2]));
for (const { app } of both) await app.close();

// The group goes on in the consuming process, with what was written while it ran nowhere.
await source.push([{ id: 3 }, { id: -1 }]);
example('createMicroservice');
defer(() => app.close());

const [, command, ...words] = block('XRANGE').replaceAll("'", '').trim().split(' ');
await eventually(async () =>
  expect(JSON.stringify(await redis.client.call(command, ...words))).toContain('No such customer.'),
);
expect(billed).toEqual([1, 2, 3]);
