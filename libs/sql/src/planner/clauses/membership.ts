import { constant, form, type Expression } from '../../expression.js';
import { unsupported } from '../../refusal.js';
import { mayFail } from '../expressions/fallible.js';
import { conjunction, equals, FALSE, isNull, onlyIf, reference, sizeOf, TRUE } from '../expressions/tree.js';
import { aggregate } from '../relations/aggregate.js';
import type { Graph } from '../relations/graph.js';
import { findBounds } from '../relations/join-bounds.js';
import { equalityOf, join, readsOnly } from '../relations/join.js';
import { columnOf, type Column, type Relation } from '../relations/relation.js';
import { compute, filter } from '../relations/select.js';
import type { Use } from './deferred.js';

/** Builds the mark joins of one EXISTS or IN. */
export class Membership {
  constructor(
    private readonly graph: Graph,
    private left: Relation,
    private readonly right: Relation,
    private readonly at: number,
  ) {}

  /** `values` pairs what IN looks for with what the subquery offers. EXISTS has none. */
  test(
    values: readonly (readonly [Expression, Expression])[],
    correlation: readonly Expression[],
    { guard, truthOnly }: Use,
  ): [Relation, Expression] {
    const { graph, right } = this;
    // What reads only the outer row decides whether the subquery has any rows for it, and needs no join.
    const outer = new Set(correlation.filter((conjunct) => readsOnly(conjunct, this.left)));
    const admits = conjunction([...outer]);
    const guarded = (value: Expression): Expression => {
      const safe = guard(mayFail(value) ? onlyIf(admits, value) : value);
      graph.spend(sizeOf(safe));
      return safe;
    };
    const links = correlation.flatMap((conjunct) => {
      const pair = equalityOf(conjunct, [this.left, right]);
      return outer.has(conjunct) ? [] : pair ? equals(guarded(pair[0]), pair[1]) : guarded(conjunct);
    });
    const linked =
      values.length > 0 || links.length === 0 || links.some((link) => equalityOf(link, [this.left, right]));
    if (!linked && right.key.length > 0 && this.left.key.length > 0) {
      const hint = 'Add an equality between its columns and those of the query around it.';
      throw unsupported('a correlated EXISTS without an equality', this.at, hint);
    }
    const [left, sought] = compute(
      graph,
      this.left,
      values.map(([value]) => value),
    );
    const [offering, offered] = compute(
      graph,
      right,
      values.map(([, value]) => value),
    );
    this.left = left;
    const columns = sought.map((id, n) => [columnOf(left, id), columnOf(offering, offered[n])]);
    const found = this.mark(offering, [
      ...links,
      ...columns.map(([a, b]) => equals(reference(a), reference(b))),
    ]);
    const unknowns = truthOnly ? [] : this.unknowns(offering, links, columns);
    const result =
      unknowns.length === 0
        ? found
        : form('case', 'boolean', [
            found,
            TRUE,
            form('or', 'boolean', unknowns),
            constant('boolean', null),
            FALSE,
          ]);
    return [this.left, admits ? form('case', 'boolean', [admits, result, FALSE]) : result];
  }

  /** Without a match, IN is NULL if the subquery has a NULL, or has any row while the value is NULL. */
  private unknowns(
    right: Relation,
    links: readonly Expression[],
    columns: readonly Column[][],
  ): Expression[] {
    if (!columns.flat().some(({ nullable }) => nullable)) return [];
    if (columns.length > 1) {
      const hint = 'Use NOT EXISTS, or keep the NULLs out with IS NOT NULL.';
      throw unsupported(
        'IN of several columns that may be NULL, except as a plain condition,',
        this.at,
        hint,
      );
    }
    const [[sought, offered]] = columns;
    const tests = offered.nullable
      ? [this.mark(filter(this.graph, right, [isNull(reference(offered))]), links)]
      : [];
    if (!sought.nullable) return tests;
    // As an equality, so that a change on the right meets only the left rows that are NULL.
    const [flagged, [flag]] = compute(this.graph, right, [TRUE], ['#any']);
    const absent = equals(isNull(reference(sought)), reference(columnOf(flagged, flag)));
    return [...tests, this.mark(flagged, [...links, absent], links.length === 0)];
  }

  /** `wholesale` says that one right row can decide for all the left ones. */
  private mark(right: Relation, links: readonly Expression[], wholesale = links.length === 0): Expression {
    const mark = this.graph.column({ name: '#found', type: 'boolean', nullable: false });
    const [side, conjuncts] = wholesale || right.appendOnly ? this.distinct(right, links) : [right, links];
    this.left = join(this.graph, 'mark', [this.left, side], conjuncts, mark);
    return reference(mark);
  }

  /**
   * Where only equalities link the sides, the right one's distinct values will do. They take less room than a stream's
   * rows, and do not go and come again within a commit, as its only row may.
   */
  private distinct(right: Relation, links: readonly Expression[]): [Relation, readonly Expression[]] {
    const pairs = links
      .map((link) => equalityOf(link, [this.left, right]))
      .filter((pair) => pair !== undefined);
    if (pairs.length < links.length || findBounds([this.left, right], links)) return [right, links];
    const [input, ids] = compute(
      this.graph,
      right,
      pairs.length > 0 ? pairs.map(([, value]) => value) : [TRUE],
    );
    const conjuncts = pairs.map(([value], n) => equals(value, reference(columnOf(input, ids[n]))));
    return [aggregate(this.graph, input, ids), conjuncts];
  }
}
