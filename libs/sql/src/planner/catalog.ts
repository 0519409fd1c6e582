import type { Schema } from '../../../data/src/index.js';
import type { Progress, TopicShape, ViewPlan } from '../plan/plan.js';
import type { Name } from '../statement.js';

/** What is known of the event time in a column. */
export interface Timing {
  readonly progress: Progress;
  /** Whether rows stop changing once time has passed them, as those of a stream or a window do. */
  readonly settles: boolean;
  /** Those of the sources that declare no watermark. */
  readonly manual: readonly string[];
}

/** What the planner knows of a column beside its type. */
export interface Traits {
  readonly timing?: Timing;
  /** It is an edge of a window. The window ends at most `toEnd` milliseconds later, if that is known. */
  readonly window?: { readonly toEnd: number | undefined };
}

/** What the planner needs to know of a topic. */
export interface Input {
  readonly shape: TopicShape;
  /** One for each field. */
  readonly traits: readonly Traits[];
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
  const fields = columns.map(({ name, type: { name: type, precision, scale }, nullable, lane, nullLane }) => ({
    name,
    type,
    nullable,
    ...(precision !== undefined && { precision, scale }),
    lane,
    nullLane,
  }));
  return {
    shape: {
      name: source,
      fields,
      visible: fields.length,
      key: keyed ? key.map((column) => columns.indexOf(column)) : undefined,
    },
    traits: fields.map(({ name, type }) =>
      (watermarkColumn === undefined ? type === 'timestamp' : name === watermarkColumn) ? { timing } : {},
    ),
  };
}
