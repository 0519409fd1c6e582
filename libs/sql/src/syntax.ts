import type { Comparison } from './expression.js';
import type { QuerySyntax, Sort } from './query-syntax.js';
import type { Type } from './types.js';

export interface Identifier {
  readonly name: string;
  /** If not, the parser has folded the name to lower case. */
  readonly quoted: boolean;
  readonly qualifier?: string;
}

type Construct = 'and' | 'or' | 'not' | 'isNull' | 'distinct' | 'coalesce' | 'greatest' | 'least';

/** An expression as it was written, before names and types are resolved. */
export type Syntax = {
  /** The index of its place in the text, in UTF-16 units. */
  readonly at: number;
} & (
  | ({ readonly kind: 'column' } & Identifier)
  // A string or NULL has no type until its context gives it one.
  | { readonly kind: 'literal'; readonly text: string | null; readonly type?: Type }
  | { readonly kind: 'parameter'; readonly index: number }
  | ({ readonly operands: readonly Syntax[] } & (
      | { readonly kind: Construct | 'array' }
      | { readonly kind: 'nullif' }
      | { readonly kind: 'operator' | 'function'; readonly name: string }
      | { readonly kind: 'compare'; readonly operator: Comparison }
      | { readonly kind: 'is'; readonly truth: boolean | null }
      // The value, then the list.
      | { readonly kind: 'in' }
      // The value, then an array.
      | { readonly kind: 'any' }
      | { readonly kind: 'like'; readonly ignoreCase: boolean }
      | { readonly kind: 'between'; readonly symmetric: boolean }
      // Each WHEN followed by its THEN, and the ELSE last.
      | { readonly kind: 'case'; readonly subject?: Syntax }
      | { readonly kind: 'cast'; readonly type: Type; readonly modifiers: readonly number[] }
      // Only a query has the rest. `count(*)` has no operand.
      | {
          readonly kind: 'aggregate';
          readonly name: string;
          readonly distinct: boolean;
          readonly filter: Syntax | undefined;
          readonly order: readonly Sort[];
        }
      // The operands are its PARTITION BY.
      | { readonly kind: 'rowNumber'; readonly order: readonly Sort[] }
      // The operands are what stands before IN.
      | { readonly kind: 'subquery'; readonly test: 'exists' | 'in' | 'scalar'; readonly query: QuerySyntax }
    ))
);

export type SyntaxOf<Kind extends Syntax['kind']> = Syntax & { readonly kind: Kind };

export function negated(operand: Syntax, when = true): Syntax {
  return when ? { kind: 'not', at: operand.at, operands: [operand] } : operand;
}

export function isNow(syntax: Syntax): boolean {
  return (
    syntax.kind === 'function' &&
    /^(now|current_timestamp)$/.test(syntax.name) &&
    syntax.operands.length === 0
  );
}
