// The forms of query that the random views do not take, against Postgres under seeded writes.
import { PGlite } from '@electric-sql/pglite';
import { expect, it } from '@jest/globals';
import fc from 'fast-check';
import { bootSql } from './views.js';

const TABLES = ['a', 'b', 'c'];
const COLUMNS = '(id int PRIMARY KEY, x int, y int NOT NULL, l bigint, t text, j jsonb)';

const QUERIES = `
  SELECT id, y, a.t, b.x FROM a JOIN b USING (id, y)
  SELECT x, a.id p, b.id q, c.id r FROM a FULL JOIN b USING (x) FULL JOIN c USING (x)
  SELECT x, y FROM (SELECT l x FROM a) p RIGHT JOIN (SELECT x, y FROM b) q USING (x)
  SELECT s.p FROM ((SELECT x p FROM a) m JOIN (SELECT id q FROM b) n ON p = q) s LEFT JOIN c ON c.id = s.q
  SELECT a.t, c.y FROM a, b, c WHERE a.x = c.id AND b.l = c.id AND a.y < b.y
  SELECT b.l, a.t FROM a JOIN b ON a.id = b.l JOIN c ON c.id = a.id
  SELECT a.id, b.t FROM a LEFT JOIN b ON a.l = b.id AND b.y > 1 AND a.y < 3 WHERE a.x IS DISTINCT FROM b.x
  SELECT a.t, b.y FROM a FULL JOIN b ON a.x = b.x WHERE b.y > 1
  SELECT p, q FROM (SELECT max(x) p FROM a) m FULL JOIN (SELECT min(x) q FROM b) n ON p = q
  SELECT m.t, n.t u FROM (SELECT DISTINCT t FROM a) m FULL JOIN (SELECT DISTINCT t FROM b) n ON m.t = n.t
  SELECT a.id, b.x FROM a, b WHERE b.id = 2 AND a.y > b.y
  SELECT a.id, k FROM a LEFT JOIN (SELECT 7 k, x FROM b ORDER BY y, id LIMIT 1) s ON s.x > a.x
  SELECT a.id, b.id q FROM a LEFT JOIN b ON a.x = b.x AND b.y IN (SELECT x FROM c) AND EXISTS (SELECT FROM c WHERE c.id = a.y)
  SELECT a.id, b.id q FROM a LEFT JOIN b ON a.y <> 0 AND 6 / nullif(a.y, 0) = b.x
  SELECT a.id, a.t, a.j, count(b.id) n FROM a LEFT JOIN b ON b.x = a.id GROUP BY a.id
  SELECT x + 1 k, sum(6 / y) FILTER (WHERE y <> 0) s, count(*) / 2 h FROM a GROUP BY k HAVING count(*) > (SELECT min(y) FROM b)
  SELECT x FROM a GROUP BY x HAVING count(*) NOT IN (SELECT x FROM b WHERE b.y = a.x)
  SELECT x IN (SELECT y FROM b) k, count(*) FILTER (WHERE EXISTS (SELECT FROM c WHERE c.x = a.y)) n FROM a GROUP BY 1
  SELECT count(*) n FROM a GROUP BY y * INTERVAL '1 day'
  SELECT j, count(*) n FROM a GROUP BY j
  SELECT 1 k FROM a HAVING true
  SELECT (SELECT count(*) FROM a) n, (SELECT t FROM b WHERE id = 1) t, EXISTS (SELECT FROM c WHERE y = 3) e
  SELECT id, x IN (SELECT x FROM b) p, x NOT IN (SELECT l FROM b WHERE b.t = a.t) q FROM a
  SELECT id, x IN (SELECT x FROM b WHERE b.y > a.y) p, x IN (SELECT x FROM b WHERE a.y > 1) q FROM a
  SELECT id, NULL::int IN (SELECT y FROM b) p, 2 <> ALL (SELECT DISTINCT x FROM b) q FROM a
  SELECT id FROM a WHERE (x, t) IN (SELECT y, t FROM b) OR (id, y) NOT IN (SELECT y, id FROM c)
  SELECT id FROM a WHERE NOT EXISTS (SELECT a.id FROM b WHERE b.x = a.x AND b.y IN (SELECT x FROM c WHERE c.t = b.t) LIMIT 1)
  SELECT id, CASE y + 0 WHEN 0 THEN NULL ELSE 6 / y IN (SELECT x FROM b) END p FROM a
  SELECT id FROM a WHERE y = 0 OR EXISTS (SELECT FROM b WHERE b.x = 6 / a.y)
  SELECT q FROM (SELECT y, 6 / y q FROM a) s WHERE y <> 0 AND q > 2
  SELECT DISTINCT ON (x) x, t FROM a ORDER BY x, y DESC, id
  SELECT a.id, s.t FROM a LEFT JOIN (SELECT DISTINCT ON (x) * FROM b ORDER BY x, id DESC) s ON s.x = a.x
  WITH r AS (SELECT id, x, row_number() OVER (PARTITION BY x ORDER BY y, id) n FROM a) SELECT p.id, q.n FROM r p LEFT JOIN r q ON p.x = q.x AND q.n BETWEEN 2 AND 3 WHERE p.n = 1
  SELECT x, n FROM (SELECT x, row_number() OVER (ORDER BY count(*) DESC, x) n FROM a GROUP BY x) s WHERE n < 3
  SELECT x, t FROM a UNION SELECT l, 'k' FROM b UNION ALL SELECT NULL, t FROM c
  SELECT count(*) n FROM (SELECT id FROM a UNION ALL SELECT max(x) FROM b UNION ALL SELECT 1) s
  (SELECT id FROM a ORDER BY y, id LIMIT 2) UNION ALL SELECT id FROM b ORDER BY 1 OFFSET 1
  WITH s AS (SELECT x, count(*) n FROM a GROUP BY x) TABLE s UNION ALL TABLE s
  WITH s AS (SELECT x, count(*) n FROM a GROUP BY x) SELECT p.x, q.n FROM s p LEFT JOIN s q ON p.n = q.x`
  .trim()
  .split(/\s*\n\s*/);

const small = fc.integer({ min: 0, max: 3 });
const write = fc.record({
  table: fc.constantFrom(...TABLES),
  removes: fc.constantFrom(true, false, false),
  row: fc.record({
    id: fc.integer({ min: 0, max: 5 }),
    x: fc.option(small),
    y: small,
    l: fc.option(small),
    t: fc.constantFrom('p', 'q', null),
    j: fc.constantFrom({ a: 1 }, [2], null),
  }),
});

const text = (value) => (typeof value === 'object' ? JSON.stringify(value) : String(value));
const sorted = (rows) =>
  rows
    .map((row) =>
      Object.entries(row)
        .map(([name, value]) => `${name} ${text(value)}`)
        .join(),
    )
    .sort();

it('keeps each form of query equal to its answer in Postgres, and fails on no row', async () => {
  const db = new PGlite();
  await db.exec(TABLES.map((table) => `CREATE TABLE ${table} ${COLUMNS}`).join(';'));
  const { push, remove, rows, metrics } = await bootSql(
    [
      ...TABLES.map((table) => `CREATE SOURCE ${table} ${COLUMNS}`),
      ...QUERIES.map((query, n) => `CREATE VIEW v${n} AS ${query}`),
    ].join(';'),
    { workers: 0 },
  );
  const seen = QUERIES.map(() => new Set());
  const commits = fc.sample(fc.array(write, { minLength: 3, maxLength: 3 }), {
    seed: Number(process.env.SQL_SEED ?? 1),
    numRuns: Number(process.env.SQL_RUNS ?? 60),
    unbiased: true,
  });
  for (const writes of commits) {
    for (const { table, removes, row } of writes) {
      await (removes ? remove(table, { id: row.id }) : push(table, { ...row }));
      await db.query(`DELETE FROM ${table} WHERE id = $1`, [row.id]);
      if (!removes)
        await db.query(`INSERT INTO ${table} VALUES ($1, $2, $3, $4, $5, $6)`, Object.values(row));
    }
    for (const [n, query] of QUERIES.entries()) {
      const expected = sorted((await db.query(query)).rows);
      expect([query, sorted(await rows(`v${n}`)), metrics(`v${n}`).failedRows]).toEqual([query, expected, 0]);
      if (expected.length > 0) seen[n].add(expected.join());
    }
  }
  await db.close();
  expect(QUERIES.filter((_, n) => seen[n].size === 0)).toEqual([]);
}, 300_000);
