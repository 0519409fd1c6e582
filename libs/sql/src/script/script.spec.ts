import { beforeAll, describe, expect, it } from '@jest/globals';
import { errorOf, expectRefusal, planScript } from '../../../../test/planning.js';
import { loadParser, Script, sourceNamesIn } from '../index.js';

const read = (text: string) => new Script('Owner', text).statements;

const EXAMPLE = `
  CREATE SOURCE ticks (symbol TEXT NOT NULL, price DOUBLE PRECISION, qty INT, ts TIMESTAMP,
                       WATERMARK FOR ts AS ts - INTERVAL '5' SECOND);
  CREATE MATERIALIZED VIEW volume AS
    SELECT symbol, SUM(qty) AS volume FROM ticks GROUP BY TUMBLE(ts, INTERVAL '1 minute'), symbol;
  CREATE MATERIALIZED VIEW ohlc_1min AS
    SELECT symbol, window_start, first_value(price ORDER BY ts) AS open, max(price) AS high, min(price) AS low,
           last_value(price ORDER BY ts) AS close, sum(price * qty) / sum(qty) AS vwap
    FROM ticks GROUP BY TUMBLE(ts, INTERVAL '1 minute'), symbol EMIT ON WINDOW CLOSE;
  CREATE SINK ohlc_output FROM ohlc_1min WITH (buffer_size = 131072);`;

beforeAll(() => loadParser());

describe('statements', () => {
  it('reads and plans a script of a source, two views and a sink', () => {
    const [source, , , sink] = read(EXAMPLE);
    expect(source).toMatchObject({
      columns: { symbol: 'text', price: 'double?', qty: 'int?', ts: 'timestamp?' },
      key: [],
      watermark: { column: 'ts', delay: 5000 },
    });
    expect(sink).toMatchObject({
      from: { name: 'ohlc_1min' },
      options: [{ name: 'buffer_size', value: 131072 }],
    });
    expect(planScript(EXAMPLE).map(({ plan }) => plan.shape.key)).toEqual([[0, 2], undefined]);
  });

  it("reads keys, defaults and Postgres's spellings of types", () => {
    const [source] = read(`CREATE SOURCE IF NOT EXISTS shop."Items" (
      WATERMARK FOR at AS at, a int8, "B" varchar(3) DEFAULT 'x' || 1, c decimal(5, 1) NOT NULL DEFAULT -1.25,
      at timestamptz(3) DEFAULT current_timestamp, u uuid NULL DEFAULT gen_random_uuid(), j jsonb DEFAULT '{"a": 1}',
      watermark float DEFAULT NULL, CONSTRAINT k PRIMARY KEY ("B", a))`);
    expect(source).toMatchObject({
      name: { name: 'shop.Items', quoted: true },
      ifNotExists: true,
      key: ['B', 'a'],
    });
    expect(source.watermark).toEqual({ column: 'at', delay: 0 });
    expect(Object.values(source.columns).join(' ')).toBe(
      'bigint text numeric(5,1) timestamp? uuid? json? double?',
    );
    expect(Object.fromEntries(source.defaults)).toEqual({
      B: { value: 'x1' },
      c: { value: '-1.25' },
      at: 'now',
      u: 'uuid',
      j: { value: { a: 1 } },
      watermark: { value: null },
    });
  });

  it("takes a view's options before AS and at the end, and keeps them out of its text", () => {
    const [view] = read(`CREATE VIEW v (a) WITH (x = 'true', y = false, z) AS
      SELECT 1 EMIT /* soon */ ON UPDATE WITH (w = -1.5, m = detach) -- done`);
    expect(view.options.map(({ value }) => value)).toEqual(['true', false, true, -1.5, 'detach']);
    expect(view.query.text).toBe('SELECT 1 EMIT /* soon */ ON UPDATE');
  });

  it('lists the topics of a query, and not its WITH names', () => {
    const sql = `WITH a AS (SELECT * FROM a), b AS (SELECT * FROM a, "C") SELECT (SELECT 1 FROM d.e), 2 FROM b, "C" x`;
    expect(Script.query('Owner', `${sql};`).topics.map(({ name }) => name)).toEqual(['a', 'C', 'd.e']);
  });

  it('reads DROP, SHOW and EXPLAIN, and skips empty statements', () => {
    const text = `;DROP MATERIALIZED VIEW IF EXISTS a, "B" CASCADE;; DROP SINK s RESTRICT; SHOW MATERIALIZED VIEWS;
      SHOW COLUMNS FROM a; EXPLAIN a; EXPLAIN (SELECT 1); EXPLAIN CREATE VIEW v WITH (retention = '1d') AS SELECT 2`;
    expect(read(text)).toMatchObject([
      { kind: 'drop', what: 'view', names: [{ name: 'a' }, { name: 'B' }], ifExists: true, cascade: true },
      { kind: 'drop', what: 'sink', ifExists: false, cascade: false },
      { kind: 'show', what: 'views' },
      { kind: 'show', what: 'columns', from: { name: 'a' } },
      { kind: 'explain', target: { name: 'a' } },
      { kind: 'explain', query: { text: '(SELECT 1)' } },
      { kind: 'explain', query: { text: 'SELECT 2' }, options: [{ value: '1d' }] },
    ]);
    expect([read(''), read('-- nothing')]).toEqual([[], []]);
  });

  it('finds the names of sources without the parser, as the parser does', () => {
    const text = `-- CREATE SOURCE no1
      CREATE /* /* ; */ ; CREATE SOURCE no2 */ SOURCE One (a text DEFAULT '; CREATE SOURCE no3 ');
      create source if not exists "T""wo" (a text DEFAULT $x$; CREATE SOURCE no4 $x$, b text DEFAULT E'\\'; CREATE SOURCE no5');
      CREATE SOURCE shop.three (a int)`;
    expect(sourceNamesIn(text)).toEqual(['one', 'T"wo', 'shop.three']);
    expect(read(text).map(({ name }) => name.name)).toEqual(sourceNamesIn(text));
  });
});

describe('a refusal', () => {
  it('counts lines and characters in the whole script, and shows the place', () => {
    const error = errorOf(() =>
      planScript(`-- é😀\r\nSHOW VIEWS;\nCREATE VIEW v AS SELECT '😀', nope FROM orders`),
    );
    expect(error.details).toMatchObject({ line: 3, column: 30 });
    expect(error.message.split('\n')).toEqual([
      'Owner: line 3, column 30: there is no column "nope". Did you mean "note"?',
      `  CREATE VIEW v AS SELECT '😀', nope FROM orders`,
      `  ${' '.repeat(29)}^`,
    ]);
  });

  it.each([
    ['^SELECT 1', 'a bare SELECT'],
    ['^INSERT INTO orders VALUES (1)', 'INSERT'],
    ['^ALTER SOURCE s', 'ALTER'],
    ['^CREATE TABLE t (a int)', 'CREATE TABLE'],
    ['^CREATE OR REPLACE VIEW v AS SELECT 1', 'OR REPLACE'],
    ['CREATE SINK s ^AS SELECT 1', 'CREATE SINK ... AS'],
    ['CREATE VIEW v AS SELECT 1 ^WITH NO DATA', 'WITH [NO] DATA'],
    ['EXPLAIN ^ANALYZE SELECT 1', 'EXPLAIN ANALYZE'],
    ['SHOW ^timezone', 'SHOW'],
    ['CREATE SOURCE s (a int ^UNIQUE)', 'UNIQUE'],
    ['CREATE SOURCE s (a int, ^CHECK (a > 0))', 'CHECK'],
    ['CREATE SOURCE s (a int ^REFERENCES t)', 'REFERENCES'],
    ['CREATE SOURCE s (a int ^GENERATED ALWAYS AS IDENTITY)', 'IDENTITY'],
    ['CREATE SOURCE s (a int PRIMARY KEY ^DEFERRABLE)', 'DEFERRABLE'],
    ['CREATE SOURCE s (a int, b int, PRIMARY KEY (a) ^INCLUDE (b))', 'INCLUDE'],
    ['CREATE SOURCE s (a text ^COLLATE "de")', 'COLLATE'],
    ['CREATE SOURCE s (a int^[])', 'array'],
    ['CREATE SOURCE s (a ^serial)', 'the type serial'],
    ['CREATE SOURCE s (a ^interval)', 'interval'],
    ['CREATE SOURCE s (a ^numeric(2, 3))', 'numeric(2,3)'],
    ['CREATE SOURCE s (^LIKE t)', 'LIKE'],
    ['CREATE SOURCE s (a float DEFAULT ^random())', 'constant'],
    ['CREATE SOURCE s (t timestamp, u timestamp, WATERMARK FOR t AS ^u)', 'WATERMARK'],
    [`CREATE SOURCE s (t timestamp, WATERMARK FOR t AS t - ^'1 month')`, 'months'],
  ])('names what is unsupported in %s', (text, name) => expectRefusal(text, 'UNSUPPORTED_SQL', name));

  it.each([
    ['^CREAT VIEW v', 'Expected CREATE'],
    ['CREATE VIEW v ^SELECT 1', 'Expected AS'],
    ['CREATE VIEW v AS^', 'Expected SELECT'],
    ['CREATE VIEW v AS SELECT 1 +^; SHOW VIEWS', 'syntax error'],
    [`CREATE VIEW v AS SELECT ^'open`, 'unterminated'],
    ['CREATE VIEW v AS SELECT 1^\0', 'NUL'],
    ['CREATE VIEW v AS SELECT * FROM trades ^EMIT CHANGES', 'EMIT is ON UPDATE or ON WINDOW CLOSE'],
    ['CREATE VIEW v AS SELECT * FROM (SELECT 1 a ^EMIT ON UPDATE) s', 'after the whole query'],
    ['CREATE VIEW v WITH (a = 1) AS SELECT 1 WITH (^a = 2)', 'twice'],
    ['CREATE VIEW v (a, ^b) AS SELECT 1', '2 names for 1'],
    ['CREATE SINK s FROM v ^extra', 'end of the statement'],
    ['CREATE SOURCE s ^()', 'at least one column'],
    ['CREATE SOURCE s (a int, ^a text)', 'two columns'],
    ['CREATE SOURCE s (a int PRIMARY KEY, b int ^PRIMARY KEY)', 'only one PRIMARY KEY'],
    ['CREATE SOURCE s (a int NULL ^PRIMARY KEY)', 'both NULL and NOT NULL'],
    ['CREATE SOURCE s (a int NOT NULL DEFAULT ^NULL)', 'does not fit'],
    ['CREATE SOURCE s (a numeric(2) DEFAULT ^100)', 'does not fit'],
    ['CREATE SOURCE s (a int DEFAULT 1 ^/ 0)', 'division by zero'],
    ['CREATE SOURCE s (a int DEFAULT ^now())', 'must be int'],
    ['CREATE SOURCE s (a int, WATERMARK FOR ^a AS a)', 'needs a timestamp'],
    ['CREATE SOURCE s (t timestamp, WATERMARK FOR t AS t, ^WATERMARK FOR t AS t)', 'only one WATERMARK'],
    ['CREATE SOURCE s (t timestamp, WATERMARK FOR t AS t /* é */, a int ^int)', 'syntax error'],
  ])('says what is wrong with %j', (text, reason) => expectRefusal(text, 'INVALID_SQL', reason));

  it.each([
    [`SELECT 1 FROM ^TABLE(TUMBLE(TABLE t, DESCRIPTOR(ts), INTERVAL '1' MINUTE))`, 'GROUP BY TUMBLE(ts,'],
    ['SELECT * FROM o ^QUALIFY row_number() OVER (ORDER BY at) = 1', 'in a subquery'],
    ['SELECT * FROM o WHERE paid ^QUALIFY n = 1', 'in a subquery'],
    ['SELECT 1 FROM t JOIN o ^FOR SYSTEM_TIME AS OF t.ts ON o.s = t.s', 'current rows'],
  ])('says what to write for %s', (sql, hint) =>
    expectRefusal(`CREATE VIEW v AS ${sql}`, 'UNSUPPORTED_SQL', hint),
  );

  it.each([
    [`CREATE SOURCE s (t timestamp, WATERMARK FOR t AS t - ^INTERVAL '5' SECONDS)`, `INTERVAL '5 seconds'`],
    ['CREATE VIEW v AS SELECT 1 FROM t GROUP BY TUMBLE(ts, ^INTERVAL 1 MINUTE)', `INTERVAL '1 minute'`],
    [`CREATE SOURCE s (t timestamp) WITH (idle_timeout = ^INTERVAL '5' SECOND)`, 'without INTERVAL'],
  ])('says how to write the interval in %s', (text, hint) => expectRefusal(text, 'INVALID_SQL', hint));

  it('passes over no clause after the time of a watermark', () => {
    for (const clause of ['LIMIT 1', 'FOR READ ONLY'])
      expectRefusal(
        `CREATE SOURCE s (t timestamp, WATERMARK FOR t AS ^t ${clause})`,
        'UNSUPPORTED_SQL',
        'WATERMARK',
      );
  });

  it('names an unknown column of a key or a watermark', () => {
    expectRefusal('CREATE SOURCE s (a int, ^PRIMARY KEY (b))', 'UNKNOWN_COLUMN', '"b"');
    expectRefusal(
      'CREATE SOURCE s (ts timestamp, WATERMARK FOR ^t AS t)',
      'UNKNOWN_COLUMN',
      'Did you mean "ts"',
    );
  });

  it('holds a view to one statement', () => {
    expect(errorOf(() => Script.query('Owner', 'SELECT 1; SELECT 2')).details.column).toBe(11);
    expect(errorOf(() => Script.query('Owner', ' ')).code).toBe('INVALID_SQL');
  });
});
