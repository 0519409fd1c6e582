import type { ColumnSpec, Default } from '../../data/src/index.js';
import type { Catalog, PlannedView } from './planner/catalog.js';

/** Every `at` is an index into the script's text, in UTF-16 units. */
export interface Name {
  readonly name: string;
  /** If not, the name has been folded to lower case. */
  readonly quoted: boolean;
  readonly at: number;
}

/** An item of `WITH (...)`, unchecked. One that is given no value is `true`. */
export interface Option {
  readonly name: string;
  readonly value: string | number | boolean;
  readonly at: number;
}

/** A SELECT that has been parsed, but whose names are not yet resolved. */
export interface Query {
  /** The SELECT alone, with its EMIT clause. */
  readonly text: string;
  /** The topics that it names, so that views can be declared in any order. */
  readonly topics: readonly Name[];
  /** `retention` is in milliseconds. It throws RingsideErrors that show their place in the script. */
  plan(name: string, catalog: Catalog, options: { readonly retention?: number }): PlannedView;
}

interface Creation {
  readonly name: Name;
  readonly ifNotExists: boolean;
  readonly options: Option[];
}

export interface CreateSource extends Creation {
  readonly kind: 'createSource';
  readonly columns: Record<string, ColumnSpec>;
  readonly key: string[];
  /** `delay` is in milliseconds. */
  readonly watermark?: { readonly column: string; readonly delay: number };
  /** A `value` is in a form that `push` accepts. */
  readonly defaults: Map<string, Default>;
}

export type Statement = { readonly at: number } & (
  | CreateSource
  | (Creation & { readonly kind: 'createView'; readonly query: Query })
  | (Creation & { readonly kind: 'createSink'; readonly from: Name })
  | {
      readonly kind: 'drop';
      readonly what: 'source' | 'view' | 'sink';
      readonly names: Name[];
      readonly ifExists: boolean;
      readonly cascade: boolean;
    }
  | { readonly kind: 'show'; readonly what: 'sources' | 'views' | 'sinks' }
  | { readonly kind: 'show'; readonly what: 'columns'; readonly from: Name }
  | { readonly kind: 'explain'; readonly target: Name }
  // Only EXPLAIN CREATE MATERIALIZED VIEW has options.
  | { readonly kind: 'explain'; readonly query: Query; readonly options?: Option[] }
);
