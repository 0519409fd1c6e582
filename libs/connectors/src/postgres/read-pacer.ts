import { performance } from 'node:perf_hooks';

const PAUSE = 1;
/** So many messages within one pause's length make a backlog. */
const BUSY = 64;

/**
 * Postgres sends each row by itself, and pays for a packet and a wake-up whenever the reader is already waiting. In a
 * backlog, a millisecond's pause lets the rows gather in the sockets instead. A quiet stream is never held up.
 */
export class ReadPacer {
  /** Since `since`. */
  messages = 0;
  private since = 0;
  private readonly never = new Int32Array(new SharedArrayBuffer(4));

  /** It blocks the thread, which is the connector's own: a paused socket would go on reading. */
  beforeWaiting(): void {
    if (this.messages < BUSY) return;
    const now = performance.now();
    if (now - this.since < (this.messages / BUSY) * PAUSE) Atomics.wait(this.never, 0, 0, PAUSE);
    this.messages = 0;
    this.since = now;
  }
}
