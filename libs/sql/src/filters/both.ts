import type { Arguments, Filter, Program } from '../filter.js';

/** So that equal pairs have one program, and can share a feed. */
const joined = new WeakMap<Program, WeakMap<Program, Program>>();

function join(first: Program, second: Program): Program {
  const equalities = [first, second].flatMap((program, side) =>
    program.equalities.map(({ column, keyAt, keysOf }) => ({
      column,
      exact: false,
      keyAt,
      keysOf: (args: Arguments) => keysOf(args[side] as Arguments),
    })),
  );
  return {
    test: (chunk, at, args) =>
      first.test(chunk, at, args[0] as Arguments) && second.test(chunk, at, args[1] as Arguments),
    find(chunk, from, end, args) {
      let at = from;
      while ((at = first.find(chunk, at, end, args[0] as Arguments)) < end) {
        if (second.find(chunk, at, at + 1, args[1] as Arguments) === at) break;
        at++;
      }
      return at;
    },
    equalities,
  };
}

/** Matches the rows that pass both. `second` is tested only on a row that `first` has passed. */
export function bothFilters(first: Filter | undefined, second: Filter | undefined): Filter | undefined {
  if (!first || !second) return first ?? second;
  const seconds = joined.get(first.program) ?? new WeakMap<Program, Program>();
  const program = seconds.get(second.program) ?? join(first.program, second.program);
  joined.set(first.program, seconds.set(second.program, program));
  return { program, args: [first.args, second.args] };
}
