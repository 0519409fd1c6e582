import type { Flight } from './data-files.js';

const DAY = 86_400_000;

/** Repeats its flights for ever. Each lap is moved on by whole days, since a watermark never goes back. */
export class Timetable {
  readonly start: number;
  private readonly lapLength: number;
  private taken = 0;

  constructor(private readonly flights: readonly Flight[]) {
    this.start = flights[0].departure;
    this.lapLength = (Math.floor((flights[flights.length - 1].departure - this.start) / DAY) + 1) * DAY;
  }

  takeUntil(time: number): Flight[] {
    const due: Flight[] = [];
    for (; ; this.taken++) {
      const flight = this.flights[this.taken % this.flights.length];
      const departure = flight.departure + Math.floor(this.taken / this.flights.length) * this.lapLength;
      if (departure > time) return due;
      due.push({ ...flight, departure });
    }
  }
}
