import { describe, expect, it } from '@jest/globals';
import { defineSource, defineView } from 'nestjs-ringside';
import { boot, collect, range, until } from './app.js';
import { bootTesting } from './styles.js';
import { bootSql, PLACES, withViews } from './views.js';

const MINUTE = 60_000;
const NOON = Date.UTC(2025, 0, 1, 12);

const TRADING = `
    CREATE SOURCE trades (symbol TEXT NOT NULL, price DOUBLE PRECISION, qty INT, ts TIMESTAMP,
                          WATERMARK FOR ts AS ts - INTERVAL '5' SECOND);
    CREATE MATERIALIZED VIEW volume AS
      SELECT symbol, SUM(qty) AS volume FROM trades GROUP BY TUMBLE(ts, INTERVAL '1 minute'), symbol;
    CREATE MATERIALIZED VIEW ohlc_1min AS
      SELECT symbol, window_start, first_value(price ORDER BY ts) AS open, max(price) AS high, min(price) AS low,
             last_value(price ORDER BY ts) AS close, sum(price * qty) / sum(qty) AS vwap
      FROM trades GROUP BY TUMBLE(ts, INTERVAL '1 minute'), symbol EMIT ON WINDOW CLOSE;
    CREATE SINK ohlc_output FROM ohlc_1min WITH (buffer_size = 131072);`;

const clicks = (watermark = {}) =>
  defineSource('clicks', {
    columns: { page: 'text', at: 'timestamp' },
    watermark: { column: 'at', ...watermark },
  });
const perMinute = (where = 'true', emit = 'EMIT ON WINDOW CLOSE', options = {}) =>
  defineView('v', {
    sql: `SELECT count(*) FROM clicks WHERE ${where} GROUP BY TUMBLE(at, INTERVAL '1 minute') ${emit}`,
    ...options,
  });

describe.each(PLACES)('time in a view that runs %s', (_, workers) => {
  const start = async (options) => withViews(await boot({ workers, ...options }));

  it.each(['the module', 'execute()'])('makes one-minute bars from a script in %s', async (where) => {
    const { ringside, push, watch, metrics, logs } = await bootSql(
      where === 'the module' ? TRADING : undefined,
      { workers },
    );
    if (where !== 'the module') await ringside.execute(TRADING);
    const volume = watch('volume');
    const bars = ringside.sink('ohlc_output').subscribe();
    const trade = (price, qty, second) =>
      push('trades', { symbol: 'A', price, qty, ts: NOON + second * 1000 });
    await Promise.all([
      trade(12, 1, 20),
      trade(10, 2, 10),
      trade(16, 1, 30),
      trade(99, 1, 64),
      trade(8, 4, 59),
    ]);
    expect([await volume(), bars.poll()]).toEqual([['+A,1', '~A,3', '~A,4', '+A,1', '~A,8'], undefined]);
    await Promise.all([trade(99, 1, 65), trade(1, 1, 58)]);
    expect((await bars.recv()).toArray().map((row) => row.toJSON())).toEqual([
      { symbol: 'A', window_start: NOON, open: 10, high: 16, low: 8, close: 8, vwap: 10 },
    ]);
    expect([await volume(), metrics('volume').lateRows, metrics('ohlc_1min').lateRows]).toEqual([
      ['~A,2'],
      1,
      1,
    ]);
    expect(logs).toEqual([
      expect.stringContaining('dropped 1 late changes'),
      expect.stringContaining('dropped 1 late changes'),
    ]);
  });

  it('closes a window after one row and then silence', async () => {
    const { push, subs } = await start({ sources: [clicks({ idleTimeout: 30 })], views: [perMinute()] });
    const closed = subs.subscribe('v');
    await push('clicks', { page: 'a', at: NOON });
    expect((await closed.recv()).row).toEqual({ count: 1 });
    // Old data that goes on after a pause is not all late.
    await push('clicks', [
      { page: 'a', at: NOON + MINUTE },
      { page: 'a', at: NOON + MINUTE },
    ]);
    expect((await closed.recv()).row).toEqual({ count: 2 });
  });

  it('closes a window by rows that it filters out, and by advanceWatermark', async () => {
    const { push, watch, ringside } = await start({ sources: [clicks()], views: [perMinute(`page = 'a'`)] });
    const closed = watch('v');
    await push('clicks', { page: 'a', at: NOON });
    await push('clicks', { page: 'b', at: NOON + MINUTE });
    expect(await closed()).toEqual(['+1']);
    await push('clicks', { page: 'a', at: NOON + MINUTE });
    await ringside.source('clicks').advanceWatermark(NOON + 2 * MINUTE);
    expect(await closed()).toEqual(['+1']);
  });

  it('frees closed windows, and removes them from the result after its retention', async () => {
    const { push, rows, metrics, watch } = await start({
      sources: [clicks()],
      views: [perMinute('true', '', { retention: '2 minutes' })],
    });
    const minutes = (count, from) =>
      Promise.all(range(count, from).map((n) => push('clicks', { page: 'a', at: NOON + n * MINUTE })));
    const deletes = watch('v', { events: ['delete'] });
    await minutes(10, 0);
    expect([(await rows('v')).length, (await deletes()).length]).toEqual([3, 7]);
    const { stateBytes } = metrics('v');
    await minutes(5000, 10);
    expect([(await rows('v')).length, metrics('v').stateBytes < 2 * stateBytes]).toEqual([3, true]);
  });

  it('frees the rows of a time-bounded join once they can match no more', async () => {
    const { push, rows, metrics, explain } = await bootSql(
      `CREATE SOURCE a (id INT, at TIMESTAMP, WATERMARK FOR at AS at);
       CREATE SOURCE b (id INT, at TIMESTAMP, WATERMARK FOR at AS at);
       CREATE VIEW v AS SELECT count(*) FROM a JOIN b ON a.id = b.id AND b.at BETWEEN a.at AND a.at + INTERVAL '10 seconds'`,
      { workers },
    );
    const pairs = (count, from) =>
      Promise.all(
        range(count, from).flatMap((id) => [
          push('a', { id, at: id * 1000 }),
          push('b', { id, at: id * 1000 + 500 }),
        ]),
      );
    await pairs(100, 0);
    await rows('v');
    const { stateBytes } = metrics('v');
    await pairs(5000, 100);
    expect([await rows('v'), metrics('v').stateBytes < 2 * stateBytes]).toEqual([[{ count: 5100 }], true]);
    expect(await explain('v')).toContain('State that can grow without bound: none');
  });

  it.each([
    ['SELECT count(*) FROM a LEFT JOIN b USING (at)', 2],
    ['SELECT count(*) FROM a FULL JOIN b USING (at)', 2],
    ['SELECT count(*) FROM a WHERE NOT EXISTS (SELECT FROM b WHERE b.at = a.at)', 0],
  ])('remembers a match that has expired, in %s', async (query, count) => {
    const { push, rows, ringside } = await bootSql(
      `CREATE SOURCE a (at TIMESTAMP); CREATE SOURCE b (at TIMESTAMP); CREATE VIEW v AS ${query}`,
      { workers },
    );
    await push('b', { at: NOON });
    await push('a', { at: NOON });
    await ringside.source('a').advanceWatermark(NOON + MINUTE);
    await push('b', { at: NOON });
    expect(await rows('v')).toEqual([{ count }]);
  });

  it('lets a row in as real time passes, with nothing written', async () => {
    const { push, subs } = await bootSql(
      `CREATE SOURCE orders (id INT PRIMARY KEY, at TIMESTAMP NOT NULL DEFAULT now());
       CREATE VIEW v AS SELECT id FROM orders WHERE at < now() - INTERVAL '50 milliseconds'`,
      { workers },
    );
    const [orders, old] = [subs.subscribe('orders'), subs.subscribe('v')];
    await push('orders', { id: 1 });
    const { type, timestamp } = await old.recv();
    expect([type, timestamp - orders.poll().row.at >= 50]).toEqual(['insert', true]);
  });
});

it("moves rows in and out by the testing module's clock, inline", async () => {
  const orders = defineSource('orders', {
    columns: { id: 'int', paid: 'boolean', at: 'timestamp' },
    key: ['id'],
  });
  const unpaid = defineView('unpaid', {
    sql: `SELECT id FROM orders WHERE NOT paid AND at <= now() - INTERVAL '15 minutes' AND at > now() - INTERVAL '1 hour'`,
  });
  const { push, watch, clock, status } = withViews(
    await bootTesting({ sources: [orders], views: [unpaid], workers: 2 }),
  );
  const changes = watch(unpaid);
  const at = clock.now();
  await push(
    orders,
    range(3).map((id) => ({ id, paid: false, at })),
  );
  await clock.advance(15 * MINUTE - 1);
  await push(orders, { id: 0, paid: true, at });
  expect(await changes()).toEqual([]);
  await clock.advance(1);
  expect((await changes()).sort()).toEqual(['+1', '+2']);
  await push(orders, { id: 1, paid: true, at });
  await clock.advance('45 minutes');
  expect([await changes(), status('unpaid').thread]).toEqual([['-1', '-2'], 'inline']);
});

it('closes a live window on a quiet stream only when its time is up', async () => {
  const source = clicks({ delay: '5s', idleTimeout: '1s' });
  const { push, watch, clock } = withViews(await bootTesting({ sources: [source], views: [perMinute()] }));
  const closed = watch('v');
  await clock.advance(MINUTE - (clock.now() % MINUTE));
  await push(source, { page: 'a', at: clock.now() });
  await clock.advance('30s');
  await push(source, { page: 'a', at: clock.now() });
  await clock.advance(34_999);
  expect(await closed()).toEqual([]);
  await clock.advance(1);
  expect(await closed()).toEqual(['+2']);
});

it('compares the windows that a watermark closes with the time of that commit', async () => {
  const sql = `
    CREATE VIEW closed AS SELECT window_end FROM clicks GROUP BY TUMBLE(at, INTERVAL '1 minute') EMIT ON WINDOW CLOSE;
    CREATE VIEW v AS SELECT * FROM closed WHERE window_end >= now()`;
  const { push, watch, clock, ringside } = withViews(await bootTesting({ sources: [clicks()], sql }));
  const changes = watch('v');
  await push('clicks', { page: 'a', at: clock.now() });
  await clock.advance('1 hour');
  await ringside.source('clicks').advanceWatermark(clock.now());
  expect(await changes()).toEqual([]);
});

it('does not wait for ever for a source with an idleTimeout that has never had a row', async () => {
  const sql = `
    CREATE SOURCE rare (at TIMESTAMP, WATERMARK FOR at AS at) WITH (idle_timeout = '2s');
    CREATE VIEW v AS SELECT count(*) FROM (SELECT at FROM clicks UNION ALL SELECT at FROM rare) both_streams
    GROUP BY TUMBLE(at, INTERVAL '1 minute') EMIT ON WINDOW CLOSE`;
  const { push, watch, clock } = withViews(await bootTesting({ sources: [clicks()], sql }));
  const closed = watch('v');
  await push(
    'clicks',
    [NOON, NOON + MINUTE].map((at) => ({ page: 'a', at })),
  );
  await clock.advance(1999);
  expect(await closed()).toEqual([]);
  await clock.advance(1);
  expect(await closed()).toEqual(['+1']);
});

it("tells a source's subscribers of its declared watermark, after the rows", async () => {
  const { ringside, subs } = await boot({ sources: [clicks({ delay: '5s' })] });
  const events = collect(subs, 'clicks', { events: ['insert', 'watermark'] });
  await ringside.source('clicks').push([NOON, NOON - 1].map((at) => ({ page: 'a', at })));
  await until(() => events.length === 3);
  expect(events.map(({ type, timestamp }) => (type === 'insert' ? type : timestamp))).toEqual([
    'insert',
    'insert',
    NOON - 5000,
  ]);
});

it.each([
  [{ column: 'when' }, 'unknown column "when"'],
  [{ column: 'page' }, 'must be a timestamp, not text'],
  [{ column: undefined }, 'needs a `column`'],
  [{ delay: '5 fortnights' }, '"delay"'],
  [{ idleTimeout: 0 }, '"idleTimeout"'],
])('refuses the watermark %j', (watermark, message) => {
  expect(() => clicks(watermark)).toThrow(
    expect.objectContaining({ code: 'INVALID_DEFINITION', message: expect.stringContaining(message) }),
  );
});
