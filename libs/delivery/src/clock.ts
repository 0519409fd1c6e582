/** Where delivery gets commit times, and the timers behind `throttle`, `maxDelay`, `timeout` and `backoff`. */
export interface Clock {
  /** Time passes only when a test says so, and therefore nobody may wait for it. */
  readonly manual: boolean;
  /** Epoch milliseconds. */
  now(): number;
  /** Gives a function that cancels the timer. */
  after(ms: number, callback: () => void, keepsProcessAlive?: boolean): () => void;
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
