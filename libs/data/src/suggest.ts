import { distance } from 'fastest-levenshtein';

const lettersOf = (word: string): string => Array.from(word).sort().join('');

/** A slip in each three characters, two letters swapped, or one name as the start of the other. */
function resembles(a: string, b: string, edits: number): boolean {
  const [short, long] = a.length < b.length ? [a, b] : [b, a];
  if (edits <= Math.max(1, long.length / 3)) return true;
  return (edits === 2 && lettersOf(a) === lettersOf(b)) || (short.length >= 3 && long.startsWith(short));
}

/** The sentence that follows "unknown name": the nearest valid one, if any is near. It is never empty. */
export function suggest(name: string, valid: readonly string[]): string {
  if (valid.length === 0) return 'There are none.';
  const sought = name.slice(0, 200).toLowerCase();
  let [nearest, fewest] = ['', Infinity];
  for (const candidate of valid) {
    const lowered = candidate.toLowerCase();
    const edits = distance(sought, lowered);
    if (edits < fewest && resembles(sought, lowered, edits)) [nearest, fewest] = [candidate, edits];
  }
  return fewest < Infinity ? `Did you mean "${nearest}"?` : 'No known name is close to it.';
}
