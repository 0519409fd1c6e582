import { trade, type Trade } from './trades.js';

export interface InFlight {
  /** The receiver counts arrivals here. */
  readonly arrived: Int32Array;
  /** Nanoseconds between an arrival and the next write. */
  readonly gap: number;
}

/** Nanoseconds on a clock that threads share. */
export function nanoseconds(): number {
  const time = process.hrtime();
  return time[0] * 1e9 + time[1];
}

/** Writes one trade at a time, with the time of writing as its price. */
export function writeOneByOne({ arrived, gap }: InFlight, count: number, write: (row: Trade) => void): void {
  for (let n = 0, seen = Atomics.load(arrived, 0); n < count; n++, seen++) {
    const { symbol, qty, ts } = trade(n);
    for (const until = nanoseconds() + gap; nanoseconds() < until;);
    write({ symbol, price: nanoseconds(), qty, ts });
    while (Atomics.load(arrived, 0) === seen);
  }
}
