import type { Encoding, Ending, Frame } from '../../core/src/index.js';
import { rowsIn, typeInRun, type Point, type Run } from '../../data/src/index.js';
import { keysOf, visibleRuns } from './frames/visible.js';
import type { Refusal } from './refusal.js';
import { GrantedSubscription } from './granted-subscription.js';
import type { Scope } from './scope.js';
import type { Seal } from './seal.js';
import type { Wish } from './wish.js';

/** `position` is where to resume. After a `reset` there is none until `ready`. */
export type RemoteEvent<Row = Record<string, unknown>> =
  | {
      readonly type: 'snapshot' | 'insert' | 'update' | 'delete';
      /** An append-only topic's rows have none. */
      readonly key?: string;
      /** Of the granted columns. */
      readonly row: Row;
      readonly position?: string;
    }
  | { readonly type: 'reset' }
  | { readonly type: 'ready'; readonly position: string }
  | { readonly type: 'lagged'; readonly missed: number }
  | { readonly type: 'order'; readonly keys: readonly string[] };

/** Each reader builds objects of its own from it. */
interface Events extends Frame {
  readonly events: () => Iterator<RemoteEvent>;
  readonly keys?: string;
}

type Step = IteratorResult<RemoteEvent, undefined>;

/** About what a row that is kept for other readers holds on to. */
const ROW_BYTES = 256;

class EventEncoding implements Encoding<Events> {
  constructor(
    private readonly scope: Scope,
    private readonly seal: Seal,
  ) {}

  changes(all: readonly Run[], point: Point | undefined): Events {
    const runs = visibleRuns(this.scope, all);
    const rows = runs.reduce((sum, run) => sum + rowsIn(run), 0);
    return {
      bytes: rows * ROW_BYTES,
      empty: rows === 0,
      events: () => this.eventsOf(runs, point !== undefined),
    };
  }

  order(runs: readonly Run[], previous: Events | undefined): Events {
    const keys = JSON.stringify(keysOf(runs, this.seal.keyAt as NonNullable<Seal['keyAt']>));
    const events = (): Iterator<RemoteEvent> =>
      [{ type: 'order', keys: JSON.parse(keys) as string[] } as const].values();
    return previous?.keys === keys ? previous : { bytes: keys.length, empty: false, events, keys };
  }

  private *eventsOf(runs: readonly Run[], hasPositions: boolean): Iterator<RemoteEvent> {
    const { seal, scope } = this;
    const decoders = scope.columns.map(
      (column) => [column.name, scope.topic.feed.batches.decoderOf(column)] as const,
    );
    for (const run of runs) {
      for (let at = run.start; at < run.end; at++) {
        yield {
          type: typeInRun(run, at),
          key: seal.keyAt?.(run.chunk, at),
          row: Object.fromEntries(decoders.map(([name, decode]) => [name, decode(run.chunk, at)])),
          position: hasPositions ? seal.position(run.sequence + (at - run.start) + 1) : undefined,
        };
      }
    }
  }
}

/** A subscription that is read an event at a time, at the pace of whoever passes them on. */
export class EventIterator extends GrantedSubscription<Events> {
  private readonly queue: Iterator<RemoteEvent>[] = [];
  private readonly readers: { resolve(step: Step): void; reject(error: Error): void }[] = [];
  private failure: Error | undefined = undefined;
  private request: { readonly answer: unknown; readonly wish: Wish } | undefined = undefined;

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
    this.queue.push(events());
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

  protected finished(refusal: Refusal | undefined, completion = false): void {
    if (!completion) {
      this.queue.length = 0;
      this.failure = refusal;
    }
    this.serve();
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
