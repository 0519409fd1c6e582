import { KIND_MASK, INSERT, UPDATE, type Chunk } from './chunk.js';
import type { Change } from './events.js';
import { rowKeyReader } from './keys.js';
import { formatPosition } from './position.js';
import { compileRowDecoder, type Row, type RowDecoder } from './row-decoder.js';
import type { Schema } from './schema.js';

/** Adjacent rows of a chunk that share a commit time. */
export interface Run {
  readonly chunk: Chunk;
  readonly start: number;
  readonly end: number;
  /** The sequence before the first row. */
  readonly sequence: number;
  readonly timestamp: number;
  /** Its rows are delivered as snapshot rows. */
  readonly snapshot: boolean;
  /** Set when the rows have no sequences of their own (a table's, or loaded silently): a count that tells them apart. */
  readonly ordinal: number | undefined;
}

export function sliceRun(run: Run, start: number, end: number, snapshot = run.snapshot): Run {
  const { chunk, timestamp, ordinal } = run;
  const skipped = start - run.start;
  return ordinal === undefined
    ? { chunk, start, end, sequence: run.sequence + skipped, timestamp, snapshot, ordinal }
    : { chunk, start, end, sequence: run.sequence, timestamp, snapshot, ordinal: ordinal + skipped };
}

export function changeType(kind: number): 'insert' | 'update' | 'delete' {
  const masked = kind & KIND_MASK;
  return masked === INSERT ? 'insert' : masked === UPDATE ? 'update' : 'delete';
}

/** Gives the lazy fields of a change. */
interface Origin {
  keyOf(row: Row, sequence: number): string;
  positionAfter(sequence: number): string;
}

class RowChange {
  // Declared only: a field that starts as undefined would cost a second store on every change.
  declare readonly type: Change['type'];
  declare readonly topic: string;
  declare readonly sequence: number;
  declare readonly timestamp: number;
  declare readonly row: Row;
  declare before?: Row;
  readonly #origin: Origin;

  constructor(
    type: Change['type'],
    topic: string,
    sequence: number,
    timestamp: number,
    row: Row,
    origin: Origin,
  ) {
    this.type = type;
    this.topic = topic;
    this.sequence = sequence;
    this.timestamp = timestamp;
    this.row = row;
    this.#origin = origin;
  }

  get key(): string {
    return this.#origin.keyOf(this.row, this.sequence);
  }

  get position(): string {
    return this.#origin.positionAfter(this.sequence);
  }

  toJSON(): object {
    return { ...this, key: this.key, position: this.position };
  }
}
// Subscribers share the prototype even when they share no change.
Object.freeze(RowChange.prototype);

/** Builds the change objects of one topic. Each call gives new objects that share nothing mutable. */
export class ChangeBuilder implements Origin {
  readonly topic: string;
  private readonly rowKey: ((row: Row) => string) | undefined;
  // Compiled on first use, so that a quiet topic costs little.
  private rowDecoder?: RowDecoder;
  private beforeDecoder?: RowDecoder;

  constructor(
    readonly schema: Schema,
    readonly epoch: string,
  ) {
    this.topic = schema.name;
    this.rowKey = schema.keyed ? rowKeyReader(schema) : undefined;
  }

  get decodeRow(): RowDecoder {
    return (this.rowDecoder ??= compileRowDecoder(this.schema, 0));
  }

  keyOf(row: Row, sequence: number): string {
    return this.rowKey ? this.rowKey(row) : String(sequence);
  }

  positionAfter(sequence: number | 'snapshot'): string {
    return formatPosition(this.topic, this.epoch, sequence);
  }

  live(run: Run, at: number): Change {
    const { chunk } = run;
    const type = changeType(chunk[0][at]);
    const sequence = run.sequence + (at - run.start) + 1;
    const change = new RowChange(type, this.topic, sequence, run.timestamp, this.decodeRow(chunk, at), this);
    if (type === 'update') {
      change.before = (this.beforeDecoder ??= compileRowDecoder(this.schema, this.schema.width))(chunk, at);
    }
    return change as Change;
  }

  at(run: Run, at: number): Change {
    if (!run.snapshot) return this.live(run, at);
    const row = this.decodeRow(run.chunk, at);
    const nth = at - run.start;
    if (run.ordinal === undefined) {
      return new RowChange(
        'snapshot',
        this.topic,
        run.sequence + nth + 1,
        run.timestamp,
        row,
        this,
      ) as Change;
    }
    const ordinal = run.ordinal + nth;
    return new RowChange('snapshot', this.topic, run.sequence, run.timestamp, row, {
      keyOf: this.rowKey ?? (() => `loaded-${ordinal}`),
      positionAfter: () => this.positionAfter('snapshot'),
    }) as Change;
  }
}
