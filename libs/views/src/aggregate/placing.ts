import type { Field, PlanNode } from '../../../sql/src/runtime.js';
import { keyCode } from '../state/key-code.js';
import type { KeyTable } from '../state/key-table.js';
import { inputTerm, laneCode } from './feed.js';
import type { Workspace } from './store/workspace.js';
import { hopCode, type Hop } from './windows/hop-code.js';
import type { WindowClock } from './windows/window-clock.js';

const BLOCK_PLACEMENTS = 512;

/**
 * A placement is a row and a group that it belongs to. Those of a block of rows are all found before any group is
 * updated. Nothing grows in that second loop, and the cache misses of its rows overlap.
 */
export interface Placing {
  /** The most rows that `place` may be given. */
  readonly blockRows: number;
  /** The body of a function of `chunk`, `start` and `end` that returns how many placements it made. */
  readonly place: string;
  /** Declares `at` and `slot` for placement `n` of the block that began at `start`. */
  readonly read: string;
}

/** `open` runs for each new group, with its slot in `slot`. */
export function placingCode(
  space: Workspace,
  table: KeyTable,
  input: PlanNode,
  keys: readonly Field[],
  open: string,
  window: { hop: Hop; clock: WindowClock } | undefined,
): Placing {
  if (table.fields.length === 0) {
    return {
      blockRows: BLOCK_PLACEMENTS,
      place: 'return end - start;',
      read: 'const at = start + n, slot = 0;',
    };
  }
  const perRow = window ? Math.ceil(window.hop.size / window.hop.slide) + 1 : 1;
  const blockRows = Math.ceil(BLOCK_PLACEMENTS / perRow);
  const slots = space.bind(new Int32Array(blockRows * perRow));
  const rows = window && space.bind(new Int32Array(blockRows * perRow));
  const key = [...keys.map(inputTerm), ...(window ? [{ value: 'windowStart' }] : [])];
  const { setup, find, insert } = keyCode(space.bind(table), table.fields, key, 'slot');
  const one = `
    let slot; ${find}
    if (slot < 0) { ${insert} ${open} }
    ${rows ? `${rows}[count] = at;` : ''}
    ${slots}[count++] = slot;`;
  const row = window
    ? hopCode(space, window.hop, window.clock, inputTerm(input.fields[window.hop.column]), one)
    : one;
  return {
    blockRows,
    place: `${laneCode(row)} ${setup} let count = 0; for (let at = start; at < end; at++) { ${row} } return count;`,
    read: `const at = ${rows ? `${rows}[n]` : 'start + n'}, slot = ${slots}[n];`,
  };
}
