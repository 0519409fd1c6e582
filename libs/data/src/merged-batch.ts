import type { RecordBatch } from 'apache-arrow';
import { Batch, isRun, ownEntries, type BatchSource } from './batch.js';
import type { Run } from './change.js';
import { RingsideError } from './errors.js';
import type { Change, AnyBatch, ChangeEvent, ColumnValues, Signal } from './events.js';
import type { Point } from './position.js';
import type { Row } from './row-decoder.js';
import type { TagSource } from './tag.js';

/** Rows for a subscription to several topics. */
export interface MergedRun extends Run {
  readonly source: BatchSource;
  /** The subscription's position with this topic at that point. */
  readonly positionAfter: (point: Point) => string;
}

export function mergedChange(run: MergedRun, at: number, tags?: TagSource): Change {
  return run.source.changes.at(run, at, run.positionAfter, tags);
}

/** A batch of several topics. It reads the rows where they lie, and so gives out only copies. */
export class MergedBatch implements AnyBatch {
  readonly #sources: readonly BatchSource[];
  readonly #entries: readonly (MergedRun | Signal)[];
  /** For each entry, if any of the topics has tags. */
  readonly #tags: readonly (TagSource | undefined)[] | undefined;

  constructor(
    sources: readonly BatchSource[],
    entries: readonly (MergedRun | Signal)[],
    readonly length: number,
    readonly position: string,
  ) {
    this.#sources = sources;
    this.#entries = entries;
    if (sources.some(({ changes }) => changes.tags))
      this.#tags = entries.map((entry) =>
        isRun(entry) ? entry.source.changes.tags?.capture([entry]) : undefined,
      );
  }

  *[Symbol.iterator](): Iterator<ChangeEvent> {
    let n = 0;
    for (const entry of this.#entries) {
      const tags = this.#tags?.[n++];
      if (!isRun(entry)) yield entry;
      else for (let at = entry.start; at < entry.end; at++) yield mergedChange(entry, at, tags);
    }
  }

  rows(): Row[] {
    return this.#map((source) => source.changes.decodeRow);
  }

  column(name: string): ColumnValues<unknown> {
    const columns = this.#sources.map((source) => source.column(name));
    const values = this.#map((source) => source.decoderOf(source.column(name)));
    if (columns.some(({ nullable, type }) => nullable || type.read || type.lane === 'object')) return values;
    const bigints = columns.filter(({ type }) => type.lane === 'int64').length;
    if (bigints === 0) return Float64Array.from(values as number[]);
    return bigints === columns.length ? BigInt64Array.from(values as bigint[]) : values;
  }

  toArrow(options?: { readonly typeColumn?: string }): RecordBatch {
    const [first] = this.#sources;
    const { schema } = first.changes;
    const other = this.#sources.find(({ changes }) => changes.schema.signature !== schema.signature);
    if (other) {
      const message = `toArrow(): topics "${schema.name}" and "${other.changes.topic}" have different columns. Subscribe to each alone.`;
      throw new RingsideError('INVALID_OPTION', message);
    }
    return new Batch(first, ownEntries(schema.visibleRows, this.#entries), this.length, 0).toArrow(options);
  }

  #map<T>(readerOf: (source: BatchSource) => (chunk: Run['chunk'], at: number) => T): T[] {
    const values: T[] = [];
    for (const run of this.#entries) {
      if (!isRun(run)) continue;
      const read = readerOf(run.source);
      for (let at = run.start; at < run.end; at++) values.push(read(run.chunk, at));
    }
    return values;
  }
}
Object.freeze(MergedBatch.prototype);
