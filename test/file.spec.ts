import { appendFileSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { afterAll, describe, expect, it } from '@jest/globals';
import * as arrow from 'apache-arrow';
import { defineSource, SourceManager } from 'nestjs-ringside';
import { fileBootstrap, fileSource } from 'nestjs-ringside/connectors';
import { collect, create, finished, ns, range, until } from './app.js';

const folder = mkdtempSync(join(tmpdir(), 'ringside-files-'));
afterAll(() => rmSync(folder, { recursive: true }));
let files = 0;
function save(content, extension = 'csv') {
  const path = join(folder, `${files++}.${extension}`);
  writeFileSync(path, content);
  return path;
}

const sales = defineSource('sales', {
  columns: { orderId: 'int', name: 'text', price: 'numeric(12,2)', day: 'date', note: 'text?' },
});
const numbers = defineSource('numbers', { columns: { n: 'int' } });
const one = (type) => defineSource('one', { columns: { v: type } });
const SALES = [
  { orderId: 1, name: 'Zoë, "Z"', price: '1234.50', day: Date.UTC(2024, 1, 1), note: null },
  { orderId: 2, name: 'Bob', price: '-0.25', day: Date.UTC(2024, 11, 31), note: 'x' },
];
const HEADER = 'orderId,name,price,day,note\n';
const CLEAN = `${HEADER}1,"Zoë, ""Z""",1234.50,2024-02-01,\n2,Bob,-0.25,2024-12-31,x\n`;
const spelled = (prices, days, between = ';') =>
  [
    ['orderId', 'name', 'price', 'day', 'note'],
    [1, '"Zoë, ""Z"""', prices[0], days[0], ''],
    [2, 'Bob', prices[1], days[1], 'x'],
  ]
    .map((fields) => fields.join(between))
    .join('\r\n');
const [PRICES, DAYS] = [
  ['1234.50', '-0.25'],
  ['2024-02-01', '2024-12-31'],
];

async function start(source, options, root = {}) {
  const made = await create({ sources: [source], connectors: [fileSource(source, options)], ...root });
  const events = collect(made.subs, source);
  await made.app.init();
  return { ...made, events, manager: made.app.get(SourceManager) };
}

async function read(source, content, { extension = 'csv', ...options } = {}) {
  const { ringside, events } = await start(source, { path: save(content, extension), ...options });
  await finished(ringside);
  return { rows: events.map(({ row }) => ({ ...row })), error: ringside.status().connectors[0].error };
}

async function values(type, texts, options = {}) {
  const content = ['v;w', ...texts.map((text) => `${text};w`)].join('\n');
  const { rows, error } = await read(one(type), content, options);
  return error ? `${rows.length} written. ${error.message}` : rows.map(({ v }) => v);
}

describe('a CSV file as people save it', () => {
  it.each(['Total (2 rows),3', 'Total,3\nExported today,'])('does not take %j for data', async (end) => {
    const sums = defineSource('sums', { columns: { name: 'text', n: 'int?' } });
    const { rows, error } = await read(sums, `name,n\na,1\nb,2\n${end}\n`);
    expect([rows, error.details]).toEqual([[], expect.objectContaining({ line: 4, option: 'skipLast' })]);
  });

  it.each([
    ['nothing unusual', CLEAN],
    ['a byte order mark and CRLF', `\uFEFF${CLEAN.replaceAll('\n', '\r\n')}`],
    ['lone carriage returns', CLEAN.replaceAll('\n', '\r')],
    ['UTF-16 and tabs', Buffer.from(`\uFEFF${spelled(PRICES, DAYS, '\t')}`, 'utf16le')],
    ['big-endian UTF-16', Buffer.from(`\uFEFF${CLEAN}`, 'utf16le').swap16()],
    ['spaces around the delimiter', spelled(PRICES, DAYS, ' , ')],
    ['a line that names the delimiter', `sep=^\n${spelled(PRICES, DAYS, '^')}`],
    ['decimal commas and day-first dates', spelled(['1.234,50', '-0,25'], ['01.02.2024', '31.12.2024'])],
    ['accounting and month-first dates', spelled(['$1,234.50', '($0.25)'], ['2/1/2024', '12/31/2024'])],
    [
      'spaced thousands and month names',
      spelled(['1\u00A0234,5 €', '\u22120,25 €'], ['1 Feb 2024', 'December 31st, 2024']),
    ],
    ['other spellings of the names', CLEAN.replace(HEADER, 'Order ID, NAME ,Price,Day,Note\n')],
    ['a title above the header', `Sales, the "final" list\nName,Q1\n\n${CLEAN}`],
    ['empty rows', `${CLEAN.replace('\n2', '\n\n  \n,,,,\n2')},,,,\n\n`],
    ['the header repeated', CLEAN.replace('\n2', `\n${HEADER}2`)],
    ['a column that the source lacks', CLEAN.replaceAll('\n', ',extra\n')],
  ])('gives the same rows with %s', async (_, content) => {
    expect(await read(sales, content)).toEqual({ rows: SALES, error: undefined });
  });

  it.each([
    [
      'another encoding',
      Buffer.from(CLEAN, 'latin1'),
      /line 2: it is not utf-8.*"encoding"/,
      { encoding: 'windows-1252' },
    ],
    ['a row of totals', `${CLEAN}Total,,1234.25,,\n`, /line 4: "Total".*"skipLast"/, { skipLast: 1 }],
    [
      'a row of units',
      CLEAN.replace('\n', '\nno.,,EUR,,\n'),
      /line 2, column "orderId".*"skipFirst"/,
      { skipFirst: 1 },
    ],
    [
      'a misspelled name',
      CLEAN.replace('note', 'notes'),
      /Did you mean "notes".*"columns"/,
      { columns: { note: 'notes' } },
    ],
    [
      'another name',
      CLEAN.replace('price', 'cost'),
      /column "price".*"columns"/,
      { columns: { price: 'cost' } },
    ],
    [
      'no header',
      CLEAN.replace(HEADER, ''),
      /"header" if it has no header/,
      { header: HEADER.trim().split(',') },
    ],
    [
      'serial dates',
      spelled(PRICES, [45323, 45657]),
      /line 2, column "day": "45323".*"epoch"/,
      { epoch: 'excel' },
    ],
    [
      'short years',
      spelled(PRICES, ['01/02/24', '31/12/24']),
      /"01\/02\/24" is ambiguous.*"dateOrder"/,
      { dateOrder: 'dmy' },
    ],
  ])(
    'is refused with %s, until the option that the error names is set',
    async (_, content, message, options) => {
      const { rows, error } = await read(sales, content);
      expect([rows, error.code, error.message]).toEqual([[], 'INVALID_FILE', expect.stringMatching(message)]);
      expect(await read(sales, content, options)).toEqual({ rows: SALES, error: undefined });
    },
  );

  it.each([
    ['a decimal comma without quotes', `${HEADER}1,a,12,5,2024-01-01,\n`, /line 2: it has 6 fields/],
    ['a last row that is cut short', `${CLEAN}3,Cy,1`, /line 4: it has 3 fields/],
    ['an open quote', `${HEADER}1,"a,1,2024-01-01,\n2,b,1,2024-01-01,\n`, /line 2: a quote is never closed/],
    [
      'a bad value below a field of two lines',
      `${HEADER}1,"a\r\nb",1,2024-01-01,\n2,b,1,2024-02-30,\n`,
      /line 4, column "day": "2024-02-30"/,
    ],
    ['two fields for one column', `Name,${HEADER.toUpperCase()}`, /fields 1 \("Name"\) and 3 \("NAME"\)/],
    ['nothing in it', '', /it is empty/],
  ])('is refused with %s', async (_, content, message) => {
    const { rows, error } = await read(sales, content);
    expect([rows, error.message]).toEqual([[], expect.stringMatching(message)]);
  });

  it('takes quotes as text when told to, and the euro sign of Windows', async () => {
    expect(await values('text', ['5" pipe'])).toMatch(/line 2.*"quote" to false/);
    expect(await values('text', ['5" pipe'], { quote: false })).toEqual(['5" pipe']);
    const { rows } = await read(one('text'), Buffer.from([0x76, 10, 0x80]), { encoding: 'windows-1252' });
    expect(rows).toEqual([{ v: '€' }]);
  });
});

describe('values in text', () => {
  it('are never guessed, and the error gives each meaning', async () => {
    expect(await values('double', ['1.234'])).toMatch(
      /^0 written.*line 2, column "v": "1.234".*"\." for 1.234, or "," for 1234/,
    );
    expect(await values('double', ['1.234'], { decimal: ',' })).toEqual([1234]);
    expect(await values('double', ['1.5'], { decimal: ',' })).toMatch(/does not fit option "decimal"/);
    expect(await values('date', ['01/02/2024'])).toMatch(/"dmy" for 01 Feb 2024, or "mdy" for 02 Jan 2024/);
    expect(await values('bytes', ['cafe'])).toMatch(/hex or base64/);
    expect(await values('bigint', ['1.23457E+15'])).toMatch(/lost its last digits/);
    expect(await values('double', ['$1', '€1'])).toMatch(/another currency/);
  });

  it('are read as the last line of a long file shows', async () => {
    const many = Array(5000).fill('1.234');
    expect(await values('double', [...many, '0,5'])).toEqual([...many.map(() => 1234), 0.5]);
    expect(await values('double', [...many, '0.5'])).toEqual([...many.map(() => 1.234), 0.5]);
  });

  it('are not written at all if a late line contradicts an early one, or is bad', async () => {
    const days = ['13/01/2024', ...Array(5000).fill('01/02/2024'), '01/13/2024'];
    expect(await values('date', days)).toMatch(/^0 written.*line 5003.*"13\/01\/2024" on line 2/);
    expect(await values('smallint', [...range(5000), '40.000', '1,0'])).toMatch(
      /^0 written.*line 5002.*"40.000"/,
    );
  });

  it.each([
    ['boolean', ['TRUE', 'no', '1', 'f'], [true, false, true, false]],
    ['int', ['12.0', '1e3', '1,200', '5-', '１２'], [12, 1000, 1200, -5, 12]],
    ['bigint', ['9007199254740993'], [9007199254740993n]],
    ['double', ['NaN', '-inf', "1'000.5", '.5'], [NaN, -Infinity, 1000.5, 0.5]],
    ['numeric', ['12,34,567.000000000000000001'], ['1234567.000000000000000001']],
    ['json', ['"{""a"":[1]}"'], [{ a: [1] }]],
    ['int?', ['', 'n/a'], [null, null], { nulls: ['n/a'] }],
    ['text?', ['', '\\N'], ['', null], { nulls: ['\\N'] }],
    ['timestamp', ['1700000000'], [1.7e12], { epoch: 's' }],
    [
      'timestamp',
      ['1/31/2024 12:05 AM', '2024/01/31 00:05:00 UTC', '"Wed, 31 Jan 2024 05:35:00 +0530"', '1706659500000'],
      Array(4).fill(Date.UTC(2024, 0, 31, 0, 5)),
    ],
  ])('of type %s are read from %j', async (...[type, texts, expected, options]) => {
    expect(await values(type, texts, options)).toEqual(expected);
  });

  it('of type bytes are read from hex and base64', async () => {
    expect((await values('bytes', ['\\xcafe', 'yv4='])).map((v) => [...v])).toEqual(
      Array(2).fill([202, 254]),
    );
  });
});

describe('a JSON file', () => {
  const objects = SALES.map((row) => ({ ...row, price: Number(row.price) }));
  const lines = objects.map((row) => JSON.stringify(row));

  it.each([
    ['an array', `\uFEFF${JSON.stringify(objects, null, 2)}`, { extension: 'json' }],
    ['lines', `${lines.join('\r\n\r\n')}`, { extension: 'jsonl' }],
    ['lines called .json', lines.join('\n'), { extension: 'JSON' }],
    [
      'an array within an object',
      JSON.stringify({ n: 2, data: { items: objects } }),
      { format: 'json', within: 'data.items' },
    ],
  ])('may be %s', async (_, content, options) => {
    expect(await read(sales, content, options)).toEqual({ rows: SALES, error: undefined });
  });

  it('keeps every digit of a number', async () => {
    const source = defineSource('exact', { columns: { a: 'bigint', b: 'numeric', c: 'json', d: 'double' } });
    const content = '{"a":9007199254740993,"b":0.10000000000000000001,"c":{"x":[1.5]},"d":1.234}';
    expect((await read(source, content, { format: 'jsonl' })).rows).toEqual([
      { a: 9007199254740993n, b: '0.10000000000000000001', c: { x: [1.5] }, d: 1.234 },
    ]);
  });

  it.each([
    ['[\n{"n":1},\n{"n":NaN}]', {}, /line 3: it is not valid JSON at "NaN}]"/],
    ['[\n{"n":1},\n{"n":2}', {}, /cut short/],
    ['{"n":1}\r\n{"n":null}', {}, /line 2, column "n": the value is NULL/],
    ['[1]', {}, /a row is an object, not 1/],
    ['{"rows":[{"n":1}]}', {}, /option "within"/],
    ['{"rows":[{"n":1}]}', { within: 'data' }, /no array at "data"/],
  ])('such as %j is refused', async (content, options, message) => {
    const { rows, error } = await read(numbers, content, { format: 'json', ...options });
    expect([rows, error.message]).toEqual([[], expect.stringMatching(message)]);
  });
});

describe('an Arrow file', () => {
  const source = defineSource('typed', { columns: { n: 'int', label: 'text?', at: 'timestamp' } });
  const part = (from) =>
    new arrow.Table({
      N: arrow.vectorFromArray(range(700, from).map(BigInt), new arrow.Int64()),
      extra: arrow.vectorFromArray(range(700), new arrow.Int32()),
      label: arrow.vectorFromArray(
        range(700, from).map((n) => (n % 2 ? `é${n}` : null)),
        new arrow.Utf8(),
      ),
      at: arrow.vectorFromArray(range(700, from), new arrow.TimestampMillisecond()),
    });
  const table = part(0).concat(part(700));

  it.each(['file', 'stream'])('is read in the %s format, and refused when cut short', async (format) => {
    const bytes = arrow.tableToIPC(table, format);
    const rows = range(1400).map((n) => ({ n, label: n % 2 ? `é${n}` : null, at: n }));
    expect(await read(source, bytes, { extension: 'arrow' })).toEqual({ rows, error: undefined });
    const cut = await read(source, bytes.subarray(0, -3000), { extension: 'arrow' });
    expect([cut.rows, cut.error.message]).toEqual([[], expect.stringMatching(/not a whole/)]);
  });

  it('reads streams that follow one another, each by its own names', async () => {
    const pairs = defineSource('pairs', { columns: { a: 'int', b: 'int' } });
    const [first, second] = [
      { a: [1], b: [2] },
      { b: [4], a: [3] },
    ].map((columns) => arrow.tableToIPC(arrow.tableFromArrays(columns)));
    // With the mark that ends a stream, and without.
    for (const head of [first, first.subarray(0, -8)]) {
      const { rows } = await read(pairs, Buffer.concat([head, second]), { format: 'arrow' });
      expect(rows.map(({ a, b }) => `${a}${b}`)).toEqual(['12', '34']);
    }
  });

  it.each(['file', 'stream'])('is refused if a count in a header of its %s is damaged', async (format) => {
    const bytes = Buffer.from(arrow.tableToIPC(arrow.tableFromArrays({ n: new Int32Array(77) }), format));
    bytes[bytes.indexOf(Buffer.of(1, 0, 0, 0, 77, 0, 0, 0)) + 3] = 0x40;
    expect((await read(numbers, bytes, { format: 'arrow' })).error.message).toMatch(/a header is damaged/);
  });

  it('names the row that does not fit', async () => {
    const bytes = arrow.tableToIPC(arrow.tableFromArrays({ v: Int32Array.from(range(600, 32_200)) }));
    expect((await read(one('smallint'), bytes, { format: 'arrow' })).error.message).toMatch(
      /row 569, column "v"/,
    );
    expect((await read(numbers, 'n\n1\n', { format: 'arrow' })).error.message).toMatch(/Arrow IPC/);
  });
});

describe('a file source', () => {
  const counted = (count) => `n\n${range(count).join('\n')}\n`;
  const ticks = defineSource('ticks', {
    columns: { n: 'int', at: 'timestamp' },
    watermark: { column: 'at' },
  });
  const TICKS = 'n,at\n0,2024-01-01 10:00\n1,2024-01-01 10:00\n2,2024-01-01 09:00\n3,2024-01-01 11:00\n';

  it('waits for a slow subscriber, and goes on from its place after a stop', async () => {
    const path = save(counted(20_000));
    const made = await create({
      sources: [numbers],
      connectors: [fileSource(numbers, { path })],
      capacity: 1024,
    });
    const seen = [];
    let release;
    const held = new Promise((resolve) => (release = resolve));
    made.subs.onChange(numbers, ({ row }) => (seen.push(row.n) === 1 ? held : undefined));
    await made.app.init();
    await until(() => seen.length > 0);
    const manager = made.app.get(SourceManager);
    const stopping = manager.stop(numbers);
    release();
    await stopping;
    await made.ringside.settled();
    expect(seen.length).toBeLessThan(20_000);
    await manager.start(numbers);
    await finished(made.ringside);
    expect(seen).toEqual(range(20_000));
  });

  it('gives only the new rows of a file that has grown, and refuses one that has changed', async () => {
    const path = save(counted(3));
    const { ringside, events, manager } = await start(numbers, { path: pathToFileURL(path) });
    await finished(ringside);
    appendFileSync(path, '3\n4\n');
    await manager.start(numbers);
    await finished(ringside);
    writeFileSync(path, counted(9).replace('0', '7'));
    await manager.start(numbers);
    await finished(ringside);
    expect(ns(events)).toEqual(range(5));
    expect(manager.get(numbers).error.message).toMatch(/has changed.*5 of its rows/);
  });

  it('refuses to go on if the last row that it wrote has since become longer', async () => {
    const path = save('n\n1');
    const { ringside, events, manager } = await start(numbers, { path });
    await finished(ringside);
    appendFileSync(path, '2\n3\n');
    await manager.start(numbers);
    await finished(ringside);
    expect([ns(events), manager.get(numbers).error.message]).toEqual([
      [1],
      expect.stringMatching(/has changed/),
    ]);
  });

  it('tries again while the file is missing, but not once it is bad', async () => {
    const path = join(folder, 'late.csv');
    const { ringside, logs } = await start(numbers, { path, restart: { backoff: 2, maxBackoff: 5 } });
    await until(() => ringside.status().connectors[0].restarts > 1);
    writeFileSync(path, 'n\nx\n');
    await until(() => logs.at(-1).includes('"x"'));
    expect(logs[0]).toMatch(/cannot be read: ENOENT.*starts again/);
    expect(logs.at(-1)).not.toMatch(/starts again/);
    expect(ringside.status().connectors[0].error.details).toMatchObject({
      file: path,
      line: 2,
      column: 'n',
      value: 'x',
    });
  });

  it('holds back a replayed row until its time, and starts at it after a stop', async () => {
    const { ringside, events, manager } = await start(ticks, { path: save(TICKS), replay: {} });
    await until(() => events.length >= 3);
    await manager.stop(ticks);
    expect([ns(events), manager.get(ticks).state]).toEqual([[0, 1, 2], 'stopped']);
    await manager.start(ticks);
    await finished(ringside);
    expect(ns(events)).toEqual(range(4));
  });

  it.each([{ speed: 360_000 }, { column: 'at', maxWait: '5ms' }])(
    'replays an hour at once with %j',
    async (replay) => {
      expect((await read(ticks, TICKS, { replay })).rows.map(({ n }) => n)).toEqual(range(4));
    },
  );

  it('pauses a replay for each gap, at its `speed`, and keeps a row that is out of order in its place', async () => {
    const seconds = [0, 5, 2, 10, 15];
    const lines = seconds.map((second, n) => `${n},${new Date(second * 1000).toISOString()}`);
    const path = save(`n,at\n${lines.join('\n')}`);
    const made = await create({
      sources: [ticks],
      connectors: [fileSource(ticks, { path, replay: { speed: 100 } })],
    });
    const arrivals = [];
    made.subs.onChange(ticks, ({ row }) => void arrivals.push([row.n, performance.now()]));
    const before = performance.now();
    await made.app.init();
    await finished(made.ringside);
    expect(arrivals.map(([n, time]) => [n, time - before >= seconds[n] * 10])).toEqual(
      range(5).map((n) => [n, true]),
    );
  });

  it('leaves a column that the file lacks to its default', async () => {
    const sql = "CREATE SOURCE made (n int NOT NULL, tag text NOT NULL DEFAULT 'none')";
    const { rows } = await (async () => {
      const made = await start('made', { path: save('n\n1\n') }, { sources: [], sql });
      await finished(made.ringside);
      return made.subs.snapshot('made');
    })();
    expect(rows).toEqual([{ n: 1, tag: 'none' }]);
  });

  it('refuses options that cannot work', async () => {
    expect(() => fileSource(numbers, {})).toThrow(/"path" is missing/);
    expect(() => fileSource(numbers, { path: 'a.xlsx' })).toThrow(/"format" is needed/);
    expect(() => fileSource(numbers, { path: 'a.json', delimiter: ';' })).toThrow(/does not apply/);
    expect(() => fileSource(numbers, { path: 'a.csv', encoding: 'ansi' })).toThrow(/"encoding" must be/);
    expect(() => fileBootstrap(numbers, { path: 'a.csv', replay: {} })).toThrow(/unknown option "replay"/);
    expect((await read(numbers, 'n\n1', { replay: {} })).error.message).toMatch(/needs a `column`/);
    expect((await read(numbers, 'n\n1', { columns: { m: 'n' } })).error.message).toMatch(/Did you mean "n"/);
  });
});
