import { parseColumnType } from '../../../data/src/column-types.js';
import { Layout, type LaneType } from '../../../data/src/index.js';
import type { Scalar } from '../types.js';

export interface FieldType {
  readonly name: string;
  readonly type: Scalar;
  readonly nullable: boolean;
  /** Of a `numeric(p,s)` that has come through unchanged. */
  readonly precision?: number;
  readonly scale?: number;
}

/**
 * A column of a relation, and where it lies in a chunk. Its cells are what a topic stores: 0 or 1 for a boolean, text
 * for JSON, and 0 under a NULL flag. An interval, which no topic stores, lies in an object lane as it is.
 */
export interface Field extends FieldType {
  readonly lane: number;
  /** The lane of NULL flags, or 0 if the column needs none. */
  readonly nullLane: number;
}

export function laneTypeOf(type: Scalar): LaneType {
  return parseColumnType(type)?.lane ?? 'object';
}

/** Gives columns their lanes, just as a topic's schema does. */
export function placeFields<T extends FieldType>(columns: readonly T[]): (T & Field)[] {
  let next = 1;
  return columns.map((column) => {
    const lane = next++;
    return {
      ...column,
      lane,
      nullLane: column.nullable && laneTypeOf(column.type) !== 'object' ? next++ : 0,
    };
  });
}

export function layoutOf(fields: readonly Field[]): Layout {
  const lanes = fields.flatMap(({ type, nullLane }): LaneType[] =>
    nullLane > 0 ? [laneTypeOf(type), 'uint8'] : [laneTypeOf(type)],
  );
  return new Layout(['uint8', ...lanes]);
}
