import assert from 'node:assert/strict';
import { beforeAll, expect, it } from '@jest/globals';
import fc from 'fast-check';
import {
  assertClearError,
  campaign,
  FUZZ_TIMEOUT,
  mutatedText,
  unlessRefused,
} from '../../../../test/fuzzing.js';
import { ViewRig } from '../../../../test/plan-rigs.js';
import { planScript, sourceInputs } from '../../../../test/planning.js';
import { loadParser, Script, sourceNamesIn } from '../index.js';
import { isComment, lexemesOf } from '../parse/lexemes.js';
import { scanTokens } from '../parse/parse.js';
import { SourceText } from '../parse/source-text.js';
import { tokenize } from '../parse/tokens.js';

const QUERIES = [
  `SELECT symbol, window_start, first_value(price ORDER BY ts) o, sum(price * qty) / sum(qty) FROM trades
     GROUP BY TUMBLE(ts, INTERVAL '1 minute'), symbol EMIT ON WINDOW CLOSE`,
  `SELECT count(*) FROM trades t JOIN quotes q USING (symbol, ts) GROUP BY HOP(ts, '1s', '2s')
     HAVING window_end > now() - INTERVAL '1' DAY EMIT ON UPDATE`,
  `SELECT window_end, max(qty) FILTER (WHERE price > 0) FROM trades GROUP BY SESSION(ts, '5 s') WITH (retention = 5)`,
  `WITH r AS (SELECT id, row_number() OVER (PARTITION BY customer ORDER BY at DESC) n FROM orders)
     SELECT r.id, (SELECT max(qty) FROM trades) FROM r LEFT JOIN customers c ON c.id = r.n WHERE n < 3`,
  `SELECT id, note FROM orders o WHERE id NOT IN (SELECT qty FROM trades WHERE price = o.total)
     UNION ALL SELECT 1, NULL ORDER BY 1 NULLS FIRST LIMIT 5 OFFSET 1`,
  `SELECT DISTINCT ON (name) name, doc -> 'a' ->> 0 "é" FROM customers c
     WHERE EXISTS (SELECT * FROM orders WHERE customer = c.id) ORDER BY name, since`,
  `SELECT t.*, bid FROM trades t FULL JOIN quotes q ON q.symbol = t.symbol
     AND q.ts BETWEEN t.ts - INTERVAL '2 seconds' AND t.ts`,
  `SELECT CASE WHEN qty > 1 THEN total::numeric(5, 1) ELSE coalesce("userId", -1) END x, avg(DISTINCT qty) FROM orders
     WHERE at::date = current_date OR at >= date_trunc('week', now(), 'Europe/Berlin') GROUP BY 1`,
  `SELECT s.page, n FROM (SELECT page, count(*) FROM clicks GROUP BY page) s (page, n), customers
     WHERE name = page AND name ILIKE 'a%' UNION SELECT note, qty FROM orders FETCH FIRST 2 ROWS ONLY`,
];
const STATEMENTS = [
  `CREATE SOURCE IF NOT EXISTS shop."Items" (a int8 NOT NULL, "B" varchar(3) DEFAULT 'x' || 1, c decimal(5, 1) DEFAULT -1.25,
     at timestamptz DEFAULT now(), j jsonb DEFAULT '{"a": 1}', WATERMARK FOR at AS at - INTERVAL '5' SECOND, PRIMARY KEY (a))`,
  `create source one (t timestamp, u uuid primary key default gen_random_uuid()) with (idle_timeout = '1s'); -- é
     CREATE /* ; /* é */ */ SOURCE two (a text DEFAULT E'\\';', b bytea DEFAULT $x$\\x01$x$); CREATE VIEW v AS TABLE two`,
  `CREATE SINK out FROM orders WITH (buffer_size = 1_024, mode = drop_oldest, x, y = false, z = -1.5e3)`,
  'DROP MATERIALIZED VIEW IF EXISTS a, "B".c CASCADE; SHOW COLUMNS FROM a; SHOW SINKS; EXPLAIN orders',
  'EXPLAIN CREATE VIEW v (a) WITH (bootstrap = false) AS (SELECT 1); EXPLAIN SELECT 2',
];
const WORDS =
  `RIGHT CROSS NATURAL LATERAL EXCEPT VALUES RECURSIVE ONLY FOR READ UPDATE ANY ARRAY IS TRUE QUALIFY WINDOW ROLLUP
  INTO NO DATA LIKE CHECK COLLATE TIES SYMMETRIC min stddev U& B'1' $1 $$ /* */ -- 1e9999 0x7f '' "" '1y' '-1s' '0'`.split(
    /\s+/,
  );

const views = mutatedText(QUERIES, WORDS).map((query) => `CREATE VIEW v AS ${query}`);
const scripts = fc.oneof(
  { weight: 6, arbitrary: views },
  { weight: 3, arbitrary: mutatedText(STATEMENTS, WORDS) },
  fc.string({ unit: fc.constantFrom(...WORDS, ...' \n;()\'"\\\x01é', 'create source ', 'e') }),
);

const CELLS = { text: 'a', numeric: '1.00', json: '{"a":[1]}', bigint: 1n, timestamp: 1000, date: 0 };

function run(planned, inputs) {
  const names = new Set(planned.map(({ plan }) => plan.shape.name));
  const shapes = [...inputs.values()].map(({ shape }) => shape).filter(({ name }) => !names.has(name));
  const rig = new ViewRig(shapes, structuredClone(planned.map(({ plan }) => plan)));
  const known = [...sourceInputs().values()].map(({ shape }) => shape);
  const rowOf = ({ fields }) => fields.map(({ type }) => CELLS[type] ?? 1);
  rig.commit(Object.fromEntries(known.map((shape) => [shape.name, [[1, rowOf(shape)]]])), 2000);
  rig.commit({ trades: 1e9, quotes: 1e9 }, 1e9);
}

/** Places differ with the layout. */
const meaningOf = (text: string) =>
  JSON.stringify(new Script('Owner', text).statements, (name, value) => {
    if (name === 'at' && typeof value === 'number') return undefined;
    if (name === 'text') return undefined;
    return typeof value === 'bigint' ? String(value) : value instanceof Map ? [...value] : value;
  });

beforeAll(() => loadParser());

it.each([...QUERIES.map((query) => `CREATE VIEW v AS ${query}`), ...STATEMENTS])('reads seed %#', (text) => {
  expect(new Script('Owner', text).statements).not.toEqual([]);
});

it(
  'plans a mangled script into views that run, or refuses it at a place in its text',
  () => {
    let ran = 0;
    const property = fc.property(scripts, (text) => {
      const inputs = sourceInputs();
      let planned;
      try {
        planned = planScript(text, inputs);
      } catch (error) {
        assertClearError(error);
        const { line, column } = error.details;
        if (!/^INVALID_(DEFINITION|OPTION)$/.test(error.code))
          assert.ok(column <= text.split(/\r\n?|\n/)[line - 1].length + 1, error.message);
        return;
      }
      if (planned.length !== 1) return;
      run(planned, inputs);
      ran++;
    });
    fc.assert(property, campaign(1200));
    expect(ran).toBeGreaterThan(20);
  },
  FUZZ_TIMEOUT,
);

it(
  'reads the same from a script in any layout, and the same view from the text that it keeps of a query',
  () => {
    const gap = fc.constantFrom(' ', '\t', '/* é😀 ; */', ' /* \n */ ');
    let read = 0;
    const property = fc.property(scripts, gap, (text, between) => {
      const script = unlessRefused(() => new Script('Owner', text));
      if (!script) return;
      read++;
      const spaced = tokenize(text).map((token) => token.text);
      assert.equal(meaningOf(spaced.join(between)), meaningOf(text));
      const sources = script.statements.flatMap(({ kind, name }) =>
        kind === 'createSource' ? name.name : [],
      );
      const valid = (name) => /^[\w.-]+$/.test(name);
      assert.deepEqual(sourceNamesIn(text).filter(valid), sources.filter(valid));
      for (const { query } of script.statements.filter((statement) => statement.query)) {
        const inputs = sourceInputs();
        const catalog = { find: ({ name }) => inputs.get(name), names: () => [] };
        const nodes = (each) => unlessRefused(() => each.plan('v', catalog, {}).lines.length);
        if (nodes(query)) assert.equal(nodes(Script.query('Owner', query.text)), nodes(query));
      }
    });
    fc.assert(property, campaign(500));
    expect(read).toBeGreaterThan(20);
  },
  FUZZ_TIMEOUT,
);

it(
  "finds the same comments and semicolons as Postgres's scanner",
  () => {
    const unit = fc.constantFrom(
      ...`' ' " " '' e' E'' \\ $$ $a$ $ /* */ -- - * ; ; a é 1`.split(' '),
      ...' \n\r\u2028',
      '/* /* */ ; */',
    );
    const marks = (tokens) => tokens.filter((text) => text === ';' || isComment(text));
    const property = fc.property(fc.string({ unit }), (text) => {
      const ours = Array.from(lexemesOf(text), (lexeme) => lexeme.text);
      let theirs;
      try {
        theirs = scanTokens(new SourceText(text, '')).map((token) => token.text);
      } catch {
        return;
      }
      assert.deepEqual(marks(ours), marks(theirs));
    });
    fc.assert(property, campaign(1000));
  },
  FUZZ_TIMEOUT,
);
