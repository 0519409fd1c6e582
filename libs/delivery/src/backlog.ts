import { isRun, rowsIn, sliceRun, type Point, type Run, type Signal } from '../../data/src/index.js';

/** Events that are worked out as they are taken: a snapshot's, or conflated changes. */
export interface Stock {
  readonly rows: number;
  readonly done: boolean;
  /** The place before the next event, unless that is where the stock ends. */
  readonly point: Point | undefined;
  /** The log's offset before which it has given everything, if it knows more than that it is not done. */
  readonly passed: number | undefined;
  /** The commit time of the next event. Anything but a live change comes before all times. */
  readonly time: number;
  /** Answers whether an event can be taken. If not, and it is not done, it needs another turn. */
  prepare(): boolean;
  take(max: number): Run | Signal;
}

/** A place in the log. */
export interface Mark {
  readonly point: Point;
  readonly offset: number;
}

interface Node {
  item: Run | Signal | Stock;
  /** Where the cursor stood before it. */
  readonly from: Mark;
  /** For each row. */
  readonly bytes: number;
  /** Whether a throttled cursor may give it out. */
  released: boolean;
  next?: Node;
}

const isStock = (item: Node['item']): item is Stock => 'prepare' in item;

/** What a cursor owes its subscriber before it reads on along its trail. Only one that has fallen behind has any. */
export class Backlog {
  /** The rows that it has been given as runs, and their size. */
  keptRows = 0;
  keptBytes = 0;
  /** Dropped, and not yet reported. */
  missed = 0;
  /** Whether it has been given a `reset`. */
  reloads = false;
  readonly stocks: Stock[] = [];
  private head?: Node;
  private tail?: Node;
  /** Signals that nothing with rows has followed. A later one of the same type joins them. */
  private readonly trailing = new Map<Signal['type'], Node>();

  get empty(): boolean {
    return this.head === undefined;
  }

  get rows(): number {
    return this.stocks.reduce((sum, stock) => sum + stock.rows, this.keptRows);
  }

  get released(): boolean {
    return this.head?.released === true;
  }

  /** The stock that was added last, if nothing has followed it and it has not been released. */
  get open(): Stock | undefined {
    const { tail } = this;
    return tail && !tail.released && isStock(tail.item) ? tail.item : undefined;
  }

  get next(): unknown {
    return this.head?.item;
  }

  /** The signal that comes next, if it is one that was added as such. */
  get signal(): Signal | undefined {
    const { item } = this.head as Node;
    return isStock(item) || isRun(item) ? undefined : item;
  }

  get point(): Point {
    const { item, from } = this.head as Node;
    if (isStock(item)) return item.point ?? from.point;
    if (!isRun(item)) return from.point;
    return item.snapshot && item.ordinal !== undefined ? 'snapshot' : item.sequence;
  }

  get passed(): number {
    const { item, from } = this.head as Node;
    return (isStock(item) ? item.passed : undefined) ?? from.offset;
  }

  get time(): number {
    const { item } = this.head as Node;
    if (isStock(item)) return item.time;
    return isRun(item) && !item.snapshot ? item.timestamp : -Infinity;
  }

  add(item: Run | Stock, from: Mark, bytes = 0): void {
    this.trailing.clear();
    if (isStock(item)) this.stocks.push(item);
    const rows = isStock(item) ? 0 : rowsIn(item);
    this.keptRows += rows;
    this.keptBytes += bytes;
    this.link({ item, from, bytes: rows && bytes / rows, released: false });
  }

  /** Of watermarks with no rows between them only the last is kept, and counts of missed changes add up. */
  addSignal(signal: Signal, from: Mark, joins = true): void {
    if (!joins) this.trailing.clear();
    if (signal.type === 'lagged') this.missed += signal.missed;
    this.reloads ||= signal.type === 'reset';
    const node = this.trailing.get(signal.type);
    if (!node) this.trailing.set(signal.type, this.link({ item: signal, from, bytes: 0, released: false }));
    else if (signal.type !== 'lagged') node.item = signal;
    else node.item = { ...signal, missed: signal.missed + (node.item as typeof signal).missed };
    // A watermark must follow the report of the rows that it has passed.
    const watermark = signal.type === 'lagged' && !node ? this.trailing.get('watermark') : undefined;
    if (!watermark) return;
    const lagged = this.tail as Node;
    [watermark.item, lagged.item] = [lagged.item, watermark.item];
    this.trailing.set('lagged', watermark).set('watermark', lagged);
  }

  release(): void {
    this.trailing.clear();
    for (let node = this.head; node; node = node.next) node.released = true;
  }

  /** Answers whether an event can be taken. If not, it has either moved on or needs another turn. */
  prepare(): boolean {
    const { item } = this.head as Node;
    if (!isStock(item) || item.prepare()) return true;
    if (item.done) this.shift();
    return false;
  }

  take(max: number): Run | Signal {
    const head = this.head as Node;
    const { item } = head;
    if (isStock(item)) {
      const entry = item.take(max);
      if (item.done) this.shift();
      return entry;
    }
    if (!isRun(item)) {
      if (item.type === 'lagged') this.missed -= item.missed;
      if (this.trailing.get(item.type) === head) this.trailing.delete(item.type);
      this.shift();
      return item;
    }
    const end = Math.min(item.end, item.start + max);
    this.keptRows -= end - item.start;
    this.keptBytes -= (end - item.start) * head.bytes;
    if (end === item.end) this.shift();
    else head.item = sliceRun(item, end, item.end);
    return sliceRun(item, item.start, end);
  }

  private link(node: Node): Node {
    if (this.tail) this.tail.next = node;
    else this.head = node;
    return (this.tail = node);
  }

  shift(): void {
    const { item, next } = this.head as Node;
    if (isStock(item)) this.stocks.shift();
    this.head = next;
    if (!next) this.tail = undefined;
  }
}
