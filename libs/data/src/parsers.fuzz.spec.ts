import assert from 'node:assert/strict';
import { describe, it } from '@jest/globals';
import * as arrow from 'apache-arrow';
import fc from 'fast-check';
import { campaign, FUZZ_TIMEOUT, mutatedBytes, mutatedText, unlessRefused } from '../../../test/fuzzing.js';
import { parseColumnType } from './column-types.js';
import { formatDecimal, toDecimal } from './decimal.js';
import {
  checkArrow,
  duration,
  formatPosition,
  integer,
  joinPositions,
  parseExactJson,
  parseOptions,
  parsePositions,
  pointOf,
  Schema,
  sourceSpec,
  span,
  Stager,
  toTimestamp,
  writeRuns,
} from './index.js';

function fuzz(name: string, cases: number, ...parts) {
  it(name, () => fc.assert(fc.property(...parts), campaign(cases)), FUZZ_TIMEOUT);
}

const anything = fc.anything({
  withBigInt: true,
  withDate: true,
  withBoxedValues: true,
  withNullPrototype: true,
});
const digits = fc.string({ unit: fc.constantFrom(...'00145999'), maxLength: 25 });

describe('a position', () => {
  const EPOCH = '0a1b2c3d4e5f6g';
  const seeds = [`p1:shop.orders:${EPOCH}:0`, `p1:a:${EPOCH}:999999999999999+12,p1:b-1:${EPOCH}:snapshot`];

  fuzz('is read only from the one text that it is written as', 600, mutatedText(seeds), (text) => {
    const written = parsePositions(text)?.map((each) =>
      formatPosition(each.topic, each.epoch, pointOf(each)),
    );
    if (written) assert.equal(joinPositions(written), text);
  });

  fuzz('is read back', 200, fc.stringMatching(/^[\w.-]{1,200}$/), fc.nat(1e15 - 1), (topic, sequence) => {
    const read = parsePositions(formatPosition(topic, EPOCH, sequence));
    assert.deepEqual(read, [{ topic, epoch: EPOCH, sequence, loadedTo: undefined }]);
  });
});

describe('an option', () => {
  const UNITS = { us: 0.001, mic: 0.001, ms: 1, mil: 1, s: 1e3, m: 6e4, h: 36e5, d: 864e5, w: 6048e5 };
  const given = fc.oneof(
    { weight: 4, arbitrary: mutatedText(['250ms', '1.5 Seconds', '24 days', ' 3w', '10 min', '7us']) },
    anything,
  );
  const read = (rule, value) => unlessRefused(() => parseOptions('Owner', { value }, { value: rule }).value);

  fuzz('is a length of time only as its number times its unit', 600, given, (value) => {
    const [length, timer] = [read(span, value), read(duration, value)];
    assert.equal(timer, length < 2 ** 31 ? length : undefined);
    if (length === undefined) return;
    const unit = /(?<=^\s*\d+(\.\d+)? ?)(us|mic|ms|mil|[smhdw])/.exec(String(value).toLowerCase())?.[0];
    assert.equal(length, typeof value === 'number' ? value : parseFloat(value) * UNITS[unit!]);
    assert.ok(length >= 0);
  });

  fuzz('is a size only as a whole number', 300, fc.oneof(anything, fc.double()), (value) => {
    if (read(integer(1), value) !== undefined) assert.ok(BigInt(value) > 0n && value < 2 ** 53);
  });
});

describe('a time', () => {
  const seeds = [
    '2024-02-29T23:59:59.999+05:30',
    '1969-12-31 00:00:00.000001Z',
    '0001-01-01',
    '9999-12-31t12:00-08',
  ];

  fuzz('is the instant that Date reads, on a day that exists', 600, mutatedText(seeds), (text) => {
    const time = toTimestamp(text);
    if (time === undefined) return;
    const [, day, clock = '00:00', zone] = /^(.{10})(?:.([\d:.]+))?z?(.*)$/i.exec(text)!;
    const offset = zone ? `${zone.slice(0, 3)}:${zone.slice(3).replace(':', '') || '00'}` : 'Z';
    assert.ok(new Date(day).toISOString().startsWith(day));
    const beyond = time - Date.parse(`${day}T${clock}${offset}`);
    assert.ok(beyond >= 0 && beyond <= 1, `It is ${beyond} ms off.`);
  });

  fuzz(
    'is read back to the microsecond',
    300,
    fc.integer({ min: -4e12, max: 4e12 }),
    fc.nat(999),
    (ms, us) => {
      const text = new Date(ms).toISOString().replace('Z', `${String(us).padStart(3, '0')}Z`);
      assert.equal(Math.round((toTimestamp(text)! - ms) * 1000), us);
    },
  );
});

describe('a decimal', () => {
  const size = fc.option(fc.tuple(fc.integer({ min: 1, max: 30 }), fc.nat(30)), { nil: undefined });
  const parts = fc.tuple(fc.constantFrom('', '-', '+'), digits, digits, fc.integer({ min: -40, max: 40 }));

  fuzz(
    'is rounded as exact arithmetic rounds it',
    600,
    parts,
    size,
    ([sign, whole, fraction, exponent], given) => {
      const places = fraction.length - exponent;
      const [precision, scale] = given ? [given[0], Math.min(...given)] : [undefined, Math.max(0, places)];
      const units =
        (BigInt(`0${whole}${fraction}`) * 10n ** BigInt(100 + scale - places) + 5n * 10n ** 99n) /
        10n ** 100n;
      const fits = whole + fraction !== '' && String(units).length <= (precision ?? Infinity);
      const expected = fits ? formatDecimal(sign === '-' ? -units : units, scale) : undefined;
      assert.equal(toDecimal(`${sign}${whole}.${fraction}e${exponent}`, precision, scale), expected);
    },
  );

  const type = fc.constantFrom('numeric', 'numeric(5,2)', 'numeric(2,2)', 'numeric(3)').map(parseColumnType);
  fuzz(
    'is stored in one form, which is stored as it is',
    600,
    type,
    mutatedText(['-0.50', '999.995', '1e2', '0']),
    ({ convert, precision, scale }, text) => {
      const stored = convert(text);
      assert.equal(stored, toDecimal(text, precision, scale));
      if (stored === undefined) return;
      assert.equal(toDecimal(stored, precision, scale), stored);
      assert.ok(
        Number(stored) === Number(text) || Math.abs(Number(stored) - Number(text)) <= 0.5001 / 10 ** scale,
      );
    },
  );
});

describe("a column's type", () => {
  const spec = fc.oneof(
    { weight: 4, arbitrary: mutatedText(['numeric(12,2)?', 'numeric(1000, 0)', 'int', 'text?'], ['int53']) },
    anything,
  );

  fuzz('is what its text says, or is refused', 600, spec, (a) => {
    const declared = unlessRefused(() => sourceSpec('s', { columns: { a } }));
    if (!declared) return;
    const [{ type, nullable }] = new Schema(declared).columns;
    const [precision, scale = 0] = a.match(/\d+/g)?.map(Number) ?? [];
    assert.deepEqual([type.name, nullable, type.precision], [/^\w+/.exec(a)![0], a.endsWith('?'), precision]);
    assert.ok(precision === undefined || (type.scale === scale && scale <= precision && precision <= 1000));
  });
});

describe('JSON from the wire', () => {
  const columns = {
    i: 'int?',
    l: 'bigint?',
    n: 'numeric?',
    d: 'double?',
    t: 'timestamp?',
    y: 'bytes?',
    j: 'json?',
  };
  const stager = new Stager(new Schema(sourceSpec('s', { columns })));
  const seeds = [
    '{"i": 1.0000000000000000, "l": -9223372036854775808, "n": 0.12345678901234567890, "d": 1e308}',
    '{"t": 1700000000000.123456, "y": "AQ==", "j": {"__proto__": [1e-400, "\\"12345678901234567890\\\\"]}, "d": "NaN"}',
  ];
  const unboxed = (_, value) =>
    typeof value?.valueOf?.() === 'string' && typeof value === 'object' ? Number(value) : value;
  const stage = (row) => {
    let staged;
    writeRuns(stager.schema, [{ op: 'push', row }], (_, rows) => (staged = stager.rows(rows)));
    return staged;
  };

  fuzz('is what JSON.parse reads, and is written or refused', 600, mutatedText(seeds), (text) => {
    let plain;
    try {
      plain = JSON.parse(text);
    } catch (error) {
      return assert.throws(() => parseExactJson(text), { message: error.message });
    }
    const exact = parseExactJson(text);
    assert.equal(JSON.stringify(exact, unboxed), JSON.stringify(plain));
    unlessRefused(() => stage(exact));
  });

  fuzz(
    'keeps every digit of a bigint and a numeric',
    500,
    fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n),
    digits,
    (l, fraction) => {
      const { chunk } = stage(parseExactJson(`{"l": ${l}, "n": ${l}.${fraction}1}`));
      const stored = ['l', 'n'].map((name) => chunk[stager.schema.column(name)!.lane][0]);
      assert.deepEqual(stored, [l, `${l}.${fraction}1`]);
    },
  );
});

describe('Arrow', () => {
  const part = arrow.tableFromArrays({ n: Int32Array.of(1, 2), word: ['a', 'b'], list: [[1], [2, 3]] });
  const seeds = ['file', 'stream'].map((format) => arrow.tableToIPC(part.concat(part), format));

  fuzz(
    'is refused with a reason, or is read to its end with no more rows than bits',
    600,
    mutatedBytes(seeds),
    (bytes) => {
      const walk = checkArrow(bytes.length);
      let step;
      try {
        for (
          step = walk.next();
          !step.done;
          step = walk.next(bytes.subarray(step.value.start, step.value.end))
        )
          assert.ok(step.value.start >= 0 && step.value.end <= bytes.length);
      } catch (error) {
        return assert.match(error.message, /^(a header is damaged|its? (ends|has|footer) )/);
      }
      const { hasFooter, streams } = step.value;
      for (const each of hasFooter ? [bytes] : streams.map(({ start, end }) => bytes.subarray(start, end))) {
        let rows = 0;
        try {
          rows = arrow.tableFromIPC(each).numRows;
        } catch {
          // What Arrow itself refuses is reported with its message.
        }
        assert.ok(rows <= 8 * bytes.length);
      }
    },
  );
});
