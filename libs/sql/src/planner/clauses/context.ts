import type { Untyped } from '../../bind/coercion.js';
import type { Expression } from '../../expression.js';
import type { SortKey } from '../../plan/plan.js';
import type { QuerySyntax, WithItem } from '../../query-syntax.js';
import type { Identifier } from '../../syntax.js';
import type { Catalog } from '../catalog.js';
import type { Graph } from '../relations/graph.js';
import type { Relation } from '../relations/relation.js';
import type { Clock } from './clock.js';
import type { Deferrals } from './deferred.js';

export interface Output {
  readonly name: string;
  readonly id: number;
  readonly at: number;
  /** A string or a NULL, which in a union takes the type that the other branches have. */
  readonly untyped?: Untyped;
}

/** A planned query. */
export interface Table {
  readonly relation: Relation;
  readonly outputs: readonly Output[];
  readonly order: readonly SortKey[];
  /** The conjuncts of its WHERE that read the enclosing query, which has yet to apply them. */
  readonly correlation: readonly Expression[];
}

/** Where a query stands: as the view's own, as a table in another, or in an expression. */
export type Role = 'view' | 'table' | 'scalar' | 'exists' | 'in';

/** A query around the one in hand, whose names it can see. */
export interface Enclosing {
  find(identifier: Identifier, at: number): Expression | undefined;
  readonly enclosing: Enclosing | undefined;
}

/** What all the queries of one view share. */
export interface Context {
  readonly graph: Graph;
  readonly catalog: Catalog;
  readonly deferrals: Deferrals;
  readonly clock: Clock;
  readonly definitions: Map<WithItem, Table>;
  readonly emit: 'update' | 'close';
  /** Queries and their clauses hold each other, and this is the way back in. */
  plan(query: QuerySyntax, role: Role, enclosing: Enclosing | undefined): Table;
}
