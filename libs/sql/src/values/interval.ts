import { invalidInput, outOfRange } from './failure.js';
import { roundHalfEven } from './float.js';

/** Three parts, because a month is no fixed number of days. */
export interface Interval {
  readonly months: number;
  readonly days: number;
  readonly microseconds: bigint;
}

export const DAY_MICROSECONDS = 86_400_000_000n;
const MONTH_DAYS = 30;

const UNITS: readonly [name: string, spellings: RegExp, part: keyof Interval, size: number][] = [
  ['microsecond', /^(us|usecs?|useconds?|microseconds?)$/, 'microseconds', 1],
  ['millisecond', /^(ms|msecs?|mseconds?|milliseconds?)$/, 'microseconds', 1e3],
  ['second', /^(s|secs?|seconds?)$/, 'microseconds', 1e6],
  ['minute', /^(m|mins?|minutes?)$/, 'microseconds', 60e6],
  ['hour', /^(h|hrs?|hours?)$/, 'microseconds', 3600e6],
  ['day', /^(d|days?)$/, 'days', 1],
  ['week', /^(w|weeks?)$/, 'days', 7],
  ['month', /^(mons?|months?)$/, 'months', 1],
  ['year', /^(y|yrs?|years?)$/, 'months', 12],
  ['decade', /^(decs?|decades?)$/, 'months', 120],
  ['century', /^(c|cent|century|centuries)$/, 'months', 1200],
  ['millennium', /^(mils?|millennium|millennia)$/, 'months', 12_000],
];

const TERM =
  /\s*(?:([+-]?)(\d+):([0-5]?\d)(?::([0-5]?\d(?:\.\d+)?))?(?!\S)|([+-]?(?:\d+(?:\.\d*)?|\.\d+))\s*([a-z]+|$))/gy;
const ISO_DURATION = /^p((?:-?[\d.]+[ymwd])*)(?:t((?:-?[\d.]+[hms])+))?$/;

/** The one name for all the spellings of a unit. Any other word comes back in lower case. */
export function unitName(spelling: string): string {
  const word = spelling.toLowerCase();
  return UNITS.find(([, spellings]) => spellings.test(word))?.[0] ?? word;
}

export function interval(months: number, days: number, microseconds: bigint): Interval {
  const fits =
    (months | 0) === months && (days | 0) === days && BigInt.asIntN(64, microseconds) === microseconds;
  return fits ? { months: months | 0, days: days | 0, microseconds } : outOfRange('interval');
}

export function addIntervals(a: Interval, b: Interval): Interval {
  return interval(a.months + b.months, a.days + b.days, a.microseconds + b.microseconds);
}

export function negateInterval({ months, days, microseconds }: Interval): Interval {
  return interval(-months, -days, -microseconds);
}

/** What intervals are compared by. */
export function spanOf({ months, days, microseconds }: Interval): bigint {
  return BigInt(months * MONTH_DAYS + days) * DAY_MICROSECONDS + microseconds;
}

function wholeMicroseconds(value: number): bigint {
  return Number.isFinite(value) ? BigInt(roundHalfEven(value)) : outOfRange('interval');
}

/** Applies `scale` to each part. Fractions of months spill into days, and of days into time. */
export function scaleInterval(value: Interval, scale: (part: number) => number): Interval {
  const toMicrosecond = (amount: number): number => roundHalfEven(amount * 1e6) / 1e6;
  const [months, days] = [scale(value.months), scale(value.days)];
  const spiltDays = toMicrosecond((months % 1) * MONTH_DAYS);
  const spiltSeconds = toMicrosecond(((days % 1) + spiltDays - Math.trunc(spiltDays)) * 86_400);
  return interval(
    Math.trunc(months),
    Math.trunc(days) + Math.trunc(spiltDays) + Math.trunc(spiltSeconds / 86_400),
    wholeMicroseconds(scale(Number(value.microseconds)) + (spiltSeconds % 86_400) * 1e6),
  );
}

/** The whole part is read apart from the fraction, since one double would lose the last digits of both. */
function quantity(amount: string, part: keyof Interval, size: number): Interval {
  const [digits, decimals = ''] = amount.replace(/^[+-]/, '').split('.');
  const sign = amount.startsWith('-') ? -1 : 1;
  const [whole, fraction] = [sign * Number(digits), sign * Number(`0.${decimals}`) * size];
  if (part === 'microseconds') {
    return interval(0, 0, BigInt(digits) * BigInt(sign * size) + wholeMicroseconds(fraction));
  }
  if (part === 'months' && size > 1) return interval(whole * size + roundHalfEven(fraction), 0, 0n);
  const days = part === 'months' ? fraction * MONTH_DAYS : fraction;
  const time = wholeMicroseconds((days % 1) * Number(DAY_MICROSECONDS));
  if (part === 'months') return interval(whole, Math.trunc(days), time);
  return interval(0, whole * size + Math.trunc(days), time);
}

export function parseInterval(text: string): Interval {
  if (text.length > 256) invalidInput('interval', text);
  const written = text.trim().toLowerCase();
  const iso = ISO_DURATION.exec(written);
  const terms = iso ? iso[1].replaceAll('m', 'mon') + (iso[2] ?? '') : written.replace(/^@| ago$/g, '');
  let total = interval(0, 0, 0n);
  let read = 0;
  for (const [term, sign, hours, minutes, seconds = '0', amount, spelling] of terms.matchAll(TERM)) {
    read += term.length;
    if (hours) {
      const time =
        (BigInt(hours) * 60n + BigInt(minutes)) * 60_000_000n + wholeMicroseconds(Number(seconds) * 1e6);
      total = addIntervals(total, interval(0, 0, sign === '-' ? -time : time));
      continue;
    }
    const unit =
      UNITS.find(([, spellings]) => spellings.test(spelling || 's')) ?? invalidInput('interval', text);
    total = addIntervals(total, quantity(amount, unit[2], unit[3]));
  }
  if (read === 0 || read < terms.length) invalidInput('interval', text);
  return written.endsWith(' ago') ? negateInterval(total) : total;
}

/** `HH:MM:SS`, and as much of a fraction as there is. */
export function formatClock(microseconds: bigint): string {
  const seconds = microseconds / 1_000_000n;
  const fields = [seconds / 3600n, (seconds / 60n) % 60n, seconds % 60n];
  const fraction = `.${String(microseconds % 1_000_000n).padStart(6, '0')}`.replace(/\.?0*$/, '');
  return fields.map((field) => String(field).padStart(2, '0')).join(':') + fraction;
}

export function formatInterval({ months, days, microseconds }: Interval): string {
  const parts: string[] = [];
  const plus = (): string => (parts.at(-1)?.startsWith('-') ? '+' : '');
  for (const [unit, amount] of Object.entries({
    year: Math.trunc(months / 12),
    mon: months % 12,
    day: days,
  })) {
    if (amount !== 0) parts.push(`${amount > 0 ? plus() : ''}${amount} ${unit}${amount === 1 ? '' : 's'}`);
  }
  if (microseconds < 0n) parts.push(`-${formatClock(-microseconds)}`);
  else if (microseconds > 0n || parts.length === 0) parts.push(plus() + formatClock(microseconds));
  return parts.join(' ');
}
