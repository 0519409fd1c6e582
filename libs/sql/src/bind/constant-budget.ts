// A few characters of SQL can stand for a large value, as repeat('x', 16000000) does, and constants are computed at once.
import { MAX_ROW_BYTES, tagOf } from '../../../data/src/index.js';
import { Refusal } from '../refusal.js';

const MAX_CONSTANT_BYTES = 4 * MAX_ROW_BYTES;
const WORD = 8;

/** That of the step in hand. Binding never waits, so no two steps overlap. */
let budget: { readonly at: number; bytes: number } | undefined;

/** A character counts as a byte, as it does in a row. */
function sizeOf(value: unknown): number {
  if (typeof value === 'string') return value.length;
  if (typeof value !== 'object' || value === null) return WORD;
  if (ArrayBuffer.isView(value)) return value.byteLength;
  const isList = Array.isArray(value) || tagOf(value) === 'Set';
  let size = WORD;
  for (const part of isList ? (value as Iterable<unknown>) : Object.entries(value)) size += sizeOf(part);
  return size;
}

/** Counts a constant against the budget of the step in hand. One that only leads to another counts too. */
export function charged(value: unknown): unknown {
  if (!budget || (budget.bytes += sizeOf(value)) <= MAX_CONSTANT_BYTES) return value;
  const reason = 'the constants that SQL computes may add up to at most 64 MiB.';
  throw new Refusal(reason, budget.at, 'LIMIT_EXCEEDED');
}

/** Runs a step that binds one filter, query or script. A refusal shows the place `at`. */
export function budgeted<T>(at: number, step: () => T): { readonly result: T; readonly bytes: number } {
  const outer = budget;
  const own = (budget = { at, bytes: 0 });
  try {
    return { result: step(), bytes: own.bytes };
  } finally {
    budget = outer;
  }
}
