import {
  compileRowEncoder,
  copyBytes,
  WATERMARK_BYTES,
  type Chunk,
  type FixedLane,
  type Layout,
  type ObjectCell,
  type RowEncoder,
  type Rows,
  type Schema,
} from '../../data/src/index.js';
import {
  Notification,
  type DataRingWriter,
  type NotificationWriter,
  type Slot,
} from '../../ring/src/index.js';
import { CellWriter, encodeValue, UTF16, type LaneWriter, type RunWriter } from './cells.js';
import { ENDS_COMMIT, monotonicNow, RefType, windowOn } from './link.js';

/** A thread that reads the ring. */
export interface Receiver {
  readonly notifications: NotificationWriter;
  readonly slot: Slot;
}

/** Yields whenever a ring is full, to be resumed once the doorbell has rung. */
export type Sending = Generator<void, void, void>;

/** Reading the clock costs more than a write, so only so many refs carry the time. */
const SAMPLE_EVERY = 128;

/** Puts one topic's commits into its data ring, once, and tells each receiver. It checks room, never credit. */
export class LinkWriter {
  receivers: Receiver[] = [];
  private readonly window: Chunk;
  private readonly bytes: Buffer;
  private readonly cells: CellWriter;
  private readonly notification = new Notification();
  /** A row above this size might never fit in the heap, so its values are spilled. */
  private readonly maxRowBytes: number;
  private readonly maxValueBytes: number;
  private readonly laneWriters: (LaneWriter | undefined)[] = [];
  private readonly runWriters: (RunWriter | undefined)[] = [];
  /** The size of the rows that `writeObjects` last wrote. */
  private written = 0;
  private untilSample = 0;

  constructor(
    readonly data: DataRingWriter,
    private readonly layout: Layout,
    /** Whether one ref may stand for several one-row commits. */
    private readonly mergesCommits: boolean,
  ) {
    this.window = windowOn(data.ring, layout, 0);
    this.bytes = Buffer.from(data.ring.buffer);
    this.cells = new CellWriter(data);
    this.maxValueBytes = data.ring.heapBytes / 8;
    this.maxRowBytes = layout.rowBytes + this.maxValueBytes;
  }

  /** An encoder that writes straight into the ring, for `tryRow`. */
  compileEncoder(schema: Schema): RowEncoder {
    const lanes = this.window.map((lane, n) =>
      this.layout.lanes[n] === 'object' ? this.laneWriter(n) : (lane as FixedLane),
    );
    return compileRowEncoder(schema, schema.columns, lanes);
  }

  /** Checks a row and commits it, to the one receiver. Answers `false` if it does not fit now. */
  tryRow(row: unknown, encode: RowEncoder): boolean {
    const { data } = this;
    const { notifications, slot } = this.receivers[0];
    if (!data.hasRow() || !notifications.hasRoom()) return false;
    const { index, heapHead } = data;
    const bytes = encode(row, 0, index, this.window);
    if (bytes < 0 || bytes > this.maxRowBytes) {
      data.heapHead = heapHead;
      return false;
    }
    // A ref's rows never wrap, and the heap that its extensions use is only freed with the next ref.
    const adjacent = index !== 0 && ((data.heapHead - this.notification.heapEnd) | 0) <= this.maxValueBytes;
    if (adjacent && notifications.extend(slot, bytes)) {
      data.advance(1);
      slot.count(1, bytes);
    } else this.publish(RefType.Rows, 1, bytes, ENDS_COMMIT, 0, this.mergesCommits);
    return true;
  }

  mustSpill({ chunk, start }: Rows): boolean {
    return this.layout.sizeOf(chunk, start) > this.maxRowBytes;
  }

  /** Whether so many rows could go out now as one piece, as far as the lanes are concerned. */
  hasRoomFor(count: number): boolean {
    return this.data.claimRows(count) === count && this.canNotify();
  }

  /** Sends rows as one piece, or not at all. */
  tryRows({ chunk, start, end, bytes }: Rows, mark: number): boolean {
    const count = end - start;
    if (!this.hasRoomFor(count)) return false;
    const { heapHead } = this.data;
    if (this.writeObjects(chunk, start, count) < count) {
      this.data.heapHead = heapHead;
      return false;
    }
    this.writeFixed(chunk, start, count);
    this.publish(RefType.Rows, count, bytes, mark, 0);
    return true;
  }

  /** Sends rows in as many pieces as it takes. Only the last can end the commit. */
  *sendRows(
    { chunk, start, end }: Pick<Rows, 'chunk' | 'start' | 'end'>,
    mark: number,
    timestamp = 0,
  ): Sending {
    const { data, layout } = this;
    for (let at = start; at < end;) {
      let count = 1;
      this.written = layout.sizeOf(chunk, at);
      if (this.written > this.maxRowBytes) yield* this.spillRow(chunk, at);
      else {
        // A quarter of the ring at a time, so that the reader can work on one piece while the next is written.
        const wanted = Math.min(end - at, data.ring.rows / 4, data.ring.rows - data.index);
        while (!this.hasRoomFor(wanted) || (count = this.writeObjects(chunk, at, wanted)) === 0) yield;
      }
      this.writeFixed(chunk, at, count);
      at += count;
      this.publish(RefType.Rows, count, this.written, at === end ? mark : mark & ~ENDS_COMMIT, timestamp);
    }
  }

  *sendWatermark(time: number, mark: number): Sending {
    while (!this.canNotify()) yield;
    this.publish(RefType.Watermark, 0, WATERMARK_BYTES, mark, time);
  }

  /** Ends a commit with a text for its reader. */
  *sendPostscript(text: string, mark: number): Sending {
    const bytes = encodeValue(text, UTF16);
    yield* this.spill(bytes);
    while (!this.canNotify()) yield;
    this.publish(RefType.Postscript, 0, bytes.length, mark, 0);
  }

  private laneWriter(lane: number): LaneWriter {
    return (this.laneWriters[lane] ??= this.cells.compile(lane));
  }

  private canNotify(): boolean {
    const { receivers } = this;
    for (let n = 0; n < receivers.length; n++) if (!receivers[n].notifications.hasRoom()) return false;
    return true;
  }

  private writeCells(chunk: Chunk, at: number, row: number): boolean {
    const { objectLanes } = this.layout;
    const { heapHead } = this.data;
    for (let n = 0; n < objectLanes.length; n++) {
      const lane = objectLanes[n];
      if (!this.laneWriter(lane)(row, chunk[lane][at] as ObjectCell)) {
        this.data.heapHead = heapHead;
        return false;
      }
    }
    return true;
  }

  /** Gives how many rows it wrote before the heap filled or a row was too large for it. */
  private writeObjects(chunk: Chunk, start: number, count: number): number {
    if (this.writeLanes(chunk, start, count)) return count;
    const { index } = this.data;
    this.written = 0;
    for (let n = 0; n < count; n++) {
      const size = this.layout.sizeOf(chunk, start + n);
      if (size > this.maxRowBytes || !this.writeCells(chunk, start + n, index + n)) return n;
      this.written += size;
    }
    return count;
  }

  /** The quick way, a lane at a time. It writes all the rows or none. */
  private writeLanes(chunk: Chunk, start: number, count: number): boolean {
    const { objectLanes, rowBytes } = this.layout;
    const { index, heapHead } = this.data;
    this.written = count * rowBytes;
    for (const lane of objectLanes) {
      const write = (this.runWriters[lane] ??= this.cells.compileRun(
        lane,
        Math.floor(this.maxValueBytes / objectLanes.length),
      ));
      const length = write(chunk[lane] as ObjectCell[], start, count, index);
      if (length < 0) {
        this.data.heapHead = heapHead;
        return false;
      }
      this.written += length;
    }
    return true;
  }

  private writeFixed(chunk: Chunk, start: number, count: number): void {
    const { index, ring } = this.data;
    for (const lane of this.layout.fixedLanes) {
      const offset = ring.laneOffsets[lane] + index * ring.laneWidths[lane];
      copyBytes(chunk[lane] as Uint8Array, start, count, this.bytes, offset);
    }
  }

  /** Sends a row's values ahead of it, and returns with its cells written and room to publish it. */
  private *spillRow(chunk: Chunk, at: number): Sending {
    while (!this.data.hasRow()) yield;
    for (const lane of this.layout.objectLanes) {
      const value = chunk[lane][at] as ObjectCell;
      if (value === null) this.laneWriter(lane)(this.data.index, null);
      else {
        const bytes = encodeValue(value);
        yield* this.spill(bytes);
        this.cells.writeSpilled(lane, this.data.index, value, bytes.length);
      }
    }
    while (!this.canNotify()) yield;
  }

  private *spill(bytes: Uint8Array): Sending {
    const most = this.data.ring.heapBytes / 4;
    for (let at = 0; at < bytes.length; at += most) {
      const part = bytes.subarray(at, at + most);
      while (!this.canNotify() || this.cells.writeBytes(part) < 0) yield;
      this.publish(RefType.Spill, 0, part.length, 0, 0);
    }
  }

  private publish(
    type: RefType,
    rows: number,
    bytes: number,
    mark: number,
    timestamp: number,
    open = false,
  ): void {
    const { notification, data, receivers } = this;
    notification.type = type;
    notification.rows = rows;
    notification.offset = data.head;
    notification.heapEnd = data.heapHead;
    notification.bytes = bytes;
    notification.mark = mark;
    notification.timestamp = timestamp;
    notification.open = open;
    data.advance(rows);
    for (let n = 0; n < receivers.length; n++) {
      const { notifications, slot } = receivers[n];
      // Beside the cost of waking a reader the clock is free, so a quiet source has every commit timed.
      const sampled = --this.untilSample < 0 || notifications.readerIsParked;
      if (sampled) this.untilSample = SAMPLE_EVERY;
      notification.sentAt = sampled ? monotonicNow() : 0;
      if (type !== RefType.Spill) slot.count(rows, bytes);
      notifications.push(slot, notification);
    }
  }
}
