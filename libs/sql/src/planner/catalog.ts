import type { Schema } from '../../../data/src/index.js';
import type { TopicShape, ViewPlan } from '../plan/plan.js';
import type { Name } from '../statement.js';
import type { Timing, Traits } from './relations/relation.js';

/** What the planner needs to know of a topic. */
export interface Input {
  readonly shape: TopicShape;
  /** One for each field. Origins are indexes of fields. */
  readonly traits: readonly Traits[];
  /** It can gain rows without bound even if no keyed source does. */
  readonly grows: boolean;
}

export interface Catalog {
  find(name: Name): Input | undefined;
  names(): string[];
}

export interface PlannedView {
  readonly plan: ViewPlan;
  /** For views on this view. */
  readonly input: Input;
  /** The operators as an indented tree, for EXPLAIN. */
  readonly lines: readonly string[];
  /** In words, each state that can grow without bound. */
  readonly unbounded: readonly string[];
  readonly warnings: readonly string[];
}

export function sourceInput(schema: Schema, watermarkColumn: string | undefined): Input {
  const { name: source, columns, key, keyed } = schema;
  const timing: Timing = {
    progress: [{ source, lag: 0 }],
    settles: !keyed,
    manual: watermarkColumn === undefined ? [source] : [],
  };
  const fields = columns.map(
    ({ name, type: { name: type, precision, scale }, nullable, lane, nullLane }) => ({
      name,
      type,
      nullable,
      ...(precision !== undefined && { precision, scale }),
      lane,
      nullLane,
    }),
  );
  return {
    shape: {
      name: source,
      fields,
      visible: fields.length,
      key: keyed ? key.map((column) => columns.indexOf(column)) : undefined,
    },
    traits: fields.map(({ name, type }, origin) => {
      const timed = watermarkColumn === undefined ? type === 'timestamp' : name === watermarkColumn;
      return { origin, offset: 0, timing: timed ? timing : undefined };
    }),
    grows: !keyed,
  };
}
