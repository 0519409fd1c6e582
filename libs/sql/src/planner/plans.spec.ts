import { beforeAll, describe, expect, it } from '@jest/globals';
import { planScript } from '../../../../test/planning.js';
import { loadParser } from '../index.js';

const planned = (sql: string) =>
  planScript(sql.startsWith('CREATE') ? sql : `CREATE VIEW v AS ${sql}`).at(-1)!;
const nodes = (sql: string, kind: string) => planned(sql).plan.nodes.filter((node) => node.kind === kind);
const kinds = (sql: string) =>
  planned(sql)
    .plan.nodes.map(({ kind }) => kind)
    .join(' ');
/** The lines of EXPLAIN under the result, without what each operator holds. */
const tree = (sql: string) =>
  planned(sql)
    .lines.slice(1)
    .map((line) => line.slice(2).replace(/: holds.*/, ''));

function columns(sql: string): string {
  const { fields, visible } = planned(sql).plan.shape;
  return fields
    .slice(0, visible)
    .map(({ name, type, nullable }) => `${name} ${type}${nullable ? '?' : ''}`)
    .join(', ');
}

/** A hidden column of the key shows as its type. */
function key(sql: string): string | undefined {
  const { fields, visible, key } = planned(sql).plan.shape;
  return key?.map((n) => (n < visible ? fields[n].name : `(${fields[n].type})`)).join(' ');
}

const MINUTES = `SELECT symbol, count(*) n, window_start s, window_end e FROM trades GROUP BY symbol, TUMBLE(ts, '1m')`;
const RANKED =
  'SELECT id, customer, row_number() OVER (PARTITION BY customer ORDER BY total DESC) n FROM orders';

beforeAll(() => loadParser());

describe('columns', () => {
  it.each([
    [
      `SELECT USERID, qty::text, 1::int8, abs(qty), qty + 1, 'a' "B" FROM orders`,
      'userId int?, qty text, int8 bigint, abs int, ?column? int, B text',
    ],
    ['CREATE VIEW v (a) AS SELECT x, total FROM orders o (x)', 'a int, total numeric'],
    [
      'SELECT count(*), sum(qty), avg(qty), max(at), min(note) FROM orders GROUP BY customer',
      'count int53, sum int53, avg numeric, max timestamp, min text?',
    ],
    ['SELECT sum(qty), count(note), count(*) / 2 half FROM orders', 'sum int53?, count int53, half int53'],
    [
      'SELECT sum(id), stddev(id), var_pop(id), every(id > 0) FROM customers GROUP BY name',
      'sum numeric, stddev numeric?, var_pop numeric, every boolean',
    ],
    [
      'SELECT max(qty) FILTER (WHERE id > 0), sum(qty::real), avg(qty::real) FROM orders GROUP BY note',
      'max int?, sum real, avg double',
    ],
    ['SELECT extract(epoch FROM avg(at - at)) FROM orders GROUP BY note', 'extract numeric'],
    [
      `SELECT note, customer, userId FROM orders WHERE note IS NOT NULL AND (customer IN (1, 2) OR customer > userId)`,
      'note text, customer bigint, userId int?',
    ],
    [
      'SELECT qty IN (1, 2) a, qty IN (1, NULL) b, CASE WHEN note IS NULL THEN $$$$ ELSE note END c FROM orders',
      'a boolean, b boolean?, c text',
    ],
    ['SELECT customer, name FROM orders JOIN customers c ON customer = c.id', 'customer bigint, name text'],
    [
      'SELECT qty, name, name IN ($$a$$, $$b$$) a FROM orders LEFT JOIN customers c ON customer = c.id',
      'qty int, name text?, a boolean?',
    ],
    ['SELECT (SELECT count(*) FROM trades), (SELECT qty FROM orders LIMIT 1)', 'count int53, qty int?'],
    [
      'SELECT id IN (SELECT qty FROM orders) a, id IN (SELECT qty FROM trades) b FROM orders',
      'a boolean, b boolean?',
    ],
    [`SELECT NULL a, qty FROM orders UNION ALL SELECT since, id FROM customers`, 'a timestamp?, qty bigint'],
    [
      'SELECT * FROM (SELECT qty, id FROM orders) o JOIN (SELECT name, id FROM customers) c USING (id)',
      'id bigint, qty int, name text',
    ],
  ])('of %s', (sql, expected) => expect(columns(sql)).toBe(expected));

  it("keep a numeric's size only while its values do", () => {
    const { fields } = planned('SELECT total, total + 1 a, qty::numeric(5, 1) FROM orders').plan.shape;
    expect(fields.slice(0, 3).map(({ precision }) => precision)).toEqual([12, undefined, 5]);
  });

  it('do not show the hidden ones of another view', () => {
    expect(columns('CREATE VIEW a AS SELECT note FROM orders; CREATE VIEW b AS TABLE a')).toBe('note text?');
  });
});

describe('the key', () => {
  it.each([
    ['SELECT note, id FROM orders', 'id'],
    ['SELECT note FROM orders', '(int)'],
    ['SELECT note FROM orders WHERE id = 5', ''],
    ['SELECT count(*) FROM orders', ''],
    ['SELECT symbol FROM trades WHERE qty > 0 UNION ALL SELECT page FROM clicks', undefined],
    ['SELECT price, bid FROM trades JOIN quotes USING (symbol)', undefined],
    [`${MINUTES} EMIT ON WINDOW CLOSE`, undefined],
    [`${MINUTES} ORDER BY n EMIT ON WINDOW CLOSE`, 'symbol s'],
    ['SELECT symbol FROM trades ORDER BY price', '(double)'],
    [`SELECT window_end e FROM trades GROUP BY HOP(ts, '1s', '5s')`, 'e'],
    [`SELECT window_end e FROM trades GROUP BY SESSION(ts, '1s')`, '(timestamp)'],
    ['SELECT count(*) FROM orders GROUP BY at - at', '(numeric)'],
    ['SELECT o.id, name FROM orders o LEFT JOIN customers c ON c.id = customer', 'id'],
    ['SELECT o.id, name FROM customers c RIGHT JOIN orders o ON c.id = qty', 'id'],
    ['SELECT o.id, name FROM customers c LEFT JOIN orders o ON c.id = customer', '(bigint) id'],
    ['SELECT o.id FROM orders o JOIN customers c ON c.id::smallint = qty', 'id (bigint)'],
    [
      'SELECT a, b FROM (SELECT max(qty) a FROM orders) x FULL JOIN (SELECT min(qty) b FROM orders) y ON a = b',
      '(boolean)',
    ],
    ['SELECT c.id, name, doc, count(*) FROM customers c JOIN orders ON customer = c.id GROUP BY c.id', 'id'],
    ['SELECT DISTINCT id, note FROM orders', 'id'],
    ['SELECT DISTINCT ON (symbol) symbol, price FROM trades ORDER BY symbol, ts DESC', 'symbol'],
    ['SELECT id FROM orders ORDER BY total LIMIT 1', ''],
    [`SELECT * FROM (${RANKED}) s WHERE n = 1`, 'customer'],
    [`WITH r AS (${RANKED}), s AS (SELECT id, n FROM r) SELECT id FROM s WHERE 2 > n`, '(bigint)'],
    [`SELECT * FROM (${RANKED}) s WHERE n <= 2`, 'id'],
    ['SELECT id FROM orders UNION ALL SELECT id FROM customers', '(int) id'],
    ['SELECT id FROM orders UNION ALL SELECT qty FROM orders', '(int) (int)'],
    ['SELECT qty FROM orders UNION SELECT qty FROM trades', 'qty'],
  ])('of %s is %j', (sql, expected) => expect(key(sql)).toBe(expected));

  it('hides a numeric in one form, unless its scale is fixed', () => {
    expect(tree('SELECT count(*) FROM orders GROUP BY total, total / 3')[0]).toMatch(
      /total AS #1, trim\(#\d+\) AS #2$/,
    );
  });

  it('ends the order of a view', () => {
    expect(planned('SELECT note FROM orders ORDER BY total DESC, 1 NULLS FIRST').plan.order).toEqual([
      { column: 2, descending: true, nullsFirst: true },
      { column: 0, descending: false, nullsFirst: true },
      { column: 1, descending: false, nullsFirst: false },
    ]);
  });
});

describe('operators', () => {
  it('are as few as will do', () => {
    expect(kinds('SELECT symbol, sum(qty) FROM trades GROUP BY 1')).toBe('scan aggregate');
    expect(kinds('SELECT a + 1 FROM (SELECT qty * 2 a FROM trades WHERE price > 0) s WHERE a > 4')).toBe(
      'scan select',
    );
    expect(kinds('WITH unused AS (SELECT count(*) FROM orders) TABLE trades')).toBe('scan select');
  });

  it('number the rows of a stream only to tell them apart', () => {
    const numbered = (sql: string) => nodes(sql, 'scan')[0].rowId;
    expect(numbered('SELECT max(qty) FROM trades')).toBe(false);
    expect(numbered('SELECT last_value(qty ORDER BY ts) FROM trades')).toBe(true);
  });

  it('share equal aggregates and a WITH, and leave out aggregates that nothing reads', () => {
    const sql = `WITH t AS (SELECT customer, sum(qty) a, sum(qty) + 1 b, max(at) FROM orders GROUP BY 1 HAVING SUM(qty) > 0)
      SELECT x.a, y.b FROM t x JOIN t y ON x.a = y.customer`;
    expect(nodes(sql, 'aggregate').map(({ calls }) => calls.length)).toEqual([1]);
  });

  it('join a list of tables along its equalities, over pruned and filtered inputs', () => {
    expect(
      tree(`SELECT name FROM customers c, trades t, orders o
        WHERE t.qty = o.qty AND customer = c.id AND name > 'm' AND 10 / o.id > 1 AND price < o.qty`),
    ).toEqual([
      'Select name, id AS #1, #row AS #2 where (10 / id) > 1',
      '  Inner join on qty = qty where price < qty::double',
      '    Select name, id, qty',
      '      Inner join on id = customer',
      "        Select id, name where name > 'm'",
      '          Scan customers',
      '        Select id, customer, qty',
      '          Scan orders',
      '    Select price, qty, #row',
      '      Scan trades',
    ]);
  });

  it('move a conjunct below an outer join only to the side where it means the same', () => {
    expect(
      tree(`SELECT o.id FROM orders o LEFT JOIN customers c ON customer = c.id AND qty > 1 AND name > 'm'
        WHERE note > 'n' AND c.id IS NULL`),
    ).toEqual([
      'Select id where id IS NULL',
      '  Left join on customer = id where qty > 1',
      "    Select id, customer, qty where note > 'n'",
      '      Scan orders',
      "    Select id where name > 'm'",
      '      Scan customers',
    ]);
  });

  it.each([
    ['SELECT sum(10 / qty) FILTER (WHERE qty <> 0) FROM orders', 'case((qty <> 0), (10 / qty), NULL)'],
    [
      'SELECT qty = 0 OR 10 / qty IN (SELECT id FROM orders) FROM orders',
      'case((NOT (qty = 0) IS TRUE), (10 / qty), NULL)',
    ],
    [
      'SELECT 1 FROM orders a LEFT JOIN orders b ON a.qty <> 0 AND 10 / a.qty = b.id',
      'case((qty <> 0), (10 / qty), NULL)',
    ],
    [
      'SELECT 1 FROM orders a, orders b WHERE a.qty - 1 <> 0 AND 1 / (a.qty - 1) = b.id',
      'where (qty - 1) <> 0',
    ],
    ['SELECT 1 FROM orders WHERE userId > 0 AND 10 / qty > 1', '(userId > 0) IS TRUE AND'],
  ])('keep the guard in %s', (sql, guarded) => {
    expect(tree(sql).find((line) => line.includes(' / '))).toContain(guarded);
  });

  it('test IN for NULL only where NULL can come and can matter, and then by equalities', () => {
    const joins = (test: string) =>
      nodes(`SELECT id FROM orders WHERE ${test}`, 'join').map(({ condition }) => condition);
    expect(joins('userId IN (SELECT qty FROM trades)')).toHaveLength(1);
    expect(joins('qty NOT IN (SELECT id FROM customers)')).toHaveLength(1);
    expect(joins('qty NOT IN (SELECT qty FROM trades)')).toHaveLength(2);
    expect(joins('userId NOT IN (SELECT qty FROM trades)')).toEqual([undefined, undefined, undefined]);
  });

  it.each([
    ['n <= 3', 0, 3],
    ['n < 3.5 AND n > 1', 1, 2],
    ['n BETWEEN 4 AND 9', 3, 6],
    ['n = 2', 1, 1],
    ['n < 1', 0, 0],
  ])('keep only the ranks of %s, and number them only if asked', (bound, offset, limit) => {
    expect(nodes(`SELECT id FROM (${RANKED}) s WHERE ${bound}`, 'top')).toMatchObject([
      { offset, limit, ranked: false },
    ]);
  });
});

describe('time', () => {
  const lags = (progress) => progress?.map(({ source, lag }) => `${source} ${lag}`).join(', ');
  const windowLags = (from: string, time: string) =>
    lags(
      nodes(
        `${from.startsWith('CREATE') ? from : `CREATE VIEW a AS ${from}`}; CREATE VIEW b AS SELECT 1 FROM a GROUP BY TUMBLE(${time}, '1h')`,
        'aggregate',
      )[0].window.progress,
    );
  const reaches = (sql: string) => nodes(sql, 'join')[0].bounds?.map(({ reach }) => reach);
  const NEAR = `trades t JOIN quotes q ON t.symbol = q.symbol AND q.ts BETWEEN t.ts - '5s'::interval AND t.ts + '2s'::interval`;

  it.each([
    [`at > now() - INTERVAL '1 hour'`, true, `at + '01:00:00'`, 'NOT #passed'],
    [`at >= current_timestamp`, false, 'at', 'NOT #passed'],
    [`now() + '1s' > at`, false, `at + '-00:00:01'`, '#passed'],
    [`now() - at >= '1 hour'`, true, `at + '01:00:00'`, '#passed'],
    [`at - now() < '1 hour'`, false, `at - '01:00:00'`, '#passed'],
  ])('turns %s into a deadline, after the other conjuncts', (test, inclusive, time, kept) => {
    const sql = `SELECT id FROM orders WHERE ${test} AND qty > 0`;
    expect(nodes(sql, 'deadline')).toMatchObject([{ inclusive, time: 'now' }]);
    expect(tree(sql)[0]).toBe(`Select id where ${kept}`);
    expect(tree(sql)[2].replace(' AS #deadline', '')).toBe(`    Select id, ${time} where qty > 0`);
  });

  it.each([
    ['TABLE trades', 'ts', 'trades 0'],
    ['TABLE trades', 'seen', undefined],
    ['TABLE trades', `ts - INTERVAL '2s'`, 'trades 2000'],
    ['TABLE trades', `date_trunc('day', ts)`, undefined],
    [MINUTES, 'e', 'trades 0'],
    [MINUTES, 's', 'trades 60000'],
    [`SELECT window_start s FROM trades GROUP BY SESSION(ts, '1m')`, 's', undefined],
    [`SELECT e, max(n) FROM (${MINUTES}) m GROUP BY e`, 'e', 'trades 0'],
    ['SELECT ts FROM trades UNION ALL SELECT ts FROM clicks', 'ts', 'trades 0, clicks 0'],
    ['SELECT ts FROM trades UNION ALL SELECT seen FROM trades', 'ts', undefined],
    [`SELECT t.ts FROM ${NEAR}`, 'ts', 'trades 0, quotes 2000'],
    [`SELECT q.ts FROM ${NEAR}`, 'ts', 'quotes 0, trades 5000'],
    ['SELECT ts FROM trades JOIN customers ON symbol = name', 'ts', 'trades 0'],
    ['SELECT ts FROM trades ORDER BY price LIMIT 5', 'ts', undefined],
    [`SELECT ts FROM trades WHERE ts > now() - INTERVAL '1h'`, 'ts', undefined],
  ])('is followed through %s in %s', (from, time, expected) => expect(windowLags(from, time)).toBe(expected));

  it('bounds a join of streams or of windows, and never one of tables', () => {
    expect(reaches(`SELECT 1 FROM ${NEAR}`)).toEqual([2000, 5000]);
    expect(reaches(`SELECT 1 FROM trades t JOIN (${MINUTES}) m ON qty = n AND ts >= s AND ts < e`)).toEqual([
      0, 60000,
    ]);
    expect(reaches(`SELECT 1 FROM (${MINUTES}) a JOIN (${MINUTES}) b ON a.e = b.s`)).toEqual([60000, -60000]);
    expect(
      reaches('SELECT 1 FROM trades t JOIN quotes q ON t.symbol = q.symbol AND t.ts < q.ts'),
    ).toBeUndefined();
    expect(reaches('SELECT 1 FROM orders JOIN customers ON at = since')).toBeUndefined();
    expect(reaches('SELECT 1 FROM orders JOIN trades ON at = ts')).toBeUndefined();
  });

  it('removes a window at its end plus the retention, though the query shows neither edge', () => {
    const sql = `WITH w AS (SELECT count(*) FROM trades GROUP BY TUMBLE(ts, '1m')) TABLE w WITH (retention = 1000)`;
    expect(nodes(sql, 'deadline')).toMatchObject([{ inclusive: true, time: [{ source: 'trades', lag: 0 }] }]);
    expect(tree(sql)[2]).toContain(`window_start + '00:01:01'`);
  });

  it('warns of windows that only advanceWatermark closes', () => {
    const sql = `SELECT count(*) FROM clicks GROUP BY TUMBLE(ts, '1m')`;
    expect([planned(sql).warnings, planned(`${MINUTES} EMIT ON WINDOW CLOSE`).warnings]).toEqual([[], []]);
    expect(planned(`${sql} EMIT ON WINDOW CLOSE`).warnings).toEqual([expect.stringContaining('"clicks"')]);
    expect(planned(`${sql} WITH (retention = 1)`).warnings).toEqual([expect.stringContaining('retention')]);
  });

  it.each([
    ['SELECT customer, max(total) FROM orders GROUP BY 1', ''],
    ['SELECT max(price) FROM trades', ''],
    ['SELECT count(DISTINCT price) FROM trades', 'Aggregate'],
    ['SELECT symbol, count(*) FROM trades GROUP BY 1', 'Aggregate Result'],
    [`SELECT symbol, count(*) FROM trades WHERE ts > now() - INTERVAL '1h' GROUP BY 1`, ''],
    [MINUTES, 'Result'],
    [`${MINUTES} EMIT ON WINDOW CLOSE`, ''],
    [`${MINUTES} WITH (retention = 1)`, ''],
    [`SELECT e, max(n) FROM (${MINUTES}) m GROUP BY e WITH (retention = 1)`, 'Aggregate'],
    [`SELECT DISTINCT ON (e) * FROM (${MINUTES}) m`, 'Result'],
    ['SELECT * FROM trades ORDER BY price LIMIT 5', ''],
    [`SELECT bid FROM ${NEAR}`, ''],
    ['SELECT bid FROM trades JOIN quotes USING (symbol)', 'Inner'],
  ])('lets %s grow in %j', (sql, expected) => {
    expect(
      planned(sql)
        .unbounded.map((line) => /\w+/.exec(line)![0])
        .join(' '),
    ).toBe(expected);
  });
});
