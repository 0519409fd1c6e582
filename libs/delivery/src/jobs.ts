import type { ChangeBuilder, Point } from '../../data/src/index.js';
import type { Item } from './inbox.js';

/** One item, from when it is taken until its callback has succeeded or failed for good. */
export interface Job {
  readonly item: Item;
  /** Its changes and snapshot rows. */
  readonly rows: number;
  /** Where each cursor stood before it. */
  readonly before: readonly {
    readonly changes: ChangeBuilder;
    readonly point: Point;
    readonly passed: number;
  }[];
  attempts: number;
  inCall: boolean;
  /** Of its last attempt, while it waits for the next. */
  failure?: { readonly thrown: unknown };
  /** Stops its time-out or its backoff. */
  stopTimer?: () => void;
}

interface Order {
  /** None for a signal, which waits for all before it, and for which all after it wait. */
  readonly keys: ReadonlySet<string> | undefined;
  readonly waiting: Job[];
  waitsFor: number;
}

function keysOf(item: Item): Set<string> | undefined {
  const keys = new Set<string>();
  for (const event of Symbol.iterator in item ? item : [item]) {
    if (!('row' in event)) return undefined;
    keys.add(`${event.topic}:${event.key}`);
  }
  return keys;
}

/** The unfinished jobs of one subscriber. A job is ready when no earlier one has any of its keys. */
export class Jobs {
  private readonly orders = new Map<Job, Order>();
  private readonly lastByKey = new Map<string, Job>();
  private readonly ready: Job[] = [];
  private barred = false;

  /** It takes up to `window` jobs, so that those behind a busy key can pass it. */
  constructor(readonly window: number) {}

  get oldest(): Job | undefined {
    return this.orders.keys().next().value;
  }

  get full(): boolean {
    return this.barred || this.orders.size >= this.window;
  }

  all(): Job[] {
    return [...this.orders.keys()];
  }

  add(job: Job): void {
    const keys = this.window > 1 ? keysOf(job.item) : undefined;
    const earlier = keys ? new Set([...keys].flatMap((key) => this.lastByKey.get(key) ?? [])) : this.all();
    const order: Order = { keys, waiting: [], waitsFor: 0 };
    for (const other of earlier) {
      this.orders.get(other)?.waiting.push(job);
      order.waitsFor++;
    }
    for (const key of keys ?? []) this.lastByKey.set(key, job);
    this.barred = !keys;
    this.orders.set(job, order);
    if (order.waitsFor === 0) this.ready.push(job);
  }

  nextReady(): Job | undefined {
    return this.ready.shift();
  }

  again(job: Job): void {
    this.ready.unshift(job);
  }

  finish(job: Job): void {
    const { keys, waiting } = this.orders.get(job) as Order;
    this.orders.delete(job);
    if (!keys) this.barred = false;
    for (const key of keys ?? []) if (this.lastByKey.get(key) === job) this.lastByKey.delete(key);
    for (const other of waiting)
      if (--(this.orders.get(other) as Order).waitsFor === 0) this.ready.push(other);
  }
}
