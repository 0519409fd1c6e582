/**
 * A piece of a group's state, as statements. Each runs in a block of its own, with the group in `slot`. Calls that need
 * the same piece share it: `sum(x)` and `avg(x)` keep one sum.
 */
export interface Part {
  /** Takes in a row. `weight` is 1 or -1, and `value` is the call's argument, which is not NULL. */
  readonly update: string;
  /** Takes in all that the group `from` has. Only sessions over an append-only input need it. */
  readonly merge?: string;
  /** Frees what it keeps outside the group's record. */
  readonly free?: string;
}

export function codeOf(parts: Iterable<Part>, job: keyof Part): string {
  return Array.from(parts, (part) => (part[job] ? `{ ${part[job]} }` : '')).join('\n');
}
