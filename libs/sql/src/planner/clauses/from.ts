import { preview, suggest } from '../../../../data/src/index.js';
import { Coercion } from '../../bind/coercion.js';
import { compare } from '../../bind/comparisons.js';
import { form, type Expression } from '../../expression.js';
import type { Alias, FromItem, JoinType } from '../../query-syntax.js';
import { Refusal } from '../../refusal.js';
import type { Name } from '../../statement.js';
import { reference } from '../expressions/tree.js';
import { columnOf, type Relation } from '../relations/relation.js';
import { scan, single } from '../relations/scan.js';
import { rename } from '../relations/select.js';
import type { Table } from './context.js';
import { Names, type Entry } from './names.js';
import { ClauseScope, type Level } from './scope.js';

/** A FROM whose names are resolved, and whose joins are not yet built: WHERE has a say in them. */
export type Tree = { readonly at: number; readonly ids: ReadonlySet<number> } & (
  | { readonly kind: 'leaf'; readonly relation: Relation }
  | {
      readonly kind: 'join';
      readonly type: JoinType;
      readonly parts: readonly Tree[];
      readonly on: readonly Expression[];
    }
);

export interface From {
  readonly tree: Tree;
  readonly names: Names;
}

export function renamed<T extends { readonly name: string }>(
  columns: readonly T[],
  alias: Alias,
  at: number,
): T[] {
  if (alias.columns.length > columns.length) {
    throw new Refusal(
      `${preview(alias.name)} is given ${alias.columns.length} names for ${columns.length} columns.`,
      at,
    );
  }
  return columns.map((column, n) => ({ ...column, name: alias.columns[n] ?? column.name }));
}

function namesOf(entries: readonly Entry[], alias: Alias | undefined, at: number): Names {
  const own = new Names([], alias ? renamed(entries, alias, at) : entries);
  return alias ? new Names([{ name: alias.name, at, entries: own.entries }], own.entries.all) : own;
}

/** Resolves the names in a FROM. */
export class FromBinder {
  /** The scans of keyed topics: grouping by such a key settles the topic's other columns. */
  readonly tables: Relation[] = [];

  constructor(private readonly level: Level) {}

  bind(items: readonly FromItem[], at: number): From {
    if (items.length === 0) return this.leaf(single(this.level.context.graph), [], undefined, at);
    const parts = items.map((item) => this.item(item));
    return parts.length === 1 ? parts[0] : this.combine('inner', parts, at, []);
  }

  private combine(type: JoinType, parts: readonly From[], at: number, on: readonly Expression[]): From {
    const ids = new Set(parts.flatMap(({ tree }) => [...tree.ids]));
    this.level.context.graph.spend(ids.size);
    const ranges = parts.flatMap(({ names }) => names.ranges);
    const names = new Names(
      ranges,
      parts.flatMap((part) => part.names.entries.all),
    );
    return { tree: { kind: 'join', at, ids, type, parts: parts.map(({ tree }) => tree), on }, names };
  }

  private leaf(
    relation: Relation,
    shown: readonly { name: string; id: number }[],
    alias: Alias | undefined,
    at: number,
  ): From {
    const entries = shown.map(({ name, id }) => ({ name, value: reference(columnOf(relation, id)) }));
    const ids = new Set(shown.map(({ id }) => id));
    return { tree: { kind: 'leaf', at, ids, relation }, names: namesOf(entries, alias, at) };
  }

  private item(item: FromItem): From {
    const { context, enclosing } = this.level;
    const { at, alias } = item;
    context.graph.at = at;
    switch (item.kind) {
      case 'topic':
        return this.topic(item.name, alias);
      case 'subquery': {
        const { relation, outputs } = context.plan(item.query, 'table', enclosing);
        return this.leaf(relation, outputs, alias, at);
      }
      case 'with': {
        const { relation, outputs } = context.definitions.get(item.definition) as Table;
        const ids = new Map(outputs.map(({ id }) => [id, context.graph.id()]));
        const shown = outputs.map(({ name, id }) => ({ name, id: ids.get(id) ?? id }));
        const name = alias ?? { name: item.definition.name, columns: [] };
        return this.leaf(rename(context.graph, relation, ids), shown, name, at);
      }
      case 'join':
        return this.join(item);
    }
  }

  private topic(name: Name, alias: Alias | undefined): From {
    const { graph, catalog } = this.level.context;
    const input = catalog.find(name);
    if (!input) {
      const reason = `there is no source or view ${preview(name.name)}. ${suggest(name.name, catalog.names())}`;
      throw new Refusal(reason, name.at, 'UNKNOWN_TOPIC', { topic: name.name });
    }
    const relation = scan(graph, input);
    if (!relation.appendOnly) this.tables.push(relation);
    const shown = [...relation.columns.values()].slice(0, input.shape.visible);
    return this.leaf(relation, shown, alias ?? { name: input.shape.name, columns: [] }, name.at);
  }

  private join({ type, left, right, on, using, alias, at }: FromItem & { kind: 'join' }): From {
    const parts = [this.item(left), this.item(right)];
    const conjuncts: Expression[] = [];
    const { tree, names } = this.combine(type, parts, at, conjuncts);
    for (const each of new ClauseScope(this.level, names, { name: 'ON' }).conjuncts(on)) conjuncts.push(each);
    const used = new Set<Entry>();
    const merged = using.map((name): Entry => {
      const pair = parts.map(({ names: { entries } }, side) => {
        const entry = entries.find(name, name.at);
        if (!entry)
          throw entries.unknown(`the ${side === 0 ? 'left' : 'right'} side has`, name.name, name.at);
        if (used.has(entry)) throw new Refusal(`USING names ${preview(name.name)} twice.`, name.at);
        used.add(entry);
        return entry.value;
      });
      const coercion = new Coercion();
      conjuncts.push(compare(coercion, '=', pair[0], pair[1], name.at));
      const [common, values] = coercion.unify(pair, 'USING', name.at);
      const value = type === 'full' ? form('coalesce', common, values) : values[type === 'right' ? 1 : 0];
      return { name: parts[0].names.entries.find(name, name.at)?.name ?? name.name, value };
    });
    const entries = [...merged, ...names.entries.all.filter((entry) => !used.has(entry))];
    return { tree, names: alias ? namesOf(entries, alias, at) : new Names(names.ranges, entries) };
  }
}
