import { setTimeout as sleep } from 'node:timers/promises';
import { beforeEach, describe, expect, it } from '@jest/globals';
import {
  Catch,
  Controller,
  createParamDecorator,
  Inject,
  Injectable,
  Scope,
  UseFilters,
  UseGuards,
  UseInterceptors,
  UsePipes,
} from '@nestjs/common';
import { APP_GUARD, REQUEST } from '@nestjs/core';
import { Ctx, Payload } from '@nestjs/microservices';
import { WsAdapter } from '@nestjs/platform-ws';
import { WebSocketGateway } from '@nestjs/websockets';
import { defineSource, InjectSource, OnChange, RingsideServer } from 'nestjs-ringside';
import { EMPTY, map, tap, timer } from 'rxjs';
import { boot, create, numbered, range } from './app.js';

const numbers = defineSource('numbers', { columns: { n: 'int' } });
const others = defineSource('others', { columns: { n: 'int' } });

let seen;
beforeEach(() => void (seen = []));

describe.each(['without a transport', 'with the transport'])('@OnChange %s', (mode) => {
  async function start(metadata, options = {}) {
    const made = await create({ sources: [numbers, others], ...options }, metadata);
    made.app.useWebSocketAdapter(new WsAdapter(made.app));
    if (mode === 'with the transport')
      made.app.connectMicroservice({ strategy: made.app.get(RingsideServer) });
    await made.app.startAllMicroservices();
    await made.app.init();
    return made;
  }

  async function deliver(metadata, count = 1) {
    const made = await start(metadata);
    await made.ringside.source(numbers).push(numbered(count));
    await made.ringside.settled();
    return made;
  }

  it('runs once on a controller, a provider and a gateway, whatever aliases them', async () => {
    class Base {
      @OnChange(numbers)
      handle({ row }) {
        seen.push(`${this.constructor.name} ${row.n}`);
      }
    }
    @Controller()
    class AController extends Base {}
    @Injectable()
    class AService extends Base {}
    @WebSocketGateway()
    class AGateway extends Base {}
    const aliases = [
      { provide: 'alias', useExisting: AService },
      { provide: 'passed on', useFactory: (same) => same, inject: [AService] },
    ];
    const { registry } = await deliver({
      controllers: [AController],
      providers: [...aliases, AService, AGateway],
    });
    expect(seen.sort()).toEqual(['AController 0', 'AGateway 0', 'AService 0']);
    expect(
      registry
        .list()
        .map(({ name }) => name)
        .sort(),
    ).toEqual(['AController.handle', 'AGateway.handle', 'AService.handle']);
  });

  it('stacks, each use with its own options', async () => {
    @Controller()
    class Stacked {
      @OnChange(numbers)
      @OnChange('others', { batch: true })
      handle(item) {
        seen.push(item.topic ?? item.length);
      }
    }
    const { ringside } = await deliver({ controllers: [Stacked] });
    await ringside.source(others).push(numbered(3));
    await ringside.settled();
    expect(seen).toEqual(['numbers', 3]);
  });

  it('calls a method with no enhancers directly, with its @Payload and @Ctx', async () => {
    @Controller()
    class Direct {
      @OnChange('numbers')
      handle(@Ctx() context, @Payload('row') row, @Payload() change) {
        seen.push(
          context.getPattern(),
          context.getSubscription().name,
          row,
          change.type,
          new Error().stack.includes('@nestjs'),
        );
      }
    }
    await deliver({ controllers: [Direct] });
    expect(seen).toEqual(['numbers', 'Direct.handle', { n: 0 }, 'insert', false]);
  });

  it.each(['controllers', 'providers'])(
    'runs guards, interceptors, pipes and filters on %s',
    async (kind) => {
      @Injectable()
      class Guard {
        canActivate = (context) =>
          seen.push(`guard ${context.getType()} ${context.switchToRpc().getData().row.n}`) > 0;
      }
      const interceptor = {
        intercept: (_, next) => next.handle().pipe(tap((result) => seen.push(`after ${result}`))),
      };
      const double = { transform: ({ n }) => n * 2 };
      @Catch(RangeError)
      class Filter {
        catch(error) {
          seen.push(`filter ${error.message}`);
          return EMPTY;
        }
      }
      const Topic = createParamDecorator((_, context) => context.switchToRpc().getContext().getPattern());
      @Controller()
      @UseGuards(Guard)
      class Enhanced {
        @OnChange('numbers')
        @UseInterceptors(interceptor)
        @UseFilters(Filter)
        @UsePipes({ transform: (value) => value })
        handle(@Payload('row', double) n, @Topic() topic) {
          if (n === 2) throw new RangeError('two');
          return `${topic} ${n}`;
        }
      }
      const { logs } = await deliver({ [kind]: [Enhanced] }, 3);
      expect(seen).toEqual([
        'guard rpc 0',
        'after numbers 0',
        'guard rpc 1',
        'filter two',
        'guard rpc 2',
        'after numbers 4',
      ]);
      expect(logs).toEqual([]);
    },
  );

  it('does not run behind a class-level guard that denies', async () => {
    @Injectable()
    class Deny {
      canActivate = () => false;
    }
    @Controller()
    @UseGuards(Deny)
    class Guarded {
      @OnChange(numbers)
      handle() {
        seen.push('ran');
      }
    }
    const { logs } = await deliver({
      controllers: [Guarded],
      providers: [{ provide: 'token', useClass: Guarded }],
    });
    expect(seen).toEqual([]);
    expect(logs).toEqual(range(2).map(() => expect.stringMatching(/Guarded.handle.*Forbidden/)));
    const byFactory = { providers: [{ provide: 'made', useFactory: () => new Guarded() }] };
    await expect(start(byFactory)).rejects.toThrow(/Guarded.handle: Nest has no instance of Deny/);
  });

  it.each(['controllers', 'providers'])(
    'runs a request-scoped handler in %s behind an interceptor, beside a plain one',
    async (kind) => {
      @Injectable({ scope: Scope.REQUEST })
      class Tag {
        constructor(@Inject(REQUEST) readonly request) {}
        intercept(_, next) {
          return next.handle().pipe(map(() => seen.push(`intercepted ${this.request.data.row.n}`)));
        }
      }
      @Controller()
      class Scoped {
        calls = 0;
        constructor(@Inject(REQUEST) readonly request) {}
        @OnChange(numbers)
        @UseInterceptors(Tag)
        handle() {
          seen.push(`scoped ${this.request.getData().row.n} call ${++this.calls}`);
        }
      }
      @Controller()
      class Plain {
        @OnChange(numbers)
        handle({ row }) {
          seen.push(`plain ${row.n}`);
        }
      }
      await deliver({ [kind]: [Scoped, Plain] }, 2);
      expect(seen.sort()).toEqual([
        'intercepted 0',
        'intercepted 1',
        'plain 0',
        'plain 1',
        'scoped 0 call 1',
        'scoped 1 call 1',
      ]);
    },
  );

  it('logs a throw or a rejection with its stack, class and method, and goes on', async () => {
    @Controller()
    class Failing {
      @OnChange(numbers)
      async rejects({ row }) {
        if (row.n === 0) throw new Error('async failure');
        seen.push('rejects');
      }
      @OnChange(numbers)
      @UseGuards({ canActivate: () => true })
      throws({ row }) {
        if (row.n === 0) throw new Error('enhanced failure');
        seen.push('throws');
      }
    }
    const { logs } = await deliver({ controllers: [Failing] }, 2);
    expect(seen.sort()).toEqual(['rejects', 'throws']);
    expect(logs.sort()).toEqual([
      expect.stringMatching(
        /^Failing.rejects, on topic "numbers", at sequence 1: async failure[^]*handlers.spec.ts/,
      ),
      expect.stringMatching(
        /^Failing.throws, on topic "numbers", at sequence 1: enhanced failure[^]*handlers.spec.ts/,
      ),
    ]);
  });

  it('waits for a returned Observable, empty or not', async () => {
    @Controller()
    class Streams {
      @OnChange(numbers)
      handle({ row }) {
        seen.push(`start ${row.n}`);
        return row.n === 1 ? EMPTY : timer(5).pipe(tap(() => seen.push('end')));
      }
    }
    const { logs } = await deliver({ controllers: [Streams] }, 2);
    expect([seen, logs]).toEqual([['start 0', 'end', 'start 1'], []]);
  });

  it('is not subject to an APP_GUARD that reads an HTTP header', async () => {
    @Controller()
    class Open {
      @OnChange(numbers)
      handle() {
        seen.push('ran');
      }
    }
    const guard = {
      canActivate: (context) => context.switchToHttp().getRequest().headers.authorization === 'yes',
    };
    const { logs } = await deliver({
      controllers: [Open],
      providers: [{ provide: APP_GUARD, useValue: guard }],
    });
    expect([seen, logs]).toEqual([['ran'], []]);
  });

  it.each([
    ['numbrs', undefined, /Typo.handle: unknown topic "numbrs". Did you mean "numbers"/],
    [numbers, { bufferSze: 5 }, /Typo.handle: unknown option "bufferSze". Did you mean "bufferSize"/],
    [undefined, undefined, /Typo.handle: a topic is a name.*circular import/],
    [
      defineSource('numbers', { columns: { m: 'int' } }),
      undefined,
      /Typo.handle: source "numbers" is already defined with other/,
    ],
  ])('fails at boot on a bad topic or option (%#)', async (topic, options, message) => {
    @Controller()
    class Typo {
      @OnChange(topic, options)
      handle() {}
    }
    await expect(start({ controllers: [Typo] })).rejects.toThrow(message);
  });

  it.each([true, false])(
    'names { wait: false } to a handler that waits on its own full source (wait: %s)',
    async (wait) => {
      @Controller()
      class Loop {
        constructor(@InjectSource(numbers) readonly source) {}
        @OnChange(numbers)
        async handle({ row }) {
          seen.push(row.n);
          if (row.n === 0) await this.source.push({ n: 9 }, { wait });
        }
      }
      const { ringside, logs } = await start(
        { controllers: [Loop] },
        { capacity: 2, slowSubscriberTimeout: 50 },
      );
      await ringside.source(numbers).push(numbered(3));
      while (seen.length < (wait ? 3 : 4)) await sleep(5);
      expect(seen).toEqual(wait ? [0, 1, 2] : [0, 1, 2, 9]);
      expect(logs).toEqual(
        wait ? [expect.stringMatching(/"Loop.handle" made no progress.*\{ wait: false \}/)] : [],
      );
    },
  );
});

describe('a handler that could not run as written', () => {
  const deny = { canActivate: () => false };
  const wrapped = (_target, _key, { value }) => ({ value: (...args) => value(...args) });
  class Plain {
    @OnChange(numbers)
    @UseGuards(deny)
    handle() {}
  }
  class NoPayload {
    @OnChange(numbers)
    handle(change, @Ctx() context) {
      seen.push(change, context);
    }
  }
  class Wrapped {
    @wrapped
    @OnChange(numbers)
    @UseGuards(deny)
    handle() {}
  }

  it.each([
    [{ provide: Plain, useClass: Plain, scope: Scope.TRANSIENT }, /Plain.handle: a transient provider/],
    [
      { provide: Plain, useFactory: () => new Plain(), scope: Scope.REQUEST },
      /Plain.handle.*a factory makes/,
    ],
    [NoPayload, /NoPayload.handle.*Give it @Payload/],
    [Wrapped, /Wrapped.handle: a decorator replaced the method/],
  ])('fails the boot (%#)', async (provider, message) => {
    await expect(boot({ sources: [numbers] }, { providers: [provider] })).rejects.toThrow(message);
  });

  it('is not inherited by an override, which would run without its guard', async () => {
    class Override extends Plain {
      handle() {}
    }
    expect((await boot({ sources: [numbers] }, { providers: [Override] })).registry.size).toBe(0);
  });
});
