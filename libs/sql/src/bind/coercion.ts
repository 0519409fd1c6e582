import { constant, parameter, type Expression } from '../expression.js';
import { Refusal, refusingFailure, unsupported } from '../refusal.js';
import { castId } from '../routines/casts.js';
import { hasRoutine } from '../routines/catalog.js';
import type { SyntaxOf } from '../syntax.js';
import { elementOf, isScalar, spelling, widens, type Scalar, type Type } from '../types.js';
import { parseArray, textFormOf } from '../values/text-forms.js';
import { call } from './calls.js';
import { charged } from './constant-budget.js';

/** A string, a NULL or a parameter that waits for its context to give it a type. */
export interface Untyped {
  readonly kind: 'untyped';
  readonly type: undefined;
  readonly syntax: SyntaxOf<'literal' | 'parameter'>;
}

export type Operand = Expression | Untyped;

export interface Parameter {
  readonly type: Type;
  /** Where it took its type. */
  readonly at: number;
}

/** The type that the branches of a CASE, or the like, all convert to. It is `undefined` if there is none. */
export function commonType(operands: readonly Operand[]): Type | undefined {
  let common: Type | undefined;
  for (const { type } of operands) {
    if (type === undefined) continue;
    if (common === undefined || widens(common, type)) common = type;
    else if (!widens(type, common)) return undefined;
  }
  return common ?? 'text';
}

export function typeList(operands: readonly Operand[]): string[] {
  return operands.map(({ type }) => (type ? spelling(type) : 'unknown'));
}

/** Converts operands to the types that their contexts ask for, and so learns the types of the parameters. */
export class Coercion {
  readonly parameters = new Map<number, Parameter>();

  leaf(syntax: SyntaxOf<'literal' | 'parameter'>): Operand {
    const untyped: Untyped = { kind: 'untyped', type: undefined, syntax };
    const type = syntax.kind === 'literal' ? syntax.type : this.parameters.get(syntax.index)?.type;
    return type ? this.give(untyped, type) : untyped;
  }

  /** `what` completes "... must be boolean". */
  implicit(operand: Operand, type: Type, what: string, at: number): Expression {
    const typed = operand.kind === 'untyped' ? this.give(operand, type) : operand;
    if (!widens(typed.type, type))
      throw new Refusal(`${what} must be ${spelling(type)}, not ${spelling(typed.type)}.`, at);
    return this.explicit(typed, type, at);
  }

  explicit(operand: Operand, type: Type, at: number): Expression {
    const typed = operand.kind === 'untyped' ? this.give(operand, type) : operand;
    if (typed.type === type) return typed;
    const id = castId(typed.type, type);
    if (!hasRoutine(id))
      throw new Refusal(`there is no cast from ${spelling(typed.type)} to ${spelling(type)}.`, at);
    return call(id, [typed]);
  }

  /** With the type that it has when nothing asks for another. */
  typed(operand: Operand): Expression {
    return operand.kind === 'untyped' ? this.give(operand, 'text') : operand;
  }

  unify(operands: readonly Operand[], what: string, at: number): [Scalar, Expression[]] {
    const type = commonType(operands);
    if (!type) throw new Refusal(`${what} cannot mix ${[...new Set(typeList(operands))].join(' and ')}.`, at);
    if (!isScalar(type)) throw unsupported(`an array in ${what}`, at);
    return [type, operands.map((operand) => this.implicit(operand, type, `a value in ${what}`, at))];
  }

  /** A parameter keeps the first type that it is given. */
  private give({ syntax }: Untyped, type: Type): Expression {
    if (syntax.kind === 'parameter') {
      const known = this.parameters.get(syntax.index) ?? { type, at: syntax.at };
      this.parameters.set(syntax.index, known);
      return parameter(known.type, syntax.index, true);
    }
    const { text, at } = syntax;
    if (text === null) return constant(type, null);
    const element = elementOf(type);
    const parse = (): unknown => (element ? parseArray(element, text) : textFormOf(type as Scalar)[0](text));
    return constant(type, charged(refusingFailure(at, parse)));
  }
}
