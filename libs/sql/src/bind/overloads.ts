import type { Routine } from '../routines/routine.js';
import { isNumber, widens, type Type } from '../types.js';

/** The types of a call's operands. An untyped one is `undefined`. */
type Given = readonly (Type | undefined)[];

/** Postgres's choice within each category. */
const PREFERRED: readonly Type[] = ['boolean', 'double', 'text', 'timestamp', 'interval'];

function categoryOf(type: Type): string {
  return isNumber(type) ? 'number' : type === 'date' ? 'timestamp' : type;
}

function accepts({ takes }: Routine, given: Given): boolean {
  // Postgres has no such type, so its signatures must not compete for a call that has none of it.
  if (takes.includes('int53') && !given.includes('int53')) return false;
  return takes.length === given.length && given.every((type, n) => !type || widens(type, takes[n]));
}

function best(candidates: readonly Routine[], counts: (type: Type, n: number) => boolean): Routine[] {
  const scores = candidates.map(({ takes }) => takes.filter(counts).length);
  return candidates.filter((_, n) => scores[n] === Math.max(...scores));
}

/** An untyped operand leans to text, or else to the preferred type of the only category on offer. */
function byUntyped(candidates: readonly Routine[], given: Given): readonly Routine[] {
  let kept = candidates;
  for (const [n, type] of given.entries()) {
    if (type) continue;
    const offered = candidates.map(({ takes }) => takes[n]);
    if (!offered.includes('text') && new Set(offered.map(categoryOf)).size > 1) return candidates;
    const wanted = offered.includes('text') ? 'text' : offered.find((each) => PREFERRED.includes(each));
    if (wanted) kept = kept.filter(({ takes }) => takes[n] === wanted);
  }
  return kept.length > 0 ? kept : candidates;
}

/** The signatures that fit best, by the steps of "Type Conversion" in Postgres's manual. A call needs exactly one. */
export function resolve(
  signatures: readonly Routine[],
  given: Given,
  isOperator: boolean,
): readonly Routine[] {
  const known = [...new Set(given.filter((type) => type !== undefined))];
  const assumed = known.length === 1 ? given.map(() => known[0]) : given;
  let candidates: readonly Routine[] = signatures.filter((routine) => accepts(routine, given));
  const exact = candidates.find(({ takes }) =>
    takes.every((type, n) => type === (isOperator ? assumed : given)[n]),
  );
  if (exact) return [exact];
  candidates = best(candidates, (type, n) => type === given[n]);
  candidates = best(candidates, (type, n) => !!given[n] && (type === given[n] || PREFERRED.includes(type)));
  candidates = byUntyped(candidates, given);
  const alike = candidates.filter((routine) => accepts(routine, assumed));
  return alike.length === 1 ? alike : candidates;
}
