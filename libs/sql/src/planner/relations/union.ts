import { constant, type Expression } from '../../expression.js';
import type { Scalar } from '../../types.js';
import { reference } from '../expressions/tree.js';
import { sharedExpiry } from './expiry.js';
import type { Graph } from './graph.js';
import { byId, columnOf, keyAmong, type Column, type Relation } from './relation.js';
import { select } from './select.js';
import { slowest } from './timing.js';

export interface Branch {
  readonly relation: Relation;
  /** Its columns in the union, which have the same types in every branch. */
  readonly ids: readonly number[];
}

/** One column of the union, as each branch has it. A branch without one gives NULL. */
type Slot = (Column | undefined)[];

/** Hidden columns for the keys of the branches, which share them as far as their types allow. */
function keySlots(keys: readonly (readonly Column[])[]): Slot[] {
  const slots = new Map<Scalar, Slot[]>();
  for (const [branch, key] of keys.entries()) {
    const used = new Map<Scalar, number>();
    for (const column of key) {
      const [ofType, n] = [slots.get(column.type) ?? [], used.get(column.type) ?? 0];
      (ofType[n] ??= keys.map(() => undefined))[branch] = column;
      slots.set(column.type, ofType);
      used.set(column.type, n + 1);
    }
  }
  return [...slots.values()].flat();
}

function merge(graph: Graph, slot: Slot, origins: Map<string, number>): Column {
  const present = slot.filter((column) => column !== undefined);
  const [{ name, type, offset }] = present;
  const column = graph.column({ name, type, nullable: slot.some((each) => each?.nullable ?? true) });
  if (present.length < slot.length) return column;
  const shared = (trait: 'precision' | 'scale' | 'toWindowEnd'): number | undefined =>
    present.every((each) => each[trait] === present[0][trait]) ? present[0][trait] : undefined;
  const [precision, scale] = [shared('precision'), shared('scale')];
  const timings = present.flatMap(({ timing }) => timing ?? []);
  // Two columns stand for each other only if they do so in every branch, and by the same offset.
  const kinship = present.map((each) => `${each.origin}+${each.offset - offset}`).join();
  if (!origins.has(kinship)) origins.set(kinship, column.id);
  return {
    ...column,
    ...(precision !== undefined && scale !== undefined && { precision, scale }),
    origin: origins.get(kinship) ?? column.id,
    offset,
    timing: timings.length === present.length ? slowest(timings) : undefined,
    afterNow: present.some(({ afterNow }) => afterNow),
    expiry: sharedExpiry(present.map(({ expiry }) => expiry)),
    toWindowEnd: shared('toWindowEnd'),
  };
}

/** UNION ALL. It gives the relation, and the ids of the columns that the branches name. */
export function union(graph: Graph, branches: readonly Branch[]): [Relation, number[]] {
  const visible = branches[0].ids.map((_, n) =>
    branches.map(({ relation, ids }) => columnOf(relation, ids[n])),
  );
  const keys = branches.map(
    ({ relation, ids }) =>
      new Map(
        keyAmong(relation, ids)
          .map((id) => columnOf(relation, id))
          .map((each) => [each.origin, each]),
      ),
  );
  // A column that is not in every branch's key would turn the updates of some into deletes and inserts.
  const reused = visible.flatMap((slot, n) => {
    if (!slot.every(({ origin }, branch) => keys[branch].has(origin))) return [];
    for (const [branch, { origin }] of slot.entries()) keys[branch].delete(origin);
    return n;
  });
  const slots = [...visible, ...keySlots(keys.map((key) => [...key.values()]))];
  graph.spend(slots.length * branches.length);
  const origins = new Map<string, number>();
  const merged = slots.map((slot) => merge(graph, slot, origins));
  const tag = graph.column({ name: '#branch', type: 'int', nullable: false });
  const columns = byId([...merged, tag]);
  const key = [tag, ...reused.map((n) => merged[n]), ...merged.slice(visible.length)].map(({ id }) => id);

  const conform = (input: Relation, branch: number): Relation => {
    const computed = new Map<number, Expression>([[tag.id, constant('int', branch)]]);
    for (const [n, { id, type }] of merged.entries()) {
      const own = slots[n][branch];
      computed.set(id, own ? reference(own) : constant(type, null));
    }
    return select(graph, input, { computed, columns, key, over: (other) => conform(other, branch) });
  };
  const inputs = branches.map(({ relation }, branch) => conform(relation, branch));
  const appendOnly = inputs.every((input) => input.appendOnly);
  const grows = inputs.some((input) => input.grows);
  const relation = graph.add({ kind: 'union', columns, inputs, key, appendOnly, grows });
  return [relation, merged.slice(0, visible.length).map(({ id }) => id)];
}
