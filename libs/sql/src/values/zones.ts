import { preview } from '../../../data/src/index.js';
import { DAY, MAX_TIME, toMicroseconds } from '../../../data/src/time.js';
import { fail } from './failure.js';
import { isCalendarUnit, lengthOfUnit, truncateTime } from './time-fields.js';
import { addToTime, fromMicroseconds, startOfDay } from './timestamp.js';

/** Intl also takes abbreviations and offsets, but gives them other meanings than Postgres does. */
const NAME = /^(utc|gmt|[a-z]+(\/[\w+-]+){1,2})$/i;
const OFFSET = /([+−-])(\d\d):(\d\d)(?::(\d\d))?$/;
const MAX_CACHED_DAYS = 16_384;

/** A zone's offset in one UTC day, in milliseconds. No zone changes it twice in a day. */
interface Day {
  readonly before: number;
  readonly changesAt: number;
  readonly after: number;
}

interface Zone {
  readonly format: Intl.DateTimeFormat;
  readonly days: Map<number, Day>;
}

function formatOf(name: string): Intl.DateTimeFormat {
  try {
    if (NAME.test(name))
      return new Intl.DateTimeFormat('en-US', { timeZone: name, timeZoneName: 'longOffset' });
  } catch (error) {
    if (!(error instanceof RangeError)) throw error;
  }
  return fail(`the time zone ${preview(name)} is not known. Write 'UTC' or a name such as 'Europe/Berlin'`);
}

function readOffset(format: Intl.DateTimeFormat, time: number): number {
  const match = OFFSET.exec(format.format(Math.max(-MAX_TIME, Math.min(time, MAX_TIME))));
  if (!match) return 0;
  const [, sign, hours, minutes, seconds = '0'] = match;
  return (sign === '+' ? 1000 : -1000) * (Number(hours) * 3600 + Number(minutes) * 60 + Number(seconds));
}

function readDay(format: Intl.DateTimeFormat, start: number): Day {
  let [low, high] = [start, start + DAY];
  const [before, after] = [readOffset(format, low), readOffset(format, high)];
  while (before !== after && high - low > 1) {
    const middle = low + Math.floor((high - low) / 2);
    if (readOffset(format, middle) === before) low = middle;
    else high = middle;
  }
  return { before, changesAt: high, after };
}

function plus(time: number, milliseconds: number): number {
  return fromMicroseconds(toMicroseconds(time) + BigInt(milliseconds * 1000));
}

/** Converts between instants and what a zone's clocks show. Intl takes microseconds a call, so its answers are kept. */
export class Zones {
  private readonly zones = new Map<string, Zone>();
  private cachedDays = 0;

  toLocal(name: string, time: number): number {
    return plus(time, this.offset(name, time));
  }

  /** As in Postgres, a time that the clocks show twice is the later one, and one that they skip has the old offset. */
  toInstant(name: string, local: number): number {
    const after = this.offset(name, local + DAY);
    return plus(local, this.offset(name, local - after) === after ? -after : -this.offset(name, local - DAY));
  }

  truncate(field: string, time: number, name: string): number {
    const start = truncateTime(field, this.toLocal(name, time));
    return isCalendarUnit(field) ? this.toInstant(name, start) : plus(start, -this.offset(name, time));
  }

  /** The first instant that `truncate` takes to a time after `time`. The unit is a day or longer. */
  next(field: string, time: number, name: string): number {
    let start = truncateTime(field, this.toLocal(name, time));
    if (this.toInstant(name, start) <= time) start = addToTime(start, lengthOfUnit(field));
    // Where the clocks show midnight twice, the day begins with the first.
    const before = this.offset(name, start - DAY);
    return this.offset(name, start - before) === before ? start - before : this.toInstant(name, start);
  }

  private offset(name: string, time: number): number {
    const { format, days } = this.zone(name);
    const start = startOfDay(time);
    let day = days.get(start);
    if (!day) {
      if (++this.cachedDays % MAX_CACHED_DAYS === 0)
        for (const zone of this.zones.values()) zone.days.clear();
      days.set(start, (day = readDay(format, start)));
    }
    return time < day.changesAt ? day.before : day.after;
  }

  private zone(name: string): Zone {
    // One entry for all the spellings of a name, so that there are no more entries than zones.
    const key = name.toLowerCase();
    let zone = this.zones.get(key);
    if (!zone) this.zones.set(key, (zone = { format: formatOf(name), days: new Map() }));
    return zone;
  }
}
