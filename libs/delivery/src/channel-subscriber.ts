import { duration, integer, parseOptions, preview, RingsideError } from '../../data/src/index.js';
import type { Channel } from './api.js';
import type { Cursor } from './cursor.js';
import type { Item } from './inbox.js';
import { Subscriber } from './subscriber.js';

/** One who waits for an item. */
interface Receiver {
  /** Gets the next item, or `undefined` at the end. */
  readonly receive: (item: Item | undefined) => void;
  readonly reject: (error: Error) => void;
}

function step(value: Item | undefined): IteratorResult<Item, undefined> {
  return value === undefined ? { done: true, value } : { done: false, value };
}

/** Gives items when asked. Those who ask while nothing waits are served in the order they came. */
export class ChannelSubscriber extends Subscriber implements Channel<Item> {
  private receivers: Receiver[] = [];
  private iterators = 0;
  /** Whether anyone has ever awaited it, as opposed to polling. */
  private awaited = false;

  /** In a group: its position before the items that its owner has. Asking for more says that it has finished with them. */
  private lentAt: string | undefined = undefined;

  override get finishedPosition(): string {
    return this.lentAt ?? this.position;
  }

  override get looping(): boolean {
    return this.iterators > 0 && this.lentAt !== undefined && this.state !== 'cancelled';
  }

  override forgetTaken(): void {
    this.lentAt = undefined;
  }

  get calling(): boolean {
    return false;
  }

  hasPassed(): boolean {
    return true;
  }

  override owes(cursor: Cursor, offset: number): boolean {
    if (!this.awaited || !cursor.flowing || this.pacer?.credit === 0) return false;
    const inLoopBody = this.iterators > 0 && this.receivers.length === 0 && cursor.delivered > 0;
    return inLoopBody ? cursor.passed <= offset : cursor.passed < offset;
  }

  wake(): void {
    if (this.state !== 'cancelled') this.pacer?.notice();
    if (this.receivers.length > 0) this.host.scheduler.schedule(this);
  }

  run(): void {
    const { scheduler } = this.host;
    while (this.receivers.length > 0) {
      const item = this.read();
      if (item === undefined) return this.hasMore ? scheduler.schedule(this) : undefined;
      this.receivers.shift()?.receive(item);
      scheduler.expectMicrotasks();
    }
  }

  poll(): Item | undefined {
    if (this.receivers.length > 0) return undefined;
    for (const cursor of this.inbox.cursors) if (cursor.trail.filtered) cursor.sync();
    this.lentAt = undefined;
    let item = this.read();
    while (item === undefined && this.hasMore) item = this.read();
    if (item === undefined && this.error) throw this.error;
    return item;
  }

  recv(options?: unknown): Promise<Item | undefined> {
    return new Promise((resolve, reject) => {
      const { timeout } = parseOptions('recv()', options, { timeout: duration });
      const item = this.readInTurn();
      if (item !== undefined || timeout === undefined)
        return item ? resolve(item) : this.wait({ receive: resolve, reject });
      const receiver: Receiver = {
        receive: (received) => (clearTimeout(timer), resolve(received)),
        reject: (error) => (clearTimeout(timer), reject(error)),
      };
      const timer = setTimeout(() => {
        for (const cursor of this.inbox.cursors) cursor.sync();
        this.run();
        this.receivers = this.receivers.filter((other) => other !== receiver);
        resolve(undefined);
      }, timeout);
      this.wait(receiver);
    });
  }

  recvBatch(max: number): Promise<Item[]> {
    return new Promise((resolve, reject) => {
      integer(1)(max, () => {
        throw new RingsideError(
          'INVALID_OPTION',
          `recvBatch(max) takes a whole number from 1, not ${preview(max)}.`,
        );
      });
      const receive = (first: Item | undefined): void => {
        const items: Item[] = [];
        for (let item = first; item !== undefined; item = items.length < max ? this.read() : undefined)
          items.push(item);
        this.pace.spend(items.length);
        resolve(items);
      };
      const item = this.readInTurn();
      if (item === undefined) this.wait({ receive, reject });
      else receive(item);
    });
  }

  /** Leaving the loop cancels the subscription. */
  [Symbol.asyncIterator](): AsyncIterableIterator<Item, undefined> {
    this.iterators++;
    const iterator: AsyncIterableIterator<Item, undefined> = {
      next: () => this.next(),
      return: () => this.return(),
      [Symbol.asyncIterator]: () => iterator,
    };
    return iterator;
  }

  // It is its own iterator too, since @nestjs/graphql takes it for one when a subscription has a `filter`.

  next(): Promise<IteratorResult<Item, undefined>> {
    const value = this.readInTurn();
    if (value !== undefined) return Promise.resolve({ done: false, value });
    return new Promise((resolve, reject) => this.wait({ receive: (item) => resolve(step(item)), reject }));
  }

  return(): Promise<IteratorResult<Item, undefined>> {
    this.cancel();
    return Promise.resolve(step(undefined));
  }

  override end(): void {
    this.close(true);
  }

  protected override leave(): void {
    super.leave();
    for (const receiver of this.receivers.splice(0)) this.wait(receiver);
  }

  /** Gives nothing once the event loop is due, since a loop of resolved promises would starve it. */
  private readInTurn(): Item | undefined {
    this.awaited = true;
    if (this.receivers.length === 0) this.lentAt = undefined;
    return this.pace.spend() || this.receivers.length > 0 ? undefined : this.read();
  }

  private wait(receiver: Receiver): void {
    if (this.state !== 'cancelled') {
      this.receivers.push(receiver);
      if (this.hasMore) this.host.scheduler.schedule(this);
      return;
    }
    const item = this.read();
    if (item === undefined && this.error) receiver.reject(this.error);
    else receiver.receive(item);
  }

  private read(): Item | undefined {
    const { inbox } = this;
    if (inbox.idle && !this.pacer) return undefined;
    const before = this.member && (this.lentAt ?? inbox.position);
    const item = this.take();
    if (item) this.lentAt = before;
    inbox.moved();
    return item;
  }
}
