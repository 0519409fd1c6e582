import { setInterval } from 'node:timers/promises';
import type { WorkerModule } from 'nestjs-ringside/worker';
import { readAirports, readFlights } from './data-files.js';
import { FIRST_SPEED, RECENT_HOURS } from './settings.js';
import { airports, flights, replay } from './sources.js';
import { Timetable } from './timetable.js';

export interface ReplayFiles {
  readonly flights: string;
  readonly airports: string;
}

export interface SpeedMessage {
  readonly speed: number;
}

const TICK_MS = 50;
const HOUR = 3_600_000;

const run: WorkerModule<[typeof flights, typeof airports, typeof replay], ReplayFiles> = async (
  [, airportSource],
  { data, signal, transaction, onMessage },
) => {
  let speed = FIRST_SPEED;
  onMessage((message) => ({ speed } = message as SpeedMessage));

  await airportSource.push(await readAirports(data.airports));
  const timetable = new Timetable(await readFlights(data.flights));
  // A head start fills the board at the first tick, and skips the quiet night that follows.
  let clock = timetable.start + (RECENT_HOURS + 6) * HOUR;

  for await (const step of setInterval(TICK_MS, TICK_MS, { signal })) {
    clock += step * speed;
    const due = timetable.takeUntil(clock);
    const pushed_at = process.hrtime.bigint();
    const rows = due.map((flight) => ({ ...flight, pushed_at }));
    await transaction((tx) => {
      tx.push(flights, rows);
      // Old hours must expire at night too, when no flight moves the watermark.
      tx.advanceWatermark(flights, clock);
      tx.push(replay, { id: 1, clock, speed });
    });
  }
};

export default run;
