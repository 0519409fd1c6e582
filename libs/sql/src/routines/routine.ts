import type { Type, ValueOf } from '../types.js';

interface Traits {
  /** It can give NULL for operands that are not. */
  readonly partial?: boolean;
  /** It only puts a value into the form that another routine takes, so it can run before any row is seen. */
  readonly prepares?: boolean;
}

/** One signature of a function, an operator or a cast. It is pure, and is never given NULL. */
export interface Routine extends Traits {
  /** What an expression calls it by. */
  readonly id: string;
  readonly name: string;
  readonly takes: readonly Type[];
  readonly gives: Type;
  readonly run: (...values: unknown[]) => unknown;
}

export function routineId(name: string, takes: readonly Type[]): string {
  return `${name}(${takes.join(', ')})`;
}

/** `names` holds aliases, apart by spaces. A name that starts with ":" is one that only the binder can call. */
export function define<const Takes extends readonly Type[], Gives extends Type>(
  names: string,
  takes: Takes,
  gives: Gives,
  run: NoInfer<(...values: { -readonly [N in keyof Takes]: ValueOf<Takes[N]> }) => ValueOf<Gives> | null>,
  traits: Traits = {},
): Routine[] {
  return names.split(' ').map((name) => ({
    id: routineId(name, takes),
    name,
    takes,
    gives,
    run: run as Routine['run'],
    ...traits,
  }));
}
