import type { Expression } from '../../expression.js';
import type { AggregateCall } from '../../plan/plan.js';
import { Refusal, unsupported } from '../../refusal.js';
import type { Syntax, SyntaxOf } from '../../syntax.js';
import { mayFail } from '../expressions/fallible.js';
import { onlyIf, reads, reference, rewrite } from '../expressions/tree.js';
import { aggregate, type Windowing } from '../relations/aggregate.js';
import { columnOf, totalOrder, type Column, type Relation } from '../relations/relation.js';
import { compute } from '../relations/select.js';
import { bindAggregate, resultType, takesOrder, type BoundCall } from './aggregate-calls.js';
import type { Entry, Names } from './names.js';
import { ClauseScope, type Level } from './scope.js';
import { sortKeys } from './sorts.js';
import { checkTime, isWindow, readWindow } from './windows.js';

/** The GROUP BY and the aggregates of one SELECT. */
export class Grouping {
  /** `window_start` and `window_end`, if it has a window. */
  readonly edges: readonly Entry[] = [];
  private readonly window?: Omit<Windowing, 'column'> & { readonly time: Expression; readonly at: number };
  private readonly groups: Expression[] = [];
  private readonly calls = new Map<string, { column: Column; call: BoundCall }>();
  /** The columns that exist only once rows are grouped. */
  private readonly results = new Set<number>();

  constructor(
    private readonly level: Level,
    private readonly names: Names,
    items: readonly Syntax[],
  ) {
    const [call, second] = items.filter(isWindow);
    if (second)
      throw unsupported('a second window in one GROUP BY', second.at, 'Group again in an outer query.');
    if (!call) return;
    const { graph, emit } = level.context;
    const shape = readWindow(call);
    const { binder } = new ClauseScope(level, names, { name: 'GROUP BY' });
    const [{ at }] = call.operands;
    const time = binder.coercion.implicit(binder.bind(call.operands[0]), 'timestamp', "a window's time", at);
    const [start, end] = ['window_start', 'window_end'].map((name) =>
      graph.column({ name, type: 'timestamp', nullable: false }),
    );
    this.window = { shape, emit, start, end, time, at };
    this.edges = [start, end].map((column) => ({ name: column.name, value: reference(column) }));
    this.results.add(start.id).add(end.id);
  }

  get isEmpty(): boolean {
    return this.groups.length + this.results.size === 0;
  }

  /** To name a window's edge beside the window adds nothing. */
  group(value: Expression, at: number): void {
    const { window } = this;
    if (value.kind === 'column' && (value.lane === window?.start.id || value.lane === window?.end.id)) return;
    if (reads(value, (id) => this.results.has(id))) {
      throw new Refusal('GROUP BY cannot hold an aggregate, or a value computed from its own window.', at);
    }
    this.groups.push(value);
  }

  call(syntax: SyntaxOf<'aggregate'>): Expression {
    const { binder } = new ClauseScope(this.level, this.names, { name: 'another aggregate' });
    const { graph } = this.level.context;
    const call = bindAggregate(syntax, binder);
    const identity = (value: Expression | undefined): number => (value ? graph.identities.of(value) : -1);
    const order = call.order.map(({ value, descending, nullsFirst }) => [
      identity(value),
      descending,
      nullsFirst,
    ]);
    const text = [call.name, call.distinct, identity(call.argument), identity(call.filter), ...order].join();
    const column =
      this.calls.get(text)?.column ?? graph.column({ name: call.name, type: call.type, nullable: true });
    this.calls.set(text, { column, call });
    this.results.add(column.id);
    return reference(column);
  }

  /** Groups the rows, and gives the later clauses' values as they read the groups. `tables` are FROM's keyed scans. */
  build(
    rows: Relation,
    values: readonly Expression[],
    tables: readonly Relation[],
  ): [Relation, Expression[]] {
    const { graph, deferrals } = this.level.context;
    let input = rows;
    const columnsFor = (wanted: readonly Expression[]): number[] => {
      const [computed, ids] = compute(graph, ...deferrals.supply(input, wanted));
      input = computed;
      return ids;
    };
    const bound = [...this.calls.values()];
    const filtered = bound.flatMap(({ call }) => call.filter ?? []);
    const filters = columnsFor(filtered).values();
    const filterIds = bound.map(({ call }) => call.filter && filters.next().value);
    const operands = bound.flatMap(({ call: { argument, order } }, n) => {
      const filter = filterIds[n];
      const condition = filter === undefined ? undefined : reference(columnOf(input, filter));
      const own = [...(argument ? [argument] : []), ...order.map(({ value }) => value)];
      return own.map((value) => (mayFail(value) ? onlyIf(condition, value) : value));
    });
    const ids = columnsFor([...this.groups, ...(this.window ? [this.window.time] : []), ...operands]);
    const groups = ids.splice(0, this.groups.length);
    const windowing = this.window && { ...this.window, column: ids.splice(0, 1)[0] };
    if (windowing) checkTime(columnOf(input, windowing.column), windowing.emit, windowing.at);
    const calls = bound.map(({ column, call: { name, distinct, argument, order } }, n) => {
      const [id] = ids.splice(0, argument ? 1 : 0) as (number | undefined)[];
      const keys = takesOrder(name)
        ? totalOrder(sortKeys(order, ids.splice(0, order.length)), input.key)
        : [];
      return this.typed(input, column, { name, distinct, argument: id, filter: filterIds[n], order: keys });
    });
    const [grouped, settled] = this.regroup(input, groups, values, tables);
    return [
      aggregate(graph, input, groups, [...calls, ...settled.map((id) => anyValue(input, id))], windowing),
      grouped,
    ];
  }

  private typed(input: Relation, column: Column, call: AggregateCall): [Column, AggregateCall] {
    const argument = call.argument === undefined ? undefined : columnOf(input, call.argument);
    if (!argument || call.name === 'count') return [{ ...column, nullable: false }, call];
    const mayBeEmpty = call.filter !== undefined || (this.groups.length === 0 && !this.window);
    const nullable = argument.nullable || mayBeEmpty || call.name.endsWith('_samp');
    const { precision, scale } = /^(min|max|first|last)/.test(call.name) ? argument : column;
    return [{ ...column, nullable, precision, scale }, call];
  }

  /** Gives the values with each group's column in place of its expression, and the columns that a grouped key settles. */
  private regroup(
    input: Relation,
    groups: readonly number[],
    values: readonly Expression[],
    tables: readonly Relation[],
  ): [Expression[], number[]] {
    const { identities } = this.level.context.graph;
    const known = new Map(this.groups.map((value, n) => [identities.of(value), groups[n]]));
    const grouped = new Set(groups);
    const whole = tables.filter(({ key }) => key.length > 0 && key.every((id) => grouped.has(id)));
    const settled = new Set<number>();
    const replace = (node: Expression): Expression | undefined => {
      const group = node.kind === 'constant' ? undefined : known.get(identities.of(node));
      if (group !== undefined) return reference(columnOf(input, group));
      if (node.kind !== 'column' || !input.columns.has(node.lane)) return undefined;
      if (!whole.some(({ columns }) => columns.has(node.lane))) {
        const reason = `the column "${node.name}" must be in GROUP BY, or inside an aggregate.`;
        throw new Refusal(reason, this.level.places.get(node));
      }
      settled.add(node.lane);
      return node;
    };
    return [values.map((value) => rewrite(value, replace)), [...settled]];
  }
}

/** A column that all the rows of a group share. As one more group it would join the key, and turn updates into deletes. */
function anyValue(input: Relation, id: number): [Column, AggregateCall] {
  const column = columnOf(input, id);
  const name = resultType('min', column.type) ? 'min' : 'first_value';
  const order = name === 'min' ? [] : totalOrder([], input.key);
  const result = {
    ...column,
    timing: undefined,
    expiry: column.expiry && ('unknown' as const),
    toWindowEnd: undefined,
  };
  return [result, { name, argument: id, distinct: false, filter: undefined, order }];
}
