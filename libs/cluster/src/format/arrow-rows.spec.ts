import { describe, expect, it } from '@jest/globals';
import { tableFromArrays, tableFromIPC, tableToIPC } from 'apache-arrow';
import fc from 'fast-check';
import { COMMIT_END, DELETE, Schema, Stager } from '../../../data/src/index.js';
import { RowCodec } from './arrow-rows.js';

const schemaOf = (columns, key = undefined, kind = 'source') =>
  new Schema({
    kind,
    name: 't',
    columns: columns.map(([name, type, given]) => ({ name, type, default: given })),
    visible: kind === 'source' ? columns.length : 1,
    key,
  });
const encode = (schema, rows) => new RowCodec(schema).encode([new Stager(schema).rows(rows)]);
const isIgnored = (schema, column, kind) => schema.keyed && kind & DELETE && !schema.key.includes(column);

/** Each row as its kind and its cells, with `undefined` for those that mean nothing. */
const cellsOf = (schema, { chunk, start, end }) =>
  Array.from(chunk[0].subarray(start, end), (kind: number, n) => [
    kind,
    ...schema.stored.map((column) => {
      if (isIgnored(schema, column, kind)) return undefined;
      return column.nullLane && chunk[column.nullLane][start + n] ? null : chunk[column.lane][start + n];
    }),
  ]);
const decode = (schema, bytes) => cellsOf(schema, new RowCodec(schema).decode(bytes));
const refusal = (text) =>
  expect.objectContaining({ code: 'UNKNOWN_FORMAT', message: expect.stringMatching(`^Topic "t".*${text}`) });

const text = fc.oneof(
  { weight: 20, arbitrary: fc.string({ maxLength: 18 }) },
  { weight: 5, arbitrary: fc.string({ unit: 'binary', maxLength: 60, size: 'max' }) },
  {
    weight: 5,
    arbitrary: fc.constantFrom('', '\0', 'a\0', '\ufeffa', '\ufffd', 'é', '\u0100', 'x'.repeat(300)),
  },
  { weight: 1, arbitrary: fc.constantFrom('\ud800', 'a\udc00\ud800') },
);
const VALUES = {
  boolean: fc.constantFrom(0, 1),
  smallint: fc.integer({ min: -32768, max: 32767 }),
  int: fc.integer(),
  int53: fc.maxSafeInteger(),
  bigint: fc.bigInt({ min: -(2n ** 63n), max: 2n ** 63n - 1n }),
  real: fc.float(),
  double: fc.oneof(fc.double(), fc.constantFrom(NaN, -0, 0)),
  timestamp: fc.double(),
  date: fc.integer(),
  numeric: text,
  'numeric(10, 2)': text,
  text,
  uuid: text,
  json: text,
  bytes: fc.uint8Array(),
};
const name = fc.constantFrom('a', 'b', '__proto__', '$kind', '', '\ufeffé', '\ud800', '\ud801');
const column = fc.tuple(name, fc.constantFrom(...Object.keys(VALUES)), fc.boolean());
const cases = fc
  .tuple(fc.uniqueArray(column, { minLength: 1, selector: ([name]) => name }), fc.boolean(), fc.boolean())
  .chain(([columns, keyed, isView]) => {
    const row = fc.tuple(
      fc.constantFrom(0, 4, ...(keyed ? [1, 2, 5, 6] : [])),
      ...columns.map(([, type, nullable]) => (nullable ? fc.option(VALUES[type]) : VALUES[type])),
    );
    const declared = columns.map(([name, type, nullable]) => [
      isView ? 'a' : name,
      type + (nullable ? '?' : ''),
    ]);
    return fc.tuple(
      fc.constant([declared, keyed ? [0] : undefined, isView ? 'view' : 'source']),
      fc.array(fc.array(row, { maxLength: 40, size: 'max' }), { maxLength: 3 }),
    );
  });

/** A run within a log's chunk, with `garbage` wherever a cell means nothing. */
function runOf(schema, rows, garbage) {
  const chunk = schema.changes.allocate(rows.length + 3);
  schema.changes.lanes.forEach((type, lane) =>
    chunk[lane].fill(
      type === 'object' ? (garbage ? '\ud800' : null) : type === 'int64' ? BigInt(garbage) : garbage,
    ),
  );
  rows.forEach(([kind, ...cells], n) => {
    chunk[0][n + 2] = kind;
    schema.stored.forEach((column, c) => {
      if (isIgnored(schema, column, kind)) return;
      if (column.nullLane) chunk[column.nullLane][n + 2] = Number(cells[c] === null);
      if (!column.nullLane || cells[c] !== null) chunk[column.lane][n + 2] = cells[c];
    });
  });
  return { chunk, start: 2, end: rows.length + 2 };
}

describe('stored rows', () => {
  it('come back as they were, from unaligned bytes that are then reused, and carry no garbage', () => {
    fc.assert(
      fc.property(cases, ([spec, lists]) => {
        const schema = schemaOf(...spec);
        const codec = new RowCodec(schema);
        const runs = lists.map((rows) => runOf(schema, rows, 77));
        const bytes = codec.encode(runs);
        const clean = codec.encode(lists.map((rows) => runOf(schema, rows, 0)));
        expect(Buffer.compare(bytes, clean)).toBe(0);
        const unaligned = new Uint8Array([0, ...bytes]).subarray(1);
        const rows = codec.decode(unaligned);
        unaligned.fill(255);
        const expected = runs.flatMap((run) => cellsOf(schema, run));
        expect(cellsOf(schema, rows)).toEqual(expected);
        expect(cellsOf(schema, codec.decode(bytes))).toEqual(expected);
        const size = expected.reduce((sum, _, at) => sum + schema.rows.sizeOf(rows.chunk, at), 0);
        expect([rows.start, rows.bytes, rows.borrowed]).toEqual([0, size, false]);
        expect(tableFromIPC(bytes).numRows).toBe(expected.length);
      }),
      { numRuns: 150 },
    );
  });

  const all = schemaOf(
    ['int', 'boolean?', 'smallint', 'bigint', 'real', 'timestamp', 'numeric(5,2)', 'text?', 'bytes'].map(
      (type, n) => ['abcdefghi'[n], type],
    ),
    [0],
  );
  const row = { a: 1, b: true, c: -2, d: 3n, e: 0.5, f: 1.25, g: '1.50', h: 'né', i: Uint8Array.of(9) };
  const sample = () => {
    const stager = new Stager(all);
    return new RowCodec(all).encode([stager.rows(row), stager.keys({ a: 2 })]);
  };

  it('are read by Arrow, and read again once Arrow has rewritten them', () => {
    const table = tableFromIPC(sample());
    expect(table.toArray().map((read) => read.toJSON())).toEqual([
      { $kind: COMMIT_END, ...row },
      {
        $kind: DELETE | COMMIT_END,
        a: 2,
        b: null,
        c: 0,
        d: 0n,
        e: 0,
        f: 0,
        g: '',
        h: null,
        i: new Uint8Array(0),
      },
    ]);
    expect(table.schema.fields.map(({ metadata }) => metadata.get('ringside:type')).join(' ')).toBe(
      'kind int boolean smallint bigint real timestamp numeric(5,2) text bytes',
    );
    expect(decode(all, tableToIPC(table))).toEqual(decode(all, sample()));
  });

  it('keep many distinct short strings apart', () => {
    const schema = schemaOf([['s', 'text']]);
    const codec = new RowCodec(schema);
    const s = Array.from({ length: 40_000 }, (_, n) => String(n % 25_000).padStart(n % 17, 'é'));
    expect(codec.decode(codec.encode([new Stager(schema).columns({ s })])).chunk[1].join()).toBe(s.join());
  });

  it('are refused when cut short, followed by more, or not ours', () => {
    const bytes = sample();
    const codec = new RowCodec(all);
    for (let end = 0; end < bytes.length; end += 3)
      expect(() => codec.decode(bytes.subarray(0, end))).toThrow(refusal('(cut short|empty)'));
    expect(() => codec.decode(Buffer.concat([bytes, bytes]))).toThrow(refusal('after their end mark'));
    expect(() => codec.decode(Buffer.from('some other text'))).toThrow(refusal('not an Arrow'));
    expect(() => codec.decode(tableToIPC(tableFromArrays({ a: Int32Array.of(1) })))).toThrow(
      refusal('no Ringside type'),
    );
    const broken = Buffer.from(bytes);
    broken[broken.lastIndexOf('né') + 1] = 255;
    expect(() => codec.decode(broken)).toThrow(refusal('broken text in column "h"'));
  });

  it('are read or refused, whichever byte is damaged', () => {
    const bytes = sample();
    const codec = new RowCodec(all);
    const outcomes = new Set();
    for (let at = 0; at < bytes.length; at++) {
      for (const value of [0, 127, 255]) {
        try {
          outcomes.add(codec.decode(Buffer.from(bytes).fill(value, at, at + 1)).end);
        } catch (error) {
          outcomes.add(error.code ?? error);
        }
      }
    }
    expect(outcomes).toEqual(new Set([2, 'UNKNOWN_FORMAT']));
  });
});

describe('rows of another version of a topic', () => {
  const id = ['id', 'int'];
  const old = schemaOf([id, ['gone', 'text'], ['n', 'double?']], [0]);
  const bytes = encode(old, { id: 1, gone: 'x', n: 2 });

  it('match by name, and take constant defaults or NULL', () => {
    const schema = schemaOf([
      ['n', 'double'],
      ['id', 'int?'],
      ['day', 'date', { value: '1970-01-02' }],
      ['doc', 'json?', { value: { a: 1 } }],
      ['flag', 'boolean?', { value: false }],
      ['big', 'bigint?'],
      ['seen', 'timestamp?', 'now'],
    ]);
    expect(decode(schema, bytes)).toEqual([[COMMIT_END, 2, 1, 86_400_000, '{"a":1}', 0, null, null]]);
    expect(new RowCodec(schema).decode(bytes).bytes).toBe(schema.rows.rowBytes + 7);
  });

  it.each([
    [[['id', 'bigint']], '"id" was stored as int, but is now bigint'],
    [[['n', 'timestamp?']], '"n" was stored as double'],
    [[id, ['more', 'text']], 'lack column "more"'],
    [[id, ['more', 'uuid', 'uuid']], 'lack column "more"'],
    [[id, ['more', 'int', { value: 'x' }]], '"more", whose default'],
  ])('are refused by the columns %j', (columns, cause) => {
    expect(() => decode(schemaOf(columns), bytes)).toThrow(refusal(cause));
  });

  it('may have NULL in a column that is no longer nullable only outside the key of a delete', () => {
    const schema = schemaOf([id, ['n', 'double']], [0]);
    const deletes = new RowCodec(old).encode([new Stager(old).keys({ id: 1 })]);
    expect(decode(schema, deletes)).toEqual([[DELETE | COMMIT_END, 1, undefined]]);
    expect(() => decode(schema, encode(old, { id: 1, gone: '' }))).toThrow(refusal('NULL in column "n"'));
  });

  it('are refused if their deletes lack the present key', () => {
    const deletes = new RowCodec(old).encode([new Stager(old).keys({ id: 1 })]);
    for (const key of [[1], undefined]) {
      const schema = schemaOf([id, ['gone', 'text']], key);
      expect(decode(schema, bytes)).toEqual([[COMMIT_END, 1, 'x']]);
      expect(() => decode(schema, deletes)).toThrow(refusal('another key'));
    }
  });

  it('match by position in a view', () => {
    const columns = ['int', 'text', 'double?'].map((type) => ['same', type]);
    expect(decode(schemaOf(columns, [0], 'view'), bytes)).toEqual([[COMMIT_END, 1, 'x', 2]]);
    expect(() => decode(schemaOf([id], [0], 'view'), bytes)).toThrow(refusal('3 columns, not 1'));
  });
});

it('reads rows in the first stored form, as every release must', () => {
  const stored = [
    '/////xgCAAAQAAAACgAMAAQABgAIAAAADAAAAAQAAQAMAAAACAAIAAAABAAIAAAABAAAAAQAAAAkAAAAOAAAAEwAAABgAAAAEgAY',
    'AAQACAAJAAwAAAAQABQAAAAUAAAAXAAAAAACAABoAAAAcAAAAHAAAAAsAAAAcAAAAAACAABwAAAAWAAAAHQAAABEAAAAeAAAAAEE',
    'AAB8AAAAQAAAAHgAAABcAAAAfAAAAAADAACEAAAAKAAAAIQAAAAFAAAAJGtpbmQACAAJAAQACAAAAAoAAAAIAAAAAAAAAAAAAAAB',
    'AAAAaAAAAAIAAABpZAAAKgAAACAAAAABAAAAAgAAAFgAAABgAAAAAQAAAHMABAAEAAAABgAAAAIAAABUAAAAXAAAAAIAAABhdAAA',
    'BgAGAAQAAAAIAAAAAgAAAAEAAABIAAAACAAMAAQACAAIAAAARAAAAFQAAAAUAAAAOAAAAFQAAAAgAAAAVAAAAGQAAAAsAAAAIAAA',
    'AGQAAAA4AAAAaAAAAHwAAABEAAAACAAAAIAAAAANAAAAcmluZ3NpZGU6dHlwZQAAAAQAAABraW5kAAAAAAMAAABpbnQADAAAAHJp',
    'bmdzaWRlOmtleQAAAAAEAAAAdHJ1ZQAAAAAEAAAAdGV4dAAAAAARAAAAcmluZ3NpZGU6ZW5jb2RpbmcAAAAIAAAAdXRmLTE2bGUA',
    'AAAACQAAAHRpbWVzdGFtcAAAAP////8gAQAAEAAAAAwAFAAEAAYAEAAIAAwAAAAEAAMAQAAAAAAAAAAQAAAACgAUAAgABAAQAAAA',
    'DAAAABAAAAACAAAAAAAAAEwAAAAEAAAAAgAAAAAAAAAAAAAAAAAAAAIAAAAAAAAAAAAAAAAAAAACAAAAAAAAAAEAAAAAAAAAAgAA',
    'AAAAAAAAAAAAAAAAAAAAAAAJAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAgAAAAAAAAAIAAAAAAAAAAAAAAAAAAAACAAAAAAA',
    'AAAIAAAAAAAAABAAAAAAAAAAAQAAAAAAAAAYAAAAAAAAAAwAAAAAAAAAKAAAAAAAAAAEAAAAAAAAADAAAAAAAAAAAAAAAAAAAAAw',
    'AAAAAAAAABAAAAAAAAAABAYAAAAAAAABAAAAAgAAAAEAAAAAAAAAAAAAAAQAAAAEAAAAAAAAAGEAANgAAAAAAAAAAAAA+D8AAAAA',
    'AAAAAP////8AAAAA',
  ];
  const schema = schemaOf(
    [
      ['id', 'int'],
      ['s', 'text?'],
      ['at', 'timestamp'],
    ],
    [0],
  );
  expect(decode(schema, Buffer.from(stored.join(''), 'base64'))).toEqual([
    [COMMIT_END, 1, 'a\ud800', 1.5],
    [DELETE | COMMIT_END, 2, undefined, undefined],
  ]);
});
