import { ARITHMETIC } from './arithmetic.js';
import { CASTS } from './casts.js';
import { DOCUMENTS } from './documents.js';
import { MATCHING } from './matching.js';
import { MATHS } from './maths.js';
import type { Routine } from './routine.js';
import { STRINGS } from './strings.js';
import { TIMES } from './times.js';

export const ROUTINES: readonly Routine[] = [
  CASTS,
  MATCHING,
  ARITHMETIC,
  MATHS,
  STRINGS,
  TIMES,
  DOCUMENTS,
].flat();

const BY_ID: ReadonlyMap<string, Routine> = new Map(ROUTINES.map((routine) => [routine.id, routine]));

export function hasRoutine(id: string): boolean {
  return BY_ID.has(id);
}

export function routineOf(id: string): Routine {
  const routine = BY_ID.get(id);
  if (!routine) throw new Error(`There is no routine ${id}.`);
  return routine;
}
