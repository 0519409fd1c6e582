import { DELETE, type Chunk, type Lane, type Layout } from '../../data/src/index.js';
import { layoutOf, type ScanNode } from '../../sql/src/runtime.js';
import type { Context, Emit, Operator } from './operator.js';
import { withRoom } from './state/growth.js';
import { KeyTable, type Probe } from './state/key-table.js';

/** Row numbers need a lane as long as the chunk. Rows further in than this are copied instead. */
const MAX_NUMBERED_ROWS = 65_536;

/** Hands on a topic's changes as they are, with a lane of row numbers if the plan needs one. */
export class Scan implements Operator {
  readonly bytes = 0;
  readonly due = Infinity;
  private readonly emit: Emit;
  private readonly stored: Layout;
  private readonly numbered: Lane[] = [];
  private ids = new Float64Array(16);
  private nextId: number;

  constructor(
    private readonly node: ScanNode,
    context: Context,
    saved?: unknown,
  ) {
    this.emit = context.emit;
    this.stored = layoutOf(node.rowId ? node.fields.slice(0, -1) : node.fields);
    this.nextId = (saved as number | undefined) ?? 0;
  }

  push(input: number, chunk: Chunk, start: number, end: number): void {
    if (!this.node.rowId) return this.emit(chunk, start, end);
    if (start > MAX_NUMBERED_ROWS)
      return this.push(input, this.stored.slice(chunk, start, end), 0, end - start);
    const { numbered, nextId } = this;
    const ids = (this.ids = withRoom(this.ids, end - 1));
    for (let at = start; at < end; at++) ids[at] = nextId + at - start;
    this.nextId += end - start;
    const width = this.stored.lanes.length;
    for (let lane = 0; lane < width; lane++) numbered[lane] = chunk[lane];
    numbered[width] = ids;
    this.emit(numbered as unknown as Chunk, start, end);
    // The lanes were only lent.
    for (let lane = 0; lane < width; lane++) numbered[lane] = ids;
  }

  finish(): void {}

  save(): number {
    return this.nextId;
  }
}

/**
 * Scans a keyed topic for a view that began without its rows. It drops the retractions of rows that it never saw,
 * which leaves an insert of their updates.
 */
export class PartialScan implements Operator {
  readonly due = Infinity;
  private readonly emit: Emit;
  private readonly seen: KeyTable;
  private readonly probe: Probe;

  constructor({ fields, key = [] }: ScanNode, context: Context, saved?: unknown) {
    const columns = key.map((column) => fields[column]);
    this.emit = context.emit;
    this.seen = new KeyTable(columns, saved);
    this.probe = this.seen.probe(columns);
  }

  get bytes(): number {
    return this.seen.bytes;
  }

  push(_input: number, chunk: Chunk, start: number, end: number): void {
    let run = start;
    for (let at = start; at < end; at++) {
      if ((chunk[0][at] & DELETE) === 0) {
        this.probe.add(chunk, at);
        continue;
      }
      const slot = this.probe.find(chunk, at);
      if (slot >= 0) {
        this.seen.remove(slot);
        continue;
      }
      if (run < at) this.emit(chunk, run, at);
      run = at + 1;
    }
    if (run < end) this.emit(chunk, run, end);
  }

  finish(): void {}

  save(): unknown {
    return this.seen.save();
  }
}
