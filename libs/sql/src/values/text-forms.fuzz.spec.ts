import assert from 'node:assert/strict';
import { it } from '@jest/globals';
import fc from 'fast-check';
import { campaign, FUZZ_TIMEOUT, mutatedText, unlessRefused } from '../../../../test/fuzzing.js';
import { parseArray, textFormOf } from './text-forms.js';
import { lower, upper } from './text.js';

const LITERALS = {
  boolean: ['true', ' off '],
  int: ['-2147483648', '1_000', '0x7f'],
  bigint: ['9223372036854775807', '-0b101', '0o17'],
  real: ['1.17549435e-38', '16777217', '-inf'],
  double: ['1.7976931348623157e308', '.5', 'NaN', '9007199254740993'],
  numeric: ['-0.001', '1.50e3', '12345678901234567890.5E-20'],
  uuid: ['{A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11}', 'a0eebc999c0b4ef8bb6d6bb9bd380a11'],
  bytes: ['\\x00ff 7A', 'é\\\\\\001'],
  json: ['{"a": [1.5e2, null, "\\u00e9"], "__proto__": {}}'],
  timestamp: ['2024-02-29 23:59:59.999999', '1969-12-31T00:00:00.5+05:30', '2000-01-01 00:00 UTC'],
  date: ['2024-02-29', '1970-01-01 23:00-08'],
  interval: [
    '1 year 2 mons -3 days +04:05:06.7',
    '@ 1.5 weeks 2 us ago',
    'P1Y2M3DT4H5M6.5S',
    '2562047788:00:54.775807',
  ],
};

it.each(Object.keys(LITERALS))(
  'reads a mangled %s as a value whose text reads back the same, or refuses it',
  (type) => {
    const [parse, format] = textFormOf(type);
    const property = fc.property(mutatedText(LITERALS[type]), (text) => {
      const value = unlessRefused(() => parse(text));
      if (value === undefined) return;
      const printed = format(value);
      // Only years of four digits can be read, and a zone can take a time out of them.
      if (/^(timestamp|date)$/.test(type) && /BC$|^\d{5}/.test(printed)) return;
      assert.equal(format(parse(printed)), printed);
    });
    fc.assert(property, campaign(300));
  },
  FUZZ_TIMEOUT,
);

it.each([
  [
    'interval',
    fc.record({
      months: fc.integer(),
      days: fc.integer(),
      microseconds: fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n),
    }),
  ],
  ['bytes', fc.uint8Array()],
  ['real', fc.float()],
  ['double', fc.double()],
])(
  'reads back any %s that it has printed',
  (type, values) => {
    const [parse, format] = textFormOf(type);
    const own = (value) => (type === 'interval' ? { ...value } : value);
    const property = fc.property(values, (value) => assert.deepEqual(parse(format(value)), own(value)));
    fc.assert(property, campaign(300));
  },
  FUZZ_TIMEOUT,
);

it(
  'reads back any array of texts, and reads or refuses a mangled one',
  () => {
    const item = fc.option(fc.string({ unit: fc.constantFrom(...'a \\",{}\n') }));
    const property = fc.property(fc.array(item), mutatedText(['{a, "b\\" c" ,NULL}']), (items, mangled) => {
      const written = items.map((each) => (each === null ? 'NULL' : `"${each.replace(/["\\]/g, '\\$&')}"`));
      assert.deepEqual(parseArray('text', `{${written.join(' , ')}}`), items);
      unlessRefused(() => parseArray('text', mangled));
    });
    fc.assert(property, campaign(300));
  },
  FUZZ_TIMEOUT,
);

it(
  'changes the case of each character alone, and to one character',
  () => {
    const unit = fc.oneof(fc.constantFrom(...'aZΣςİıßŉǅﬁᾳ𐐀𐐨'), fc.string({ unit: 'binary', maxLength: 1 }));
    const property = fc.property(fc.string({ unit }), (text) => {
      const each = (map) => Array.from(text, map).join('');
      assert.equal(
        lower(text),
        each((one) => [...one.toLowerCase()][0]),
      );
      assert.equal(
        upper(text),
        each((one) => (one.toUpperCase().length === one.length ? one.toUpperCase() : one)),
      );
    });
    fc.assert(property, campaign(300));
  },
  FUZZ_TIMEOUT,
);
