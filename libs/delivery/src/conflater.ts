import {
  DELETE,
  INSERT,
  KIND_MASK,
  UPDATE,
  type Chunk,
  type Key,
  type Point,
  type Run,
  type Signal,
} from '../../data/src/index.js';
import type { Stock } from './backlog.js';
import type { Interest } from './interest.js';
import { KeyIndex } from './key-index.js';
import type { RowOperations } from './row-operations.js';
import type { Segment } from './segment.js';

const PAGE_ROWS = 64;

/** One row of a chunk of changes. */
interface Line {
  readonly page: Chunk;
  readonly before: Chunk;
  readonly at: number;
}

/** The net change of one key. Its line holds it as it will be delivered, and a delete's row on both sides. */
interface Net {
  readonly key: Key;
  readonly line: Line;
  /** Its number among all that this conflater has had. */
  readonly born: number;
  /** How many will have been taken when all that were ahead of it at first have been. */
  readonly due: number;
  sequence: number;
  timestamp: number;
  /** It stems from a silent commit. */
  loaded: boolean;
  /** The subscriber may hold any version of the row, or none, so nothing can be taken to cancel out. */
  unsure: boolean;
  previous?: Net;
  next?: Net;
}

/** What can be said once the changes that were waiting at some moment are gone. */
interface Milestone {
  readonly born: number;
  readonly offset: number;
  watermark: number | undefined;
  left: number;
}

export interface ConflationCounts {
  folded: number;
  filterOut(): void;
}

/**
 * Folds changes into one net change for each key, in the order of their last sequences. It copies the rows, so it
 * holds nothing of the log, and no more than the keys that the table has had since the subscriber last caught up.
 */
export class Conflater implements Stock {
  rows = 0;
  passed: number | undefined;
  private readonly index = new KeyIndex<Net>();
  private readonly free: Line[] = [];
  private first?: Net;
  private last?: Net;
  private born = 0;
  private taken = 0;
  private offset = 0;
  private sequence = 0;
  private watermark: number | undefined;
  private milestone?: Milestone;
  private output?: Chunk;
  private outputAt = PAGE_ROWS;

  constructor(
    private readonly operations: RowOperations,
    private readonly interest: Interest,
    private readonly counts: ConflationCounts,
  ) {}

  get done(): boolean {
    return !this.first && this.watermark === undefined && this.milestone?.watermark === undefined;
  }

  /** Every key that waits has its last change after this, so a subscriber that resumes here ends on the right rows. */
  get point(): Point {
    if (!this.first) return this.sequence;
    return this.first.loaded ? 'snapshot' : this.first.sequence - 1;
  }

  get time(): number {
    return this.milestone?.left === 0 || !this.first ? -Infinity : this.first.timestamp;
  }

  /** Of the keys in rows before `sureFrom`, it is not known what the subscriber holds. */
  fold(segment: Segment, start: number, end: number, sureFrom: number): void {
    const { kind, chunk, timestamp } = segment;
    const skipped = start - segment.start;
    this.offset = segment.offset + skipped + (end - start);
    this.sequence = segment.sequence + (kind === 'changes' ? skipped : 0);
    if (kind === 'watermark') return void (this.watermark = timestamp);
    const before = this.operations.beforeView(chunk);
    for (let at = start; at < end; at++) {
      if (kind === 'changes') this.sequence++;
      const net = this.foldRow(chunk, before, at, kind === 'loaded');
      if (!net) continue;
      net.unsure ||= at < sureFrom;
      net.sequence = this.sequence;
      net.timestamp = timestamp;
      this.append(net);
    }
  }

  prepare(): boolean {
    for (;;) {
      const { born, offset, watermark, rows: left } = this;
      if (!this.milestone) {
        this.milestone = { born, offset, watermark, left };
        this.watermark = undefined;
      }
      const { milestone, first } = this;
      if (milestone.left === 0) {
        if (milestone.watermark !== undefined) return true;
        this.passed = milestone.offset;
        this.milestone = undefined;
        if (this.done) return false;
      } else if (first) {
        if (first.loaded || this.interest & (1 << first.line.page[0][first.line.at])) return true;
        this.counts.filterOut();
        this.remove(first);
      }
    }
  }

  take(): Run | Signal {
    const { schema } = this.operations;
    const milestone = this.milestone as Milestone;
    if (milestone.left === 0) {
      const timestamp = milestone.watermark as number;
      milestone.watermark = undefined;
      return { type: 'watermark', topic: schema.name, timestamp };
    }
    const net = this.first as Net;
    if (!this.output || this.outputAt === PAGE_ROWS) {
      this.output = schema.changes.allocate(PAGE_ROWS);
      this.outputAt = 0;
    }
    const start = this.outputAt++;
    schema.changes.copy(net.line.page, net.line.at, 1, this.output, start);
    this.taken++;
    this.remove(net);
    const { loaded, timestamp } = net;
    const [sequence, ordinal] = loaded ? [net.sequence, 0] : [net.sequence - 1, undefined];
    return { chunk: this.output, start, end: start + 1, sequence, timestamp, snapshot: loaded, ordinal };
  }

  /** Gives the key's net change, out of the line, or nothing if that is none. */
  private foldRow(chunk: Chunk, before: Chunk, at: number, loaded: boolean): Net | undefined {
    const { keyAt, copyRow, copyBefore, same } = this.operations;
    const written = chunk[0][at] & KIND_MASK;
    const kind = loaded && written !== DELETE ? INSERT : written;
    const key = keyAt(chunk, at);
    let net = this.index.shardOf(key).get(key);
    // Each change sends its key to the back of the line, where a busy key would stay for ever. So one that has waited
    // its turn keeps its place, and later changes wait behind it.
    if (!net || this.taken > net.due) {
      net = this.create(key, loaded);
      const { page, at: line } = net.line;
      page[0][line] = kind;
      copyRow(chunk, at, page, line);
      if (kind !== INSERT) copyBefore(kind === UPDATE ? before : chunk, at, page, line);
      return net;
    }
    this.counts.folded++;
    const { page, before: old, at: line } = net.line;
    const unknown = net.unsure && kind === DELETE && page[0][line] === INSERT;
    if (unknown) copyBefore(chunk, at, page, line);
    const had = unknown || page[0][line] !== INSERT;
    net.unsure ||= loaded;
    net.loaded = kind !== DELETE && (loaded || net.loaded);
    page[0][line] = kind === DELETE ? DELETE : had ? UPDATE : INSERT;
    if (kind === DELETE) copyRow(old, line, page, line);
    else copyRow(chunk, at, page, line);
    if (kind === DELETE ? !had : had && !net.unsure && same(page, line, old, line)) {
      this.counts.folded++;
      this.remove(net);
      return undefined;
    }
    this.unlink(net);
    return net;
  }

  private create(key: Key, loaded: boolean): Net {
    if (this.free.length === 0) {
      const page = this.operations.schema.changes.allocate(PAGE_ROWS);
      const before = this.operations.beforeView(page);
      for (let at = 0; at < PAGE_ROWS; at++) this.free.push({ page, before, at });
    }
    const line = this.free.pop() as Line;
    const due = this.taken + ++this.rows;
    const net: Net = {
      key,
      line,
      born: ++this.born,
      due,
      sequence: 0,
      timestamp: 0,
      loaded,
      unsure: loaded,
      previous: undefined,
      next: undefined,
    };
    this.index.shardOf(key).set(key, net);
    return net;
  }

  private remove(net: Net): void {
    const shard = this.index.shardOf(net.key);
    if (shard.get(net.key) === net) shard.delete(net.key);
    if (this.milestone && net.born <= this.milestone.born) this.milestone.left--;
    this.unlink(net);
    this.rows--;
    this.operations.schema.changes.clear(net.line.page, net.line.at, net.line.at + 1);
    this.free.push(net.line);
  }

  private append(net: Net): void {
    net.previous = this.last;
    if (this.last) this.last.next = net;
    else this.first = net;
    this.last = net;
  }

  private unlink(net: Net): void {
    const { previous, next } = net;
    if (previous) previous.next = next;
    else this.first = next;
    if (next) next.previous = previous;
    else this.last = previous;
    net.previous = net.next = undefined;
  }
}
