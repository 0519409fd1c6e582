import type { AggregateCall, AggregateNode, Field, PlanNode } from '../../../sql/src/runtime.js';
import { scaleOf } from '../../../sql/src/values/numeric.js';
import type { Term } from '../state/key-code.js';
import { bestPart, hasSpellings, multisetPart, type Operand, type Ranking } from './extremes.js';
import { Feed, inputTerm } from './feed.js';
import { codeOf, type Part } from './part.js';
import { LEFT, RIGHT, type Side } from './store/treaps.js';
import type { Cell, SlotStore } from './store/slot-store.js';
import type { Workspace } from './store/workspace.js';
import { arithmeticCode } from './sums/arithmetic.js';

/** Declares in `groups` what a node's calls need to keep, and writes the code that keeps it. */
export class Accumulators implements Part {
  /** How many rows the group has. */
  readonly rows: Cell;
  /** Each call's result for the group in `slot`. A value may be read only if it is not NULL. */
  readonly results: readonly Term[];
  /** For a grouping column whose first spelling may leave the group, one that a row of the group still has. */
  readonly spellings: readonly (Term | undefined)[];
  readonly update: string;
  readonly merge: string;
  readonly free: string;
  private readonly feeds = new Map<string, Feed>();

  constructor(
    private readonly space: Workspace,
    private readonly groups: SlotStore,
    node: AggregateNode,
    private readonly input: PlanNode,
  ) {
    this.rows = groups.float();
    const first = node.fields.length - node.calls.length;
    this.results = node.calls.map((call, n) => this.resultOf(call, node.fields[first + n]));
    // The sessions of one key share its first spelling, which may be from a row of another.
    const keepsFirst = input.appendOnly && node.window?.kind !== 'session';
    this.spellings = node.groups.map((column) =>
      keepsFirst || !hasSpellings(input.fields[column]) ? undefined : this.extreme(column, undefined, LEFT),
    );
    const parts = Array.from(this.feeds.values(), (feed) => feed.assemble());
    const rows = this.rows.at('slot');
    this.update = `${rows} += weight; ${codeOf(parts, 'update')}`;
    this.merge = `${rows} += ${this.rows.at('from')}; ${codeOf(parts, 'merge')}`;
    this.free = codeOf(parts, 'free');
  }

  private feed(argument: number | undefined, filter: number | undefined, distinct = false): Feed {
    const key = [argument, filter, distinct].join();
    const fieldOf = (column?: number): Field | undefined =>
      column === undefined ? undefined : this.input.fields[column];
    const feed =
      this.feeds.get(key) ?? new Feed(this.space, this.groups, fieldOf(argument), fieldOf(filter), distinct);
    this.feeds.set(key, feed);
    return feed;
  }

  private count(argument: number | undefined, filter: number | undefined, distinct = false): string {
    if (argument !== undefined && (distinct || this.input.fields[argument].nullable)) {
      return this.feed(argument, filter, distinct).tally('1');
    }
    return filter === undefined ? this.rows.at('slot') : this.feed(undefined, filter).tally('1');
  }

  private resultOf(call: AggregateCall, result: Field): Term {
    const { name, argument, filter, distinct } = call;
    if (name === 'count' || argument === undefined) return { value: this.count(argument, filter, distinct) };
    if (name === 'min' || name === 'max')
      return this.extreme(argument, filter, name === 'min' ? LEFT : RIGHT);
    if (name === 'first_value' || name === 'last_value') return this.endValue(call, argument);
    const feed = this.feed(argument, filter, distinct);
    const count = this.count(argument, filter, distinct);
    const isNull = `(${count} < ${name.endsWith('_samp') ? 2 : 1})`;
    if (name === 'bool_and') return { isNull, value: `(${feed.tally('value')} === ${count} ? 1 : 0)` };
    if (name === 'bool_or') return { isNull, value: `(${feed.tally('value')} > 0 ? 1 : 0)` };
    const field = this.input.fields[argument];
    const scale = this.greatestScale(argument, filter);
    return { isNull, value: arithmeticCode({ name, feed, argument: field, result, count, scale }) };
  }

  private ranked(feed: Feed, name: string, ranking: Ranking, side: Side): Term {
    const { space, groups } = this;
    const part = this.input.appendOnly
      ? feed.part(`${name} ${side}`, () => bestPart(space, groups, ranking, side))
      : feed.part(name, () => multisetPart(space, groups, ranking));
    return part.result(side);
  }

  private extreme(argument: number, filter: number | undefined, side: Side): Term {
    const { type } = this.input.fields[argument];
    const order = [{ type, value: 'value', descending: false, nullsFirst: false }];
    const { value } = this.ranked(this.feed(argument, filter), 'values', { order }, side);
    return { value, isNull: `(${this.count(argument, filter)} === 0)` };
  }

  private endValue({ name, filter, order }: AggregateCall, argument: number): Term {
    const operand = (column: number): Operand => {
      const field = this.input.fields[column];
      return { type: field.type, ...inputTerm(field) };
    };
    const ranking = {
      order: order.map((key) => ({ ...key, ...operand(key.column) })),
      shown: operand(argument),
    };
    const side = name === 'first_value' ? LEFT : RIGHT;
    const { value, isNull } = this.ranked(
      this.feed(undefined, filter),
      JSON.stringify(ranking),
      ranking,
      side,
    );
    return { value, isNull: `(${this.count(undefined, filter)} === 0 || ${isNull ?? false})` };
  }

  /** It goes by all rows even under DISTINCT, which is as if each value had its longest spelling. */
  private greatestScale(argument: number, filter: number | undefined): string | undefined {
    const { type, scale } = this.input.fields[argument];
    if (this.input.appendOnly || type !== 'numeric' || scale !== undefined) return undefined;
    const ranking: Ranking = {
      order: [{ type: 'int', value: 'scale', descending: false, nullsFirst: false }],
    };
    const scales = this.feed(argument, filter).part('scales', () => {
      const part = multisetPart(this.space, this.groups, ranking);
      return { ...part, update: `const scale = ${this.space.bind(scaleOf)}(value); ${part.update}` };
    });
    return scales.result(RIGHT).value;
  }
}
