import { resolve } from 'node:path';
import {
  Controller,
  Inject,
  Injectable,
  Module,
  Scope,
  UseGuards,
  type INestApplicationContext,
} from '@nestjs/common';
import { APP_GUARD, NestFactory, REQUEST } from '@nestjs/core';
import { EventPattern, Payload, type RequestContext } from '@nestjs/microservices';
import { RecordBatch } from 'apache-arrow';
import {
  defineView,
  OnChange,
  Ringside,
  RingsideModule,
  RingsideServer,
  workerSource,
  type Change,
  type ChangeBatch,
  type RowOf,
} from 'nestjs-ringside';
import { RingsideTesting, RingsideTestingModule } from 'nestjs-ringside/testing';
import { orders } from './orders.js';

type Order = RowOf<typeof orders>;
let seen: string[] = [];

@Injectable()
class Deny {
  canActivate(): boolean {
    return false;
  }
}

@Injectable()
class AppWide {
  canActivate(): boolean {
    return seen.push('app-wide guard') > 0;
  }
}

@Controller()
class OrdersController {
  @OnChange(orders, { where: 'total < $1', params: [1] })
  onOrder({ row }: Change<Order>): void {
    seen.push(`${row.total} ${row.note}`);
  }

  @EventPattern('orders')
  onEvent(@Payload() { sequence }: Change<Order>): void {
    seen.push(`event ${sequence}`);
  }
}

@Controller()
@UseGuards(Deny)
class Guarded {
  @OnChange(orders, { onError: (error) => seen.push(error.message) })
  never(): void {
    seen.push('passed a guard that denies');
  }
}

@Injectable({ scope: Scope.REQUEST })
class Scoped {
  constructor(@Inject(REQUEST) private readonly request: RequestContext) {}

  @OnChange(orders, { batch: true })
  onBatch(batch: ChangeBatch<Order>): void {
    seen.push(
      `scoped ${this.request.data === batch}, the app's Arrow ${batch.toArrow() instanceof RecordBatch}`,
    );
  }
}

const totals = defineView('totals', { sql: 'SELECT sum(total) FROM orders', columns: { sum: 'numeric?' } });

@Injectable()
class Totals {
  @OnChange(totals)
  onTotal({ row }: Change<RowOf<typeof totals>>): void {
    seen.push(`sum ${row.sum}`);
  }
}

@Module({
  imports: [
    RingsideModule.forRoot({
      sources: [orders],
      views: [totals],
      connectors: [workerSource(orders, { module: resolve(process.argv[2]), data: { count: 1 } })],
    }),
  ],
  controllers: [OrdersController, Guarded],
  providers: [
    Scoped,
    Totals,
    { provide: 'guarded', useClass: Guarded },
    { provide: APP_GUARD, useClass: AppWide },
  ],
})
class AppModule {}

const options = { logger: ['error' as const, 'warn' as const], abortOnError: false };

async function hybrid(hybridOptions: object): Promise<INestApplicationContext> {
  const app = await NestFactory.create(AppModule, options);
  app.connectMicroservice({ strategy: app.get(RingsideServer) }, hybridOptions);
  await app.startAllMicroservices();
  return app.init();
}

const boots: Record<string, () => Promise<INestApplicationContext>> = {
  context: () => NestFactory.createApplicationContext(AppModule, options),
  hybrid: () => hybrid({}),
  deferred: () => hybrid({ deferInitialization: true }),
  inheriting: () => hybrid({ inheritAppConfig: true }),
  async standalone() {
    const app = await NestFactory.createMicroservice(AppModule, {
      ...options,
      strategy: new RingsideServer(),
    });
    await app.listen();
    return app;
  },
};

@Module({ imports: [AppModule, RingsideTestingModule] })
class TestedModule {}

/** The worker is not run, and the guard's denial fails `settled()`. */
async function tested(): Promise<string[]> {
  const app = await NestFactory.createApplicationContext(TestedModule, options);
  const testing = app.get(RingsideTesting);
  const changes = testing.collect(orders);
  await testing.source(orders).push({ id: 1, total: 7, at: 0 });
  const failure = await testing.settled().then(String, (error: Error) => error.message);
  await app.close();
  return [...changes.map(({ row }) => row.total), failure];
}

async function main(): Promise<void> {
  const results: Record<string, string[]> = {};
  for (const [name, boot] of Object.entries(boots)) {
    const app = await boot();
    while (['starting', 'running'].includes(app.get(Ringside).status().sources[0].state)) {
      await new Promise((done) => setTimeout(done, 5));
    }
    await app.close();
    results[name] = seen.sort();
    seen = [];
  }
  console.log(JSON.stringify({ ...results, tested: await tested() }));
}

void main();
