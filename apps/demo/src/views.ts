import { defineView } from 'nestjs-ringside/core';
import { RECENT_HOURS } from './settings.js';

/** The U.S. Department of Transportation counts a flight as late from 15 minutes. */
const LATE = 'delay >= 15';

export const lateFlights = defineView('late_flights', {
  sql: `SELECT departure, origin, destination, delay FROM flights WHERE ${LATE}`,
  columns: { departure: 'timestamp', origin: 'text', destination: 'text', delay: 'int' },
});

export const hours = defineView('hours', {
  sql: `SELECT window_start AS hour, count(*) AS flights, count(*) FILTER (WHERE ${LATE}) AS late,
               round(avg(delay), 1)::float8 AS mean_delay, max(delay) AS worst_delay
        FROM flights GROUP BY TUMBLE(departure, INTERVAL '1 hour') ORDER BY hour`,
  columns: { hour: 'timestamp', flights: 'int', late: 'int', mean_delay: 'double', worst_delay: 'int' },
  retention: `${RECENT_HOURS} hours`,
});

/** Retention deletes the old hours, so a sum over this view slides with the replay's clock. */
export const airportHours = defineView('airport_hours', {
  sql: `SELECT origin, count(*) AS flights, count(*) FILTER (WHERE ${LATE}) AS late, sum(delay) AS minutes
        FROM flights GROUP BY TUMBLE(departure, INTERVAL '1 hour'), origin`,
  retention: `${RECENT_HOURS} hours`,
});

const delayColumns = {
  airport: 'text',
  city: 'text',
  state: 'text',
  flights: 'int',
  late: 'int',
  mean_delay: 'double',
} as const;

export const airportDelays = defineView('airport_delays', {
  sql: `SELECT code AS airport, city, state, latitude, longitude, sum(flights)::int AS flights,
               sum(late)::int AS late, round(sum(minutes) / sum(flights), 1)::float8 AS mean_delay
        FROM airport_hours JOIN airports ON code = origin GROUP BY code`,
  columns: { ...delayColumns, latitude: 'double', longitude: 'double' },
});

export const worstAirports = defineView('worst_airports', {
  sql: `SELECT airport, city, state, flights, late, mean_delay
        FROM airport_delays WHERE flights >= 3 ORDER BY mean_delay DESC, airport LIMIT 10`,
  columns: delayColumns,
});

/** Changes once for each commit of flights, which lets the app time the way through a view. */
export const lastPush = defineView('last_push', {
  sql: 'SELECT max(pushed_at) AS pushed_at FROM flights',
  columns: { pushed_at: 'bigint?' },
});
