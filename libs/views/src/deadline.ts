import { compileRowCopier, DELETE, INSERT, type Chunk, type RowCopier } from '../../data/src/index.js';
import type { DeadlineNode, Field } from '../../sql/src/runtime.js';
import { Emitter } from './emitter.js';
import type { Context, Operator } from './operator.js';
import { RowStore } from './state/row-store.js';
import { SlotHeap } from './state/slot-heap.js';

/** Tells each row whether its time has passed. It holds just the rows whose time has not, earliest first. */
export class Deadline implements Operator {
  private readonly waiting: RowStore;
  private readonly times = new SlotHeap();
  private readonly out: Emitter;
  private readonly copyRow: RowCopier;
  private readonly column: Field;
  private readonly flag: Field;
  private readonly readTime: () => number;

  constructor(
    private readonly node: DeadlineNode,
    { inputs: [input], time, emit }: Context,
    saved?: unknown,
  ) {
    this.waiting = new RowStore(input.fields, input.appendOnly ? undefined : input.key, SlotHeap.BYTES);
    this.out = new Emitter(node.fields, emit);
    this.column = input.fields[node.column];
    this.flag = node.fields[input.fields.length];
    this.copyRow = compileRowCopier(1, this.flag.lane - 1);
    this.readTime = node.time === 'now' ? () => time.now : time.watermark(node.time);
    const rows = saved as Chunk | undefined;
    for (let at = 0; rows && at < rows[0].length; at++) this.hold(rows, at);
  }

  get bytes(): number {
    return this.waiting.bytes;
  }

  get due(): number {
    const { time, inclusive } = this.node;
    if (time !== 'now') return Infinity;
    return inclusive ? Math.ceil(this.times.firstTime) : Math.floor(this.times.firstTime) + 1;
  }

  push(_input: number, chunk: Chunk, start: number, end: number): void {
    const { lane, nullLane } = this.column;
    const times = chunk[lane] as Float64Array;
    const now = this.readTime();
    for (let at = start; at < end; at++) {
      const weight = chunk[0][at] & DELETE;
      let passed: boolean | null;
      if (nullLane > 0 && chunk[nullLane][at] !== 0) passed = null;
      else if (weight === DELETE) {
        // A row whose time passed with this very step is still held, and has not been told.
        const slot = this.waiting.find(chunk, at);
        passed = slot < 0;
        if (!passed) this.release(slot);
      } else {
        passed = this.hasPassed(times[at], now);
        if (!passed) this.hold(chunk, at);
      }
      this.write(weight, chunk, at, passed);
    }
  }

  finish(): void {
    const { times, waiting } = this;
    const now = this.readTime();
    while (waiting.size > 0 && this.hasPassed(times.firstTime, now)) {
      const slot = times.firstSlot;
      this.write(DELETE, waiting.chunk, slot, false);
      this.write(INSERT, waiting.chunk, slot, true);
      this.release(slot);
    }
    this.out.flush();
  }

  save(): Chunk {
    return this.waiting.save();
  }

  private hasPassed(time: number, now: number): boolean {
    return this.node.inclusive ? now >= time : now > time;
  }

  private hold(chunk: Chunk, at: number): void {
    this.times.set(this.waiting.add(chunk, at), chunk[this.column.lane][at] as number);
  }

  private release(slot: number): void {
    this.times.remove(slot);
    this.waiting.remove(slot);
  }

  private write(weight: number, from: Chunk, at: number, passed: boolean | null): void {
    const { out, flag } = this;
    const to = out.claim(weight === DELETE ? 2 : 1);
    const { chunk } = out;
    this.copyRow(from, at, chunk, to);
    chunk[0][to] = weight;
    (chunk[flag.lane] as Uint8Array)[to] = passed ? 1 : 0;
    if (flag.nullLane > 0) (chunk[flag.nullLane] as Uint8Array)[to] = passed === null ? 1 : 0;
    out.used++;
  }
}
