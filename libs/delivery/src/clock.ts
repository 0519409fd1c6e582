/** Where delivery gets commit times, and the timers behind `throttle`, `maxDelay`, `timeout` and `backoff`. */
export interface Clock {
  /** Time passes only when a test says so, and therefore nobody may wait for it. */
  readonly manual: boolean;
  /** Epoch milliseconds. */
  now(): number;
  /** Gives a function that cancels the timer. */
  after(ms: number, callback: () => void, keepsProcessAlive?: boolean): () => void;
}

/** A time for a profile, in milliseconds on a clock that all threads share. */
export function stamp(): number {
  const [seconds, nanoseconds] = process.hrtime();
  return (seconds * 1e9 + nanoseconds) / 1e6;
}

export const SYSTEM_CLOCK: Clock = {
  manual: false,
  now: () => Date.now(),
  after(ms, callback, keepsProcessAlive = true) {
    const timer = setTimeout(callback, ms);
    if (!keepsProcessAlive) timer.unref();
    return () => clearTimeout(timer);
  },
};
