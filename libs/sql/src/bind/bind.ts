import { constant, form, not, parameter, type Expression } from '../expression.js';
import { Refusal, refusingFailure, unsupported } from '../refusal.js';
import type { Syntax, SyntaxOf } from '../syntax.js';
import { elementOf } from '../types.js';
import { parsePattern } from '../values/pattern.js';
import { array, callNamed } from './calls.js';
import { Coercion, type Operand, type Parameter } from './coercion.js';
import { comparable, compare, equalsAny, inList, nullifType } from './comparisons.js';
import { bindCall, checkName } from './functions.js';
import type { Scope } from './scope.js';

export interface Bound {
  readonly expression: Expression;
  readonly parameters: readonly Parameter[];
}

export function bindCondition(syntax: Syntax, scope: Scope): Bound {
  const binder = new Binder(scope);
  const expression = binder.condition(syntax, 'a filter');
  return { expression, parameters: binder.parameters() };
}

export class Binder {
  readonly coercion = new Coercion();
  /** Where each parameter is first named. */
  private readonly named = new Map<number, number>();
  private locals = 0;

  constructor(private readonly scope: Scope) {}

  condition(syntax: Syntax, what: string): Expression {
    return this.coercion.implicit(this.bind(syntax), 'boolean', what, syntax.at);
  }

  parameters(): Parameter[] {
    return [...this.named]
      .sort(([a], [b]) => a - b)
      .map(([index, at], expected) => {
        if (index !== expected) throw new Refusal(`$${index + 1} is used, but $${expected + 1} is not.`, at);
        return this.coercion.parameters.get(index) ?? { type: 'text', at };
      });
  }

  private all(operands: readonly Syntax[]): Operand[] {
    return operands.map((operand) => this.bind(operand));
  }

  value(syntax: Syntax): Expression {
    return this.coercion.typed(this.bind(syntax));
  }

  bind(syntax: Syntax): Operand {
    const special = this.scope.intercept?.(syntax);
    if (special) return special;
    const { coercion } = this;
    const { at } = syntax;
    switch (syntax.kind) {
      case 'column':
        return this.scope.column(syntax, at);
      case 'literal':
        return coercion.leaf(syntax);
      case 'parameter':
        if (!this.named.has(syntax.index)) this.named.set(syntax.index, at);
        return coercion.leaf(syntax);
      case 'and':
      case 'or':
      case 'not': {
        const what = `an operand of ${syntax.kind.toUpperCase()}`;
        const operands = syntax.operands.map((operand) => this.condition(operand, what));
        return form(syntax.kind, 'boolean', operands);
      }
      case 'is': {
        const operand = this.condition(syntax.operands[0], 'the operand of IS');
        if (syntax.truth === null) return form('isNull', 'boolean', [operand]);
        return form('isTrue', 'boolean', [syntax.truth ? operand : not(operand)]);
      }
      case 'isNull':
        return this.isNull(this.bind(syntax.operands[0]));
      case 'compare': {
        const [left, right] = this.all(syntax.operands);
        return compare(coercion, syntax.operator, left, right, at);
      }
      case 'distinct': {
        const [left, right] = this.all(syntax.operands);
        return form('distinct', 'boolean', comparable(coercion, left, right, at));
      }
      case 'any': {
        const [value, list] = this.all(syntax.operands);
        return equalsAny(coercion, value, list, at);
      }
      case 'in': {
        const [value, ...items] = this.all(syntax.operands);
        return this.once(value, (shared) => inList(coercion, shared, items, at));
      }
      case 'coalesce':
      case 'greatest':
      case 'least':
        return form(syntax.kind, ...coercion.unify(this.all(syntax.operands), syntax.kind.toUpperCase(), at));
      case 'array':
        if (syntax.operands.length === 0) throw new Refusal('an empty array needs a cast to its type.', at);
        return array(...coercion.unify(this.all(syntax.operands), 'ARRAY', at));
      case 'operator':
      case 'function':
        checkName(syntax);
        return bindCall(coercion, syntax, this.all(syntax.operands));
      case 'like':
        return this.like(syntax);
      case 'between':
        return this.between(syntax);
      case 'nullif':
        return this.nullif(syntax);
      case 'case':
        return this.choice(syntax);
      case 'cast':
        return this.cast(syntax);
      default:
        throw unsupported('an aggregate, a window function or a subquery in this place', at);
    }
  }

  /** Lets `use` read a value many times. Copying its tree instead would double the size at each level of nesting. */
  private once(value: Operand, use: (shared: Operand) => Expression): Expression {
    if (value.kind === 'untyped' || value.operands.length === 0) return use(value);
    const id = this.locals++;
    const body = use({ kind: 'local', type: value.type, nullable: value.nullable, operands: [], id });
    this.locals--;
    return { kind: 'let', type: body.type, nullable: body.nullable, operands: [value, body], id };
  }

  /** It gives a parameter no type, which leaves that to the right-hand side of `$1 IS NULL OR id = $1`. */
  private isNull(operand: Operand): Expression {
    const typed =
      operand.kind === 'untyped' && operand.syntax.kind === 'parameter'
        ? parameter('text', operand.syntax.index, true)
        : this.coercion.typed(operand);
    return form('isNull', 'boolean', [typed]);
  }

  private like({ operands, ignoreCase, at }: SyntaxOf<'like'>): Expression {
    const what = `each side of ${ignoreCase ? 'ILIKE' : 'LIKE'}`;
    const [text, written] = this.all(operands).map((operand) =>
      this.coercion.implicit(operand, 'text', what, at),
    );
    if (written.kind === 'constant' && written.value !== null) {
      refusingFailure(at, () => parsePattern(written.value as string));
    }
    const pattern = callNamed(ignoreCase ? ':lower-pattern' : ':pattern', written);
    return callNamed(ignoreCase ? ':ilike' : ':like', text, pattern);
  }

  private between({ operands, symmetric, at }: SyntaxOf<'between'>): Expression {
    const [value, first, second] = this.all(operands);
    return this.once(value, (shared) => {
      const within = (low: Operand, high: Operand): Expression =>
        form('and', 'boolean', [
          compare(this.coercion, '>=', shared, low, at),
          compare(this.coercion, '<=', shared, high, at),
        ]);
      if (!symmetric) return within(first, second);
      return this.once(first, (a) =>
        this.once(second, (b) => form('or', 'boolean', [within(a, b), within(b, a)])),
      );
    });
  }

  private nullif({ operands, at }: SyntaxOf<'nullif'>): Expression {
    const [value, other] = this.all(operands);
    const type = nullifType(value, other, at);
    return this.once(this.coercion.explicit(value, type, at), (shared) => {
      const equal = compare(this.coercion, '=', shared, other, at);
      return form('case', type, [equal, constant(type, null), this.coercion.explicit(shared, type, at)]);
    });
  }

  private choice({ subject, operands, at }: SyntaxOf<'case'>): Expression {
    const build = (test: (when: Syntax) => Expression): Expression => {
      const conditions: Expression[] = [];
      const results: Operand[] = [];
      for (let n = 0; n < operands.length; n++) {
        if (n % 2 === 0 && n < operands.length - 1) conditions.push(test(operands[n]));
        else results.push(this.bind(operands[n]));
      }
      const [type, unified] = this.coercion.unify(results, 'CASE', at);
      const parts = unified.flatMap((result, n) =>
        n < conditions.length ? [conditions[n], result] : [result],
      );
      return form('case', type, parts);
    };
    if (!subject) return build((when) => this.condition(when, 'the condition after WHEN'));
    return this.once(this.value(subject), (shared) =>
      build((when) => compare(this.coercion, '=', shared, this.bind(when), when.at)),
    );
  }

  private cast({ operands: [operand], type, modifiers, at }: SyntaxOf<'cast'>): Expression {
    const element = elementOf(type);
    if (element && operand.kind === 'array') {
      const elements = this.all(operand.operands).map((each) => this.coercion.explicit(each, element, at));
      return array(element, elements);
    }
    const value = this.coercion.explicit(this.bind(operand), type, at);
    if (modifiers.length === 0) return value;
    return callNamed(
      type === 'numeric' ? ':fit' : 'left',
      value,
      ...modifiers.map((n) => constant('int', n)),
    );
  }
}
