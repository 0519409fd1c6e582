import {
  Controller,
  Injectable,
  Module,
  UseInterceptors,
  type CallHandler,
  type ExecutionContext,
} from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { Ctx, MessagePattern, Payload } from '@nestjs/microservices';
import {
  defineSource,
  defineView,
  OnChange,
  RingsideClient,
  RingsideContext,
  RingsideModule,
  RingsideServer,
  type Insert,
  type RowOf,
} from 'nestjs-ringside';
import { firstValueFrom } from 'rxjs';
import { printed } from '../printed.js';
import { boot, create, defer, expect } from '../rig.js';

const orders = defineSource('orders', { columns: { id: 'int', total: 'int' }, key: ['id'] });
const invoices = defineSource('invoices', { columns: { id: 'int' } });
const revenue = defineView('revenue', { sql: 'SELECT sum(total) AS total FROM orders' });

{
  example('class BillingModule');
  const { sources, views } = (await boot(AppModule)).ringside.status();
  expect([...sources, ...views].map(({ name }) => name).sort()).toEqual(['invoices', 'orders', 'revenue']);
}

class Settings {
  capacity = 2;
}
@Module({ providers: [Settings], exports: [Settings] })
class SettingsModule {}

const [root] = example('forRootAsync');
{
  const { ringside, subs } = await boot({ imports: [root] });
  subs.subscribe(orders);
  expect([1, 2, 3].map((id) => ringside.source(orders).tryPush({ id, total: 1 }))).toEqual([
    true,
    true,
    false,
  ]);
}

const lines = printed(defer);
const charged: number[][] = [];
const payments = { charge: async (id: number, total: number) => void charged.push([id, total]) };
example('class Billing {');

class OrderDto {
  id!: number;
}
class Tracing {
  intercept(context: ExecutionContext, next: CallHandler) {
    lines.push(context.getType());
    return next.handle();
  }
}
@Injectable()
class Audit {
  _ = example('@UseInterceptors');
}
{
  const { ringside } = await boot({ imports: [root], providers: [Billing, Audit] });
  await ringside.source(orders).push({ id: 7, total: 20 });
  await ringside.settled();
  expect([charged, lines]).toEqual([[[7, 20]], ['rpc', 'Order 7, from orders']]);
}

@Controller()
class Echo {
  @MessagePattern('echo')
  echo(text: string) {
    return text;
  }
}
@Module({ imports: [root], controllers: [Echo] })
class AppModule {}

const echo = (client: RingsideClient) => firstValueFrom(client.send('echo', 'hello'));
{
  const { app } = await create(AppModule);
  example('connectMicroservice');
  await app.init();
  expect(await echo(app.get(RingsideClient))).toBe('hello');
}
{
  example('createMicroservice');
  defer(() => app.close());
  expect(await echo(app.get(RingsideClient))).toBe('hello');
}
