import { describe, expect, it } from '@jest/globals';
import { range } from './app.js';
import { bootSql } from './views.js';

const MINUTE = 60_000;
const CLOSE = 'EMIT ON WINDOW CLOSE';
const MINUTES = `TUMBLE(ts, INTERVAL '1 minute')`;
const HOURS = `TUMBLE(w, INTERVAL '1 hour')`;
const STREAM = 'CREATE SOURCE s (k INT, ts TIMESTAMP, WATERMARK FOR ts AS ts);';

const minutes = (name, retention?, emit = '') =>
  `CREATE VIEW ${name} ${retention ? `WITH (retention = '${retention} minutes')` : ''} AS
     SELECT window_start w, window_end e, count(*) n FROM s GROUP BY ${MINUTES} ${emit};`;

async function start(sql) {
  const app = await bootSql(STREAM + sql, { workers: 0 });
  return {
    ...app,
    /** Two commits a minute, each with a row for every key. */
    async play(count, from = 0, keys = [1]) {
      for (const half of range(2 * count, 2 * from)) {
        const rows = keys.map((k) => ({ k, ts: (half * MINUTE) / 2 }));
        await app.push('s', rows);
        await app.ringside.settled();
      }
    },
    relocate: () => app.app.get(Symbol.for('ringside.engine')).views.relocate(),
  };
}

describe('a window over a view with retention', () => {
  const ROLL_UPS = [
    (m) => `${m} GROUP BY ${HOURS}`,
    (m) => `${m} GROUP BY TUMBLE(e, INTERVAL '1 hour')`,
    (m) => `${m} GROUP BY HOP(w, INTERVAL '20 minutes', INTERVAL '1 hour')`,
    (m) => `${m} WHERE extract(minute FROM w) < 40 GROUP BY SESSION(w, INTERVAL '5 minutes')`,
    (m) => `(SELECT w + INTERVAL '7 minutes' w, n FROM ${m} WHERE n > 1) x GROUP BY ${HOURS}`,
    (m) => `(TABLE ${m} UNION ALL TABLE ${m}) x GROUP BY ${HOURS}`,
    (m) => `${m} LEFT JOIN (SELECT w FROM ${m}) b USING (w) GROUP BY ${HOURS}`,
    (m) => `(SELECT e - INTERVAL '1 minute' w FROM whole) a JOIN ${m} USING (w) GROUP BY ${HOURS}`,
  ];

  it.each([10, 70].flatMap((kept) => ['', CLOSE].flatMap((a) => ['', CLOSE].map((b) => [kept, a, b]))))(
    'gives what it would without the %d minutes of retention (%j, then %j)',
    async (kept, inner, outer) => {
      const views = ['m', 'whole'].flatMap((m) =>
        ROLL_UPS.map(
          (from, n) =>
            `CREATE VIEW ${m}${n} AS SELECT window_start, sum(n), min(n) FROM ${from(m)} ${outer};`,
        ),
      );
      const { play, rows, metrics } = await start(
        minutes('m', kept, inner) + minutes('whole', undefined, inner) + views.join(''),
      );
      await play(130);
      expect(Number((await rows('m0'))[0].sum)).toBe(120);
      for (const n of ROLL_UPS.keys()) {
        expect([n, new Set(await rows(`m${n}`))]).toEqual([n, new Set(await rows(`whole${n}`))]);
        expect([n, metrics(`m${n}`).lateRows]).toEqual([n, 0]);
      }
    },
  );

  it('starts from the current rows when it is created later, while other readers see the deletes', async () => {
    const { ringside, play, rows } = await start(
      `${minutes('m', 10, CLOSE)} CREATE VIEW c AS SELECT count(*) FROM m`,
    );
    await play(31);
    await ringside.execute(`CREATE VIEW h AS SELECT count(*) FROM m GROUP BY ${HOURS} ${CLOSE}`);
    await play(40, 31);
    expect([await rows('h'), await rows('c')]).toEqual([[{ count: 40 }], [{ count: 10 }]]);
  });

  it('keeps the rows that expire in the commit that closes their window', async () => {
    const { play, rows } = await start(
      `${minutes('m', 10)} CREATE VIEW h AS SELECT count(*) FROM m GROUP BY ${HOURS} ${CLOSE}`,
    );
    await play(5);
    await play(1, 100);
    expect(await rows('h')).toEqual([{ count: 5 }]);
  });

  it.each([
    'sessions',
    '(TABLE m UNION ALL TABLE whole) x',
    '(SELECT w FROM m ORDER BY n LIMIT 3) x',
    `m WHERE w > now() - INTERVAL '1 day'`,
    '(SELECT whole.w FROM whole LEFT JOIN m USING (w)) x',
    '(SELECT ts w FROM s JOIN m ON k = n AND ts >= w AND ts < e) x',
  ])('is refused over %s', async (from) => {
    const { explain } = await start(`${minutes('m', 10)} ${minutes('whole')}
      CREATE VIEW sessions WITH (retention = '1 minute') AS
        SELECT window_start w FROM s GROUP BY SESSION(ts, INTERVAL '1 minute')`);
    await expect(explain(`SELECT count(*) FROM ${from} GROUP BY ${HOURS}`)).rejects.toThrow(
      'a window over this time of a view with retention is not supported',
    );
  });
});

describe('a join to a view with retention', () => {
  it.each([
    ['m', []],
    ['whole', [expect.stringMatching(/join.*on the left side, as a join to a view with retention/)]],
  ])('follows its deletes, and says what grows, when the other side is %s', async (other, growing) => {
    const { play, rows, metrics, explain } = await start(
      `${minutes('m', 10, CLOSE)} ${minutes('whole')}
       CREATE VIEW j AS SELECT a.w, a.e, b.n FROM ${other} b JOIN m a ON a.w = b.w`,
    );
    await play(40);
    expect(new Set(await rows('j'))).toEqual(new Set(await rows('m')));
    expect(metrics('j').lateRows).toBe(0);
    const lines = (await explain('j')).split('\n').filter((line) => /holds.*can grow/.test(line));
    expect(lines.slice(0, 1)).toEqual(growing);
  });
});

describe('state that closed windows no longer need', () => {
  const KEYS = [...range(20), 3, 3, 7];
  const held = async ({ explain }) => (await explain('v')).split('\n').find((line) => /Top|join/.test(line));

  it.each(['', CLOSE])('is freed by a top N for each window, whose rows stay (%j)', async (emit) => {
    const top = `SELECT k, rn FROM (
        SELECT *, row_number() OVER (PARTITION BY window_start ORDER BY n DESC) rn
        FROM (SELECT k, window_start, count(*) n FROM s GROUP BY k, ${MINUTES}) x
      ) y WHERE rn <= 2 ${emit}`;
    const app = await start(
      `CREATE VIEW v WITH (retention = '5 minutes') AS ${top}; CREATE VIEW kept AS ${top}`,
    );
    await app.play(10, 0, KEYS);
    const { stateBytes } = app.metrics('v');
    await app.relocate();
    await app.play(30, 10, KEYS);
    expect(app.metrics('v').stateBytes).toBeLessThan(1.2 * stateBytes);
    expect((await app.rows('kept')).map(({ k, rn }) => `${rn}:${k}`).sort()).toEqual(
      ['1:3', '2:7'].flatMap((row) => Array(emit ? 39 : 40).fill(row)),
    );
    expect(await held(app)).toContain('freed as windows close');
  });

  it('is kept by a top N over a view with retention, which has to follow its deletes', async () => {
    const { play, rows } = await start(`${minutes('m', 10)}
      CREATE VIEW v AS (SELECT DISTINCT ON (w) n FROM m) UNION ALL SELECT count(*) FROM s WHERE k < 0 GROUP BY ${MINUTES}`);
    await play(30);
    expect(await rows('v')).toHaveLength(11);
  });

  it.each([
    ['s JOIN d USING (k)', MINUTES],
    [
      'd RIGHT JOIN s USING (k)',
      `HOP(ts + INTERVAL '10 seconds', INTERVAL '1 minute', INTERVAL '3 minutes')`,
    ],
    [
      's LEFT JOIN d USING (k) JOIN d e ON e.k = s.k + 1',
      `TUMBLE(ts - INTERVAL '5 minutes', INTERVAL '2 minutes')`,
    ],
    ['s JOIN d USING (k) WHERE k IN (SELECT k FROM d)', `SESSION(ts, INTERVAL '10 seconds')`],
  ])('is freed by %s under %s, with the same results', async (from, window) => {
    const query = (joined) =>
      `SELECT d.name, window_start, count(*) FROM ${joined} GROUP BY d.name, ${window}`;
    const app = await start(`CREATE SOURCE d (k INT PRIMARY KEY, name TEXT);
      CREATE VIEW v WITH (retention = '5 minutes') AS ${query(from)};
      CREATE VIEW pairs AS SELECT d.name, ts FROM ${from};
      CREATE VIEW plain WITH (retention = '5 minutes') AS ${query('pairs d')}`);
    const sizes = [];
    for (const round of range(8)) {
      await app.push(
        'd',
        range(20).map((k) => ({ k, name: `${(k + round) % 2}` })),
      );
      await app.remove('d', [{ k: round }]);
      expect(new Set(await app.rows('v'))).toEqual(new Set(await app.rows('plain')));
      await app.push('s', [
        { k: 9, ts: 0 },
        { k: 9, ts: null },
      ]);
      await app.relocate();
      await app.play(5, 5 * round, KEYS);
      sizes.push(app.metrics('v').stateBytes);
    }
    expect(sizes[7]).toBeLessThan(1.3 * sizes[3]);
    expect(app.metrics('v').lateRows).toBeLessThan(app.metrics('plain').lateRows / 4);
    expect(await held(app)).toMatch(/freed on the \w+ side as windows close$/);
  });

  it.each([
    `SELECT count(*) FROM s RIGHT JOIN d USING (k) GROUP BY ${MINUTES}`,
    `WITH j AS (SELECT ts FROM s JOIN d USING (k))
     SELECT count(*) FROM j GROUP BY ${MINUTES} UNION ALL SELECT count(*) FROM j`,
    `SELECT count(*) FROM (SELECT DISTINCT k, ts FROM s) x JOIN d USING (k) GROUP BY ${MINUTES}`,
  ])('is kept by the join in %s', async (query) => {
    const app = await start(`CREATE SOURCE d (k INT PRIMARY KEY); CREATE VIEW v AS ${query}`);
    expect(await held(app)).toContain('it can grow without bound on the left side');
  });
});

it.each([CLOSE, `WITH (retention = '1 hour')`])(
  'names now() as what stands in the way of %s',
  async (end) => {
    const { ringside } = await start('');
    const query = `SELECT count(*) FROM s WHERE ts > now() - INTERVAL '1 day' GROUP BY ${MINUTES}`;
    await expect(ringside.execute(`CREATE VIEW v AS ${query} ${end}`)).rejects.toThrow(
      'none does after a comparison with now()',
    );
  },
);
