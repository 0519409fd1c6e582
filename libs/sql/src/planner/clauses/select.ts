import type { Expression } from '../../expression.js';
import type { SelectSyntax } from '../../query-syntax.js';
import { Refusal, unsupported } from '../../refusal.js';
import type { Syntax } from '../../syntax.js';
import { columnsRead, sizeOf } from '../expressions/tree.js';
import { aggregate } from '../relations/aggregate.js';
import { isUniqueOn, type Relation } from '../relations/relation.js';
import { compute } from '../relations/select.js';
import { top } from '../relations/top.js';
import type { Context, Enclosing, Role, Table } from './context.js';
import { isDeferred } from './deferred.js';
import { FromBinder, type From } from './from.js';
import { Grouping } from './grouping.js';
import { Joins } from './joins.js';
import { applyLimit, readLimit } from './limit.js';
import { Ranking } from './ranking.js';
import { ClauseScope, correlated, type Level } from './scope.js';
import { bindTargets, findItem, type Item } from './select-list.js';
import { bindSorts, sortKeys, storable, type BoundSort } from './sorts.js';
import { restrict } from './where.js';
import { isWindow } from './windows.js';

/** One SELECT. All its clauses are bound before any is built, since the later ones decide what the earlier compute. */
export class Select {
  private readonly level: Level;
  private readonly tables: readonly Relation[];
  private readonly from: From;
  private readonly where: readonly Expression[];
  private readonly grouping: Grouping;
  private readonly having: readonly Expression[];
  private readonly ranking: Ranking;
  private readonly items: readonly Item[];
  private readonly order: readonly BoundSort[];
  private readonly distinctOn: readonly Expression[];

  constructor(
    private readonly context: Context,
    private readonly syntax: SelectSyntax,
    private readonly role: Role,
    enclosing: Enclosing | undefined,
  ) {
    const level = (this.level = { context, enclosing, outer: new Map(), places: new WeakMap() });
    const binder = new FromBinder(level);
    const { names } = (this.from = binder.bind(syntax.from, syntax.at));
    this.tables = binder.tables;
    const correlates = role === 'exists' || role === 'in';
    this.where = new ClauseScope(level, names, { name: 'WHERE', correlates }).conjuncts(syntax.where);

    this.grouping = new Grouping(level, names, syntax.groupBy);
    const grouped = { own: this.grouping.edges, aggregate: this.grouping.call.bind(this.grouping) };
    this.ranking = new Ranking(context.graph, new ClauseScope(level, names, { name: 'OVER', ...grouped }));
    const rowNumber = this.ranking.call.bind(this.ranking);
    const scope = new ClauseScope(level, names, {
      name: 'SELECT',
      ...grouped,
      rowNumber,
      correlates: role === 'exists',
    });
    this.items = bindTargets(syntax.targets, names, scope);
    this.bindGroups(scope);
    this.having = new ClauseScope(level, names, { name: 'HAVING', ...grouped }).conjuncts(syntax.having);
    this.order = bindSorts(syntax.order, (value) => this.itemOrValue(value, 'ORDER BY', scope));
    this.distinctOn = syntax.distinctOn.map((value) => this.itemOrValue(value, 'DISTINCT ON', scope));
    this.checkDistinct();
  }

  build(): Table {
    const { context, syntax, role, grouping, ranking, items, order } = this;
    const { graph, deferrals } = context;
    graph.at = syntax.at;
    const limit = readLimit(syntax, role);
    const groups = !grouping.isEmpty || syntax.having !== undefined;
    const plain = !groups && ranking.isEmpty && !limit && this.distinctOn.length === 0;
    const [local, correlation] = this.splitWhere(plain);
    let relation = new Joins(context).build(this.from.tree, local);
    if (role === 'exists' && plain) return { relation, outputs: [], order: [], correlation };

    const { operands } = ranking;
    let values = [
      ...operands,
      ...items.map(({ value }) => value),
      ...order.map(({ value }) => value),
      ...this.distinctOn,
    ];
    if (groups) {
      [relation, values] = grouping.build(relation, [...this.having, ...values], this.tables);
      relation = restrict(context, relation, values.splice(0, this.having.length));
    }
    ranking.checkDeferred(values);
    [relation, values] = deferrals.supply(relation, values);
    relation = ranking.build(relation, values.splice(0, operands.length));
    const [computed, ids] = compute(
      graph,
      relation,
      values,
      items.map(({ name }) => name),
    );
    const shown = ids.splice(0, items.length);
    const keys = sortKeys(order, ids.splice(0, order.length));
    relation = computed;
    if (ids.length > 0) {
      relation = top(graph, relation, { partition: ids, order: keys, offset: 0, limit: 1, rank: undefined });
    } else if (syntax.distinct && !(role === 'in' && plain) && !isUniqueOn(relation, shown)) {
      relation = aggregate(graph, relation, shown);
    }
    const outputs = items.map(({ name, at, untyped }, n) => ({ name, at, untyped, id: shown[n] }));
    return { relation: applyLimit(graph, relation, keys, limit), outputs, order: keys, correlation };
  }

  private itemOrValue(value: Syntax, clause: string, scope: ClauseScope): Expression {
    const { graph } = this.context;
    const item = findItem(this.items, value, clause, graph.identities);
    if (item) graph.spend(sizeOf(item.value));
    return item?.value ?? storable(scope.binder.value(value), value.at);
  }

  /** Unlike ORDER BY, it takes a name for a column of FROM first, and for an alias only after. */
  private bindGroups(later: ClauseScope): void {
    const { names } = this.from;
    const scope = new ClauseScope(this.level, names, { name: 'GROUP BY' });
    for (const item of this.syntax.groupBy) {
      const { at } = item;
      if (isWindow(item)) continue;
      const name = item.kind === 'column' ? item : undefined;
      const value =
        name && names.find(name, at)
          ? scope.binder.value(name)
          : ((name && later.find(name, at)) ?? this.itemOrValue(item, 'GROUP BY', scope));
      if (this.ranking.isReadBy(value)) throw new Refusal('GROUP BY cannot hold row_number().', at);
      this.grouping.group(value, at);
    }
  }

  private checkDistinct(): void {
    const { identities } = this.context.graph;
    const among = (values: readonly Expression[]): Set<number> =>
      new Set(values.map((value) => identities.of(value)));
    const shown = among(this.items.map(({ value }) => value));
    const hidden = this.syntax.distinct && this.order.find(({ value }) => !shown.has(identities.of(value)));
    if (hidden)
      throw new Refusal('with SELECT DISTINCT, ORDER BY can have only what is selected.', hidden.at);
    const [on, unsorted] = [among(this.distinctOn), among(this.distinctOn)];
    for (const { value, at } of this.order) {
      if (unsorted.size > 0 && !on.has(identities.of(value))) {
        throw new Refusal('ORDER BY must start with the expressions of DISTINCT ON.', at);
      }
      unsorted.delete(identities.of(value));
    }
  }

  /** The conjuncts that read the enclosing query move out to its join, which is sound only if nothing lies between. */
  private splitWhere(plain: boolean): [local: Expression[], correlation: Expression[]] {
    const { outer } = this.level;
    if (outer.size > 0 && !plain) throw correlated([...outer.values()][0]);
    const [local, correlation]: Expression[][] = [[], []];
    for (const conjunct of this.where) {
      const id = columnsRead(conjunct).find((read) => outer.has(read));
      if (id !== undefined && isDeferred(conjunct)) {
        const what = 'a condition that reads the enclosing query and also has a subquery or now()';
        throw unsupported(
          what,
          outer.get(id) ?? 0,
          'Make them two conditions, joined by AND, or move it to that query.',
        );
      }
      (id === undefined ? local : correlation).push(conjunct);
    }
    return [local, correlation];
  }
}
