interface Receipt {
  readonly promise: Promise<void>;
  readonly resolve: () => void;
  readonly reject: (error: Error) => void;
}

/**
 * Tells a worker's writes when the cluster has stored them. One question is with the app at a time, and all the writes
 * made meanwhile share the next, so one that is not awaited costs no message and no promise of its own.
 */
export class Receipts {
  private asked: Receipt | undefined = undefined;
  private next: Receipt | undefined = undefined;

  /** `ask` has the app answer once all that is now in the rings has been stored. */
  constructor(private readonly ask: () => void) {}

  /** Resolves once all that is now in the rings has been stored. */
  readonly stored = (): Promise<void> => {
    if (this.next) return this.next.promise;
    let settle!: Omit<Receipt, 'promise'>;
    const promise = new Promise<void>((resolve, reject) => (settle = { resolve, reject }));
    // Writes that nobody awaits share it too.
    promise.catch(() => undefined);
    this.next = { promise, ...settle };
    queueMicrotask(() => this.askNext());
    return promise;
  };

  answer(failure: Error | undefined): void {
    if (failure) this.asked?.reject(failure);
    else this.asked?.resolve();
    this.asked = undefined;
    queueMicrotask(() => this.askNext());
  }

  private askNext(): void {
    if (this.asked || !this.next) return;
    [this.asked, this.next] = [this.next, undefined];
    this.ask();
  }
}
