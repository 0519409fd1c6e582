import { DAY, MAX_TIME } from '../../../data/src/index.js';

const twoDigits = (text: string, at: number): number =>
  text.charCodeAt(at) * 10 + text.charCodeAt(at + 1) - 528;

/** The Gregorian calendar repeats every 400 years. */
const CYCLE = 146_097 * DAY;

/**
 * Epoch milliseconds for a date or timestamp as Postgres prints it in UTC and ISO style, such as
 * `2026-01-02 03:04:05.000006+00`. The infinities become the ends of a Date's range, which keeps their order.
 */
export function parseTime(text: string): number {
  const last = text.charCodeAt(text.length - 1);
  if (last === 121 /* y */) return text === 'infinity' ? MAX_TIME : -MAX_TIME;
  let at = 0;
  let year = 0;
  for (; at < text.length && text.charCodeAt(at) !== 45 /* - */; at++)
    year = year * 10 + text.charCodeAt(at) - 48;
  if (last === 67 /* BC */) year = 1 - year;
  const month = twoDigits(text, at + 1) - 1;
  const day = twoDigits(text, at + 4);
  // Date.UTC reads the years 0 to 99 as 1900 to 1999.
  const midnight = year < 100 ? Date.UTC(year + 4800, month, day) - 12 * CYCLE : Date.UTC(year, month, day);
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
