import { closest } from 'fastest-levenshtein';

/** The sentence that follows "unknown name": the nearest valid one. */
export function suggest(name: string, valid: readonly string[]): string {
  if (valid.length === 0) return 'There are none.';
  const lowered = valid.map((candidate) => candidate.toLowerCase());
  return `Did you mean "${valid[lowered.indexOf(closest(name.slice(0, 200).toLowerCase(), lowered))]}"?`;
}
