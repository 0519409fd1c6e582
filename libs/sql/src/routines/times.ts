import { DAY } from '../../../data/src/time.js';
import { divisionByZero, outOfRange } from '../values/failure.js';
import { roundHalfEven } from '../values/float.js';
import { addIntervals, interval, negateInterval, scaleInterval, spanOf } from '../values/interval.js';
import { extractFromInterval, extractFromTime, truncateTime } from '../values/time-fields.js';
import { parseTimeFormat } from '../values/time-format.js';
import {
  addToTime,
  binTime,
  checkTime,
  fromMicroseconds,
  makeDate,
  monthsBefore,
  timeBetween,
} from '../values/timestamp.js';
import { Zones } from '../values/zones.js';
import { define, defineCached, type Routine } from './routine.js';

/** 2000-01-01, from which Postgres counts. It rounds after that shift, so we do too. */
const EPOCH_SECONDS = 946_684_800;

function fromEpoch(seconds: number): number {
  if (!Number.isFinite(seconds * 1e6)) outOfRange('timestamp');
  return fromMicroseconds(
    BigInt(roundHalfEven((seconds - EPOCH_SECONDS) * 1e6)) + BigInt(EPOCH_SECONDS * 1e6),
  );
}

function timePrinter(): (time: number, format: string) => string | null {
  let [last, print] = ['', parseTimeFormat('')];
  return (time, format) => {
    if (format === '') return null;
    if (format !== last) [last, print] = [format, parseTimeFormat(format)];
    return print(time);
  };
}

export const TIMES: readonly Routine[] = [
  ...(['timestamp', 'date'] as const).flatMap((type) => [
    define('+', [type, 'interval'], 'timestamp', addToTime),
    define('+', ['interval', type], 'timestamp', (span, time) => addToTime(time, span)),
    define('-', [type, 'interval'], 'timestamp', (time, span) => addToTime(time, negateInterval(span))),
    define('extract', ['text', type], 'numeric', (field, time) => extractFromTime(type, field, time)),
  ]),
  define('-', ['timestamp', 'timestamp'], 'interval', timeBetween),
  define('+', ['date', 'int'], 'date', (date, days) => checkTime(date + days * DAY, 'date')),
  define('+', ['int', 'date'], 'date', (days, date) => checkTime(date + days * DAY, 'date')),
  define('-', ['date', 'int'], 'date', (date, days) => checkTime(date - days * DAY, 'date')),
  define('-', ['date', 'date'], 'int', (a, b) => ((a - b) / DAY) | 0),

  define('+', ['interval', 'interval'], 'interval', addIntervals),
  define('-', ['interval', 'interval'], 'interval', (a, b) => addIntervals(a, negateInterval(b))),
  define('-', ['interval'], 'interval', negateInterval),
  define('*', ['interval', 'double'], 'interval', (span, by) => scaleInterval(span, (part) => part * by)),
  define('*', ['double', 'interval'], 'interval', (by, span) => scaleInterval(span, (part) => part * by)),
  define('/', ['interval', 'double'], 'interval', (span, by) =>
    by === 0 ? divisionByZero() : scaleInterval(span, (part) => part / by),
  ),

  // Both keep what intervals are compared by: one as a value that a topic can store, one as a fixed length.
  define(':span', ['interval'], 'numeric', (span) => String(spanOf(span))),
  define(':fixed', ['interval'], 'interval', (span) => interval(0, 0, spanOf(span))),

  define('extract', ['text', 'interval'], 'numeric', extractFromInterval),
  define('date_part', ['text', 'interval'], 'double', (field, span) =>
    Number(extractFromInterval(field, span)),
  ),
  define('date_part', ['text', 'timestamp'], 'double', (field, time) =>
    Number(extractFromTime('timestamp', field, time)),
  ),
  define('date_trunc', ['text', 'timestamp'], 'timestamp', truncateTime),
  define('to_timestamp', ['double'], 'timestamp', fromEpoch),
  define('date_bin', ['interval', 'timestamp', 'timestamp'], 'timestamp', binTime),
  define('make_date', ['int', 'int', 'int'], 'date', makeDate),
  defineCached('to_char', ['timestamp', 'text'], 'text', timePrinter, { partial: true }),

  defineCached('timezone', ['text', 'timestamp'], 'timestamp', () => {
    const zones = new Zones();
    return (zone, time) => zones.toLocal(zone, time);
  }),
  defineCached(':instant', ['text', 'timestamp'], 'timestamp', () => {
    const zones = new Zones();
    return (zone, local) => zones.toInstant(zone, local);
  }),
  // Apart from date_trunc, which the planner knows cannot fail on a constant unit.
  defineCached(':trunc-in-zone', ['text', 'timestamp', 'text'], 'timestamp', () => {
    const zones = new Zones();
    return (field, time, zone) => zones.truncate(field, time, zone);
  }),

  // With these the planner solves a comparison for now().
  define(':months-before', ['timestamp', 'double'], 'timestamp', monthsBefore),
  defineCached(':next-in-zone', ['text', 'timestamp', 'text'], 'timestamp', () => {
    const zones = new Zones();
    return (field, time, zone) => zones.next(field, time, zone);
  }),
].flat();
