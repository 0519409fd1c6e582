import { setTimeout as sleep } from 'node:timers/promises';
import { beforeEach, describe, expect, it } from '@jest/globals';
import { Controller, Global, Injectable, Module, Sse } from '@nestjs/common';
import { LazyModuleLoader } from '@nestjs/core';
import { Test } from '@nestjs/testing';
import {
  defineSource,
  getSourceToken,
  InjectSource,
  OnChange,
  Ringside,
  RingsideModule,
  SubscriptionService,
} from 'nestjs-ringside';
import { map } from 'rxjs';
import { boot, create, finished, moduleOf, numbered, range, script, until } from './app.js';

const numbers = defineSource('numbers', { columns: { n: 'int' } });
const others = defineSource('others', { columns: { n: 'int' } });

let seen;
beforeEach(() => void (seen = []));

@Injectable()
class Recorder {
  @OnChange(numbers)
  record({ row }) {
    seen.push(row.n);
  }
}

/** How many rows a source takes before a subscriber that reads nothing fills it. */
function capacityOf({ subs, ringside }, source) {
  subs.subscribe(source);
  return range(100).findIndex((n) => !ringside.source(source).tryPush({ n }));
}

describe('registration', () => {
  it('resolves settings by topic, then module, then root', async () => {
    const [a, b, c, d] = ['a', 'b', 'c', 'd'].map((name) => defineSource(name, { columns: { n: 'int' } }));
    const feature = RingsideModule.forFeature({
      sources: [b, c, d],
      capacity: 2,
      topics: { c: { capacity: 3 } },
    });
    const made = await boot(
      { sources: [a], capacity: 1, topics: { d: { capacity: 4 } } },
      { imports: [feature] },
    );
    expect([a, b, c, d].map((source) => capacityOf(made, source))).toEqual([1, 2, 3, 4]);
  });

  it('takes options and connectors from async factories and classes, with sources beside them', async () => {
    const config = moduleOf({ providers: [{ provide: 'size', useValue: 5 }], exports: ['size'] });
    class FeatureOptions {
      createRingsideOptions = async () => ({ connectors: [script(numbers, 'count', { count: 3 })] });
    }
    @Injectable()
    class Writer {
      constructor(
        @InjectSource(numbers) readonly own,
        @InjectSource('others') readonly global,
      ) {}
    }
    const feature = moduleOf({
      imports: [RingsideModule.forFeatureAsync({ sources: [numbers], useClass: FeatureOptions })],
      providers: [Writer, Recorder],
    });
    const root = RingsideModule.forRootAsync({
      sources: [others],
      imports: [config],
      inject: ['size'],
      useFactory: async (capacity) => ({ capacity }),
    });
    const made = await boot(undefined, { imports: [feature, root] });
    await finished(made.ringside);
    expect(seen).toEqual([0, 1, 2]);
    expect([made.app.get(Writer).own.name, made.app.get(Writer).global.name]).toEqual(['numbers', 'others']);
    expect(capacityOf(made, others)).toBe(5);
  });

  it('binds the handlers of a lazily loaded module once, and then starts its connectors', async () => {
    const { app, ringside } = await boot({});
    const feature = RingsideModule.forFeature({
      sources: [numbers],
      connectors: [script(numbers, 'count', { count: 2 })],
    });
    const lazy = moduleOf({ imports: [feature, moduleOf({ providers: [Recorder] })] });
    await Promise.all(range(2).map(() => app.get(LazyModuleLoader).load(() => lazy)));
    await finished(ringside);
    expect(seen).toEqual([0, 1]);
  });

  it('lets a module pass a feature on by exporting RingsideModule', async () => {
    const shared = moduleOf({
      imports: [RingsideModule.forFeature({ sources: [numbers] })],
      exports: [RingsideModule],
    });
    const user = { provide: 'name', useFactory: ({ name }) => name, inject: [getSourceToken(numbers)] };
    const { app } = await boot({}, { imports: [shared], providers: [user] });
    expect(app.get('name')).toBe('numbers');
  });

  it.each([
    [() => [RingsideModule.forRoot({ capcity: 1 })], /unknown option "capcity". Did you mean "capacity"/],
    [() => [RingsideModule.forRoot({ capacity: -1 })], /"capacity" must be a whole number/],
    [
      () => [RingsideModule.forRoot({ shutdownTimeout: 'soon' })],
      /"shutdownTimeout" must be milliseconds or text/,
    ],
    [() => [RingsideModule.forRoot({ dispatcher: { spins: 1 } })], /dispatcher: unknown option "spins"/],
    [
      () => [RingsideModule.forRoot({ sources: [numbers], topics: { numbrs: {} } })],
      /Did you mean "numbers"/,
    ],
    [
      () => [RingsideModule.forRoot({ connectors: [script(numbers, 'quiet')] })],
      /connector "numbers": unknown topic/,
    ],
    [() => [RingsideModule], /needs RingsideModule.forRoot\(\)/],
    [() => [RingsideModule.forRootAsync({ useFactory: () => 5 })], /must be an object, not 5/],
    [() => [RingsideModule.forRoot(), RingsideModule.forRoot()], /imported more than once/],
    [() => [RingsideModule.forFeature({ sources: [numbers] })], /needs RingsideModule.forRoot\(\)/],
    [
      () => [RingsideModule.forRootAsync({ useFactory: () => ({ sources: [numbers] }) })],
      /list "sources" beside the factory/,
    ],
    [
      () => [
        RingsideModule.forRoot({ sources: [numbers] }),
        RingsideModule.forFeature({ sources: [numbers], capacity: 1 }),
      ],
      /different "capacity"/,
    ],
  ])('fails at boot on a mistake (%#)', async (imports, message) => {
    await expect((async () => boot(undefined, { imports: imports() }))()).rejects.toThrow(message);
  });

  it('works in a testing module', async () => {
    const module = await Test.createTestingModule({
      imports: [RingsideModule.forRoot({ sources: [numbers] })],
      providers: [Recorder],
    }).compile();
    await module.init();
    await module.get(getSourceToken(numbers)).push({ n: 1 });
    await module.get(Ringside).settled();
    await module.close();
    expect(seen).toEqual([1]);
  });

  it('shares nothing between two apps in one process', async () => {
    const root = RingsideModule.forRoot({ sources: [numbers] });
    const [first, second] = [
      await boot(undefined, { imports: [root], providers: [Recorder] }),
      await boot(undefined, { imports: [root] }),
    ];
    await second.ringside.source(numbers).push({ n: 2 });
    await second.app.close();
    await first.ringside.source(numbers).push({ n: 1 });
    await first.ringside.settled();
    expect(seen).toEqual([1]);
    expect((await first.subs.snapshot(numbers)).position).not.toBe(
      (await second.subs.snapshot(numbers)).position,
    );
  });
});

describe('starting', () => {
  it.each(['channel', 'broadcast'])(
    'gives handlers, once and after every module has started, more than capacity written before, in %s mode',
    async (dispatchMode) => {
      @Global()
      @Module({})
      class Seeder {
        constructor(@InjectSource(numbers) readonly source) {
          source.tryPush({ n: 0 });
        }
        async onModuleInit() {
          for (const row of numbered(20_000, 1)) await this.source.push(row);
        }
        async onApplicationBootstrap() {
          await sleep(20);
          seen.push('started');
        }
      }
      const imports = [Seeder, RingsideModule.forRoot({ sources: [numbers], capacity: 4, dispatchMode })];
      const { ringside, logs } = await boot(undefined, { imports, providers: [Recorder] });
      await ringside.settled();
      expect(seen).toEqual(['started', ...range(20_001)]);
      expect(logs).toEqual([]);
    },
  );

  it('fails, instead of hanging, when more than maxBytes is written before', async () => {
    @Injectable()
    class Seeder {
      constructor(@InjectSource(numbers) readonly source) {}
      async onModuleInit() {
        for (const row of numbered(100)) await this.source.push(row);
      }
    }
    const starting = boot(
      { sources: [numbers], maxBytes: 100, slowSubscriberTimeout: 20 },
      { providers: [Seeder, Recorder] },
    );
    await expect(starting).rejects.toThrow(/until then a source holds at most maxBytes/);
  });
});

describe('closing', () => {
  it('lets a running handler finish before providers are destroyed, and still takes their writes', async () => {
    @Injectable()
    class Slow {
      constructor(@InjectSource(numbers) readonly source) {}
      @OnChange(numbers)
      async handle({ row }) {
        await sleep(20);
        seen.push(row.n);
      }
      async onModuleDestroy() {
        seen.push('destroyed');
        await this.source.push({ n: 2 });
      }
      onApplicationShutdown() {
        return this.source.push({ n: 3 });
      }
    }
    const { app, ringside, subs, logs } = await boot({ sources: [numbers] }, { providers: [Slow] });
    subs.onChange(numbers, () => undefined, { onComplete: () => seen.push('complete') });
    await ringside.source(numbers).push(numbered(2));
    await app.close();
    expect([seen, logs]).toEqual([[0, 1, 'destroyed', 2, 3, 'complete'], []]);
    await expect(ringside.source(numbers).push({ n: 4 })).rejects.toMatchObject({ code: 'CLOSED' });
    expect(() => subs.subscribe(numbers)).toThrow(/the app has closed/);
  });

  it('reports at shutdownTimeout what was undelivered, and rejects the writes that wait', async () => {
    @Injectable()
    class Stuck {
      @OnChange(numbers)
      handle() {
        return new Promise(() => undefined);
      }
    }
    const { app, ringside, logs } = await boot(
      { sources: [numbers], capacity: 2, shutdownTimeout: '50ms' },
      { providers: [Stuck] },
    );
    await ringside.source(numbers).push(numbered(5));
    const waiting = ringside
      .source(numbers)
      .push({ n: 5 })
      .catch((error) => error.code);
    await app.close();
    expect(await waiting).toBe('CLOSED');
    expect(logs).toEqual([expect.stringMatching(/Stuck.handle.*4 changes were undelivered.*still running/)]);
  });

  it('does not wait for a producer that stops only when it is destroyed, and loses none of its writes', async () => {
    @Injectable()
    class Ticker {
      written = 0;
      constructor(@InjectSource(numbers) readonly source) {
        this.timer = setInterval(() => source.tryPush({ n: this.written++ }), 1);
      }
      @OnChange(numbers, { batch: true })
      async handle(batch) {
        await sleep(10);
        seen.push(...batch.column('n'));
      }
      onModuleDestroy() {
        clearInterval(this.timer);
      }
    }
    const { app, logs } = await boot(
      { sources: [numbers], shutdownTimeout: '1 hour' },
      { providers: [Ticker] },
    );
    await until(() => seen.length > 0);
    await Promise.all([app.close(), app.close()]);
    expect([seen, logs]).toEqual([range(app.get(Ticker).written), []]);
  });

  it('completes at once an Observable that is subscribed to after the others have ended', async () => {
    @Injectable()
    class Late {
      constructor(readonly subs: SubscriptionService) {}
      onApplicationShutdown() {
        this.subs.observe(numbers).subscribe({ complete: () => seen.push('complete'), error() {} });
        seen.push('subscribed');
      }
    }
    await (await boot({ sources: [numbers] }, { providers: [Late] })).app.close();
    expect(seen).toEqual(['complete', 'subscribed']);
  });

  it('ends an open @Sse response after its last change', async () => {
    @Controller()
    class Live {
      constructor(readonly subs: SubscriptionService) {}
      @Sse('live')
      live() {
        return this.subs.observe(numbers).pipe(map(({ row }) => ({ data: row })));
      }
    }
    const { app, ringside, registry } = await create({ sources: [numbers] }, { controllers: [Live] });
    await app.listen(0, '127.0.0.1');
    const body = fetch(`${await app.getUrl()}/live`).then((response) => response.text());
    await until(() => registry.size === 1);
    await ringside.source(numbers).push(numbered(2));
    await app.close();
    expect((await body).match(/data: .*/g)).toEqual(['data: {"n":0}', 'data: {"n":1}']);
  });
});
