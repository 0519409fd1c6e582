import { ARITHMETIC } from './arithmetic.js';
import { CASTS } from './casts.js';
import { MATCHING } from './matching.js';
import type { Routine } from './routine.js';

export const ROUTINES: readonly Routine[] = [...CASTS, ...MATCHING, ...ARITHMETIC];

const BY_ID: ReadonlyMap<string, Routine> = new Map(ROUTINES.map((routine) => [routine.id, routine]));

export function hasRoutine(id: string): boolean {
  return BY_ID.has(id);
}

export function routineOf(id: string): Routine {
  const routine = BY_ID.get(id);
  if (!routine) throw new Error(`There is no routine ${id}.`);
  return routine;
}
