import { PGlite } from '@electric-sql/pglite';
import { afterAll, beforeAll, describe, expect, it } from '@jest/globals';
import fc from 'fast-check';
import { compile, compileRowEncoder, RingsideError, Schema } from '../../data/src/index.js';
import { bindCondition } from './bind/bind.js';
import { topicScope } from './bind/scope.js';
import type { Expression } from './expression.js';
import { generate } from './generate.js';
import { FilterCompiler, loadParser } from './index.js';
import { parseCondition } from './parse/parse.js';
import { ROUTINES } from './routines/catalog.js';

const SEED = Number(process.env.SQL_SEED ?? 1);
const RUNS = Number(process.env.SQL_RUNS ?? 800);
const ROWS = 16;

const UUIDS = ['00000000-0000-0000-0000-000000000000', 'A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11'];

/** Each type has a nullable column of its name, and a column `<name>2` that is not nullable. */
// prettier-ignore
const TYPES = {
  b: ['boolean', 'boolean', [true, false]],
  s: ['smallint', 'int2', [0, 1, -1, 2, 7, 32767, -32768]],
  i: ['int', 'int4', [0, 1, -1, 2, 3, -7, 100, 16777217, 2147483647, -2147483648]],
  l: ['bigint', 'int8', [0n, 1n, -3n, 100n, 9007199254740993n, 2n ** 63n - 1n, -(2n ** 63n)]],
  r: ['real', 'float4', [0, -0, 1, 0.1, -2.5, 1234565, 16777216, 3e38, 1e-30, NaN, Infinity]],
  d: ['double', 'float8', [0, -0, 1, 0.1, 1.5, -2.5, 1e15, 1e-5, 1e308, 2 ** 53, NaN, Infinity, -Infinity]],
  n: ['numeric', 'numeric', ['0', '0.00', '1', '1.0', '1.50', '-2.5', '0.1', '0.00007', '9999.99', '-12345678901234567890.123']],
  t: ['text', 'text', ['', 'a', 'A', 'abc', ' a b ', 'a%c', 'a_', 'é', 'É😀', '\uffee', '😀', '1', '-2.5', 'true']],
  u: ['uuid', 'uuid', UUIDS],
  y: ['bytes', 'bytea', [[], [0], [1, 2], [1, 2, 3], [255]].map((bytes) => Uint8Array.from(bytes))],
  j: ['json', 'jsonb', [{}, [], 1, 'a', true, { a: 1 }, { a: null }, { bb: [1, 'a'], a: { a: 1.5 } }, { a: { a: 1.5 }, bb: [1, 'a'] }, [1, 'a', [2], { a: 1 }], [null]]],
  ts: ['timestamp', 'timestamp', ['1970-01-01 00:00:00', '1969-12-31 23:59:59.999999', '2024-02-29 12:34:56.789012', '2021-01-03 00:00:00', '2023-01-31 23:00:00.5']],
  dt: ['date', 'date', ['1970-01-01', '1969-12-31', '2024-02-29', '2021-01-03', '2024-12-30']],
  // A count. Its products here stay within 2^53, past which it fails and a bigint does not.
  c: ['int53', 'int8', [0, 1, -1, 2, 7, 100, -40000]],
} as const;

type Kind = keyof typeof TYPES;
const KINDS = Object.keys(TYPES) as Kind[];

const schema = new Schema({
  kind: 'view',
  name: 'things',
  columns: [
    ...KINDS.flatMap((kind) => [
      { name: kind, type: `${TYPES[kind][0]}?` },
      { name: `${kind}2`, type: TYPES[kind][0] },
    ]),
    { name: 'at', type: 'int' },
  ],
  visible: 2 * KINDS.length + 1,
  key: undefined,
});
const chunk = schema.rows.allocate(ROWS);
const compiler = new FilterCompiler(schema);
let db: PGlite;

function literal(kind: Kind, value: unknown): string {
  let text = Object.is(value, -0) ? '-0' : String(value);
  if (kind === 'j') text = JSON.stringify(value);
  if (kind === 'y' && value) text = `\\x${Buffer.from(value as Uint8Array).toString('hex')}`;
  return `${value === null ? 'NULL' : `'${text}'`}::${TYPES[kind][1]}`;
}

beforeAll(async () => {
  db = new PGlite();
  await loadParser();
  const columns = KINDS.flatMap((kind) => [`${kind} ${TYPES[kind][1]}`, `${kind}2 ${TYPES[kind][1]}`]);
  // One query for each row, so that a row that fails does not hide the others.
  await db.exec(`
    SET timezone = 'UTC';
    CREATE TABLE things (at int, ${columns.join(', ')});
    CREATE FUNCTION answers(expression text, rows int) RETURNS text[] LANGUAGE plpgsql AS $$
    DECLARE found text[]; answer text;
    BEGIN
      FOR n IN 0..rows - 1 LOOP
        BEGIN
          EXECUTE format('SELECT (%s)::text FROM things WHERE at = %s', expression, n) INTO answer;
        EXCEPTION
          WHEN data_exception THEN answer := 'fails';
          WHEN OTHERS THEN RETURN array_fill('refused'::text, ARRAY[rows]);
        END;
        found := array_append(found, answer);
      END LOOP;
      RETURN found;
    END $$`);
  const encode = compileRowEncoder(schema, schema.columns);
  for (let at = 0; at < ROWS; at++) {
    const cells = KINDS.flatMap((kind, k) => {
      const values: readonly unknown[] = TYPES[kind][2];
      const optional = [...values, null];
      return [
        { kind, name: kind, value: optional[(at + k) % optional.length] },
        { kind, name: `${kind}2`, value: values[(at + (at >> 1)) % values.length] },
      ];
    });
    encode({ at, ...Object.fromEntries(cells.map(({ name, value }) => [name, value])) }, at, at, chunk);
    await db.exec(
      `INSERT INTO things VALUES (${at}, ${cells.map(({ kind, value }) => literal(kind, value))})`,
    );
  }
});

afterAll(() => db.close());

type Answer = string | null;

async function theirs(sql: string): Promise<Answer[]> {
  const result = await db.query<{ all: Answer[] }>('SELECT to_json(answers($1, $2)) AS all', [sql, ROWS]);
  return result.rows[0].all;
}

function orFails<T>(compute: () => T): T | 'fails' {
  try {
    return compute();
  } catch (error) {
    if (error instanceof RingsideError && error.code === 'EXPRESSION_FAILED') return 'fails';
    throw error;
  }
}

/** The expression as text, bound as a view would bind it, and cloned as if for another thread. */
function bindText(sql: string): Expression {
  const { expression } = bindCondition(parseCondition(`(${sql})::text IS NULL`), topicScope(schema));
  return structuredClone(expression.operands[0]);
}

function ours(sql: string): Answer[] {
  const expression = bindText(sql);
  const { bindings, setup, steps, result } = generate(expression);
  const run = compile<(...args: unknown[]) => Answer>(
    bindings,
    `return (chunk, at) => { ${setup} ${steps} return ${result}; };`,
  );
  const answers = Array.from({ length: ROWS }, (_, at) => orFails(() => run(chunk, at)));
  if (!expression.nullable) expect(answers).not.toContain(null);
  return answers;
}

function lines(text: string): string[] {
  return text.trim().split(/\s*(?:\n|;)\s*/);
}

async function differences(expressions: readonly string[]): Promise<string[]> {
  const found = [];
  for (const sql of expressions) {
    const expected = await theirs(sql);
    const actual = ours(sql);
    const at = actual.findIndex((answer, n) => answer !== expected[n]);
    if (at >= 0) found.push(`${sql} in row ${at} is ${actual[at]}, not ${expected[at]}`);
  }
  return found;
}

const NUMBERS = ['s', 'i', 'c', 'l', 'n', 'r', 'd'];
const pairs = (left: string[], right: string[], write: (a: string, b: string) => string[]) =>
  left.flatMap((a) => right.flatMap((b) => write(a, b)));

const TABLE: Record<string, string[]> = {
  comparisons: [
    ...pairs(KINDS, ['=', '<>', '<', '<=', '>', '>=', 'IS DISTINCT FROM'], (a, op) => [`${a} ${op} ${a}2`]),
    ...pairs(NUMBERS, NUMBERS, (a, b) => [`${a} < ${b}2`, `nullif(${a}, ${b}2) / 3`]),
    ...KINDS.flatMap((a) => [`greatest(${a}, ${a}2) = least(${a}, ${a}2)`, `${a} = ANY(ARRAY[${a}2, NULL])`]),
    ...lines(String.raw`
      dt < ts; ts = dt2; r = 0.1; r = '0.1'; r IN (0.1); r IN (0.1, 7); r IN (0.1, 7, d); i = 1.0; i > 1.5; l = 100.0
      i = 1.0000000000000000001; r = 16777217; i IN (1, 2.0, 9999999999); i NOT IN (1, NULL); n IN (1.5, 0); d IN ('NaN', 0)
      i = ANY('{}'); i <> ALL('{}'); i <> ALL('{1, 2}'); i = ANY(NULL); t = ANY('{a,"a%c", NULL ," a b "}'); i = ANY(ARRAY[]::int[])
      l = ANY(ARRAY[i, i2]); r = ANY(ARRAY[0.1]); j IN ('1.0', '{"a": 1}'); u = '{a0eebc999c0b4ef8bb6d6bb9bd380a11}'; t COLLATE "C" < 'b'
      i BETWEEN 0 AND 2; i NOT BETWEEN s AND l; i / 2 BETWEEN SYMMETRIC s2 / 2 AND n + 1; i IS NOT DISTINCT FROM NULL
      ts - ts2 < '1 mon'; ts - ts2 IN ('0', '1 day'); interval '1 mon' = interval '720 hours'; j->'a' < j2->0; j->0 = j2->'a'`),
  ],
  logic: lines(`
    b AND b2; b OR i > 0; NOT b; b AND NULL; b OR NULL; b IS TRUE; b IS NOT TRUE; b IS FALSE; b IS NOT FALSE; b IS UNKNOWN
    b IS NOT UNKNOWN; j IS NULL; t IS NOT NULL; i2 IS NULL; NULL IS NULL; 'yes' AND b; coalesce(i, n, 0); coalesce(NULL, t, 'x')
    CASE WHEN i = 0 THEN NULL ELSE 10 / i END; CASE i + 0 WHEN 1 THEN 'one' WHEN s THEN t END; CASE WHEN b THEN i WHEN b2 THEN d END
    greatest(i, n, NULL); least(t, 'b'); nullif(t, ''); nullif(dt, ts); coalesce(dt, ts); coalesce(i2, 1 / (i2 - i2))`),
  arithmetic: [
    ...pairs(NUMBERS, ['+', '-', '*', '/'], (a, op) => [`${a} ${op} ${a}2`, `${a} ${op} r`, `r ${op} ${a}`]),
    ...pairs(['s', 'i', 'c', 'l', 'n'], ['s', 'n'], (a, b) => [
      `${a} % ${b}2`,
      `mod(${a}2, ${a})`,
      `${a} / ${b}`,
    ]),
    ...pairs(NUMBERS, ['+', '-', 'abs'], (a, op) => [`${op}(${a})`]),
    ...lines(
      `1 / 3.0; 10000 / 3.0; 0.001 / 7; 1e3; 1.5e-3; 0x10 + 1_000; 0x1FFFFFFFFF; -2147483648 - 1; 99999999999999999999 + 1; i + '1'
      c * i; c + l; s * c; c * 100000 / 7; c + '1'; c * 9999999999; coalesce(c, i); coalesce(c, l)`,
    ),
  ],
  maths: [
    ...pairs(['i', 'c', 'n', 'd'], lines('round; trunc; floor; ceil; ceiling; sign; sqrt'), (a, name) => [
      `${name}(${a})`,
    ]),
    ...pairs(['n', 'd'], lines('ln; log; log10'), (a, name) => [`${name}(${a})${a === 'd' ? '::real' : ''}`]),
    ...['2', '-3', '0', '0.5', '1.25'].flatMap((by) => [`n ^ ${by}`, `power(n2, ${by})`]),
    ...lines(`
      round(n, 1); round(n, -2); round(i, 2); trunc(n, 1); trunc(n, -1); div(n, n2); pi(); exp(d)::real; exp(least(n, 50)); exp(-20.5)
      pow(n, 3); d ^ 2; power(d, -1); pow(d, 0.5)::real; power(d, d2)::real; 2 ^ 10; 1.0001 ^ 5000; (-1.01) ^ 1001; ln(1.00001); sqrt(2.0); 10.0 ^ 20`),
  ],
  'more maths': [
    ...lines('cbrt; sin; cos; tan; asin; acos; atan').flatMap((name) => [
      `${name}(d)::real`,
      `${name}(s)::real`,
    ]),
    ...lines(`
      atan2(d, d2)::real; radians(d); degrees(d); radians(i); log(2, n); log(n, n2); log(i, 1000); log(1.00001, n); log(0.5, l); log(n2, 1.0002)
      width_bucket(d, 0, 2, 4); width_bucket(d, 2, -2.5, s); width_bucket(1, d, d2, 3); width_bucket(d, -1e308::float8, 1.5e308, 10); width_bucket(i, 0, 10, 5)
      width_bucket(n, 0, 3, 6); width_bucket(n, 1.5, -2.5, s); width_bucket(1.0, n, n2, 7); width_bucket(n, 0, 1, i)`),
  ],
  'more text': lines(`
    initcap(t); initcap(t || 'éA o''neil_x 1ST' || t2); translate(t, 'a😀ab', 'é😀'); translate(t, t2, 'xy'); md5(t); md5(y); ascii(t); chr(nullif(s, 0)); chr(128512 + s)`),
  'building JSON': [
    // Only numbers that a double holds, and prints as they are written.
    ...[
      ...KINDS.filter((kind) => kind !== 'l' && kind !== 'n'),
      'l % 1000',
      'round(n % 1000)',
      'ts - ts2',
    ].flatMap((value) => [
      `to_jsonb(${value})`,
      `to_json(${value})::jsonb`,
      `jsonb_build_array(${value}, 'a', NULL)`,
      `jsonb_build_object('v', ${value}, t2, 1)`,
    ]),
    ...KINDS.filter((kind) => kind !== 'j').map((key) => `jsonb_build_object(${key}, 1)`),
    ...lines(`
      jsonb_build_array(); jsonb_build_object(); json_build_array(i, j)::jsonb; json_build_object('a', 1, 'a', t, '__proto__', j)::jsonb
      jsonb_build_object('a', jsonb_build_array(b2, 0, '')) -> 'a'; jsonb_extract_path(j, 'a', 'a'); jsonb_extract_path_text(j, 'bb', '1')
      jsonb_extract_path(j, t2); json_extract_path(j::json, 'a')::jsonb; json_extract_path_text(j::json, 'bb', '0'); jsonb_extract_path(j, 'a', NULL)`),
  ],
  casts: [
    ...pairs(NUMBERS, NUMBERS, (a, b) => [
      `(CASE WHEN abs(${a})::float8 < 'inf' THEN ${a} END)::${TYPES[b as Kind][1]}`,
    ]),
    ...KINDS.map((a) => `${a}::text::${TYPES[a][1]}`),
    ...lines(String.raw`
      t::int; t::numeric; t::float8; t::boolean; t::jsonb; t::uuid; t::bytea; b::int; i::boolean; ts::date; dt::timestamp; d::int; n::numeric(5,1)
      n::numeric(2,-1); n::numeric(3); t::varchar(2); j::int; j::boolean; (j#>'{a,a}')::numeric; (j->'a')::float8; CAST(i AS text)
      ' 12 '::int; '1e3'::numeric; 'a\\\001'::bytea; timestamp '2024-01-02T03:04'; timestamptz '2024-01-02 03:04:05 +02:00'::timestamp
      date '2024-01-02 23:00:00-05'; '[1e21, 1e-7]'::jsonb #>> '{0}'; 1e-5::float8; 1e15::float8; 123456789012345::float8; 1e6::real
      4611686016279904256::float8; 33554448::real; 1e23::float8; '-0'::float8 - d`),
  ],
  text: [
    ...KINDS.flatMap((a) => [`t2 || ${a}`, `concat(${a}, '-', ${a}2)`]),
    ...pairs(
      ['LIKE', 'NOT LIKE', 'ILIKE', 'NOT ILIKE'],
      lines(String.raw`'a%'; '_'; '%_c'; 'a\%c'; 'é_'; '%a%b%'; t2; 'a!_' ESCAPE '!'; '\' ESCAPE ''`),
      (op, pattern) => [`t ${op} ${pattern}`],
    ),
    ...lines(`
      y || y2; i || 'x'; 'a' || 'b'; concat_ws(t, i, NULL, t2); lower(t); upper(t); length(t); char_length(t); character_length(t); octet_length(t)
      length(y); octet_length(y); substring(t FROM 2); substring(t FROM s FOR 2); substring(t FOR 1); substr(t, s); substr(t, 0, s); left(t, s)
      right(t, s); position(t2 IN t); strpos(t, '😀'); starts_with(t, t2); replace(t, t2, '$&'); split_part(t, ' ', s); split_part(t, t2, -1)
      repeat(t, s % 4); reverse(t); trim(t); trim(BOTH 'a😀' FROM t); ltrim(t); ltrim(t, 'ab'); rtrim(t); trim(TRAILING 'c' FROM t)
      lpad(t, 4); lpad(t, s % 9, t2); rpad(t, 2); rpad(t, 5, '😀x'); lower('ΟΔΟΣ İ'); 'aab' LIKE '%ab'; 'abab' LIKE '%a_'; 'a%' LIKE 'a%%' ESCAPE '%'`),
  ],
  times: [
    ...pairs(
      lines('year; quarter; month; week; day; hour; minute; second; milliseconds; microseconds'),
      ['ts'],
      (field) => [`extract(${field} FROM ts)`, `date_trunc('${field}', ts)`],
    ),
    ...pairs(lines('dow; isodow; doy; isoyear; week; epoch'), ['ts', 'dt'], (field, a) => [
      `extract(${field} FROM ${a})`,
    ]),
    ...lines('epoch; year; month; day; hour; minute; second').map(
      (field) => `extract(${field} FROM ts - ts2 + interval '14 mon')`,
    ),
    ...lines(`
      ts + interval '1 month'; ts - interval '1 year 2 days 03:00:00.000001'; interval '1.5 hours' + ts; dt + interval '1 mon'; interval '1d' + dt
      dt - interval '5' second; ts - ts2; ts - dt; dt - dt2; dt + s; s + dt; dt - 1; ts + '1 day'; ts - '2020-01-01'; -(ts - ts2); (ts - ts2) / 7
      interval '1 mon 1 day' * 1.7; s * interval '1 hour'; interval '1 day' / s; interval '1 day' - interval '1 mon 1 us'; date_part('second', ts)
      date_part('hour', dt); date_part('epoch', ts - ts2); date_trunc('month', dt)::timestamp; to_timestamp(i + 0.25)::timestamp; interval '2' year
      interval '1.5 years'; interval '1.55 months'; interval '1.5 weeks'; interval '@ 2 days 3 min ago'; interval '-1 day +02:03'; interval '90'
      (ts - ts2) * 0.3; ts - ts2 - interval '1 mon'
      interval 'P1Y2M3DT4H5M6.5S'; interval 'PT1M'; ts - interval '2100 years' < ts; dt - 800000; extract(year FROM dt - 800000)`),
  ],
  dates: lines(`
    date(ts); date(dt); date(ts::text); date('2024-02-29'); make_date(2024, s, 29); make_date(s, 2, 29); make_date(2023, 1, i); make_date(-s % 4000, 12, 31)
    date_bin('15 min', ts, '2001-01-01'); date_bin('1 day 1 us', ts, ts2); date_bin(s * interval '7 hours', ts, dt::timestamp)`),
  zones: pairs(
    lines(
      'UTC; Europe/Berlin; america/new_york; Asia/Kathmandu; Australia/Lord_Howe; America/Havana; America/Sao_Paulo; Etc/GMT+5',
    ),
    [
      'ts::timestamptz',
      `ts::timestamptz - interval '150 years'`,
      // Each half hour around a change of the clocks.
      ...lines(
        '2024-03-30 23:00; 2024-10-26 23:00; 2024-11-03 02:00; 2024-03-10 02:00; 2018-02-18 00:00; 2024-04-06 13:00',
      ).map((start) => `timestamptz '${start}Z' + at * interval '30 min'`),
    ],
    (zone, time) => [
      `(${time}) AT TIME ZONE '${zone}'`,
      `((${time}) AT TIME ZONE 'UTC' AT TIME ZONE '${zone}')::timestamp`,
      `timezone('${zone}', date_trunc('day', timezone('${zone}', ${time})) + interval '2 hours')::timestamp`,
      ...['hour', 'day', 'month'].map((unit) => `date_trunc('${unit}', ${time}, '${zone}')::timestamp`),
    ],
  ),
  formats: [
    ...pairs(
      lines(String.raw`
        YYYY-MM-DD"T"HH24:MI:SS.MS; yyyy yy iyyy-iw-id q ww ddd d; HH12 HH AM pm US FF1 FF4; Month MONTH month Mon MON mon|; Day DAY day Dy DY dy|
        FMMonth FMDD, FMYYYY fmDay FMHH12:FMMI FMMS FMYY FMIW; YYYYMMDDHH24MISS; "Day \"Q\"" \" \ é😀 T "open; Dd mM`),
      ['ts', 'dt', 'dt - 800000'],
      (format, time) => [`to_char(${time}, '${format}')`],
    ),
    `to_char(ts, CASE WHEN b THEN 'YYYY' WHEN b2 THEN '' ELSE 'MM' END)`,
  ],
  json: lines(`
    j->'a'; j->0; j->-1; j->>'a'; j->>1; j->>0; j->'a'->>'a'; j->'constructor'; j->>'length'; j#>'{bb,1}'; j#>>'{bb,-1}'; j#>>'{}'; j#>'{0}'; j#>ARRAY[t]
    j @> j2; j <@ j2; j @> '1'; j @> '[[2]]'; j @> '[2]'; j @> '{"bb": "a"}'; j @> '{"bb": ["a"]}'; j @> '[{}]'; j @> 'null'; j ? 'a'; j ? t
    j ?| '{x,bb}'; j ?& ARRAY['a', 'bb', NULL]; jsonb_typeof(j); jsonb_array_length(j); json_typeof('[]'); json_array_length('[1]')`),
};

describe('the fixed table', () => {
  it.each(Object.keys(TABLE))('gives the answers of Postgres for %s', async (group) => {
    expect(await differences(TABLE[group])).toEqual([]);
  });

  it('holds every signature of every function and operator', () => {
    const used = new Set<string>();
    const visit = (node: Expression): void => {
      if (node.kind === 'call') used.add(node.routine);
      node.operands.forEach(visit);
    };
    for (const sql of Object.values(TABLE).flat()) visit(bindText(sql));
    // A call on constants is folded away, so these show only in the text.
    const folded = ['pi', 'like_escape', 'json_typeof', 'json_array_length'];
    const missing = ROUTINES.filter(
      ({ id, name }) => !used.has(id) && name[0] !== ':' && !folded.includes(name),
    );
    expect(missing.map(({ id }) => id)).toEqual([]);
  });

  it.each([
    [`ts AT TIME ZONE 'Europe/Berlim'`, 'the time zone "Europe/Berlim"'],
    [`ts AT TIME ZONE 'BST'`, 'the time zone "BST"'],
    [`date_trunc(t, ts, '+02:00')`, 'the time zone "+02:00"'],
    [`date_trunc('dya', ts, t)`, 'the field "dya"'],
    [`date_bin('1 month', ts, ts2)`, 'months'],
    ...lines('DDth; TMMonth; J; TZ; SSSS; Y,YYY; FM').map((pattern) => [
      `to_char(ts, 'YYYY ${pattern}')`,
      `the pattern "${pattern}"`,
    ]),
  ])('refuses %s before any row', (sql, words) => {
    expect(() => compiler.compile('Filter', `(${sql}) IS NULL`, [])).toThrow(words);
  });

  it('fails a row that builds JSON too deep or too large to store', () => {
    const deep = `('${'['.repeat(499)}' || i2 || '${']'.repeat(499)}')::jsonb`;
    expect(ours(`jsonb_build_array(${deep})`)).not.toContain('fails');
    expect(ours(`jsonb_build_array(jsonb_build_array(${deep}))`)[0]).toBe('fails');
    const long = `repeat('x', 9000000 + at)`;
    expect(ours(`jsonb_build_object(${long}, ${long}) IS NULL`)[0]).toBe('fails');
  });

  it('refuses the types that Postgres refuses', async () => {
    const refused = lines(`
      i = t; t LIKE 1; i LIKE 'a'; d % 2; round(d, 1); i AND b; NOT t; u = t; b + 1; ts + 1; ts + ts; dt + '1'; '1' + '2'; i || i; j->l; left(t, l)
      left(t, c); dt + c; c::boolean; log(d, d); md5(i); jsonb_extract_path(j, 1); jsonb_extract_path(j); date(i); make_date(l, 1, 1)
      coalesce(i, t); CASE WHEN i THEN 1 END; i IN (t); i = ANY(i); ts::int; b::bigint; j = 1; length(i); lower(u); i IS TRUE; j ? 1`);
    for (const sql of refused) {
      expect([sql, await theirs(sql)]).toEqual([sql, Array(ROWS).fill('refused')]);
      expect(() => compiler.compile('Filter', `(${sql}) IS NULL`, [])).toThrow(RingsideError);
    }
  });
});

/** In a form, `{x}` is an expression of that kind. `exact` is an integer or a numeric, and `number` any number. */
const FORMS: Record<string, string> = {
  b: `{number} {op} {number}; {number} {op} {number}; {t} {op} {t}; {ts} {op} {ts}; {j} {op} {j}; {b} {op} {b}; {span} {op} {span}
    {b} AND {b}; {b} OR {b}; {b} AND {b} OR {b}; NOT {b}; {b} IS TRUE; {b} IS NOT FALSE; {b} IS UNKNOWN; {number} IS NULL; {t} IS NOT NULL
    {number} IS DISTINCT FROM {number}; {t} IS NOT DISTINCT FROM {t}; {number} IN ({number}, {number}, {number}); {t} NOT IN ({t}, 'a')
    {number} BETWEEN {number} AND {number}; {t} LIKE {t} || '%'; {t} ILIKE '%' || {t}; {j} @> {j}; {j} ? {t}; u {op} u2; y {op} y2`,
  exact: `{exact} + {exact}; {exact} - {exact}; {exact} * {exact}; {exact} / {exact}; {exact} % {exact}; - {exact}; abs({exact}); length({t})
    round({exact}, 1); {number}::int; {exact}::numeric(8,2); strpos({t}, {t}); extract(doy FROM {ts}); extract(epoch FROM {span})`,
  number: `{exact}; {exact}; {number} + {number}; {number} - {number}; {number} * {number}; {number} / {number}; {number}::real; floor({number})
    round({number}); sqrt(abs({number})); nullif({number}, {number})`,
  t: `{t} || {t}; {t} || {number}; lower({t}); upper({t}); trim({t}); left({t}, s); substr({t}, 2, 2); replace({t}, {t}, {t}); {j} ->> 'a'; {ts}::text`,
  ts: `{ts} + {span}; {ts} - {span}; date_trunc('week', {ts}::timestamp); date_trunc('hour', {ts}::timestamp); {ts}::date`,
  span: `{ts}::timestamp - {ts}; {span} + {span}; - {span}`,
  j: `{j} -> 'a'; {j} -> 0; {j} #> '{bb,0}'`,
};

function leaves(...kinds: Kind[]): string[] {
  return kinds.flatMap((kind) => [
    ...Array<string[]>(TYPES[kind][2].length)
      .fill([kind, `${kind}2`])
      .flat(),
    ...[...TYPES[kind][2], null].map((value) => literal(kind, value)),
  ]);
}

const LEAVES: Record<string, string[]> = {
  b: leaves('b'),
  exact: [...leaves('s', 'i', 'l', 'n'), ...lines('0; 1; 2; 3; 1.0; 1.5; 0.1; 100; 3000000000')],
  number: leaves('i', 'n', 'r', 'd'),
  t: leaves('t'),
  ts: leaves('ts', 'dt'),
  span: lines(`interval '1 mon'; interval '-36 hours'; interval '1 year 1 us'; (ts - ts2)`),
  j: leaves('j'),
};

function randomExpression(kind: string, depth: number, pick: <T>(from: readonly T[]) => T): string {
  if (kind === 'op') return pick(['=', '=', '<>', '<', '<=', '>', '>=']);
  if (depth === 0) return pick(LEAVES[kind]);
  const general = `CASE WHEN {b} THEN {_} ELSE {_} END; coalesce({_}, {_}); CASE {exact} WHEN {exact} THEN {_} END`;
  const own = lines(FORMS[kind]);
  const form = pick([...own, ...own, ...lines(general.replaceAll('_', kind))]);
  const fill = (_: string, inner: string) => randomExpression(inner, pick([0, depth - 1, depth - 1]), pick);
  return `(${form.replace(/\{(\w+)\}/g, fill)})`;
}

function randomExpressions(kinds: string[], count: number): string[] {
  const choices = fc.array(fc.noBias(fc.nat()), { minLength: 300, maxLength: 300 });
  return fc.sample(choices, { seed: SEED, numRuns: count }).map((numbers) => {
    let next = 0;
    const pick = <T>(from: readonly T[]): T => from[numbers[next++ % numbers.length] % from.length];
    return randomExpression(pick(kinds), 3, pick);
  });
}

/** Postgres folds constants before it reads a row, so it can fail on, or leave out, a part that we do not. */
function agree(actual: Answer, expected: Answer, sql: string): boolean {
  if (actual === expected) return true;
  return (
    (actual === 'fails' || expected === 'fails') &&
    /\b(AND|OR|CASE|coalesce|NULL|IN|BETWEEN|nullif)\b|->|#>/.test(sql)
  );
}

describe('random expressions', () => {
  it('have the values that they have in Postgres', async () => {
    const found = [];
    let excused = 0;
    for (const sql of randomExpressions(Object.keys(FORMS), RUNS / 2)) {
      const [expected, actual] = [await theirs(sql), ours(sql)];
      const at = actual.findIndex((answer, n) => !agree(answer, expected[n], sql));
      if (at >= 0) found.push(`${sql} in row ${at} is ${actual[at]}, not ${expected[at]}`);
      else if (actual.some((answer, n) => answer !== expected[n])) excused++;
    }
    expect(found).toEqual([]);
    expect(excused).toBeLessThan(RUNS / 50);
  });

  it('pass the rows that they pass in Postgres, and find() stops at each', async () => {
    const found = [];
    for (const sql of randomExpressions(['b'], RUNS / 2)) {
      const expected = await theirs(`${sql} IS TRUE`);
      const { program, args } = compiler.compile('Filter', sql, []);
      const actual = expected.map((_, at) => String(orFails(() => program.test(chunk, at, args))));
      const at = actual.findIndex((answer, n) => !agree(answer, expected[n], sql));
      if (at >= 0) found.push(`${sql} in row ${at} is ${actual[at]}, not ${expected[at]}`);
      const stops = actual.map((_, from) => actual.findIndex((answer, n) => n >= from && answer !== 'false'));
      expect(actual.map((_, from) => program.find(chunk, from, ROWS, args))).toEqual(
        stops.map((stop) => (stop < 0 ? ROWS : stop)),
      );
    }
    expect(found).toEqual([]);
  });
});
