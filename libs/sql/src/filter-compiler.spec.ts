import { beforeAll, describe, expect, it } from '@jest/globals';
import fc from 'fast-check';
import { errorOf } from '../../../test/planning.js';
import { compileRowEncoder, Schema, sourceSpec, type Chunk } from '../../data/src/index.js';
import { FilterCompiler, loadParser, sameArguments, type Filter } from './index.js';

const orders = new Schema(
  sourceSpec('shop.orders', {
    columns: {
      id: 'int',
      region: 'text',
      total: 'numeric(12,2)',
      note: 'text?',
      userId: 'bigint?',
      paid: 'boolean',
      ratio: 'real?',
      at: 'timestamp?',
      doc: 'json?',
      blob: 'bytes?',
    },
    key: ['id'],
  }),
);

function chunkOf(schema: Schema, rows: readonly object[]): Chunk {
  const chunk = schema.rows.allocate(rows.length);
  const encode = compileRowEncoder(schema, schema.columns);
  rows.forEach((row, at) => encode(row, at, at, chunk));
  return chunk;
}

const chunk = chunkOf(orders, [
  { id: 0, region: 'eu', total: 1.5, paid: true, userId: 7, ratio: 0.1, doc: { a: [1] } },
  { id: 1, region: 'us', total: 7, paid: false, note: 'Rush', at: new Date(1000), blob: Uint8Array.of(1) },
  { id: 2, region: 'eu', total: 9, paid: false, note: 'a'.repeat(5000), at: new Date(5000), doc: 'x' },
]);

const compiler = new FilterCompiler(orders);
const filter = (where: unknown, params?: unknown) => compiler.compile('Owner', where as object, params as []);
const passing = ({ program, args }: Filter) => [0, 1, 2].filter((at) => program.test(chunk, at, args));
const ids = (where: unknown, params?: unknown) => passing(filter(where, params));

const refusal = (where: unknown, params?: unknown) => errorOf(() => filter(where, params));

beforeAll(() => loadParser());

describe('names', () => {
  it('finds a camelCase column without quotes, and one qualified by its topic', () => {
    expect(ids('userId = 7 AND USERID = 7 AND "userId" = 7')).toEqual([0]);
    expect(ids(`shop.orders.userid = 7 AND "shop.orders".userId = 7 -- the end`)).toEqual([0]);
  });

  it('takes a quoted name exactly, and suggests the nearest', () => {
    for (const where of ['"userid" = 7', 'shop.orders."userid" = 7', 'usrId = 7', { userid: 7 }]) {
      expect(refusal(where).code).toBe('UNKNOWN_COLUMN');
      expect(refusal(where).message).toContain('Did you mean "userId"?');
    }
  });

  it('prefers the folded name, and does not guess between two others', () => {
    const schema = new Schema(sourceSpec('t', { columns: { ab: 'int', aB: 'text', cD: 'int', Cd: 'int' } }));
    const other = new FilterCompiler(schema);
    expect(other.compile('Owner', 'aB = 1', []).program.equalities[0].column.name).toBe('ab');
    expect(() => other.compile('Owner', 'cd = 1', [])).toThrow('could be "cD" or "Cd"');
  });

  it('keeps names and literals out of generated code', () => {
    const name = '"]; throw 1; //';
    const schema = new Schema(sourceSpec('t', { columns: { [name]: 'text', ['__proto__']: 'int' } }));
    const rows = chunkOf(schema, [{ [name]: 'marker', ['__proto__']: 1 }]);
    for (const where of [
      `"${name.replace('"', '""')}" = 'marker' AND __proto__ = 1`,
      { [name]: 'marker', ...JSON.parse('{ "__proto__": { "eq": 1 } }') },
    ]) {
      const { program, args } = new FilterCompiler(schema).compile('Owner', where, undefined);
      expect([program.test(rows, 0, args), args]).toEqual([true, ['marker', 1]]);
      expect(String(program.test)).not.toMatch(/marker|throw|proto|\[at\] === null/);
    }
  });
});

describe('parameters', () => {
  it.each<[string, unknown[], number[]]>([
    ['total = $1', [1.5], [0]],
    ['total = $1', ['1.504'], []],
    ['ratio = $1', [0.1], [0]],
    ['userId = $1 AND id < $1', ['7'], [0]],
    ['at > $1', [new Date(1000)], [2]],
    ['at - $1::interval = $2', ['1 second', 0], [1]],
    ['at - $1::interval = $2', [5000, '1970-01-01'], [2]],
    ['doc @> $1', [{ a: [] }], [0]],
    ['doc = $1', ['x'], [2]],
    ['doc #>> $1 = $2', [['a', '0'], '1'], [0]],
    ['paid = $1', [false], [1, 2]],
    ['note = $1 OR note <> $1', [null], []],
    ['$1 IS NULL OR id = $1', [null], [0, 1, 2]],
    ['$1 IS NULL OR id = $1', [1], [1]],
    ['$1 = 0 OR id > 2 / $1', [0], [0, 1, 2]],
    ['id IN ($1, $2)', [0, 2], [0, 2]],
    ['id = ANY($1)', [[2, null, 0]], [0, 2]],
    ['id = ANY($1::bigint[])', [[2n]], [2]],
    ['id <> ALL($1)', [[1, null]], []],
    ['note <> ALL($1)', [[]], [0, 1, 2]],
    ['id = ANY($1)', [null], []],
    ['note ILIKE $1 ESCAPE $2', ['r!us_', '!'], [1]],
  ])('takes its type from its context in %s', (where, params, expected) => {
    expect(ids(where, params)).toEqual(expected);
  });

  it('is copied, so that a later change to it changes nothing', () => {
    const [list, bytes, date, doc] = [[0], Uint8Array.of(1), new Date(5000), { a: [1] }];
    const filters = [{ id: { in: list } }, { blob: bytes }, { at: date }, { doc: { eq: doc } }].map((where) =>
      filter(where),
    );
    list[0] = bytes[0] = doc.a[0] = date.setTime(2);
    expect(filters.map(passing)).toEqual([[0], [1], [2], [0]]);
  });
});

describe('sharing', () => {
  it('gives one program to filters that differ only in their values', () => {
    const programs = (...filters: Filter[]) => new Set(filters.map(({ program }) => program)).size;
    expect(programs(filter('id = $1', [1]), filter('id = $1', [2]), filter('ID=$1', [null]))).toBe(1);
    expect(programs(filter({ id: 1 }), filter({ id: { eq: 2 } }))).toBe(1);
    expect(
      programs(filter(`id IN (1, 2) OR note LIKE 'a%'`), filter(`id IN (3, 4, 5) OR note LIKE '_'`)),
    ).toBe(1);
    expect(programs(filter('id = 1'), filter('id > 1'), filter({ note: null }), filter({ note: 'a' }))).toBe(
      4,
    );
    expect(filter({ id: 1 }).args).toEqual([1]);
  });

  it('forgets a shape that has gone unused, and keeps one that is in use', () => {
    const [unused, used] = [filter('id < 5').program, filter({ region: 'eu' }).program];
    for (let n = 0; n < 2100; n++) {
      filter(`id ${n.toString(2).replaceAll('1', '+ id ').replaceAll('0', '- id ')} = 0`);
      expect(filter({ region: 'us' }).program).toBe(used);
    }
    expect(filter('id < 5').program).not.toBe(unused);
  });

  it.each<[string, unknown, unknown, unknown]>([
    ['ratio = $1', NaN, NaN, 1],
    ['userId = $1', 1, '1', 2n],
    ['id = ANY($1)', [1, 2], [2, 1, 1], [1, 2, null]],
    ['blob = $1', Uint8Array.of(1), Buffer.of(1), Uint8Array.of(1, 0)],
    ['doc = $1', { a: [1], b: 2 }, { b: 2, a: [1] }, { a: { 0: 1 }, b: 2 }],
    ['note LIKE $1', 'a%', 'a%%', 'a\\%'],
    ['note = $1::numeric::text', '1.5', 1.5, '1.50'],
    ['at - at = $1', '1s', 1000, null],
  ])('tells equal arguments from different ones in %s', (where, value, equal, different) => {
    const [a, b, c] = [value, equal, different].map((each) => filter(where, [each]).args);
    expect([sameArguments(a, b), sameArguments(a, c), sameArguments(c, a)]).toEqual([true, false, false]);
  });
});

describe('the object form', () => {
  it.each<[object, number[]]>([
    [{}, [0, 1, 2]],
    [{ region: 'eu', note: null }, [0]],
    [{ note: { eq: null } }, [0]],
    [{ note: { ne: null } }, [1, 2]],
    [{ note: { ne: 'Rush' } }, [2]],
    [{ total: { gt: 1.5, lte: 9 } }, [1, 2]],
    [{ total: { gte: '1.5', lt: 7n } }, [0]],
    [{ id: { in: [] } }, []],
    [{ id: { in: [0, 2], notIn: [2] } }, [0]],
    [{ note: { like: 'r%' } }, []],
    [{ note: { ilike: 'r%' } }, [1]],
    [{ doc: { in: [{ a: [1] }, 'x'] } }, [0, 2]],
    [Object.assign(Object.create(null), { paid: true }), [0]],
  ])('matches the rows that %p describes', (where, expected) => {
    expect(ids(where)).toEqual(expected);
  });

  it.each<[unknown, string]>([
    [{ region: undefined }, 'column "region" is given undefined'],
    [{ id: { gt: 1, lt: undefined } }, 'column "id" is given undefined'],
    [{ id: { in: [1, undefined] } }, 'each item of "in" for column "id"'],
    [{ doc: { eq: { tenant: undefined } } }, 'no undefined'],
    [{ id: { gt: null } }, 'Only eq and ne take null'],
    [{ id: { notIn: [null] } }, 'Only eq and ne take null'],
    [{ id: {} }, 'needs a value, or one of the operators'],
    [{ id: { gtee: 1 } }, 'Did you mean "gte"?'],
    [{ id: { constructor: 1 } }, 'unknown operator'],
    [{ doc: { a: 1 } }, 'use { eq: {...} }'],
    [{ id: [1] }, 'use { in: [...] }'],
    [{ id: { in: 1 } }, 'must be an array'],
    [{ id: '1' }, 'column "id" must be a whole number'],
    [{ id: { like: '1' } }, 'column "id" is int'],
    [{ note: { like: 'a\\' } }, 'must not end with its escape'],
    [{ [Symbol('or')]: [] }, 'plain object'],
    [Object.create({ id: 1 }), 'plain object'],
    [new Map([['id', 1]]), 'not a Map'],
    [[], 'not an array'],
    [null, 'not null'],
  ])('refuses %p', (where, reason) => {
    const { code, message } = refusal(where);
    expect([code, message.slice(0, 7)]).toEqual(['INVALID_FILTER', 'Owner: ']);
    expect(message).toContain(reason);
  });

  it('refuses params', () => {
    expect(refusal({ id: 1 }, []).message).toContain('params go with SQL text');
  });
});

describe('errors', () => {
  // "‸" marks the place that the error must point to.
  it.each<[string, string, unknown[]?]>([
    ['‸', 'syntax error at end of input'],
    [`note = 'é😀' AND ‸AND`, 'syntax error at or near "AND"'],
    [`note = 'é😀' AND id ‸= note`, 'cannot compare int with text'],
    ['paid‸) OR (true', 'syntax error'],
    ['paid‸; DROP TABLE orders', 'second statement'],
    ['paid‸;', '";"'],
    ['paid ‸ORDER BY 1', 'ORDER BY cannot follow'],
    ['paid ‸group by id', 'GROUP BY cannot follow'],
    ['paid ‸LIMIT ALL', 'LIMIT cannot follow'],
    ['paid ‸FOR READ ONLY', 'FOR cannot follow'],
    ['paid ‸UNION SELECT', 'UNION cannot follow'],
    ['paid ‸\0 AND false', 'NUL'],
    ['id ‸IN (SELECT 1)', 'a subquery'],
    ['‸sum(id) > 1', 'the aggregate sum()'],
    ['‸count(*) > 1', 'the aggregate count()'],
    ['‸rank() OVER () = 1', 'the window function rank()'],
    ['at < ‸now()', 'now() is volatile'],
    ['at < ‸CURRENT_TIMESTAMP', 'current_timestamp() is volatile'],
    ['‸random() < 0.5', 'random() is volatile'],
    [`at < ‸'now'`, 'changes with time'],
    [`‸lowr(note) = 'a'`, 'Did you mean "lower"?'],
    [`‸lower(id) = 'a'`, 'there is no function lower(int)'],
    [`note ‸LIKE 'a\\'`, 'must not end with its escape'],
    [`note ‸~ 'a'`, 'the operator ~'],
    [`‸substring(note FROM '2') = ''`, 'with a pattern'],
    [`‸extract(yaer FROM at) = 1`, 'the field "yaer"'],
    [`‸user = 'a'`, 'write "user"'],
    ['id ‸> ANY($1)', '> ANY'],
    ['id::‸money > 1', 'the type money'],
    ['‸other.id = 1', "not the topic's name"],
    ['‸id', 'must be boolean, not int'],
    [`id = ‸'one'`, 'invalid input for type int: "one"'],
    ['id = $1 AND note = ‸$2', 'takes 2 parameters, but params has 1', [1]],
    ['‸paid', 'takes 0 parameters, but params has 1', [1]],
    ['id = ‸$2', '$1 is not', [1, 2]],
    ['id = ‸$1', '$1 must be a whole number', [1.5]],
    ['id = ‸$1', 'not undefined', [undefined]],
    ['id = ANY(‸$1)', 'must be an array', [1]],
  ])('says what is wrong with %j, and where', (marked, reason, params = []) => {
    const { code, message, details } = refusal(marked.replace('‸', ''), params);
    const place = Array.from(marked).indexOf('‸');
    expect([code, details.character]).toEqual(['INVALID_FILTER', place + 1]);
    expect(message).toMatch(new RegExp(`^Owner: .*\n.*\n {${place + 2}}\\^$`));
    expect(message).toContain(reason);
  });

  it('shows only the neighbourhood of the place', () => {
    const { message } = refusal(`paid\n${'AND paid '.repeat(99)}AND nope${' AND paid'.repeat(99)}\nAND paid`);
    const [, line, caret] = message.split('\n');
    expect(line.slice(caret.length - 1)).toMatch(/^nope.{36}…$/);
    expect(line.length).toBeLessThan(90);
  });

  it('refuses text of more than 1 MiB, counting bytes', () => {
    expect(refusal(`note = '${'é'.repeat(2 ** 19)}'`).code).toBe('LIMIT_EXCEEDED');
    expect(ids(`note = '${'e'.repeat(2 ** 20 - 9)}'`)).toEqual([]);
  });

  it.each([
    ['(', ')'],
    ['NOT NOT ', ''],
    ['', '::boolean'],
    ['(paid AND ', ')'],
    ['(', ' BETWEEN SYMMETRIC true AND true)'],
    ['(true BETWEEN SYMMETRIC ', ' AND paid)'],
    ['(', ' NOT IN (NOT paid, false, false))'],
    ['nullif(', ', false)'],
    ['CASE ', ' WHEN true THEN true WHEN false THEN false END'],
  ])('nests %j … %j to the limit, and refuses more without overflowing the stack', (open, close) => {
    const nested = (depth: number) => `${open.repeat(depth)}paid${close.repeat(depth)}`;
    expect(ids(nested(open.includes('NOT') ? 250 : 498))).toContain(0);
    expect([501, 15_000].map((depth) => refusal(nested(depth)).code)).toEqual(
      Array(2).fill('LIMIT_EXCEEDED'),
    );
  });

  it('takes a long list, and a long chain of OR, for no nesting', () => {
    const numbers = Array.from({ length: 20_000 }, (_, n) => n + 2);
    expect(ids(`id IN (${numbers.join()})`)).toEqual([2]);
    expect(
      ids(
        numbers
          .slice(0, 3000)
          .map((n) => `(id = ${n})`)
          .join(' OR '),
      ),
    ).toEqual([2]);
  });

  it.each([
    ['1 / (id - 1) = 7', 'division by zero'],
    ['id = 1 AND 1 / 0 = 1', 'division by zero'],
    ['2147483647 + id < 0', 'int out of range'],
    ['note::int = 1', 'invalid input for type int: "Rush"'],
    [`repeat(note, 2000000000) = ''`, 'at most 16 MiB'],
  ])('throws from test(), and stops find(), at the row for which %s fails', (where, reason) => {
    const { program, args } = filter(where);
    const { code, message } = errorOf(() => program.test(chunk, 1, args));
    expect([code, message]).toEqual(['EXPRESSION_FAILED', expect.stringContaining(reason)]);
    expect([program.find(chunk, 0, 3, args), program.find(chunk, 0, 1, args)]).toEqual([1, 1]);
  });
});

describe('LIKE', () => {
  it('does not backtrack through every way to place its wildcards', () => {
    expect(ids({ note: { like: `${'%a'.repeat(200)}%b` } })).toEqual([]);
  });

  it('matches what the same regular expression matches', () => {
    const textOf = (...units: string[]) => fc.string({ unit: fc.constantFrom(...units), maxLength: 7 });
    const property = fc.property(
      textOf('a', 'b', '😀'),
      textOf('a', 'b', '😀', '%', '%', '_'),
      (region, like) => {
        const { program, args } = filter({ region: { like } });
        const expected = new RegExp(`^${like.replaceAll('%', '.*').replaceAll('_', '.')}$`, 'u').test(region);
        return program.test(chunkOf(orders, [{ id: 0, total: 0, paid: true, region }]), 0, args) === expected;
      },
    );
    fc.assert(property, { seed: 1, numRuns: 500 });
  });
});

describe('equality', () => {
  it.each<[string | object, string?, boolean?]>([
    ['1 = id', 'id', true],
    ['userId = 7', 'userId', true],
    [`id = 1 OR (id IN (2, 3) OR id = ANY('{4}'))`, 'id', true],
    [`paid = true AND (region = 'eu' AND id = 1)`, 'id', false],
    [{ paid: true, region: { in: ['eu'] }, total: { gt: 1 } }, 'region', false],
    [{ paid: true }, 'paid', true],
    [`id = 1 OR region = 'eu'`],
    ['id = 1 OR id > 2'],
    ['id NOT IN (1, 2)'],
    ['id = userId'],
    ['id + 1 = 2'],
    ['total::int = 2'],
    ['userId = 7::float8'],
    [{ note: null }],
    [{}],
  ])('picks the column to index for %j', (where, name = undefined, exact = undefined) => {
    const [equality] = filter(where).program.equalities;
    expect([equality?.column.name, equality?.exact]).toEqual([name, exact]);
  });

  const NUMBERS = `0; 1; 1.0; 1.50; 1.5::float8; '-0'::float8; 'NaN'::real; 0.1; 0.1::real; 1::bigint; 1::smallint
    9007199254740993; 9007199254740993.0; 1.00000000000000000; 1.00000000000000001; 1e400`;
  const TIMES = `'1970-01-02'; date '1970-01-01'; timestamp '1970-01-01 00:00:00.000001'`;
  const UUID = 'A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11';

  it.each<[string, unknown[], string]>([
    ['smallint', [0, 1, 2], NUMBERS],
    ['int', [0, 1, 2], NUMBERS],
    ['bigint', [0, 1, 9007199254740992n, 9007199254740993n], NUMBERS],
    ['numeric', ['0.00', '1', '1.0', '1.5', '1.500', '10', '0.1'], NUMBERS],
    ['real', [0, -0, NaN, 0.1, 1.5], NUMBERS.replace('; 1e400', '')],
    ['double', [0, -0, NaN, 0.1, 1.5, 2 ** 53], NUMBERS.replace('; 1e400', '')],
    ['text', ['', 'a', 'A'], `''; 'a'`],
    ['uuid', [UUID, UUID.replace('A', 'b')], `'${UUID}'; '${UUID.toLowerCase()}'`],
    ['boolean', [true, false], `true; 'f'`],
    ['bytes', [Uint8Array.of(), Uint8Array.of(1, 2), Uint8Array.of(18)], `''; '\\x0102'; '\\x12'`],
    ['timestamp', [0, 0.001, 86_400_000], TIMES],
    ['date', [0, 86_400_000], TIMES],
  ])('has the key of a row exactly when the row passes, for %s', (type, values, written) => {
    const schema = new Schema(sourceSpec('t', { columns: { v: `${type}?` } }));
    const rows = chunkOf(
      schema,
      [...values, null].map((v) => ({ v })),
    );
    const literals = [...written.split(/[;\n]/), 'NULL'];
    const indexed = [...values.map((v) => ({ v })), { v: { in: [...values, ...values] } }];
    const lists = literals.flatMap((a) => literals.map((b) => `v IN (${a}, ${b})`));
    const texts = [...lists, ...literals.map((a) => `${a} = v OR v = ${literals[0]}`)];
    const own = new FilterCompiler(schema);
    for (const where of [
      ...indexed,
      ...texts.filter((text) => !/1e400/.test(text) || !/real|float/.test(text)),
    ]) {
      const { program, args } = own.compile('Owner', where, undefined);
      const [equality] = program.equalities;
      if (!equality) {
        expect(where).toMatch(/real|float/);
        continue;
      }
      const keys = equality.keysOf(args);
      const index = new Set<unknown>(keys);
      const each = [...values.keys(), values.length];
      expect([where, index.size, each.map((at) => index.has(equality.keyAt(rows, at)))]).toEqual([
        where,
        keys.length,
        each.map((at) => program.test(rows, at, args)),
      ]);
      expect(equality.keyAt(rows, values.length)).toBeNull();
    }
  });
});

describe('a count', () => {
  const totals = new Schema({
    kind: 'view',
    name: 'totals',
    columns: [{ name: 'n', type: 'int53' }],
    visible: 1,
    key: undefined,
  });
  const rows = chunkOf(totals, [{ n: 3 }, { n: 2 ** 40 }, { n: 2 ** 53 - 1 }]);
  const compile = (where: string | object, params?: unknown[]) =>
    new FilterCompiler(totals).compile('Owner', where, params);

  it.each([
    ['n = 3', undefined, [0]],
    ['n = 1099511627776', undefined, [1]],
    ['n IN (3, 1099511627776, 9007199254740993)', undefined, [0, 1]],
    ['n IN (3.0, 3.5)', undefined, [0]],
    ['n = $1', [2 ** 40], [1]],
    ['n = ANY($1)', [[3n, 2 ** 53 - 1]], [0, 2]],
    [{ n: 3 }, undefined, [0]],
  ])('is matched by %j, and found through the index', (where, params, expected) => {
    const { program, args } = compile(where, params);
    const [{ keyAt, keysOf }] = program.equalities;
    expect([0, 1, 2].filter((at) => program.test(rows, at, args))).toEqual(expected);
    expect([0, 1, 2].filter((at) => keysOf(args).includes(keyAt(rows, at)!))).toEqual(expected);
  });

  it('fails past 2^53 rather than round, unless it is cast', () => {
    const test = (where: string, { program, args } = compile(where)) => program.test(rows, 2, args);
    expect(errorOf(() => test('n + 1 > 0')).code).toBe('EXPRESSION_FAILED');
    expect(test('n::bigint + 2 = 9007199254740993')).toBe(true);
  });

  it('is a bigint in messages, and has no name of its own in a cast', () => {
    expect(errorOf(() => compile(`n = 'a'::text`)).message).toContain('cannot compare bigint with text');
    expect(errorOf(() => compile('n::int53 = 1')).code).toBe('INVALID_FILTER');
  });
});
