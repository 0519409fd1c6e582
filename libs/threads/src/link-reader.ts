import {
  ownRows,
  ShortStrings,
  type Chunk,
  type Commit,
  type Layout,
  type ObjectCell,
  type Part,
} from '../../data/src/index.js';
import { DataRingReader, Doorbell, NotificationReader, Slot, type DataRing } from '../../ring/src/index.js';
import { CellReader, UTF16 } from './cells.js';
import type { NotificationDataSource, Span } from './drain.js';
import { ENDS_COMMIT, RefType, SILENT, windowOn, type Link } from './link.js';

/** One topic's end of the link. */
class TopicReader<Topic> {
  readonly data: DataRingReader;
  readonly cells: CellReader;
  /** What has come of the open commit. It counts against the writer's credit once the commit ends. */
  rows = 0;
  bytes = 0;
  private view?: Chunk;

  constructor(
    readonly topic: Topic,
    readonly layout: Layout,
    readonly slot: Slot,
    readonly ring: DataRing,
    reader: number,
    strings: () => ShortStrings,
  ) {
    this.data = new DataRingReader(ring, reader);
    this.cells = new CellReader(ring, strings);
  }

  get window(): Chunk {
    return (this.view ??= windowOn(this.ring, this.layout, this.ring.rows));
  }
}

/**
 * Turns a link's refs back into commits. A commit that came as one piece is handed on where it lies in the ring.
 * The pieces of any other are copied out as they come, which frees the ring, and are handed on at its end mark.
 */
export class LinkReader<Topic> implements NotificationDataSource {
  readonly notifications: NotificationReader;
  readonly doorbell: Doorbell;
  readonly slots: readonly Slot[];
  readonly ringRows: readonly number[];
  private readonly readers: readonly TopicReader<Topic>[];
  private staged: Part<Topic>[] = [];
  private readonly inCommit = new Set<TopicReader<Topic>>();
  private strings?: ShortStrings;
  /** The share of a ring freed since the doorbell last rang. */
  private freed = 0;

  constructor(
    link: Link,
    topics: readonly { readonly topic: Topic; readonly layout: Layout }[],
    private readonly onCommit: (commit: Commit<Topic>) => void,
  ) {
    this.notifications = new NotificationReader(link.notifications);
    this.doorbell = new Doorbell(link.doorbell);
    this.slots = topics.map((_, id) => new Slot(link.slots, id));
    this.ringRows = link.topics.map(({ ring }) => ring.rows);
    const strings = (): ShortStrings => (this.strings ??= new ShortStrings(15));
    this.readers = link.topics.map(
      ({ ring, reader }, id) =>
        new TopicReader(topics[id].topic, topics[id].layout, this.slots[id], ring, reader, strings),
    );
  }

  resolve(span: Span): number {
    const reader = this.readers[span.source];
    const { topic, layout, ring } = reader;
    const ends = (span.mark & ENDS_COMMIT) !== 0;
    const start = span.offset & (ring.rows - 1);
    const end = start + span.rows;
    let postscript: string | undefined;
    if (span.type === RefType.Rows) {
      const chunk = reader.window;
      for (const lane of layout.objectLanes) reader.cells.read(lane, start, end, chunk[lane] as ObjectCell[]);
      const rows = { chunk, start, end, bytes: span.bytes, borrowed: true };
      this.staged.push({ topic, rows: ends ? rows : ownRows(layout, rows), timestamp: span.timestamp });
    } else if (span.type === RefType.Watermark) this.staged.push({ topic, watermark: span.timestamp });
    else if (span.type === RefType.Spill) reader.cells.keepSpill(span.heapEnd, span.bytes);
    else postscript = reader.cells.takeSpilled(UTF16, span.bytes) as string;

    if (span.type !== RefType.Spill) {
      reader.rows += span.rows;
      reader.bytes += span.bytes;
      if (!ends) this.inCommit.add(reader);
    }
    const dispatched = ends ? this.commit(reader, (span.mark & SILENT) !== 0, postscript) : 0;
    // Short strings may stay: only long values are worth the time it takes to let them go.
    if (span.bytes > span.rows * (layout.rowBytes + 64) && span.rows > 0)
      layout.clear(reader.window, start, end);
    reader.data.release((span.offset + span.rows) | 0, span.heapEnd);
    this.freed += Math.max(
      span.rows / ring.rows,
      (span.bytes - span.rows * layout.rowBytes) / ring.heapBytes,
    );
    return dispatched;
  }

  /** Waking the writer costs a system call, so it waits until there is room worth having. */
  popped(refs: number, empty: boolean): void {
    this.freed += refs / this.notifications.capacity / 2;
    if (!empty && this.freed < 0.25) return;
    this.freed = 0;
    this.doorbell.ring();
  }

  discard(): number {
    const rows = [...this.inCommit].reduce((sum, reader) => sum + reader.rows, 0);
    this.staged = [];
    this.inCommit.clear();
    return rows;
  }

  private commit(last: TopicReader<Topic>, silent: boolean, postscript: string | undefined): number {
    let rows = this.count(last);
    if (this.inCommit.size > 0) {
      for (const reader of this.inCommit) rows += this.count(reader);
      this.inCommit.clear();
    }
    const parts = this.staged;
    this.staged = [];
    this.onCommit({ parts, silent, postscript });
    return rows;
  }

  private count(reader: TopicReader<Topic>): number {
    const { rows } = reader;
    reader.slot.count(rows, reader.bytes);
    reader.rows = reader.bytes = 0;
    return rows;
  }
}
