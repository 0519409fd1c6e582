import type { RecordBatch } from 'apache-arrow';
import { typeInRun, type ChangeBuilder, type Run } from './change.js';
import type { Lane, Layout } from './chunk.js';
import { parseColumnType, type ColumnType } from './column-types.js';
import { RingsideError } from './errors.js';
import type { AnyBatch, ChangeEvent, ColumnValues, Signal } from './events.js';
import { label, parseOptions } from './options.js';
import type { Point } from './position.js';
import { compileCellDecoder, type CellDecoder, type Row } from './row-decoder.js';
import type { Column } from './schema.js';
import type { TagSource } from './tag.js';

export interface ArrowColumn {
  readonly name: string;
  readonly type: ColumnType;
  readonly nullable: boolean;
  /** Stored values. */
  readonly cells: Lane;
  readonly nulls?: Uint8Array;
}

export type ArrowEncoder = (columns: readonly ArrowColumn[], length: number) => RecordBatch;

export function isRun<R extends Run>(entry: R | Signal): entry is R {
  return 'chunk' in entry;
}

/** Signals have none. */
export function rowsIn(entry: Run | Signal): number {
  return isRun(entry) ? entry.end - entry.start : 0;
}

/** What the batches of one topic share. */
export class BatchSource {
  private readonly decoders = new Map<Column, CellDecoder>();

  constructor(
    readonly changes: ChangeBuilder,
    readonly encodeArrow: ArrowEncoder | undefined,
  ) {}

  column(name: string): Column {
    const { schema } = this.changes;
    const column = schema.column(name);
    if (column) return column;
    const message = `Topic "${schema.name}" has no column "${name}". ${schema.suggestColumn(String(name))}`;
    throw new RingsideError('UNKNOWN_COLUMN', message, { topic: schema.name, column: name });
  }

  decoderOf(column: Column): CellDecoder {
    let decoder = this.decoders.get(column);
    if (!decoder) this.decoders.set(column, (decoder = compileCellDecoder(column)));
    return decoder;
  }
}

/**
 * The same entries, with their rows copied side by side into one new chunk of `layout`. A table's rows have only the
 * lanes of `snapshotLayout`.
 */
export function ownEntries(
  layout: Layout,
  entries: readonly (Run | Signal)[],
  snapshotLayout = layout,
): (Run | Signal)[] {
  const chunk = layout.allocate(entries.reduce((sum, each) => sum + rowsIn(each), 0));
  let end = 0;
  return entries.map((entry) => {
    if (!isRun(entry)) return entry;
    const start = end;
    end += entry.end - entry.start;
    (entry.snapshot ? snapshotLayout : layout).copy(entry.chunk, entry.start, end - start, chunk, start);
    const { sequence, timestamp, snapshot, ordinal } = entry;
    return { chunk, start, end, sequence, timestamp, snapshot, ordinal };
  });
}

/** Its runs lie side by side in one chunk, so a column is a view. It builds no object until asked. */
export class Batch implements AnyBatch {
  readonly #source: BatchSource;
  readonly #end: Point;
  readonly #tags: TagSource | undefined;
  #entries: readonly (Run | Signal)[] | undefined;

  constructor(
    source: BatchSource,
    entries: readonly (Run | Signal)[],
    readonly length: number,
    end: Point,
  ) {
    this.#source = source;
    this.#entries = entries;
    this.#end = end;
    this.#tags = source.changes.tags?.capture(entries);
  }

  /** Makes later use an error rather than a read of memory that has been written over. */
  static expire(batch: Batch): void {
    batch.#entries = undefined;
  }

  static arrowOf(batch: Batch, wanted: readonly Column[], typeColumn: string | undefined): RecordBatch {
    const types = (): string[] => batch.#map((_chunk, at, run) => typeInRun(run, at));
    return Batch.arrowWith(batch, wanted, typeColumn === undefined ? [] : [[typeColumn, types()]]);
  }

  /** `texts` are further columns, by name. */
  static arrowWith(
    batch: Batch,
    wanted: readonly Column[],
    texts: readonly [string, string[]][],
  ): RecordBatch {
    const columns: ArrowColumn[] = wanted.map(({ name, type, nullable, lane, nullLane }) => ({
      name,
      type,
      nullable,
      cells: batch.#gather(lane),
      nulls: nullLane > 0 ? (batch.#gather(nullLane) as Uint8Array) : undefined,
    }));
    for (const [name, cells] of texts)
      columns.push({ name, type: parseColumnType('text') as ColumnType, nullable: false, cells });
    return (batch.#source.encodeArrow as ArrowEncoder)(columns, columns[0].cells.length);
  }

  get position(): string {
    return this.#source.changes.positionAfter(this.#end);
  }

  *[Symbol.iterator](): Iterator<ChangeEvent> {
    const { changes } = this.#source;
    for (const entry of this.#valid()) {
      if (!isRun(entry)) yield entry;
      else {
        for (let at = entry.start; at < entry.end; at++) {
          this.#valid();
          yield changes.at(entry, at, undefined, this.#tags);
        }
      }
    }
  }

  rows(): Row[] {
    return this.#map(this.#source.changes.decodeRow);
  }

  column(name: string): ColumnValues<unknown> {
    const column = this.#source.column(name);
    const asStored = !column.nullable && !column.type.read;
    return asStored ? this.#gather(column.lane) : this.#map(this.#source.decoderOf(column));
  }

  toArrow(options?: { readonly typeColumn?: string }): RecordBatch {
    const { schema } = this.#source.changes;
    const { typeColumn } = parseOptions('toArrow()', options, { typeColumn: label });
    if (typeColumn === undefined || !schema.column(typeColumn))
      return Batch.arrowOf(this, schema.columns, typeColumn);
    throw new RingsideError(
      'INVALID_OPTION',
      `toArrow(): topic "${schema.name}" has a column "${typeColumn}".`,
    );
  }

  #valid(): readonly (Run | Signal)[] {
    if (this.#entries) return this.#entries;
    throw new RingsideError(
      'BATCH_EXPIRED',
      `A batch of "${this.#source.changes.topic}" was used after its callback returned. With unsafeZeroCopy it is ` +
        'valid only during the call, and not after an await. Copy what you need, or leave the option out.',
    );
  }

  #map<T>(read: (chunk: Run['chunk'], at: number, run: Run) => T): T[] {
    const values: T[] = [];
    for (const run of this.#valid()) {
      if (isRun(run)) for (let at = run.start; at < run.end; at++) values.push(read(run.chunk, at, run));
    }
    return values;
  }

  #gather(lane: number): Lane {
    const runs = this.#valid().filter(isRun);
    const values = (runs[0]?.chunk ?? this.#source.changes.schema.rows.allocate(0))[lane];
    const [start, end] = [runs[0]?.start, runs.at(-1)?.end];
    return Array.isArray(values) ? values.slice(start, end) : values.subarray(start, end);
  }
}
Object.freeze(Batch.prototype);
