import assert from 'node:assert/strict';
import { beforeAll, expect, it } from '@jest/globals';
import fc from 'fast-check';
import { campaign, FUZZ_TIMEOUT, mutatedText, unlessRefused } from '../../../../test/fuzzing.js';
import { Schema, sourceSpec, Stager } from '../../../data/src/index.js';
import { FilterCompiler, loadParser, type Filter } from '../index.js';

const columns = {
  id: 'int',
  note: 'text?',
  total: 'numeric(12,2)',
  big: 'bigint?',
  paid: 'boolean',
  ratio: 'double?',
  at: 'timestamp?',
  doc: 'json?',
  blob: 'bytes?',
};
const schema = new Schema(sourceSpec('orders', { columns, key: ['id'] }));
const ROWS = [
  { id: 0, total: 0, paid: false },
  {
    id: 1,
    note: 'a',
    total: 1.5,
    big: 1,
    paid: true,
    ratio: 0.5,
    at: 1,
    doc: { a: [1] },
    blob: Uint8Array.of(1),
  },
  { id: 2, note: 'É%😀', total: -2, big: 2n ** 62n, paid: true, ratio: -1, at: -1e12, doc: 'a' },
];
const { chunk } = new Stager(schema).rows(ROWS);
const compiler = new FilterCompiler(schema);

const CONDITIONS = [
  `id = 1 AND (note IS NOT NULL OR NOT paid) -- é`,
  `id IN (1, 2.0, big) OR orders."total" BETWEEN SYMMETRIC -1e1 AND 0x1F`,
  `note NOT ILIKE '%é!%_' ESCAPE '!' AND length(trim(note || 'x')) <> ALL (ARRAY[1, 3])`,
  `at + INTERVAL '1 day 02:00' > '1970-01-01T00:00:00Z' AND extract(year FROM at AT TIME ZONE 'UTC') < 2e3`,
  `doc #>> '{a,0}' = '1' OR doc @> '{"a": []}' OR (doc -> 'a') ? E'\\x61'`,
  `CASE id WHEN 1 THEN total / ratio ELSE nullif(big % 2, 0) END::numeric(5, 1) IS DISTINCT FROM round(total ^ 2, 1)`,
  `blob = '\\x01' AND big = ANY ('{1,"2",NULL}') AND coalesce(paid, 'yes') IS TRUE`,
  `to_char(date_trunc('day', at), 'YYYY "x" DD') >= substring(note FROM 1 FOR 2) COLLATE "C"`,
  `id = $1 AND note = $2`,
  `paid; SELECT 1 FOR READ ONLY`,
  `paid /* ; */ AND true LIMIT 1`,
  `total = ANY ($1) OR at - $2::interval < at`,
];
const WORDS = `; SELECT UNION LIMIT ORDER BY FOR READ ONLY OVER now count repeat lpad sqrt ln date uuid real /* */ $0 $3 1e9999 ''`;

const value = fc.oneof(
  fc.constantFrom(0, 1, 2, -2, 1.5, 0.5, -0, NaN, 1n, 'a', '1.50', '%', '\\', '1 day', true, null, undefined),
  fc.constantFrom(new Date(1), new Date(NaN), Uint8Array.of(1), Symbol('a'), () => 1, [1, 2], [], { a: [1] }),
  fc.anything({
    withBigInt: true,
    withDate: true,
    withSet: true,
    withNullPrototype: true,
    withSparseArray: true,
  }),
);

/** Whether each row passes, or `undefined` where it fails. `find` and the index must never skip a row that passes. */
function answers({ program, args }: Filter) {
  return ROWS.map((_, at) => {
    const answer = unlessRefused(() => program.test(chunk, at, args));
    assert.equal(program.find(chunk, at, at + 1, args) === at, answer !== false);
    for (const { keysOf, keyAt, exact } of program.equalities) {
      const indexed = keysOf(args).includes(keyAt(chunk, at)!);
      if (answer || exact) assert.equal(indexed, answer === true);
    }
    return answer;
  });
}

const tryFilter = (where, params?) => unlessRefused(() => compiler.compile('Owner', where, params));

beforeAll(() => loadParser());

it(
  'compiles a mangled condition to the opposite of its negation, or refuses it and goes on working',
  () => {
    const text = fc.oneof(
      { weight: 9, arbitrary: mutatedText(CONDITIONS, WORDS.split(' ')) },
      fc.string({ unit: 'binary' }),
    );
    let compiled = 0;
    const property = fc.property(text, value, value, (where, first, second) => {
      const params = /\$\d/.test(where) ? [first, second] : [];
      const filter = tryFilter(where, params);
      if (!filter) return;
      compiled++;
      // Only a whole condition can stand in brackets, so this also shows that no part of the text was passed over.
      const opposite = answers(compiler.compile('Owner', `(${where}\n) IS NOT TRUE`, params));
      assert.deepEqual(
        opposite.map((answer) => (answer === undefined ? answer : !answer)),
        answers(filter),
      );
    });
    fc.assert(property, campaign(1000));
    expect(compiled).toBeGreaterThan(20);
  },
  FUZZ_TIMEOUT,
);

const OPERATORS = { eq: '= $', ne: '<> $', gt: '> $', gte: '>= $', lt: '< $', lte: '<= $' };
const IN_SQL = { ...OPERATORS, in: '= ANY ($)', notIn: '<> ALL ($)', like: 'LIKE $', ilike: 'ILIKE $' };

it(
  'gives any object the meaning of the SQL that it stands for, or refuses it',
  () => {
    const operator = fc.constantFrom(...Object.keys(IN_SQL), 'toString', '__proto__');
    const entry = (name) => {
      const held = fc.constantFrom(...ROWS.map((row) => row[name] ?? null));
      const operand = fc.oneof({ weight: 3, arbitrary: held }, fc.array(held), value);
      const operators = fc.dictionary(operator, operand, { minKeys: 1, maxKeys: 2 });
      return fc.tuple(fc.constant(name), fc.oneof(operand, { weight: 3, arbitrary: operators }));
    };
    const entries = fc.oneof(...[...Object.keys(columns), 'ID', '__proto__'].map(entry));
    const objects = fc.array(entries, { minLength: 1, maxLength: 2 }).map(Object.fromEntries);
    let compiled = 0;
    const property = fc.property(objects, (where) => {
      const filter = tryFilter(where);
      if (!filter) return;
      compiled++;
      const params = [];
      const tests = Object.entries(where).flatMap(([column, given]) => {
        const isPlain = Object.prototype.toString.call(given) === '[object Object]';
        return Object.entries(isPlain ? given : { eq: given }).map(([each, operand]) =>
          operand === null
            ? `${column} IS ${each === 'ne' ? 'NOT' : ''} NULL`
            : `${column} ${IN_SQL[each].replace('$', () => `$${params.push(operand)}`)}`,
        );
      });
      assert.deepEqual(answers(filter), answers(compiler.compile('Owner', tests.join(' AND '), params)));
    });
    fc.assert(property, campaign(1000));
    expect(compiled).toBeGreaterThan(100);
  },
  FUZZ_TIMEOUT,
);
