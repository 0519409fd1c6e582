import { MAX_DELAY, type Timer } from './backoff.js';

const TICKS_A_HEARTBEAT = 2;
const SILENT_TICKS = 5;

/**
 * Finds a connection that has been silent for 2.5 to 3 heartbeats. It counts ticks, not time: a page that was blocked
 * has had one tick, and reads what is waiting before the next.
 */
export class Watchdog {
  private timer: Timer | undefined;
  private silence = 0;
  /** Milliseconds. It is a guess until the server has said. */
  private heartbeat = 15_000;

  constructor(private readonly onSilence: () => void) {}

  /** It changes nothing if it is already watching for this heartbeat. */
  start(heartbeat = this.heartbeat): void {
    if (this.timer !== undefined && heartbeat === this.heartbeat) return;
    this.stop();
    this.heartbeat = heartbeat;
    this.timer = setInterval(
      () => {
        if (++this.silence > SILENT_TICKS) this.onSilence();
      },
      Math.min(heartbeat / TICKS_A_HEARTBEAT, MAX_DELAY),
    );
  }

  heard(): void {
    this.silence = 0;
  }

  stop(): void {
    clearInterval(this.timer);
    this.timer = undefined;
    this.silence = 0;
  }
}
