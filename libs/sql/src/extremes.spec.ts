// Inputs that are too large or too rare for a fuzzer to draw. One that takes quadratic time fails by never ending.
import { beforeAll, describe, expect, it } from '@jest/globals';
import { assertClearError } from '../../../test/fuzzing.js';
import { errorOf, planScript } from '../../../test/planning.js';
import { Schema, sourceSpec } from '../../data/src/index.js';
import { FilterCompiler, loadParser, sourceNamesIn } from './index.js';
import { formatInterval, parseInterval } from './values/interval.js';
import { parseArray } from './values/text-forms.js';
import { parseTime } from './values/timestamp.js';

const compiler = new FilterCompiler(new Schema(sourceSpec('orders', { columns: { id: 'int' } })));
const READERS = [
  ['a filter', (text) => compiler.compile('Owner', text, [])],
  ['a script', (text) => planScript(`CREATE VIEW v AS SELECT 1 FROM orders WHERE ${text}`)],
];

beforeAll(() => loadParser());

describe.each(READERS)('%s', (_, read) => {
  it.each(['+', '+-', '/*', '/**/'])('is refused for a megabyte of %s, and the next is read', (piece) => {
    const { code, message } = errorOf(() => read(`id = ${piece.repeat(1e6 / piece.length)} 1`));
    expect([code, message]).toEqual(['LIMIT_EXCEEDED', expect.stringContaining('500 operator characters')]);
    expect(read('id = +-1')).toBeTruthy();
  });

  it.each([
    ['texts', "repeat('x', 16000000)", 5],
    ['bytes', "repeat('x', 9000000)::bytea", 4],
    ['documents', "jsonb_build_object('a', repeat('x', 9000000))", 4],
    ['decimals', '1e9999', 7000],
    ['arrays', `(1.5 = ANY('{${'1e9999,'.repeat(7000)}1}'))`, 1],
  ])('is refused for %s that add up to over 64 MiB, and the next is read', (_, value, count) => {
    const { code, message } = errorOf(() => read(Array(count).fill(`${value} IS NULL`).join(' OR ')));
    expect([code, message]).toEqual(['LIMIT_EXCEEDED', expect.stringContaining('at most 64 MiB')]);
    expect(read("length(repeat('x', 16000000) || 'y') > id")).toBeTruthy();
  });

  it('may have such a run in a string or a line comment', () => {
    const run = '+/*'.repeat(1000);
    expect(read(`--${run}\n'${run}' || E'\\'${run}' = $a$${run}$a$`)).toBeTruthy();
  });

  it.each([
    ['function', `a${'.a'.repeat(5000)}()`],
    ['type', `1::a${'.a'.repeat(5000)}`],
    ['list of modifiers', `1::numeric(1${',1'.repeat(5000)})`],
  ])('gets a short message for a long %s', (_, text) => assertClearError(errorOf(() => read(text))));
});

it("refuses a script whose sources' defaults add up to over 64 MiB", () => {
  const sources = [...'abcde'].map((name) => `CREATE SOURCE ${name} (t text DEFAULT repeat('x', 16000000))`);
  expect(errorOf(() => planScript(sources.join(';'))).code).toBe('LIMIT_EXCEEDED');
});

it('does not keep the constants of many filters', () => {
  const valueOf = (n) =>
    compiler.compile('Owner', `id::text::bytea = repeat('${n}', 2000000)::bytea`, []).args[0];
  const first = valueOf(0);
  expect(valueOf(0) === first).toBe(true);
  [1, 2].forEach(valueOf);
  expect(valueOf(0) === first).toBe(false);
});

it.each([
  ['millions of escapes', `E'${'\\;'.repeat(9e6)}'`],
  ['millions of doubled quotes', `"${'""'.repeat(9e6)}"`],
  ['a line comment with a line separator in it', '-- \u2028; CREATE SOURCE no\n'],
  ['a string that goes on in the next line', `E'a' -- b\n'\\'; CREATE SOURCE no'`],
  ['a dollar quote just after a number', '1$a$; CREATE SOURCE no $a$'],
])('finds the name of a source after %s', (_, text) => {
  expect(sourceNamesIn(`${text}; CREATE SOURCE s (a int)`)).toEqual(['s']);
});

it('reads an array with an item of 16 MiB', () => {
  expect(parseArray('text', `{"${'a'.repeat(2 ** 24)}\\""}`).map((item) => item.length)).toEqual([
    2 ** 24 + 1,
  ]);
});

it.each([
  ['9007199254740993 us', '2501999:47:34.740993'],
  ['99999999999.000001 s', '27777777:46:39.000001'],
  ['2562047788:00:54.775807', '2562047788:00:54.775807'],
  ['P1M1M', '2 mons'],
])('reads the interval %s as Postgres does', (text, printed) => {
  expect(formatInterval(parseInterval(text))).toBe(printed);
});

it('refuses a date whose zone is none, though a zone does not move it', () => {
  expect(parseTime('date', '1970-01-02 23:00-08')).toBe(86_400_000);
  expect(() => parseTime('date', '1970-01-02 23:00-29')).toThrow('invalid input for type date');
});
