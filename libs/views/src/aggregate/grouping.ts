import { DELETE, type Chunk } from '../../../data/src/index.js';
import type { AggregateNode, FieldType } from '../../../sql/src/runtime.js';
import type { Emitter } from '../emitter.js';
import type { Context, Operator } from '../operator.js';
import { termOf } from '../state/key-code.js';
import { Accumulators } from './accumulators.js';
import { laneCode } from './feed.js';
import { Output, type Column } from './output.js';
import { placingCode } from './placing.js';
import { SlotList } from './store/slot-list.js';
import { Workspace } from './store/workspace.js';
import { hopEndCode, type Hop } from './windows/hop-code.js';
import { WindowClock } from './windows/window-clock.js';

const WINDOW_START: FieldType = { name: 'window_start', type: 'timestamp', nullable: false };

interface Loops {
  /** Gives the number of placements, for `update`. */
  readonly place: (chunk: Chunk, start: number, end: number) => number;
  readonly update: (chunk: Chunk, start: number, count: number) => void;
  /** Emits what has changed in the groups that the step touched, and drops the empty ones. */
  readonly publish: () => void;
  readonly close: (slot: number) => void;
}

/** Aggregates where a row alone decides its groups: by columns, by TUMBLE or HOP, or all in one. */
export class Grouping implements Operator {
  private readonly space: Workspace;
  private readonly clock: WindowClock | undefined;
  private readonly emitter: Emitter;
  private readonly loops: Loops;
  private readonly blockRows: number;

  constructor(node: AggregateNode, hop: Hop | undefined, context: Context, saved?: unknown) {
    const [input] = context.inputs;
    const space = (this.space = new Workspace(saved as unknown[] | undefined));
    const keys = node.groups.map((column) => input.fields[column]);
    const table = space.table(hop ? [...keys, WINDOW_START] : keys);
    const tableName = space.bind(table);
    const groups = space.store();
    const touched = new SlotList();
    const list = space.bind(touched);
    const isTouched = groups.int();
    const state = new Accumulators(space, groups, node, input);
    const clock = (this.clock = hop && new WindowClock(space, hop, context));
    const queue = clock && hop.progress && space.bind(clock.queue);

    const stored = table.fields.map((field) => termOf(field, (lane) => `${tableName}.keys[${lane}]`, 'slot'));
    const columns: Column[] = stored.map((term, n) => state.spellings[n] ?? { ...term, fixed: true });
    if (hop) columns.push({ value: hopEndCode(space, hop, stored[keys.length].value), fixed: true });
    const output = new Output(space, groups, node, context, [...columns, ...state.results]);
    this.emitter = output.emitter;

    const isGlobal = table.fields.length === 0;
    const isFinal = hop?.emit === 'close';
    const end = queue ? `${queue}.set(slot, ${columns[keys.length + 1].value});` : '';
    const placing = placingCode(
      space,
      table,
      input,
      keys,
      `${groups.name}.open(slot); ${end}`,
      clock && { hop, clock },
    );
    const flag = isTouched.at('slot');
    // Whether a row is its group's first of the step is a coin toss, so a branch here would cost more than the sums.
    const touch = `touched[length] = slot; length += 1 - ${flag}; ${flag} = 1;`;
    const update = `
      ${list}.reserve(count);
      const touched = ${list}.slots;
      let length = ${list}.length;
      for (let n = 0; n < count; n++) {
        ${placing.read}
        const weight = ${input.appendOnly ? 1 : `1 - (lane0[at] & ${DELETE})`};
        ${isFinal && input.appendOnly ? '' : touch}
        ${state.update}
      }
      ${list}.length = length;`;
    const hasRows = isGlobal ? 'true' : `${state.rows.at('slot')} > 0`;
    const drop = `${state.free} ${queue ? `${queue}.remove(slot);` : ''} ${tableName}.remove(slot); ${groups.name}.close(slot);`;
    const publish = `
      for (; n < length && row <= lastRow; n++) {
        const slot = slots[n];
        ${flag} = 0;
        ${isFinal ? '' : output.updateCode(hasRows)}
        if (!(${hasRows})) { ${drop} }
      }`;

    this.blockRows = placing.blockRows;
    this.loops = space.compile(`{
      place(chunk, start, end) { ${placing.place} },
      update(chunk, start, count) { ${laneCode(update)} ${groups.pin(update)} },
      publish() {
        const { slots, length } = ${list};
        ${list}.length = 0;
        ${groups.pin(`for (let n = 0; n < length; ) { ${output.emitCode(publish)} }`)}
      },
      close(slot) { ${groups.pin(`${isFinal ? output.emitCode(output.finalCode()) : ''} ${drop}`)} },
    }`);

    // The one row of a global aggregate is emitted in the first step, with or without input.
    if (isGlobal && groups.size === 0) {
      groups.open(0);
      groups.setInt(isTouched, 0, 1);
    }
    if (isGlobal && groups.getInt(isTouched, 0) === 1) touched.push(0);
  }

  get bytes(): number {
    return this.space.bytes;
  }

  get due(): number {
    return this.clock ? this.clock.due : Infinity;
  }

  push(_input: number, chunk: Chunk, start: number, end: number): void {
    const { loops, blockRows } = this;
    for (let at = start; at < end; at += blockRows) {
      loops.update(chunk, at, loops.place(chunk, at, Math.min(end, at + blockRows)));
    }
  }

  finish(): void {
    this.loops.publish();
    this.clock?.advance(this.loops.close);
    this.emitter.flush();
  }

  save(): unknown {
    return this.space.save();
  }
}
