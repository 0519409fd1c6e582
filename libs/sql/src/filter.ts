import type { Chunk, Column, Key } from '../../data/src/index.js';

/** A filter's parameters, converted to the types that its program expects. */
export type Arguments = readonly unknown[];

/** Says that a row can match only if one column holds one of a few values. */
export interface Equality {
  readonly column: Column;
  /** Whether every row that holds one of those values matches. */
  readonly exact: boolean;
  /** The column's value in a form that a Map finds, or `null` for NULL. It depends on the column alone. */
  readonly keyAt: (chunk: Chunk, at: number) => Key | null;
  /** Those values in the same form, each once. There may be none. */
  readonly keysOf: (args: Arguments) => readonly Key[];
}

/** A condition compiled for one schema. It reads lanes, and builds no row. */
export interface Program {
  /** Whether the condition is true, as opposed to false or NULL. It throws on such rows as divide by zero. */
  readonly test: (chunk: Chunk, at: number, args: Arguments) => boolean;
  /** The first row from `at` that passes the test or makes it throw, or `end`. It never throws itself. */
  readonly find: (chunk: Chunk, at: number, end: number, args: Arguments) => number;
  /** Each can serve as an index. The one that is likely to match the fewest rows comes first. */
  readonly equalities: readonly Equality[];
}

export interface Filter {
  readonly program: Program;
  readonly args: Arguments;
  /** Which of the program's to use, if not the first. */
  readonly equality?: Equality;
}
