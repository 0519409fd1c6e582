import {
  WATERMARK_BYTES,
  type Chunk,
  type Commit,
  type Part,
  type Rows,
  type Tag,
} from '../../../data/src/index.js';
import { CLOCK, TAGGED } from './protocol.js';

/** What crosses to a circuit's views in one go: a commit, or several that one source made in a row. */
export interface Parcel extends Commit<string> {
  readonly parts: Part<string>[];
  /** A commit that has one is a parcel of its own. */
  readonly tag?: Tag;
}

/** What its views have yet to finish of one source. */
export interface Backlog {
  rows: number;
  bytes: number;
}

/** The rows of the last parcel, while later commits can still be added to them. */
interface Open {
  readonly topic: string;
  readonly timestamp: number;
  readonly rows: {
    readonly chunk: Chunk;
    readonly start: number;
    end: number;
    bytes: number;
    borrowed: false;
  };
}

const MAX_PARCEL_ROWS = 4096;

/**
 * The commits of a circuit's sources, in the one order in which they were made, until its views have finished them.
 * It points at the rows in the sources' logs, and copies none.
 */
export class Journal {
  /** Counts of parcels. The first is the seed. */
  added = 1;
  taken = 0;
  done = 0;
  /** It is filled in before anything is taken. */
  readonly seed: Parcel;
  private parcels: (Parcel | undefined)[];
  /** The number of the parcel at index 0. */
  private first = 0;
  private open: Open | undefined;
  /** That of the last parcel, or 0. */
  private transaction = 0;
  private readonly backlogs = new Map<string, Backlog>();

  constructor(
    private readonly clock: { now(): number },
    private readonly onAdded: () => void,
  ) {
    this.seed = { parts: [this.time()], silent: true };
    this.parcels = [this.seed];
  }

  backlogOf(topic: string): Backlog {
    const backlog = this.backlogs.get(topic) ?? { rows: 0, bytes: 0 };
    this.backlogs.set(topic, backlog);
    return backlog;
  }

  /** Parts with the same `transaction`, unless it is 0, are one commit. */
  addChanges(
    topic: string,
    changes: readonly Rows[],
    timestamp: number,
    silent: boolean,
    transaction: number,
    tag?: Tag,
  ): void {
    const backlog = this.backlogOf(topic);
    for (const { start, end, bytes } of changes) {
      backlog.rows += end - start;
      backlog.bytes += bytes;
    }
    if (silent || transaction !== 0 || changes.length > 1 || tag)
      return this.add(
        changes.map((rows) => ({ topic, rows, timestamp })),
        silent,
        transaction,
        tag,
      );
    const { chunk, start, end, bytes } = changes[0];
    const { open } = this;
    if (
      open?.rows.chunk === chunk &&
      open.rows.end === start &&
      open.timestamp === timestamp &&
      end - open.rows.start <= MAX_PARCEL_ROWS
    ) {
      open.rows.end = end;
      open.rows.bytes += bytes;
      return;
    }
    const part: Open = { topic, timestamp, rows: { chunk, start, end, bytes, borrowed: false } };
    this.add([part], false, 0);
    this.open = part;
  }

  /** The windows that it closes may meet a comparison with `now()`, so it brings the time as rows do. */
  addWatermark(topic: string, watermark: number, transaction: number, tag?: Tag): void {
    this.backlogOf(topic).bytes += WATERMARK_BYTES + (tag?.bytes ?? 0);
    this.add([this.time(), { topic, watermark }], false, transaction, tag);
  }

  addTick(): void {
    this.add([this.time()], false, 0);
  }

  /** The next parcel to be sent. Call it outside of writes, when every commit is whole. */
  take(): Parcel | undefined {
    if (this.taken === this.added) return undefined;
    if (this.taken === this.added - 1) this.open = undefined;
    return this.parcels[this.taken++ - this.first];
  }

  /** That of a parcel that is not finished. */
  tagOf(parcel: number): Tag | undefined {
    return this.parcels[parcel - this.first]?.tag;
  }

  /** Lets go of the parcels that every view has finished. */
  finish(done: number): void {
    for (; this.done < done; this.done++) {
      const at = this.done - this.first;
      const parcel = this.parcels[at] as Parcel;
      this.parcels[at] = undefined;
      if (parcel === this.seed) parcel.parts.length = 0;
      for (const { topic, rows } of parcel.parts) {
        if (topic === CLOCK) continue;
        const backlog = this.backlogOf(topic);
        backlog.rows -= rows ? rows.end - rows.start : 0;
        backlog.bytes -= rows?.bytes ?? WATERMARK_BYTES + (parcel.tag?.bytes ?? 0);
      }
    }
    if (this.done - this.first < 1024) return;
    this.parcels = this.parcels.slice(this.done - this.first);
    this.first = this.done;
  }

  private time(): Part<string> {
    return { topic: CLOCK, watermark: this.clock.now() };
  }

  private add(parts: Part<string>[], silent: boolean, transaction: number, tag?: Tag): void {
    this.open = undefined;
    if (transaction !== 0 && transaction === this.transaction) {
      for (const part of parts) this.parcels.at(-1)?.parts.push(part);
      return;
    }
    this.transaction = transaction;
    this.parcels.push(tag ? { parts, silent, tag, postscript: TAGGED } : { parts, silent });
    this.added++;
    this.onAdded();
  }
}
