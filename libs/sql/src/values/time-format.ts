import { preview } from '../../../data/src/index.js';
import { fail } from './failure.js';
import { calendarField } from './time-fields.js';
import { timeOfDay } from './timestamp.js';

/** `bare` is the prefix FM, which drops padding. */
type Printer = (time: number, bare: boolean) => string;
type Field = (time: number) => number;

const MONTHS = 'January February March April May June July August September October November December'.split(
  ' ',
);
const DAYS = 'Sunday Monday Tuesday Wednesday Thursday Friday Saturday'.split(' ');

/** All of Postgres's patterns, longest first, so that none that is missing here is taken for plain text. */
const UPPER =
  'A\\.[DM]\\.|B\\.C\\.|P\\.M\\.|A[DM]|BC|CC|DAY|DY|D{1,3}|FF[1-6]|FX|HH24|HH12|HH|IDDD|ID|IW|IY{0,3}|J|MI|MM|' +
  'MONTH|MON|MS|OF|PM|Q|RM|S{4,5}|SS|TZ[HM]?|US|WW?|Y,YYY|Y{1,4}';
const PATTERN = `(FM|fm|TM|tm)?(Day|Dy|Month|Mon|${UPPER}|${UPPER.toLowerCase()})(TH|th|SP)?`;
/** A pattern, a prefix that has none, a quoted text, an escaped quote, or any other character. */
const PART = new RegExp(String.raw`${PATTERN}|(FM|fm|TM|tm)|"((?:\\[^]|[^"])*)"?|\\"|[^]`, 'g');
const MAX_FORMAT_LENGTH = 1000;

function calendar(unit: string): Field {
  return (time) => Math.abs(calendarField(unit, time) as number);
}

/** `size` is in microseconds. */
function clock(size: number, count: number): Field {
  return (time) => Math.floor(Number(timeOfDay(time)) / size) % count;
}

function digits(width: number, field: Field): Printer {
  return (time, bare) => String(field(time)).padStart(bare ? 0 : width, '0');
}

function fraction(width: number): Printer {
  const print = digits(width, clock(10 ** (6 - width), 10 ** width));
  return (time) => print(time, false);
}

/** A pattern's own case is that of the word that it prints. */
function words(pattern: string, width: number, word: (time: number) => string): [string, Printer][] {
  const cases = [
    (text: string) => text,
    (text: string) => text.toUpperCase(),
    (text: string) => text.toLowerCase(),
  ];
  return cases.map((recase) => [
    recase(pattern),
    (time, bare) => recase(word(time)).padEnd(bare ? 0 : width),
  ]);
}

const [year, month, weekday, hour] = [
  calendar('year'),
  calendar('month'),
  calendar('dow'),
  clock(3600e6, 24),
];
const hourOfTwelve = digits(2, (time) => hour(time) % 12 || 12);

const NUMBERS: Readonly<Record<string, Printer>> = {
  YYYY: digits(4, year),
  YY: digits(2, (time) => year(time) % 100),
  IYYY: digits(4, calendar('isoyear')),
  Q: digits(1, calendar('quarter')),
  MM: digits(2, month),
  IW: digits(2, calendar('week')),
  WW: digits(2, (time) => Math.ceil(calendar('doy')(time) / 7)),
  DDD: digits(3, calendar('doy')),
  DD: digits(2, calendar('day')),
  D: digits(1, (time) => weekday(time) + 1),
  ID: digits(1, calendar('isodow')),
  HH24: digits(2, hour),
  HH12: hourOfTwelve,
  HH: hourOfTwelve,
  MI: digits(2, clock(60e6, 60)),
  SS: digits(2, clock(1e6, 60)),
  MS: fraction(3),
  US: fraction(6),
  ...Object.fromEntries([1, 2, 3, 4, 5, 6].map((width) => [`FF${width}`, fraction(width)])),
};

const PRINTERS: ReadonlyMap<string, Printer> = new Map([
  ...Object.entries(NUMBERS).flatMap(([name, print]) => [
    [name, print] as const,
    [name.toLowerCase(), print] as const,
  ]),
  ...words('Month', 9, (time) => MONTHS[month(time) - 1]),
  ...words('Mon', 0, (time) => MONTHS[month(time) - 1].slice(0, 3)),
  ...words('Day', 9, (time) => DAYS[weekday(time)]),
  ...words('Dy', 0, (time) => DAYS[weekday(time)].slice(0, 3)),
  ...['AM', 'PM'].flatMap((name) => words(name, 0, (time) => (hour(time) < 12 ? 'AM' : 'PM'))),
]);

/** Reads a format of `to_char`. */
export function parseTimeFormat(format: string): (time: number) => string {
  if (format.length > MAX_FORMAT_LENGTH) fail('a format may be at most 1,000 characters long');
  const parts = Array.from(format.matchAll(PART), ([whole, prefix = '', pattern, suffix, stray, quoted]) => {
    if (!pattern && !stray) {
      const text = (quoted ?? whole).replace(/\\([^])/g, '$1');
      return () => text;
    }
    const print = PRINTERS.get(pattern);
    if (!print || suffix || /tm/i.test(prefix)) {
      fail(`the pattern ${preview(whole)} of to_char is not supported. Plain text goes in double quotes`);
    }
    return (time: number) => print(time, prefix !== '');
  });
  return (time) => parts.reduce((text, part) => text + part(time), '');
}
