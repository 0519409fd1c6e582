import type { ViewSyntax } from '../query-syntax.js';
import { Refusal } from '../refusal.js';
import type { Catalog, PlannedView } from './catalog.js';
import { Planner } from './clauses/planner.js';
import { unboundedRank } from './clauses/ranking.js';
import { titleOf, treeOf, withState } from './physical/explain.js';
import { horizonsOf } from './physical/horizons.js';
import { Liveness } from './physical/liveness.js';
import { Lowering } from './physical/lowering.js';
import { stateOf, stateOfResult } from './physical/state.js';
import { columnOf, type Relation, type Traits } from './relations/relation.js';
import { resultOf, type Result } from './result.js';
import { retain } from './retention.js';

function check(relations: readonly Relation[], emitOnClose: number | undefined): void {
  for (const relation of relations) {
    if (relation.kind === 'top' && relation.rank && relation.limit === Infinity)
      throw unboundedRank(relation.rank.at);
  }
  if (
    emitOnClose !== undefined &&
    !relations.some((relation) => relation.kind === 'aggregate' && relation.window)
  ) {
    throw new Refusal('EMIT ON WINDOW CLOSE needs a window: GROUP BY TUMBLE, HOP or SESSION.', emitOnClose);
  }
}

function warningsOf(relation: Relation): string[] {
  const warn = (what: string, sources: readonly string[] = []): string[] =>
    sources.map(
      (source) => `${what} only on advanceWatermark(), as the source "${source}" declares no watermark`,
    );
  if (relation.kind === 'deadline' && relation.time !== 'now')
    return warn('retention removes windows', relation.time.manual);
  if (relation.kind !== 'aggregate' || relation.window?.emit !== 'close') return [];
  return warn('windows close', columnOf(relation, relation.edges[1]).timing?.manual);
}

function traitsOf({ relation, ids }: Result): Traits[] {
  const origins = new Map<number, number>();
  return ids.map((id, n) => {
    const { origin, offset, timing, afterNow, expiry, toWindowEnd } = columnOf(relation, id);
    if (!origins.has(origin)) origins.set(origin, n);
    return { origin: origins.get(origin) ?? n, offset, timing, afterNow, expiry, toWindowEnd };
  });
}

export function planView(
  name: string,
  syntax: ViewSyntax,
  catalog: Catalog,
  retention: number | undefined,
): PlannedView {
  const { query, columns, emitOnClose } = syntax;
  const planner = new Planner(catalog, emitOnClose === undefined ? 'update' : 'close');
  const { graph } = planner;
  const table = planner.plan(query, 'view', undefined);
  const relation = retention === undefined ? table.relation : retain(graph, table, retention, query.at);
  const result = resultOf(graph, { ...table, relation }, columns, query.at);
  const { ids, names, key, order, writtenOrder } = result;

  const liveness = new Liveness(graph.relations, result.relation, ids);
  check(liveness.relations, emitOnClose);
  const horizons = horizonsOf(liveness);
  const lowering = new Lowering(liveness, horizons);
  const fields = lowering.finish(result.relation, ids, names, key);
  const { nodes } = lowering;
  graph.checkOperators(nodes.length);
  const shape = { name, fields, visible: table.outputs.length, key };
  const inputs = [...new Set(nodes.flatMap((node) => (node.kind === 'scan' ? node.topic : [])))];

  const states = nodes.map((node, n) => stateOf(lowering.relations[n], node, horizons));
  const titles = nodes.map((node, n) => withState(titleOf(node, nodes), states[n]));
  const kept = stateOfResult(result.relation, key !== undefined);
  const head = withState(`Result, ${key ? 'keyed' : 'append-only'}`, kept);
  return {
    plan: { nodes, shape, inputs, order, writtenOrder },
    input: { shape, traits: traitsOf(result), grows: relation.grows },
    lines: [head, ...treeOf(nodes, titles)],
    unbounded: [...titles.filter((_, n) => states[n]?.unbounded), ...(kept.unbounded ? [head] : [])],
    warnings: [...new Set(liveness.relations.flatMap(warningsOf))],
  };
}
