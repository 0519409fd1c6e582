import { suggest } from '../../../data/src/index.js';
import { constant, type Expression } from '../expression.js';
import { Refusal, unsupported } from '../refusal.js';
import { ROUTINES } from '../routines/catalog.js';
import type { SyntaxOf } from '../syntax.js';
import { isScalar } from '../types.js';
import { array, call, callNamed } from './calls.js';
import { typeList, type Coercion, type Operand } from './coercion.js';
import { bindJsonCall, JSON_CALLS } from './json-calls.js';
import { resolve } from './overloads.js';
import { checkSettings, routineName } from './time-calls.js';

export const VOLATILE =
  /^(now|(clock|statement|transaction)_timestamp|timeofday|current_(date|time|timestamp)|localtime(stamp)?|random(_normal)?|gen_random_uuid|uuidv[47]|(next|curr|set|last)val|pg_sleep)$/;
const AGGREGATE =
  /^(count|sum|avg|min|max|every|any_value|(bool|bit)_(and|or)|\w+_agg|stddev(_pop|_samp)?|variance|var_(pop|samp))$/;
/** The functions that have no routine of their own name. */
const REWRITTEN = ['concat', 'concat_ws', 'date', ...JSON_CALLS];

/** Called before the operands are bound, so that `avg(x)` is refused for what it is, whatever `x` is. */
export function checkName({ kind, name, at }: SyntaxOf<'function' | 'operator'>): void {
  const callable = !name.startsWith(':') && ROUTINES.some((routine) => routine.name === name);
  if (callable || REWRITTEN.includes(name)) return;
  if (kind === 'operator') throw unsupported(`the operator ${name}`, at);
  if (AGGREGATE.test(name)) throw unsupported(`the aggregate ${name}()`, at);
  if (VOLATILE.test(name)) {
    const reason = `${name}() is volatile, and a filter must always give the same answer for a row.`;
    throw new Refusal(`${reason} Pass the value as a parameter.`, at);
  }
  const names = ROUTINES.map((routine) => routine.name).filter((each) => /^\w/.test(each));
  throw unsupported(`the function ${name}()`, at, suggest(name, [...names, ...REWRITTEN]));
}

export function bindCall(
  coercion: Coercion,
  syntax: SyntaxOf<'function' | 'operator'>,
  given: readonly Operand[],
): Expression {
  const { kind, name, at } = syntax;
  if (JSON_CALLS.includes(name)) return bindJsonCall(coercion, name, given, at);
  if (name === 'date' && given.length === 1) return coercion.explicit(given[0], 'date', at);
  if (name === 'concat' && given.length > 0) return join(coercion, constant('text', ''), given, at);
  if (name === 'concat_ws' && given.length > 1) return join(coercion, given[0], given.slice(1), at);
  if (name === 'substring' && given.length > 1 && given.slice(1).every(isString)) {
    throw unsupported('substring() with a pattern', at);
  }
  const operands = name === '||' ? textForConcatenation(coercion, given, at) : given;
  const sought = routineName(syntax);
  const signatures = ROUTINES.filter((routine) => routine.name === sought);
  const types = operands.map(({ type }) => type);
  const found = resolve(signatures, types, kind === 'operator');
  if (found.length !== 1) {
    const list = typeList(operands);
    const shown =
      kind === 'function'
        ? `${name}(${list.join(', ')})`
        : [...list.slice(0, -1), name, list.at(-1)].join(' ');
    const problem = found.length === 0 ? `there is no ${kind} ${shown}` : `the ${kind} ${shown} is ambiguous`;
    throw new Refusal(`${problem}. A cast may help.`, at);
  }
  const [{ id, takes }] = found;
  const converted = operands.map((operand, n) =>
    coercion.implicit(operand, takes[n], `an operand of ${name}`, at),
  );
  checkSettings(found[0], converted, at);
  return call(id, converted);
}

function isString(operand: Operand): boolean {
  return operand.kind === 'untyped' ? operand.syntax.kind === 'literal' : operand.type === 'text';
}

/** Beside a text, `||` takes any scalar. Beside an untyped operand too, unless the type has a `||` of its own. */
function textForConcatenation(
  coercion: Coercion,
  operands: readonly Operand[],
  at: number,
): readonly Operand[] {
  const types = operands.map(({ type }) => type);
  const ownOperator = types.includes('json') || types.includes('bytes');
  const asText = types.includes('text') || (types.includes(undefined) && !ownOperator);
  if (!asText || types.some((type) => type && !isScalar(type))) return operands;
  return operands.map((operand) => coercion.explicit(operand, 'text', at));
}

function join(coercion: Coercion, separator: Operand, parts: readonly Operand[], at: number): Expression {
  const texts = parts.map((part) =>
    part.type === 'boolean' ? callNamed(':letter', part) : coercion.explicit(part, 'text', at),
  );
  return callNamed(':join', coercion.implicit(separator, 'text', 'the separator', at), array('text', texts));
}
