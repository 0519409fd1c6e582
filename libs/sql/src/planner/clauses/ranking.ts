import type { Expression } from '../../expression.js';
import { unsupported } from '../../refusal.js';
import type { SyntaxOf } from '../../syntax.js';
import { reads, reference, some } from '../expressions/tree.js';
import type { Graph } from '../relations/graph.js';
import type { Column, Relation } from '../relations/relation.js';
import { compute } from '../relations/select.js';
import { top } from '../relations/top.js';
import type { ClauseScope } from './scope.js';
import { bindSorts, sortKeys, storable, type BoundSort } from './sorts.js';

export function unboundedRank(at: number): Error {
  const hint = 'Select it in a subquery, and bound it just outside: SELECT * FROM (...) WHERE rn <= 10.';
  return unsupported('row_number() without an upper bound', at, hint);
}

interface Window {
  readonly column: Column;
  readonly at: number;
  readonly partition: readonly Expression[];
  readonly order: readonly BoundSort[];
  readonly identity: string;
}

/** The row_number() of one SELECT. It starts with no limit, and an enclosing query must give it one. */
export class Ranking {
  private window: Window | undefined;

  /** `scope` is that of the expressions after OVER. */
  constructor(
    private readonly graph: Graph,
    private readonly scope: ClauseScope,
  ) {}

  /** What it partitions by, and then what it orders by. */
  get operands(): Expression[] {
    return this.window ? [...this.window.partition, ...this.window.order.map(({ value }) => value)] : [];
  }

  get isEmpty(): boolean {
    return !this.window;
  }

  call({ operands, order: sorts, at }: SyntaxOf<'rowNumber'>): Expression {
    const { graph, scope } = this;
    const partition = operands.map((operand) => storable(scope.binder.value(operand), operand.at));
    const order = bindSorts(sorts, (value) => storable(scope.binder.value(value), value.at));
    const identity = JSON.stringify([
      partition.map((value) => graph.identities.of(value)),
      order.map(({ value, descending, nullsFirst }) => [graph.identities.of(value), descending, nullsFirst]),
    ]);
    const column = graph.column({ name: 'row_number', type: 'int53', nullable: false });
    this.window ??= { column, at, partition, order, identity };
    if (this.window.identity !== identity) {
      throw unsupported('a second row_number() in one SELECT', at, 'Give each a subquery of its own.');
    }
    return reference(this.window.column);
  }

  isReadBy(value: Expression): boolean {
    return reads(value, (id) => id === this.window?.column.id);
  }

  /** The operators of subqueries and now() go below the numbering, or they would keep its bound from it. */
  checkDeferred(values: readonly Expression[]): void {
    const needsRank = (node: Expression): boolean => node.kind === 'parameter' && this.isReadBy(node);
    if (this.window && values.some((value) => some(value, needsRank))) throw unboundedRank(this.window.at);
  }

  /** `operands` are its own, as they read `rows`. */
  build(rows: Relation, operands: readonly Expression[]): Relation {
    if (!this.window) return rows;
    const { column, at, order, partition } = this.window;
    const [input, ids] = compute(this.graph, rows, operands);
    return top(this.graph, input, {
      partition: ids.splice(0, partition.length),
      order: sortKeys(order, ids),
      offset: 0,
      limit: Infinity,
      rank: { id: column.id, at },
    });
  }
}
