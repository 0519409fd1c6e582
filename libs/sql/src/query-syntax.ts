// A query as it was written. Every `at` is an index into the user's text, in UTF-16 units.
import type { Name } from './statement.js';
import type { Syntax } from './syntax.js';

export interface Sort {
  readonly value: Syntax;
  readonly descending: boolean;
  readonly nullsFirst: boolean;
}

export interface Alias {
  readonly name: string;
  /** New names for the first columns. */
  readonly columns: readonly string[];
}

export type JoinType = 'inner' | 'left' | 'right' | 'full';

export type FromItem = { readonly at: number; readonly alias: Alias | undefined } & (
  | { readonly kind: 'topic'; readonly name: Name }
  | { readonly kind: 'with'; readonly definition: WithItem }
  | { readonly kind: 'subquery'; readonly query: QuerySyntax }
  | {
      readonly kind: 'join';
      readonly type: JoinType;
      readonly left: FromItem;
      readonly right: FromItem;
      readonly on: Syntax | undefined;
      readonly using: readonly Name[];
    }
);

export interface WithItem extends Alias {
  readonly at: number;
  readonly query: QuerySyntax;
}

export type Target = { readonly at: number } & (
  | { readonly kind: 'star'; readonly qualifier: string | undefined }
  | { readonly kind: 'value'; readonly value: Syntax; readonly alias: string | undefined }
);

interface Clauses {
  readonly at: number;
  readonly with: readonly WithItem[];
  readonly order: readonly Sort[];
  readonly limit: Syntax | undefined;
  readonly offset: Syntax | undefined;
}

export interface SelectSyntax extends Clauses {
  readonly kind: 'select';
  readonly distinct: boolean;
  readonly distinctOn: readonly Syntax[];
  readonly targets: readonly Target[];
  readonly from: readonly FromItem[];
  readonly where: Syntax | undefined;
  readonly groupBy: readonly Syntax[];
  readonly having: Syntax | undefined;
}

export interface UnionSyntax extends Clauses {
  readonly kind: 'union';
  readonly all: boolean;
  readonly branches: readonly QuerySyntax[];
}

export type QuerySyntax = SelectSyntax | UnionSyntax;

/** All that defines a view's rows. */
export interface ViewSyntax {
  readonly query: QuerySyntax;
  /** New names for the first columns. */
  readonly columns: readonly Name[];
  /** Where it says EMIT ON WINDOW CLOSE, if it does. */
  readonly emitOnClose: number | undefined;
}
