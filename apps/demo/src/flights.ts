import { defineSource } from 'nestjs-ringside/core';

export const flights = defineSource('flights', {
  columns: { departure: 'timestamp', origin: 'text', destination: 'text', delay: 'int', distance: 'int' },
  watermark: { column: 'departure', delay: '5 minutes' },
});

export interface ReplayOptions {
  readonly file: string;
  /** Seconds of flying replayed in one second. */
  readonly speed: number;
}
