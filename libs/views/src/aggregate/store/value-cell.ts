import { laneTypeOf, type Scalar } from '../../../../sql/src/runtime.js';
import { contentBytes, type Term } from '../../state/key-code.js';
import type { SlotStore } from './slot-store.js';

/** A place for a SQL value, in the form that a lane holds it. */
export interface ValueCell {
  read(slot: string): Term;
  write(slot: string, term: Term): string;
}

/** Code for what lies under a NULL. */
export function blankOf(type: Scalar): string {
  const lane = laneTypeOf(type);
  return lane === 'object' ? 'null' : lane === 'int64' ? '0n' : '0';
}

export function valueCell(store: SlotStore, type: Scalar, nullable: boolean): ValueCell {
  const lane = laneTypeOf(type);
  if (lane === 'object') {
    const cell = store.object((value: { length: number }) => contentBytes(type, value));
    return {
      read: (slot) => ({
        value: cell.at(slot),
        isNull: nullable ? `(${cell.at(slot)} === null)` : undefined,
      }),
      write: (slot, { value }) => `${store.name}.put(${cell.offset}, ${slot}, ${value});`,
    };
  }
  const cell = lane === 'int64' ? store.bigint() : lane.startsWith('float') ? store.float() : store.int();
  const flag = nullable ? store.int() : undefined;
  return {
    read: (slot) => ({ value: cell.at(slot), isNull: flag && `(${flag.at(slot)} !== 0)` }),
    write: (slot, { value, isNull = 'false' }) =>
      `${cell.at(slot)} = ${value}; ${flag ? `${flag.at(slot)} = ${isNull} ? 1 : 0;` : ''}`,
  };
}
