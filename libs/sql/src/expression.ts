import type { Type } from './types.js';

export type Comparison = '=' | '<>' | '<' | '<=' | '>' | '>=';

/**
 * `case` has each condition followed by its result, and the ELSE last. `in` has a value and a set.
 * The operands of `distinct`, `coalesce`, `greatest`, `least` and `array` are all of one type.
 */
export type Form =
  | 'and'
  | 'or'
  | 'not'
  | 'isNull'
  | 'isTrue'
  | 'distinct'
  | 'in'
  | 'case'
  | 'coalesce'
  | 'greatest'
  | 'least'
  | 'array';

/** A bound expression. It is plain data, so it can be sent to another thread. */
export type Expression = {
  readonly type: Type;
  /** If this is false, the value is never NULL. */
  readonly nullable: boolean;
  readonly operands: readonly Expression[];
} & (
  | { readonly kind: 'column'; readonly name: string; readonly lane: number; readonly nullLane: number }
  | { readonly kind: 'constant'; readonly value: unknown }
  | { readonly kind: 'parameter'; readonly index: number }
  // `let` computes its first operand once, and its second reads that as the `local` of the same id.
  | { readonly kind: 'let' | 'local'; readonly id: number }
  // NULL if any operand is.
  | { readonly kind: 'call'; readonly routine: string }
  | { readonly kind: 'compare'; readonly operator: Comparison }
  | { readonly kind: Form }
);

export function constant(type: Type, value: unknown): Expression {
  return { kind: 'constant', type, nullable: value === null, operands: [], value };
}

export function parameter(type: Type, index: number, nullable: boolean): Expression {
  return { kind: 'parameter', type, nullable, operands: [], index };
}

export function form(kind: Form, type: Type, operands: readonly Expression[]): Expression {
  return { kind, type, nullable: canBeNull(kind, operands), operands };
}

export function not(operand: Expression): Expression {
  return form('not', 'boolean', [operand]);
}

export function anyNullable(operands: readonly Expression[]): boolean {
  return operands.some((operand) => operand.nullable);
}

function canBeNull(kind: Form, operands: readonly Expression[]): boolean {
  switch (kind) {
    case 'isNull':
    case 'isTrue':
    case 'distinct':
    case 'array':
      return false;
    case 'in':
      return true;
    case 'case':
      return anyNullable(operands.filter((_, n) => n % 2 === 1 || n === operands.length - 1));
    case 'coalesce':
    case 'greatest':
    case 'least':
      return operands.every((operand) => operand.nullable);
    default:
      return anyNullable(operands);
  }
}
