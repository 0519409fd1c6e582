import { toTimestamp } from '../../../data/src/index.js';
import type { Readings } from './convention.js';

export type DateOrder = 'dmy' | 'mdy' | 'ymd';

const MONTHS = 'january february march april may june july august september october november december'.split(
  ' ',
);
const WEEKDAY = /^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? /;
const DATE =
  /^(\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?(?:[-/ ]|\. ?)(\d{1,2}|[a-z]{3,9})(?:st|nd|rd|th)?(?:[-/ ]|\.?, |\. ?)(\d{1,4})(.*)$/;
const TIME =
  /^(?:t|,? (?:at )?)(\d{1,2}):(\d\d)(?::(\d\d)(?:[.,](\d{1,9}))?)?(?: ?([ap])\.?m\.?)?(?: ?(?:z|utc|gmt))?(?: ?([+-])(\d\d?):?(\d\d)?)?$/;
/** As in POSIX, a year of two digits is from 1969 to 2068. */
const PIVOT = 69;

const two = (part: string | number): string => String(part).padStart(2, '0');

/** What follows the date, as ISO 8601 writes it. */
function isoTime(text: string): string | undefined {
  if (text === '') return '';
  const match = TIME.exec(text);
  if (!match) return undefined;
  const [, hours, minutes, seconds = '00', fraction = '0', half, sign, zoneHours, zoneMinutes = '00'] = match;
  if (half && Number(hours) > 12) return undefined;
  const hour = half ? (Number(hours) % 12) + (half === 'p' ? 12 : 0) : hours;
  return `T${two(hour)}:${minutes}:${seconds}.${fraction}${sign ? `${sign}${two(zoneHours)}:${zoneMinutes}` : ''}`;
}

function timeOf(year: string, month: string, day: string, time: string): number | undefined {
  const fullYear = year.length === 2 ? `${Number(year) < PIVOT ? 20 : 19}${year}` : year;
  const number = /\d/.test(month) ? month : MONTHS.findIndex((name) => name.startsWith(month)) + 1;
  return toTimestamp(`${fullYear}-${two(number)}-${two(day)}${time}`);
}

/** Epoch milliseconds: one number if the spelling leaves no doubt about the order, or else one by each order that fits. */
export function dateReadings(given: string): number | Readings<DateOrder, number> {
  const iso = toTimestamp(given);
  if (iso !== undefined) return iso;
  const match = DATE.exec(given.toLowerCase().replace(/\s+/g, ' ').replace(WEEKDAY, ''));
  const time = match ? isoTime(match[4]) : undefined;
  if (!match || time === undefined) return {};
  const [, a, b, c] = match;
  const readings = { dmy: timeOf(c, b, a, time), mdy: timeOf(c, a, b, time), ymd: timeOf(a, b, c, time) };
  if (/^\d{4}$/.test(a)) return readings.ymd ?? {};
  if (/\D/.test(a)) return readings.mdy ?? {};
  return c.length === 4 && /\D/.test(b) ? (readings.dmy ?? {}) : readings;
}
