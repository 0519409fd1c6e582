import type { Progress } from '../../plan/plan.js';
import type { Expiry } from './relation.js';
import { progressLater } from './timing.js';

/** That of a column which holds this one's time plus some milliseconds. */
export function expiryLater(expiry: Expiry | undefined, by: number): Expiry | undefined {
  return typeof expiry === 'object' ? expiry.map((progress) => progressLater(progress, by)) : expiry;
}

function textOf(progress: Progress): string {
  return JSON.stringify(progress.map(({ source, lag }) => [source, lag]).sort());
}

/** That of rows which are deleted as soon as any of these says so. */
export function firstExpiry(expiries: readonly (Expiry | undefined)[]): Expiry | undefined {
  if (expiries.includes('unknown')) return 'unknown';
  const all = expiries.flatMap((expiry) => (typeof expiry === 'object' ? expiry : []));
  const distinct = new Map(all.map((progress) => [textOf(progress), progress]));
  return distinct.size > 0 ? [...distinct.values()] : undefined;
}

/** That of rows which each have one of these. Time tells when they go only if all are the same. */
export function sharedExpiry(expiries: readonly (Expiry | undefined)[]): Expiry | undefined {
  const texts = expiries.map((expiry) =>
    typeof expiry === 'object' ? expiry.map(textOf).sort().join() : expiry,
  );
  return new Set(texts).size === 1 ? expiries[0] : 'unknown';
}
