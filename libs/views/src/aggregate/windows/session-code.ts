import type { Chunk } from '../../../../data/src/index.js';
import type { AggregateNode } from '../../../../sql/src/runtime.js';
import type { Emitter } from '../../emitter.js';
import type { Context } from '../../operator.js';
import { termOf } from '../../state/key-code.js';
import type { KeyTable } from '../../state/key-table.js';
import { Accumulators } from '../accumulators.js';
import { laneCode } from '../feed.js';
import { Output } from '../output.js';
import type { Cell, SlotStore } from '../store/slot-store.js';
import type { Workspace } from '../store/workspace.js';
import type { SessionIndex } from './session-index.js';

/** What sessions do that depends on their columns. */
export interface SessionCode {
  readonly rows: Cell;
  readonly emitter: Emitter;
  update(slot: number, chunk: Chunk, at: number, weight: number): void;
  merge(slot: number, from: number): void;
  free(slot: number): void;
  /** Brings the result up to date with the session, or takes the session's row out of it. */
  publish(slot: number, present: boolean): void;
  /** The `window_start` of the row that the session has in the result, or NaN. */
  shownStart(slot: number): number;
  swapShown(slot: number, other: number): void;
  close(slot: number): void;
}

/** Call it when all other cells of the workspace are declared. */
export function compileSessions(
  space: Workspace,
  node: AggregateNode,
  context: Context,
  { keys, sessions, index }: { keys: KeyTable; sessions: SlotStore; index: SessionIndex },
): SessionCode {
  const state = new Accumulators(space, sessions, node, context.inputs[0]);
  const lanes = (lane: number): string => `${space.bind(keys)}.keys[${lane}]`;
  const output = new Output(space, sessions, node, context, [
    ...keys.fields.map(
      (field, n) =>
        state.spellings[n] ?? { ...termOf(field, lanes, index.partition.at('slot')), fixed: true },
    ),
    { value: index.start.at('slot') },
    { value: index.end.at('slot') },
    ...state.results,
  ]);
  const isFinal = node.window?.emit === 'close';
  const shownStart = isFinal ? 'NaN' : output.shownCode(node.groups.length);
  return space.compile(`{
    rows: ${space.bind(state.rows)},
    emitter: ${space.bind(output.emitter)},
    update(slot, chunk, at, weight) { ${laneCode(state.update)} ${sessions.pin(state.update)} },
    merge(slot, from) { ${state.merge} },
    free(slot) { ${state.free} },
    publish(slot, hasRow) { ${isFinal ? '' : sessions.pin(output.emitCode(output.updateCode('hasRow')))} },
    shownStart: (slot) => ${output.isShown.at('slot')} === 0 ? NaN : ${shownStart},
    swapShown(slot, other) { ${output.swapCode()} },
    close(slot) { ${isFinal ? sessions.pin(output.emitCode(output.finalCode())) : ''} },
  }`);
}
