import type { Engine, RingsideMetrics, RingsideStatus } from '../../../core/src/index.js';

type Totals = ReturnType<Engine['registry']['totals']>[number];

/** What every instrument reads in one collection. */
export interface Sample {
  readonly status: RingsideStatus;
  readonly metrics: RingsideMetrics;
  /** The subscriptions to each topic, and to each list of topics that has had any. */
  readonly audiences: readonly Totals[];
  readonly reactions: readonly ReturnType<Engine['reactions'][number]['metrics']>[];
}

const NOBODY = { lag: 0, maxLag: 0, delivered: 0, dropped: 0, failed: 0, retried: 0 };

export function sampleOf(engine: Engine): Sample {
  const { catalog, registry, reactions } = engine;
  const audiences = new Map<string, Totals>(catalog.all.map(({ name }) => [name, { name, ...NOBODY }]));
  for (const totals of registry.totals()) audiences.set(totals.name, totals);
  return {
    status: engine.status(),
    metrics: engine.metrics(),
    audiences: [...audiences.values()],
    reactions: reactions.map((reaction) => reaction.metrics()),
  };
}
