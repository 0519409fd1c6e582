import { beforeAll, describe, expect, it } from '@jest/globals';
import { errorOf, expectRefusal, planScript } from '../../../../test/planning.js';
import { loadParser } from '../index.js';

/** Each line is a query, with `^` at the place to blame, and after `=>` some words of the message. */
function cases(table: string): string[][] {
  return table
    .trim()
    .split('\n')
    .map((line) => line.trim().split(' => '));
}

const refusedAs = (code: string) => (sql: string, words: string) =>
  expectRefusal(`CREATE VIEW v AS ${sql}`, code, words);

beforeAll(() => loadParser());

describe('a query', () => {
  it.each(
    cases(`
    SELECT id FROM orders ^FOR UPDATE => FOR UPDATE
    SELECT id FROM orders ^FOR READ ONLY => FOR READ ONLY
    SELECT id ^INTO t FROM orders => SELECT INTO
    SELECT id FROM orders ^TABLESAMPLE system (1) => TABLESAMPLE
    SELECT id FROM ^ONLY orders => ONLY
    SELECT id FROM orders ORDER BY id FETCH FIRST 1 ROW WITH ^TIES => WITH TIES
    SELECT id FROM orders ORDER BY id ^USING > => USING
    SELECT id FROM orders ^WINDOW w AS () => WINDOW
    WITH ^RECURSIVE r AS (SELECT 1) SELECT * FROM r => WITH RECURSIVE
    WITH ^d AS (DELETE FROM orders RETURNING id) SELECT 1 => other than SELECT
    WITH unused AS (SELECT 1 FROM orders ^FOR SHARE) SELECT 1 => FOR SHARE
    ^VALUES (1) => VALUES
    SELECT 1 ^INTERSECT SELECT 1 => INTERSECT
    SELECT 1 ^EXCEPT ALL SELECT 1 => EXCEPT
    SELECT 1 FROM orders GROUP BY ^GROUPING SETS ((id), ()) => GROUPING SETS
    SELECT 1 FROM orders GROUP BY ^ROLLUP (id) => ROLLUP
    SELECT 1 FROM orders GROUP BY ^DISTINCT id => GROUP BY DISTINCT
    SELECT 1 FROM orders ^NATURAL JOIN customers => NATURAL JOIN
    SELECT 1 FROM orders JOIN customers ^USING (id) AS j => alias after USING
    SELECT 1 FROM orders, ^LATERAL (SELECT 1) s => LATERAL
    SELECT 1 FROM ^generate_series(1, 2) => a function in FROM
    SELECT 1 FROM orders, ^customers => without an equality
    SELECT 1 FROM orders o ^JOIN customers c ON o.id < c.id => without an equality
    SELECT 1 FROM orders o LEFT ^JOIN customers c ON o.id = c.id OR o.qty = c.id => without an equality
    SELECT 1 FROM orders o LEFT ^JOIN customers c ON o.id = c.id AND greatest(at, since) < now() => both sides
    SELECT 1 FROM orders o WHERE ^EXISTS (SELECT FROM customers WHERE id > o.id) => without an equality
    SELECT (SELECT max(id) FROM customers WHERE id = ^customer) FROM orders => correlated
    SELECT 1 FROM orders WHERE qty IN (SELECT count(*) FROM customers WHERE id = ^customer) => correlated
    SELECT 1 FROM orders WHERE EXISTS (SELECT FROM customers WHERE id IN (SELECT 1 WHERE ^total > 0)) => correlated
    SELECT 1 FROM orders WHERE EXISTS (SELECT FROM customers WHERE id = ^customer OR since < now()) => enclosing query
    SELECT ^(SELECT id FROM orders) => several rows
    SELECT 1 FROM orders WHERE id ^> ALL (SELECT 1) => > ALL
    SELECT 1 FROM orders WHERE (id, customer) ^NOT IN (SELECT 1, 2) => several columns
    SELECT ^ARRAY(SELECT 1) => ARRAY
    SELECT ^ARRAY[id] FROM orders => an array
    SELECT ^at - at FROM orders => extract(epoch
    SELECT ^$1 => parameter
    SELECT ^string_agg(note, ',') FROM orders => string_agg
    SELECT ^sum(qty ORDER BY id) FROM orders => ORDER BY in sum
    SELECT ^sum(qty) OVER () FROM orders => window function sum
    SELECT ^rank() OVER () FROM orders => window function rank
    SELECT ^row_number() OVER (ORDER BY id) FROM orders => upper bound
    SELECT * FROM (SELECT ^row_number() OVER () n FROM orders) s WHERE n > 1 => upper bound
    SELECT * FROM (SELECT ^row_number() OVER () n FROM orders) s WHERE n < 3 OR n = 9 => upper bound
    SELECT * FROM (SELECT ^row_number() OVER () n FROM orders LIMIT 9) s WHERE n < 3 => upper bound
    SELECT row_number() ^OVER (ROWS 1 PRECEDING) FROM orders => frame
    SELECT row_number() OVER () a, ^row_number() OVER (ORDER BY id) b FROM orders => second row_number
    SELECT * FROM (SELECT id FROM orders ORDER BY ^id) s => ORDER BY without LIMIT
    SELECT id FROM orders LIMIT ^qty => must be a constant
    SELECT ^now() => now() in this place
    SELECT 1 FROM orders WHERE now() > ^now() => now() in this place
    SELECT 1 FROM orders WHERE at ^= now() => = with now()
    SELECT 1 FROM orders WHERE at > ^now() - INTERVAL '1 month' => has months
    SELECT 1 FROM orders WHERE at > ^now() - qty * INTERVAL '1 day' => varies
    SELECT ^random() => random
    SELECT ^tumble_start(ts, '1s') FROM trades => window_start
    SELECT 1 FROM trades GROUP BY TUMBLE(ts, ^'1 month') => months
    SELECT 1 FROM trades GROUP BY TUMBLE(ts, ^qty * INTERVAL '1s') => must be a constant
    SELECT 1 FROM trades GROUP BY TUMBLE(ts, '1s'), ^SESSION(ts, '1s') => second window`),
  )('is refused by name: %s', refusedAs('UNSUPPORTED_SQL'));

  it.each(
    cases(`
    SELECT id, ^qty AS id FROM orders => two columns "id"
    SELECT ^id FROM orders JOIN customers ON customer = customers.id => ambiguous
    SELECT 1 FROM orders, ^orders => twice
    SELECT ^orders.id FROM orders o => not among the names in FROM
    SELECT 1 FROM ^customers c (a, b, c, d, e) => 5 names for 4
    ^SELECT FROM orders => at least one column
    SELECT 1 FROM orders WHERE ^qty => must be boolean
    SELECT ^note, count(*) FROM orders => must be in GROUP BY
    SELECT qty + 1 FROM orders GROUP BY qty + 1 HAVING ^qty > 0 => must be in GROUP BY
    SELECT ^ts FROM trades GROUP BY TUMBLE(ts, '1s') => must be in GROUP BY
    SELECT 1 FROM orders GROUP BY qty HAVING EXISTS (SELECT FROM customers WHERE id = ^customer) => must be in GROUP BY
    SELECT count(*) n FROM orders GROUP BY ^n => cannot hold an aggregate
    SELECT 1 FROM orders WHERE ^count(*) > 0 => cannot stand in WHERE
    SELECT sum(^count(*)) FROM orders => another aggregate
    SELECT ^sum(note) FROM orders => no aggregate sum(text)
    SELECT ^sum(*) FROM orders => one argument
    SELECT id FROM orders ORDER BY ^2 => from 1 to 1
    SELECT DISTINCT qty FROM orders ORDER BY ^id => only what is selected
    SELECT DISTINCT ON (qty) id FROM orders ORDER BY ^id, qty => must start with
    SELECT id FROM orders LIMIT ^-1 => negative
    SELECT 1 UNION ALL ^SELECT 1, 2 => must have 1 column
    SELECT ^id FROM orders UNION ALL SELECT name FROM customers => cannot mix int and text
    SELECT 1 FROM orders WHERE id ^IN (SELECT 1, 2) => must have 1 column
    WITH unused AS (SELECT 1 ^+ true) SELECT 1 => no operator
    SELECT ^TUMBLE(ts, '1s') FROM trades => an item of GROUP BY
    SELECT 1 FROM trades GROUP BY ^HOP(ts, '1s') => HOP(time, slide, size)
    SELECT 1 FROM trades GROUP BY ^HOP(ts, '2s', '1s') => cannot exceed
    SELECT 1 FROM trades GROUP BY SESSION(ts, ^'0') => positive
    SELECT 1 FROM trades GROUP BY TUMBLE(^qty, '1s') => must be timestamp
    SELECT count(*) FROM trades ^EMIT ON WINDOW CLOSE => needs a window
    SELECT 1 FROM trades GROUP BY TUMBLE(^seen, '1s') EMIT ON WINDOW CLOSE => no window would close
    ^SELECT * FROM trades WITH (retention = 1) => retention needs
    ^SELECT 1 FROM trades GROUP BY TUMBLE(seen, '1s') WITH (retention = 1) => retention needs`),
  )('is refused as wrong: %s', refusedAs('INVALID_SQL'));

  it.each(
    cases(`
    SELECT ^"userid" FROM orders => Did you mean "userId"
    SELECT ^o.totl FROM orders o => Did you mean "total"
    SELECT 1 FROM orders JOIN customers USING (id, ^qty) => the right side has no column "qty"
    SELECT 1 FROM trades WHERE ^window_end > ts GROUP BY TUMBLE(ts, '1s') => gives it to SELECT
    SELECT 1 a UNION SELECT 2 ORDER BY ^b => the UNION has no column`),
  )('is refused for a column: %s', refusedAs('UNKNOWN_COLUMN'));

  it('is refused for a topic, even in a WITH that nothing reads', () => {
    refusedAs('UNKNOWN_TOPIC')('WITH unused AS (SELECT * FROM ^order_s) SELECT 1', 'Did you mean "orders"');
  });
});

describe('limits', () => {
  const nest = (depth: number, wrap: (inner: string) => string, core: string) =>
    Array.from({ length: depth }).reduce<string>(wrap, core);
  const list = (length: number, item: (n: number) => string, separator = ', ') =>
    Array.from({ length }, (_, n) => item(n)).join(separator);
  const chain = (length: number, step: (last: string) => string) =>
    `WITH c0 AS (SELECT qty FROM trades), ${list(length, (n) => `c${n + 1} AS (${step(`c${n}`)})`)} TABLE c${length}`;

  it.each([
    ['subqueries', nest(495, (inner) => `SELECT qty + qty qty FROM (${inner}) s`, 'SELECT qty FROM orders')],
    ['IN', nest(245, (inner) => `SELECT id FROM orders WHERE id IN (${inner})`, 'SELECT id FROM orders')],
    [
      'guards',
      `SELECT ${nest(490, (inner) => `CASE WHEN qty > 0 THEN ${inner} END`, '1 / qty IN (SELECT 1)')} FROM orders`,
    ],
    ['a grouped sum', `SELECT id${' + 1'.repeat(495)} FROM orders GROUP BY 1`],
    ['unions of one WITH', chain(60, (last) => `TABLE ${last} UNION ALL TABLE ${last}`)],
    ['columns', `SELECT ${list(1600, (n) => `qty + ${n} a${n}`)} FROM trades`],
  ])('leave room for %s', (_, sql) => {
    const [{ plan, lines }] = planScript(`EXPLAIN ${sql}`);
    expect(JSON.stringify([plan, lines]).length).toBeLessThan(5_000_000);
  });

  it.each([
    ['1 MiB', `SELECT '${'é'.repeat(2 ** 19)}'`],
    ['500 deep', `SELECT ${'('.repeat(501)}1${')'.repeat(501)}`],
    ['500 deep', list(600, () => 'SELECT 1', ' UNION ALL ')],
    ['500 deep', `SELECT 1 FROM ${list(20_000, () => 'a', ' CROSS JOIN ')}`],
    ['1,600 columns', `SELECT ${list(1601, (n) => `qty a${n}`)} FROM trades`],
    ['1,600 columns', `SELECT ${list(1600, (n) => `qty a${n}`)} FROM orders`],
    ['1,600 columns', chain(20, (last) => `SELECT *, * FROM ${last}`)],
    ['63 bytes', `SELECT 1 ${'a'.repeat(64)}`],
    ['1,000 windows', `SELECT 1 FROM trades GROUP BY HOP(ts, '1s', '1001s')`],
    [
      '1,000 scans',
      `SELECT 1 FROM orders WHERE ${list(600, () => 'id IN (SELECT qty FROM orders)', ' OR ')}`,
    ],
    ['too large', chain(60, (last) => `SELECT a.qty FROM ${last} a JOIN ${last} b USING (qty)`)],
  ])('refuse what passes %s', (words, sql) => {
    const { code, message } = errorOf(() => planScript(`EXPLAIN ${sql}`));
    expect([code, message]).toEqual(['LIMIT_EXCEEDED', expect.stringContaining(words)]);
  });
});
