import { defineSource } from 'nestjs-ringside/core';

export const flights = defineSource('flights', {
  columns: {
    departure: 'timestamp',
    origin: 'text',
    destination: 'text',
    delay: 'int', // minutes
    distance: 'int', // miles
    pushed_at: 'bigint', // nanoseconds of process.hrtime, which all threads share
  },
  watermark: { column: 'departure', delay: '5 minutes' },
});

export const airports = defineSource('airports', {
  columns: { code: 'text', city: 'text', state: 'text', latitude: 'double', longitude: 'double' },
  key: ['code'],
});

/** One row, so that every page shows the same clock and speed. */
export const replay = defineSource('replay', {
  columns: { id: 'int', clock: 'timestamp', speed: 'int' },
  key: ['id'],
});

/** One row. The latencies are NULL until a flight has been timed. */
export const pipeline = defineSource('pipeline', {
  columns: {
    id: 'int',
    flights_per_second: 'double',
    changes_per_second: 'double',
    median_ms: 'double?',
    p95_ms: 'double?',
    subscriptions: 'int',
    state_bytes: 'double',
  },
  key: ['id'],
});
