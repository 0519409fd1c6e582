import type { Input } from '../catalog.js';
import type { Graph } from './graph.js';
import { byId, type Column, type Relation } from './relation.js';

/** Its columns are the topic's fields in their order, and then the row number of an append-only one. */
export function scan(graph: Graph, { shape, traits, grows }: Input): Relation {
  const ids = shape.fields.map(() => graph.id());
  const columns = shape.fields.map(({ name, type, nullable, precision, scale }, n): Column => {
    return {
      name,
      type,
      nullable,
      precision,
      scale,
      ...traits[n],
      id: ids[n],
      origin: ids[traits[n].origin],
    };
  });
  const rowId = shape.key ? [] : [graph.column({ name: '#row', type: 'double', nullable: false })];
  return graph.add({
    kind: 'scan',
    topic: shape.name,
    rowId: rowId.at(0)?.id,
    columns: byId([...columns, ...rowId]),
    inputs: [],
    key: shape.key?.map((n) => ids[n]) ?? [rowId[0].id],
    appendOnly: !shape.key,
    grows,
  });
}

/** It counts as keyed, so that a view of constants has its row in a table, where snapshots find it. */
export function single(graph: Graph): Relation {
  return graph.add({
    kind: 'single',
    columns: new Map(),
    inputs: [],
    key: [],
    appendOnly: false,
    grows: false,
  });
}
