import { placeFields, type Field, type FieldType } from '../../plan/fields.js';
import type { AggregateCall, Horizon, PlanNode, SortKey } from '../../plan/plan.js';
import { conjunction, reference } from '../expressions/tree.js';
import { columnOf, type Relation, type RelationOf } from '../relations/relation.js';
import { fuses, laneOf, onLanes, valueOf, type Draft } from './draft.js';
import type { Horizons } from './horizons.js';
import type { Liveness } from './liveness.js';

/** A node of the plan, and the column number in it of each id. */
interface Placed {
  readonly node: number;
  readonly fields: readonly Field[];
  readonly places: ReadonlyMap<number, number>;
}

type Detail<Node = PlanNode> = Node extends PlanNode
  ? Omit<Node, 'fields' | 'inputs' | 'key' | 'appendOnly'>
  : never;

function typeOf({ name, type, nullable, precision, scale }: FieldType): FieldType {
  return { name, type, nullable, ...(precision !== undefined && { precision, scale }) };
}

function placeOf({ places }: Pick<Placed, 'places'>, id: number): number {
  const place = places.get(id);
  if (place === undefined) throw new Error(`The column ${id} was pruned.`);
  return place;
}

function orderIn(input: Placed, order: readonly SortKey[]): SortKey[] {
  return order.map((key) => ({ ...key, column: placeOf(input, key.column) }));
}

function numbered(ids: readonly number[], from = 0): [number, number][] {
  return ids.map((id, n) => [id, from + n]);
}

function draftOf({ node, fields, places }: Placed): Draft {
  const values = new Map(Array.from(places, ([id, place]) => [id, laneOf(fields[place])]));
  return { source: node, conjuncts: [], values };
}

/** Turns relations into the nodes of a plan, with only the columns that are needed, and as few selects as will do. */
export class Lowering {
  readonly nodes: PlanNode[] = [];
  /** For each node, the relation whose rows it gives. */
  readonly relations: Relation[] = [];
  private readonly drafts = new Map<Relation, Draft>();

  constructor(
    private readonly liveness: Liveness,
    private readonly horizons: Horizons,
  ) {
    for (const relation of liveness.relations) {
      const draft = relation.kind === 'select' ? this.fuse(relation) : draftOf(this.operator(relation));
      this.drafts.set(relation, draft);
      if (!liveness.isShared(relation)) continue;
      this.drafts.set(relation, draftOf(this.settle(relation, liveness.columnsOf(relation), 'more')));
    }
  }

  /** Ends the plan with a node that has just these columns, under these names. It gives their fields. */
  finish(
    result: Relation,
    ids: readonly number[],
    names: readonly string[],
    key: number[] | undefined,
  ): readonly Field[] {
    const placed = this.settle(result, ids, 'exactly');
    const scanned = this.nodes[placed.node].kind === 'scan';
    const { node } = scanned ? this.select(result, ids) : placed;
    const fields = placeFields(ids.map((id, n) => ({ ...typeOf(columnOf(result, id)), name: names[n] })));
    this.nodes[node] = { ...this.nodes[node], fields, key };
    return fields;
  }

  private draft(relation: Relation): Draft {
    return this.drafts.get(relation) as Draft;
  }

  private add(
    relation: Relation,
    detail: Detail,
    inputs: number[],
    types: FieldType[],
    ids: [number, number][],
  ): Placed {
    const [fields, places] = [placeFields(types.map(typeOf)), new Map(ids)];
    const keyed = relation.key.every((id) => places.has(id));
    const key = keyed ? [...new Set(relation.key.map((id) => placeOf({ places }, id)))] : undefined;
    this.relations.push(relation);
    const node = this.nodes.push({ ...detail, fields, inputs, key, appendOnly: relation.appendOnly }) - 1;
    return { node, fields, places };
  }

  private fuse(select: RelationOf<'select'>): Draft {
    const [input] = select.inputs;
    const ids = this.liveness.columnsOf(select);
    const values = ids.map((id) => select.computed.get(id) ?? reference(columnOf(select, id)));
    const below = fuses(this.draft(input), [...select.conjuncts, ...values])
      ? this.draft(input)
      : draftOf(this.select(input, this.liveness.neededBy(select)[0]));
    return {
      source: below.source,
      conjuncts: [...below.conjuncts, ...select.conjuncts.map((conjunct) => onLanes(conjunct, below))],
      values: new Map(ids.map((id, n) => [id, onLanes(values[n], below)])),
    };
  }

  private select(relation: Relation, ids: readonly number[]): Placed {
    const draft = this.draft(relation);
    const expressions = ids.map((id) => valueOf(draft, id));
    const detail = { kind: 'select', condition: conjunction(draft.conjuncts), expressions } as const;
    const types = ids.map((id) => columnOf(relation, id));
    return this.add(relation, detail, [draft.source], types, numbered(ids));
  }

  /** Gives a node with these columns: among `more` if its reader keeps no rows, else `only` or `exactly` in order. */
  private settle(relation: Relation, ids: readonly number[], fit: 'more' | 'only' | 'exactly'): Placed {
    const draft = this.draft(relation);
    const { fields, appendOnly } = this.nodes[draft.source];
    const byLane = new Map(fields.map(({ lane }, place) => [lane, place]));
    const places = ids.map((id) => {
      const value = valueOf(draft, id);
      return value.kind === 'column' ? (byLane.get(value.lane) ?? -1) : -1;
    });
    const same = (place: number, n: number): boolean =>
      place === n && fields[n].nullable === columnOf(relation, ids[n]).nullable;
    const idle =
      draft.conjuncts.length === 0 &&
      appendOnly === relation.appendOnly &&
      !places.includes(-1) &&
      (fit === 'more' || new Set(places).size === fields.length) &&
      (fit !== 'exactly' || places.every(same));
    if (!idle) return this.select(relation, ids);
    return { node: draft.source, fields, places: new Map(ids.map((id, n) => [id, places[n]])) };
  }

  private operator(relation: Exclude<Relation, { kind: 'select' }>): Placed {
    const fit = relation.kind === 'union' ? 'exactly' : relation.kind === 'aggregate' ? 'more' : 'only';
    const live = this.liveness.columnsOf(relation);
    const needs = this.liveness.neededBy(relation);
    const inputs = relation.inputs.map((input, n) => this.settle(input, needs[n], fit));
    const [input] = inputs;
    const nodes = inputs.map(({ node }) => node);
    const own = (detail: Detail, ids: readonly number[]): Placed =>
      this.add(
        relation,
        detail,
        nodes,
        ids.map((id) => columnOf(relation, id)),
        numbered(ids),
      );
    const extended = (detail: Detail, ids: readonly number[]): Placed => {
      const types = [...input.fields, ...ids.map((id) => columnOf(relation, id))];
      return this.add(relation, detail, nodes, types, [
        ...input.places,
        ...numbered(ids, input.fields.length),
      ]);
    };
    switch (relation.kind) {
      case 'scan': {
        const rowId = live.some((id) => id === relation.rowId);
        const ids = [...relation.columns.keys()].filter((id) => rowId || id !== relation.rowId);
        return own({ kind: 'scan', topic: relation.topic, rowId }, ids);
      }
      case 'deadline': {
        const { column, inclusive, time, flag } = relation;
        const clock = time === 'now' ? time : time.progress;
        return extended({ kind: 'deadline', column: placeOf(input, column), inclusive, time: clock }, [flag]);
      }
      case 'top': {
        const { offset, limit, rank } = relation;
        const ranks = live.filter((id) => id === rank?.id);
        const partition = relation.partition.map((id) => placeOf(input, id));
        const order = orderIn(input, relation.order);
        return extended(
          {
            kind: 'top',
            partition,
            order,
            offset,
            limit,
            ranked: ranks.length > 0,
            horizon: this.horizon(relation, inputs),
          },
          ranks,
        );
      }
      case 'aggregate':
        return this.aggregate(relation, input, live);
      case 'join':
        return this.join(relation, inputs);
      default:
        return own({ kind: relation.kind }, live);
    }
  }

  private horizon(relation: Relation, inputs: readonly Placed[]): Horizon | undefined {
    const horizon = this.horizons.get(relation);
    if (!horizon) return undefined;
    const { input, column, timing } = horizon;
    return { input, column: placeOf(inputs[input], column), progress: timing.progress };
  }

  private aggregate(relation: RelationOf<'aggregate'>, input: Placed, live: readonly number[]): Placed {
    const place = (id: number | undefined): number | undefined =>
      id === undefined ? id : placeOf(input, id);
    const results = live.filter((id) => relation.calls.has(id));
    const calls = results.map((id): AggregateCall => {
      const call = relation.calls.get(id) as AggregateCall;
      return {
        ...call,
        argument: place(call.argument),
        filter: place(call.filter),
        order: orderIn(input, call.order),
      };
    });
    const groups = relation.groups.map((id) => placeOf(input, id));
    const window = relation.window && { ...relation.window, column: placeOf(input, relation.window.column) };
    const made = [...relation.edges, ...results];
    const types = [
      ...groups.map((group) => input.fields[group]),
      ...made.map((id) => columnOf(relation, id)),
    ];
    const ids = numbered([...relation.groups, ...made]);
    return this.add(relation, { kind: 'aggregate', groups, window, calls }, [input.node], types, ids);
  }

  private join(relation: RelationOf<'join'>, [left, right]: readonly Placed[]): Placed {
    const { type, mark, condition, bounds } = relation;
    const padded = ({ fields }: Placed, by: string): FieldType[] =>
      fields.map((field) => ({
        ...typeOf(field),
        nullable: field.nullable || type === by || type === 'full',
      }));
    const pair = placeFields([...padded(left, 'right'), ...padded(right, 'left')]);
    const width = left.fields.length;
    const places = new Map([
      ...left.places,
      ...Array.from(right.places, ([id, n]) => [id, width + n] as const),
    ]);
    const detail: Detail = {
      kind: 'join',
      type,
      on: relation.on.map(([a, b]) => [placeOf(left, a), placeOf(right, b)]),
      condition: condition && onLanes(condition, draftOf({ node: -1, fields: pair, places })),
      pair,
      horizon: this.horizon(relation, [left, right]),
      bounds: bounds && [
        { ...bounds[0], column: placeOf(left, bounds[0].column) },
        { ...bounds[1], column: placeOf(right, bounds[1].column) },
      ],
    };
    const inputs = [left.node, right.node];
    if (mark === undefined) return this.add(relation, detail, inputs, pair, [...places]);
    return this.add(
      relation,
      detail,
      inputs,
      [...left.fields, columnOf(relation, mark)],
      [...left.places, [mark, width]],
    );
  }
}
