import { Global, Injectable, Module, type ModuleMetadata } from '@nestjs/common';
import { WsAdapter } from '@nestjs/platform-ws';
import { WebSocketGateway } from '@nestjs/websockets';
import { defineSource, RingsideModule, SourceManager } from 'nestjs-ringside';
import { remoteBootstrap } from 'nestjs-ringside/connectors';
import { RingsideGateway, type GatewayAccess } from 'nestjs-ringside/gateway';
import { boot, create, expect, listen } from '../rig.js';

const orders = defineSource('orders', { columns: { id: 'int' }, key: ['id'] });
const prices = defineSource('prices', { columns: { id: 'int' }, key: ['id'] });
const existing = [{ id: 1 }, { id: 2 }];

async function expectLoaded(source: typeof orders | typeof prices, imports: ModuleMetadata['imports']) {
  const { app, subs } = await boot({ imports });
  await app.get(SourceManager).ready(source);
  expect((await subs.snapshot(source)).rows).toEqual(existing);
}

const expectProvided = (source: typeof orders | typeof prices, provider: BootstrapProvider) =>
  expectLoaded(source, [RingsideModule.forRoot({ sources: [source], bootstrap: [provider] })]);

class Order {
  id = 0;
}

@Injectable()
class DataSource {
  getRepository(entity: typeof Order) {
    return { find: async () => existing.map((row) => Object.assign(new entity(), row)) };
  }
}

@Global()
@Module({ providers: [DataSource], exports: [DataSource] })
class Database {}

const [root] = example('getRepository');
await expectLoaded(orders, [Database, root]);

const api = {
  orders: async ({ page }: { page: number; signal: AbortSignal }) => existing.slice(page - 1, page),
};
const [paged] = example('api.orders');
await expectProvided(orders, paged);

@WebSocketGateway({ path: '/live' })
class Live extends RingsideGateway {
  authorize = ({ credentials }: GatewayAccess) => credentials === 'token' && {};
}
const other = await create({ imports: [RingsideModule.forRoot({ sources: [orders] })], providers: [Live] });
const host = await listen(other.app.useWebSocketAdapter(new WsAdapter(other.app)));
await other.ringside.source(orders).push(existing);
const tokens = { get: async () => 'token' };
const [remote] = example('remoteBootstrap(', { "'wss://orders.internal/live'": `ws://${host}/live` });
await expectProvided(orders, remote);

const cache = {
  async *scan(name: string, options: { signal: AbortSignal }) {
    for (const row of existing) yield [row];
  },
};
example('fromCache');
await expectProvided(prices, fromCache);
