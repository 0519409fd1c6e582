import { PGlite } from '@electric-sql/pglite';
import { expect, it } from '@jest/globals';
import { defineSource, defineView } from 'nestjs-ringside';
import { range } from './app.js';
import { bootTesting } from './styles.js';
import { withViews } from './views.js';

const HOUR = 3_600_000;
const DAY = 24 * HOUR;
const source = defineSource('events', { columns: { id: 'int', ts: 'timestamp?', d: 'date?' }, key: ['id'] });

async function start(queries: string[]) {
  const views = queries.map((sql, n) => defineView(`v${n}`, { sql }));
  return withViews(await bootTesting({ sources: [source], views }));
}

it("starts today's count again at midnight, and not before", async () => {
  const { push, watch, clock, metrics } = await start([
    'SELECT count(*) FROM events WHERE ts::date = current_date',
  ]);
  await clock.advance(DAY - (clock.now() % DAY));
  const changes = watch('v0');
  const midnight = clock.now();
  await push(
    'events',
    [-1, 0, DAY - 1, DAY].map((after, id) => ({ id, ts: midnight + after })),
  );
  expect(await changes()).toEqual(['~2']);
  await clock.advance(DAY - 1);
  expect(await changes()).toEqual([]);
  await clock.advance(1);
  expect(await changes()).toEqual(['~1']);
  await clock.advance(DAY);
  expect([await changes(), metrics('v0').failedRows]).toEqual([['~0'], 0]);
});

const CONDITIONS = [
  ...['<', '<=', '=', '<>', '>=', '>'].flatMap((operator) => [
    `ts ${operator} date_trunc('day', now())`,
    `current_date - 1 ${operator} d`,
    `d ${operator} current_date - INTERVAL '1 month'`,
    `ts ${operator} date_trunc('day', now(), 'America/Havana')`,
  ]),
  `date(ts) = now()::date`,
  `date_trunc('hour', ts) = date_trunc('hour', now())`,
  `ts >= date_trunc('week', now() - INTERVAL '6 hours') + INTERVAL '6 hours'`,
  `ts BETWEEN date_trunc('month', now()) - INTERVAL '1 month' AND date_trunc('quarter', now())`,
  `ts < current_date + INTERVAL '1 month 12 hours'`,
  `ts >= date_trunc('month', now(), 'Europe/Berlin')`,
  `current_date - d < 3`,
  `d - date(now()) = 1`,
  `2 + current_date > d OR ts IS NULL`,
  `current_date - ts > INTERVAL '1 day'`,
];

it('holds the rows that Postgres selects at each time', async () => {
  const { push, rows, clock } = await start(
    CONDITIONS.map((where) => `SELECT id FROM events WHERE ${where}`),
  );
  // The ends of months of unequal length, and a Sunday on which Havana's clocks show midnight twice.
  const days = ['01-28', '01-31', '02-28', '03-01', '03-29', '03-31', '04-01', '10-31', '11-01', '11-02'].map(
    (day) => Date.parse(`2099-${day}T00:00Z`),
  );
  const times = days.flatMap((day) => [-1, 0, 4 * HOUR - 1, 4 * HOUR, 5 * HOUR].map((after) => day + after));
  const events = range(times.length + 1).map((id) => {
    const ts = id < times.length ? new Date(times[id]).toISOString() : null;
    return { id, ts, d: ts && ts.slice(0, 10) };
  });
  await push('events', events);
  const db = new PGlite();
  try {
    await db.exec(`SET timezone = 'UTC'; CREATE TABLE events (id int, ts timestamptz, d date)`);
    await db.query('INSERT INTO events SELECT * FROM json_populate_recordset(NULL::events, $1)', [events]);
    const lists = CONDITIONS.map((where) => `ARRAY(SELECT id FROM events WHERE ${where} ORDER BY id)`);
    const query = `SELECT ${lists}`
      .replaceAll('current_date', 'now()::date')
      .replaceAll('now()', '$1::timestamptz');
    for (const time of times) {
      while (clock.now() < time) await clock.advance(Math.min(time - clock.now(), 24 * DAY));
      const now = new Date(time).toISOString();
      const [expected] = (await db.query(query, [now], { rowMode: 'array' })).rows;
      for (const [n, where] of CONDITIONS.entries()) {
        const ids = (await rows(`v${n}`)).map(({ id }) => id).sort((a, b) => a - b);
        expect({ now, where, ids }).toEqual({ now, where, ids: expected[n] });
      }
    }
  } finally {
    await db.close();
  }
}, 60_000);

it.each([
  ['SELECT current_date', 'in this place'],
  ['SELECT id FROM events WHERE d > current_date - id', 'varies'],
  [`SELECT id FROM events WHERE ts > date_trunc('hour', now()) - INTERVAL '1 month'`, 'has months'],
  [`SELECT id FROM events WHERE ts > date_trunc('hour', now(), 'Asia/Kolkata')`, 'in this place'],
  [`SELECT id FROM events WHERE ts > date_trunc(id::text, now())`, 'in this place'],
])('refuses %s', async (sql, words) => {
  const { ringside } = await start([]);
  await expect(ringside.execute(`CREATE VIEW v AS ${sql}`)).rejects.toMatchObject({
    code: 'UNSUPPORTED_SQL',
    message: expect.stringContaining(words),
  });
});
