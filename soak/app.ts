import { Controller, Injectable, Module, type INestApplication, type LoggerService } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { WsAdapter } from '@nestjs/platform-ws';
import { WebSocketGateway } from '@nestjs/websockets';
import { RingsideModule, workerSource } from 'nestjs-ringside';
import { RingsideGateway, RingsideSse, type Grant } from 'nestjs-ringside/gateway';
import { Handlers } from './handlers.js';
import { LASTING_VIEWS } from './queries.js';
import { accounts, clicks, devices, readings } from './topics.js';
import { PATIENCE } from './waiting.js';
import type { WorkerData } from './workers/dials.js';

/** The bounds are small, so that one round's stall overruns them and the logs are full before the warm-up ends. */
const CAPACITY = 1024;
const maxBytes = 32 * 1024;
const maxBufferedBytes = 16 * 1024;

@WebSocketGateway({ path: '/live' })
@Injectable()
class LiveGateway extends RingsideGateway {
  constructor() {
    super({ maxBufferedBytes });
  }

  authorize(): Grant {
    return {};
  }
}

@Controller()
class EventsController {
  @RingsideSse('events/:topic', undefined, { maxBufferedBytes })
  events(): Grant {
    return {};
  }
}

export async function createApp(
  workers: Readonly<Record<'devices' | 'readings', WorkerData>>,
  handlers: Handlers,
  logger: LoggerService,
): Promise<INestApplication> {
  const ringside = RingsideModule.forRoot({
    sources: [accounts, clicks, devices, readings],
    sql: [...LASTING_VIEWS].map(([name, { sql }]) => `CREATE VIEW ${name} ${sql}`),
    connectors: [devices, readings].map((source) =>
      workerSource(source, {
        module: new URL(`./workers/${source.name}.js`, import.meta.url),
        data: workers[source.name],
      }),
    ),
    workers: 2,
    capacity: CAPACITY,
    // A log keeps thousands of changes beyond its capacity, and a quiet view's would take most of a run to fill.
    topics: Object.fromEntries([clicks.name, ...LASTING_VIEWS.keys()].map((name) => [name, { maxBytes }])),
    slowSubscriberTimeout: PATIENCE,
    restart: { backoff: 10, maxBackoff: 50 },
  });

  @Module({
    imports: [ringside],
    controllers: [EventsController],
    providers: [LiveGateway, { provide: Handlers, useValue: handlers }],
  })
  class SoakModule {}

  const app = await NestFactory.create(SoakModule, { logger, abortOnError: false });
  app.useWebSocketAdapter(new WsAdapter(app));
  return app;
}
