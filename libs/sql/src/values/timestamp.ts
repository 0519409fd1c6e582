import { DAY, MAX_TIME, toMicroseconds, toTimestamp } from '../../../data/src/time.js';
import { fail, invalidInput, outOfRange } from './failure.js';
import { DAY_MICROSECONDS, formatClock, interval, spanOf, type Interval } from './interval.js';

const ZONE = /(?<=:\d\d(?:\.\d{1,9})?) ?(?:z|utc|gmt|([+-]\d\d(?::?\d\d)?))$/i;
const MOVING = /^(now|today|tomorrow|yesterday)$/i;

export function startOfDay(time: number): number {
  return Math.floor(Math.floor(time) / DAY) * DAY;
}

export function checkTime(time: number, type: string): number {
  return Math.abs(time) <= MAX_TIME ? time : outOfRange(type);
}

/** `Date.UTC` reads a year below 100 as one after 1900. Months count from 0. */
export function midnight(year: number, month: number, day: number): number {
  return new Date(0).setUTCFullYear(year, month, day);
}

export function calendarOf(time: number): { year: number; month: number; day: number } {
  const date = new Date(startOfDay(time));
  return { year: date.getUTCFullYear(), month: date.getUTCMonth(), day: date.getUTCDate() };
}

export function timeOfDay(time: number): bigint {
  return toMicroseconds(time) - toMicroseconds(startOfDay(time));
}

/** Gives the very number that a write of the same instant stores. */
export function fromMicroseconds(microseconds: bigint): number {
  return checkTime(Number(microseconds / 1000n) + Number(microseconds % 1000n) / 1000, 'timestamp');
}

export function parseTime(type: 'timestamp' | 'date', text: string): number {
  const written = text.trim();
  if (MOVING.test(written)) fail(`'${written}' changes with time, so it is not supported. Pass a parameter`);
  const time = toTimestamp(written.replace(ZONE, '$1')) ?? invalidInput(type, text);
  // A date is the day as written, whatever the zone.
  return type === 'date' ? (toTimestamp(written.slice(0, 'YYYY-MM-DD'.length)) as number) : time;
}

export function formatTime(type: 'timestamp' | 'date', time: number): string {
  const { year, month, day } = calendarOf(time);
  const date = [year > 0 ? year : 1 - year, month + 1, day]
    .map((field, n) => String(field).padStart(n === 0 ? 4 : 2, '0'))
    .join('-');
  return date + (type === 'date' ? '' : ` ${formatClock(timeOfDay(time))}`) + (year > 0 ? '' : ' BC');
}

/** Months go first, and a day that the new month lacks becomes its last. */
export function addToTime(time: number, { months, days, microseconds }: Interval): number {
  let shift = BigInt(days) * DAY_MICROSECONDS + microseconds;
  if (months !== 0) {
    const { year, month, day } = calendarOf(time);
    const moved = Math.min(midnight(year, month + months, day), midnight(year, month + months + 1, 0));
    shift += toMicroseconds(checkTime(moved, 'timestamp') - startOfDay(time));
  }
  return fromMicroseconds(toMicroseconds(time) + shift);
}

export function timeBetween(later: number, earlier: number): Interval {
  const span = toMicroseconds(later) - toMicroseconds(earlier);
  return interval(0, Number(span / DAY_MICROSECONDS), span % DAY_MICROSECONDS);
}

/** The start of the bin that holds `time`, where bins are `stride` long and one starts at `origin`. */
export function binTime(stride: Interval, time: number, origin: number): number {
  if (stride.months !== 0) fail('the stride of date_bin cannot have months or years');
  const size = spanOf(stride);
  if (size <= 0n) fail('the stride of date_bin must be greater than zero');
  const past = (toMicroseconds(time) - toMicroseconds(origin)) % size;
  return fromMicroseconds(toMicroseconds(time) - (past < 0n ? past + size : past));
}

/** Months count from 1, and the year before 1 is -1. */
export function makeDate(year: number, month: number, day: number): number {
  const date = checkTime(midnight(year < 0 ? year + 1 : year, month - 1, day), 'date');
  const made = calendarOf(date);
  const exists = year !== 0 && made.month === month - 1 && made.day === day;
  return exists ? date : fail(`there is no date ${year}-${month}-${day}`);
}

/** The first midnight that adding `months` takes to `day` or beyond. */
export function monthsBefore(day: number, months: number): number {
  const earlier = addToTime(day, interval(-months, 0, 0n));
  return addToTime(earlier, interval(months, 0, 0n)) < day ? earlier + DAY : earlier;
}
