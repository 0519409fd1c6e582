import type { SubscriptionMetrics } from './api.js';

/** The figures of a subscription that never fall, and so can be summed over those that have ended. */
export type Counts = Record<'delivered' | 'dropped' | 'failed' | 'retried', number>;

export const NO_COUNTS: Readonly<Counts> = Object.freeze({ delivered: 0, dropped: 0, failed: 0, retried: 0 });

export function addCounts(sum: Counts, more: Pick<SubscriptionMetrics, keyof Counts>): Counts {
  return {
    delivered: sum.delivered + more.delivered,
    dropped: sum.dropped + more.dropped,
    failed: sum.failed + more.failed,
    retried: sum.retried + more.retried,
  };
}
