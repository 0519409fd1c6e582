import { describe, expect, it } from '@jest/globals';
import { Inject, Injectable } from '@nestjs/common';
import { LazyModuleLoader } from '@nestjs/core';
import {
  defineSource,
  defineView,
  InjectSource,
  OnChange,
  Ringside,
  RingsideClient,
  RingsideModule,
} from 'nestjs-ringside';
import { firstValueFrom } from 'rxjs';
import { boot, collect, create, moduleOf, range, until } from './app.js';
import { brief, withViews } from './views.js';

const orders = defineSource('orders', {
  columns: { id: 'int', region: 'text', total: 'numeric(12,2)', note: 'text?' },
  key: ['id'],
});
const REVENUE = 'SELECT region, sum(total) AS total, count(*) AS n FROM orders GROUP BY region';
const revenue = defineView('revenue', {
  sql: REVENUE,
  columns: { region: 'text', total: 'numeric', n: 'int' },
});
const order = (id, total = 1, region = 'eu') => ({ id, region, total });
const refusal = (code, text, details = {}) => ({ code, message: expect.stringContaining(text), details });

describe('the views of a module', () => {
  it('reach a filtered @OnChange method', async () => {
    const seen = [];
    class Alerts {
      @OnChange(revenue, { where: 'total > $1', params: [10_000], events: ['insert'] })
      onBigRegion({ row }) {
        seen.push(row);
      }
    }
    const { ringside } = await boot({ sources: [orders], views: [revenue] }, { providers: [Alerts] });
    for (const id of range(4)) await ringside.source(orders).push(order(id, 4000.5));
    await ringside.settled();
    expect(seen).toEqual([{ region: 'eu', total: '12001.50', n: 3 }]);
  });

  it('may be listed in any order and any module, and lose nothing that is written while the app starts', async () => {
    const seen = [];
    @Injectable()
    class Early {
      constructor(@InjectSource('ticks') private readonly ticks) {
        void ticks.push({ n: 0 });
      }

      async onModuleInit() {
        for (const n of range(500, 1)) await this.ticks.push({ n });
      }

      @OnChange('doubled')
      onDoubled({ row }) {
        seen.push(row.n);
      }
    }
    const copy = defineView('copy', { sql: 'SELECT n FROM ticks' });
    const imports = [
      RingsideModule.forFeature({ views: [copy] }),
      RingsideModule.forFeatureAsync({
        views: [copy],
        sql: '/* CREATE SOURCE no */ CREATE SOURCE ticks (n INT)',
        useFactory: () => ({}),
      }),
    ];
    const { ringside } = await boot(
      { sql: 'CREATE VIEW doubled AS SELECT n * 2 AS n FROM copy', capacity: 16 },
      { imports, providers: [Early] },
    );
    await ringside.settled();
    expect(seen).toEqual(range(501).map((n) => n * 2));
  });

  it("start from their inputs' rows when their module is loaded lazily", async () => {
    const { app, push, rows } = withViews(await boot({ sources: [orders] }));
    await push(orders, order(1));
    await app
      .get(LazyModuleLoader)
      .load(() => moduleOf({ imports: [RingsideModule.forFeature({ views: [revenue] })] }));
    await push(orders, order(2));
    expect(await rows(revenue)).toEqual([{ region: 'eu', total: '2.00', n: 2 }]);
  });

  it('can be subscribed to in a constructor, and through the client', async () => {
    const { app, ringside, subs } = await create({ sources: [orders], views: [revenue] });
    const early = collect(subs, revenue);
    await app.init();
    const sent = firstValueFrom(app.get(RingsideClient).send(revenue));
    await ringside.source(orders).push(order(1));
    expect([brief(await sent), early.map(brief)]).toEqual(['+eu,1.00,1', ['+eu,1.00,1']]);
  });

  const declared = (columns, sql = REVENUE) => ({ views: [defineView('v', { sql, columns })] });
  it.each([
    [
      declared({ region: 'text', total: 'double', n: 'int' }),
      'SCHEMA_MISMATCH',
      `column "total" is 'numeric', not 'double'`,
    ],
    [
      declared({ region: 'text', total: 'numeric' }),
      'SCHEMA_MISMATCH',
      `"n" is not declared. The query gives { region: 'text', total: 'numeric', n: 'int' }`,
    ],
    [declared({ note: 'text' }, 'SELECT note FROM orders'), 'SCHEMA_MISMATCH', 'can be NULL'],
    [declared({ orderId: 'int' }, 'SELECT id AS orderId FROM orders'), 'SCHEMA_MISMATCH', 'AS "orderId"'],
    [declared(undefined, 'SELECT id\nFROM ordres'), 'UNKNOWN_TOPIC', 'line 2, column 6'],
    [
      { sql: 'CREATE VIEW a AS SELECT * FROM b; CREATE VIEW b AS SELECT * FROM a' },
      'INVALID_DEFINITION',
      'cycle among the views "a", "b"',
    ],
    [
      { views: [revenue, defineView('revenue', { sql: 'SELECT id FROM orders' })] },
      'INVALID_DEFINITION',
      'another query',
    ],
    [
      { views: [defineView('orders', { sql: 'SELECT 1' })] },
      'INVALID_DEFINITION',
      'already defined as a source',
    ],
    [{ sql: 'DROP SOURCE orders' }, 'INVALID_SQL', 'takes only CREATE'],
    [{ views: [orders] }, 'INVALID_OPTION', 'defineView()'],
    [{ workers: -1 }, 'INVALID_OPTION', '"workers"'],
  ])('fail the boot if they are wrong (%#)', async (options, code, text) => {
    await expect((async () => boot({ sources: [orders], ...options }))()).rejects.toMatchObject({
      code,
      message: expect.stringContaining(text),
    });
  });

  it('cannot be written to', async () => {
    const { ringside } = await boot({ sources: [orders], views: [revenue] });
    expect(() => ringside.source('revenue')).toThrow(expect.objectContaining({ code: 'READ_ONLY' }));
  });
});

describe('execute()', () => {
  const start = async (options = {}) =>
    withViews(await boot({ sources: [orders], views: [revenue], workers: 1, ...options }));

  it('creates a source with a key and defaults', async () => {
    const { ringside, push, rows, remove } = await start();
    await ringside.execute(`CREATE SOURCE notes (id UUID DEFAULT gen_random_uuid() PRIMARY KEY, n INT DEFAULT 2 + 3,
      price NUMERIC(6,2) NOT NULL DEFAULT 1.5, at TIMESTAMPTZ DEFAULT now())`);
    const before = Date.now();
    await push('notes', [{}, { n: null }]);
    await ringside.source('notes').pushColumns({ n: Int32Array.of(1) });
    const all = await rows('notes');
    expect(all.map(({ n, price, at }) => [n, price, at >= before])).toEqual(
      [5, null, 1].map((n) => [n, '1.50', true]),
    );
    await expect(remove('notes', {})).rejects.toMatchObject({ code: 'INVALID_ROW' });
  });

  it('works from a provider while the app starts', async () => {
    class Setup {
      constructor(@Inject(Ringside) private readonly ringside) {}

      async onModuleInit() {
        await this.ringside.execute('CREATE VIEW v AS SELECT count(*) FROM orders');
        await this.ringside.source(orders).push(order(1));
      }
    }
    const { rows } = withViews(await boot({ sources: [orders] }, { providers: [Setup] }));
    expect(await rows('v')).toEqual([{ count: 1 }]);
  });

  it.each([
    [
      "CREATE VIEW v WITH (channel = 'spsc') AS SELECT 1",
      refusal('INVALID_OPTION', 'the plan decides the channels', { line: 2, column: 21 }),
    ],
    [
      "CREATE SINK s FROM revenue WITH (channel = 'broadcast')",
      refusal('INVALID_OPTION', 'the plan decides the channels'),
    ],
    [
      'CREATE SINK s FROM revenue WITH (bufer_size = 1)',
      refusal('INVALID_OPTION', 'Did you mean "buffer_size"?'),
    ],
    ['CREATE SINK s FROM revenue WITH (buffer_size = 0)', refusal('INVALID_OPTION', 'at least 1')],
    [
      'CREATE SINK s FROM revenu',
      refusal('UNKNOWN_TOPIC', 'Did you mean "revenue"?', { line: 2, column: 20 }),
    ],
    [
      'CREATE SINK s FROM revenue; CREATE VIEW v AS SELECT * FROM s',
      refusal('INVALID_SQL', 'is a sink', { line: 2, column: 60 }),
    ],
    ["CREATE SOURCE s (n INT) WITH (idle_timeout = '1s')", refusal('INVALID_OPTION', 'needs a WATERMARK')],
    ['CREATE SOURCE revenue (n INT)', refusal('INVALID_DEFINITION', 'already a view "revenue"')],
    ['CREATE SOURCE "a b" (n INT)', refusal('INVALID_DEFINITION', "A topic's name")],
    [
      "CREATE VIEW v WITH (backpressure = 'drop') AS SELECT * FROM revenue",
      refusal('INVALID_OPTION', 'must agree'),
    ],
    [
      'CREATE VIEW v AS SELECT id FROM orders FOR UPDATE',
      refusal('UNSUPPORTED_SQL', 'FOR UPDATE', { line: 2 }),
    ],
    ['DROP SOURCE orders', refusal('TOPIC_IN_USE', 'view "revenue" reads "orders"')],
    ['DROP SINK revenue', refusal('INVALID_SQL', 'Use DROP VIEW')],
    [
      "EXPLAIN CREATE VIEW v WITH (retention = '1 day') AS SELECT id FROM orders",
      refusal('INVALID_SQL', 'retention'),
    ],
    ['SHOW VIEWS; SHOW SINKS', refusal('INVALID_SQL', 'only the last statement')],
  ])('refuses %s, and changes nothing', async (sql, expected) => {
    const { ringside } = await start();
    await expect(ringside.execute(`CREATE SOURCE first (n INT);\n${sql}`)).rejects.toMatchObject(expected);
    expect(ringside.metrics().topics.map(({ name }) => name)).toEqual(['orders', 'revenue']);
  });

  it('drops topics after their last changes, ends their subscribers, and frees their names', async () => {
    const { ringside, subs, push, rows, logs, registry } = await start();
    const source = ringside.source(orders);
    const events = [];
    subs.onChange(revenue, (change) => void events.push(brief(change)), {
      onComplete: () => events.push('complete'),
    });
    await push(orders, order(1));
    await ringside.execute(`DROP SOURCE orders CASCADE; DROP VIEW IF EXISTS revenue;
      CREATE SOURCE orders (n INT); CREATE SOURCE IF NOT EXISTS orders (other INT); CREATE VIEW revenue AS SELECT sum(n) FROM orders`);
    await until(() => registry.size === 0);
    await expect(source.push(order(2))).rejects.toMatchObject(refusal('CLOSED', 'dropped'));
    await push('orders', { n: 4 });
    expect([events, await rows('revenue'), logs]).toEqual([['+eu,1.00,1', 'complete'], [{ sum: 4 }], []]);
  });

  it('does not drop a source that a connector writes', async () => {
    const connector = {
      name: 'feed',
      sources: [orders],
      run: ({ signal }) => new Promise((end) => (signal.onabort = end)),
    };
    const { ringside } = await start({ connectors: [connector] });
    await expect(ringside.execute('DROP SOURCE orders CASCADE')).rejects.toMatchObject(
      refusal('TOPIC_IN_USE', 'connector "feed"'),
    );
  });

  it('rejects when a new view cannot hold its first rows, and after the app has closed', async () => {
    const { ringside, push, app } = await start();
    await push(
      orders,
      range(1000).map((id) => order(id)),
    );
    await expect(
      ringside.execute('CREATE VIEW v WITH (max_state_bytes = 1000) AS SELECT * FROM orders'),
    ).rejects.toMatchObject({ code: 'STATE_FULL' });
    await app.close();
    await expect(ringside.execute('SHOW VIEWS')).rejects.toMatchObject({ code: 'CLOSED' });
  });

  it('shows what there is', async () => {
    const { ringside } = await start();
    expect(await ringside.execute('CREATE SINK out FROM revenue; SHOW SINKS')).toEqual([
      { name: 'out', keyed: true, mode: 'spsc', source_view: 'revenue' },
    ]);
    expect(await ringside.execute('SHOW SOURCES')).toEqual([
      { name: 'orders', keyed: true, mode: 'spsc', watermark: null },
    ]);
    expect(await ringside.execute('SHOW MATERIALIZED VIEWS')).toEqual([
      {
        name: 'revenue',
        keyed: true,
        mode: 'spsc',
        state: 'running',
        thread: 1,
        incomplete: false,
        sql: REVENUE,
      },
    ]);
    expect((await ringside.execute('SHOW COLUMNS FROM revenue')).map(Object.values)).toEqual([
      ['region', 'text', false, true],
      ['total', 'numeric', false, false],
      ['n', 'int', false, false],
    ]);
  });

  it('explains threads, channel modes and unbounded state', async () => {
    const { explain, ringside } = await start({ workers: 2 });
    expect(await explain('revenue')).toMatch(
      /Thread: worker 1\n.*source orders: spsc.*State that can grow without bound: none/s,
    );
    expect(await explain('SELECT id FROM orders')).toMatch(/Thread: worker 2\n.*would turn broadcast/s);
    await ringside.execute('CREATE SOURCE clicks (page TEXT)');
    expect(await explain('SELECT page, count(*) FROM clicks GROUP BY page')).toMatch(
      /without bound:\n.*group/is,
    );
    await ringside.execute('CREATE VIEW second AS SELECT id FROM orders');
    expect(await explain('orders')).toMatch(/source orders: broadcast.*view second, thread: worker 2/s);
  });
});
