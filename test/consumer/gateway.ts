import { get } from 'node:http';
import type { AddressInfo } from 'node:net';
import {
  Controller,
  Injectable,
  Module,
  Sse,
  UseGuards,
  type ExecutionContext,
  type WebSocketAdapter,
} from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { ExpressAdapter } from '@nestjs/platform-express';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import { IoAdapter } from '@nestjs/platform-socket.io';
import { WsAdapter } from '@nestjs/platform-ws';
import { WebSocketGateway } from '@nestjs/websockets';
import {
  Ringside,
  RingsideIngestModule,
  RingsideManagementModule,
  RingsideModule,
  SubscriptionService,
  type RowOf,
} from 'nestjs-ringside';
import { connect, type Live } from 'nestjs-ringside/client';
import { RingsideGateway, RingsideSse, type GatewayAccess, type Grant } from 'nestjs-ringside/gateway';
import { io } from 'socket.io-client';
import { orders } from './orders.js';

const guard = {
  canActivate: (context: ExecutionContext) =>
    context.switchToWs().getData<{ topic: string }>().topic === 'orders',
};

@WebSocketGateway({ path: '/live' })
@UseGuards(guard)
class Gateway extends RingsideGateway<number> {
  authorize({ credentials = 0 }: GatewayAccess<number>): Grant | false {
    return { where: { id: credentials }, columns: ['total'] };
  }
}

@Controller()
class Routes {
  constructor(private readonly subs: SubscriptionService) {}

  @RingsideSse('granted', orders)
  granted(): Grant {
    return { where: { id: 2 } };
  }

  @RingsideSse('typed', orders)
  async typed() {
    return Math.random() > 1 && { where: (row: RowOf<typeof orders>) => row.id > 1, columns: ['id'] };
  }

  // @ts-expect-error it must give a grant
  @RingsideSse('wrong', orders)
  wrong(): boolean {
    return true;
  }

  @Sse('plain')
  plain() {
    return this.subs.observe(orders, { from: 'snapshot' });
  }
}

@Injectable()
class KeyGuard {
  constructor(private readonly ringside: Ringside) {}

  canActivate(context: ExecutionContext): boolean {
    const { headers } = context.switchToHttp().getRequest<{ headers: { key?: string } }>();
    return headers.key === this.ringside.status().state;
  }
}

@Module({
  imports: [
    RingsideModule.forRoot({ sources: [orders] }),
    RingsideIngestModule.register({ sources: [orders], guards: [KeyGuard] }),
    RingsideManagementModule.register({ guards: [KeyGuard] }),
  ],
  controllers: [Routes],
  providers: [Gateway],
})
class AppModule {}

function outcome(live: Live<object>): Promise<unknown> {
  return new Promise((resolve) => live.subscribe(() => resolve(live.error?.code ?? live.rows)));
}

/** The stream stays open, and must not keep the app from closing. */
function firstTotal(url: string): Promise<string> {
  return new Promise((resolve) =>
    get(url, { agent: false }, (response) => {
      let text = '';
      response.on('data', (part: Buffer) => {
        const total = /"total":"([\d.]+)"/.exec((text += part.toString()));
        if (total) resolve(total[1]);
      });
    }),
  );
}

async function ingestAndCount(url: string): Promise<unknown[]> {
  const body = JSON.stringify({ id: 3, total: 3, at: 0 });
  const post = (key: string) =>
    fetch(`${url}/ingest/orders`, {
      method: 'POST',
      body,
      headers: { key, 'content-type': 'application/json' },
    });
  const rows = (key: string) => fetch(`${url}/ringside/topics/orders/rows`, { headers: { key } });
  return [
    (await post('wrong')).status,
    await (await post('running')).json(),
    (await rows('wrong')).status,
    ((await (await rows('running')).json()) as { total: number }).total,
  ];
}

async function run(isWs: boolean): Promise<unknown[]> {
  const server = isWs ? new ExpressAdapter() : new FastifyAdapter();
  const app = await NestFactory.create(AppModule, server, { logger: ['error', 'warn'] });
  const adapter: WebSocketAdapter = isWs ? new WsAdapter(app) : new IoAdapter(app);
  await app.useWebSocketAdapter(adapter).listen(0, '127.0.0.1');
  await app
    .get(Ringside)
    .source(orders)
    .push([1, 2].map((id) => ({ id, total: id, at: 0 })));
  const url = `http://127.0.0.1:${(app.getHttpServer().address() as AddressInfo).port}`;
  const socket = isWs ? undefined : io(url, { path: '/live' });
  const client = connect(socket ?? `${url}/live`, { credentials: 1 });
  const results = await Promise.all([
    outcome(client.live(orders)),
    outcome(client.live('other')),
    firstTotal(`${url}/granted`),
    firstTotal(`${url}/plain`),
  ]);
  const managed = await ingestAndCount(url);
  await app.close();
  client.close();
  socket?.close();
  return [...results, managed];
}

void run(true).then(async (first) => console.log(JSON.stringify([first, await run(false)])));
