import { formatDecimal } from '../../../data/src/decimal.js';
import { preview } from '../../../data/src/index.js';
import { DAY, toMicroseconds } from '../../../data/src/time.js';
import { fail } from './failure.js';
import { DAY_MICROSECONDS, parseInterval, spanOf, unitName, type Interval } from './interval.js';
import { calendarOf, checkTime, fromMicroseconds, midnight, startOfDay, timeOfDay } from './timestamp.js';

/** In microseconds. */
const CLOCK_UNITS: ReadonlyMap<string, bigint> = new Map([
  ['microsecond', 1n],
  ['millisecond', 1000n],
  ['second', 1_000_000n],
  ['minute', 60_000_000n],
  ['hour', 3_600_000_000n],
  ['day', DAY_MICROSECONDS],
]);

function unknownField(field: string, type: string): never {
  return fail(`the field ${preview(field)} is not supported for type ${type}`);
}

function clockField(unit: string, microseconds: bigint): string | undefined {
  const ofMinute = microseconds % 60_000_000n;
  if (unit === 'hour') return String(microseconds / 3_600_000_000n);
  if (unit === 'minute') return String((microseconds / 60_000_000n) % 60n);
  if (unit === 'second') return formatDecimal(ofMinute, 6);
  if (unit === 'millisecond') return formatDecimal(ofMinute, 3);
  return unit === 'microsecond' ? String(ofMinute) : undefined;
}

/** Monday is 1 and Sunday 7. */
function isoWeekday(time: number): number {
  return new Date(startOfDay(time)).getUTCDay() || 7;
}

function dayOfYear(time: number): number {
  return (startOfDay(time) - midnight(calendarOf(time).year, 0, 1)) / DAY + 1;
}

export function calendarField(unit: string, time: number): number | undefined {
  const { year, month, day } = calendarOf(time);
  // An ISO week belongs to the year that holds its Thursday.
  const thursday = time + (4 - isoWeekday(time)) * DAY;
  const skippingZero = (each: number): number => (each > 0 ? each : each - 1);
  switch (unit) {
    case 'year':
      return skippingZero(year);
    case 'quarter':
      return Math.floor(month / 3) + 1;
    case 'month':
      return month + 1;
    case 'day':
      return day;
    case 'dow':
      return isoWeekday(time) % 7;
    case 'isodow':
      return isoWeekday(time);
    case 'doy':
      return dayOfYear(time);
    case 'week':
      return Math.ceil(dayOfYear(thursday) / 7);
    case 'isoyear':
      return skippingZero(calendarOf(thursday).year);
    default:
      return undefined;
  }
}

export function extractFromTime(type: 'timestamp' | 'date', field: string, time: number): string {
  const unit = unitName(field);
  if (unit === 'epoch') return type === 'date' ? String(time / 1000) : formatDecimal(toMicroseconds(time), 6);
  const clock = type === 'timestamp' ? clockField(unit, timeOfDay(time)) : undefined;
  return clock ?? String(calendarField(unit, time) ?? unknownField(field, type));
}

export function extractFromInterval(field: string, value: Interval): string {
  const unit = unitName(field);
  const years = Math.trunc(value.months / 12);
  // For its epoch alone, a year is 365.25 days and not twelve months of 30.
  if (unit === 'epoch')
    return formatDecimal(spanOf(value) + (BigInt(years) * 21n * DAY_MICROSECONDS) / 4n, 6);
  if (unit === 'year') return String(years);
  if (unit === 'month') return String(value.months % 12);
  if (unit === 'day') return String(value.days);
  return clockField(unit, value.microseconds) ?? unknownField(field, 'interval');
}

export function isCalendarUnit(field: string): boolean {
  return /^(day|week|month|quarter|year)$/.test(unitName(field));
}

/** For a unit that `truncateTime` takes. */
export function lengthOfUnit(field: string): Interval {
  return parseInterval(unitName(field) === 'quarter' ? '3 months' : `1 ${field}`);
}

export function truncateTime(field: string, time: number): number {
  const unit = unitName(field);
  const size = CLOCK_UNITS.get(unit);
  if (size) return fromMicroseconds(toMicroseconds(time) - (timeOfDay(time) % size));
  if (unit === 'week') return checkTime(startOfDay(time) - (isoWeekday(time) - 1) * DAY, 'timestamp');
  const { year, month } = calendarOf(time);
  const months = unit === 'month' ? 1 : unit === 'quarter' ? 3 : unit === 'year' ? 12 : 0;
  return checkTime(
    midnight(year, month - (month % (months || unknownField(field, 'timestamp'))), 1),
    'timestamp',
  );
}
