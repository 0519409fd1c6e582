import { describe, expect, it } from '@jest/globals';
import fc from 'fast-check';
import { campaign, FUZZ_TIMEOUT, mutatedText, unlessRefused } from '../../../../test/fuzzing.js';
import { parseArray } from './array-text.js';
import { offsetsOf, parsePosition, placeOf, printPosition } from './place.js';
import { compileBuilder } from './rows.js';
import { parseTime } from './time-text.js';
import { parserOf } from './values.js';

describe("Postgres's arrays", () => {
  const parse = (text) => parseArray(text, ',', String);
  /** As array_out does. */
  const print = (item, quotesAll = false) => {
    if (Array.isArray(item)) return `{${item.map((each) => print(each, quotesAll)).join()}}`;
    if (item === null) return 'NULL';
    return quotesAll || /^(null)?$|[{}",\\\s]/i.test(item) ? `"${item.replace(/["\\]/g, '\\$&')}"` : item;
  };

  it(
    'are read as they were printed',
    () => {
      const text = fc.string({ unit: fc.constantFrom(...'a{}",\\ =[é', 'NULL'), maxLength: 4 });
      const row = fc.array(fc.option(text), { maxLength: 4 });
      fc.assert(
        fc.property(
          fc.oneof(row, fc.array(row, { maxLength: 3 })),
          fc.constantFrom('', '[-1:2][0:1]='),
          (array, bounds) => {
            expect(parse(bounds + print(array))).toEqual(array);
          },
        ),
        campaign(300),
      );
    },
    FUZZ_TIMEOUT,
  );

  it(
    'are refused, or read without losing or making up any of their text',
    () => {
      const bare = (text) => text.replace(/^[^{]*=/, '').replace(/["\\]/g, '');
      fc.assert(
        fc.property(mutatedText(['{{1,NULL},{"a b","c\\"d"}}', '[0:1]={a,b}', '{}']), (text) => {
          const array = unlessRefused(() => parse(text));
          if (array) expect(bare(print(array))).toBe(bare(text));
        }),
        campaign(1000),
      );
    },
    FUZZ_TIMEOUT,
  );

  it.each(['', 'a', '{a', '{"a}', '{a}b', '{"a"b}', '{a,}', '{'.repeat(100_000)])(
    'are refused if malformed: %#',
    (text) => {
      expect(() => parse(text)).toThrow(expect.objectContaining({ code: 'POSTGRES_FAILED' }));
    },
  );
});

describe("Postgres's times", () => {
  function print(time, hasClock, zone) {
    const date = new Date(time);
    const year = date.getUTCFullYear();
    const [, day, clock] = /(-\d\d-\d\d)T(.*?)\.?0{0,3}Z/.exec(date.toISOString());
    const digits = String(year > 0 ? year : 1 - year).padStart(4, '0');
    return `${digits}${day}${hasClock ? ` ${clock}${zone}` : ''}${year > 0 ? '' : ' BC'}`;
  }
  const FIRST = Date.UTC(-4713, 10, 24);

  it(
    'are read as they were printed, in any year',
    () => {
      const time = fc.oneof(...[-2e14, 4e12, 8.64e15].map((max) => fc.integer({ min: FIRST, max })));
      fc.assert(
        fc.property(time, fc.boolean(), fc.constantFrom('', '+00'), (time, hasClock, zone) => {
          const expected = hasClock ? time : new Date(time).setUTCHours(0, 0, 0, 0);
          expect(parseTime(print(time, hasClock, zone))).toBe(expected);
        }),
        campaign(1000),
      );
    },
    FUZZ_TIMEOUT,
  );

  it(
    'are no time, or the one that they spell',
    () => {
      const seeds = ['2024-02-29 23:59:58.25+00', '0044-03-15 BC', '12345-12-31 00:00:00', '-infinity'];
      const plain = (text) => text.replace(/^0+|\.\d+|\+00/g, '');
      fc.assert(
        fc.property(mutatedText(seeds), (text) => {
          const time = parseTime(text);
          if (!(Math.abs(time) <= 8.64e15) || /^-?infinity$/.test(text)) return;
          expect(plain(print(Math.floor(time), text.includes(':'), ''))).toBe(plain(text));
        }),
        campaign(1000),
      );
    },
    FUZZ_TIMEOUT,
  );

  it('begin in 4714 BC', () => expect(parseTime('4714-11-24 BC')).toBe(FIRST));

  it.each([
    '2023-02-29',
    '2024-13-01',
    '2024-01-01 25:00:00',
    '2024-01-01 10:00:00+02',
    '0000-01-01',
    'today',
  ])('do not include %s', (text) => expect(parseTime(text)).toBeNaN());
});

describe('a row of Postgres', () => {
  const build = (ours, type, element?) => {
    const columns = [{ name: 'v', parse: parserOf(ours, { type, element }) }];
    return compileBuilder({ sql: 'public.items', columns }, [0]);
  };
  const BUILDERS = [build('bigint', 'int8'), build('json', 'jsonb'), build('json', 'array', 'json')];

  it(
    'is built or refused, whatever its text',
    () => {
      fc.assert(
        fc.property(
          fc.constantFrom(...BUILDERS),
          mutatedText(['-12', '{"a": [1]}', '{"[1]",2}']),
          (builder, text) => {
            unlessRefused(() => builder([text]));
          },
        ),
        campaign(500),
      );
    },
    FUZZ_TIMEOUT,
  );

  it('names its table if a value cannot be read', () => {
    expect(() => BUILDERS[0](['1.5'])).toThrow('Postgres sent a malformed value in public.items');
  });
});

describe("a position in Postgres's log", () => {
  it(
    'is read as it was printed, also in an offset',
    () => {
      fc.assert(
        fc.property(fc.bigInt({ min: 0n, max: 2n ** 64n - 1n }), fc.string(), (position, slot) => {
          const place = { slot, tables: { [slot]: 'digest' }, position };
          expect(parsePosition(printPosition(position))).toBe(position);
          expect(placeOf('here', offsetsOf(place)(position))).toEqual(place);
        }),
        campaign(200),
      );
    },
    FUZZ_TIMEOUT,
  );

  it(
    'is refused, or has 64 bits and its tables, however its offset is damaged',
    () => {
      fc.assert(
        fc.property(mutatedText(['16/B374D848 {"slot":"s","tables":{"items":"kbGr"}}']), (body) => {
          const place = unlessRefused(() => placeOf('here', `postgres:1:${body}`));
          if (!place) return;
          expect(place).toMatchObject({ slot: expect.any(String), tables: expect.any(Object) });
          expect(printPosition(place.position)).toBe(
            body
              .split(' ')[0]
              .toUpperCase()
              .replace(/\b0+\B/g, ''),
          );
          expect(place.position < 2n ** 64n).toBe(true);
        }),
        campaign(500),
      );
    },
    FUZZ_TIMEOUT,
  );

  it.each(['', '1', '1/', '0/100000000', '0/1/2', 'null'])('is not "%s"', (text) => {
    expect(() => parsePosition(text)).toThrow(expect.objectContaining({ code: 'POSTGRES_FAILED' }));
  });
});
