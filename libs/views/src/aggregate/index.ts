import type { AggregateNode } from '../../../sql/src/runtime.js';
import type { Context, Operator } from '../operator.js';
import { Grouping } from './grouping.js';
import { Sessions } from './windows/sessions.js';

export function createAggregate(node: AggregateNode, context: Context, saved?: unknown): Operator {
  const { window } = node;
  return window?.kind === 'session'
    ? new Sessions(node, window, context, saved)
    : new Grouping(node, window, context, saved);
}
