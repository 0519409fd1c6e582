import { fork } from 'node:child_process';
import { once } from 'node:events';
import { Logger } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { ClientProxyFactory, Transport, type ClientProxy } from '@nestjs/microservices';
import { RingsideClient, RingsideModule } from 'nestjs-ringside';
import { redisStreams } from 'nestjs-ringside/redis';
import { lastValueFrom } from 'rxjs';
import { moduleOf } from '../app.js';
import { HOST, startRedis } from '../cluster/redis.js';
import type { Handled, Side } from '../cluster/replica.js';
import { timed } from '../measure.js';
import { timesAsHigh, type Sample, type Suite } from '../suite.js';
import { trade, trades, tradesChecksum } from '../trades.js';

interface Writer {
  readonly client: Pick<ClientProxy, 'emit'>;
  close(): Promise<unknown>;
}

interface Load {
  readonly count: number;
  /** The writer waits for Redis after so many events. */
  readonly inFlight: number;
  readonly fsync?: boolean;
}

/** Pipelining is the fastest way to write it when many events are in flight, and only delays a single one. */
async function nestWriter(port: number, { inFlight }: Load): Promise<Writer> {
  Logger.overrideLogger(['error']);
  const options = { host: HOST, port, enableAutoPipelining: inFlight > 1 };
  const client = ClientProxyFactory.create({ transport: Transport.REDIS, options });
  await client.connect();
  return { client, close: () => Promise.resolve(client.close()) };
}

async function ringsideWriter(port: number): Promise<Writer> {
  const cluster = redisStreams({ url: `redis://${HOST}:${port}` });
  const module = moduleOf({ imports: [RingsideModule.forRoot({ sources: [trades], cluster })] });
  const app = await NestFactory.createApplicationContext(module, { logger: ['error'] });
  return { client: app.get(RingsideClient), close: () => app.close() };
}

async function measure(side: Side, load: Load): Promise<Sample> {
  const { count, inFlight, fsync = false } = load;
  const redis = await startRedis(fsync);
  const replica = fork(new URL('../cluster/replica.js', import.meta.url), [side, `${redis.port}`]);
  await once(replica, 'message');
  const writer = await (side === 'nest' ? nestWriter(redis.port, load) : ringsideWriter(redis.port));
  const pass = async (items: number): Promise<Sample> => {
    replica.send(items);
    await once(replica, 'message');
    const handled = once(replica, 'message') as Promise<[Handled]>;
    const [redisBefore, ownBefore] = [await redis.usage(), process.cpuUsage()];
    const { seconds, loopP99Ms } = await timed(async () => {
      for (let n = 1; n <= items; n++) {
        const sent = writer.client.emit('trades', trade(n - 1));
        if (n % inFlight === 0) await lastValueFrom(sent, { defaultValue: undefined });
      }
      await handled;
    });
    const [{ user, system }, redisAfter] = [process.cpuUsage(ownBefore), await redis.usage()];
    const [{ sum, cpuMicroseconds }] = await handled;
    if (sum !== tradesChecksum(items))
      throw new Error(`The checksum is ${sum}, not ${tradesChecksum(items)}.`);
    return {
      value: items / seconds / 1e3,
      loopP99Ms,
      writerUs: (user + system) / items,
      redisUs: ((redisAfter.cpu - redisBefore.cpu) * 1e6) / items,
      handlerUs: cpuMicroseconds / items,
      bytesSent: (redisAfter.sent - redisBefore.sent) / items,
    };
  };
  for (let warm = 0; warm < 2; warm++) await pass(count / 4);
  const sample = await pass(count);
  await writer.close();
  replica.disconnect();
  await once(replica, 'exit');
  await redis.stop();
  return sample;
}

const BASELINE = "Nest's Redis transport";
const many = (count: number): Load => ({ count, inFlight: 256 });
const single: Load = { count: 8000, inFlight: 1 };

export default {
  work: 'ClientProxy.emit in one process to a handler in another, through Redis, with 256 events in flight',
  unit: 'k events/s',
  cases: {
    [BASELINE]: () => measure('nest', many(128_000)),
    ringside: () => measure('ringside', many(1_024_000)),
    'ringside, a group': () => measure('group', many(1_024_000)),
    'ringside, fsync always': () => measure('ringside', { ...many(256_000), fsync: true }),
    'Nest, 4,096 in flight': () => measure('nest', { count: 131_072, inFlight: 4096 }),
    'ringside, 4,096 in flight': () => measure('ringside', { count: 4_096_000, inFlight: 4096 }),
    'Nest, 1 in flight': () => measure('nest', single),
    'ringside, 1 in flight': () => measure('ringside', single),
  },
  targets: [timesAsHigh('ringside', BASELINE, 5)],
} satisfies Suite;
