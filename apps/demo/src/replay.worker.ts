import { readFile } from 'node:fs/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import type { WorkerModule } from 'nestjs-ringside/worker';
import type { flights, ReplayOptions } from './flights.js';

interface FlightRecord {
  /** Local time at the airport, as `2001/01/31 18:05`. */
  readonly date: string;
  readonly origin: string;
  readonly destination: string;
  readonly delay: number;
  readonly distance: number;
}

/** Nights are quiet, and nobody wants to watch them pass. */
const MAX_PAUSE = 500;

const replay: WorkerModule<typeof flights, ReplayOptions> = async (source, { data, signal }) => {
  const records = JSON.parse(await readFile(data.file, 'utf8')) as FlightRecord[];
  let previous: number | undefined;
  for (const { date, ...flight } of records) {
    const departure = Date.parse(`${date.replaceAll('/', '-').replace(' ', 'T')}Z`);
    await sleep(Math.min(MAX_PAUSE, Math.max(0, departure - (previous ?? departure)) / data.speed), null, {
      signal,
    });
    await source.push({ departure, ...flight });
    previous = departure;
  }
};

export default replay;
