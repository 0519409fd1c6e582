const ARMED = 1;

/**
 * Wakes a writer that waits for room. The writer arms it, looks for room once more, and only then waits. Readers
 * ring after they free room, so either the writer sees the room or a reader sees the armed bell.
 */
export class Doorbell {
  private readonly word: Int32Array<SharedArrayBuffer>;

  constructor(readonly buffer = new SharedArrayBuffer(4)) {
    this.word = new Int32Array(buffer);
  }

  arm(): void {
    Atomics.store(this.word, 0, ARMED);
  }

  /** Resolves once rung. It does not keep the thread alive. */
  async wait(): Promise<void> {
    await Atomics.waitAsync(this.word, 0, ARMED).value;
  }

  /** Stops the whole thread until rung. Never call it on the app's thread. */
  block(): void {
    Atomics.wait(this.word, 0, ARMED);
  }

  ring(): void {
    if (Atomics.load(this.word, 0) !== ARMED) return;
    Atomics.store(this.word, 0, 0);
    Atomics.notify(this.word, 0);
  }
}
