// What the planner makes of a view's SQL, and the operators run. All of it is plain data that can cross threads.
import type { Expression } from '../expression.js';
import type { Field } from './fields.js';

/**
 * How far event time has come in a column: the least, over these sources, of the source's watermark less `lag`
 * milliseconds. They are always sources, however many views lie between.
 */
export type Progress = readonly { readonly source: string; readonly lag: number }[];

export interface SortKey {
  readonly column: number;
  readonly descending: boolean;
  readonly nullsFirst: boolean;
}

/** Every column number is an index into `fields`: of the node's own where it says so, else of its input. */
interface Relation {
  readonly fields: readonly Field[];
  /** Earlier nodes of the plan. Several nodes may read one. */
  readonly inputs: readonly number[];
  /**
   * Its own columns that no two rows share, with NULL equal to NULL. Empty if it has one row at most. `undefined`
   * only if it is append-only and nothing needs to tell its rows apart.
   */
  readonly key: readonly number[] | undefined;
  /** It never retracts a row. */
  readonly appendOnly: boolean;
}

/** A topic's stored columns, hidden ones too. With `rowId` a last `double` column numbers the rows as they arrive. */
export interface ScanNode extends Relation {
  readonly kind: 'scan';
  readonly topic: string;
  readonly rowId: boolean;
}

/** One row of no columns: a SELECT without FROM reads it. */
export interface SingleNode extends Relation {
  readonly kind: 'single';
}

/** The rows for which `condition` is true, as `expressions`, one for each field. It tests before it computes. */
export interface SelectNode extends Relation {
  readonly kind: 'select';
  readonly condition: Expression | undefined;
  readonly expressions: readonly Expression[];
}

/** Its inputs all have its own fields, nullability included. */
export interface UnionNode extends Relation {
  readonly kind: 'union';
}

/**
 * The input's columns, and a last boolean: whether time has passed the timestamp in `column`, or is NULL if that is.
 * Time is `now()` or a watermark. As it moves on, a row is retracted and added again with `true`.
 */
export interface DeadlineNode extends Relation {
  readonly kind: 'deadline';
  readonly column: number;
  /** Whether reaching the timestamp counts as passing it. */
  readonly inclusive: boolean;
  readonly time: 'now' | Progress;
}

export type AggregateName =
  | 'count'
  | 'sum'
  | 'avg'
  | 'min'
  | 'max'
  | 'first_value'
  | 'last_value'
  | 'stddev_samp'
  | 'stddev_pop'
  | 'var_samp'
  | 'var_pop'
  | 'bool_and'
  | 'bool_or';

/**
 * The result has the type of its field, which is Postgres's, except that `count`, and `sum` of `smallint` or `int`,
 * are `int53`. `sum` of `int53` or `bigint` is `numeric`.
 */
export interface AggregateCall {
  readonly name: AggregateName;
  /** `undefined` for `count(*)`. Only `first_value` and `last_value` take notice of a NULL. */
  readonly argument: number | undefined;
  /** Only with `count`, `sum`, `avg` and the deviations: it changes nothing for the others. */
  readonly distinct: boolean;
  /** A boolean column. The call sees only the rows where it is true. */
  readonly filter: number | undefined;
  /** Of `first_value` and `last_value`. It ends in the input's key, so there are no ties. */
  readonly order: readonly SortKey[];
}

/**
 * Windows are half open, and those of a `hop` start at multiples of `slide` from 1970. TUMBLE is a hop whose slide is
 * its size, which is never less. A session ends `gap` after its last row. All are milliseconds.
 *
 * A window closes when the watermark reaches its end. A change is late, and dropped whole, if as of the commit before
 * the first of its windows had closed or, for a session, the watermark had passed its time. A row whose time is NULL
 * has no window, and counts as failed.
 */
export type Window = {
  readonly column: number;
  /** Without it no window ever closes. */
  readonly progress: Progress | undefined;
  /**
   * Retention has deleted the input's rows whose time any of these has reached, as of this commit. Changes at such a time
   * are ignored, and are not late.
   */
  readonly expiry?: readonly Progress[];
  readonly emit: 'update' | 'close';
} & (
  | { readonly kind: 'hop'; readonly size: number; readonly slide: number }
  | { readonly kind: 'session'; readonly gap: number }
);

/**
 * Its fields are the `groups`, then `window_start` and `window_end` if it has a window, then the `calls`. With neither
 * groups nor a window it always has one row. With no calls it is DISTINCT.
 */
export interface AggregateNode extends Relation {
  readonly kind: 'aggregate';
  readonly groups: readonly number[];
  readonly window: Window | undefined;
  readonly calls: readonly AggregateCall[];
}

/**
 * One side of a time-bounded join. A change whose time lies before this side's watermark, as of the commit before, is
 * late. A row can match no more, and is forgotten without being retracted, once the other side's watermark has passed
 * its time plus `reach`.
 */
export interface JoinBound {
  readonly column: number;
  readonly progress: Progress;
  readonly reach: number;
}

/** As a step ends, an input's rows whose time lies before `progress` are forgotten, and nothing is retracted for them. */
export interface Horizon {
  readonly input: number;
  readonly column: number;
  readonly progress: Progress;
}

/**
 * Its fields are the left input's, then the right's, made nullable where the join pads them. A `mark` join gives each
 * left row once instead, with a last boolean that says whether any right row matches it.
 */
export interface JoinNode extends Relation {
  readonly kind: 'join';
  readonly type: 'inner' | 'left' | 'right' | 'full' | 'mark';
  /** Pairs of a left and a right column, of one type, that must be equal. NULL matches nothing. There may be none. */
  readonly on: readonly (readonly [left: number, right: number])[];
  /** What else must be true of a pair, bounds on time included. It reads the lanes of `pair`. */
  readonly condition: Expression | undefined;
  /** The left fields, then the right. They are `fields`, unless it is a mark join. */
  readonly pair: readonly Field[];
  readonly bounds: readonly [left: JoinBound, right: JoinBound] | undefined;
  /** Only without `bounds`. The window that reads the join has no more use for those rows, or for one with a NULL time. */
  readonly horizon?: Horizon;
}

/** Of each partition, the `limit` rows after the first `offset`. With `ranked`, a last `int53` column counts from 1. */
export interface TopNode extends Relation {
  readonly kind: 'top';
  readonly partition: readonly number[];
  /** It ends in the input's key, so there are no ties. */
  readonly order: readonly SortKey[];
  readonly offset: number;
  readonly limit: number;
  readonly ranked: boolean;
  /** Its column is in `partition`, and the input changes no row that lies before it. */
  readonly horizon?: Horizon;
}

export type PlanNode =
  ScanNode | SingleNode | SelectNode | UnionNode | DeadlineNode | AggregateNode | JoinNode | TopNode;

/** A topic as a query sees it. */
export interface TopicShape {
  readonly name: string;
  /** As they are stored. None is an `interval`. */
  readonly fields: readonly Field[];
  /** How many of the fields users see. The rest follow them, and serve only the key and the order. */
  readonly visible: number;
  /** `undefined` for an append-only topic, which has no hidden fields. */
  readonly key: readonly number[] | undefined;
}

export interface ViewPlan {
  /** Each comes after its inputs. The last is the result, and has the fields of `shape`. */
  readonly nodes: readonly PlanNode[];
  readonly shape: TopicShape;
  /** The topics that it scans, each once. */
  readonly inputs: readonly string[];
  /** The view's ORDER BY, ending in its key. Empty if it has none. One that has is keyed. */
  readonly order: readonly SortKey[];
  /** How many of those the query wrote. The rest only break ties. */
  readonly writtenOrder: number;
}
