import type { SortKey } from '../../plan/plan.js';
import { columnsRead } from '../expressions/tree.js';
import type { Relation } from '../relations/relation.js';

type Ids = ReadonlySet<number>;

function sorted(order: readonly SortKey[]): number[] {
  return order.map(({ column }) => column);
}

/** The columns of its inputs from which a relation makes these of its own. It may name others too. */
function usedBy(relation: Relation, live: Ids): number[] {
  switch (relation.kind) {
    case 'select': {
      const used = relation.conjuncts.flatMap((conjunct) => columnsRead(conjunct));
      for (const id of live) {
        const value = relation.computed.get(id);
        if (value) columnsRead(value, used);
        else used.push(id);
      }
      return used;
    }
    case 'aggregate': {
      const calls = [...live].flatMap((id) => relation.calls.get(id) ?? []);
      const read = calls.flatMap(({ argument, filter, order }) => [argument, filter, ...sorted(order)]);
      return [...relation.groups, relation.window?.column, ...read].filter((id) => id !== undefined);
    }
    case 'join': {
      const { on, bounds, condition } = relation;
      const times = bounds?.map(({ column }) => column) ?? [];
      return [...live, ...on.flat(), ...times, ...(condition ? columnsRead(condition) : [])];
    }
    case 'top':
      return [...live, ...relation.partition, ...sorted(relation.order)];
    case 'deadline':
      return [...live, relation.column];
    default:
      return [...live];
  }
}

/** Which relations a result is made from, and which of their columns. */
export class Liveness {
  /** Each comes after its inputs. */
  readonly relations: readonly Relation[];
  private readonly live = new Map<Relation, Set<number>>();
  private readonly needs = new Map<Relation, number[][]>();
  private readonly readers = new Map<Relation, number>();

  constructor(all: readonly Relation[], result: Relation, shown: readonly number[]) {
    this.live.set(result, new Set([...shown, ...(result.appendOnly ? [] : result.key)]));
    for (const relation of all.toReversed()) {
      const live = this.live.get(relation);
      if (!live) continue;
      const used = new Set(usedBy(relation, live));
      this.needs.set(
        relation,
        relation.inputs.map((input) => this.need(input, used)),
      );
    }
    this.relations = all.filter((relation) => this.live.has(relation));
  }

  /** In the order of the relation's columns. */
  columnsOf(relation: Relation): number[] {
    const live = this.live.get(relation);
    return [...relation.columns.keys()].filter((id) => live?.has(id));
  }

  /** What a relation needs of each of its inputs. One that has other readers may have more. */
  neededBy(relation: Relation): readonly (readonly number[])[] {
    return this.needs.get(relation) ?? [];
  }

  isShared(relation: Relation): boolean {
    return (this.readers.get(relation) ?? 0) > 1;
  }

  /** Whatever retracts rows keeps its key, by which operators find them. */
  private need(input: Relation, used: Ids): number[] {
    const key = new Set(input.appendOnly ? [] : input.key);
    const needed = [...input.columns.keys()].filter((id) => used.has(id) || key.has(id));
    const live = this.live.get(input) ?? new Set();
    for (const id of needed) live.add(id);
    this.live.set(input, live);
    this.readers.set(input, (this.readers.get(input) ?? 0) + 1);
    return needed;
  }
}
