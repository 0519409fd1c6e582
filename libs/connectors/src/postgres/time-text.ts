import { DAY, MAX_TIME } from '../../../data/src/index.js';

const twoDigits = (text: string, at: number): number =>
  text.charCodeAt(at) * 10 + text.charCodeAt(at + 1) - 528;

/** The Gregorian calendar repeats every 400 years. */
const CYCLE = 146_097 * DAY;
const FORM =
  /^(?!0000)\d{4,7}-(?:0[1-9]|1[0-2])-(?:0[1-9]|[12]\d|3[01])(?: (?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d(?:\.\d{1,6})?(?:\+00)?)?(?: BC)?$/;

/** Date.UTC reads the years 0 to 99 as 1900 to 1999, so those, and all back to Postgres's 4714 BC, are moved past them. */
const midnightOf = (year: number, month: number, day: number): number =>
  year < 100 ? Date.UTC(year + 5200, month, day) - 13 * CYCLE : Date.UTC(year, month, day);

/**
 * Epoch milliseconds for a date or timestamp as Postgres prints it in UTC and ISO style, such as
 * `2026-01-02 03:04:05.000006+00`. The infinities become the ends of a Date's range, which keeps their order.
 * Any other text gives NaN, which a write refuses.
 */
export function parseTime(text: string): number {
  if (!FORM.test(text)) return text === 'infinity' ? MAX_TIME : text === '-infinity' ? -MAX_TIME : NaN;
  let at = 0;
  let year = 0;
  for (; text.charCodeAt(at) !== 45 /* - */; at++) year = year * 10 + text.charCodeAt(at) - 48;
  if (text.charCodeAt(text.length - 1) === 67 /* BC */) year = 1 - year;
  const month = twoDigits(text, at + 1) - 1;
  const day = twoDigits(text, at + 4);
  const midnight = midnightOf(year, month, day);
  if (year < -4713 || (day > 28 && midnight >= midnightOf(year, month + 1, 1))) return NaN;
  if (text.length < at + 15) return midnight;
  const start =
    midnight +
    ((twoDigits(text, at + 7) * 60 + twoDigits(text, at + 10)) * 60 + twoDigits(text, at + 13)) * 1000;
  at += 15;
  if (at === text.length || text.charCodeAt(at) !== 46 /* . */) return start;
  let microseconds = 0;
  for (let unit = 100_000; ++at < text.length && text.charCodeAt(at) >= 48; unit /= 10)
    microseconds += (text.charCodeAt(at) - 48) * unit;
  // Centuries from 1970 a double has no room for microseconds, and 23:59:59.999999 must not become the next day.
  const time = start + microseconds / 1000;
  return time === start + 1000 ? time - Math.abs(time) * Number.EPSILON : time;
}
