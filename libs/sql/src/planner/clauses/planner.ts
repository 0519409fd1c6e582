import type { QuerySyntax, WithItem } from '../../query-syntax.js';
import type { Catalog } from '../catalog.js';
import { Graph } from '../relations/graph.js';
import { Clock } from './clock.js';
import type { Context, Enclosing, Role, Table } from './context.js';
import { Deferrals } from './deferred.js';
import { renamed } from './from.js';
import { Select } from './select.js';
import { planUnion } from './union.js';

/** Turns the queries of one view into relations. */
export class Planner implements Context {
  readonly graph = new Graph();
  readonly deferrals = new Deferrals();
  readonly clock = new Clock(this.graph, this.deferrals);
  readonly definitions = new Map<WithItem, Table>();

  constructor(
    readonly catalog: Catalog,
    readonly emit: 'update' | 'close',
  ) {}

  plan(query: QuerySyntax, role: Role, enclosing: Enclosing | undefined): Table {
    // Even one that nothing reads is planned, so that its mistakes are found.
    for (const item of query.with) {
      const table = this.plan(item.query, 'table', enclosing);
      this.definitions.set(item, { ...table, outputs: renamed(table.outputs, item, item.at) });
    }
    return query.kind === 'union'
      ? planUnion(this, query, role, enclosing)
      : new Select(this, query, role, enclosing).build();
  }
}
