/** Notices a write that has waited too long, without reading the clock for each. */
export class StallWatch {
  private ticks = 0;
  private since: number | undefined = undefined;
  private readonly timer: NodeJS.Timeout;

  constructor(limit: number, onStall: () => void) {
    const interval = Math.min(limit / 4, 1000);
    this.timer = setInterval(() => {
      if (this.since !== undefined && (this.ticks - this.since) * interval >= limit) {
        this.close();
        onStall();
      }
      this.ticks++;
    }, interval);
  }

  /** A write may have to wait from now on. */
  begin(): void {
    this.since = this.ticks;
  }

  end(): void {
    this.since = undefined;
  }

  async during(write: Promise<void>): Promise<void> {
    this.begin();
    await write;
    this.end();
  }

  close(): void {
    clearInterval(this.timer);
  }
}
