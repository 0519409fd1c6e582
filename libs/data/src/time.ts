import { tagOf } from './errors.js';

export const DAY = 86_400_000;
/** The range of a JavaScript Date. */
export const MAX_TIME = 8.64e15;

const ISO =
  /^(\d{4})-(\d\d)-(\d\d)(?:[T ](\d\d):(\d\d)(?::(\d\d)(?:\.(\d{1,9}))?)?(?:Z|([+-])(\d\d)(?::?(\d\d))?)?)?$/i;

export function toMicroseconds(time: number): bigint {
  const whole = Math.trunc(time);
  return BigInt(whole) * 1000n + BigInt(Math.round((time - whole) * 1000));
}

/** Rounds with the arithmetic that Arrow JS uses to read a timestamp, so that both give the same number. */
export function roundToMicrosecond(time: number): number {
  const whole = Math.trunc(time);
  return whole + Math.round((time - whole) * 1000) / 1000 + 0;
}

/** `Date.parse` drops microseconds, accepts February 30 and reads a time without a zone as local. */
function parseIso(text: string): number {
  const match = ISO.exec(text);
  if (!match) return NaN;
  const part = (n: number): number => Number(match[n] ?? 0);
  const [year, month, day, hour, minute, second] = [part(1), part(2), part(3), part(4), part(5), part(6)];
  const [zoneHours, zoneMinutes] = [part(9), part(10)];
  const date = new Date(0);
  date.setUTCFullYear(year, month - 1, day);
  if (date.getUTCMonth() !== month - 1 || Math.max(hour, zoneHours) > 23) return NaN;
  if (Math.max(minute, second, zoneMinutes) > 59) return NaN;
  const zone = (match[8] === '-' ? -1 : 1) * (zoneHours * 60 + zoneMinutes);
  const microseconds = Math.round(Number((match[7] ?? '').padEnd(9, '0')) / 1000);
  const start = date.getTime() + ((hour * 60 + minute - zone) * 60 + second) * 1000;
  const time = start + microseconds / 1000;
  // Centuries from 1970 a double has no room for microseconds, and 23:59:59.999999 must not become the next day.
  return microseconds < 1e6 && time === start + 1000 ? time - Math.abs(time) * Number.EPSILON : time;
}

/** Epoch milliseconds with microseconds in the fraction, or `undefined` if the value is no time. */
export function toTimestamp(value: unknown): number | undefined {
  let time = NaN;
  if (typeof value === 'number') time = value;
  else if (typeof value === 'string') time = parseIso(value);
  else if (tagOf(value) === 'Date') time = (value as Date).getTime();
  return Math.abs(time) <= MAX_TIME ? roundToMicrosecond(time) : undefined;
}

/** The start of the value's day in UTC. */
export function toDate(value: unknown): number | undefined {
  const time = toTimestamp(value);
  return time === undefined ? undefined : Math.floor(time / DAY) * DAY;
}
