import { defineView } from 'nestjs-ringside';

/** The U.S. Department of Transportation counts a flight as late from 15 minutes. */
const LATE = 'delay >= 15';

export const lateFlights = defineView('late_flights', {
  sql: `SELECT departure, origin, destination, delay FROM flights WHERE ${LATE}`,
  columns: { departure: 'timestamp', origin: 'text', destination: 'text', delay: 'int' },
});

export const airports = defineView('airports', {
  sql: `SELECT origin AS airport, count(*) AS flights, count(*) FILTER (WHERE ${LATE}) AS late,
               round(avg(delay), 1)::float8 AS mean_delay
        FROM flights GROUP BY origin`,
  columns: { airport: 'text', flights: 'int', late: 'int', mean_delay: 'double' },
});

export const worstAirports = defineView('worst_airports', {
  sql: 'SELECT * FROM airports WHERE flights >= 3 ORDER BY mean_delay DESC LIMIT 10',
  columns: { airport: 'text', flights: 'int', late: 'int', mean_delay: 'double' },
});

export const hours = defineView('hours', {
  sql: `SELECT window_start AS hour, count(*) AS flights, count(*) FILTER (WHERE ${LATE}) AS late,
               max(delay) AS worst_delay
        FROM flights GROUP BY TUMBLE(departure, INTERVAL '1 hour') ORDER BY hour EMIT ON WINDOW CLOSE`,
  columns: { hour: 'timestamp', flights: 'int', late: 'int', worst_delay: 'int' },
  retention: '2 days',
});
