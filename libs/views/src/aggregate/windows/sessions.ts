import { DELETE, MAX_TIME, type Chunk } from '../../../../data/src/index.js';
import type { AggregateNode, Field, Window } from '../../../../sql/src/runtime.js';
import type { Context, Operator } from '../../operator.js';
import type { KeyTable, Probe } from '../../state/key-table.js';
import { LEFT } from '../store/treaps.js';
import type { SlotStore } from '../store/slot-store.js';
import { Workspace } from '../store/workspace.js';
import { compileSessions, type SessionCode } from './session-code.js';
import { SessionIndex } from './session-index.js';
import { SessionRows } from './session-rows.js';
import { WindowClock } from './window-clock.js';

/**
 * Aggregates by SESSION. A partition is the rows with equal grouping columns. Sessions merge as rows come, but shrink and
 * split only in `finish`, so that an update of a row that holds a long session together does not take it apart.
 */
export class Sessions implements Operator {
  private readonly space: Workspace;
  private readonly keys: KeyTable;
  private readonly probe: Probe;
  private readonly partitions: SlotStore;
  private readonly sessions: SlotStore;
  private readonly index: SessionIndex;
  private readonly rows: SessionRows | undefined;
  private readonly clock: WindowClock;
  private readonly code: SessionCode;
  private readonly time: Field;
  /** The partition and the time of each retraction of this step. */
  private readonly holes: number[] = [];

  constructor(
    node: AggregateNode,
    private readonly window: Window & { kind: 'session' },
    context: Context,
    saved?: unknown,
  ) {
    const [{ fields, appendOnly }] = context.inputs;
    const space = (this.space = new Workspace(saved as unknown[] | undefined));
    const columns = node.groups.map((column) => fields[column]);
    this.time = fields[window.column];
    this.keys = space.table(columns);
    this.probe = this.keys.probe(columns);
    this.partitions = space.store();
    this.sessions = space.store();
    this.index = new SessionIndex(this.sessions, this.partitions, window.gap);
    this.rows = appendOnly ? undefined : new SessionRows(space, fields, this.partitions);
    this.clock = new WindowClock(space, window, context);
    this.code = compileSessions(space, node, context, {
      keys: this.keys,
      sessions: this.sessions,
      index: this.index,
    });
  }

  get bytes(): number {
    return this.space.bytes;
  }

  get due(): number {
    return this.clock.due;
  }

  push(_input: number, chunk: Chunk, start: number, end: number): void {
    const { clock, rows } = this;
    const times = chunk[this.time.lane] as Float64Array;
    const nulls = this.time.nullLane > 0 ? (chunk[this.time.nullLane] as Uint8Array) : undefined;
    for (let at = start; at < end; at++) {
      const isNull = nulls !== undefined && nulls[at] !== 0;
      if (isNull || times[at] + this.window.gap > MAX_TIME) clock.refuse(chunk, at, isNull);
      else if (this.window.expiry && clock.hasExpired(times[at])) continue;
      else if (times[at] < clock.closed.time) clock.late.note(chunk, at);
      else if (rows && chunk[0][at] & DELETE) this.retract(rows, chunk, at, times[at]);
      else this.add(chunk, at, times);
    }
  }

  finish(): void {
    const { index, code, holes, rows } = this;
    if (rows && holes.length > 0) {
      for (let n = 0; n < holes.length; n += 2) this.mend(rows, holes[n], holes[n + 1]);
      holes.length = 0;
    }
    const { slots, length } = index.touched;
    index.touched.length = 0;
    for (let n = 0; n < length; n++) this.handOver(slots[n]);
    for (let n = 0; n < length; n++) {
      const slot = slots[n];
      index.untouch(slot);
      if (this.sizeOf(slot) === 0) this.release(slot);
      else {
        code.publish(slot, true);
        if (this.window.progress) this.clock.queue.set(slot, index.endOf(slot));
      }
    }
    this.clock.advance(this.close);
    code.emitter.flush();
  }

  save(): unknown {
    return this.space.save();
  }

  private sizeOf(slot: number): number {
    return this.sessions.getFloat(this.code.rows, slot);
  }

  private add(chunk: Chunk, at: number, times: Float64Array): void {
    const { index } = this;
    const time = times[at];
    const partition = this.probe.add(chunk, at);
    if (this.keys.size > this.partitions.size) this.partitions.open(partition);
    const before = index.floor(partition, time);
    const after = index.after(partition, before);
    let slot = before !== 0 && time < index.endOf(before) ? before : 0;
    if (after !== 0 && index.startOf(after) < index.endAfter(time))
      slot = slot ? this.merge(before, after) : after;
    if (slot === 0) slot = index.open(partition, time, time);
    else index.resize(slot, Math.min(time, index.startOf(slot)), Math.max(time, index.lastOf(slot)));
    this.code.update(slot, chunk, at, 1);
    this.rows?.add(partition, chunk, at, time);
  }

  private retract(rows: SessionRows, chunk: Chunk, at: number, time: number): void {
    const partition = this.probe.find(chunk, at);
    const slot = this.index.floor(partition, time);
    this.code.update(slot, chunk, at, -1);
    this.index.touch(slot);
    rows.remove(partition, rows.find(chunk, at));
    this.holes.push(partition, time);
  }

  /** The larger takes in the smaller. */
  private merge(before: number, after: number): number {
    const { index, code, rows } = this;
    const [slot, from] = this.sizeOf(before) < this.sizeOf(after) ? [after, before] : [before, after];
    if (!rows) code.merge(slot, from);
    else this.eachRow(rows, from, (row) => code.update(slot, rows.table.keys, row - 1, 1));
    this.sessions.setFloat(code.rows, from, 0);
    index.remove(from);
    index.touch(from);
    index.resize(slot, index.startOf(before), index.lastOf(after));
    return slot;
  }

  /** Fits the session around a retracted row to the rows on either side of it. */
  private mend(rows: SessionRows, partition: number, time: number): void {
    const { index } = this;
    const slot = index.floor(partition, time);
    if (slot === 0 || index.lastOf(slot) < time) return;
    if (this.sizeOf(slot) === 0) return index.remove(slot);
    const start = index.startOf(slot);
    const last = index.lastOf(slot);
    const before = rows.floor(partition, time);
    const after = rows.after(partition, before);
    const earlier = rows.timeOf(before);
    const later = rows.timeOf(after);
    if (!(earlier >= start)) index.resize(slot, later, last);
    else if (!(later <= last)) index.resize(slot, start, earlier);
    else if (later >= index.endAfter(earlier)) {
      const isLeft = rows.smallerSide(start, before, after, last) === LEFT;
      index.resize(slot, isLeft ? later : start, isLeft ? last : earlier);
      this.split(rows, slot, index.open(partition, isLeft ? start : later, isLeft ? earlier : last));
    }
  }

  private split(rows: SessionRows, from: number, slot: number): void {
    this.eachRow(rows, slot, (row) => {
      this.code.update(from, rows.table.keys, row - 1, -1);
      this.code.update(slot, rows.table.keys, row - 1, 1);
    });
  }

  /**
   * A row of the result is known by its start. If the session that emitted it starts elsewhere now, the row passes to
   * the one that does start there, or is retracted before anything is added. So keys never collide.
   */
  private handOver(slot: number): void {
    const { index, code } = this;
    for (let start = code.shownStart(slot); !Number.isNaN(start); start = code.shownStart(slot)) {
      const heir = index.floor(index.partitionOf(slot), start);
      if (heir === 0 || index.startOf(heir) !== start) return code.publish(slot, false);
      if (heir === slot) return;
      code.swapShown(slot, heir);
    }
  }

  private readonly close = (slot: number): void => {
    const { index, rows } = this;
    this.code.close(slot);
    if (rows) this.eachRow(rows, slot, (row) => rows.remove(index.partitionOf(slot), row));
    index.remove(slot);
    this.release(slot);
  };

  private release(slot: number): void {
    const partition = this.index.partitionOf(slot);
    this.code.free(slot);
    if (this.clock.queue.has(slot)) this.clock.queue.remove(slot);
    this.sessions.release(slot);
    if (!this.keys.has(partition) || !this.index.isEmpty(partition)) return;
    this.keys.remove(partition);
    this.partitions.close(partition);
  }

  private eachRow(rows: SessionRows, slot: number, visit: (row: number) => void): void {
    const { index } = this;
    rows.each(index.partitionOf(slot), index.startOf(slot), index.lastOf(slot), visit);
  }
}
