// The app whose data v1.json.br holds. Neither may change: a new format gets a fixture of its own beside them.
import { defineSource } from 'nestjs-ringside';

const CENTURY = 100 * 365 * 86_400_000;
const FAR = Date.UTC(2300, 0);

/** Nothing expires, and another Redis does not count as one that has lost writes. */
export const SETTINGS = { prefix: 'v1', durable: true, maxAge: CENTURY, groupExpiry: CENTURY };

const VALUES = {
  flag: ['boolean', true],
  small: ['smallint', -3],
  large: ['bigint', 9007199254740993n],
  single: ['real', 0.5],
  ratio: ['double', NaN],
  price: ['numeric(8,2)', '19.99'],
  exact: ['numeric', '123456789012345678901234567890.000000000001'],
  label: ['text', 'é😀'],
  token: ['uuid', 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'],
  data: ['bytes', Uint8Array.of(0, 255)],
  doc: ['json', { a: [1, 'b'] }],
  at: ['timestamp', FAR],
  day: ['date', Date.UTC(2024, 1, 29)],
};
const each = (pick) => Object.fromEntries(Object.entries(VALUES).map(([name, pair]) => [name, pick(pair)]));
const thing = (id, own = {}) => ({ id, ...each(([, value]) => value), ...own });

export const sources = [
  defineSource('things', { columns: { id: 'int', ...each(([type]) => `${type}?`) }, key: ['id'] }),
  defineSource('clicks', {
    columns: { id: 'int', amount: 'double', ts: 'timestamp' },
    watermark: { column: 'ts', delay: '2s' },
  }),
];

const VIEWS = {
  copied: 'SELECT * FROM things',
  grouped: `SELECT flag, label, token, data, doc, day, count(*) AS n, sum(large) AS a, sum(exact) AS b, avg(price) AS c,
    sum(ratio) AS d, min(small) AS e, max(exact) AS f, count(DISTINCT single) AS g FROM things GROUP BY 1, 2, 3, 4, 5, 6`,
  pending: 'SELECT id FROM things WHERE at > now()',
  ranked: 'SELECT * FROM (SELECT id, row_number() OVER (ORDER BY small, id) AS n FROM things) t WHERE n <= 2',
  totals:
    'SELECT count(*) AS n, sum(amount) AS a, stddev(amount) AS b, max(amount) AS c, count(DISTINCT id) AS d FROM clicks',
  largest: 'SELECT id, amount FROM clicks ORDER BY amount DESC LIMIT 5',
  closed:
    "SELECT window_end, count(*) FROM clicks GROUP BY TUMBLE(ts, INTERVAL '4 seconds') EMIT ON WINDOW CLOSE",
  visits: "SELECT id, window_start, sum(amount) FROM clicks GROUP BY id, SESSION(ts, INTERVAL '5 seconds')",
  pairs: `SELECT a.id, b.ts FROM clicks a JOIN clicks b ON a.id = b.id AND b.ts BETWEEN a.ts - INTERVAL '4 seconds' AND a.ts`,
  stacked: 'SELECT n FROM totals UNION ALL SELECT 1',
};

export const SQL = `${Object.entries(VIEWS)
  .map(([name, query]) => `CREATE VIEW ${name} AS ${query};`)
  .join('\n')}
  CREATE VIEW recent WITH (retention = '3 seconds') AS
    SELECT window_end, count(*) FROM clicks GROUP BY HOP(ts, INTERVAL '1 second', INTERVAL '2 seconds');`;

/** The first merges the two streams. The second starts without the rows that are there. */
export const LATER_SQL = `
  CREATE VIEW joined AS SELECT id, label, amount FROM things LEFT JOIN clicks USING (id);
  CREATE VIEW fresh WITH (bootstrap = false) AS SELECT count(*) FROM things;`;

/** Makes a checkpoint, as each change of definitions does. */
export const LAST_SQL = 'CREATE VIEW last AS SELECT max(id) FROM things;';

async function click(ringside, from, to) {
  for (let n = from; n < to; n++) {
    const row = { id: n % 3, amount: n === 2 ? 1e20 : ((n * 7) % 10) / 10, ts: n * 1000 };
    await ringside.source('clicks').push(row, { metadata: { n } });
  }
}

/** The writes before LATER_SQL, before LAST_SQL, after it, and those that the spec adds. */
export const WRITES = [
  async (ringside) => {
    await ringside.source('things').push([thing(0), { id: 1 }, thing(2, { label: '\ud800', small: 4 })]);
    await click(ringside, 0, 5);
  },
  async (ringside) => {
    await ringside.source('things').push([thing(3, { small: 1 }), thing(4, { small: 2 })]);
    await click(ringside, 5, 9);
  },
  async (ringside) => {
    await ringside.source('things').delete({ id: 4 });
    await ringside.source('clicks').advanceWatermark(6500);
    await click(ringside, 9, 10);
  },
  async (ringside) => {
    await click(ringside, 10, 16);
    await ringside.source('things').push([thing(1), thing(2, { small: 0 })]);
    await ringside.source('things').delete([{ id: 0 }, { id: 3 }]);
  },
];
