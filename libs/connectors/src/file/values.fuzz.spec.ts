import { describe, expect, it } from '@jest/globals';
import fc from 'fast-check';
import { campaign, FUZZ_TIMEOUT, mutatedText, unlessRefused } from '../../../../test/fuzzing.js';
import { schemaOf } from '../source-schema.js';
import { ValueReader } from './value-reader.js';

const NUMBERS = ['smallint', 'int', 'bigint', 'real', 'double', 'numeric', 'numeric(12,2)'];
const TYPES = [...NUMBERS, 'timestamp', 'date', 'boolean', 'uuid', 'bytes', 'json'];
const schema = schemaOf({ name: 't', columns: Object.fromEntries(TYPES.map((type) => [type, type])) });

/** As a file with this one value is read: once to settle its conventions, and again for its rows. */
function read(type, text, options = {}) {
  const reader = new ValueReader({ path: 'a.csv', format: 'csv', ...options });
  reader.read(schema.column(type), text, 2);
  reader.settle();
  return reader.read(schema.column(type), text, 2);
}

describe("a file's values", () => {
  it(
    'are the numbers that a locale has printed, and are never misread for want of an option',
    () => {
      const locales = ['en-US', 'en-IN', 'de-DE', 'de-CH', 'fr-FR', 'sv-SE', 'pt-BR'];
      const formats = locales.flatMap((locale) =>
        [0, 1, 2, 3, 4].map((places) => [
          places,
          new Intl.NumberFormat(locale, { minimumFractionDigits: places, maximumFractionDigits: places }),
        ]),
      );
      const units = fc.oneof(fc.integer({ min: -2e6, max: 2e6 }), fc.integer({ min: -1e14, max: 1e14 }));
      fc.assert(
        fc.property(fc.constantFrom(...formats), units, ([places, format], units) => {
          const number = units / 10 ** places;
          const text = format.format(number);
          const decimal = /^(en|de-CH)/.test(format.resolvedOptions().locale) ? '.' : ',';
          expect(read('double', text, { decimal })).toBe(number);
          expect(unlessRefused(() => read('double', text)) ?? number).toBe(number);
        }),
        campaign(500),
      );
    },
    FUZZ_TIMEOUT,
  );

  it(
    'are the times that a locale has printed, and are never misread for want of an option',
    () => {
      const styles = [
        ...['short', 'medium', 'long', 'full'].flatMap((style) => [
          ['en-US', 'mdy', style],
          ['en-GB', 'dmy', style],
        ]),
        ['de-DE', 'dmy', 'short'],
        ['fr-FR', 'dmy', 'short'],
        ['sv-SE', 'ymd', 'short'],
        ['ja-JP', 'ymd', 'short'],
      ];
      const formats = styles.map(([locale, dateOrder, dateStyle]) => [
        dateOrder,
        new Intl.DateTimeFormat(locale, { dateStyle, timeStyle: 'medium', timeZone: 'UTC' }),
      ]);
      fc.assert(
        fc.property(fc.constantFrom(...formats), fc.noBias(fc.nat(3e9)), ([dateOrder, format], seconds) => {
          const time = seconds * 1000;
          const text = format.format(time);
          expect(read('timestamp', text, { dateOrder })).toBe(time);
          expect(unlessRefused(() => read('timestamp', text)) ?? time).toBe(time);
        }),
        campaign(500),
      );
    },
    FUZZ_TIMEOUT,
  );

  const SEEDS = [
    ...['-1,234.50', '1.234.567,8', '(12,34,567)', '€ 1 234,5', '1.5e10', '12-', '１２', '1700000000000'],
    ...['Tue, 3rd Jan 2024 at 4:05:06.7 pm +01:00', '31/12/99 23:59', '2024-02-29T12:00:00Z', '20240131'],
    ...['yes', '{00000000-0000-4000-8000-000000000001}', '\\x00ff', 'AP8=', '{"a":[1]}'],
  ];
  const options = fc.record(
    {
      decimal: fc.constantFrom('.', ','),
      dateOrder: fc.constantFrom('dmy', 'mdy', 'ymd'),
      epoch: fc.constantFrom('s', 'us', 'excel'),
    },
    { requiredKeys: [] },
  );

  it(
    'fit their column or are refused, whatever their text',
    () => {
      fc.assert(
        fc.property(mutatedText(SEEDS, ['e999999999', 'e-999999999']), options, (text, options) => {
          for (const type of TYPES) {
            const value = unlessRefused(() => read(type, text, options));
            if (value !== undefined) expect(schema.column(type).type.convert(value)).not.toBeUndefined();
          }
        }),
        campaign(500),
      );
    },
    FUZZ_TIMEOUT,
  );

  it(
    'are read or refused when a part of them is repeated very often',
    () => {
      fc.assert(
        fc.property(
          fc.constantFrom(...SEEDS),
          fc.nat(40),
          fc.nat(3),
          fc.constantFrom(400, 50_000),
          (seed, from, length, times) => {
            const at = from % seed.length;
            const text = seed.slice(0, at) + seed.slice(at, at + length + 1).repeat(times) + seed.slice(at);
            for (const type of TYPES) unlessRefused(() => read(type, text));
          },
        ),
        campaign(30),
      );
    },
    FUZZ_TIMEOUT,
  );
});
