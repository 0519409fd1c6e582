import type { AddressInfo, Server } from 'node:net';
import { NestFactory } from '@nestjs/core';
import { ClientProxyFactory, Transport, type ClientProxy } from '@nestjs/microservices';
import { RingsideClient, RingsideModule, RingsideServer } from 'nestjs-ringside';
import { lastValueFrom } from 'rxjs';
import { moduleOf } from '../app.js';
import { throughput } from '../measure.js';
import { timesAsHigh, type Sample, type Suite } from '../suite.js';
import { NestController, RingsideController, tally } from '../trade-controllers.js';
import { trade, trades, tradesChecksum } from '../trades.js';

/** Keeps up to 256 events in flight. */
function measure(client: Pick<ClientProxy, 'emit'>, count: number): Promise<Sample> {
  const send = async (items: number): Promise<void> => {
    for (let n = 0; n < items; n++) {
      const sent = client.emit('trades', trade(n));
      if ((n & 255) === 255) await lastValueFrom(sent, { defaultValue: undefined });
    }
  };
  return throughput({ count, tally, send, checksum: tradesChecksum });
}

async function tcp(): Promise<Sample> {
  const host = '127.0.0.1';
  const app = await NestFactory.createMicroservice(moduleOf({ controllers: [NestController] }), {
    transport: Transport.TCP,
    options: { host, port: 0 },
    logger: false,
  });
  await app.listen();
  const { port } = app.unwrap<Server>().address() as AddressInfo;
  const client = ClientProxyFactory.create({ transport: Transport.TCP, options: { host, port } });
  await client.connect();
  const sample = await measure(client, 100_000);
  client.close();
  await app.close();
  return sample;
}

async function ringside(): Promise<Sample> {
  const module = moduleOf({
    imports: [RingsideModule.forRoot({ sources: [trades] })],
    controllers: [RingsideController],
  });
  const app = await NestFactory.createMicroservice(module, {
    strategy: new RingsideServer(),
    logger: ['error'],
  });
  await app.listen();
  const sample = await measure(app.get(RingsideClient), 2_000_000);
  await app.close();
  return sample;
}

export default {
  work: 'ClientProxy.emit to @EventPattern',
  unit: 'M events/s',
  cases: { 'TCP on loopback': tcp, ringside },
  targets: [timesAsHigh('ringside', 'TCP on loopback', 10)],
} satisfies Suite;
