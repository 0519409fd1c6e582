import { beforeEach, describe, expect, it } from '@jest/globals';
import { Controller, Injectable } from '@nestjs/common';
import { APP_GUARD, NestFactory } from '@nestjs/core';
import {
  ClientProxyFactory,
  Ctx,
  EventPattern,
  MessagePattern,
  NestMicroservice,
  Payload,
  RpcException,
  Transport,
} from '@nestjs/microservices';
import {
  defineSource,
  InjectSource,
  OnChange,
  RINGSIDE_TRANSPORT,
  RingsideClient,
  RingsideServer,
} from 'nestjs-ringside';
import { firstValueFrom, lastValueFrom, of, take, toArray } from 'rxjs';
import { boot, create, moduleOf, ns, numbered, until } from './app.js';

const numbers = defineSource('numbers', { columns: { n: 'int' } });
const options = { sources: [numbers] };
const { registerListeners } = NestMicroservice.prototype;

let seen;
beforeEach(() => void (seen = []));

@Controller()
class Handlers {
  @OnChange(numbers)
  changed({ row }) {
    seen.push(`change ${row.n}`);
  }
  @EventPattern('numbers', RINGSIDE_TRANSPORT)
  event(@Payload() { row }, @Ctx() context) {
    seen.push(`event ${row.n} of ${context.getPattern()}`);
  }
  @MessagePattern({ cmd: 'twice' })
  twice(@Payload() n) {
    if (n < 0) throw new RpcException('negative');
    return of(n, n);
  }
}

@Injectable()
class Early {
  constructor(@InjectSource(numbers) readonly source) {}
  onModuleInit() {
    return this.source.push({ n: 0 });
  }
}

async function hybrid(metadata, hybridOptions?, configure = (microservice) => void microservice) {
  const made = await create(options, metadata);
  configure(made.app.connectMicroservice({ strategy: made.app.get(RingsideServer) }, hybridOptions));
  await made.app.startAllMicroservices();
  await made.app.init();
  return made;
}

async function standalone(metadata, extra) {
  const made = await create(options, metadata, 'createMicroservice', extra);
  await made.app.listen();
  return made;
}

const BOOTS = {
  hybrid,
  'hybrid, deferred': (metadata) => hybrid(metadata, { deferInitialization: true }),
  async 'hybrid, started after init'(metadata) {
    const made = await create(options, metadata);
    made.app.connectMicroservice({ strategy: new RingsideServer() }, { deferInitialization: true });
    await made.app.init();
    await made.app.startAllMicroservices();
    return made;
  },
  standalone: (metadata) => standalone(metadata, { strategy: new RingsideServer() }),
  'standalone, by factory': (metadata) =>
    standalone(metadata, { useFactory: (strategy) => ({ strategy }), inject: [RingsideServer] }),
};

describe.each(Object.keys(BOOTS))('a %s app', (name) => {
  it('delivers each change exactly once to each handler, from module init to close', async () => {
    const { app, logs } = await BOOTS[name]({ controllers: [Handlers], providers: [Early] });
    await lastValueFrom(app.get(RingsideClient).emit(numbers, { n: 1 }));
    await app.close();
    expect(seen.sort()).toEqual(['change 0', 'change 1', 'event 0 of numbers', 'event 1 of numbers']);
    expect(logs).toEqual([]);
    expect(NestMicroservice.prototype.registerListeners).toBe(registerListeners);
  });

  it('answers a request', async () => {
    const client = (await BOOTS[name]({ controllers: [Handlers] })).app.get(RingsideClient);
    expect(await lastValueFrom(client.send({ cmd: 'twice' }, 4).pipe(toArray()))).toEqual([4, 4]);
    await expect(lastValueFrom(client.send({ cmd: 'twice' }, -1))).rejects.toMatchObject({
      message: 'negative',
    });
    await expect(lastValueFrom(client.send({ cmd: 'twize' }, 1))).rejects.toMatchObject({
      code: 'UNKNOWN_PATTERN',
    });
  });
});

it('binds @EventPattern, and @OnChange no second time, when connected to an app that has started', async () => {
  const { app, ringside } = await boot(options, { controllers: [Handlers] });
  app.connectMicroservice({ strategy: app.get(RingsideServer) });
  await app.startAllMicroservices();
  await ringside.source(numbers).push({ n: 1 });
  await ringside.settled();
  expect(seen).toEqual(['change 1', 'event 1 of numbers']);
});

describe('app-wide enhancers apply on opt-in', () => {
  const deny = { canActivate: () => false };
  const withGuard = { controllers: [Handlers], providers: [{ provide: APP_GUARD, useValue: deny }] };

  it.each([
    ['inheritAppConfig', () => hybrid(withGuard, { inheritAppConfig: true })],
    ['a standalone app', () => BOOTS.standalone(withGuard)],
    [
      'the microservice’s own',
      () =>
        hybrid({ controllers: [Handlers] }, { deferInitialization: true }, (own) =>
          own.useGlobalGuards(deny),
        ),
    ],
  ])('by %s', async (_, start) => {
    const { ringside, logs } = await start();
    await ringside.source(numbers).push({ n: 1 });
    await ringside.settled();
    expect(seen).toEqual([]);
    expect(logs.map((line) => line.includes('Forbidden'))).toEqual([true, true]);
  });
});

it('calls the processing hooks around each handler', async () => {
  const { app, ringside } = await hybrid({ controllers: [Handlers] });
  app
    .get(RingsideServer)
    .setOnProcessingStartHook(
      (_, context, done) => seen.push(`start ${context.getSubscription().name}`) && done(),
    );
  app.get(RingsideServer).setOnProcessingEndHook(() => seen.push('end'));
  await ringside.source(numbers).push({ n: 1 });
  await ringside.settled();
  expect(seen).toEqual([
    'start Handlers.changed',
    'change 1',
    'start Handlers.event',
    'event 1 of numbers',
    'end',
    'end',
  ]);
});

it('keeps our handlers out of reach of a TCP microservice in the same app', async () => {
  @Controller()
  class OverTcp {
    @EventPattern('ping')
    ping() {
      seen.push('ping');
    }
  }
  const { app } = await create(options, { controllers: [Handlers, OverTcp] });
  app.connectMicroservice({ strategy: app.get(RingsideServer) });
  const tcp = app.connectMicroservice({ transport: Transport.TCP, options: { host: '127.0.0.1', port: 0 } });
  await app.startAllMicroservices();
  await app.init();
  const client = ClientProxyFactory.create({
    transport: Transport.TCP,
    options: { host: '127.0.0.1', port: tcp.unwrap().address().port },
  });
  await lastValueFrom(client.emit('numbers', { row: { n: 666 } }));
  await lastValueFrom(client.emit('ping', 1));
  await until(() => seen.length > 0);
  client.close();
  expect(seen).toEqual(['ping']);
});

it.each([
  [MessagePattern('numbers'), /Bad.handle: the message pattern "numbers" is also a topic/],
  [EventPattern('numbrs'), /Bad.handle: unknown topic "numbrs". Did you mean "numbers"/],
])('fails at boot on a bad pattern (%#)', async (Pattern, message) => {
  @Controller()
  class Bad {
    @Pattern
    handle() {}
  }
  await expect(hybrid({ controllers: [Bad] })).rejects.toThrow(message);
});

describe('RingsideClient', () => {
  it('sends to a topic for its changes, with no transport connected', async () => {
    const client = (await boot(options)).app.get(RingsideClient);
    client.emit('numbers', { n: 0 });
    const changes = lastValueFrom(client.send('numbers', { from: 'snapshot' }).pipe(take(3), toArray()));
    client.emit(numbers, numbered(2, 1));
    expect(ns(await changes)).toEqual([0, 1, 2]);
    await expect(firstValueFrom(client.send('other', 1))).rejects.toMatchObject({ code: 'NOT_CONNECTED' });
  });

  it('gives a failed emit to its subscriber, or logs it if there is none', async () => {
    const { app, logs } = await boot(options);
    await expect(lastValueFrom(app.get(RingsideClient).emit(numbers, { n: 'x' }))).rejects.toMatchObject({
      code: 'INVALID_ROW',
    });
    app.get(RingsideClient).emit('numbrs', { n: 1 });
    await until(() => logs.length > 0);
    expect(logs).toEqual([expect.stringMatching(/emit\(\) failed.*Did you mean "numbers"/)]);
  });
});

it('takes a definition as a pattern, extras as options, and a request without data', async () => {
  @Controller()
  class ByDefinition {
    @OnChange(numbers)
    @EventPattern(numbers)
    both({ sequence }) {
      seen.push(sequence);
    }
    @EventPattern(numbers, RINGSIDE_TRANSPORT, { batch: true })
    batched(batch) {
      seen.push(batch.rows());
    }
    @MessagePattern('ping')
    ping() {
      return 'pong';
    }
  }
  const { app, ringside } = await hybrid({ controllers: [ByDefinition] });
  await ringside.source(numbers).push(numbered(2));
  await ringside.settled();
  // Two subscriptions take their turns in no set order.
  expect([seen.filter(Number.isInteger), seen.filter(Array.isArray)]).toEqual([[1, 2], [numbered(2)]]);
  expect(await lastValueFrom(app.get(RingsideClient).send('ping'))).toBe('pong');
});

it.each([
  [false, /Handlers.event will get nothing until you call app.connectMicroservice/],
  [true, /Handlers.changed, Handlers.event will get nothing until you call app.startAllMicroservices/],
])('warns of handlers whose transport never starts (connected: %s)', async (connected, message) => {
  const { app, logs } = await create({ ...options, slowSubscriberTimeout: 5 }, { controllers: [Handlers] });
  if (connected) app.connectMicroservice({ strategy: new RingsideServer() }, { deferInitialization: true });
  await app.init();
  await until(() => logs.length > 0);
  expect(logs).toEqual([expect.stringMatching(message)]);
});

it('refuses to listen in an app without the module', async () => {
  const app = await NestFactory.createMicroservice(moduleOf({}), {
    strategy: new RingsideServer(),
    logger: false,
  });
  await expect(app.listen()).rejects.toThrow(/needs RingsideModule.forRoot/);
  await app.close();
});
