import type { Type, ValueOf } from '../types.js';

interface Traits {
  /** It can give NULL for operands that are not. */
  readonly partial?: boolean;
  /** It only puts a value into the form that another routine takes, so it can run before any row is seen. */
  readonly prepares?: boolean;
  /** Makes a `run` with a cache of its own, for code that calls it on many rows. */
  readonly cached?: () => Routine['run'];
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

type Run<Takes extends readonly Type[], Gives extends Type> = (
  ...values: { -readonly [N in keyof Takes]: ValueOf<Takes[N]> }
) => ValueOf<Gives> | null;

/** `names` holds aliases, apart by spaces. A name that starts with ":" is one that only the binder can call. */
export function define<const Takes extends readonly Type[], Gives extends Type>(
  names: string,
  takes: Takes,
  gives: Gives,
  run: NoInfer<Run<Takes, Gives>>,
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

/** For a routine that is fast only if it keeps something between rows. `create` makes it, with an empty cache. */
export function defineCached<const Takes extends readonly Type[], Gives extends Type>(
  names: string,
  takes: Takes,
  gives: Gives,
  create: () => NoInfer<Run<Takes, Gives>>,
  traits: Traits = {},
): Routine[] {
  const cached = create as () => Routine['run'];
  return define(names, takes, gives, (...values) => create()(...values), { ...traits, cached });
}
