import type { Expression } from '../../expression.js';
import { mayFail } from '../expressions/fallible.js';
import { some } from '../expressions/tree.js';
import type { Relation } from '../relations/relation.js';
import { filter } from '../relations/select.js';
import { boundRanks } from '../relations/top.js';
import type { Context } from './context.js';
import { isDeferred } from './deferred.js';

/**
 * Keeps the rows of which all the conjuncts are true. Those that need no operator go first, so that the operators hold
 * fewer rows, but one that may fail never goes ahead of another.
 */
export function restrict(
  { graph, deferrals, clock }: Context,
  input: Relation,
  all: readonly Expression[],
): Relation {
  const [ranked, conjuncts] = boundRanks(graph, input, all);
  const [early, expiring, late]: Expression[][] = [[], [], []];
  for (const conjunct of conjuncts) {
    const deferred = isDeferred(conjunct);
    if (mayFail(conjunct)) (deferred || expiring.length + late.length > 0 ? late : early).push(conjunct);
    else (clock.expires(conjunct) ? expiring : deferred ? late : early).push(conjunct);
  }
  const waits = (conjunct: Expression): number => Number(some(conjunct, (node) => clock.isDeadline(node)));
  if (!late.some(mayFail)) late.sort((a, b) => waits(a) - waits(b));

  let relation = ranked;
  let pending = early;
  for (const conjunct of [...expiring, ...late]) {
    if (!isDeferred(conjunct)) {
      pending.push(conjunct);
      continue;
    }
    const [supplied, tests] = deferrals.supply(filter(graph, relation, pending), [conjunct], true);
    relation = filter(graph, supplied, tests, clock.expires(conjunct));
    pending = [];
  }
  return filter(graph, relation, pending);
}
