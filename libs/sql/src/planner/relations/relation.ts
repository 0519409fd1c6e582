// The planner's own form of a plan. Columns have ids rather than places, and each relation keeps all that its inputs
// have: what nothing reads is pruned when the plan is lowered.
import type { Expression } from '../../expression.js';
import type { FieldType } from '../../plan/fields.js';
import type { AggregateCall, JoinNode, Progress, SortKey, Window } from '../../plan/plan.js';

/** What is known of the event time in a column. */
export interface Timing {
  readonly progress: Progress;
  /** Whether rows stop changing once time has passed them, as those of a stream or a window do. */
  readonly settles: boolean;
  /** Those of its sources that declare no watermark. */
  readonly manual: readonly string[];
}

/**
 * Retention deletes a row once any of these has reached its time in a column. It is `unknown` if that time does not tell
 * which deletes are retention's.
 */
export type Expiry = readonly Progress[] | 'unknown';

export interface Traits {
  /**
   * Columns of one origin hold one value, each plus its own `offset` in milliseconds. So any of them can stand for
   * another in a key, as `window_end` can for `window_start`.
   */
  readonly origin: number;
  readonly offset: number;
  readonly timing?: Timing;
  /** It would have a timing, but for a comparison with now(). */
  readonly afterNow?: boolean;
  /** Only a time in rows that come from a view with retention has it. */
  readonly expiry?: Expiry;
  /** Only the edge of a window has it: how many milliseconds later the window ends. */
  readonly toWindowEnd?: number;
}

export interface Column extends FieldType, Traits {
  readonly id: number;
}

export type Columns = ReadonlyMap<number, Column>;

/** In place of each column number that the node of the same kind has in a plan, a relation has an id. */
export type Relation = {
  readonly columns: Columns;
  readonly inputs: readonly Relation[];
  /** Even an append-only relation has one, which is dropped if nothing needs it. */
  readonly key: readonly number[];
  readonly appendOnly: boolean;
  /** It can gain rows without bound even if no keyed source does. */
  readonly grows: boolean;
} & (
  | { readonly kind: 'scan'; readonly topic: string; readonly rowId: number | undefined }
  | { readonly kind: 'single' | 'union' }
  | {
      readonly kind: 'select';
      readonly conjuncts: readonly Expression[];
      /** The other columns come through from the input. */
      readonly computed: ReadonlyMap<number, Expression>;
      /** Gives the same of another input that has the same columns. */
      readonly over: (input: Relation) => Relation;
    }
  | {
      readonly kind: 'deadline';
      readonly column: number;
      readonly flag: number;
      readonly inclusive: boolean;
      readonly time: 'now' | Timing;
    }
  | {
      readonly kind: 'aggregate';
      readonly groups: readonly number[];
      readonly window: Window | undefined;
      /** `window_start` and `window_end`, or nothing. */
      readonly edges: readonly number[];
      readonly calls: ReadonlyMap<number, AggregateCall>;
    }
  | ({ readonly kind: 'join'; readonly mark: number | undefined } & Pick<
      JoinNode,
      'type' | 'on' | 'condition' | 'bounds'
    >)
  | {
      readonly kind: 'top';
      readonly partition: readonly number[];
      readonly order: readonly SortKey[];
      readonly offset: number;
      readonly limit: number;
      /** The column of row_number(), and where that is written. */
      readonly rank: { readonly id: number; readonly at: number } | undefined;
    }
);

export type RelationOf<Kind extends Relation['kind']> = Relation & { readonly kind: Kind };

export function columnOf({ columns }: Pick<Relation, 'columns'>, id: number): Column {
  const column = columns.get(id);
  if (!column) throw new Error(`The relation has no column ${id}.`);
  return column;
}

export function byId(columns: Iterable<Column>): Columns {
  return new Map(Array.from(columns, (column) => [column.id, column]));
}

/** For each origin, the first of these columns that has it. */
export function byOrigin(relation: Pick<Relation, 'columns'>, ids: readonly number[]): Map<number, number> {
  const first = new Map<number, number>();
  for (const id of ids) {
    const { origin } = columnOf(relation, id);
    if (!first.has(origin)) first.set(origin, id);
  }
  return first;
}

/** The key, made of these columns as far as they can stand for its own. */
export function keyAmong(relation: Relation, ids: readonly number[]): number[] {
  const [given, standIns] = [new Set(ids), byOrigin(relation, ids)];
  const key = relation.key.map((id) =>
    given.has(id) ? id : (standIns.get(columnOf(relation, id).origin) ?? id),
  );
  return [...byOrigin(relation, key).values()];
}

export function isUniqueOn(relation: Relation, ids: readonly number[]): boolean {
  const origins = byOrigin(relation, ids);
  return relation.key.every((id) => origins.has(columnOf(relation, id).origin));
}

/** Whether there is no end to the values that these columns can have together. */
export function isOpenEnded(relation: Pick<Relation, 'columns'>, ids: readonly number[]): boolean {
  return ids.some((id) => columnOf(relation, id).type !== 'boolean');
}

/** An order with no ties: the key breaks them. */
export function totalOrder(order: readonly SortKey[], key: readonly number[]): SortKey[] {
  const keys = new Map<number, SortKey>();
  for (const each of [...order, ...key.map((column) => ({ column, descending: false, nullsFirst: false }))]) {
    if (!keys.has(each.column)) keys.set(each.column, each);
  }
  return [...keys.values()];
}
