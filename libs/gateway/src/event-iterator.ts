import type { Encoding, Ending } from '../../core/src/index.js';
import { EventEncoding, type Events, type RemoteEvent } from './frames/event-encoding.js';
import { GrantedSubscription, type Manner } from './granted-subscription.js';
import type { Hub } from './hub.js';
import { Refusal } from './refusal.js';
import type { Scope } from './scope.js';
import type { Seal } from './seal.js';
import type { Wish } from './wish.js';

type Step = IteratorResult<RemoteEvent, undefined>;

/** A subscription that is read an event at a time, at the pace of whoever passes them on. */
export class EventIterator extends GrantedSubscription<Events> {
  private readonly queue: Iterator<RemoteEvent>[] = [];
  private readonly readers: { resolve(step: Step): void; reject(error: Error): void }[] = [];
  private failure: Error | undefined = undefined;
  private request: { readonly answer: unknown; readonly wish: Wish } | undefined = undefined;
  /** It runs from the last read, or from when events began to wait if that is later. */
  private stallTimer: NodeJS.Timeout | undefined = undefined;

  constructor(
    hub: Hub,
    owner: string,
    access: { readonly topic: string },
    private readonly stallTimeout: number,
  ) {
    super(hub, owner, access);
  }

  get flushed(): boolean {
    return this.queue.length === 0;
  }

  hasRoom(): boolean {
    return this.queue.length === 0;
  }

  override start(answer: unknown, wish: Wish, mayWait?: boolean): void {
    this.request = { answer, wish };
    super.start(answer, wish, mayWait);
  }

  /** GraphQL's clients do not ask again after an error, so it follows a replaced topic by itself, with a `reset`. */
  override end(reason: Ending): void {
    if (reason !== 'replaced' || !this.request) return super.end(reason);
    const { answer, wish } = this.request;
    // Not at once: the others have yet to leave the old topic's audience, which may have the same key.
    this.startAfter(Promise.resolve(), answer, { ...wish, position: undefined }, false);
  }

  send({ events }: Pick<Events, 'events'>): void {
    if (this.queue.push(events()) === 1) this.watch();
    this.serve();
  }

  reset(): void {
    this.signal({ type: 'reset' });
  }

  lagged(missed: number): void {
    this.signal({ type: 'lagged', missed });
  }

  next(): Promise<Step> {
    return new Promise((resolve, reject) => {
      this.readers.push({ resolve, reject });
      this.stallTimer?.refresh();
      this.serve();
    });
  }

  leave(): void {
    this.stop();
    this.queue.length = 0;
    this.failure = undefined;
    this.serve();
  }

  protected encoding(scope: Scope, seal: Seal): Encoding<Events> {
    return new EventEncoding(scope, seal);
  }

  protected subscribed(): void {}

  protected readyAt(position: string): void {
    this.signal({ type: 'ready', position });
  }

  protected finished(refusal: Refusal | undefined, manner: Manner): void {
    clearTimeout(this.stallTimer);
    this.stallTimer = undefined;
    if (manner === 'cut') this.queue.length = 0;
    if (manner !== 'complete') this.failure = refusal;
    this.serve();
  }

  /** A reader that has stalled holds its place among the topic's subscribers, and perhaps a snapshot's pages. */
  private watch(): void {
    this.stallTimer =
      this.stallTimer?.refresh() ?? setTimeout(() => this.endIfStalled(), this.stallTimeout).unref();
  }

  /** Only asking a frame for an event shows whether it has one left. That event goes with the rest of the queue. */
  private endIfStalled(): void {
    const { queue, stallTimeout } = this;
    while (queue[0]?.next().done) queue.shift();
    if (queue.length > 0) this.stop(new Refusal('UNAVAILABLE', `Nothing was read for ${stallTimeout} ms.`));
    else this.wake();
  }

  private signal(event: RemoteEvent): void {
    this.send({ events: () => [event].values() });
  }

  private serve(): void {
    const { queue, readers } = this;
    while (readers.length > 0 && queue.length > 0) {
      const step = queue[0].next();
      if (!step.done) readers.shift()?.resolve(step);
      else if (queue.shift() && queue.length === 0) this.wake();
    }
    if (!this.ended || queue.length > 0) return;
    for (const reader of readers.splice(0)) {
      if (this.failure) reader.reject(this.failure);
      else reader.resolve({ done: true, value: undefined });
      this.failure = undefined;
    }
  }
}
