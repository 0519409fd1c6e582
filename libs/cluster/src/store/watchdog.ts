import type { Socket } from 'node:net';

/** The slowest that a connection is expected to take a payload, in bytes per millisecond. */
const SLOWEST_RATE = 10_000;

export interface Wait {
  /** The size of what was sent. */
  readonly bytes: number;
  /** Where the answer is to come from. */
  readonly socket: () => Socket | undefined;
  readonly expire: () => void;
}

/**
 * Times out waits by the silence of their sockets. It counts its own ticks and not the clock, and only after the event loop
 * has polled, so a process that was blocked or stopped does not blame Redis. A long reply takes as long as it keeps coming.
 */
export class Watchdog {
  private readonly waits = new Map<Wait, { left: number; bytesRead: number | undefined }>();
  private readonly tick: number;
  private timer: NodeJS.Timeout | undefined;
  private bytes = 0;
  private idle = 0;

  /** `onIdle` is called when there has been nothing to wait for during `timeout`. */
  constructor(
    private readonly timeout: number,
    private readonly onIdle: () => void,
  ) {
    this.tick = Math.min(Math.max(timeout / 8, 1), 250);
  }

  start(): void {
    this.timer ??= setInterval(() => setImmediate(() => this.examine()), this.tick);
  }

  stop(): void {
    clearInterval(this.timer);
    this.timer = undefined;
  }

  add(wait: Wait, timeout = this.timeout): void {
    // It waits behind all that was sent before it.
    this.bytes += wait.bytes;
    this.waits.set(wait, { left: timeout + this.bytes / SLOWEST_RATE, bytesRead: -1 });
    this.idle = 0;
  }

  delete(wait: Wait): void {
    if (this.waits.delete(wait)) this.bytes -= wait.bytes;
  }

  private examine(): void {
    if (!this.timer) return;
    if (this.waits.size === 0 && (this.idle += this.tick) >= this.timeout) {
      this.idle = 0;
      return this.onIdle();
    }
    for (const [wait, progress] of this.waits) {
      const bytesRead = wait.socket()?.bytesRead;
      if (bytesRead === progress.bytesRead) progress.left -= this.tick;
      progress.bytesRead = bytesRead;
      if (progress.left > 0) continue;
      this.delete(wait);
      wait.expire();
    }
  }
}
