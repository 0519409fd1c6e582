import { duration, integer, parseOptions, preview, RingsideError } from '../../data/src/index.js';
import type { Channel } from './api.js';
import { Subscriber, type Item } from './subscriber.js';

/** Gets the next item, or `undefined` at the end. */
type Receiver = (item: Item | undefined) => void;

function step(value: Item | undefined): IteratorResult<Item, undefined> {
  return value === undefined ? { done: true, value } : { done: false, value };
}

/** Gives items when asked. Those who ask while nothing waits are served in the order they came. */
export class ChannelSubscriber extends Subscriber implements Channel<Item> {
  readonly borrows = false;
  protected override readonly readsAfterClose = true;
  private receivers: Receiver[] = [];
  private iterators = 0;
  /** Whether anyone has ever awaited it, as opposed to polling. */
  private awaited = false;

  hasPassed(): boolean {
    return true;
  }

  get draining(): boolean {
    const inLoopBody = this.iterators > 0 && this.receivers.length === 0 && this.cursor.delivered > 0;
    return this.awaited && this.cursor.flowing && (inLoopBody || !this.cursor.caughtUp);
  }

  wake(): void {
    if (this.receivers.length > 0) this.feed.scheduler.schedule(this);
  }

  run(): void {
    while (this.receivers.length > 0) {
      const item = this.take();
      if (item === undefined) return;
      this.receivers.shift()?.(item);
      this.feed.scheduler.expectMicrotasks();
    }
  }

  poll(): Item | undefined {
    return this.receivers.length > 0 ? undefined : this.take();
  }

  recv(options?: unknown): Promise<Item | undefined> {
    return new Promise((resolve) => {
      const { timeout } = parseOptions('recv()', options, { timeout: duration });
      const item = this.pollInTurn();
      if (item !== undefined || timeout === undefined) return item ? resolve(item) : this.wait(resolve);
      const receiver: Receiver = (received) => {
        clearTimeout(timer);
        resolve(received);
      };
      const timer = setTimeout(() => {
        this.run();
        this.receivers = this.receivers.filter((other) => other !== receiver);
        resolve(undefined);
      }, timeout);
      this.wait(receiver);
    });
  }

  recvBatch(max: number): Promise<Item[]> {
    return new Promise((resolve) => {
      integer(1)(max, () => {
        throw new RingsideError(
          'INVALID_OPTION',
          `recvBatch(max) takes a whole number from 1, not ${preview(max)}.`,
        );
      });
      const receiver: Receiver = (first) => {
        const items: Item[] = [];
        for (let item = first; item !== undefined; item = items.length < max ? this.take() : undefined)
          items.push(item);
        this.pace.spend(items.length);
        resolve(items);
      };
      const item = this.pollInTurn();
      if (item === undefined) this.wait(receiver);
      else receiver(item);
    });
  }

  /** Leaving the loop cancels the subscription. */
  [Symbol.asyncIterator](): AsyncIterableIterator<Item, undefined> {
    this.iterators++;
    const iterator: AsyncIterableIterator<Item, undefined> = {
      next: () => {
        const value = this.pollInTurn();
        if (value !== undefined) return Promise.resolve({ done: false, value });
        return new Promise((resolve) => this.wait((item) => resolve(step(item))));
      },
      return: () => {
        this.cancel();
        return Promise.resolve(step(undefined));
      },
      [Symbol.asyncIterator]: () => iterator,
    };
    return iterator;
  }

  protected override leave(): void {
    super.leave();
    for (const receiver of this.receivers.splice(0)) receiver(this.take());
  }

  /** As `poll`, but gives nothing once the event loop is due, since a loop of resolved promises would starve it. */
  private pollInTurn(): Item | undefined {
    this.awaited = true;
    return this.pace.spend() ? undefined : this.poll();
  }

  private wait(receiver: Receiver): void {
    if (this.state === 'cancelled') return receiver(this.take());
    this.receivers.push(receiver);
    if (!this.cursor.caughtUp) this.wake();
  }

  private take(): Item | undefined {
    const { cursor } = this;
    if (cursor.idle) return undefined;
    const item = this.options.batch ? this.nextBatch() : cursor.next();
    this.feed.moved();
    return item;
  }
}
