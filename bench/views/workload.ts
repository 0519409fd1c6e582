import type { IStreamBuilder } from '@tanstack/db-ivm';

export const COMMIT_ROWS = 1000;

/** One write of `COMMIT_ROWS` rows. To a keyed source it never has a key twice. */
export interface Commit {
  readonly source: string;
  readonly columns: Readonly<Record<string, Int32Array | Float64Array | string[]>>;
}

export type RowIn<C extends Commit> = { readonly [Name in keyof C['columns']]: C['columns'][Name][number] };

/** Hands a change to the consumer: a row with weight 1 as it enters the result, or -1 as it leaves. */
export type Emit<Row> = (row: Row, weight: number) => void;

/** One query, its input, and the same query written without Ringside. */
export interface Workload<Row = unknown, C extends Commit = Commit> {
  /** Creates the sources, and a view called `result`. */
  readonly sql: string;
  /** Whether rows replace those with the same `id`. */
  readonly keyed?: boolean;
  /** The first `count` commits of a stream that is the same in every process. */
  commits(count: number): C[];
  /** The sum of a row's numbers, each rounded down, and of the lengths of its texts. */
  digest(row: Row): number;
  /**
   * The columns, if no row ever leaves the result but to be replaced. The checksum is then of every row that enters.
   * Without them, those that leave are taken off.
   */
  readonly columns?: readonly string[];
  /** Gives a function that takes a commit and emits its changes. It may rely on all that is true of these commits. */
  byHand(emit: Emit<Row>): (commit: C) => void;
  dbIvm?(input: <T>(source: string) => IStreamBuilder<T>): IStreamBuilder<Row>;
}

/** Gives whole numbers from 0 to `bound` - 1. */
export type Draw = (bound: number) => number;

export function seeded(seed: number): Draw {
  let state = Math.imul(seed, 0x9e3779b9) | 1;
  return (bound) => {
    state ^= state << 13;
    state ^= state >>> 17;
    state ^= state << 5;
    return (state >>> 1) % bound;
  };
}

function filled<T, Column extends { [n: number]: T }>(column: Column, cell: (n: number) => T): Column {
  for (let n = 0; n < COMMIT_ROWS; n++) column[n] = cell(n);
  return column;
}

export const ints = (cell: (n: number) => number): Int32Array => filled(new Int32Array(COMMIT_ROWS), cell);
export const doubles = (cell: (n: number) => number): Float64Array =>
  filled(new Float64Array(COMMIT_ROWS), cell);
export const texts = (cell: (n: number) => string): string[] => filled([] as string[], cell);

/** `count` commits that go round and round `distinct` of them. */
export function cycled<C>(count: number, distinct: number, make: (n: number) => C): C[] {
  const pool = Array.from({ length: Math.min(count, distinct) }, (_, n) => make(n));
  return Array.from({ length: count }, (_, n) => pool[n % distinct]);
}

/** The keys of commit number `commit`, scattered over a table of `rows`. Each lap of commits has every key once. */
export const scatteredIds = (commit: number, rows: number): Int32Array =>
  ints((n) => ((commit * COMMIT_ROWS + n) * 7919) % rows);

export function rowsOf<C extends Commit>({ columns }: C): RowIn<C>[] {
  const names = Object.keys(columns);
  return Array.from({ length: COMMIT_ROWS }, (_, n) => {
    const row: Record<string, unknown> = {};
    for (const name of names) row[name] = columns[name][n];
    return row as RowIn<C>;
  });
}

/** Converts each distinct commit once, before anything is timed. */
export function converted<C, T>(commits: readonly C[], convert: (commit: C) => T): T[] {
  const made = new Map([...new Set(commits)].map((commit) => [commit, convert(commit)]));
  return commits.map((commit) => made.get(commit) as T);
}
