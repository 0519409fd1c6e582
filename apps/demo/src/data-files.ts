import { readFile } from 'node:fs/promises';
import type { RowOf } from 'nestjs-ringside/core';
import type { airports, flights } from './sources.js';

export type Flight = Omit<RowOf<typeof flights>, 'pushed_at'>;

interface FlightRecord extends Omit<Flight, 'departure'> {
  /** Local time at the airport, as `2001/01/31 18:05`. The board treats it as UTC. */
  readonly date: string;
}

/** Gives them in order of departure. */
export async function readFlights(file: string): Promise<Flight[]> {
  const records = JSON.parse(await readFile(file, 'utf8')) as FlightRecord[];
  if (records.length === 0) throw new Error(`${file} has no flights.`);
  return records
    .map(({ date, origin, destination, delay, distance }) => {
      const departure = Date.parse(`${date.replaceAll('/', '-').replace(' ', 'T')}Z`);
      if (Number.isNaN(departure)) throw new Error(`In ${file}, "${date}" is not like "2001/01/31 18:05".`);
      return { departure, origin, destination, delay, distance };
    })
    .sort((a, b) => a.departure - b.departure);
}

const COMMA_OUTSIDE_QUOTES = /,(?=(?:[^"]*"[^"]*")*[^"]*$)/;
const unquote = (field: string): string => field.replace(/^"(.*)"$/, '$1').replaceAll('""', '"');

/** Reads a CSV file whose columns are iata, name, city, state, country, latitude and longitude. */
export async function readAirports(file: string): Promise<RowOf<typeof airports>[]> {
  const [, ...lines] = (await readFile(file, 'utf8')).trim().split(/\r?\n/);
  return lines.map((line) => {
    const [code, , city, state, , latitude, longitude] = line.split(COMMA_OUTSIDE_QUOTES).map(unquote);
    return { code, city, state, latitude: Number(latitude), longitude: Number(longitude) };
  });
}
