import type { Binder } from '../../bind/bind.js';
import type { Expression } from '../../expression.js';
import type { AggregateName } from '../../plan/plan.js';
import { Refusal, unsupported } from '../../refusal.js';
import type { SyntaxOf } from '../../syntax.js';
import { isNumber, isScalar, spelling, widens, type Scalar, type Type } from '../../types.js';
import { bindSorts, storable, type BoundSort } from './sorts.js';

export interface BoundCall {
  readonly name: AggregateName;
  readonly type: Scalar;
  readonly argument: Expression | undefined;
  readonly distinct: boolean;
  readonly filter: Expression | undefined;
  readonly order: readonly BoundSort[];
}

const ALIASES: Readonly<Record<string, AggregateName>> = {
  stddev: 'stddev_samp',
  variance: 'var_samp',
  every: 'bool_and',
};

export function takesOrder(name: AggregateName): boolean {
  return name === 'first_value' || name === 'last_value';
}

/** Postgres's result type, or `undefined` if it has no such aggregate. */
export function resultType(name: AggregateName, type: Type): Scalar | undefined {
  if (!isScalar(type)) return undefined;
  const average = !isNumber(type) ? undefined : widens(type, 'numeric') ? 'numeric' : 'double';
  switch (name) {
    case 'count':
      return 'int53';
    case 'sum':
      if (type === 'interval' || type === 'real') return type;
      return widens(type, 'int') ? 'int53' : average;
    case 'avg':
      return type === 'interval' ? type : average;
    case 'min':
    case 'max':
      return type === 'boolean' || type === 'uuid' || type === 'json' ? undefined : type;
    case 'first_value':
    case 'last_value':
      return type;
    case 'bool_and':
    case 'bool_or':
      return type === 'boolean' ? type : undefined;
    default:
      return average;
  }
}

export function bindAggregate(syntax: SyntaxOf<'aggregate'>, binder: Binder): BoundCall {
  const { at, operands } = syntax;
  const name = ALIASES[syntax.name] ?? (syntax.name as AggregateName);
  if (syntax.order.length > 0 && !takesOrder(name)) {
    throw unsupported(
      `ORDER BY in ${syntax.name}()`,
      at,
      'Only first_value() and last_value() depend on order.',
    );
  }
  const [argument] = operands.map((operand): Expression | undefined =>
    name.startsWith('bool')
      ? binder.condition(operand, `the argument of ${syntax.name}()`)
      : binder.value(operand),
  );
  const type = argument ? resultType(name, argument.type) : 'int53';
  if (!type) {
    throw new Refusal(
      `there is no aggregate ${syntax.name}(${spelling(argument?.type ?? 'text')}). A cast may help.`,
      at,
    );
  }
  return {
    name,
    type,
    argument,
    distinct: syntax.distinct && /^(count|sum|avg|stddev|var)/.test(name),
    filter: syntax.filter && binder.condition(syntax.filter, 'the condition of FILTER'),
    order: bindSorts(syntax.order, (value) => storable(binder.value(value), value.at)),
  };
}
