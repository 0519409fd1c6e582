import { isThenable, preview, RingsideError, type Row, type Schema } from '../../data/src/index.js';
import type { Filter, Program } from '../../sql/src/index.js';
import { refuseOption, type Options } from './subscribe-options.js';
import type { Topic } from './topic.js';

/** Compiles SQL conditions and the object form for one schema. */
export interface ConditionCompiler {
  compile(owner: string, where: string | object, params: readonly unknown[] | undefined): Filter;
}

type Predicate = (row: Row) => unknown;

/** The predicate is the argument, so subscribers with one function share a feed. Each call gets a row of its own. */
function predicateProgram({ feed: { changes } }: Topic): Program {
  return {
    test(chunk, at, [predicate]) {
      const result = (predicate as Predicate)(changes.decodeRow(chunk, at));
      if (!isThenable(result)) return Boolean(result);
      result.then(undefined, () => undefined);
      throw new RingsideError(
        'INVALID_FILTER',
        `A predicate must answer at once, not with ${preview(result)}.`,
      );
    },
    find: (_chunk, at) => at,
    equalities: [],
  };
}

/** Turns each form of `where` into a filter. */
export class Filters {
  private readonly compilers = new WeakMap<Schema, ConditionCompiler>();
  private readonly predicates = new WeakMap<Topic, Program>();

  /** A thread that has not loaded the parser takes no `where`, and gives no compiler. */
  constructor(private readonly createCompiler?: (schema: Schema) => ConditionCompiler) {}

  compile(
    owner: string,
    topic: Topic,
    { where, params }: Pick<Options, 'where' | 'params'>,
  ): Filter | undefined {
    if (params && typeof where !== 'string')
      refuseOption(owner, 'params', 'needs a SQL condition in "where".');
    if (where === undefined) return undefined;
    if (typeof where === 'function') {
      if (Object.prototype.toString.call(where) === '[object AsyncFunction]')
        refuseOption(owner, 'where', 'is an async function, but a predicate must answer at once.');
      const program = this.predicates.get(topic) ?? predicateProgram(topic);
      this.predicates.set(topic, program);
      return { program, args: [where] };
    }
    if (!this.createCompiler) refuseOption(owner, 'where', 'cannot be used on this thread.');
    const compiler = this.compilers.get(topic.schema) ?? this.createCompiler(topic.schema);
    this.compilers.set(topic.schema, compiler);
    return compiler.compile(owner, where, params);
  }
}
